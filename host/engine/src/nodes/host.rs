//! What podferry may read about the host's nodes, their pods and the namespace's quota.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use podferry_model::{Key, Side, kind};
use podferry_pipeline::config::NodeMode;
use serde_json::Value;

use super::amounts::Amounts;
use super::shape::{self, Shape, Size};
use crate::client::{Cache, Entry, Scope, State, Tag};
use crate::sync::Tenant;

pub struct HostView {
    tenant: Arc<Tenant>,
    /// Empty where it may not be read, as is the next.
    nodes: Arc<Cache>,
    quotas: Arc<Cache>,
    /// The pods that take room on a mirrored node: all of the host's if they may be read, or else the namespace's.
    neighbours: Arc<Cache>,
}

/// The sums behind one node's size. They are asked for with every Lease, and change far less often.
#[derive(Default)]
pub struct Tally {
    taken: Derived<Amounts>,
    /// The size of the selected host nodes and the first of them, if there are any.
    pool: Derived<Option<(Size, Value)>>,
}

#[derive(Default)]
struct Derived<T> {
    versions: Vec<u64>,
    value: T,
}

impl<T: Clone> Derived<T> {
    fn of(&mut self, entries: &[Arc<Entry>], derive: impl FnOnce(Vec<Value>) -> T) -> T {
        let versions: Vec<_> = entries.iter().map(|entry| entry.version).collect();
        if versions != self.versions {
            *self = Self { versions, value: derive(entries.iter().map(|entry| entry.light_value()).collect()) };
        }
        self.value.clone()
    }
}

impl HostView {
    pub async fn new(tenant: Arc<Tenant>) -> Result<Self> {
        let (nodes, quotas) = (tenant.cache(Side::Host, &kind::NODE), tenant.cache(Side::Host, &kind::QUOTA));
        let (readable, _) = tokio::join!(nodes.settled(), quotas.settled());
        let mut neighbours = tenant.cache(Side::Host, &kind::POD);
        if tenant.pipeline().settings.nodes.mode == NodeMode::Mirror {
            if let State::Unavailable(why) = readable {
                bail!("mirror mode needs to list and watch the host's nodes; grant that with a ClusterRole ({why})");
            }
            let cluster = &tenant.host.cluster;
            if cluster.api.forbidden_verbs("", "pods", "", &["list", "watch"]).await?.is_empty() {
                neighbours = cluster.cache(Scope::new(&kind::POD, ""));
                neighbours.settled().await;
            } else {
                tracing::warn!("nodes show more room than they have: podferry may not watch pods in all namespaces");
            }
        }
        Ok(Self { tenant, nodes, quotas, neighbours })
    }

    /// The names that the tenant may need Nodes of.
    pub fn candidates(&self) -> BTreeSet<String> {
        let settings = &self.tenant.pipeline().settings.nodes;
        match settings.mode {
            NodeMode::Single => [settings.name.clone()].into(),
            NodeMode::Mirror => self.nodes.list("").iter().map(|node| node.key.name.clone()).collect(),
            NodeMode::OnDemand => {
                let pods = self.tenant.cache(Side::Host, &kind::POD).list("");
                let own = pods.iter().filter(|pod| self.tenant.owner_of(pod).is_some());
                own.filter_map(|pod| pod.outline()["spec"]["nodeName"].as_str().map(str::to_owned)).collect()
            }
        }
    }

    pub fn node(&self, name: &str) -> Option<Value> {
        self.nodes.get(&Key::global(&kind::NODE, name)).map(|entry| entry.value())
    }

    /// Whether a host node has a pod of this tenant.
    pub fn runs_pods(&self, node: &str) -> bool {
        let pods = self.tenant.cache(Side::Host, &kind::POD).find(&Tag::OnNode(node));
        pods.iter().any(|pod| self.tenant.owner_of(pod).is_some())
    }

    /// The keys of the taints that some pod of the tenant may tolerate on the host.
    fn open_taints(&self) -> Vec<String> {
        let pipeline = self.tenant.pipeline();
        let by_policies = pipeline.chain.links.iter().flat_map(|link| &link.allow).flat_map(|allow| &allow.tolerations);
        pipeline.settings.guard.allow_anywhere().tolerations.into_iter().chain(by_policies.cloned()).collect()
    }

    /// `on_host` is the host's [node](Self::node) of that name.
    pub fn describe(&self, name: &str, on_host: Option<&Value>, tally: &mut Tally) -> Shape {
        let settings = &self.tenant.pipeline().settings.nodes;
        let pool = match (settings.mode, on_host) {
            (NodeMode::Mirror, Some(node)) => {
                // The tenant's scheduler counts the tenant's own pods.
                let mut others = self.neighbours.find(&Tag::OnNode(name));
                others.retain(|pod| {
                    pod.key.namespace != self.tenant.host_namespace || self.tenant.owner_of(pod).is_none()
                });
                let taken = tally.taken.of(&others, |pods| pods.iter().map(Amounts::requested_by).sum());
                let mut shape = shape::copied(node, &settings.tolerations, &taken);
                shape::close_if_reserved(&mut shape, &self.open_taints());
                return shape;
            }
            (NodeMode::OnDemand, Some(node)) => return shape::copied(node, &settings.tolerations, &Amounts::default()),
            (NodeMode::Single, _) => tally.pool.of(&self.nodes.list(""), |mut nodes| {
                nodes.retain(|node| settings.selector.matches(&node["metadata"]["labels"]));
                Some((Size::of(&nodes), nodes.first()?.clone()))
            }),
            (_, None) => None,
        };
        let quotas: Vec<_> = self.quotas.list("").iter().map(|quota| quota.value()).collect();
        let (size, like) = pool.unzip();
        let size = Size::offered(size, &Amounts::allowed_by(&quotas));
        shape::made_up(name, &self.tenant.host.version, &like.unwrap_or_default(), size)
    }
}
