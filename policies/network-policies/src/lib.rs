//! Syncs NetworkPolicies.
//!
//! Policies only ever add to what is allowed. So where the admin has fenced the host namespace with policies of
//! their own, a tenant's may allow no more than its own pods and the ranges that the admin lists. What
//! the chart's fence allows is added by podferry itself, in policies of its own.

use podferry_sdk::facts::{AllowList, Facts};
use podferry_sdk::selector::{self, Scope};
use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Value, ip_block, json, kind, manifest};

/// Each list of rules, and what its rules call their peers.
const DIRECTIONS: [(&str, &str); 2] = [("spec.ingress", "from"), ("spec.egress", "to")];

struct NetworkPolicies;
podferry_sdk::export!(NetworkPolicies);

impl Policy for NetworkPolicies {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("network-policies").to_host([kind::NETWORK_POLICY])
    }

    fn to_host(request: &Request, policy: &mut Value) -> Outcome {
        let facts = request.facts();
        narrow_pods(facts, policy, "spec.podSelector", Scope::Namespace(request.namespace()));
        // The host would infer the types from the rules, and the last egress rule may be about to go.
        if policy.items("spec.policyTypes").is_empty() && !policy.items("spec.egress").is_empty() {
            policy.set("spec.policyTypes", ["Ingress", "Egress"]);
        }

        let is_fenced = facts.is_fenced() && !facts.allows(AllowList::NetworkCidrs, "*");
        let mut was_cut = false;
        for (rules, peers) in DIRECTIONS {
            policy.retain(rules, |rule| {
                let wanted: Vec<_> = rule.remove_items(peers).into_iter().map(|peer| narrow(request, peer)).collect();
                if !is_fenced {
                    rule.append(peers, wanted);
                    return true;
                }
                let granted = within_fence(facts, &wanted);
                was_cut |= granted != wanted;
                rule.append(peers, granted);
                // A rule that lost all its peers would allow everyone.
                !rule.items(peers).is_empty()
            });
        }
        if was_cut {
            request.warn("the host limits this policy to the cluster's own pods and to what its admin allows");
        }
        Ok(())
    }
}

/// Here, unlike elsewhere, an absent selector means every pod.
fn narrow_pods(facts: &Facts, parent: &mut Value, path: &str, scope: Scope) {
    let mut pods = parent.remove(path).unwrap_or_else(|| json!({}));
    selector::narrow(&mut pods, facts.tenant_name(), scope);
    parent.set(path, pods);
}

fn narrow(request: &Request, mut peer: Value) -> Value {
    let namespaces = peer.remove("namespaceSelector");
    if namespaces.is_some() || !peer["podSelector"].is_null() {
        let scope = namespaces.as_ref().map_or(Scope::Namespace(request.namespace()), Scope::Matching);
        narrow_pods(request.facts(), &mut peer, "podSelector", scope);
    }
    peer
}

/// The part of a rule's peers that the admin allows. No peers means everyone.
fn within_fence(facts: &Facts, peers: &[Value]) -> Vec<Value> {
    let allowed = facts.allowed(AllowList::NetworkCidrs);
    let mut own_pods = json!({});
    narrow_pods(facts, &mut own_pods, "podSelector", Scope::Tenant);
    if peers.is_empty() {
        return [own_pods].into_iter().chain(allowed.iter().map(|cidr| json!({"ipBlock": {"cidr": cidr}}))).collect();
    }

    let mut granted = Vec::new();
    let mut has_own_pods = false;
    for peer in peers {
        if let Some(block) = peer.get("ipBlock").filter(|block| !block.is_null()) {
            if ip_block::is_everything(block) && !has_own_pods {
                has_own_pods = true;
                granted.push(own_pods.clone());
            }
            let parts = allowed.iter().filter_map(|cidr| ip_block::intersect(block, &json!({"cidr": cidr})));
            granted.extend(parts.map(|block| json!({"ipBlock": block})));
        } else if !peer["podSelector"].is_null() {
            has_own_pods |= *peer == own_pods;
            granted.push(peer.clone());
        }
    }
    granted
}

#[cfg(test)]
mod tests {
    use podferry_sdk::marker;
    use podferry_sdk::testing::{FakeHost, Run, object};

    use super::*;

    fn translate(host: &FakeHost, spec: Value) -> Run {
        host.to_host::<NetworkPolicies>(object(kind::NETWORK_POLICY, json!({"spec": spec})))
    }

    fn fenced(cidr: &str) -> FakeHost {
        FakeHost::new().fact("network.fenced", true).fact("allowed.networkCidrs", [cidr])
    }

    fn block(cidr: &str) -> Value {
        json!({"ipBlock": {"cidr": cidr}})
    }

    fn pods(mut labels: Value) -> Value {
        labels[marker::TENANT] = "blue".into();
        json!({"podSelector": {"matchLabels": labels}})
    }

    #[test]
    fn a_policy_governs_only_its_own_namespace() {
        for spec in [json!({}), json!({"podSelector": {}})] {
            assert_eq!(translate(&FakeHost::new(), spec).passed()["spec"], pods(json!({marker::NAMESPACE: "shop"})));
        }
    }

    #[test]
    fn peers_are_pods_of_the_namespaces_that_they_meant() {
        let peers = json!([
            {"podSelector": {}},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "a"}}, "podSelector": {"matchLabels": {"app": "db"}}},
        ]);
        let expected = json!([
            pods(json!({marker::NAMESPACE: "shop"})),
            pods(json!({})),
            pods(json!({marker::namespace_label("team"): "a", "app": "db"})),
        ]);
        for host in [FakeHost::new(), fenced("192.0.2.0/24")] {
            let run = translate(&host, json!({"ingress": [{"from": peers}], "egress": [{"to": peers}]}));
            assert_eq!(
                [&run.draft["spec"]["ingress"][0]["from"], &run.draft["spec"]["egress"][0]["to"]],
                [&expected; 2]
            );
            assert!(run.warnings.is_empty());
        }
    }

    #[test]
    fn without_a_fence_blocks_ports_and_open_rules_are_kept() {
        let rules = json!([{}, {"from": [block("10.0.0.0/8")], "ports": [{"port": 80}]}]);
        for host in [FakeHost::new(), fenced("*")] {
            assert_eq!(translate(&host, json!({"ingress": rules})).passed().at("spec.ingress"), &rules);
        }
    }

    #[test]
    fn behind_a_fence_everyone_means_the_tenants_pods_and_the_allowed_ranges() {
        for rule in [json!({}), json!({"to": []}), json!({"to": [block("0.0.0.0/0")]})] {
            let run = translate(&fenced("192.0.2.0/24"), json!({"egress": [rule]}));
            assert_eq!(run.draft.at("spec.egress"), &json!([{"to": [pods(json!({})), block("192.0.2.0/24")]}]));
            assert_eq!(run.warnings.len(), 1);
        }
    }

    #[test]
    fn a_rule_that_loses_its_peers_goes_and_the_policy_still_isolates() {
        let copy = translate(&fenced("192.0.2.0/24"), json!({"egress": [{"to": [block("10.0.0.0/8")]}]})).passed();
        assert_eq!((copy.at("spec.egress"), copy.texts("spec.policyTypes")), (&Value::Null, vec!["Ingress", "Egress"]));
    }
}
