//! The Nodes that the tenant sees, and which of them a pod belongs on.

mod placement;
mod registration;

use std::net::SocketAddr;
use std::sync::Arc;

use serde_json::Value;

pub use placement::Placement;

use crate::model::{Json, Key, Side, kind};
use crate::policy::Hook;
use crate::sync::{Failure, Tenant};

pub struct Nodes {
    tenant: Arc<Tenant>,
    /// Where the tenant's API server reaches podferry.
    address: SocketAddr,
}

/// Keeps a Node from being removed.
pub struct Hold;

impl Nodes {
    pub fn new(tenant: Arc<Tenant>, address: SocketAddr) -> Self {
        Self { tenant, address }
    }

    /// Registers the Nodes and keeps them alive, for ever.
    pub async fn run(&self) {
        registration::keep(&self.tenant, self.address).await;
    }

    pub fn placement(&self, key: &Key, pod: &Value, host_pod: Option<&Value>) -> Placement {
        let node = |name: &str| {
            let node = Key::global(&kind::NODE, name);
            // Only a pod that is not on the host yet can be waiting for its Node to change.
            let entry = match host_pod {
                None if !pod.name().is_empty() => self.tenant.read(&(key.clone(), Hook::ToHost), Side::Tenant, &node),
                _ => self.tenant.cached(Side::Tenant, &node),
            };
            entry.map(|entry| entry.value())
        };
        placement::place(&self.tenant.pipeline().settings.nodes, &self.tenant.name, pod, host_pod, node)
    }

    /// Makes sure that a Node is there to bind a pod to, until the hold is dropped.
    pub async fn hold(&self, name: &str) -> Result<Hold, Failure> {
        let node = self.tenant.cached(Side::Tenant, &Key::global(&kind::NODE, name));
        node.map(|_| Hold).ok_or_else(|| Failure::Waiting(format!("the node {name} is not registered yet")))
    }
}
