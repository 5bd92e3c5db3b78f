//! A node port or an address that the tenant has just freed is held a moment longer by a copy on the host.

use podferry_model::{Json, Key, Side, kind};
use serde_json::Value;

use crate::sync::{Failure, Lane, Syncer};

/// About 13 s. Two Services that trade their ports would wait for each other for ever.
const MAX_TRIES: u32 = 7;

/// Fails as "waiting" while another of the tenant's copies is about to give up something that `desired` asks for.
pub(crate) async fn await_own(syncer: &Syncer, key: &Key, desired: &Value) -> Result<(), Failure> {
    let ports = node_ports(desired);
    let addresses = desired["spec"]["clusterIPs"].items();
    for copy in syncer.reader.cache(Side::Host, &kind::SERVICE).list("") {
        let Some(owner) = syncer.identity.owner_of(&copy).filter(|owner| owner.key != *key && !owner.is_companion)
        else {
            continue;
        };
        let held = copy.value();
        let port = node_ports(&held).into_iter().find(|port| ports.contains(port));
        let address = held["spec"]["clusterIPs"].items().iter().find(|it| *it != "None" && addresses.contains(it));
        let Some(wanted) = port.or(address) else { continue };

        let is_its = |original: &Value| owner.uid.as_ref().is_none_or(|uid| uid.is_of(original));
        match syncer.tenant.get(&owner.key).await?.filter(is_its) {
            None => syncer.host.remove_orphan(&copy).await?,
            Some(original) if port.is_some_and(|port| !node_ports(&original).contains(&port)) => {
                if syncer.queue.failures(key) >= MAX_TRIES {
                    continue;
                }
                syncer.queue.add(&owner.key, Lane::Fresh);
            }
            Some(_) => continue,
        }
        return Err(Failure::Waiting(format!("waiting for the copy of {} to give up {wanted}", owner.key)));
    }
    Ok(())
}

fn node_ports(service: &Value) -> Vec<&Value> {
    let ports = service["spec"]["ports"].items().iter().map(|port| &port["nodePort"]);
    ports.chain([&service["spec"]["healthCheckNodePort"]]).filter(|port| port.is_number()).collect()
}
