//! The chart's network fence, with podferry's additions and the tenant's own policies.
//!
//! The local cluster enforces no NetworkPolicy. So these tests read the policies and the pods that the real host holds,
//! and work out what they allow. No packet is sent.

mod fleet;
mod release;
mod single;
mod traffic;

use std::process::Command;

use serde_json::{Value, json};

use self::traffic::{End, is_allowed};
use crate::harness::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

/// Gives the host namespace the chart's policies, with the default values but for `flags`.
fn put_up_fence(tenant: &Tenant, flags: &[&str]) {
    let mut helm = Command::new("helm");
    helm.args(["template", &tenant.name, CHART, "--show-only=templates/network-fence.yaml"]).args(flags);
    let rendered = String::from_utf8(helm.output().unwrap().stdout).unwrap();
    let applied = tenant.host.output(&["apply", "-f-"], &rendered);
    assert!(applied.status.success(), "{applied:?}");
}

fn start_pod(tenant: &Tenant, name: &str, spec: Value) {
    let ports = json!([{"name": "http", "containerPort": 8080}]);
    let spec = merged(json!({"containers": [container(json!({"ports": ports}))]}), spec);
    tenant.create(&merged(pod(name, spec), json!({"metadata": {"labels": {"example.com/app": name}}})));
    tenant.wait_for_copy(&format!("pod/{name}"), exists);
}

/// Waits until each connection is allowed or not, as given. An end is a pod of the tenant, an address, or in `others`.
#[track_caller]
fn expect(tenant: &Tenant, others: &[(&str, End)], connections: &[(&str, &str, i64, bool)]) {
    eventually("the fence", || {
        let (policies, pods) = (tenant.host.list("networkpolicies"), tenant.host.list("pods"));
        let end = |name: &str| {
            let own = pods.iter().find(|pod| pod["metadata"]["annotations"]["podferry.io/name"] == name);
            let other = others.iter().find(|(known, _)| *known == name).map(|(_, end)| end.clone());
            other.or(own.cloned().map(End::pod)).unwrap_or_else(|| End::at(name))
        };
        let is_wrong = |(from, to, port, wanted): &&(&str, &str, i64, bool)| {
            is_allowed(&policies, &end(from), &end(to), *port) != *wanted
        };
        let wrong: Vec<_> = connections.iter().filter(is_wrong).collect();
        if wrong.is_empty() { Ok(()) } else { Err(format!("{wrong:?} under {:#}", json!(policies))) }
    });
}

fn pod_in(namespace: &str, labels: Value) -> End {
    End::pod(json!({"metadata": {"namespace": namespace, "labels": labels}}))
}

fn api_server(tenant: &Tenant) -> (String, i64) {
    let slice = tenant.get("endpointslice/kubernetes");
    (text(&slice["endpoints"][0]["addresses"][0]).to_owned(), slice["ports"][0]["port"].as_i64().unwrap())
}
