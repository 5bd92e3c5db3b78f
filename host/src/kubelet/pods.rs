//! The only way from a request to a host pod.

use std::sync::Arc;

use serde_json::Value;

use super::refusal::Refusal;
use super::route::Target;
use crate::cluster::{Entry, Tag};
use crate::model::{Json, Key, Side, kind};
use crate::sync::Tenant;

/// A tenant's pod, and the host pod that is the copy of that very pod.
pub struct Pair {
    pub tenant: Value,
    pub host: Value,
}

impl Pair {
    pub fn of(tenant: &Tenant, pod: &Entry) -> Option<Self> {
        let (original, copy) = (pod.value(), tenant.cached(Side::Host, &tenant.pipeline().names.copy(&pod.key))?);
        let is_marked = tenant.owner_of(&copy).is_some_and(|of| of.key == pod.key && of.uid == pod.uid);
        (is_marked || tenant.inherits(&original, &copy)).then(|| Self { tenant: original, host: copy.value() })
    }

    /// Containers that a policy or the host injected are not the tenant's to see or enter.
    pub fn has_container(&self, name: &str) -> bool {
        let lists = ["containers", "initContainers", "ephemeralContainers"];
        lists.iter().any(|list| self.tenant["spec"][list].find("name", name).is_some())
    }
}

/// Without a node: all of the tenant's.
pub fn bound_to(tenant: &Tenant, node: Option<&str>) -> Vec<Arc<Entry>> {
    let cache = tenant.cache(Side::Tenant, &kind::POD);
    node.map_or_else(|| cache.list(""), |node| cache.find(&Tag::OnNode(node)))
}

pub fn on_node(tenant: &Tenant, node: Option<&str>) -> Vec<Pair> {
    bound_to(tenant, node).iter().filter_map(|pod| Pair::of(tenant, pod)).collect()
}

pub fn node_of(tenant: &Tenant, target: &Target) -> Option<String> {
    let pod = tenant.cached(Side::Tenant, &Key::new(&kind::POD, target.namespace, target.pod))?;
    pod.outline()["spec"]["nodeName"].as_str().map(str::to_owned)
}

/// Rights are given by node, so a pod of another node is as unknown as a stranger's.
pub fn find(tenant: &Tenant, node: &str, target: &Target) -> Result<Pair, Refusal> {
    let Target { namespace, pod: name, uid, container } = *target;
    let pod = tenant.cached(Side::Tenant, &Key::new(&kind::POD, namespace, name));
    let pair = pod.filter(|pod| uid.is_none_or(|uid| uid == pod.uid)).and_then(|pod| Pair::of(tenant, &pod));
    let pair = pair.filter(|pair| pair.tenant["spec"]["nodeName"] == node);
    let pair = pair.ok_or_else(|| Refusal::not_found(format!("pod {name:?} does not exist on this node")))?;
    match container {
        Some(container) if !pair.has_container(container) => {
            Err(Refusal::not_found(format!("container {container:?} not found in pod {name:?}")))
        }
        _ => Ok(pair),
    }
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
