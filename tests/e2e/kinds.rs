//! The other built-in kinds, events, and the settings that turn kinds off or show host objects.

use serde_json::{Value, json};

use crate::harness::*;

const NETWORKING: &str = "networking.k8s.io/v1";

#[test]
fn each_kind_goes_down_in_the_tenants_bounds() {
    let tenant = Tenant::start("kinds");
    let class = |api, kind, fields| tenant.host.create_until_dropped(&object(api, kind, &tenant.name, fields));
    let ingress_class = class(NETWORKING, "IngressClass", json!({"spec": {"controller": "example.com/edge"}}));
    let runtime_class = class("node.k8s.io/v1", "RuntimeClass", json!({"handler": "runc"}));
    let config = json!({
        "guard": {"maxPriority": 100, "ingressDomains": ["*"], "allow": {"ingressClasses": [tenant.name], "runtimeClasses": [tenant.name]}},
        "sync": {"configMaps": {"all": true, "selector": "share"}},
        "show": [
            {"kind": "v1/Secret", "name": "registry", "as": "default/pull"},
            {"kind": "v1/Service", "name": "kube-dns", "namespace": "kube-system", "as": "default/host-dns"},
        ],
    });
    let podferry = tenant.podferry(config.clone());
    tenant.run(&merged(pod("web", json!({})), json!({"metadata": {"labels": {"app": "web"}}})));

    step("the allowed classes are shown");
    tenant.wait(&ingress_class.name, exists);
    tenant.wait(&runtime_class.name, exists);
    an_ingress_is_renamed_throughout(&tenant);
    a_priority_class_is_capped(&tenant);
    a_network_policy_cannot_open_the_admins_fence(&tenant);
    a_budget_holds_up_the_hosts_drain(&tenant);
    named_host_objects_are_shown(&tenant);

    step("with `all`, a ConfigMap is copied for as long as the selector matches");
    tenant.create(&object("v1", "ConfigMap", "unused", json!({"metadata": {"labels": {"share": "yes"}}})));
    tenant.wait_for_copy("configmap/unused", exists);
    tenant.patch("configmap/unused", &json!({"metadata": {"labels": null}}));
    tenant.wait_for_copy("configmap/unused", Value::is_null);

    step("the host's events are on the tenant's pod, in its names");
    let started = tenant.wait_for_event("web", "Started", "");
    assert_eq!(started["involvedObject"]["uid"], tenant.get("pod/web")["metadata"]["uid"]);
    tenant.wait_for_event("web", "Scheduled", "default/web to podferry");

    step("a restart repeats no event, and a repeat on the host is counted");
    drop(podferry);
    let _podferry = tenant.podferry(config);
    let on_host = format!("event/{}", text(&started["metadata"]["annotations"]["podferry.io/name"]));
    tenant.host.patch(&on_host, &json!({"count": 5}));
    tenant.wait(&format!("event/{}", text(&started["metadata"]["name"])), |event| event["count"] == 5);
    let events = tenant.list("events");
    let about_web = events.iter().filter(|event| event["involvedObject"]["name"] == "web");
    assert_eq!(about_web.filter(|event| event["reason"] == "Started").count(), 1);
    assert!(events.iter().all(|event| !text(&event["message"]).contains("web-default-")), "{events:#?}");
}

fn an_ingress_is_renamed_throughout(tenant: &Tenant) {
    step("an Ingress names the copies of its backends and its Secret, and its address comes up");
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

fn a_priority_class_is_capped(tenant: &Tenant) {
    step("a PriorityClass is capped, never the default, and made anew for a new value");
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

fn a_network_policy_cannot_open_the_admins_fence(tenant: &Tenant) {
    step("a NetworkPolicy selects the tenant's pods alone, and loses its open rules behind a fence");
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
        json!({"podferry.io/tenant": tenant.name, "podferry.io/namespace": "default"})
    );
    assert_eq!(spec["egress"], everywhere);

    let fence = json!({"spec": {"podSelector": {}, "policyTypes": ["Egress"]}});
    tenant.host.create(&object(NETWORKING, "NetworkPolicy", "fence", fence));
    let fenced = tenant.wait_for_copy("networkpolicy/open", |copy| copy["spec"]["egress"] != everywhere);
    let own_pods = json!({"podSelector": {"matchLabels": {"podferry.io/tenant": tenant.name}}});
    assert_eq!(fenced["spec"]["egress"], json!([{"to": [own_pods]}]));
}

fn a_budget_holds_up_the_hosts_drain(tenant: &Tenant) {
    step("a disruption budget holds up an eviction on the host");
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

fn named_host_objects_are_shown(tenant: &Tenant) {
    step("a named host Secret is shown, follows the host, and cannot be changed");
    let source = tenant.host.create(&object("v1", "Secret", "registry", json!({"stringData": {"key": "one"}})));
    tenant.wait("secret/pull", |shown| shown["data"] == source["data"]);
    let source = tenant.host.patch("secret/registry", &json!({"stringData": {"key": "two"}}));
    tenant.wait("secret/pull", |shown| shown["data"] == source["data"]);
    tenant.patch("secret/pull", &json!({"stringData": {"mine": "three"}}));
    tenant.wait("secret/pull", |shown| shown["data"] == source["data"]);
    assert_eq!(tenant.host.get("secret/registry"), source);
    tenant.host.delete("secret/registry");
    tenant.wait("secret/pull", Value::is_null);

    step("a named host Service answers at the address that is shown");
    let address = text(&tenant.wait("service/host-dns", exists)["spec"]["clusterIP"]).to_owned();
    eventually("an answer", || {
        tenant.shell("pod/web", &format!("nslookup -type=a kubernetes.default.svc.cluster.local {address}"))
    });
    assert_eq!(tenant.copy("service/host-dns"), Value::Null);
}

#[test]
fn a_kind_without_host_rights_is_turned_off_and_the_rest_go_on() {
    let tenant = Tenant::start("rights");
    let host = &tenant.host;
    host.kubectl(&["create", "serviceaccount", "podferry"]);
    host.kubectl(&["create", "role", "least", "--verb=*", "--resource=pods,configmaps,secrets"]);
    host.kubectl(&[
        "create",
        "rolebinding",
        "least",
        "--role=least",
        &format!("--serviceaccount={}:podferry", tenant.name),
    ]);
    let folder = tempfile::tempdir().unwrap();
    let mut kubeconfig: Value = serde_json::from_str(&host.kubectl(&["config", "view", "--raw", "-ojson"])).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": host.kubectl(&["create", "token", "podferry"])});
    let path = folder.path().join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let mut flags = tenant.flags();
    flags.retain(|flag| !flag.starts_with("--host-kubeconfig"));
    flags.push(format!("--host-kubeconfig={}", path.display()));
    let mut podferry = Podferry::spawn(&tenant, &flags, json!({}));
    podferry.wait_for_log("serving");

    tenant.create(&object("v1", "Service", "web", json!({"spec": {"ports": [{"port": 80}]}})));
    tenant.run(&pod("web", json!({})));
    assert_eq!(host.list("services"), [Value::Null; 0]);
    let log = podferry.log();
    for kind in ["Service", "Ingress", "PersistentVolumeClaim", "PriorityClass"] {
        assert_eq!(log.matches(&format!(" {kind} objects are not synced: podferry may not")).count(), 1, "{kind}");
    }
}
