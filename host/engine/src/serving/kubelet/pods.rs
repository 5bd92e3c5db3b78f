//! The only way from a request to a host pod.

use std::sync::Arc;

use podferry_model::{Json, Key, Side, kind};
use serde_json::Value;

use super::refusal::Refusal;
use super::route::Target;
use crate::client::{Entry, Tag};
use crate::sync::{Obstacles, Reader};

/// A tenant's pod, and the host pod that is the copy of that very pod.
pub struct Pair {
    pub tenant: Value,
    pub host: Value,
}

impl Pair {
    pub fn of(reader: &Reader, pod: &Entry) -> Option<Self> {
        let (original, copy) = (pod.light_value(), reader.on_host(&reader.identity.names.copy(&pod.key))?);
        let is_marked = reader.identity.owner_of(&copy).is_some_and(|of| of.key == pod.key && of.has_uid(&pod.uid));
        (is_marked || reader.identity.inherits(&original, &copy))
            .then(|| Self { tenant: original, host: copy.light_value() })
    }

    /// Containers that a policy or the host injected are not the tenant's to see or enter.
    pub fn has_container(&self, name: &str) -> bool {
        let lists = ["containers", "initContainers", "ephemeralContainers"];
        lists.iter().any(|list| self.tenant["spec"][list].find("name", name).is_some())
    }
}

/// Without a node: all of the tenant's.
pub fn bound_to(reader: &Reader, node: Option<&str>) -> Vec<Arc<Entry>> {
    let cache = reader.cache(Side::Tenant, &kind::POD);
    node.map_or_else(|| cache.list(""), |node| cache.find(&Tag::OnNode(node)))
}

pub fn on_node(reader: &Reader, node: Option<&str>) -> Vec<Pair> {
    bound_to(reader, node).iter().filter_map(|pod| Pair::of(reader, pod)).collect()
}

pub fn node_of(reader: &Reader, target: &Target) -> Option<String> {
    let pod = reader.in_tenant(&Key::new(&kind::POD, target.namespace, target.pod))?;
    pod.outline().node_name().map(str::to_owned)
}

/// Rights are given by node, so a pod of another node is as unknown as a stranger's.
pub fn find(reader: &Reader, obstacles: &Obstacles, node: &str, target: &Target) -> Result<Pair, Refusal> {
    let Target { namespace, pod: name, uid, container } = *target;
    let pod = reader.in_tenant(&Key::new(&kind::POD, namespace, name));
    let is_here =
        |pod: &Arc<Entry>| uid.is_none_or(|uid| uid == pod.uid.as_str()) && pod.outline().node_name() == Some(node);
    let missing = || Refusal::not_found(format!("pod {name:?} does not exist on this node"));
    let pod = pod.filter(is_here).ok_or_else(missing)?;
    let pair = Pair::of(reader, &pod).ok_or_else(|| without_copy(obstacles, &pod))?;
    match container {
        Some(container) if !pair.has_container(container) => {
            Err(Refusal::not_found(format!("container {container:?} not found in pod {name:?}")))
        }
        _ => Ok(pair),
    }
}

/// A 400, as a kubelet answers for a container that has not started. kubectl would show a 404 as a missing pod.
fn without_copy(obstacles: &Obstacles, entry: &Entry) -> Refusal {
    let (pod, name) = (entry.outline(), &entry.key.name);
    let message = pod.status()["message"].as_str().map(str::to_owned);
    if pod.without_containers().is_finished() {
        let why = message.unwrap_or_else(|| "it is no longer on the host".to_owned());
        return Refusal::bad_request(format!("pod {name:?} has ended: {why}"));
    }
    let why = message.or_else(|| obstacles.of(&entry.key)).unwrap_or_else(|| "it has not reached the host".to_owned());
    Refusal::bad_request(format!("pod {name:?} is waiting to start: {why}"))
}

#[cfg(test)]
impl Pair {
    /// `shop/web` with the container `main` and the volume `data`, which is `tenants/web-x` on the host.
    pub fn example() -> Self {
        let volumes = serde_json::json!([{"name": "data", "persistentVolumeClaim": {"claimName": "disk"}}]);
        Self {
            tenant: serde_json::json!({
                "metadata": {"namespace": "shop", "name": "web", "uid": "t-1"},
                "spec": {"containers": [{"name": "main"}], "volumes": volumes},
            }),
            host: serde_json::json!({"metadata": {"namespace": "tenants", "name": "web-x", "uid": "h-1"}}),
        }
    }
}
