//! Which process syncs what: a pod is its node's, and everything else the leader's.

use std::sync::Arc;

use parking_lot::Mutex;
use podferry_engine::nodes::{Placement, Placer};
use podferry_engine::sync::{Failure, Tenant, kubernetes_service};
use podferry_engine::{objects, pods};
use podferry_model::{Json, Key, Side, kind};
use podferry_pipeline::translate::{Halt, Translation};
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::agent::Agent;
use super::scheme::{AGENT, K3kScheme};
use super::{adoption, leftovers};
use crate::daemon::worker::Reconciler;

pub struct Duties {
    node: String,
    scheme: Arc<K3kScheme>,
    /// Cancelled when this process stops leading.
    term: Mutex<Option<CancellationToken>>,
}

#[derive(Debug, PartialEq)]
enum Whose {
    Own,
    Anothers,
    /// It is on no node, or gone.
    Leaders,
}

/// `bound_to` is the tenant pod's node, and `made_for` the one that its last host pod names.
fn whose(node: &str, bound_to: &str, made_for: &str) -> Whose {
    match bound_to {
        "" if made_for == node => Whose::Own,
        "" => Whose::Leaders,
        _ if bound_to == node => Whose::Own,
        _ => Whose::Anothers,
    }
}

impl Duties {
    pub fn new(agent: &Agent) -> Self {
        Self { node: agent.launch.agent_hostname.clone(), scheme: agent.scheme.clone(), term: Mutex::default() }
    }

    /// Takes on the leader's work until the guard is dropped, which also ends what is under way.
    pub fn begin_term(&self) -> DropGuard {
        self.term.lock().insert(CancellationToken::new()).clone().drop_guard()
    }

    fn whose_pod(&self, tenant: &Tenant, key: &Key) -> Whose {
        let pod = tenant.cached(Side::Tenant, key).map(|pod| pod.outline()).unwrap_or_default();
        let bound_to = pod["spec"]["nodeName"].text();
        let last = || tenant.copy_of(key).or_else(|| tenant.departed.lock().get(key).cloned());
        let last = bound_to.is_empty().then(last).flatten().map(|last| last.outline()).unwrap_or_default();
        whose(&self.node, bound_to, last.label(AGENT).unwrap_or_default())
    }

    async fn sync_pod(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        // Without its markers, a running host pod would be taken for lost.
        adoption::adopt(tenant, &self.scheme, key).await?;
        leftovers::disown_orphan(tenant, key).await?;
        // It may have been bound meanwhile.
        if self.whose_pod(tenant, key) == Whose::Anothers {
            return Ok(());
        }
        pods::reconcile(tenant, self, key).await
    }

    async fn lead(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        match &key.kind {
            kind if *kind == kind::NAMESPACE => share_in_namespace(tenant, key, true).await,
            kind if *kind == kind::VOLUME => objects::reconcile(tenant, key).await,
            kind if *kind != kind::POD => self.sync_object(tenant, key).await,
            _ if self.whose_pod(tenant, key) == Whose::Leaders => self.sync_pod(tenant, key).await,
            _ => {
                tenant.forget(key);
                // Its node may still run k3k's image, and Services select by podferry's labels.
                adoption::adopt(tenant, &self.scheme, key).await
            }
        }
    }

    async fn sync_object(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        let is_token = leftovers::is_token(tenant, &self.scheme, key);
        if !is_token && tenant.syncs(&key.kind) {
            adoption::adopt(tenant, &self.scheme, key).await?;
        }
        if key.kind == kind::CLAIM {
            leftovers::tend_pseudo_volume(tenant, key).await?;
        }
        // The change brings the next pass.
        if leftovers::release_finalizer(tenant, key).await? {
            return Ok(());
        }
        // Pods reach the API server at k3k's own Service.
        let is_left = *key == kubernetes_service() || (is_token && !is_awaited(tenant, key)) || is_frozen(tenant, key);
        if is_left {
            tenant.forget(key);
            return Ok(());
        }
        objects::reconcile(tenant, key).await
    }

    /// Makes only what this node's pods wait for, and the leader would not know of.
    async fn follow(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        let outcome = match &key.kind {
            kind if *kind == kind::NAMESPACE => share_in_namespace(tenant, key, false).await,
            _ if leftovers::is_token(tenant, &self.scheme, key) && is_awaited(tenant, key) => {
                objects::reconcile(tenant, key).await
            }
            _ => Ok(()),
        };
        tenant.forget(key);
        outcome
    }
}

impl Reconciler for Duties {
    async fn reconcile(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        if key.kind == kind::POD && self.whose_pod(tenant, key) == Whose::Own {
            return Box::pin(self.sync_pod(tenant, key)).await;
        }
        let term = self.term.lock().clone().filter(|term| !term.is_cancelled());
        match term {
            Some(term) => term.run_until_cancelled(Box::pin(self.lead(tenant, key))).await.unwrap_or(Ok(())),
            None => Box::pin(self.follow(tenant, key)).await,
        }
    }
}

/// The tenant's scheduler binds pods, and a host pod may run on another node than the tenant shows.
impl Placer for Duties {
    fn placement(&self, _: &Key, pod: &Value, _: Option<&Value>) -> Placement {
        if pod["spec"]["nodeName"] == self.node { Placement::Placed } else { Placement::Unplaced }
    }

    async fn hold(&self, _: &str) -> Result<impl Send, Failure> {
        Ok(())
    }
}

fn is_awaited(tenant: &Tenant, key: &Key) -> bool {
    let place = tenant.pipeline().names.copy(key);
    tenant.cached(Side::Host, &place).is_none() && tenant.is_needed(&place)
}

/// As in k3k, the copy of an object that is no longer selected stays as it is until that object is deleted.
fn is_frozen(tenant: &Tenant, key: &Key) -> bool {
    let Some((original, copy)) = tenant.cached(Side::Tenant, key).zip(tenant.copy_of(key)) else { return false };
    key.kind != kind::CLAIM
        && copy.owner.as_ref().is_some_and(|owner| owner.uid == original.uid)
        && !tenant.pipeline().settings.sync.selects(&key.kind, &original.value())
}

/// Any process makes a Namespace's companion when a pod needs it. The leader keeps it current for as long
/// as the Namespace exists, since it cannot see what other processes are about to need.
async fn share_in_namespace(tenant: &Tenant, key: &Key, is_leader: bool) -> Result<(), Failure> {
    let Some(namespace) = tenant.cached(Side::Tenant, key) else {
        return if is_leader { objects::reconcile(tenant, key).await } else { Ok(()) };
    };
    let Translation { object, mut record } = tenant.to_host(key, &namespace.value().into()).await;
    if let Err(halt @ (Halt::Wait(_) | Halt::Deny(_) | Halt::Fault(_))) = object {
        return Err(halt.into());
    }
    let exists = |place: &Key| tenant.cached(Side::Host, place).is_some();
    record.companions.retain(|(place, _)| if exists(place) { is_leader } else { tenant.is_needed(place) });
    tenant.apply_companions(&record.companions).await?;
    let is_kept = |place: &Key| record.companions.iter().any(|(kept, _)| kept == place);
    if is_leader { tenant.prune(key, Some(&namespace.uid), is_kept).await } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tenant_pods_node_decides_and_without_one_the_host_pods() {
        for (bound_to, made_for, wanted) in [
            ("here", "there", Whose::Own),
            ("there", "here", Whose::Anothers),
            ("", "here", Whose::Own),
            ("", "there", Whose::Leaders),
            ("", "", Whose::Leaders),
        ] {
            assert_eq!(whose("here", bound_to, made_for), wanted, "{bound_to:?}, {made_for:?}");
        }
    }
}
