//! A policy that declares a kind is all that it takes to sync that kind. The tests play the host's controllers.

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

fn definition(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let fields = json!({
        "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    });
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), fields)
}

fn set_host_status(tenant: &Tenant, object: &str, status: &Value) {
    let patch = json!({"status": status}).to_string();
    tenant.host.kubectl(&["patch", &tenant.on_host(object), "--subresource=status", "--type=merge", "-p", &patch]);
}

#[test]
fn a_policy_alone_syncs_a_kind() {
    let tenant = Tenant::start("custom");
    let _certificates = tenant.host.create_until_dropped(&definition("cert-manager.io", "Certificate"));
    let _routes = tenant.host.create_until_dropped(&definition("gateway.networking.k8s.io", "HTTPRoute"));
    let mut podferry = tenant.podferry(json!({"guard": {"ingressDomains": ["blue.test"]}, "policies": [
        {"use": "builtin:defaults"},
        {"use": probe::build("kettles", include_str!("../probe/kettles.rs"))},
        {"use": "builtin:certificates", "settings": {"issuers": [{"kind": "ClusterIssuer", "name": "public"}]}},
        {"use": "builtin:http-routes", "settings": {"gateways": [{"namespace": "edge", "name": "public"}]}},
    ]}));

    step("a kind that the host lacks stops alone, and starts when its definition appears");
    podferry.wait_for_log("Kettle objects are not synced");
    a_certificate_brings_its_secret_back(&tenant);
    a_route_attaches_to_the_hosts_gateway(&tenant);
    let _kettles = tenant.host.create_until_dropped(&definition("kitchen.example.com", "Kettle"));
    tenant.create(&object("v1", "Secret", "blend", json!({"stringData": {"leaf": "assam"}})));
    let kettle = object("kitchen.example.com/v1", "Kettle", "big", json!({"spec": {"recipe": "blend", "litres": 2}}));
    eventually("the definition to reach the tenant", || tenant.try_create(&kettle));

    step("the spec goes down with what it names, and follows changes");
    let copy = tenant.wait_for_copy("kettle/big", exists);
    assert_eq!(copy["spec"], json!({"recipe": tenant.copy("secret/blend")["metadata"]["name"], "litres": 2}));
    tenant.patch("kettle/big", &json!({"spec": {"litres": null, "whistle": true}}));
    tenant.wait_for_copy("kettle/big", |now| now["spec"] == json!({"recipe": copy["spec"]["recipe"], "whistle": true}));

    step("the status comes up, and so does what the controller made for it");
    let owner = json!({"apiVersion": copy["apiVersion"], "kind": "Kettle", "name": copy["metadata"]["name"], "uid": copy["metadata"]["uid"]});
    tenant.host.create(&object(
        "v1",
        "ConfigMap",
        "cup-1",
        json!({"metadata": {"ownerReferences": [owner]}, "data": {"tea": "hot"}}),
    ));
    set_host_status(&tenant, "kettle/big", &json!({"cup": "cup-1"}));
    tenant.wait("kettle/big", |kettle| kettle["status"]["cup"] == "cup-1");
    tenant.wait("configmap/big-cup", |cup| cup["data"]["tea"] == "hot");

    step("what was not made for it does not, whatever the policy says");
    tenant.host.create(&object("v1", "ConfigMap", "hosts-own", json!({"data": {"tea": "private"}})));
    set_host_status(&tenant, "kettle/big", &json!({"cup": "hosts-own"}));
    tenant.wait_for_event("big", "SyncRefused", "was not made for");
    assert_eq!(tenant.get("configmap/big-cup")["data"]["tea"], "hot");

    step("all of it goes with the object");
    tenant.delete("kettle/big");
    for copy in ["kettle/big", "secret/blend"] {
        tenant.wait_for_copy(copy, Value::is_null);
    }
    tenant.wait("configmap/big-cup", Value::is_null);
}

fn a_certificate_brings_its_secret_back(tenant: &Tenant) {
    step("a Certificate's Secret comes back, is renewed, and can be mounted");
    let spec = json!({"dnsNames": ["blue.test"], "secretName": "tls", "issuerRef": {"kind": "ClusterIssuer", "name": "public"}});
    let certificate = object("cert-manager.io/v1", "Certificate", "site", json!({"spec": spec}));
    eventually("the definition to reach the tenant", || tenant.try_create(&certificate));
    let name = text(&tenant.wait_for_copy("certificate/site", exists)["spec"]["secretName"]).to_owned();
    tenant.host.create(&object("v1", "Secret", &name, json!({"stringData": {"tls.crt": "first"}})));
    tenant.wait("secret/tls", exists);
    let renewed = tenant.host.patch(&format!("secret/{name}"), &json!({"stringData": {"tls.crt": "second"}}));
    tenant.wait("secret/tls", |secret| secret["data"] == renewed["data"]);

    let spec = json!({
        "containers": [container(json!({"volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}))],
        "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    });
    tenant.run(&pod("site", spec));
    assert_eq!(tenant.shell("pod/site", "cat /tls/tls.crt").unwrap(), "second");
    assert_eq!(tenant.host.get(&format!("secret/{name}")), renewed);
}

fn a_route_attaches_to_the_hosts_gateway(tenant: &Tenant) {
    step("an HTTPRoute names the host's Gateway and the copy of its backend");
    tenant.create(&object("v1", "Service", "site", json!({"spec": {"ports": [{"port": 80}]}})));
    let rules = json!([{"backendRefs": [{"name": "site", "port": 80}]}]);
    let spec = json!({"hostnames": ["blue.test"], "parentRefs": [{"name": "public"}], "rules": rules});
    let route = object("gateway.networking.k8s.io/v1", "HTTPRoute", "site", json!({"spec": spec}));
    eventually("the definition to reach the tenant", || tenant.try_create(&route));
    let spec = tenant.wait_for_copy("httproute/site", exists)["spec"].clone();
    assert_eq!(spec["rules"][0]["backendRefs"][0]["name"], tenant.copy("service/site")["metadata"]["name"]);
    assert_eq!(spec["parentRefs"][0]["namespace"], "edge");

    set_host_status(tenant, "httproute/site", &json!({"parents": [{"parentRef": spec["parentRefs"][0]}]}));
    tenant.wait("httproute/site", |route| route["status"]["parents"] == json!([{"parentRef": {"name": "public"}}]));
}
