//! `status`, `check`, `diff`, `adopt` and `cleanup` in k3k's place.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::fresh::served;
use super::layout::{K3k, on_host};
use super::{NODES, speaker};
use crate::harness::*;

/// From the admin's machine. Returns the exit code and all that was printed.
fn podferry(k3k: &K3k, args: &[&str]) -> (i32, String) {
    let host = &k3k.tenant.host;
    let mut command = Command::new(env!("CARGO_BIN_EXE_podferry"));
    command.args(args).args(["--k3k-cluster=c1", "--host-namespace", &host.namespace]);
    let output = command.arg("--host-kubeconfig").arg(&host.kubeconfig).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_commands_know_k3ks_names_config_and_lease() {
    let k3k = served();
    let (tenant, host) = (&k3k.tenant, &k3k.tenant.host);
    host.patch(
        "clusters.k3k.io/c1",
        &json!({"spec": {"agentEnvs": [{"name": "PODFERRY_CONFIG_MAP", "value": "podferry"}]}}),
    );
    tenant.run(&speaker("web", json!({"nodeName": NODES[0]})));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let claim = tenant.create(&object("v1", "PersistentVolumeClaim", "disk", json!({"spec": spec})));
    host.wait(&on_host("pvc/disk"), exists);

    step("status needs no flag in the kubelet's pod, and finds an object by k3k's name for it");
    let inside = |args: &[&str]| host.kubectl(&[&["exec", "agent-lab-node", "--", "podferry"], args].concat());
    let status = inside(&["status"]);
    assert!(
        status.contains("_podferry_") && !status.contains("not served") && !status.contains("Pod default/web"),
        "{status}"
    );
    assert_contains(&inside(&["status", &on_host("pod/web")]), "State:   synced");

    step("check loads the policies of the Cluster's ConfigMap, and finds the leader");
    let said = eventually("check to pass", || match podferry(&k3k, &["check"]) {
        (0, said) => Ok(said),
        (_, said) => Err(said),
    });
    assert!(said.contains("probe, k3k") && said.contains("reaches podferry"), "{said}");

    step("diff compares a file with the ConfigMap's config, under what the Cluster decides");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("config.yaml");
    let diff = |config: &str| {
        fs::write(&file, config).unwrap();
        podferry(&k3k, &["diff", "--config", file.to_str().unwrap()])
    };
    let (code, said) = diff(text(&host.get("configmap/podferry")["data"]["config.yaml"]));
    assert!(code == 0 && said.starts_with("0 of "), "{said}");
    let (code, said) = diff("guard: {podSecurity: restricted}");
    assert!(code == 1 && said.contains("Pod default/web keeps running, and would be refused"), "{said}");

    step("adopt gives a kept claim to the tenant's claim of its name");
    host.patch(&on_host("pvc/disk"), &json!({"metadata": {"annotations": {"podferry.io/uid": "an-earlier-one"}}}));
    assert_contains(&podferry(&k3k, &["adopt"]).1, "gives its data to the new PersistentVolumeClaim default/disk");
    assert_eq!(host.get(&on_host("pvc/disk"))["metadata"]["annotations"]["podferry.io/uid"], claim["metadata"]["uid"]);

    step("cleanup waits for the kubelets to stop, and leaves the claims and what is k3k's");
    let (code, said) = podferry(&k3k, &["cleanup"]);
    assert!(code == 1 && said.contains("still serves this tenant"), "{said}");
    host.kubectl(&["delete", "pod/agent-lab-node", "pod/agent-other"]);
    assert_eq!(podferry(&k3k, &["cleanup"]).0, 0);
    host.wait(&on_host("pod/web"), |pod| !exists(pod));
    assert!(["lease/c1", "service/k3k-c1-service", &on_host("pvc/disk")].iter().all(|kept| exists(&host.get(kept))));
    assert!(!exists(&tenant.get("mutatingwebhookconfiguration/zz-podferry")));
}
