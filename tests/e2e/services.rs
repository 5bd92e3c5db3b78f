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

/// Runs the pod `web`, which says hello.
fn serve(tenant: &Tenant) {
    let script = format!("echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; {IDLE}");
    // On the node whose ports it calls, also when another test has added the second.
    let node = json!({"kubernetes.io/hostname": "lab-node"});
    let web =
        pod("web", json!({"nodeSelector": node, "containers": [container(json!({"command": ["sh", "-c", script]}))]}));
    tenant.run(&merged(web, json!({"metadata": {"labels": {"app": "web"}}})));
}

#[test]
fn the_create_response_has_the_hosts_addresses_for_every_type() {
    let tenant = PLAIN.guest();
    serve(&tenant);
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
    assert_answers(&tenant, text(&tenant.get("service/plain")["spec"]["clusterIP"]));
    assert_answers(&tenant, &format!("{ADDRESS}:{}", tenant.get("service/ports")["spec"]["ports"][0]["nodePort"]));
}

#[test]
fn a_service_with_a_generated_name_or_made_by_server_side_apply_has_the_hosts_addresses() {
    let tenant = PLAIN.guest();
    let generated = merged(service("", json!({})), json!({"metadata": {"name": null, "generateName": "made-"}}));
    let generated = tenant.create(&generated);
    let applied =
        tenant.output(&["apply", "--server-side", "-ojson", "-f-"], &service("applied", json!({})).to_string());
    for created in [generated, serde_json::from_slice(&applied.stdout).unwrap()] {
        let copy = tenant.copy(&format!("service/{}", text(&created["metadata"]["name"])));
        assert_eq!(addresses(&created), addresses(&copy));
    }
}

#[test]
fn an_address_that_the_host_has_given_away_is_refused_at_once() {
    let tenant = PLAIN.guest();
    let theirs = tenant.host.create(&service(&tenant.namespace, json!({})));
    let refusal = tenant.try_create(&service("picky", json!({"clusterIP": theirs["spec"]["clusterIP"]}))).unwrap_err();
    assert_contains(&refusal, "already allocated");
}

#[test]
fn every_change_of_type_keeps_both_objects_and_the_load_balancers_address_comes_up() {
    let tenant = PLAIN.guest();
    serve(&tenant);
    tenant.create(&service("plain", json!({})));
    let uids = || [tenant.get("service/plain"), tenant.copy("service/plain")].map(|one| one["metadata"]["uid"].clone());
    let before = uids();
    for kind in ["NodePort", "LoadBalancer", "ExternalName", "ClusterIP"] {
        let name = (kind == "ExternalName").then_some("example.com");
        tenant.patch("service/plain", &json!({"spec": {"type": kind, "externalName": name}}));
        assert_eq!(settled(&tenant, "service/plain")["spec"]["type"], kind);
        if kind == "LoadBalancer" {
            let status = r#"{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}"#;
            tenant.host.kubectl(&["patch", &tenant.on_host("service/plain"), "--subresource=status", "-p", status]);
            tenant
                .wait("service/plain", |service| service["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.9");
        }
    }
    let service = tenant.get("service/plain");
    assert_eq!((uids(), &service["status"]["loadBalancer"]), (before, &json!({})));
    assert_answers(&tenant, text(&service["spec"]["clusterIP"]));
}

#[test]
fn a_deleted_copy_is_made_again_at_the_same_address() {
    let tenant = PLAIN.guest();
    tenant.create(&service("ports", json!({"type": "NodePort"})));
    let before = tenant.wait_for_copy("service/ports", |copy| exists(&copy["spec"]["selector"]));
    let name = tenant.on_host("service/ports");
    tenant.host.delete(&name);
    let again = tenant.host.wait(&name, |copy| exists(copy) && copy["metadata"]["uid"] != before["metadata"]["uid"]);
    assert_eq!(addresses(&again), addresses(&before));
}

#[test]
fn a_slice_written_before_its_service_goes_down_with_it() {
    let tenant = PLAIN.guest();
    serve(&tenant);
    let slice = |address: &Value| {
        let fields = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "manual"}},
            "addressType": "IPv4", "ports": [{"name": "", "port": 8080}], "endpoints": [{"addresses": [address]}],
        });
        object("discovery.k8s.io/v1", "EndpointSlice", "manual-1", fields)
    };
    tenant.create(&slice(&tenant.get("pod/web")["status"]["podIP"]));
    assert_answers(&tenant, text(&tenant.create(&service("manual", json!({"selector": null})))["spec"]["clusterIP"]));
}

#[test]
fn the_address_of_the_kubernetes_service_leads_to_the_tenants_api_server() {
    let tenant = PLAIN.guest();
    tenant.create(&object("v1", "ConfigMap", "here", json!({})));
    let address = text(&tenant.in_namespace("default").get("service/kubernetes")["spec"]["clusterIP"]).to_owned();
    let ask =
        [&format!("--server=https://{address}"), "--tls-server-name=kubernetes", "get", "configmap/here", "-oname"];
    assert_eq!(eventually("the API", || tenant.try_kubectl(&ask)), "configmap/here");
}

#[test]
fn without_admission_an_address_changes_only_if_the_host_has_given_it_away() {
    let tenant = BARE.unserved();
    let theirs = tenant.host.create(&service(&tenant.namespace, json!({"type": "NodePort"})))["spec"].clone();
    let ports = json!([{"port": 80, "targetPort": 8080, "nodePort": theirs["ports"][0]["nodePort"]}]);
    let taken =
        tenant.create(&service("taken", json!({"type": "NodePort", "clusterIP": theirs["clusterIP"], "ports": ports})));
    let spare = tenant.host.create(&service("spare", json!({})))["spec"]["clusterIP"].clone();
    tenant.host.kubectl(&["delete", "service/spare"]);
    tenant.create(&service("free", json!({"clusterIP": spare})));
    let _podferry = tenant.podferry(json!({"admission": {"enabled": false}}));
    assert_eq!(settled(&tenant, "service/free")["spec"]["clusterIP"], spare);

    serve(&tenant);
    let moved = settled(&tenant, "service/taken");
    assert_eq!(moved["metadata"]["uid"], taken["metadata"]["uid"]);
    assert_ne!(moved["spec"]["clusterIP"], theirs["clusterIP"]);
    assert_answers(&tenant, text(&moved["spec"]["clusterIP"]));
    assert_answers(&tenant, &format!("{ADDRESS}:{}", moved["spec"]["ports"][0]["nodePort"]));
}

#[test]
fn services_that_traded_addresses_and_node_ports_unseen_keep_the_ports_and_get_their_addresses_back() {
    let (tenant, config) = (BARE.unserved(), json!({"admission": {"enabled": false}}));
    let podferry = tenant.podferry(config.clone());
    let names = ["service/left", "service/right"];
    ["left", "right"].iter().for_each(|name| drop(tenant.create(&service(name, json!({"type": "NodePort"})))));
    let [left, right] = names.map(|name| settled(&tenant, name)["spec"].clone());
    podferry.terminate();
    let freed = json!({"spec": {"type": "ExternalName", "externalName": "example.com"}});
    names.iter().for_each(|name| drop(tenant.patch(name, &freed)));
    let trades = [(names[0], &left, &right), (names[1], &right, &left)];
    for (name, _, other) in trades {
        tenant.patch(name, &json!({"spec": merged(other.clone(), json!({"externalName": null}))}));
    }
    let _podferry = tenant.podferry(config);
    for (name, own, other) in trades {
        let spec = &settled(&tenant, name)["spec"];
        assert_eq!([&spec["clusterIP"], &spec["ports"]], [&own["clusterIP"], &other["ports"]]);
    }
}

#[test]
fn an_address_goes_when_the_host_withdraws_it_though_an_earlier_release_wrote_it() {
    let tenant = BARE.unserved();
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    let podferry = tenant.podferry(json!({}));
    tenant.create(&object("v1", "Service", "lb", json!({"spec": spec})));
    let copy = tenant.on_host("service/lb");
    tenant.wait_for_copy("service/lb", |copy| copy["spec"]["type"] == "LoadBalancer");
    podferry.terminate();
    let write = |cluster: &Cluster, object: &str, ingress: Value| {
        let status = json!({"status": {"loadBalancer": {"ingress": ingress}}}).to_string();
        cluster.kubectl(&[
            "patch",
            object,
            "--subresource=status",
            "--type=merge",
            "--field-manager=unknown",
            "-p",
            &status,
        ]);
    };
    write(&tenant.host, &copy, json!([{"ip": "192.0.2.1"}]));
    write(&tenant, "service/lb", json!([{"ip": "192.0.2.1"}]));

    let _podferry = tenant.podferry(json!({}));
    let writers = || tenant.kubectl(&["get", "service/lb", "--show-managed-fields", "-ojsonpath={..manager}"]);
    until("podferry to sign the status", writers, |writers| writers.contains("podferry"));
    write(&tenant.host, &copy, Value::Null);
    tenant.wait("service/lb", |service| service["status"]["loadBalancer"] == json!({}));
    assert_eq!(tenant.host.get(&copy)["spec"]["type"], "LoadBalancer");
    tenant.delete("service/lb");
    tenant.wait_for_copy("service/lb", Value::is_null);
}
