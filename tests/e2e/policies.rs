//! Translation lives in WebAssembly, and a policy can harm only the object that it is given.

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

fn naming_itself(name: &str) -> Value {
    let env = json!([{"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    pod(name, json!({"containers": [container(json!({"env": env}))]}))
}

#[test]
fn the_chain_decides_what_a_pod_becomes() {
    let policies = json!([
        {"use": "builtin:defaults", "without": ["field-paths"]},
        {"use": probe::wasm(), "settings": {"greeting": "hello"}},
    ]);
    let tenant = Tenant::start("policies");
    let webhook = HostWebhook::start(&tenant, |_, _| {});
    let podferry = tenant.podferry(json!({}));
    let seen_by = |pod| tenant.shell(pod, "echo $ME $GREETING").unwrap();

    step("with the default chain, a pod sees its tenant name");
    let old = tenant.run(&naming_itself("old"));
    assert_eq!(seen_by("pod/old"), "old");

    step("another chain leaves running pods alone");
    let mut podferry = assert_no_writes(&tenant, &webhook, || {
        drop(podferry);
        // Admission would keep out the pods on which the policy is to fail.
        tenant.podferry(json!({"policies": policies, "admission": {"enabled": false}}))
    });

    step("without field-paths the path arrives as written, and a policy from outside changes the pod");
    tenant.run(&naming_itself("new"));
    assert_eq!(seen_by("pod/new"), format!("{} hello", text(&tenant.copy("pod/new")["metadata"]["name"])));

    step("a policy that fails or waits shows on that pod, which stays off the host");
    let orders = [
        ("loop", "ProviderFailed", "policy probe failed: it ran out of fuel"),
        ("panic", "ProviderFailed", "policy probe failed: it panicked"),
        ("wait", "SyncWaiting", "policy probe waits: as ordered"),
    ];
    for (order, ..) in orders {
        tenant.create(&merged(pod(order, json!({})), json!({"metadata": {"labels": {"probe": order}}})));
    }
    for (order, reason, message) in orders {
        tenant.wait_for_event(order, reason, message);
        assert!(!exists(&tenant.copy(&format!("pod/{order}"))));
    }
    assert_contains(text(&tenant.get("pod/panic")["status"]["message"]), "policy probe failed");
    podferry.wait_for_log("as ordered");

    step("meanwhile other pods run, a mended one starts, and a broken one can be deleted");
    tenant.patch("pod/wait", &json!({"metadata": {"labels": null}}));
    tenant.wait("pod/wait", is_ready);
    tenant.delete("pod/loop");
    tenant.wait("pod/loop", Value::is_null);

    step("a failure on a running pod leaves it running, and does not hold up its end");
    tenant.patch("pod/old", &json!({"metadata": {"labels": {"probe": "garbage"}}}));
    tenant.wait_for_event("old", "SyncFailed", "policy probe failed");
    assert_eq!(tenant.get("pod/old")["status"], old["status"]);
    tenant.delete("pod/old");
    tenant.wait("pod/old", Value::is_null);
}
