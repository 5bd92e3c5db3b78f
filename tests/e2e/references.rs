//! ConfigMaps and Secrets are on the host while a pod needs them.

use serde_json::{Value, json};

use crate::harness::*;

fn using(name: &str, sources: Value) -> Value {
    pod(name, json!({"containers": [container(json!({"envFrom": sources}))]}))
}

#[test]
fn a_container_gets_what_its_pod_names() {
    let tenant = PLAIN.guest();
    let settings = |fields| object("v1", "ConfigMap", "settings", fields);
    let login = |fields| object("v1", "Secret", "login", fields);
    tenant.create(&settings(json!({"data": {"COLOUR": "red"}, "binaryData": {"blob": "/wA="}})));
    tenant.create(&login(json!({"type": "example.com/login", "stringData": {"WORD": "open"}})));
    let extra = json!({"configMapRef": {"name": "extra", "optional": true}});
    tenant.run(&using("one", json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}, extra])));
    assert_eq!(tenant.shell("pod/one", "echo $COLOUR $WORD").unwrap(), "red open");
    assert_eq!(tenant.copy("configmap/settings")["binaryData"]["blob"], "/wA=");
    assert_eq!(tenant.copy("secret/login")["type"], "example.com/login");
}

#[test]
fn an_immutable_or_retyped_one_that_is_made_anew_is_replaced() {
    let tenant = PLAIN.guest();
    let settings = |fields| object("v1", "ConfigMap", "settings", fields);
    let login = |fields| object("v1", "Secret", "login", fields);
    tenant.create(&settings(json!({"data": {"COLOUR": "red"}, "binaryData": {"blob": "/wA="}})));
    tenant.create(&login(json!({"type": "example.com/login", "stringData": {"WORD": "open"}})));
    tenant.run(&using("one", json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}])));
    tenant.patch("configmap/settings", &json!({"immutable": true}));
    tenant.wait_for_copy("configmap/settings", |copy| copy["immutable"] == true);
    tenant.kubectl(&["delete", "configmap/settings", "secret/login"]);
    tenant.create(&settings(json!({"immutable": true, "data": {"SHAPE": "flat"}})));
    tenant.create(&login(json!({"type": "example.com/other"})));
    tenant.wait_for_copy("configmap/settings", |copy| copy["data"]["SHAPE"] == "flat");
    tenant.wait_for_copy("secret/login", |copy| copy["type"] == "example.com/other");
}

#[test]
fn a_missing_one_holds_the_pod_which_starts_by_itself_later() {
    let tenant = PLAIN.guest();
    tenant.create(&using("web", json!([{"secretRef": {"name": "late"}}])));
    tenant.wait_for_event("web", "MissingReference", "late");
    assert_eq!(tenant.get("pod/web")["status"]["phase"], "Pending");
    tenant.kubectl(&["create", "secret", "generic", "late"]);
    tenant.wait("pod/web", is_ready);
}
