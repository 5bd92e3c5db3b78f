//! What Helm does with the fence.

use std::process::Command;

use serde_json::json;

use super::traffic::{End, is_allowed};
use super::{CHART, pod_in};
use crate::harness::*;

#[test]
fn helm_keeps_a_fence_after_its_release_and_still_can_turn_it_off() {
    let name = format!("kept-{:06x}", fastrand::u32(..1 << 24));
    let host = Cluster::host(&name);
    let own = format!("{name}-own");
    let _namespaces = [&name, &own].map(|name| host.create_until_dropped(&object("v1", "Namespace", name, json!({}))));
    let helm = |args: &[&str]| {
        let output = Command::new("helm").args(args).args(["--namespace", &own]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let upgrade = |is_fenced: bool| {
        let fleet = format!("--set=fleet.enabled=true,fleet.hostNamespaces={{{name}}}");
        // No node matches, so no replica runs.
        let rest = format!("--set=networkPolicy.enabled={is_fenced},nodeSelector.never=runs");
        helm(&["upgrade", "--install", &name, CHART, &fleet, &rest]);
    };
    let web = pod_in(&name, json!({"podferry.io/tenant": "blue"}));
    let is_fenced = || !is_allowed(&host.list("networkpolicies"), &web, &End::at("192.168.1.1"), 80);

    upgrade(true);
    assert!(is_fenced());
    upgrade(false);
    assert!(!is_fenced());
    upgrade(false);
    assert_eq!(host.list("networkpolicies").len(), 0);
    upgrade(true);
    helm(&["uninstall", &name]);
    assert!(is_fenced());
}
