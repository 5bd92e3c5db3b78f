//! The address and the ports that a tenant sees on a Service are the ones that work.

use serde_json::{Value, json};

use crate::harness::*;

fn service(name: &str, spec: Value) -> Value {
    let base = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    object("v1", "Service", name, json!({"spec": merged(base, spec)}))
}

fn addresses(service: &Value) -> Value {
    let spec = &service["spec"];
    json!([spec["clusterIPs"], spec["ipFamilies"], spec["ports"][0]["nodePort"], spec["healthCheckNodePort"]])
}

#[track_caller]
fn assert_answers(tenant: &Tenant, address: &str) {
    let page = eventually(address, || tenant.shell("pod/web", &format!("timeout 2 wget -qO- http://{address}/")));
    assert_eq!(page, "hello");
}

/// Waits until both sides agree, and returns the tenant's Service.
#[track_caller]
fn settled(tenant: &Tenant, name: &str) -> Value {
    let summary = |service: &Value| json!([service["spec"]["type"], addresses(service)]);
    tenant.wait(name, |service| exists(service) && summary(service) == summary(&tenant.copy(name)))
}

#[test]
fn a_services_addresses_are_the_hosts() {
    let tenant = Tenant::start("services");
    let podferry = tenant.podferry(json!({}));
    let script = format!("echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; {IDLE}");
    // On the node whose ports it calls, also when another test has added the second.
    let node = json!({"kubernetes.io/hostname": "lab-node"});
    let web =
        pod("web", json!({"nodeSelector": node, "containers": [container(json!({"command": ["sh", "-c", script]}))]}));
    tenant.run(&merged(web, json!({"metadata": {"labels": {"app": "web"}}})));

    admission_gives_the_hosts_addresses(&tenant);
    a_create_that_stores_nothing_leaves_nothing(&tenant);
    every_change_of_type_keeps_both_objects(&tenant);
    the_host_copy_is_kept_as_it_should_be(&tenant);
    endpoints_go_down_only_without_a_selector(&tenant);

    step("the address of the kubernetes Service leads to the tenant's API server");
    let address = text(&tenant.get("service/kubernetes")["spec"]["clusterIP"]).to_owned();
    let ask = [&format!("--server=https://{address}"), "--tls-server-name=kubernetes", "get", "pod/web", "-oname"];
    assert_eq!(eventually("the API", || tenant.try_kubectl(&ask)), "pod/web");

    drop(podferry);
    without_admission_an_address_changes_only_if_it_is_taken(&tenant);
}

fn admission_gives_the_hosts_addresses(tenant: &Tenant) {
    step("the create response has the host's addresses, for every type");
    for (name, spec) in [
        ("plain", json!({})),
        ("headless", json!({"clusterIP": "None"})),
        ("dual", json!({"ipFamilyPolicy": "PreferDualStack"})),
        ("ports", json!({"type": "NodePort"})),
        ("balanced", json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})),
    ] {
        let created = tenant.create(&service(name, spec));
        let is_adopted =
            |copy: &Value| copy["metadata"]["annotations"]["podferry.io/uid"] == created["metadata"]["uid"];
        let copy = tenant.wait_for_copy(&format!("service/{name}"), is_adopted);
        assert_eq!(addresses(&created), addresses(&copy), "{name}");
        assert_eq!(copy["metadata"]["annotations"]["podferry.io/reserved-until"], Value::Null);
    }
    assert_answers(tenant, text(&tenant.get("service/plain")["spec"]["clusterIP"]));
    assert_answers(tenant, &format!("{ADDRESS}:{}", tenant.get("service/ports")["spec"]["ports"][0]["nodePort"]));

    step("so does a Service with a generated name, or made by server-side apply");
    let generated = merged(service("", json!({})), json!({"metadata": {"name": null, "generateName": "made-"}}));
    let generated = tenant.create(&generated);
    let applied =
        tenant.output(&["apply", "--server-side", "-ojson", "-f-"], &service("applied", json!({})).to_string());
    for created in [generated, serde_json::from_slice(&applied.stdout).unwrap()] {
        let copy = tenant.copy(&format!("service/{}", text(&created["metadata"]["name"])));
        assert_eq!(addresses(&created), addresses(&copy));
    }

    step("an address that the tenant asks for and the host has given away is refused at once");
    let theirs = tenant.host.create(&service("hosts-own", json!({"type": "NodePort"})));
    let refusal = tenant.try_create(&service("picky", json!({"clusterIP": theirs["spec"]["clusterIP"]}))).unwrap_err();
    assert_contains(&refusal, "already allocated");

    step("an ExternalName that names a tenant Service names its copy on the host");
    let alias = json!({"type": "ExternalName", "externalName": "plain.default.svc.cluster.local", "selector": null});
    tenant.create(&service("alias", alias));
    let target = format!("{}.{}.svc", text(&tenant.copy("service/plain")["metadata"]["name"]), tenant.name);
    assert_contains(text(&tenant.wait_for_copy("service/alias", exists)["spec"]["externalName"]), &target);

    step("external IPs need the admin's word");
    let refusal = tenant.try_create(&service("grab", json!({"externalIPs": ["192.0.2.7"]}))).unwrap_err();
    assert_contains(&refusal, "guard.allow.externalIPs");
}

fn a_create_that_stores_nothing_leaves_nothing(tenant: &Tenant) {
    step("a dry run reserves nothing, and a second create of a name leaves its copy alone");
    let before = tenant.host.list("services");
    assert!(
        tenant.output(&["create", "--dry-run=server", "-f-"], &service("dry", json!({})).to_string()).status.success()
    );
    assert_contains(&tenant.try_create(&service("plain", json!({"type": "NodePort"}))).unwrap_err(), "already exists");
    assert_eq!(tenant.host.list("services"), before);

    step("the reservation of a create that failed stays until it expires");
    tenant.create(&object("v1", "ResourceQuota", "none", json!({"spec": {"hard": {"services": "0"}}})));
    tenant.wait("resourcequota/none", |quota| exists(&quota["status"]["used"]));
    assert_contains(&tenant.try_create(&service("failed", json!({}))).unwrap_err(), "exceeded quota");
    tenant.delete("resourcequota/none");
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    let expiry = json!({"metadata": {"annotations": {"podferry.io/reserved-until": soon}}});
    tenant.host.patch(&tenant.on_host("service/failed"), &expiry);
    tenant.wait_for_copy("service/failed", Value::is_null);
    assert!(jiff::Timestamp::now() > soon, "it was swept early");
}

fn every_change_of_type_keeps_both_objects(tenant: &Tenant) {
    step("every change of type keeps both objects, and the load balancer's address comes up");
    let uids = || [tenant.get("service/plain"), tenant.copy("service/plain")].map(|one| one["metadata"]["uid"].clone());
    let before = uids();
    for kind in ["NodePort", "LoadBalancer", "ExternalName", "ClusterIP"] {
        let name = (kind == "ExternalName").then_some("example.com");
        tenant.patch("service/plain", &json!({"spec": {"type": kind, "externalName": name}}));
        assert_eq!(settled(tenant, "service/plain")["spec"]["type"], kind);
        if kind == "LoadBalancer" {
            let status = r#"{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}"#;
            tenant.host.kubectl(&["patch", &tenant.on_host("service/plain"), "--subresource=status", "-p", status]);
            tenant
                .wait("service/plain", |service| service["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.9");
        }
    }
    let service = tenant.get("service/plain");
    assert_eq!((uids(), &service["status"]["loadBalancer"]), (before, &json!({})));
    assert_answers(tenant, text(&service["spec"]["clusterIP"]));
}

fn the_host_copy_is_kept_as_it_should_be(tenant: &Tenant) {
    step("a change by hand is undone, and what a host controller adds stays");
    let (name, before) = (tenant.on_host("service/ports"), tenant.copy("service/ports"));
    let change = json!({
        "metadata": {"annotations": {"controller.example.com/seen": "yes"}},
        "spec": {"selector": {"podferry.io/tenant": null, "extra": "1"}},
    });
    tenant.host.patch(&name, &change);
    let after = tenant.host.wait(&name, |copy| copy["spec"] == before["spec"]);
    assert_eq!(after["metadata"]["annotations"]["controller.example.com/seen"], "yes");

    step("a deleted copy is made again, at the same address");
    tenant.host.delete(&name);
    let again = tenant.host.wait(&name, |copy| exists(copy) && copy["metadata"]["uid"] != before["metadata"]["uid"]);
    assert_eq!(addresses(&again), addresses(&before));

    step("the copy goes with its Service");
    tenant.delete("service/ports");
    tenant.host.wait(&name, Value::is_null);
}

fn endpoints_go_down_only_without_a_selector(tenant: &Tenant) {
    step("a slice written before its Service goes down with it");
    let slice = |address: &Value| {
        let fields = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "manual"}},
            "addressType": "IPv4", "ports": [{"name": "", "port": 8080}], "endpoints": [{"addresses": [address]}],
        });
        object("discovery.k8s.io/v1", "EndpointSlice", "manual-1", fields)
    };
    tenant.create(&slice(&tenant.get("pod/web")["status"]["podIP"]));
    assert_answers(tenant, text(&tenant.create(&service("manual", json!({"selector": null})))["spec"]["clusterIP"]));

    step("an endpoint that is the host's own is refused");
    tenant.patch("endpointslice/manual-1", &slice(&json!(ADDRESS)));
    tenant.wait_for_event("manual-1", "SyncRefused", "endpointCidrs");
    tenant.wait_for_copy("endpointslice/manual-1", Value::is_null);

    step("a selector takes the slices back");
    tenant.patch("endpointslice/manual-1", &slice(&tenant.get("pod/web")["status"]["podIP"]));
    tenant.wait_for_copy("endpointslice/manual-1", exists);
    tenant.patch("service/manual", &json!({"spec": {"selector": {"app": "web"}}}));
    let copied = || {
        tenant
            .host
            .list("endpointslices")
            .into_iter()
            .filter(|slice| text(&slice["metadata"]["annotations"]["podferry.io/name"]).starts_with("manual"))
    };
    until("the copied slices to go", || copied().count(), |count| *count == 0);
}

fn without_admission_an_address_changes_only_if_it_is_taken(tenant: &Tenant) {
    step("a Service stored while podferry was down keeps its address if the host has it free");
    let theirs = tenant.host.get("service/hosts-own")["spec"].clone();
    let ports = json!([{"port": 80, "targetPort": 8080, "nodePort": theirs["ports"][0]["nodePort"]}]);
    let taken =
        tenant.create(&service("taken", json!({"type": "NodePort", "clusterIP": theirs["clusterIP"], "ports": ports})));
    let spare = tenant.host.create(&service("spare", json!({})))["spec"]["clusterIP"].clone();
    tenant.host.kubectl(&["delete", "service/spare"]);
    tenant.create(&service("free", json!({"clusterIP": spare})));
    let _podferry = tenant.podferry(json!({"admission": {"enabled": false}}));
    assert_eq!(settled(tenant, "service/free")["spec"]["clusterIP"], spare);

    step("and otherwise takes the host's, as the same object");
    let moved = settled(tenant, "service/taken");
    assert_eq!(moved["metadata"]["uid"], taken["metadata"]["uid"]);
    assert_ne!(moved["spec"]["clusterIP"], theirs["clusterIP"]);
    assert_answers(tenant, text(&moved["spec"]["clusterIP"]));
    assert_answers(tenant, &format!("{ADDRESS}:{}", moved["spec"]["ports"][0]["nodePort"]));
}
