//! What a tenant's Node should show: made up, or copied from the host's.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use podferry_guard::listed;
use podferry_model::{Json, markers};
use podferry_pipeline::config::NodeMode;
use serde_json::{Value, json};

use super::amounts::Amounts;
use super::placement::tolerates;

pub const MODE_LABEL: &str = "podferry.io/node-mode";
/// Not the machine's identifiers, nor its images, which would tell what the neighbours run.
const NODE_INFO: [&str; 6] =
    ["architecture", "operatingSystem", "osImage", "kernelVersion", "containerRuntimeVersion", "kubeletVersion"];

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub cordoned: bool,
    pub size: Size,
    /// Without their times.
    pub conditions: Vec<Value>,
    /// The rest of the status.
    pub details: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Size {
    pub capacity: Amounts,
    pub allocatable: Amounts,
}

impl Size {
    pub fn of(nodes: &[Value]) -> Self {
        let sum = |list: &str| nodes.iter().map(|node| Amounts::read(&node["status"][list])).sum();
        Self { capacity: sum("capacity"), allocatable: sum("allocatable") }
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

/// `like` is a host node to take the platform from, or null.
pub fn made_up(name: &str, version: &str, like: &Value, size: Size) -> Shape {
    let own = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let architecture = like["status"]["nodeInfo"]["architecture"].as_str().unwrap_or(own);
    let labels = [("hostname", name), ("os", "linux"), ("arch", architecture)];
    // A node's name may be longer than a label's value.
    let labels = labels.into_iter().filter(|(_, value)| value.len() <= 63);
    let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "podferry is running"});
    let calm = ["Memory", "Disk", "PID"].map(|what| json!({"type": format!("{what}Pressure"), "status": "False"}));
    Shape {
        labels: labels.map(|(key, value)| (format!("kubernetes.io/{key}"), value.to_owned())).collect(),
        size,
        conditions: calm.into_iter().chain([ready]).collect(),
        details: json!({"nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": architecture}}),
        ..Shape::default()
    }
}

/// `taken` is what others' pods ask for there. A taint that every pod is made to tolerate is left out, since the
/// tenant's scheduler sees pods without those tolerations.
pub fn copied(node: &Value, enforced_tolerations: &[Value], taken: &Amounts) -> Shape {
    let pick = |from: &Value, fields: &[&str]| -> Value {
        from.fields().filter(|(key, _)| fields.contains(&key.as_str())).map(|(k, v)| (k.clone(), v.clone())).collect()
    };
    let labels = node["metadata"]["labels"].fields().filter(|(key, _)| !markers::is_reserved(key));
    let taints = node["spec"]["taints"].items().iter().filter(|taint| !tolerates(enforced_tolerations, taint));
    let (status, Size { capacity, allocatable }) = (&node["status"], Size::of(std::slice::from_ref(node)));
    Shape {
        labels: labels.map(|(key, value)| (key.clone(), value.text().to_owned())).collect(),
        taints: taints.cloned().collect(),
        cordoned: node["spec"]["unschedulable"] == true,
        size: Size { capacity, allocatable: allocatable.minus(taken) },
        conditions: status["conditions"]
            .items()
            .iter()
            .map(|c| pick(c, &["type", "status", "reason", "message"]))
            .collect(),
        details: json!({"nodeInfo": pick(&status["nodeInfo"], &NODE_INFO)}),
    }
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
pub fn claim(shape: &mut Shape, tenant: &str, mode: NodeMode, address: SocketAddr) {
    shape.labels.insert(markers::TENANT.to_owned(), tenant.to_owned());
    shape.labels.insert(MODE_LABEL.to_owned(), json!(mode).text().to_owned());
    // No other address: an API server would prefer a host name.
    shape.details.set(&["addresses"], json!([{"type": "InternalIP", "address": address.ip()}]));
    shape.details.set(&["daemonEndpoints", "kubeletEndpoint", "Port"], address.port());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_single_node_has_the_hosts_resources_within_the_quota() {
        let has = json!({"cpu": "4", "pods": "110", "nvidia.com/gpu": "1"});
        let node = json!({"status": {"capacity": has, "allocatable": has}});
        let quota = Amounts::read(&json!({"cpu": "6", "pods": "500", "x.io/fpga": "1"}));
        let known = Size::offered(Some(Size::of(&[node.clone(), node])), &quota);
        assert_eq!(known.allocatable.to_json(), json!({"cpu": "6", "pods": "220", "nvidia.com/gpu": "2"}));
        let unknown = Size::offered(None, &quota).capacity.to_json();
        assert_eq!([&unknown["cpu"], &unknown["memory"], &unknown["x.io/fpga"]], ["6", "4Ti", "1"]);
    }

    #[test]
    fn a_copy_shows_what_is_left_and_only_the_taints_that_hold_pods_back() {
        let [pool, gpu] = ["pool", "gpu"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let node = json!({
            "metadata": {"labels": {"zone": "a", markers::TENANT: "outer"}},
            "spec": {"taints": [pool, gpu]},
            "status": {"allocatable": {"cpu": "4"}, "nodeInfo": {"machineID": "m", "architecture": "arm64"}},
        });
        let shape =
            copied(&node, &[json!({"key": "pool", "operator": "Exists"})], &Amounts::read(&json!({"cpu": "500m"})));
        assert_eq!((json!(shape.labels), shape.taints), (json!({"zone": "a"}), vec![gpu]));
        assert_eq!(shape.size.allocatable.to_json(), json!({"cpu": "3500m"}));
        assert_eq!(shape.details, json!({"nodeInfo": {"architecture": "arm64"}}));
    }

    #[test]
    fn a_node_has_no_room_while_it_has_a_taint_that_no_pod_may_tolerate() {
        let room = |key: &str, effect: &str| {
            let taints = [json!({"key": key, "effect": effect})];
            let node = json!({"spec": {"taints": taints}, "status": {"allocatable": {"pods": "110"}}});
            let mut shape = copied(&node, &[json!({"key": "pool", "operator": "Exists"})], &Amounts::default());
            close_if_reserved(&mut shape, &["gpu".to_owned()]);
            shape.size.allocatable.to_json()["pods"].clone()
        };
        assert_eq!([room("dedicated", "NoSchedule"), room("dedicated", "NoExecute")], ["0", "0"]);
        assert_eq!(
            [room("dedicated", "PreferNoSchedule"), room("gpu", "NoSchedule"), room("pool", "NoSchedule")],
            ["110"; 3]
        );
    }
}
