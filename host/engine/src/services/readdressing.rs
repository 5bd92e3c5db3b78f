//! An address can change only by way of `ExternalName`. Unlike deleting and creating, that keeps the
//! Service's UID and dependants, and the spec to return to is stored in the same write.

use std::sync::Arc;

use podferry_model::{Json, Key, Side, kind};
use serde_json::{Value, json};

use super::{Allocation, give_up_refused, is_about_allocation, ranges};
use crate::client::Entry;
use crate::sync::{Failure, Syncer};

/// On a tenant Service while it gets another address: the spec to go back to.
const READDRESSING: &str = "podferry.io/readdressing";

/// Gives a tenant's Service the spec of `wanted`, which has the host's addresses.
pub(super) async fn readdress(syncer: &Syncer, service: Value, mut wanted: Value) -> Result<Value, Failure> {
    let held = service["spec"]["clusterIPs"].items();
    let mut new = wanted["spec"]["clusterIPs"].items().iter().filter(|address| !held.contains(address));
    let blocked = new.find_map(|address| Some((address.text(), holder(syncer, Side::Tenant, address)?)));
    if let Some((address, other)) = blocked {
        let waiting = Failure::Waiting(format!("the host's address {address} is still held by {}", other.key));
        // Services that hold each other's addresses would wait for ever, so this one moves to any other.
        // A holder without a copy is not waiting, and would stay.
        if syncer.reader.copy_of(&other.key).is_some() && is_in_the_way(syncer, &service) {
            give_up_refused(&mut wanted, &Value::Null, &[Allocation::Address]);
            change_spec(syncer, service, &wanted).await?;
        }
        return Err(waiting);
    }
    // With the tenant's ranges unknown, the Service might not get back from `ExternalName` with this address.
    let own = syncer.tenant.open_service_ranges(service.namespace()).await?;
    ranges::cover(syncer, &own, &wanted).await?;
    let address = wanted["spec"]["clusterIP"].text();
    tracing::info!(uid = service.uid(), address, "giving the Service the host's address");
    change_spec(syncer, service, &wanted).await
}

fn holder(syncer: &Syncer, side: Side, address: &Value) -> Option<Arc<Entry>> {
    let (services, quoted) = (syncer.reader.cache(side, &kind::SERVICE).list(""), address.to_string());
    let mut suspects = services.into_iter().filter(|other| other.mentions(&quoted));
    suspects.find(|other| other.value()["spec"]["clusterIPs"].items().contains(address))
}

/// Whether the host has given one of this Service's addresses to the copy of another.
fn is_in_the_way(syncer: &Syncer, service: &Value) -> bool {
    let key = Key::of(&kind::SERVICE, service);
    let mut copies = service["spec"]["clusterIPs"].items().iter().filter_map(|own| holder(syncer, Side::Host, own));
    copies.any(|copy| syncer.identity.owner_of(&copy).is_some_and(|owner| owner.key != key && !owner.is_companion))
}

async fn change_spec(syncer: &Syncer, mut service: Value, wanted: &Value) -> Result<Value, Failure> {
    service.set(&["metadata", "annotations", READDRESSING], wanted["spec"].to_string());
    service.set(&["spec"], json!({"type": "ExternalName", "externalName": "readdressing.invalid"}));
    resume(syncer, syncer.tenant.replace(&kind::SERVICE, None, &service).await?).await
}

/// Finishes what `readdress` began, in this process or an earlier one.
pub(super) async fn resume(syncer: &Syncer, mut service: Value) -> Result<Value, Failure> {
    let Some(saved) = service.unset(&["metadata", "annotations", READDRESSING]) else { return Ok(service) };
    let is_halfway = service["spec"]["externalName"] == "readdressing.invalid";
    if let Some(spec) = serde_json::from_str::<Value>(saved.text()).ok().filter(|_| is_halfway) {
        service.set(&["spec"], spec);
    }
    match syncer.tenant.replace(&kind::SERVICE, None, &service).await {
        // Any address is better than none; the next pass tries again for the right one.
        Err(error) if error.is_invalid() || is_about_allocation(&error) => {
            give_up_refused(&mut service, &Value::Null, &Allocation::refused_by(&error));
            syncer.tenant.replace(&kind::SERVICE, None, &service).await?;
            Err(error.into())
        }
        restored => Ok(restored?),
    }
}
