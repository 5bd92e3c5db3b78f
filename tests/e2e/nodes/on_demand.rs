//! Nodes that come with their pods, and go after them.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{HOST_NODES, assert_measures, assert_waits_for_an_unknown_node, node_of, spread, start};
use crate::harness::*;

/// The barest of tenants: no scheduler, no aggregation layer, and no controller to lift a new node's taint.
static SCHEDULERLESS: Shared<Tenant> = Shared::new(|| {
    let tenant = start("demand", &["--no-scheduler", "--requestheader-client-ca-file="]);
    tenant.kill("controller-manager");
    tenant
});

fn config() -> Value {
    json!({"nodes": {"mode": "on-demand", "idleSeconds": 0}})
}

fn pod_on(name: &str, node: &str) -> Value {
    pod(name, json!({"nodeSelector": {"kubernetes.io/hostname": node}}))
}

/// A kubeconfig with all rights in the cluster's namespace, and none beyond it.
fn namespace_admin(cluster: &Cluster) -> NamedTempFile {
    cluster.kubectl(&["create", "serviceaccount", "ferry"]);
    let subject = format!("--serviceaccount={}:ferry", cluster.namespace);
    cluster.kubectl(&["create", "rolebinding", "ferry", "--clusterrole=cluster-admin", &subject]);
    let mut config: Value = serde_json::from_str(&cluster.kubectl(&["config", "view", "--raw", "-ojson"])).unwrap();
    config["users"][0]["user"] = json!({"token": cluster.kubectl(&["create", "token", "ferry"])});
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

#[test]
fn it_is_refused_where_a_scheduler_runs() {
    let tenant = BARE.unserved();
    let mut refused = Podferry::spawn(&tenant, &tenant.flags(), json!({"nodes": {"mode": "on-demand"}}));
    assert_eq!(refused.wait_for_exit().code(), Some(1));
    assert_contains(&refused.log(), "error: the tenant runs a scheduler");
    assert_eq!(tenant.in_namespace("kube-system").list("pods"), [Value::Null; 0]);
}

#[test]
fn the_barest_tenant_is_served_and_has_no_node_while_it_has_no_pod() {
    let tenant = SCHEDULERLESS.unserved();
    let mut podferry = tenant.podferry(config());
    podferry.wait_for_log("the tenant has no aggregation layer");
    assert_eq!(tenant.list("nodes"), [Value::Null; 0]);
}

#[test]
fn pods_are_bound_to_copies_of_the_nodes_that_the_host_chose_each_with_its_own_stats() {
    let tenant = SCHEDULERLESS.unserved();
    let _podferry = tenant.podferry(config());
    let [of_a, of_b] = spread(&tenant);
    let path_a = format!("node/{of_a}");
    let copy = tenant.wait(&path_a, |node| items(&node["spec"]["taints"]).is_empty());
    assert_eq!(of_a, node_of(&tenant.copy("pod/a")));
    assert_eq!(copy["status"]["capacity"]["cpu"], tenant.host.get(&path_a)["status"]["capacity"]["cpu"]);
    assert_measures(&tenant, &of_a, &["a"]);
    assert_measures(&tenant, &of_b, &["b"]);
    assert_eq!(Https::admin(&tenant).at(&copy).get(&format!("/containerLogs/{}/b/main", tenant.namespace)).0, 404);
}

#[test]
fn a_pod_that_names_an_unknown_node_waits() {
    let tenant = SCHEDULERLESS.unserved();
    let _podferry = tenant.podferry(config());
    assert_waits_for_an_unknown_node(&tenant);
}

#[test]
fn an_unused_node_goes_and_the_other_keeps_its_port_over_a_restart_though_a_lower_one_is_free() {
    let tenant = SCHEDULERLESS.unserved();
    let podferry = tenant.podferry(config());
    let [path_a, path_b] = spread(&tenant).map(|node| format!("node/{node}"));
    let copy = tenant.get(&path_a);
    let port = kubelet_port(&tenant.get(&path_b));
    assert!(kubelet_port(&copy) < port);
    tenant.delete("pod/a");
    tenant.wait(&path_a, |node| !exists(node));
    drop(podferry);
    tenant.host.kubectl(&["delete", "leases", "--all"]);
    let _podferry = tenant.podferry(config());
    assert_eq!(tenant.kubectl(&["exec", "b", "--", "hostname"]), "b");
    assert_eq!(kubelet_port(&tenant.get(&path_b)), port);
}

#[test]
fn a_pod_that_arrives_as_the_last_one_leaves_finds_its_node_there() {
    let tenant = SCHEDULERLESS.unserved();
    let _podferry = tenant.podferry(config());
    for name in ["first", "second", "third"] {
        tenant.run(&pod_on(name, HOST_NODES[0]));
        assert!(exists(&tenant.get(&format!("node/{}", HOST_NODES[0]))));
        tenant.delete(&format!("pod/{name}"));
    }
}

#[test]
fn a_pod_that_somebody_binds_to_another_node_than_the_hosts_is_deleted() {
    let tenant = SCHEDULERLESS.unserved();
    let podferry = tenant.podferry(config());
    let [of_a, of_b] = HOST_NODES;
    tenant.run(&pod_on("b", of_b));
    // The host's scheduler finds no place for it, but a kubelet does not check affinity between pods.
    let term = json!({"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    tenant.create(&pod("astray", json!({"affinity": affinity})));
    tenant.wait_for_copy("pod/astray", exists);
    let bind = |cluster: &Cluster, pod: &str, node: &str| {
        cluster.create(&object("v1", "Binding", pod.trim_start_matches("pod/"), json!({"target": {"name": node}})));
    };
    bind(&tenant, "pod/astray", of_b);
    bind(&tenant.host, &tenant.on_host("pod/astray"), of_a);
    tenant.wait("pod/astray", |pod| !exists(pod));
    assert_contains(&podferry.log(), "no scheduler may run in the tenant");
}

#[test]
fn with_rights_in_its_namespace_alone_podferry_makes_a_missing_node_up_and_says_why_it_has_no_stats() {
    let tenant = SCHEDULERLESS.unserved();
    let podferry = tenant.podferry(config());
    let of_b = node_of(&tenant.run(&pod("b", json!({}))));
    let path_b = format!("node/{of_b}");
    assert!(podferry.terminate().success());
    tenant.delete(&path_b);
    let confined = namespace_admin(&tenant.host);
    let mut flags = tenant.flags();
    flags.retain(|flag| !flag.starts_with("--host-kubeconfig"));
    flags.push(format!("--host-kubeconfig={}", confined.path().display()));
    let _podferry = Podferry::spawn(&tenant, &flags, config());
    let made_up = tenant.wait(&path_b, is_ready);
    assert_eq!(made_up["status"]["capacity"]["cpu"], "1k");
    assert_eq!(tenant.kubectl(&["exec", "b", "--", "hostname"]), "b");
    let refusal = tenant.try_kubectl(&["get", "--raw", &format!("/api/v1/nodes/{of_b}/proxy/stats/summary")]);
    assert_contains(&refusal.unwrap_err(), "no stats: the host does not let podferry get nodes/proxy");
}
