//! Translation lives in WebAssembly.

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

fn naming_itself(name: &str) -> Value {
    let env = json!([{"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    pod(name, json!({"containers": [container(json!({"env": env}))]}))
}

#[test]
fn with_the_default_chain_a_pod_sees_its_tenant_name() {
    let tenant = PLAIN.guest();
    tenant.run(&naming_itself("web"));
    assert_eq!(tenant.shell("pod/web", "echo $ME").unwrap(), "web");
}

#[test]
fn without_field_paths_the_path_arrives_as_written_and_a_policy_from_outside_changes_the_pod() {
    let policies = json!([
        {"use": "builtin:defaults", "without": ["field-paths"]},
        {"use": probe::wasm(), "settings": {"greeting": "hello"}},
    ]);
    let tenant = BARE.unserved();
    let _podferry = tenant.podferry(json!({"policies": policies}));
    tenant.run(&naming_itself("new"));
    assert_eq!(
        tenant.shell("pod/new", "echo $ME $GREETING").unwrap(),
        format!("{} hello", text(&tenant.copy("pod/new")["metadata"]["name"]))
    );
}
