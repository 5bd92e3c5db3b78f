//! Decides which host nodes a pod may run on.
//!
//! All of it is said as node affinity. `nodeName` would bypass the host's scheduler, and with it the host's taints
//! and the enforced selector.

use podferry_sdk::facts::{Facts, NodeMode};
use podferry_sdk::{Json, Outcome, Stop, Value, json};

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const AFFINITY: &str = "spec.affinity.nodeAffinity";
const REQUIRED: &str = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution";
const REQUIREMENT_LISTS: [&str; 2] = ["matchExpressions", "matchFields"];

pub fn translate(facts: &Facts, pod: &mut Value) -> Outcome {
    let bound_to = pod.text("spec.nodeName").map(str::to_owned);
    pod.remove("spec.nodeName");
    if bound_to.is_some() && facts.node_mode() == NodeMode::Mirror {
        // The tenant's scheduler has applied these, to labels that may exist only on the tenant's Node.
        pod.remove("spec.nodeSelector");
        pod.remove(AFFINITY);
    }

    let mut terms = take_required_terms(pod)?;
    if let Some(node) = facts.virtual_node() {
        forget_virtual_node(pod, &mut terms, node);
    } else if let Some(node) = bound_to {
        let pin = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        terms.iter_mut().for_each(|term| term.append("matchFields", [pin.clone()]));
    }
    terms.iter_mut().for_each(|term| term.append("matchExpressions", facts.node_selector().iter().cloned()));

    if !terms.iter().any(is_empty) {
        pod.insert(REQUIRED, "nodeSelectorTerms", terms);
    }
    // Removes these two if nothing is left in them.
    pod.retain_keys(AFFINITY, |_| true);
    pod.retain_keys("spec.affinity", |_| true);
    Ok(())
}

/// The pod's alternatives. In the result an empty term allows every node, whereas in a pod it allows none.
fn take_required_terms(pod: &mut Value) -> Outcome<Vec<Value>> {
    let Some(mut required) = pod.remove(REQUIRED) else { return Ok(vec![json!({})]) };
    let mut terms = required.remove_items("nodeSelectorTerms");
    terms.retain(|term| !is_empty(term));
    if terms.is_empty() {
        return Err(Stop::deny(format!("{REQUIRED}: has no requirements, and so matches no node")));
    }
    Ok(terms)
}

/// Every host node stands for the virtual one, and none has its name.
fn forget_virtual_node(pod: &mut Value, required: &mut [Value], node: &str) {
    let forget = |term: &mut Value| {
        for list in REQUIREMENT_LISTS {
            term.retain(list, |requirement| {
                let is_about_names = matches!(requirement.text("key"), Some("metadata.name" | HOSTNAME_LABEL));
                !(is_about_names && requirement.texts("values").contains(&node))
            });
        }
    };
    required.iter_mut().for_each(forget);
    pod.retain(PREFERRED, |weighted| {
        weighted.at_mut("preference").into_iter().for_each(forget);
        !is_empty(&weighted["preference"])
    });
    if pod.at("spec.nodeSelector")[HOSTNAME_LABEL] == node {
        pod.retain_keys("spec.nodeSelector", |key| key != HOSTNAME_LABEL);
    }
}

fn is_empty(term: &Value) -> bool {
    REQUIREMENT_LISTS.iter().all(|list| term.items(list).is_empty())
}

#[cfg(test)]
mod tests {
    use podferry_sdk::testing::{FakeHost, pod};

    use super::*;
    use crate::Scheduling;

    fn is(key: &str, value: &str) -> Value {
        json!({"key": key, "operator": "In", "values": [value]})
    }

    fn requiring(terms: Value, spec: Value) -> Value {
        let mut pod = pod(spec);
        pod.insert(REQUIRED, "nodeSelectorTerms", terms);
        pod
    }

    fn pool() -> FakeHost {
        FakeHost::new().fact("nodes.selector", json!([is("pool", "tenants")]))
    }

    #[test]
    fn nothing_that_names_the_virtual_node_reaches_the_host() {
        let terms = json!([{"matchFields": [is("metadata.name", "podferry")]}, {"matchExpressions": [is("a", "1")]}]);
        let mut daemon =
            requiring(terms, json!({"nodeName": "podferry", "nodeSelector": {HOSTNAME_LABEL: "podferry"}}));
        daemon.set(PREFERRED, json!([{"preference": {"matchExpressions": [is(HOSTNAME_LABEL, "podferry")]}}]));
        assert_eq!(FakeHost::new().to_host::<Scheduling>(daemon).passed()["spec"], json!({}));
    }

    #[test]
    fn the_rest_of_a_term_outlives_the_virtual_node() {
        let term = json!({"matchFields": [is("metadata.name", "podferry")], "matchExpressions": [is("a", "1")]});
        let copy = FakeHost::new().to_host::<Scheduling>(requiring(json!([term]), json!({}))).passed();
        assert_eq!(copy.at(REQUIRED)["nodeSelectorTerms"], json!([{"matchExpressions": [is("a", "1")]}]));
    }

    #[test]
    fn the_enforced_selector_joins_every_term_and_replaces_nothing() {
        let terms =
            json!([{"matchExpressions": [is("a", "1")]}, {}, {"matchFields": [is("metadata.name", "podferry")]}]);
        let copy = pool().to_host::<Scheduling>(requiring(terms, json!({"nodeSelector": {"pool": "own"}}))).passed();
        let pool = is("pool", "tenants");
        let expected = json!([{"matchExpressions": [is("a", "1"), pool]}, {"matchExpressions": [pool]}]);
        assert_eq!(copy.at(REQUIRED)["nodeSelectorTerms"], expected);
        assert_eq!(copy.at("spec.nodeSelector.pool"), "own");
    }

    #[test]
    fn a_pod_without_affinity_gets_the_enforced_selector() {
        let copy = pool().to_host::<Scheduling>(pod(json!({}))).passed();
        assert_eq!(copy.at(REQUIRED)["nodeSelectorTerms"], json!([{"matchExpressions": [is("pool", "tenants")]}]));
    }

    #[test]
    fn a_pod_that_the_tenant_placed_is_pinned_whatever_labels_it_was_placed_by() {
        let placed = pod(json!({"nodeName": "n1", "nodeSelector": {"only-in-tenant": "yes"}}));
        let copy = pool().fact("nodes.mode", "mirror").to_host::<Scheduling>(placed).passed();
        let term = json!({"matchFields": [is("metadata.name", "n1")], "matchExpressions": [is("pool", "tenants")]});
        assert_eq!(copy["spec"], requiring(json!([term]), json!({}))["spec"]);
    }

    #[test]
    fn on_demand_a_pod_is_pinned_only_if_it_names_a_node() {
        let host = FakeHost::new().fact("nodes.mode", "on-demand");
        assert!(!host.to_host::<Scheduling>(pod(json!({"nodeSelector": {"a": "1"}}))).changed);
        let copy = host.to_host::<Scheduling>(pod(json!({"nodeName": "n1"}))).passed();
        assert_eq!(copy.at(REQUIRED)["nodeSelectorTerms"], json!([{"matchFields": [is("metadata.name", "n1")]}]));
    }

    #[test]
    fn affinity_that_matches_no_node_is_refused_rather_than_widened() {
        assert!(pool().to_host::<Scheduling>(requiring(json!([{}]), json!({}))).denied().starts_with(REQUIRED));
    }
}
