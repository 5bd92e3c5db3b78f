//! A node port or an address that the tenant has just freed is held a moment longer by a copy on the host.

use podferry_model::{Json, Key, Side, kind};
use serde_json::{Value, json};

use crate::client::{Entry, Patch};
use crate::sync::{Failure, Lane, Syncer};

/// 13 s or more. The other copy may be stuck.
const MAX_TRIES: u32 = 7;
/// By then, copies that only had to move one after another have done so.
const TRIES_BEFORE_MAKING_WAY: u32 = 3;

/// Services that trade their node ports would wait for each other for ever. So a copy that cannot have its new ports
/// frees those of its old ones that another Service wants, and fails as "waiting".
pub(super) async fn make_way(syncer: &Syncer, key: &Key, copy: &Value, desired: &Value) -> Result<(), Failure> {
    if syncer.queue.failures(key) < TRIES_BEFORE_MAKING_WAY {
        return Ok(());
    }
    let (kept, others) = (node_ports(desired), syncer.reader.cache(Side::Tenant, &kind::SERVICE).list(""));
    let (mut ports, mut waiting) = (copy["spec"]["ports"].items().to_vec(), Vec::new());
    for (index, port) in ports.iter_mut().enumerate() {
        let number = &port["nodePort"];
        if !number.is_number() || kept.contains(&number) {
            continue;
        }
        let wants_it = |other: &Entry| other.key != *key && node_ports(&other.value()).contains(&number);
        if let Some(other) = others.iter().find(|other| other.mentions(&number.to_string()) && wants_it(other)) {
            waiting.push(&other.key);
            // An API server gives a port that names no number its old one, unless it has a new name.
            port.set(&["name"], format!("podferry-{index}-{number}"));
            port.unset(&["nodePort"]);
        }
    }
    let Some(first) = waiting.first() else { return Ok(()) };
    let moved = set_ports(syncer, copy, ports).await?;
    // Endpoints and Ingresses know a port by its name.
    let mut ports = moved["spec"]["ports"].items().to_vec();
    ports.iter_mut().zip(copy["spec"]["ports"].items()).for_each(|(port, old)| port.set(&["name"], old["name"].text()));
    set_ports(syncer, &moved, ports).await?;
    waiting.iter().for_each(|other| syncer.queue.add(other, Lane::Fresh));
    Err(Failure::Waiting(format!("trading node ports with {first}")))
}

async fn set_ports(syncer: &Syncer, copy: &Value, ports: Vec<Value>) -> Result<Value, Failure> {
    syncer.host.patch_as_seen(&kind::SERVICE, copy, None, Patch::Merge(json!({"spec": {"ports": ports}}))).await
}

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
        let why = format!("waiting for the copy of {} to give up {wanted}", owner.key);
        match syncer.tenant.get(&owner.key).await?.filter(is_its) {
            None => syncer.host.remove_orphan(&copy).await?,
            Some(original) if port.is_some_and(|port| !node_ports(&original).contains(&port)) => {
                if syncer.queue.repeats(key, &why) >= MAX_TRIES {
                    continue;
                }
                syncer.queue.add(&owner.key, Lane::Fresh);
            }
            Some(_) => continue,
        }
        return Err(Failure::Waiting(why));
    }
    Ok(())
}

fn node_ports(service: &Value) -> Vec<&Value> {
    let ports = service["spec"]["ports"].items().iter().map(|port| &port["nodePort"]);
    ports.chain([&service["spec"]["healthCheckNodePort"]]).filter(|port| port.is_number()).collect()
}
