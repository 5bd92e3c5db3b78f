//! What two rules of NetworkPolicies, or two selectors, have in common. In a rule an empty list stands for all.

use podferry_pipeline::translate::fence_labels::Direction;
use podferry_sdk::{Json, ip_block, json};
use serde_json::Value;

/// The number of a named port of the pods in question, if it is known.
pub type PortNamed<'a> = &'a dyn Fn(&str) -> Option<i64>;

/// The part of a grant's rule that a tenant's rule asks for by address, or by naming no peer. The pods that it selects
/// are the tenant's own, which its copy takes care of.
pub fn common(direction: Direction, asked: &Value, granted: &Value, port_named: PortNamed) -> Option<Value> {
    let (_, field) = direction.fields();
    let blocks: Vec<_> = asked.items(field).iter().filter(|peer| peer["ipBlock"].is_object()).cloned().collect();
    if blocks.is_empty() && !asked.items(field).is_empty() {
        return None;
    }
    let mut rule = json!({});
    rule.append(field, common_items(&blocks, granted.items(field), common_peer)?);
    let common_port = |one: &Value, other: &Value| common_port(one, other, port_named);
    rule.append("ports", common_items(asked.items("ports"), granted.items("ports"), common_port)?);
    Some(rule)
}

/// None if there is nothing in common.
fn common_items(
    one: &[Value],
    other: &[Value],
    common: impl Fn(&Value, &Value) -> Option<Value>,
) -> Option<Vec<Value>> {
    if one.is_empty() || other.is_empty() {
        return Some([one, other].concat());
    }
    let pairs = one.iter().flat_map(|one| other.iter().map(move |other| (one, other)));
    Some(pairs.filter_map(|(one, other)| common(one, other)).collect::<Vec<_>>()).filter(|found| !found.is_empty())
}

fn common_peer(asked: &Value, granted: &Value) -> Option<Value> {
    if granted["ipBlock"].is_object() {
        return Some(json!({"ipBlock": ip_block::intersect(&asked["ipBlock"], &granted["ipBlock"])?}));
    }
    ip_block::is_everything(&asked["ipBlock"]).then(|| granted.clone())
}

pub fn common_port(one: &Value, other: &Value, port_named: PortNamed) -> Option<Value> {
    let [protocol, others] = [one, other].map(|port| port.text("protocol").unwrap_or("TCP"));
    if protocol != others {
        return None;
    }
    if one["port"].is_null() || (one["port"].is_string() && one["port"] == other["port"]) {
        return Some(other.clone());
    }
    if other["port"].is_null() {
        return Some(one.clone());
    }
    let range = |port: &Value| {
        let first = port["port"].as_i64().or_else(|| port_named(port.text("port")?))?;
        Some((first, port["endPort"].as_i64().unwrap_or(first)))
    };
    let (one, other) = (range(one)?, range(other)?);
    let (first, last) = (one.0.max(other.0), one.1.min(other.1));
    let mut port = json!({"port": first, "protocol": protocol});
    if last > first {
        port.set("endPort", last);
    }
    (first <= last).then_some(port)
}

/// A selector for what both select, unless that is plainly nothing.
pub fn both(one: &Value, other: &Value) -> Option<Value> {
    let mut both = one.clone();
    for (key, value) in other.entries("matchLabels") {
        if one["matchLabels"].get(key).is_some_and(|own| own != value) {
            return None;
        }
        both.insert("matchLabels", key, value.clone());
    }
    both.append("matchExpressions", other.items("matchExpressions").iter().cloned());
    Some(both)
}
