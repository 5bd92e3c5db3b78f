//! A host Service in front of the tenant's API server.
//!
//! The tenant's `kubernetes` Service has the first address of its range, which on the host leads to the
//! host's API server. It is given the address of this Service instead.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use podferry_model::markers::{COMPONENT, CONTROL_PLANE, Owner, RELEASE};
use podferry_model::{Json, Side, kind};
use podferry_pipeline::policy::Hook;
use serde_json::{Value, json};

use crate::client::ApiError;
use crate::health::{Problem, Subject};
use crate::sync::{
    Failure, Identity, Reader, Syncer, api_endpoints, api_front, api_slice, can_front_api, kubernetes_service,
};

const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// The addresses and the port that the tenant's API server publishes.
type Endpoints = (Vec<IpAddr>, u16);

/// How the host learns where the front leads.
enum Route {
    Slice,
    /// OpenShift refuses a slice that leads into its own network, and its own controller must write one.
    Selector(Value),
    Refused(ApiError),
}

pub(crate) async fn reconcile(syncer: &Syncer) -> Result<(), Failure> {
    let (key, reader) = (kubernetes_service(), &syncer.reader);
    let slice = syncer.read_in_tenant(&(key.clone(), Hook::ToHost), &api_slice());
    // While the API server publishes no address, the last ones are the best there are.
    let Some(endpoints) = slice.and_then(|slice| api_endpoints(&slice.value())) else { return Ok(()) };
    let Some(service) = reader.in_tenant(&key).filter(|_| can_front_api(reader)) else { return Ok(()) };

    let route = route(syncer, &endpoints).await?;
    let ports = json!([{"name": "https", "port": 443, "targetPort": endpoints.1}]);
    let mut front = json!({"spec": {"ipFamilies": [family(&endpoints)], "ports": ports}});
    if let Route::Selector(selector) = &route {
        front["spec"]["selector"] = selector.clone();
    }
    let owner = owner(&syncer.identity);
    // Even without a route: pods can then start, and hold an address that will work once there is one.
    let front = owner.stamp(front, &api_front(&syncer.identity, &kind::SERVICE));
    let front = syncer.host.apply(&kind::SERVICE, &front, Vec::new()).await?;
    let (problem, refusal) = match &route {
        Route::Refused(error) => cut_off(reader, error).map(|problem| (problem, error.clone())).unzip(),
        _ => (None, None),
    };
    reader.env().telemetry.report(&syncer.identity.name, Subject::ApiFront, problem);

    let service = super::readdressing::resume(syncer, service.value()).await?;
    super::follow_host(syncer, service, &front).await?;
    // The front of an earlier identity, once that has been adopted, and a slice that a selector has replaced.
    let is_selecting = matches!(route, Route::Selector(_));
    syncer
        .prune(&owner.key, owner.uid.as_ref(), |place| !is_selecting || *place.kind() != kind::ENDPOINT_SLICE)
        .await?;
    refusal.map_or(Ok(()), |error| Err(error.into()))
}

async fn route(syncer: &Syncer, endpoints: &Endpoints) -> Result<Route, Failure> {
    let reader = &syncer.reader;
    let held = held_selector(reader);
    // The host's controller keeps its last slice when a selector goes, so that must wait until the slice is empty.
    if let Some(selector) = held.as_ref().filter(|held| control_planes(reader).any(|(_, selector)| selector == **held))
    {
        // No event tells when that pod has gone.
        if control_plane_at(reader, &endpoints.0).is_none_or(|(_, published)| published != *selector) {
            syncer.queue.add_after(&kubernetes_service(), LOOK_AGAIN);
        }
        return Ok(Route::Selector(selector.clone()));
    }
    match syncer.host.apply(&kind::ENDPOINT_SLICE, &slice(reader, endpoints), Vec::new()).await {
        Err(Failure::Api(error)) if is_refusal(&error) => {
            let selector = match control_plane_at(reader, &endpoints.0) {
                // The address may be that of a neighbour's control plane.
                Some((address, selector)) if reader.tenant.answers_at(SocketAddr::new(address, endpoints.1)).await => {
                    Some(selector)
                }
                _ => held,
            };
            Ok(selector.map_or(Route::Refused(error), Route::Selector))
        }
        written => written.map(|_| Route::Slice),
    }
}

/// For `check`: whether the host would take the front's slice, or the front does without.
pub async fn front_problem(reader: &Reader) -> Option<Problem> {
    let endpoints = api_endpoints(&reader.in_tenant(&api_slice()).filter(|_| can_front_api(reader))?.value())?;
    if held_selector(reader).is_some() || control_plane_at(reader, &endpoints.0).is_some() {
        return None;
    }
    let slice = slice(reader, &endpoints);
    let tried = reader.host.dry_run(&kind::ENDPOINT_SLICE, slice.namespace(), &slice).await;
    cut_off(reader, &tried.stored.err().filter(is_refusal)?)
}

fn is_refusal(error: &ApiError) -> bool {
    error.is_forbidden() || error.is_invalid()
}

/// None if pods go another way.
fn cut_off(reader: &Reader, refusal: &ApiError) -> Option<Problem> {
    reader.pipeline().settings.api_server.host.is_none().then(|| {
        Problem::warning(format!(
            "pods cannot reach the tenant's API server, as the host refuses an EndpointSlice for it ({refusal}); \
            set apiServer.host, or on OpenShift let podferry create endpointslices/restricted"
        ))
    })
}

fn family((addresses, _): &Endpoints) -> &'static str {
    if addresses[0].is_ipv4() { "IPv4" } else { "IPv6" }
}

fn slice(reader: &Reader, endpoints: &Endpoints) -> Value {
    let identity = &reader.identity;
    let slice = json!({
        "metadata": {"labels": {
            "kubernetes.io/service-name": api_front(identity, &kind::SERVICE).name(),
            "endpointslice.kubernetes.io/managed-by": "podferry.io",
        }},
        "addressType": family(endpoints),
        "endpoints": endpoints.0.iter().map(|address| json!({"addresses": [address]})).collect::<Vec<_>>(),
        "ports": [{"name": "https", "port": endpoints.1}],
    });
    owner(identity).stamp(slice, &api_front(identity, &kind::ENDPOINT_SLICE))
}

fn held_selector(reader: &Reader) -> Option<Value> {
    reader.on_host(&api_front(&reader.identity, &kind::SERVICE))?.value().unset(&["spec", "selector"])
}

/// The address and the selector of each control plane of the chart. No tenant's pod can have its labels.
fn control_planes(reader: &Reader) -> impl Iterator<Item = (IpAddr, Value)> {
    let pods = reader.cache(Side::Host, &kind::POD).list("");
    let candidates = pods.into_iter().filter(|pod| pod.owner.is_none() && pod.mentions(RELEASE));
    candidates.map(|pod| pod.light_value()).filter(|pod| pod.label(COMPONENT) == Some(CONTROL_PLANE)).filter_map(
        |pod| {
            let selector = json!({RELEASE: pod.label(RELEASE)?, COMPONENT: CONTROL_PLANE});
            Some((pod["status"]["podIP"].text().parse().ok()?, selector))
        },
    )
}

fn control_plane_at(reader: &Reader, addresses: &[IpAddr]) -> Option<(IpAddr, Value)> {
    control_planes(reader).find(|(address, _)| addresses.contains(address))
}

/// By the cluster's identity, so that the front outlasts the Service.
fn owner(identity: &Identity) -> Owner {
    identity.companion_owner(kubernetes_service(), Some(identity.cluster_uid.clone()))
}
