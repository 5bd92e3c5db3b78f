//! The three node modes, on two real host nodes.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::*;

const HOST_NODES: [&str; 2] = ["lab-node", "lab-node-2"];

/// The second node stays until the cluster goes, since other tests' pods may land on it.
fn start(purpose: &str, flags: &[&str]) -> Tenant {
    let tenant = Tenant::start_with(purpose, flags);
    cluster_script(&["node"]).unwrap();
    tenant
}

fn node_of(pod: &Value) -> String {
    text(&pod["spec"]["nodeName"]).to_owned()
}

/// Runs the pods `a` and `b`, which must not share a node, and returns their nodes in the tenant.
#[track_caller]
fn spread(tenant: &Tenant) -> [String; 2] {
    let term = json!({"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": "kubernetes.io/hostname"});
    let spec = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let apart = |name| merged(pod(name, spec.clone()), json!({"metadata": {"labels": {"app": "apart"}}}));
    let nodes = ["a", "b"].map(|name| node_of(&tenant.run(&apart(name))));
    assert_eq!(
        BTreeSet::from(["pod/a", "pod/b"].map(|pod| node_of(&tenant.copy(pod)))),
        HOST_NODES.map(String::from).into()
    );
    nodes
}

#[track_caller]
fn assert_measures(tenant: &Tenant, node: &str, pods: &[&str]) {
    let path = format!("/api/v1/nodes/{node}/proxy/stats/summary");
    let measured = || {
        let summary: Value = serde_json::from_str(&tenant.kubectl(&["get", "--raw", &path])).unwrap();
        assert_eq!(summary["node"]["nodeName"], node);
        items(&summary["pods"]).iter().map(|pod| pod["podRef"]["name"].clone()).collect::<Value>()
    };
    until("the node's stats", measured, |names| *names == json!(pods));
}

#[track_caller]
fn assert_waits_for_an_unknown_node(tenant: &Tenant) {
    tenant.create(&pod("lost", json!({"nodeName": "nowhere"})));
    tenant.wait_for_event("lost", "SyncWaiting", "the node nowhere");
    assert!(!exists(&tenant.copy("pod/lost")) && !exists(&tenant.get("node/nowhere")));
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

/// A Node on the host with no machine behind it, on which nothing can be scheduled.
struct PaperNode<'a>(&'a Tenant);

impl<'a> PaperNode<'a> {
    fn create(tenant: &'a Tenant, has: Value) -> Self {
        tenant.host.create(&object(
            "v1",
            "Node",
            &tenant.name,
            json!({
                "metadata": {"labels": {"kubernetes.io/hostname": tenant.name}},
                "spec": {"taints": [{"key": "node-role.kubernetes.io/paper", "effect": "NoSchedule"}]},
                "status": {"capacity": has, "allocatable": has, "conditions": [{"type": "Ready", "status": "False"}]},
            }),
        ));
        Self(tenant)
    }

    fn path(&self) -> String {
        format!("node/{}", self.0.name)
    }

    /// It and both real nodes.
    fn selector(&self) -> String {
        format!("kubernetes.io/hostname in ({},{})", HOST_NODES.join(","), self.0.name)
    }
}

impl Drop for PaperNode<'_> {
    fn drop(&mut self) {
        let _ = self.0.host.try_kubectl(&["delete", &self.path()]);
    }
}

#[test]
fn the_single_node_stands_for_the_selected_host_nodes_within_the_quota() {
    let tenant = start("single", &[]);
    let paper = PaperNode::create(&tenant, json!({"example.com/gpu": "4"}));
    let podferry = tenant.podferry(json!({"nodes": {"selector": paper.selector()}}));

    step("it has the sum of the host's nodes, devices included, until a quota is tighter");
    let node = tenant.wait("node/podferry", is_ready);
    assert_eq!(
        [&node["status"]["allocatable"]["pods"], &node["status"]["allocatable"]["example.com/gpu"]],
        ["220", "4"]
    );
    tenant.host.kubectl(&["create", "quota", "tight", "--hard=pods=7,requests.example.com/gpu=1"]);
    tenant.wait("node/podferry", |node| {
        node["status"]["capacity"]["pods"] == "7" && node["status"]["allocatable"]["example.com/gpu"] == "1"
    });

    step("anti-affinity spreads pods over the host, and the node measures them all");
    assert_eq!(spread(&tenant), ["podferry", "podferry"]);
    assert_measures(&tenant, "podferry", &["a", "b"]);
    assert_waits_for_an_unknown_node(&tenant);

    step("a deleted node comes back, with a Lease of its own");
    tenant.kubectl(&["delete", "node/podferry", "--wait=false"]);
    let again =
        tenant.wait("node/podferry", |again| is_ready(again) && again["metadata"]["uid"] != node["metadata"]["uid"]);
    let is_its_own = |lease: &Value| lease["metadata"]["ownerReferences"][0]["uid"] == again["metadata"]["uid"];
    tenant.in_namespace("kube-node-lease").wait("lease/podferry", is_its_own);

    step("on-demand mode is refused here, since a scheduler runs");
    drop(podferry);
    let mut refused = Podferry::spawn(&tenant, &tenant.flags(), json!({"nodes": {"mode": "on-demand"}}));
    assert_eq!(refused.wait_for_exit().code(), Some(1));
    assert_contains(&refused.log(), "error: the tenant runs a scheduler");
    assert_eq!(tenant.in_namespace("kube-system").list("pods"), [Value::Null; 0]);
}

#[test]
fn on_demand_nodes_come_with_their_pods_and_go_after_them() {
    // The barest of tenants: no scheduler, no aggregation layer, and no controller to lift a new node's taint.
    let tenant = start("demand", &["--no-scheduler", "--requestheader-client-ca-file="]);
    tenant.kill("controller-manager");
    let config = json!({"nodes": {"mode": "on-demand", "idleSeconds": 0}});
    let mut podferry = tenant.podferry(config.clone());
    podferry.wait_for_log("the tenant has no aggregation layer");
    assert_eq!(tenant.list("nodes"), [Value::Null; 0]);

    step("pods are bound to copies of the nodes that the host chose, each with its own stats");
    let [of_a, of_b] = spread(&tenant);
    let [path_a, path_b] = [&of_a, &of_b].map(|node| format!("node/{node}"));
    let copy = tenant.wait(&path_a, |node| items(&node["spec"]["taints"]).is_empty());
    assert_eq!(of_a, node_of(&tenant.copy("pod/a")));
    assert_eq!(copy["status"]["capacity"]["cpu"], tenant.host.get(&path_a)["status"]["capacity"]["cpu"]);
    assert_measures(&tenant, &of_a, &["a"]);
    assert_measures(&tenant, &of_b, &["b"]);
    assert_eq!(Https::admin(&tenant).at(&copy).get("/containerLogs/default/b/main").0, 404);
    assert_waits_for_an_unknown_node(&tenant);

    step("an unused node goes, and the other keeps its port over a restart though a lower one is free");
    let port = kubelet_port(&tenant.get(&path_b));
    assert!(kubelet_port(&copy) < port);
    tenant.delete("pod/a");
    tenant.wait(&path_a, |node| !exists(node));
    drop(podferry);
    let podferry = tenant.podferry(config.clone());
    assert_eq!(tenant.kubectl(&["exec", "b", "--", "hostname"]), "b");
    assert_eq!(kubelet_port(&tenant.get(&path_b)), port);

    step("a pod that arrives as the last one leaves finds its node there");
    for name in ["first", "second", "third"] {
        tenant.run(&pod(name, json!({"nodeSelector": {"kubernetes.io/hostname": of_a}})));
        assert!(exists(&tenant.get(&path_a)));
        tenant.delete(&format!("pod/{name}"));
    }

    step("a pod that somebody binds to another node than the host's is deleted");
    // The host's scheduler finds no place for it, but a kubelet does not check affinity between pods.
    let term = json!({"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    tenant.create(&pod("astray", json!({"affinity": affinity})));
    tenant.wait_for_copy("pod/astray", exists);
    let bind = |cluster: &Cluster, pod: &str, node: &str| {
        cluster.create(&object("v1", "Binding", pod.trim_start_matches("pod/"), json!({"target": {"name": node}})));
    };
    bind(&tenant, "pod/astray", &of_b);
    bind(&tenant.host, &tenant.on_host("pod/astray"), &of_a);
    tenant.wait("pod/astray", |pod| !exists(pod));
    assert_contains(&podferry.log(), "no scheduler may run in the tenant");

    step("with rights in its namespace alone, podferry makes a missing node up, and says why it has no stats");
    drop(podferry);
    tenant.delete(&path_b);
    let confined = namespace_admin(&tenant.host);
    let mut flags = tenant.flags();
    flags.retain(|flag| !flag.starts_with("--host-kubeconfig"));
    flags.push(format!("--host-kubeconfig={}", confined.path().display()));
    let _podferry = Podferry::spawn(&tenant, &flags, config);
    let made_up = tenant.wait(&path_b, is_ready);
    assert_eq!(made_up["status"]["capacity"]["cpu"], "1k");
    assert_eq!(tenant.kubectl(&["exec", "b", "--", "hostname"]), "b");
    let refusal = tenant.try_kubectl(&["get", "--raw", &format!("/api/v1/nodes/{of_b}/proxy/stats/summary")]);
    assert_contains(&refusal.unwrap_err(), "no stats: the host does not let podferry get nodes/proxy");
}

#[test]
fn mirrored_nodes_follow_the_hosts_and_the_tenants_scheduler_uses_them() {
    let tenant = start("mirror", &[]);
    let paper = PaperNode::create(&tenant, json!({"example.com/gpu": "4", "pods": "10"}));
    let tolerations = json!([{"key": "pool", "operator": "Exists"}]);
    let _podferry =
        tenant.podferry(json!({"nodes": {"mode": "mirror", "selector": paper.selector(), "tolerations": tolerations}}));

    step("the tenant's scheduler spreads pods, and they run where it put them");
    let [of_a, of_b] = spread(&tenant);
    assert_eq!(of_a, node_of(&tenant.copy("pod/a")));
    assert_measures(&tenant, &of_b, &["b"]);
    assert_waits_for_an_unknown_node(&tenant);

    step("a DaemonSet covers both nodes");
    let template =
        merged(pod("", json!({})), json!({"apiVersion": null, "kind": null, "metadata": {"labels": {"app": "agent"}}}));
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    tenant.create(&object("apps/v1", "DaemonSet", "agent", json!({"spec": spec})));
    tenant.wait("daemonset/agent", |set| {
        set["status"]["numberReady"] == 2 && set["status"]["desiredNumberScheduled"] == 2
    });
    let agents =
        tenant.host.list("pods").into_iter().filter(|pod| text(&pod["metadata"]["name"]).starts_with("agent-"));
    assert_eq!(agents.map(|pod| node_of(&pod)).collect::<BTreeSet<_>>(), HOST_NODES.map(String::from).into());

    step("labels, taints and conditions follow the host, but for a taint that every pod tolerates");
    let path = paper.path();
    tenant.kubectl(&["label", &path, "own=1"]);
    tenant.host.kubectl(&["taint", "node", &tenant.name, "pool=a:NoSchedule", "busy=1:NoSchedule"]);
    tenant.host.kubectl(&["label", &path, "zone=a"]);
    let node = tenant.wait(&path, |node| node["metadata"]["labels"]["zone"] == "a");
    let has_taint = |node: &Value, key: &str| items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key);
    assert!(has_taint(&node, "busy") && !has_taint(&node, "pool") && !is_ready(&node), "{node:#}");
    assert_eq!([&node["status"]["allocatable"]["pods"], &node["status"]["capacity"]["pods"]], ["0", "10"]);
    tenant.host.kubectl(&["taint", "node", &tenant.name, "busy-"]);
    assert_eq!(tenant.wait(&path, |node| !has_taint(node, "busy"))["metadata"]["labels"]["own"], "1");

    step("what others' pods ask for is not offered");
    let hungry = container(json!({"resources": {"limits": {"example.com/gpu": "3"}}}));
    tenant.host.create(&pod(
        "neighbour",
        json!({"nodeName": tenant.name, "containers": [hungry], "terminationGracePeriodSeconds": 0}),
    ));
    let node = tenant.wait(&path, |node| node["status"]["allocatable"]["example.com/gpu"] == "1");
    assert_eq!(node["status"]["capacity"]["example.com/gpu"], "4");
    tenant.host.kubectl(&["delete", "pod/neighbour", "--force"]);

    step("the host's scheduler has the last word on fit");
    let huge = container(json!({"resources": {"requests": {"cpu": "999"}}}));
    tenant.create(&pod("huge", json!({"nodeName": of_a, "containers": [huge]})));
    tenant.wait_for_event("huge", "FailedScheduling", "Insufficient cpu");

    step("a node that leaves the selection leaves the tenant");
    tenant.host.kubectl(&["label", &path, "kubernetes.io/hostname-"]);
    tenant.wait(&path, |node| !exists(node));
}
