//! The documents of `/stats/summary`.

use jiff::Timestamp;
use podferry_model::{Json, timestamp};
use podferry_sdk::Quantity;
use serde_json::{Value, json};

use crate::serving::kubelet::pods::Pair;

/// The figures that add up over containers and pods.
const ADDITIVE: [(&str, &[&str]); 2] = [
    ("cpu", &["usageNanoCores", "usageCoreNanoSeconds"]),
    ("memory", &["usageBytes", "workingSetBytes", "rssBytes", "pageFaults", "majorPageFaults"]),
];

/// A host pod's stats in the tenant's names, without the containers and volumes that were added on the way.
pub fn for_tenant(pod: &Pair, host_stats: &Value) -> Value {
    let (mut stats, tenant) = (host_stats.clone(), &pod.tenant);
    stats.set(&["podRef"], json!({"name": tenant.name(), "namespace": tenant.namespace(), "uid": tenant.uid()}));
    let containers = host_stats["containers"].items().iter().filter(|stats| pod.has_container(stats["name"].text()));
    stats["containers"] = containers.cloned().collect();
    if stats.unset(&["volume"]).is_some() {
        stats["volume"] = host_stats["volume"].items().iter().filter_map(|stats| volume(tenant, stats)).collect();
    }
    stats
}

fn volume(pod: &Value, host_stats: &Value) -> Option<Value> {
    let (mut stats, name) = (host_stats.clone(), host_stats["name"].text());
    let source = pod["spec"]["volumes"].find("name", name)?;
    if stats.unset(&["pvcRef"]).is_some() {
        let named = source["persistentVolumeClaim"]["claimName"].as_str();
        let claim = named.map_or_else(|| format!("{}-{name}", pod.name()), str::to_owned);
        stats["pvcRef"] = json!({"name": claim, "namespace": pod.namespace()});
    }
    Some(stats)
}

/// A node uses what the tenant's pods on it use: the rest of the machine is not the tenant's to see.
pub fn of_node(node: &Value, pods: Vec<Value>, now: Timestamp) -> Value {
    let mut total = total(&pods, &timestamp(now));
    total["nodeName"] = json!(node.name());
    total["startTime"] = node["metadata"]["creationTimestamp"].clone();
    json!({"node": total, "pods": pods})
}

/// As much of a pod's stats as its PodMetrics hold.
pub fn from_metrics(metrics: &Value) -> Value {
    let time = metrics["timestamp"].text();
    let container = |container: &Value| {
        let usage = |resource: &str| Quantity::from_json(&container["usage"][resource]).unwrap_or_default();
        let whole = |amount: i128| u64::try_from(amount).unwrap_or_default();
        json!({
            "name": container["name"],
            "cpu": {"time": time, "usageNanoCores": whole(usage("cpu").millis().saturating_mul(1_000_000))},
            "memory": {"time": time, "workingSetBytes": whole(usage("memory").units())},
        })
    };
    let containers: Vec<_> = metrics["containers"].items().iter().map(container).collect();
    let mut stats = total(&containers, time);
    stats["containers"] = containers.into();
    stats
}

/// A figure that no part has is left out, unless there are no parts.
fn total(parts: &[Value], otherwise_at: &str) -> Value {
    let mut total = json!({});
    for (group, figures) in ADDITIVE {
        let latest = parts.iter().filter_map(|part| part[group]["time"].as_str()).max();
        total.set(&[group, "time"], latest.unwrap_or(otherwise_at));
        for figure in figures {
            let sum = parts.iter().filter_map(|part| part[group][figure].as_u64()).reduce(u64::saturating_add);
            if let Some(sum) = sum.or(parts.is_empty().then_some(0)) {
                total.set(&[group, figure], sum);
            }
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_stats_hold_no_name_of_the_hosts() {
        let host = json!({
            "podRef": {"name": "web-x", "namespace": "tenants", "uid": "h-1"},
            "containers": [{"name": "main"}, {"name": "injected"}],
            "volume": [{"name": "data", "pvcRef": {"name": "disk-x", "namespace": "tenants"}}, {"name": "injected"}],
        });
        let wanted = json!({
            "podRef": {"name": "web", "namespace": "shop", "uid": "t-1"},
            "containers": [{"name": "main"}],
            "volume": [{"name": "data", "pvcRef": {"name": "disk", "namespace": "shop"}}],
        });
        assert_eq!(for_tenant(&Pair::example(), &host), wanted);
    }

    #[test]
    fn a_node_uses_the_sum_of_its_pods() {
        let pod = |time: &str, cores: u64| json!({"cpu": {"time": time, "usageNanoCores": cores}});
        let summary = of_node(&json!({}), vec![pod("2", 5), pod("1", 7), json!({})], Timestamp::UNIX_EPOCH);
        assert_eq!(summary["node"]["cpu"], json!({"time": "2", "usageNanoCores": 12}));
    }

    #[test]
    fn pod_metrics_give_the_current_use_and_no_counter() {
        let container = json!({"name": "main", "usage": {"cpu": "250000000n", "memory": "2Ki"}});
        let stats = from_metrics(&json!({"timestamp": "t", "containers": [container, container]}));
        assert_eq!(stats["cpu"], json!({"time": "t", "usageNanoCores": 500_000_000}));
        assert_eq!(stats["containers"][0]["memory"]["workingSetBytes"], 2048);
    }
}
