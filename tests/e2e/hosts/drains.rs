//! A host's admin empties a node.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_drain_takes_a_pod_without_force_as_long_as_it_has_a_controller() {
    let tenant = PLAIN.guest();
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("web", json!({}))["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    tenant.create(&object("apps/v1", "ReplicaSet", "web", json!({"spec": spec})));
    let own = until("the pod", || tenant.get("pods")["items"][0].clone(), is_ready);
    let name = format!("pod/{}", text(&own["metadata"]["name"]));
    let copy = tenant.copy(&name);
    assert_eq!(copy["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
    let selector = format!("--pod-selector=podferry.io/namespace={}", tenant.namespace);
    let drain = || tenant.host.try_kubectl(&["drain", text(&copy["spec"]["nodeName"]), "--dry-run=server", &selector]);
    assert_contains(&drain().unwrap(), text(&copy["metadata"]["name"]));

    tenant.kubectl(&["delete", "replicaset/web", "--cascade=orphan"]);
    let orphan = tenant.wait_for_copy(&name, |copy| copy["metadata"]["ownerReferences"].is_null());
    assert_eq!(orphan["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], json!(null));
    assert_contains(&drain().unwrap_err(), "--force");
    assert_eq!(container_id(&orphan), container_id(&copy));
}
