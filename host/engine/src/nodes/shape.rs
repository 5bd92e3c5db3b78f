//! What a tenant's Node should show: made up, or copied from the host's.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use podferry_guard::listed;
use podferry_model::{Json, Key, kind, markers};
use podferry_pipeline::config::{AddressType, Settings};
use podferry_pipeline::translate::Halt;
use serde_json::{Value, json};

use super::amounts::Amounts;
use super::compatibility;
use crate::sync::{Failure, Translator};

pub const MODE_LABEL: &str = "podferry.io/node-mode";

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub cordoned: bool,
    pub size: Size,
    /// Without their times.
    pub conditions: Vec<Value>,
    /// Sorted.
    pub features: Vec<String>,
    /// The rest of the status.
    pub details: Value,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Size {
    pub capacity: Amounts,
    pub allocatable: Amounts,
}

impl Size {
    pub fn of(node: &Value) -> Self {
        let read = |list: &str| Amounts::read(&node["status"][list]);
        Self { capacity: read("capacity"), allocatable: read("allocatable") }
    }

    /// What the host's nodes have, within the quota. Where they are unknown, only the quota holds anything back.
    pub fn offered(host_nodes: Option<Self>, quota: &Amounts) -> Self {
        let Some(Self { capacity, allocatable }) = host_nodes else {
            let ample = json!({"cpu": "1k", "memory": "4Ti", "ephemeral-storage": "16Ti", "pods": "100k"});
            let capacity = Amounts::read(&ample).overlaid(quota.clone());
            return Self { allocatable: capacity.clone(), capacity };
        };
        Self { capacity: capacity.within(quota), allocatable: allocatable.within(quota) }
    }
}

/// Without an `architecture`, it has this program's.
pub fn made_up(name: &str, version: &str, architecture: Option<&str>, size: &Size) -> Value {
    let own = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let architecture = architecture.unwrap_or(own);
    let labels = [("hostname", name), ("os", "linux"), ("arch", architecture)];
    // A node's name may be longer than a label's value.
    let labels = labels.into_iter().filter(|(_, value)| value.len() <= 63);
    let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "podferry is running"});
    let calm = ["Memory", "Disk", "PID"].map(|what| json!({"type": format!("{what}Pressure"), "status": "False"}));
    json!({
        "metadata": {"name": name, "labels": labels.map(|(key, value)| (format!("kubernetes.io/{key}"), value)).collect::<Value>()},
        "status": {
            "capacity": size.capacity.to_json(),
            "allocatable": size.allocatable.to_json(),
            "conditions": calm.into_iter().chain([ready]).collect::<Value>(),
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": architecture},
        },
    })
}

impl Shape {
    /// What a tenant's Node takes of the policies' result.
    pub fn of(node: &Value) -> Self {
        let timeless = |condition: &Value| -> Value {
            let fields =
                condition.fields().filter(|(key, _)| ["type", "status", "reason", "message"].contains(&key.as_str()));
            fields.map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        Self {
            labels: node["metadata"]["labels"]
                .fields()
                .map(|(key, value)| (key.clone(), value.text().to_owned()))
                .collect(),
            taints: node["spec"]["taints"].items().to_vec(),
            cordoned: node["spec"]["unschedulable"] == true,
            size: Size::of(node),
            conditions: node["status"]["conditions"].items().iter().map(timeless).collect(),
            features: compatibility::features(node),
            details: json!({"nodeInfo": node["status"]["nodeInfo"], "addresses": node["status"]["addresses"]}),
        }
    }
}

/// Has the policies shape a host node, or one that is [made up](made_up).
pub async fn shaped(translator: &Translator, node: Value) -> Result<Value, Failure> {
    let shaped = translator.from_host(&Key::of(&kind::NODE, &node), node, None).await;
    // Pods may be bound to it already.
    shaped.map_err(|halt| match halt {
        Halt::Skip(why) | Halt::Deny(why) => Failure::Failed(format!("{why}; only nodes.selector can hide a node")),
        halt => halt.into(),
    })
}

/// A pod may tolerate any taint in the tenant, but only the `open` ones on the host. So that the tenant's scheduler
/// sends none where the host would not take it, a node with any other taint has no room for pods.
pub fn close_if_reserved(shape: &mut Shape, open: &[String]) {
    let is_closed = |taint: &Value| taint["effect"] != "PreferNoSchedule" && !listed(open, taint["key"].text());
    if shape.taints.iter().any(is_closed) {
        shape.size.allocatable = shape.size.allocatable.clone().overlaid(Amounts::read(&json!({"pods": "0"})));
    }
}

/// Marks a node as podferry's, and leads the API server to podferry for its kubelet.
pub fn claim(shape: &mut Shape, tenant: &str, settings: &Settings, address: SocketAddr) {
    shape.labels.insert(markers::TENANT.to_owned(), tenant.to_owned());
    shape.labels.insert(MODE_LABEL.to_owned(), json!(settings.nodes.mode).text().to_owned());
    let own = |kind: &str| json!({"type": kind, "address": address.ip()});
    let hosts = shape.details["addresses"].items().iter().filter(|address| address["type"] != "Hostname");
    let addresses: Value = match settings.kubelet.address_type {
        AddressType::Hostname if hosts.clone().next().is_some() => hosts.cloned().chain([own("Hostname")]).collect(),
        // Much software takes for granted that a Node has one.
        AddressType::Hostname => json!([own("InternalIP"), own("Hostname")]),
        AddressType::InternalIP => json!([own("InternalIP")]),
    };
    shape.details.set(&["addresses"], addresses);
    shape.details.set(&["daemonEndpoints", "kubeletEndpoint", "Port"], address.port());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_single_node_has_the_hosts_resources_within_the_quota() {
        let has = json!({"cpu": "8", "pods": "220", "nvidia.com/gpu": "2"});
        let node = json!({"status": {"capacity": has, "allocatable": has}});
        let quota = Amounts::read(&json!({"cpu": "6", "pods": "500", "x.io/fpga": "1"}));
        let known = Size::offered(Some(Size::of(&node)), &quota);
        assert_eq!(known.allocatable.to_json(), json!({"cpu": "6", "pods": "220", "nvidia.com/gpu": "2"}));
        let unknown = Size::offered(None, &quota).capacity.to_json();
        assert_eq!([&unknown["cpu"], &unknown["memory"], &unknown["x.io/fpga"]], ["6", "4Ti", "1"]);
    }

    #[test]
    fn a_node_has_no_room_while_it_has_a_taint_that_no_pod_may_tolerate() {
        let room = |key: &str, effect: &str| {
            let taints = [json!({"key": key, "effect": effect})];
            let node = json!({"spec": {"taints": taints}, "status": {"allocatable": {"pods": "110"}}});
            let mut shape = Shape::of(&node);
            close_if_reserved(&mut shape, &["gpu".to_owned(), "pool".to_owned()]);
            shape.size.allocatable.to_json()["pods"].clone()
        };
        assert_eq!([room("dedicated", "NoSchedule"), room("dedicated", "NoExecute")], ["0", "0"]);
        assert_eq!(
            [room("dedicated", "PreferNoSchedule"), room("gpu", "NoSchedule"), room("pool", "NoSchedule")],
            ["110"; 3]
        );
    }
}
