//! One node that stands for the host's.

use serde_json::{Value, json};

use super::{assert_measures, assert_waits_for_an_unknown_node, paper_node, selector, spread, start};
use crate::harness::*;

static SINGLE: Shared<Served> = Shared::new(|| {
    let tenant = start("single", &[]);
    let config = json!({"nodes": {"selector": selector(&tenant)}});
    Served::new(tenant, config)
});

#[test]
fn it_has_the_sum_of_the_selected_host_nodes_devices_included_until_a_quota_is_tighter() {
    let tenant = SINGLE.sole_guest();
    let _paper = paper_node(&tenant, json!({"example.com/gpu": "4"}));
    let has_devices = |node: &Value| exists(&node["status"]["allocatable"]["example.com/gpu"]);
    let node = tenant.wait("node/podferry", |node| is_ready(node) && has_devices(node));
    assert_eq!(
        [&node["status"]["allocatable"]["pods"], &node["status"]["allocatable"]["example.com/gpu"]],
        ["220", "4"]
    );
    tenant.host.kubectl(&["create", "quota", "tight", "--hard=pods=7,requests.example.com/gpu=1"]);
    tenant.wait("node/podferry", |node| {
        node["status"]["capacity"]["pods"] == "7" && node["status"]["allocatable"]["example.com/gpu"] == "1"
    });
    tenant.host.kubectl(&["delete", "quota/tight"]);
}

#[test]
fn anti_affinity_spreads_pods_over_the_host_and_the_node_measures_them_all() {
    let tenant = SINGLE.sole_guest();
    assert_eq!(spread(&tenant), ["podferry", "podferry"]);
    assert_measures(&tenant, "podferry", &["a", "b"]);
}

#[test]
fn a_pod_that_names_an_unknown_node_waits() {
    let tenant = SINGLE.guest();
    assert_waits_for_an_unknown_node(&tenant);
}

#[test]
fn a_deleted_node_comes_back_with_a_lease_of_its_own() {
    let tenant = SINGLE.sole_guest();
    let node = tenant.wait("node/podferry", is_ready);
    tenant.kubectl(&["delete", "node/podferry", "--wait=false"]);
    let again =
        tenant.wait("node/podferry", |again| is_ready(again) && again["metadata"]["uid"] != node["metadata"]["uid"]);
    let is_its_own = |lease: &Value| lease["metadata"]["ownerReferences"][0]["uid"] == again["metadata"]["uid"];
    tenant.in_namespace("kube-node-lease").wait("lease/podferry", is_its_own);
}
