//! What all tenants need to know of all the host's nodes. Each change of a node is parsed once for the process.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, OnceLock, Weak};

use ipnet::IpNet;
use parking_lot::Mutex;
use podferry_model::{Json, Key, Selector, to_text};
use serde_json::Value;

use super::host::is_ready;
use super::shape::Size;
use crate::client::{Cache, Entry};

#[derive(Default)]
pub struct HostNodes(Mutex<Counted>);

#[derive(Default)]
struct Counted {
    /// The cache that was read, and its count of changes then.
    source: (Weak<Cache>, u64),
    parsed: HashMap<Key, (Arc<Entry>, Arc<HostNode>)>,
    census: Arc<Census>,
}

/// The nodes at one moment. A heartbeat changes none of it.
#[derive(Default)]
pub struct Census {
    nodes: Vec<Arc<HostNode>>,
    ranges: OnceLock<Arc<[IpNet]>>,
    label_keys: OnceLock<BTreeSet<String>>,
    pools: Mutex<Vec<(Selector, Option<Arc<Pool>>)>>,
}

#[derive(PartialEq)]
struct HostNode {
    /// As JSON, which takes a fraction of the memory.
    labels: Box<str>,
    size: Size,
    architecture: Option<String>,
    features: Option<Vec<Value>>,
    addresses: Value,
    /// Ready and not cordoned.
    is_serving: bool,
    ranges: Vec<IpNet>,
}

/// The selected nodes, of which there is at least one.
pub(super) struct Pool {
    pub size: Size,
    /// That of the first.
    pub architecture: Option<String>,
    /// Those that all of them declare, if they declare any.
    pub features: Option<Vec<Value>>,
    serving: Vec<Arc<HostNode>>,
}

impl HostNodes {
    pub fn census(&self, cache: &Arc<Cache>) -> Arc<Census> {
        let mut counted = self.0.lock();
        let source = (Arc::downgrade(cache), cache.changes());
        if counted.source.0.ptr_eq(&source.0) && counted.source.1 == source.1 {
            return counted.census.clone();
        }
        let (mut earlier, mut nodes) = (std::mem::take(&mut counted.parsed), Vec::new());
        for entry in cache.list("") {
            let node = match earlier.remove(&entry.key) {
                Some((known, node)) if Arc::ptr_eq(&known, &entry) => node,
                known => {
                    let node = HostNode::read(&entry.value());
                    known.map(|(_, known)| known).filter(|known| **known == node).unwrap_or_else(|| node.into())
                }
            };
            nodes.push(node.clone());
            counted.parsed.insert(entry.key.clone(), (entry, node));
        }
        if !nodes.iter().map(Arc::as_ptr).eq(counted.census.nodes.iter().map(Arc::as_ptr)) {
            counted.census = Arc::new(Census { nodes, ..Census::default() });
        }
        counted.source = source;
        counted.census.clone()
    }
}

impl Census {
    /// The nodes' pod ranges and addresses.
    pub fn ranges(&self) -> Arc<[IpNet]> {
        self.ranges.get_or_init(|| self.nodes.iter().flat_map(|node| &node.ranges).copied().collect()).clone()
    }

    pub fn label_keys(&self) -> &BTreeSet<String> {
        let keys = |node: &Arc<HostNode>| node.labels().fields().map(|(key, _)| key.clone()).collect::<Vec<_>>();
        self.label_keys.get_or_init(|| self.nodes.iter().flat_map(keys).collect())
    }

    pub(super) fn pool(&self, selector: &Selector) -> Option<Arc<Pool>> {
        let mut pools = self.pools.lock();
        if let Some((_, pool)) = pools.iter().find(|(known, _)| known == selector) {
            return pool.clone();
        }
        let selected = self.nodes.iter().filter(|node| selector.is_empty() || selector.matches(&node.labels()));
        let pool = Pool::of(selected.cloned().collect()).map(Arc::new);
        pools.push((selector.clone(), pool.clone()));
        pool
    }
}

impl HostNode {
    fn read(node: &Value) -> Self {
        let status = &node["status"];
        let pods = node["spec"]["podCIDRs"].items().iter().filter_map(|range| range.text().parse().ok());
        let own = status["addresses"].items().iter().filter_map(|entry| entry["address"].text().parse::<IpAddr>().ok());
        Self {
            labels: to_text(&node["metadata"]["labels"]).into(),
            size: Size::of(node),
            architecture: status["nodeInfo"]["architecture"].as_str().map(str::to_owned),
            features: status["declaredFeatures"].as_array().cloned(),
            addresses: status["addresses"].clone(),
            is_serving: is_ready(node) && node["spec"]["unschedulable"] != true,
            ranges: pods.chain(own.map(IpNet::from)).collect(),
        }
    }

    fn labels(&self) -> Value {
        serde_json::from_str(&self.labels).unwrap_or_default()
    }
}

impl Pool {
    fn of(mut nodes: Vec<Arc<HostNode>>) -> Option<Self> {
        let first = nodes.first()?.clone();
        let is_common = |feature: &&Value| nodes.iter().all(|node| node.features.iter().any(|it| it.contains(feature)));
        let features = first.features.as_ref().map(|all| all.iter().filter(is_common).cloned().collect());
        let size = Size {
            capacity: nodes.iter().map(|node| node.size.capacity.clone()).sum(),
            allocatable: nodes.iter().map(|node| node.size.allocatable.clone()).sum(),
        };
        nodes.retain(|node| node.is_serving && node.addresses.is_array());
        Some(Self { size, architecture: first.architecture.clone(), features, serving: nodes })
    }

    /// Those of a node that serves: the one that has `present`, if it still does.
    pub fn addresses(&self, present: &Value) -> Option<&Value> {
        let same = self.serving.iter().find(|node| node.addresses.items().contains(present));
        same.or(self.serving.first()).map(|node| &node.addresses)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pool_has_the_sum_of_the_selected_nodes_and_what_they_have_in_common() {
        let node = |pool: &str, address: &str, features: Value| {
            let (has, ready) = (json!({"cpu": "4", "pods": "110"}), json!([{"type": "Ready", "status": "True"}]));
            let status = json!({
                "capacity": has, "allocatable": has, "conditions": ready,
                "addresses": [{"address": address}], "declaredFeatures": features,
            });
            Arc::new(HostNode::read(&json!({"metadata": {"labels": {"pool": pool}}, "status": status})))
        };
        let nodes =
            [("a", "10.0.0.1", json!(["x", "y"])), ("b", "10.0.0.2", json!([])), ("a", "10.0.0.3", json!(["y"]))];
        let census = Census { nodes: nodes.map(|(pool, at, has)| node(pool, at, has)).into(), ..Census::default() };

        let pool = census.pool(&Selector::equal("pool", "a")).unwrap();
        assert_eq!(pool.size.allocatable.to_json(), json!({"cpu": "8", "pods": "220"}));
        assert_eq!(pool.features, Some(vec![json!("y")]));
        for (present, borrowed) in [("10.0.0.3", "10.0.0.3"), ("10.0.0.2", "10.0.0.1")] {
            assert_eq!(pool.addresses(&json!({"address": present})), Some(&json!([{"address": borrowed}])));
        }
        assert!(Arc::ptr_eq(&pool, &census.pool(&Selector::equal("pool", "a")).unwrap()));
        assert!(census.pool(&Selector::equal("pool", "c")).is_none());
    }
}
