//! The one Node that this process stands for, in the shape that k3k gives it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use podferry_engine::client::{ApiError, Change, Patch, Writer};
use podferry_engine::health::{Problem, Subject};
use podferry_engine::nodes::amounts::Amounts;
use podferry_engine::nodes::changes;
use podferry_engine::nodes::lease::{self, RENEWAL};
use podferry_engine::nodes::shape::{self, Shape, Size};
use podferry_engine::sync::{Reader, Translator};
use podferry_model::patch::covers;
use podferry_model::{HostKey, Json, Key, Side, Uid, kind, markers};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::POLL;
use super::agent::{Agent, WarningLimiter};

const LABELS: [(&str, &str); 4] = [
    ("type", "virtual-kubelet"),
    ("kubernetes.io/role", "worker"),
    ("node-role.kubernetes.io/worker", "true"),
    ("node.kubernetes.io/exclude-from-external-load-balancers", "true"),
];
/// Annotations that the tenant's own controllers write, or would take as orders.
const NOT_MIRRORED: [&str; 2] =
    ["node.alpha.kubernetes.io/ttl", "volumes.kubernetes.io/controller-managed-attach-detach"];
/// An edit is answered a little later, so that a disagreement with a tenant's controller cannot spin.
const SETTLE: Duration = Duration::from_millis(500);

/// Registers the Node and keeps it alive, for ever. It stays when the process ends, as its pods do.
pub async fn keep(agent: &Agent, reader: &Reader, translator: &Translator, tenant: &Writer) {
    let (name, changed) = (&agent.launch.agent_hostname, Arc::new(Notify::new()));
    let _listeners = [Side::Tenant, Side::Host].map(|side| {
        let (name, changed) = (name.clone(), changed.clone());
        reader.cache(side, &kind::NODE).listen(move |change| match *change {
            Change::Object { old, new } if new.or(old).is_some_and(|node| node.key.name != name) => {}
            _ => changed.notify_one(),
        })
    });
    let (mut warnings, mut lease_due) = (WarningLimiter::default(), Instant::now());
    loop {
        let error =
            reader.tenant.within(lease::TRY, pass(agent, reader, translator, tenant, &mut lease_due)).await.err();
        let is_race = |error: &anyhow::Error| error.downcast_ref().and_then(ApiError::code) == Some(409);
        let problem = error.as_ref().filter(|error| !is_race(error));
        let problem = problem.map(|error| format!("cannot keep the node {name} registered: {error:#}"));
        problem.clone().into_iter().for_each(|problem| warnings.log(problem));
        reader.env().telemetry.report(
            &reader.identity.name,
            Subject::Node(name.clone()),
            problem.map(Problem::failure),
        );
        let _ = timeout_at(if error.is_some() { Instant::now() + POLL } else { lease_due }, changed.notified()).await;
        sleep(SETTLE).await;
    }
}

/// The addresses that a mirrored Node advertises.
pub async fn mirrored_addresses(agent: &Agent) -> Result<Vec<IpAddr>> {
    if !agent.launch.mirror_host_nodes {
        return Ok(Vec::new());
    }
    let node = agent.host_node(&agent.launch.agent_hostname).await?;
    Ok(node["status"]["addresses"].items().iter().filter_map(|entry| entry["address"].text().parse().ok()).collect())
}

async fn pass(
    agent: &Agent,
    reader: &Reader,
    translator: &Translator,
    tenant: &Writer,
    lease_due: &mut Instant,
) -> Result<()> {
    let (cluster, key) = (tenant, Key::global(&kind::NODE, &agent.launch.agent_hostname));
    let existing = reader.in_tenant(&key).map(|entry| entry.value());
    // First, so that no trouble with the rest makes the node look dead.
    if let Some(node) = existing.as_ref().filter(|_| *lease_due <= Instant::now()) {
        lease::renew(cluster, node).await?;
        *lease_due = Instant::now() + RENEWAL - SETTLE;
    }
    let ((desired, extra), now) = (describe(agent, reader, translator).await?, reader.env().now());
    let Some(mut node) = existing else {
        let mut node = changes::new_node(&key.name, &desired, now);
        json_patch::merge(&mut node, &extra);
        cluster.create(&kind::NODE, &node).await?;
        tracing::info!(node = key.name, "registered the node");
        *lease_due = Instant::now();
        return Ok(());
    };
    let patch = async |node: &Value, subresource, mut patch: Value| {
        patch.set(&["metadata", "resourceVersion"], node["metadata"]["resourceVersion"].clone());
        cluster.patch(&key, &Uid::of(node), subresource, Patch::Merge(patch)).await
    };
    if let Some(object) = changes::object(&node, &desired) {
        node = patch(&node, None, object).await?;
    }
    if let Some(status) = changes::status(&node, &desired, now) {
        node = patch(&node, Some("status"), json!({"status": status})).await?;
    }
    // The rest of the spec cannot change.
    if !covers(&node["metadata"], &extra["metadata"]) {
        patch(&node, None, json!({"metadata": extra["metadata"]})).await?;
    }
    Ok(())
}

/// The Node's shape, and as a merge patch what a shape cannot say.
async fn describe(agent: &Agent, reader: &Reader, translator: &Translator) -> Result<(Shape, Value)> {
    let launch = &agent.launch;
    let (name, on_host) = (&launch.agent_hostname, agent.host_node(&launch.agent_hostname).await);
    let (mut shape, extra) = if launch.mirror_host_nodes {
        let node = on_host?;
        mirrored(Shape::of(&shape::shaped(translator, node.clone()).await?), &node)
    } else {
        let version = &launch.version.clone().unwrap_or_else(|| reader.host_facts().version);
        let on_host = on_host.unwrap_or_default();
        let architecture = on_host["status"]["nodeInfo"]["architecture"].as_str();
        let mut node = shape::made_up(name, version, architecture, &size(reader, name).await);
        LABELS.iter().for_each(|(key, value)| node.set(&["metadata", "labels", key], *value));
        let mut shape = Shape::of(&shape::shaped(translator, node).await?);
        let address = agent.service_ip(&launch.service_name).await?;
        shape.details.set(&["addresses"], json!([{"type": "InternalIP", "address": address}]));
        (shape, json!({}))
    };
    shape.details.set(&["daemonEndpoints", "kubeletEndpoint", "Port"], launch.kubelet_port);
    Ok((shape, extra))
}

/// k3k shows more of a host node than the policies do.
fn mirrored(mut shape: Shape, node: &Value) -> (Shape, Value) {
    for field in ["addresses", "nodeInfo"].into_iter().filter(|field| !node["status"][field].is_null()) {
        shape.details.set(&[field], node["status"][field].clone());
    }
    let mut extra = json!({});
    for (key, value) in node["metadata"]["annotations"].fields() {
        if !markers::is_reserved(key) && !NOT_MIRRORED.contains(&key.as_str()) {
            extra.set(&["metadata", "annotations", key], value.clone());
        }
    }
    for field in ["podCIDR", "podCIDRs", "providerID"] {
        extra.set(&["spec", field], node["spec"][field].clone());
    }
    (shape, extra)
}

async fn size(reader: &Reader, name: &str) -> Size {
    let quotas = reader.cache(Side::Host, &kind::QUOTA);
    quotas.first_attempt().await;
    let quota = Amounts::allowed_by(&quotas.list("").iter().map(|quota| quota.value()).collect::<Vec<_>>());
    // Without a quota, the other nodes play no part.
    let peers = if quota == Amounts::default() { Vec::new() } else { reader.cache(Side::Tenant, &kind::NODE).list("") };
    let allocatable = |name: &str| {
        let node = reader.on_host(&HostKey::global(&kind::NODE, name))?.value();
        Some((name.to_owned(), Amounts::read(&node["status"]["allocatable"])))
    };
    let nodes: BTreeMap<_, _> =
        peers.iter().map(|peer| &*peer.key.name).chain([name]).filter_map(allocatable).collect();
    match nodes.get(name).cloned() {
        Some(own) => Size::offered(Some(Size { capacity: own.clone(), allocatable: own }), &quota.share(name, &nodes)),
        None => Size::offered(None, &quota),
    }
}
