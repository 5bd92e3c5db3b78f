//! A node's sign of life.

use std::time::Duration;

use podferry_model::{Json, Key, kind};
use serde_json::{Value, json};

use crate::client::{ApiError, Writer};
use crate::supervisor::lease::micro_time;

pub const RENEWAL: Duration = Duration::from_secs(10);
/// For one look at a node, so that a request which hangs does not outlast the Lease.
pub const TRY: Duration = Duration::from_secs(10);
const LEASE_SECONDS: u32 = 40;

pub async fn renew(cluster: &Writer, node: &Value) -> Result<(), ApiError> {
    let key = Key::new(&kind::LEASE, "kube-node-lease", node.name());
    let mut lease = json!({
        "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()}]},
        "spec": {
            "holderIdentity": node.name(),
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": micro_time(cluster.env().now()),
        },
    });
    key.write_to(&mut lease);
    match cluster.patch_by_name(&key, &lease).await {
        Err(error) if error.is_not_found() => cluster.create(&kind::LEASE, &lease).await.map(drop),
        renewed => renewed,
    }
}
