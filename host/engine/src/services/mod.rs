//! Service addresses. Both clusters allocate them, only the host's are routed, so the tenant gets the host's.
//!
//! Admission makes the host's Service first and hands its addresses to the tenant's. A Service that
//! was stored without admission asks the host for its own addresses, and changes them only if it must.

mod allocation;
pub(crate) mod api_front;
mod families;
mod holders;
mod ranges;
mod readdressing;
mod reservation;

use std::time::Duration;

use serde_json::Value;

use crate::life_cycle::{Desired, LifeCycle};

use self::allocation::Allocation;
pub(crate) use self::allocation::is_about_allocation;
pub use self::api_front::front_problem;
use self::families::{ADDRESS_FIELDS, take_addresses};
pub(crate) use self::families::{cluster_ip, keep_addresses};
pub use self::ranges::{address_problem, node_port_problem};
pub use self::reservation::reserve;
pub(crate) use self::reservation::time_left;
use podferry_model::{HostKey, Json, Key, Kind, Uid, kind, markers};

use crate::client::Entry;
use crate::sync::{Failure, Syncer};

/// An API server frees a Service's addresses and ports only after its watches have told of the deletion.
const RELEASE_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Services;

impl LifeCycle for Services {
    async fn resume(syncer: &Syncer, service: Value) -> Result<Value, Failure> {
        readdressing::resume(syncer, service).await
    }

    async fn write_copy(syncer: &Syncer, key: &Key, _: &Value, desired: Desired) -> Result<Value, Failure> {
        apply(syncer, key, desired.copy, desired.needs).await
    }

    async fn follow_host(syncer: &Syncer, service: Value, copy: &Value) -> Result<Value, Failure> {
        follow_host(syncer, service, copy).await
    }
}

fn is_external(service: &Value) -> bool {
    service["spec"]["type"] == "ExternalName"
}

pub(crate) fn must_be_replaced(existing: &Value, desired: &Value) -> bool {
    let is_headless = |service: &Value| service["spec"]["clusterIP"] == "None";
    is_headless(existing) != is_headless(desired) && !is_external(existing) && !is_external(desired)
}

/// Asks the host for the tenant's addresses and ports, and takes the host's choice where that is refused.
pub(crate) async fn apply(
    syncer: &Syncer,
    key: &Key,
    mut desired: Value,
    needs: Vec<(Kind, String)>,
) -> Result<Value, Failure> {
    let uid = desired.annotation(markers::UID).and_then(Uid::read);
    let is_kept =
        |copy: &std::sync::Arc<Entry>| copy.owner.as_ref().is_some_and(|owner| owner.uid.is_none() || owner.uid == uid);
    let mut existing = Value::Null;
    let mut seen = syncer.reader.on_host(&HostKey::of(&kind::SERVICE, &desired));
    if let Some(copy) = syncer.reader.copy_of(key).filter(is_kept) {
        existing = copy.value();
        if must_be_replaced(&existing, &desired) {
            syncer.host.remove(&copy).await?;
            return Err(Failure::stale());
        }
        keep_addresses(&existing, &mut desired);
        // Webhooks that choose a load balancer's class see only its creation.
        if desired["spec"]["type"] == "LoadBalancer" && existing.annotation(markers::UID).is_none() {
            syncer.host.remove(&copy).await?;
            seen = None;
        }
    }

    let mut has_waited = false;
    loop {
        let outcome = syncer.host.apply_over(seen.clone(), &kind::SERVICE, &desired, needs.clone()).await;
        let Err(Failure::Api(error)) = &outcome else { return outcome };
        let asked = desired.clone();
        if is_about_allocation(error) {
            holders::make_way(syncer, key, &existing, &desired).await?;
            holders::await_own(syncer, key, &desired).await?;
            if !has_waited && allocation::is_in_use(error) {
                has_waited = true;
                tokio::time::sleep(RELEASE_DELAY).await;
                continue;
            }
            give_up_refused(&mut desired, &existing, &Allocation::refused_by(error));
        }
        if desired == asked {
            return outcome;
        }
    }
}

/// Takes out of a Service what an API server has refused to allocate.
fn give_up_refused(desired: &mut Value, existing: &Value, refused: &[Allocation]) {
    let is_family = refused.contains(&Allocation::Family);
    if is_family && desired["spec"]["ipFamilies"].items().len() > 1 {
        for field in ["clusterIPs", "ipFamilies"] {
            desired["spec"][field].as_array_mut().into_iter().for_each(|both| both.truncate(1));
        }
        return;
    }
    if (is_family || refused.contains(&Allocation::Address)) && cluster_ip(desired).is_some() {
        ["clusterIP", "clusterIPs"].iter().for_each(|field| drop(desired.unset(&["spec", field])));
    }
    if is_family {
        desired.unset(&["spec", "ipFamilies"]);
    }
    if refused.contains(&Allocation::HealthCheckPort) || refused.contains(&Allocation::NodePort) {
        desired.unset(&["spec", "healthCheckNodePort"]);
    }
    if refused.contains(&Allocation::NodePort) {
        desired.items_mut("/spec/ports").iter_mut().for_each(|port| drop(port.unset(&["nodePort"])));
        if desired["spec"]["type"] == existing["spec"]["type"] {
            copy_node_ports(existing, desired, true);
        }
    }
}

/// A number that the tenant chose is kept unless `overwrite` is set.
fn copy_node_ports(from: &Value, to: &mut Value, overwrite: bool) {
    let copy = |from: &Value, to: &mut Value, field: &str| {
        if !from[field].is_null() && (overwrite || to[field].is_null()) {
            to.set(&[field], from[field].clone());
        }
    };
    for port in to.items_mut("/spec/ports") {
        let is_same = |other: &&Value| other["port"] == port["port"] && other["protocol"] == port["protocol"];
        if let Some(same) = from["spec"]["ports"].items().iter().find(is_same) {
            copy(same, port, "nodePort");
        }
    }
    if let Some(spec) = to.get_mut("spec").filter(|spec| spec["externalTrafficPolicy"] == "Local") {
        copy(&from["spec"], spec, "healthCheckNodePort");
    }
}

/// Gives the tenant's Service the addresses and ports of its copy. Returns the tenant's Service.
pub(crate) async fn follow_host(syncer: &Syncer, service: Value, copy: &Value) -> Result<Value, Failure> {
    if cluster_ip(&service).is_none() || cluster_ip(copy).is_none() {
        return Ok(service);
    }
    let mut wanted = service.clone();
    take_addresses(copy, &mut wanted, &Vec::from_iter(service["spec"]["ipFamilies"].items().iter().map(Json::text)));
    if matches!(service["spec"]["type"].text(), "NodePort" | "LoadBalancer") {
        copy_node_ports(copy, &mut wanted, true);
    }
    let changes = |field: &str| wanted["spec"][field] != service["spec"][field];
    // A second address can be dropped, but not changed.
    let keeps_addresses = service["spec"]["clusterIPs"].items().starts_with(wanted["spec"]["clusterIPs"].items());
    if !keeps_addresses || changes("healthCheckNodePort") {
        return readdressing::readdress(syncer, service, wanted).await;
    }
    if changes("ports") || changes("clusterIPs") {
        return Ok(syncer.tenant.replace(&kind::SERVICE, None, &wanted).await?);
    }
    Ok(service)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn service(ip: &str, node_port: u16) -> Value {
        json!({"spec": {
            "type": "NodePort", "clusterIP": ip, "clusterIPs": [ip], "ipFamilies": ["IPv4"],
            "ports": [{"port": 80, "protocol": "TCP", "nodePort": node_port}],
        }})
    }

    #[test]
    fn only_what_the_host_refused_is_given_up() {
        let mut desired = service("10.0.0.5", 30001);
        give_up_refused(&mut desired, &Value::Null, Allocation::at("spec.ports[0].port").as_slice());
        assert_eq!(desired, service("10.0.0.5", 30001));
        give_up_refused(&mut desired, &Value::Null, Allocation::at("spec.clusterIPs").as_slice());
        assert_eq!((cluster_ip(&desired), &desired["spec"]["ports"][0]["nodePort"]), (None, &json!(30001)));
        assert_eq!(desired["spec"]["ipFamilies"], json!(["IPv4"]));
    }

    #[test]
    fn a_refused_node_port_falls_back_on_the_one_that_the_host_gave() {
        let mut desired = service("10.0.0.5", 30001);
        give_up_refused(&mut desired, &service("10.0.0.5", 30002), Allocation::at("spec.ports[0].nodePort").as_slice());
        assert_eq!(desired, service("10.0.0.5", 30002));
    }
}
