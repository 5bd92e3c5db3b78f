//! The other built-in kinds, events, and host objects that are shown.

use serde_json::{Value, json};

use crate::harness::*;

const NETWORKING: &str = "networking.k8s.io/v1";

static OPEN: Shared<Served> = Shared::new(|| {
    let tenant = Tenant::start("kinds");
    let config = json!({
        "guard": {"maxPriority": 100, "ingressDomains": ["*"], "allow": {"ingressClasses": [tenant.name], "runtimeClasses": [tenant.name]}},
        "show": [
            {"kind": "v1/Service", "name": "kube-dns", "namespace": "kube-system", "as": "default/host-dns"},
            {"kind": "v1/Secret", "name": "registry", "as": "default/registry"},
        ],
    });
    Served::new(tenant, config)
});

#[test]
fn the_allowed_classes_are_shown() {
    let tenant = OPEN.guest();
    let class = |api, kind, fields| tenant.host.create_until_dropped(&object(api, kind, &tenant.name, fields));
    let ingress_class = class(NETWORKING, "IngressClass", json!({"spec": {"controller": "example.com/edge"}}));
    let runtime_class = class("node.k8s.io/v1", "RuntimeClass", json!({"handler": "runc"}));
    tenant.wait(&ingress_class.name, exists);
    tenant.wait(&runtime_class.name, exists);
}

#[test]
fn an_ingress_names_the_copies_of_its_backends_and_its_secret_and_its_address_comes_up() {
    let tenant = OPEN.guest();
    tenant.create(&object(
        "v1",
        "Service",
        "web",
        json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    ));
    tenant.create(&object("v1", "Secret", "tls", json!({"stringData": {"tls.crt": "c", "tls.key": "k"}})));
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let spec = json!({
        "ingressClassName": tenant.name, "defaultBackend": backend, "tls": [{"secretName": "tls"}],
        "rules": [{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}],
    });
    tenant.create(&object(NETWORKING, "Ingress", "web", json!({"spec": spec})));
    let spec = tenant.wait_for_copy("ingress/web", exists)["spec"].clone();
    let name_of = |object| tenant.copy(object)["metadata"]["name"].clone();
    assert_eq!(spec["tls"][0]["secretName"], name_of("secret/tls"));
    assert_eq!(spec["defaultBackend"]["service"]["name"], name_of("service/web"));
    assert_eq!(spec["rules"][0]["http"]["paths"][0]["backend"], spec["defaultBackend"]);

    let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": "edge.example.com"}]}}});
    tenant.host.kubectl(&["patch", &tenant.on_host("ingress/web"), "--subresource=status", "-p", &status.to_string()]);
    tenant.wait("ingress/web", |ingress| ingress["status"] == status["status"]);
    tenant.delete("ingress/web");
    tenant.wait_for_copy("secret/tls", Value::is_null);
}

#[test]
fn a_priority_class_is_capped_never_the_default_and_made_anew_for_a_new_value() {
    let tenant = OPEN.sole_guest();
    let class =
        |value| object("scheduling.k8s.io/v1", "PriorityClass", "top", json!({"value": value, "globalDefault": true}));
    tenant.create(&class(1_000_000));
    tenant.run(&pod("urgent", json!({})));
    let copy = tenant.copy("priorityclass/top");
    assert_eq!((&copy["value"], &copy["globalDefault"]), (&json!(100), &Value::Null));
    assert_eq!(tenant.copy("pod/urgent")["spec"]["priority"], 100);
    assert_eq!(tenant.copy("priorityclass/system-node-critical"), Value::Null);

    tenant.kubectl(&["delete", "pod/urgent", "priorityclass/top"]);
    tenant.create(&class(7));
    tenant.wait_for_copy("priorityclass/top", |copy| copy["value"] == 7);
    tenant.delete("priorityclass/top");
    tenant.wait_for_copy("priorityclass/top", Value::is_null);
}

#[test]
fn a_network_policy_selects_the_pods_of_its_namespace_alone() {
    let tenant = OPEN.guest();
    let everywhere = json!([{"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]);
    tenant.create(&object(
        NETWORKING,
        "NetworkPolicy",
        "open",
        json!({"spec": {"podSelector": {}, "egress": everywhere}}),
    ));
    let spec = tenant.wait_for_copy("networkpolicy/open", exists)["spec"].clone();
    assert_eq!(
        spec["podSelector"]["matchLabels"],
        json!({"podferry.io/tenant": tenant.name, "podferry.io/namespace": tenant.namespace})
    );
    assert_eq!(spec["egress"], everywhere);
}

#[test]
fn a_disruption_budget_holds_up_an_eviction_on_the_host() {
    let tenant = OPEN.guest();
    tenant.run(&merged(pod("web", json!({})), json!({"metadata": {"labels": {"app": "web"}}})));
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    tenant.create(&object("policy/v1", "PodDisruptionBudget", "web", json!({"spec": spec})));
    tenant.wait_for_copy("pdb/web", |copy| copy["status"]["currentHealthy"] == 1);
    let name = text(&tenant.copy("pod/web")["metadata"]["name"]).to_owned();
    let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", tenant.name);
    let answer = tenant
        .host
        .output(&["create", "--raw", &path, "-f-"], &object("policy/v1", "Eviction", &name, json!({})).to_string());
    assert_contains(&String::from_utf8_lossy(&answer.stderr), "disruption budget");
    tenant.delete("pdb/web");
}

#[test]
fn a_named_host_service_answers_at_the_address_that_is_shown() {
    let tenant = OPEN.guest();
    tenant.run(&merged(pod("web", json!({})), json!({"metadata": {"labels": {"app": "web"}}})));
    let address =
        text(&tenant.in_namespace("default").wait("service/host-dns", exists)["spec"]["clusterIP"]).to_owned();
    eventually("an answer", || {
        tenant.shell("pod/web", &format!("nslookup -type=a kubernetes.default.svc.cluster.local {address}"))
    });
    assert_eq!(tenant.copy("service/default/host-dns"), Value::Null);
}

#[test]
fn the_hosts_events_are_on_the_tenants_pod_in_its_names() {
    let tenant = OPEN.guest();
    tenant.run(&merged(pod("web", json!({})), json!({"metadata": {"labels": {"app": "web"}}})));
    let started = tenant.wait_for_event("web", "Started", "");
    assert_eq!(started["involvedObject"]["uid"], tenant.get("pod/web")["metadata"]["uid"]);
    tenant.wait_for_event("web", "Scheduled", &format!("{}/web to podferry", tenant.namespace));
    let (events, on_host) = (tenant.list("events"), tenant.copy("pod/web")["metadata"]["name"].clone());
    assert!(events.iter().all(|event| !text(&event["message"]).contains(text(&on_host))), "{events:#?}");
}

#[test]
fn a_shown_secret_follows_the_hosts() {
    let tenant = OPEN.guest();
    tenant.host.create(&object("v1", "Secret", "registry", json!({"stringData": {"password": "first"}})));
    let shown = tenant.in_namespace("default");
    shown.wait("secret/registry", exists);
    let renewed = tenant.host.patch("secret/registry", &json!({"stringData": {"password": "second"}}));
    shown.wait("secret/registry", |secret| secret["data"] == renewed["data"]);
}
