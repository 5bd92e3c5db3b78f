//! The only way from a request to a host pod.

use std::sync::Arc;

use serde_json::Value;

use super::refusal::Refusal;
use super::route::Target;
use crate::cluster::{Entry, Tag};
use crate::model::{Json, Key, Side, kind};
use crate::sync::Tenant;

/// A tenant's pod, and the host pod that carries this tenant's markers and that pod's UID.
pub struct Pair {
    pub tenant: Value,
    pub host: Value,
}

impl Pair {
    pub fn of(tenant: &Tenant, pod: &Entry) -> Option<Self> {
        let copy = tenant.copy_of(&pod.key).filter(|copy| tenant.owner_of(copy).is_some_and(|of| of.uid == pod.uid))?;
        Some(Self { tenant: pod.value(), host: copy.value() })
    }

    /// Containers that a policy or the host injected are not the tenant's to see or enter.
    pub fn has_container(&self, name: &str) -> bool {
        let lists = ["containers", "initContainers", "ephemeralContainers"];
        lists.iter().any(|list| self.tenant["spec"][list].find("name", name).is_some())
    }
}

pub fn bound_to(tenant: &Tenant, node: &str) -> Vec<Arc<Entry>> {
    let mut pods = tenant.cache(Side::Tenant, &kind::POD).find(&Tag::OnNode(node));
    pods.sort_by(|a, b| a.key.cmp(&b.key));
    pods
}

pub fn on_node(tenant: &Tenant, node: &str) -> Vec<Pair> {
    bound_to(tenant, node).iter().filter_map(|pod| Pair::of(tenant, pod)).collect()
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
