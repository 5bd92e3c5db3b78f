//! Judges a connection by the NetworkPolicies of one namespace, as Kubernetes' documentation defines them.

use std::net::IpAddr;

use ipnet::IpNet;
use podferry_sdk::selector::matches;
use serde_json::{Value, json};

use crate::harness::{items, text};

/// One end of a connection. Outside the cluster it has no pod.
#[derive(Clone)]
pub struct End {
    pub address: IpAddr,
    pub pod: Value,
}

impl End {
    pub fn at(address: &str) -> Self {
        Self { address: address.parse().unwrap(), pod: Value::Null }
    }

    pub fn pod(pod: Value) -> Self {
        Self { pod, ..Self::at("10.244.200.1") }
    }

    fn namespace(&self) -> &Value {
        &self.pod["metadata"]["namespace"]
    }
}

/// For TCP.
pub fn is_allowed(policies: &[Value], from: &End, to: &End, port: i64) -> bool {
    [("Egress", "egress", "to", from, to), ("Ingress", "ingress", "from", to, from)].into_iter().all(
        |(of_type, rules, peers, subject, other)| {
            let governs = |policy: &&Value| {
                policy["metadata"]["namespace"] == *subject.namespace()
                    && items(&policy["spec"]["policyTypes"]).contains(&json!(of_type))
                    && matches(&policy["spec"]["podSelector"], &subject.pod)
            };
            let allows = |rule: &Value| {
                any_or_none(&rule[peers], |peer| is_peer(peer, subject, other))
                    && any_or_none(&rule["ports"], |listed| is_port(listed, to, port))
            };
            let governing: Vec<_> = policies.iter().filter(governs).collect();
            governing.is_empty() || governing.iter().flat_map(|policy| items(&policy["spec"][rules])).any(allows)
        },
    )
}

fn any_or_none(list: &Value, test: impl Fn(&Value) -> bool) -> bool {
    items(list).is_empty() || items(list).iter().any(test)
}

fn is_peer(peer: &Value, subject: &End, other: &End) -> bool {
    let contains = |range: &Value| text(range).parse::<IpNet>().unwrap().contains(&other.address);
    if let Some(block) = peer.get("ipBlock") {
        return contains(&block["cidr"]) && !items(&block["except"]).iter().any(contains);
    }
    let namespace = json!({"metadata": {"labels": {"kubernetes.io/metadata.name": other.namespace()}}});
    let is_there = match peer.get("namespaceSelector") {
        Some(selector) => matches(selector, &namespace),
        None => other.namespace() == subject.namespace(),
    };
    !other.pod.is_null() && is_there && peer.get("podSelector").is_none_or(|selector| matches(selector, &other.pod))
}

fn is_port(listed: &Value, to: &End, port: i64) -> bool {
    let mut declared = items(&to.pod["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let is_it = match &listed["port"] {
        Value::Null => true,
        Value::String(name) => declared.any(|own| own["name"] == *name && own["containerPort"] == port),
        first => (first.as_i64()..=listed["endPort"].as_i64().or(first.as_i64())).contains(&Some(port)),
    };
    is_it && listed["protocol"] == "TCP"
}
