//! ConfigMaps and Secrets are on the host while a pod needs them.

use serde_json::{Value, json};

use crate::harness::*;

fn using(name: &str, sources: Value) -> Value {
    pod(name, json!({"containers": [container(json!({"envFrom": sources}))]}))
}

#[test]
fn config_maps_and_secrets_follow_the_pods_that_name_them() {
    let tenant = Tenant::start("references");
    let podferry = tenant.podferry(json!({}));
    let settings = |fields| object("v1", "ConfigMap", "settings", fields);
    let login = |fields| object("v1", "Secret", "login", fields);

    step("only what a pod names is copied, with its type and its binary data");
    tenant.create(&settings(json!({"data": {"COLOUR": "red"}, "binaryData": {"blob": "/wA="}})));
    tenant.create(&login(json!({"type": "example.com/login", "stringData": {"WORD": "open"}})));
    tenant.kubectl(&["create", "secret", "generic", "unused", "--from-literal=a=1"]);
    let extra = json!({"configMapRef": {"name": "extra", "optional": true}});
    tenant.run(&using("one", json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}, extra])));
    assert_eq!(tenant.shell("pod/one", "echo $COLOUR $WORD").unwrap(), "red open");
    assert_eq!(tenant.copy("configmap/settings")["binaryData"]["blob"], "/wA=");
    assert_eq!(tenant.copy("secret/login")["type"], "example.com/login");
    assert!(!exists(&tenant.copy("secret/unused")));

    step("an optional one appears when it is created");
    tenant.kubectl(&["create", "configmap", "extra"]);
    tenant.wait_for_copy("configmap/extra", exists);

    step("a missing one holds the pod, which starts by itself later");
    tenant.create(&using("two", json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "late"}}])));
    tenant.wait_for_event("two", "MissingReference", "late");
    assert_eq!(tenant.get("pod/two")["status"]["phase"], "Pending");
    tenant.kubectl(&["create", "secret", "generic", "late"]);

    step("copies are kept current");
    tenant.patch("configmap/settings", &json!({"data": {"COLOUR": null, "SHAPE": "round"}}));
    tenant.patch("secret/login", &json!({"data": {"WORD": "bmV3"}}));
    let is_round = |copy: &Value| copy["data"] == json!({"SHAPE": "round"});
    let is_new = |copy: &Value| copy["data"] == json!({"WORD": "bmV3"});
    tenant.wait_for_copy("configmap/settings", is_round);
    tenant.wait_for_copy("secret/login", is_new);

    step("they are restored when the host changes or deletes them");
    tenant.host.patch(&tenant.on_host("secret/login"), &json!({"data": {"WORD": "", "MORE": ""}}));
    tenant.host.delete(&tenant.on_host("configmap/settings"));
    tenant.wait_for_copy("secret/login", is_new);
    tenant.wait_for_copy("configmap/settings", is_round);

    step("an immutable or retyped one that is made anew is replaced");
    tenant.patch("configmap/settings", &json!({"immutable": true}));
    tenant.wait_for_copy("configmap/settings", |copy| copy["immutable"] == true);
    tenant.kubectl(&["delete", "configmap/settings", "secret/login"]);
    tenant.create(&settings(json!({"immutable": true, "data": {"SHAPE": "flat"}})));
    tenant.create(&login(json!({"type": "example.com/other"})));
    tenant.wait_for_copy("configmap/settings", |copy| copy["data"]["SHAPE"] == "flat");
    tenant.wait_for_copy("secret/login", |copy| copy["type"] == "example.com/other");

    step("a copy goes with its last user");
    tenant.wait("pod/two", is_ready);
    let place = tenant.on_host("secret/login");
    tenant.delete("pod/one");
    tenant.wait_for_copy("secret/login", Value::is_null);
    assert!(exists(&tenant.copy("configmap/settings")));
    tenant.delete("pod/two");
    tenant.wait_for_copy("configmap/settings", Value::is_null);

    step("a host Secret under the wanted name is neither overwritten nor handed to the pod");
    let foreign = tenant.host.create(&object("v1", "Secret", place.trim_start_matches("secret/"), json!({})));
    tenant.create(&using("three", json!([{"secretRef": {"name": "login"}}])));
    tenant.wait_for_event("three", "ProviderFailed", "is taken on the host");
    assert!(!exists(&tenant.copy("pod/three")));
    assert_eq!(tenant.host.get(&place), foreign);

    step("all of a kind can be copied, until that is switched off again");
    drop(podferry);
    let podferry = tenant.podferry(json!({"sync": {"secrets": {"all": true}}}));
    tenant.wait_for_copy("secret/unused", exists);
    drop(podferry);
    let _podferry = tenant.podferry(json!({}));
    tenant.wait_for_copy("secret/unused", Value::is_null);
    assert_eq!(tenant.host.get(&place), foreign);
}
