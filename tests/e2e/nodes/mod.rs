//! The three node modes, on two real host nodes.

mod mirror;
mod on_demand;
mod single;

use std::collections::BTreeSet;

use serde_json::{Value, json};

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

/// A Node on the host, named as the tenant, with no machine behind it. Nothing can be scheduled on it.
fn paper_node(tenant: &Tenant, has: Value) -> Created {
    tenant.host.create_until_dropped(&object(
        "v1",
        "Node",
        &tenant.name,
        json!({
            "metadata": {"labels": {"kubernetes.io/hostname": tenant.name}},
            "spec": {"taints": [{"key": "node-role.kubernetes.io/paper", "effect": "NoSchedule"}]},
            "status": {"capacity": has, "allocatable": has, "conditions": [{"type": "Ready", "status": "False"}]},
        }),
    ))
}

/// Selects the [paper node](paper_node) and both real ones.
fn selector(tenant: &Tenant) -> String {
    format!("kubernetes.io/hostname in ({},{})", HOST_NODES.join(","), tenant.name)
}
