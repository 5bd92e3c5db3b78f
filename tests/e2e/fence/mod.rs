//! The chart's network fence, with podferry's additions and the tenant's own policies.
//!
//! The local cluster enforces no NetworkPolicy. So these tests read the policies and the pods that the real host holds,
//! and work out what they allow. No packet is sent.

mod traffic;

use std::process::Command;

use serde_json::{Value, json};

use self::traffic::{End, is_allowed};
use crate::harness::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
const NETWORKING: &str = "networking.k8s.io/v1";
const INTERNET: &str = "203.0.113.7";

/// Gives the host namespace the chart's policies, with the default values but for `flags`.
fn put_up_fence(tenant: &Tenant, flags: &[&str]) {
    let mut helm = Command::new("helm");
    helm.args(["template", &tenant.name, CHART, "--show-only=templates/network-fence.yaml"]).args(flags);
    let rendered = String::from_utf8(helm.output().unwrap().stdout).unwrap();
    let applied = tenant.host.output(&["apply", "-f-"], &rendered);
    assert!(applied.status.success(), "{applied:?}");
}

fn start_pod(tenant: &Tenant, name: &str, spec: Value) {
    let ports = json!([{"name": "http", "containerPort": 8080}]);
    let spec = merged(json!({"containers": [container(json!({"ports": ports}))]}), spec);
    tenant.create(&merged(pod(name, spec), json!({"metadata": {"labels": {"example.com/app": name}}})));
    tenant.wait_for_copy(&format!("pod/{name}"), exists);
}

fn service(name: &str, of_type: &str, ports: Value) -> Value {
    object(
        "v1",
        "Service",
        name,
        json!({"spec": {"type": of_type, "selector": {"example.com/app": name}, "ports": ports}}),
    )
}

/// Waits until each connection is allowed or not, as given. An end is a pod of the tenant, an address, or in `others`.
#[track_caller]
fn expect(tenant: &Tenant, others: &[(&str, End)], connections: &[(&str, &str, i64, bool)]) {
    eventually("the fence", || {
        let (policies, pods) = (tenant.host.list("networkpolicies"), tenant.host.list("pods"));
        let end = |name: &str| {
            let own = pods.iter().find(|pod| pod["metadata"]["annotations"]["podferry.io/name"] == name);
            let other = others.iter().find(|(known, _)| *known == name).map(|(_, end)| end.clone());
            other.or(own.cloned().map(End::pod)).unwrap_or_else(|| End::at(name))
        };
        let is_wrong = |(from, to, port, wanted): &&(&str, &str, i64, bool)| {
            is_allowed(&policies, &end(from), &end(to), *port) != *wanted
        };
        let wrong: Vec<_> = connections.iter().filter(is_wrong).collect();
        if wrong.is_empty() { Ok(()) } else { Err(format!("{wrong:?} under {:#}", json!(policies))) }
    });
}

fn pod_in(namespace: &str, labels: Value) -> End {
    End::pod(json!({"metadata": {"namespace": namespace, "labels": labels}}))
}

fn api_server(tenant: &Tenant) -> (String, i64) {
    let slice = tenant.get("endpointslice/kubernetes");
    (text(&slice["endpoints"][0]["addresses"][0]).to_owned(), slice["ports"][0]["port"].as_i64().unwrap())
}

#[test]
fn the_fence_allows_what_is_granted_and_yields_to_the_tenants_policies() {
    let tenant = Tenant::start("fence");
    put_up_fence(&tenant, &["--namespace", &tenant.name]);
    tenant.host.create(&object("v1", "ServiceAccount", "cloud", json!({})));
    tenant.host.create(&service("db", "ClusterIP", json!([{"port": 5432}])));
    let identity = json!({
        "use": "builtin:workload-identity", "settings": {"accounts": {"default/robot": "cloud"}},
        "allow": {"serviceAccounts": ["cloud"]},
    });
    let _podferry = tenant.podferry(json!({
        "guard": {"ingressDomains": ["blue.test"]},
        "dns": {"service": "default/dns"},
        "show": [{"kind": "v1/Service", "name": "db", "as": "default/db"}],
        "policies": [{"use": "builtin:defaults"}, identity],
    }));
    tenant.create(&object("v1", "ServiceAccount", "robot", json!({})));
    tenant.create(&service("dns", "ClusterIP", json!([{"port": 53, "targetPort": 1053}])));
    ["web", "site", "dns"].iter().for_each(|name| start_pod(&tenant, name, json!({})));
    start_pod(&tenant, "robot", json!({"serviceAccountName": "robot"}));

    let chart = |component| json!({"podferry.io/release": tenant.name, "podferry.io/component": component});
    let others = [
        ("plane", pod_in(&tenant.name, chart("control-plane"))),
        ("syncer", pod_in(&tenant.name, chart("syncer"))),
        ("db", pod_in(&tenant.name, json!({"example.com/app": "db"}))),
        ("red", pod_in("red", json!({"podferry.io/tenant": "red"}))),
        ("edge", pod_in("edge", json!({}))),
    ];
    let expect = |connections: &[(&str, &str, i64, bool)]| expect(&tenant, &others, connections);

    step("pods reach each other, their API server, DNS and the internet, and nothing private");
    expect(&[
        ("web", "site", 9, true),
        ("web", "plane", 6443, true),
        ("web", "169.254.20.10", 53, true),
        ("web", INTERNET, 443, true),
        ("web", "plane", 10257, false),
        ("web", "syncer", 10250, false),
        ("web", "red", 80, false),
        ("red", "web", 8080, false),
        ("web", "192.168.1.1", 10250, false),
        ("web", "169.254.169.254", 80, false),
    ]);

    step("the API server reaches the tenant's webhooks and podferry, and no more than its pods do");
    expect(&[
        ("plane", "web", 8443, true),
        ("plane", "syncer", 10250, true),
        ("plane", "red", 8443, false),
        ("plane", "192.168.1.1", 10250, false),
        ("plane", "169.254.169.254", 80, false),
    ]);

    step("published ports, a shown Service and a mapped identity work through it");
    tenant.create(&service("web", "NodePort", json!([{"port": 80, "targetPort": "http"}])));
    let ports = json!([{"name": "site", "port": 80, "targetPort": 8080}, {"name": "admin", "port": 9000}]);
    tenant.create(&service("site", "ClusterIP", ports));
    let backend = json!({"service": {"name": "site", "port": {"name": "site"}}});
    let rule =
        json!({"host": "blue.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    tenant.create(&object(NETWORKING, "Ingress", "site", json!({"spec": {"rules": [rule]}})));
    expect(&[
        (INTERNET, "web", 8080, true),
        (INTERNET, "web", 9, false),
        ("edge", "site", 8080, true),
        ("edge", "site", 9000, false),
        ("web", "db", 5432, true),
        ("web", "db", 22, false),
        ("robot", "169.254.170.23", 80, true),
        ("robot", "169.254.169.254", 80, false),
        ("web", "169.254.170.23", 80, false),
    ]);

    step("a hand-written endpoint leads no node port round it");
    tenant.create(&object("v1", "Service", "out", json!({"spec": {"ports": [{"port": 80}]}})));
    tenant.create(&object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "out",
        json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "out"}}, "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.168.1.1"]}, {"addresses": [INTERNET]}],
        }),
    ));
    let copy = tenant.wait_for_copy("endpointslice/out", exists);
    assert_eq!(
        copy["endpoints"].as_array().unwrap().iter().map(|it| &it["addresses"][0]).collect::<Vec<_>>(),
        [INTERNET]
    );

    step("the tenant's default-deny holds for running and new pods, in the direction that it governs");
    let policy = |name, spec| tenant.create(&object(NETWORKING, "NetworkPolicy", name, json!({"spec": spec})));
    policy("no-ingress", json!({"podSelector": {}}));
    start_pod(&tenant, "late", json!({}));
    expect(&[("site", "web", 8080, false), ("web", "late", 8080, false), (INTERNET, "web", 8080, false)]);
    expect(&[("web", INTERNET, 443, true)]);
    let of_web = json!({"matchLabels": {"example.com/app": "web"}});
    policy("no-egress", json!({"podSelector": of_web, "policyTypes": ["Egress"]}));
    expect(&[("web", INTERNET, 443, false), ("web", "db", 5432, false), ("site", INTERNET, 443, true)]);

    step("what the tenant then allows, it gets as far as the fence does");
    let (api, api_port) = api_server(&tenant);
    let egress = json!([
        {"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}], "ports": [{"port": 443}, {"port": 80}]},
        {"to": [{"ipBlock": {"cidr": format!("{api}/32")}}]},
        {"to": [{"podSelector": {}}], "ports": [{"port": 53}]},
    ]);
    policy("some", json!({"podSelector": of_web, "ingress": [{"ports": [{"port": 8080}]}], "egress": egress}));
    policy("dns", json!({"podSelector": {"matchLabels": {"example.com/app": "dns"}}, "ingress": [{}]}));
    expect(&[
        ("web", INTERNET, 443, true),
        ("web", INTERNET, 25, false),
        ("web", "169.254.169.254", 80, false),
        ("web", &api, api_port, true),
        ("web", "dns", 1053, true),
        (INTERNET, "web", 8080, true),
        (INTERNET, "dns", 1053, false),
    ]);

    step("without its policies a pod is back behind the fence alone, and without the fence nothing is left of it");
    tenant.kubectl(&["delete", "networkpolicies", "--all"]);
    expect(&[("web", INTERNET, 25, true), ("site", "web", 9, true), ("red", "site", 9, false)]);
    tenant.host.kubectl(&["delete", "networkpolicies", "--selector=podferry.io/release"]);
    until("no policy", || json!(tenant.host.list("networkpolicies")), |left| items(left).is_empty());
}

#[test]
fn in_a_fleet_a_tenant_reaches_only_its_own_pods_and_the_api_server_that_proves_to_be_its_own() {
    let tenant = Tenant::start("fence-fleet");
    put_up_fence(&tenant, &["--set=fleet.enabled=true", &format!("--set=fleet.hostNamespaces={{{}}}", tenant.name)]);
    let _podferry = tenant.podferry(json!({}));
    ["web", "site"].iter().for_each(|name| start_pod(&tenant, name, json!({})));
    let others = [("red", pod_in(&tenant.name, json!({"podferry.io/tenant": "red"})))];
    let (api, port) = api_server(&tenant);
    let allowed = [("web", "site", 9, true), ("web", &api, port, true), (&api, "web", 8443, true)];
    expect(&tenant, &others, &allowed);
    expect(&tenant, &others, &[("web", "red", 9, false), ("red", "web", 9, false), ("web", &api, 6443, false)]);

    step("another server that the tenant publishes as its own is not opened");
    tenant.patch("endpointslice/kubernetes", &json!({"ports": [{"name": "https", "port": 6443}]}));
    expect(&tenant, &others, &[("web", &api, port, false), ("web", &api, 6443, false)]);
}

#[test]
fn helm_keeps_a_fence_after_its_release_and_still_can_turn_it_off() {
    let name = format!("kept-{:06x}", fastrand::u32(..1 << 24));
    let host = Cluster { kubeconfig: std::env::var_os("KUBECONFIG").unwrap().into(), namespace: name.clone() };
    let own = format!("{name}-own");
    let _namespaces = [&name, &own].map(|name| host.create_until_dropped(&object("v1", "Namespace", name, json!({}))));
    let helm = |args: &[&str]| {
        let output = Command::new("helm").args(args).args(["--namespace", &own]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let upgrade = |is_fenced: bool| {
        let fleet = format!("--set=fleet.enabled=true,fleet.hostNamespaces={{{name}}}");
        // No node matches, so no replica runs.
        let rest = format!("--set=networkPolicy.enabled={is_fenced},nodeSelector.never=runs");
        helm(&["upgrade", "--install", &name, CHART, &fleet, &rest]);
    };
    let web = pod_in(&name, json!({"podferry.io/tenant": "blue"}));
    let is_fenced = || !is_allowed(&host.list("networkpolicies"), &web, &End::at("192.168.1.1"), 80);

    upgrade(true);
    assert!(is_fenced());
    upgrade(false);
    assert!(!is_fenced());
    upgrade(false);
    assert_eq!(host.list("networkpolicies").len(), 0);
    upgrade(true);
    helm(&["uninstall", &name]);
    assert!(is_fenced());
}
