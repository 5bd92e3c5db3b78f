//! `podferry cleanup`.

use serde_json::{Value, json};

use super::podferry;
use crate::harness::*;

/// Starts podferry, and gives it a pod to serve.
fn serve_web(tenant: &Tenant) -> Podferry {
    let serving = tenant.podferry(json!({}));
    tenant.run(&pod("web", json!({})));
    serving
}

#[test]
fn cleanup_refuses_while_podferry_runs() {
    let tenant = BARE.unserved();
    let _serving = serve_web(&tenant);
    let (code, said) = podferry(&tenant, &["cleanup"]);
    assert!(code == 1 && said.contains("still serves this tenant"), "{said}");
    assert!(is_ready(&tenant.copy("pod/web")));
}

#[test]
fn a_dry_run_after_a_clean_stop_removes_nothing() {
    let tenant = BARE.unserved();
    assert!(serve_web(&tenant).terminate().success());
    let lease = format!("lease/podferry-{}", tenant.name);
    assert_eq!(tenant.host.get(&lease)["spec"]["holderIdentity"], "");
    assert_contains(&podferry(&tenant, &["cleanup", "--dry-run"]).1, "would remove the host's Pod");
    assert!(is_ready(&tenant.copy("pod/web")));
}

#[test]
fn cleanup_takes_everything_of_the_tenants_but_claims_and_those_when_asked() {
    // It counts all that is in its host namespace.
    let tenant = Tenant::start("cleanup");
    let serving = serve_web(&tenant);
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", "data", claim));
    tenant.wait_for_copy("pvc/data", exists);
    tenant.host.create(&object("v1", "Secret", "hosts-own", json!({})));
    assert!(serving.terminate().success());
    let left = || tenant.host.kubectl(&["get", "pods,services,secrets,pvc,leases", "-oname"]);
    assert_eq!(podferry(&tenant, &["cleanup"]).0, 0);
    let claim = format!("persistentvolumeclaim/{}", text(&tenant.copy("pvc/data")["metadata"]["name"]));
    until("the host to empty", left, |left| *left == format!("secret/hosts-own\n{claim}"));
    assert_eq!(tenant.list("nodes,mutatingwebhookconfigurations"), [Value::Null; 0]);
    assert_eq!(podferry(&tenant, &["cleanup", "--claims"]).0, 0);
    until("the claim to go", left, |left| left == "secret/hosts-own");
}
