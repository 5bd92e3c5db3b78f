//! What podferry may read about the host's nodes, their pods and the namespace's quota.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use podferry_model::{Json, Key, Side, kind};
use podferry_pipeline::config::NodeMode;
use podferry_sdk::node;
use serde_json::{Value, json};

use super::amounts::Amounts;
use super::shape::{self, Shape, Size};
use crate::client::{Cache, CacheState, Entry, Scope, Tag};
use crate::sync::{Derived, Failure, Reader, Translator};

pub struct HostView {
    reader: Reader,
    translator: Translator,
    /// Empty where it may not be read, as is the next.
    nodes: Arc<Cache>,
    quotas: Arc<Cache>,
    /// For `mirror`: the pods of all the host's namespaces.
    all_pods: Option<Arc<Cache>>,
}

/// The sums behind one node's size. They are asked for with every Lease, and change far less often.
#[derive(Default)]
pub struct Tally {
    taken: Derived<Amounts>,
    /// Those that a made-up node has borrowed from a host node. They stay for as long as they work.
    addresses: Value,
}

pub(super) fn is_ready(object: &Value) -> bool {
    object["status"]["conditions"].find("type", "Ready").is_some_and(|ready| ready["status"] == "True")
}

impl HostView {
    pub async fn new(reader: Reader, translator: Translator) -> Result<Self> {
        let nodes = reader.cache(Side::Host, &kind::NODE);
        let quotas = reader.cache(Side::Host, &kind::QUOTA);
        futures::join!(nodes.first_attempt(), quotas.first_attempt());
        if reader.pipeline().settings.nodes.mode != NodeMode::Mirror {
            return Ok(Self { reader, translator, nodes, quotas, all_pods: None });
        }
        if let CacheState::Unavailable(why) = nodes.settled().await {
            bail!("mirror mode needs to list and watch the host's nodes; grant that with a ClusterRole ({why})");
        }
        let all_pods = reader.host.cache(Scope::new(&kind::POD, ""));
        if let CacheState::Unavailable(_) = all_pods.first_attempt().await {
            tracing::warn!("nodes show more room than they have: podferry may not watch pods in all namespaces");
        }
        Ok(Self { reader, translator, nodes, quotas, all_pods: Some(all_pods) })
    }

    /// The pods that take room on a mirrored node: all of the host's if they may be read, or else the namespace's.
    fn neighbours(&self) -> Arc<Cache> {
        let all_pods = self.all_pods.clone().filter(|pods| pods.is_ready());
        all_pods.unwrap_or_else(|| self.reader.cache(Side::Host, &kind::POD))
    }

    /// The names that the tenant may need Nodes of.
    pub fn candidates(&self) -> BTreeSet<String> {
        let settings = &self.reader.pipeline().settings.nodes;
        match settings.mode {
            NodeMode::Single => [settings.name.clone()].into(),
            NodeMode::Mirror => self.nodes.list("").iter().map(|node| node.key.name.clone()).collect(),
            NodeMode::OnDemand => {
                let pods = self.reader.cache(Side::Host, &kind::POD).list("");
                let own = pods.iter().filter(|pod| self.reader.identity.owner_of(pod).is_some());
                own.filter_map(|pod| pod.outline().node_name().map(str::to_owned)).collect()
            }
        }
    }

    pub fn node(&self, name: &str) -> Option<Value> {
        self.nodes.get(&Key::global(&kind::NODE, name)).map(|entry| entry.value())
    }

    /// Whether a host node has a pod of this tenant.
    pub fn runs_pods(&self, node: &str) -> bool {
        let pods = self.reader.cache(Side::Host, &kind::POD).find(&Tag::OnNode(node));
        pods.iter().any(|pod| self.reader.identity.owner_of(pod).is_some())
    }

    /// The keys of the taints that some pod of the tenant may tolerate on the host.
    fn open_taints(&self) -> Vec<String> {
        let pipeline = self.reader.pipeline();
        let by_policies = pipeline.chain.links.iter().flat_map(|link| &link.allow).flat_map(|allow| &allow.tolerations);
        pipeline.settings.guard.allow_anywhere().tolerations.into_iter().chain(by_policies.cloned()).collect()
    }

    /// `on_host` is the host's [node](Self::node) of that name.
    pub async fn describe(&self, name: &str, on_host: Option<&Value>, tally: &mut Tally) -> Result<Shape, Failure> {
        let shaped = async |node| Ok::<_, Failure>(Shape::of(&shape::shaped(&self.translator, node).await?));
        let settings = &self.reader.pipeline().settings.nodes;
        let pool = match (settings.mode, on_host) {
            (NodeMode::Mirror, Some(node)) => {
                // The tenant's scheduler counts the tenant's own pods.
                let mut others = self.neighbours().find(&Tag::OnNode(name));
                others.retain(|pod| {
                    pod.key.namespace != self.reader.identity.host_namespace()
                        || self.reader.identity.owner_of(pod).is_none()
                });
                let taken = tally.taken.of(&others, |pods| pods.iter().map(Amounts::requested_by).sum());
                let mut shape = shaped(node.clone()).await?;
                shape.size.allocatable = shape.size.allocatable.minus(&taken);
                shape::close_if_reserved(&mut shape, &self.open_taints());
                return Ok(shape);
            }
            (NodeMode::OnDemand, Some(node)) => return shaped(node.clone()).await,
            (NodeMode::Single, _) => self.reader.host_nodes().pool(&settings.selector),
            (_, None) => None,
        };
        let quotas: Vec<_> = self.quotas.list("").iter().map(|quota| quota.value()).collect();
        let size = Size::offered(pool.as_ref().map(|pool| pool.size.clone()), &Amounts::allowed_by(&quotas));
        let architecture = pool.as_ref().and_then(|pool| pool.architecture.as_deref());
        let mut node = shape::made_up(name, &self.reader.host_facts().version, architecture, &size);
        let borrowed = match &pool {
            Some(pool) => pool.addresses(&tally.addresses[0]).cloned(),
            None => self.addresses_from_pods(name, &tally.addresses),
        };
        borrowed.into_iter().for_each(|addresses| tally.addresses = addresses);
        node.set(&["status", "addresses"], tally.addresses.clone());
        node.set(&["status", "declaredFeatures"], pool.and_then(|pool| pool.features.clone()));
        shaped(node).await
    }

    /// Where the host's nodes cannot be read, a pod that is ready tells the addresses of one that works.
    fn addresses_from_pods(&self, node: &str, present: &Value) -> Option<Value> {
        let pods = self.reader.cache(Side::Host, &kind::POD);
        let of = |pod: &Arc<Entry>, must_be_ready: bool| {
            let pod = pod.outline();
            let addresses =
                pod.status()["hostIPs"].items().iter().map(|it| json!({"type": "InternalIP", "address": it["ip"]}));
            Some(addresses.collect::<Value>())
                .filter(|all| !all[0].is_null() && (!must_be_ready || is_ready(pod.without_containers())))
        };
        if self.reader.pipeline().settings.nodes.mode == NodeMode::OnDemand {
            return pods.find(&Tag::OnNode(node)).iter().find_map(|pod| of(pod, false));
        }
        let present = present[0]["address"].text().parse::<IpAddr>();
        let there = present.map(|address| pods.find(&Tag::Network(address.into()))).unwrap_or_default();
        there.iter().find_map(|pod| of(pod, true)).or_else(|| pods.list("").iter().find_map(|pod| of(pod, true)))
    }

    /// Whether the pod's selectors allow one of the host's nodes. They may, where those cannot be read.
    pub fn may_have_node_for(&self, pod: &Value) -> bool {
        let nodes = self.nodes.list("");
        let named = |entry: &Arc<Entry>| json!({"metadata": {"name": entry.key.name, "labels": entry.labels()}});
        nodes.is_empty() || nodes.iter().any(|entry| node::is_selected(pod, &named(entry)))
    }
}

impl Tally {
    /// For a Node that an earlier process has described.
    pub fn resume(&mut self, node: &Value) {
        if self.addresses.is_null() {
            let own = node["status"]["addresses"].find("type", "Hostname").map(|own| &own["address"]);
            let borrowed =
                node["status"]["addresses"].items().iter().filter(|it| own.is_some_and(|own| it["address"] != *own));
            self.addresses = borrowed.cloned().collect();
        }
    }
}
