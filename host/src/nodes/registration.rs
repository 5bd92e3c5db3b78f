//! The single Node and its Lease.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::cluster::Patch;
use crate::model::{Json, Key, Side, kind, timestamp};
use crate::sync::patch::covers;
use crate::sync::{Failure, Tenant};
use crate::translate::markers;

const LEASE_SECONDS: u32 = 40;
const RENEWAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Apart from the queue, so that no load can starve it.
pub async fn keep(tenant: &Tenant, address: SocketAddr) {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let _listener = tenant.cache(Side::Tenant, &kind::NODE).listen(move |_| notify.notify_one());
    loop {
        let next = match refresh(tenant, address).await {
            Ok(()) => RENEWAL,
            Err(failure) if failure.is_fleeting() => RETRY,
            Err(failure) => {
                tracing::warn!("cannot keep the node registered: {failure}");
                RENEWAL / 2
            }
        };
        let _ = timeout_at(Instant::now() + next, changed.notified()).await;
    }
}

async fn refresh(tenant: &Tenant, address: SocketAddr) -> Result<(), Failure> {
    let key = Key::global(&kind::NODE, &tenant.pipeline().settings.nodes.name);
    let desired = node(&key.name, &tenant.name, &tenant.host.version, address);
    let mut node = match tenant.cached(Side::Tenant, &key) {
        Some(entry) => entry.value(),
        None => tenant.cluster.create(&kind::NODE, &desired).await?,
    };
    if node.label(markers::TENANT) != Some(&tenant.name) {
        return Err(Failure::Failed(format!("the tenant has a node {} of its own; set nodes.name", key.name)));
    }
    let is_ready = node["status"]["conditions"].find("type", "Ready").is_some_and(|ready| ready["status"] == "True");
    let mut stable = desired["status"].clone();
    stable.unset(&["conditions"]);
    if !is_ready || !covers(&node["status"], &stable) {
        let patch = Patch::Merge(json!({"status": desired["status"]}));
        node = tenant.cluster.patch(&key, node.uid(), "status", patch).await?;
    }
    // The API server taints every new Node, and not every tenant runs the controller that lifts the taint.
    if node["spec"]["taints"].find("key", NOT_READY).is_some() {
        let kept: Vec<_> = node["spec"]["taints"].items().iter().filter(|taint| taint["key"] != NOT_READY).collect();
        node = tenant.patch_unchanged(&kind::NODE, &node, json!({"spec": {"taints": kept}})).await?;
    }
    renew_lease(tenant, &node).await
}

async fn renew_lease(tenant: &Tenant, node: &Value) -> Result<(), Failure> {
    let key = Key::new(&kind::LEASE, "kube-node-lease", node.name());
    let mut lease = json!({
        "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()}]},
        "spec": {
            "holderIdentity": node.name(),
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": format!("{:.6}", Timestamp::now()),
        },
    });
    key.write_to(&mut lease);
    match tenant.cluster.api.patch(&tenant.cluster.api.object_path(&key, "").await?, &Patch::Merge(lease.clone())).await
    {
        Err(error) if error.is_not_found() => tenant.cluster.create(&kind::LEASE, &lease).await?,
        renewed => renewed?,
    };
    Ok(())
}

fn node(name: &str, tenant: &str, version: &str, address: SocketAddr) -> Value {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let now = timestamp(Timestamp::now());
    let capacity = json!({"cpu": "1k", "memory": "4Ti", "ephemeral-storage": "16Ti", "pods": "100k"});
    json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": architecture,
                markers::TENANT: tenant,
            },
        },
        "status": {
            "addresses": [{"type": "InternalIP", "address": address.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
            "capacity": capacity,
            "allocatable": capacity,
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": architecture},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "podferry is running",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
        },
    })
}
