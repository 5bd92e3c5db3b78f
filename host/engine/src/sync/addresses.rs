//! Where the tenant's pods reach its API server and its DNS.

use std::net::IpAddr;
use std::sync::Arc;

use podferry_model::{HostKey, Json, Key, Kind, Side, kind};
use podferry_pipeline::config::Settings;
use podferry_pipeline::translate::{ApiAddress, Dns};
use serde_json::Value;

use super::{Identity, Reader};
use crate::client::{Entry, bare_host};

static FRONT_KINDS: [&Kind; 2] = [&kind::SERVICE, &kind::ENDPOINT_SLICE];
/// More than any control plane has.
const MAX_ADDRESSES: usize = 16;

/// The tenant's Service for its own API server.
pub fn kubernetes_service() -> Key {
    Key::new(&kind::SERVICE, "default", "kubernetes")
}

/// Where the tenant's API server publishes its addresses. The tenant can write any there.
pub fn api_slice() -> Key {
    Key { kind: kind::ENDPOINT_SLICE.clone(), ..kubernetes_service() }
}

/// The addresses and the port that an API server publishes in its EndpointSlice, if a pod could reach them.
pub fn api_endpoints(slice: &Value) -> Option<(Vec<IpAddr>, u16)> {
    let listed = slice["endpoints"].items().iter().flat_map(|endpoint| endpoint["addresses"].items());
    let parsed = listed.filter_map(|address| address.text().parse::<IpAddr>().ok());
    let addresses: Vec<_> = parsed.filter(|address| !address.is_loopback()).take(MAX_ADDRESSES).collect();
    let port = slice["ports"][0]["port"].as_u64()?.try_into().ok()?;
    (!addresses.is_empty()).then_some((addresses, port))
}

/// Where the host Service, or its EndpointSlice, in front of the tenant's API server is.
pub fn api_front(identity: &Identity, kind: &Kind) -> HostKey {
    // By the cluster's identity and not the Service's: running pods hold this address.
    identity.names.companion(&kubernetes_service(), Some(&identity.cluster_uid), kind, "api")
}

pub fn can_front_api(reader: &Reader) -> bool {
    FRONT_KINDS.iter().all(|kind| reader.syncs(kind))
}

pub(super) fn api_address(reader: &Reader, settings: &Settings) -> Option<ApiAddress> {
    let front = can_front_api(reader).then(|| reader.on_host(&api_front(&reader.identity, &kind::SERVICE))).flatten();
    let front_ip = front.filter(|front| reader.identity.owner_of(front).is_some()).and_then(|front| cluster_ip(&front));
    let configured = ApiAddress::configured(settings, front_ip.clone());
    if let Some(address) = configured.or(front_ip.map(ApiAddress::through_service)) {
        return Some(address);
    }
    let slice = reader.in_tenant(&api_slice());
    let (host, port) = match slice.and_then(|slice| api_endpoints(&slice.value())) {
        Some(_) if FRONT_KINDS.iter().all(|kind| reader.expects(kind)) => return None,
        Some((addresses, port)) => (addresses[0].to_string(), port),
        None if reader.cache(Side::Tenant, &kind::ENDPOINT_SLICE).state().is_pending() => return None,
        None => {
            let url = reader.tenant.url();
            (bare_host(url.host()?).to_owned(), url.port_u16().unwrap_or(443))
        }
    };
    Some(ApiAddress { ip: (port == 443 && host.parse::<IpAddr>().is_ok()).then(|| host.clone()), host, port })
}

pub(super) fn dns(reader: &Reader, settings: &Settings) -> Dns {
    if let Some(address) = settings.dns.address {
        return Dns::Ready { address: address.to_string() };
    }
    if reader.expects(&kind::SERVICE) && !reader.syncs(&kind::SERVICE) {
        return Dns::Pending;
    }
    let (namespace, name) = settings.dns.service.split_once('/').unwrap_or_default();
    let key = Key::new(&kind::SERVICE, namespace, name);
    let service = reader.syncs(&kind::SERVICE).then(|| reader.in_tenant(&key)).flatten();
    let usable = |service: &Arc<Entry>| {
        let service = service.value();
        service["spec"]["clusterIP"] != "None" && settings.sync.selects(&kind::SERVICE, &service)
    };
    let Some(service) = service.filter(usable) else { return Dns::Absent };
    let is_current =
        |copy: &Arc<Entry>| reader.identity.owner_of(copy).is_some_and(|owner| owner.has_uid(&service.uid));
    let address = reader.copy_of(&key).filter(is_current).and_then(|copy| cluster_ip(&copy));
    address.map_or(Dns::Pending, |address| Dns::Ready { address })
}

fn cluster_ip(service: &Entry) -> Option<String> {
    crate::services::cluster_ip(&service.value()).map(str::to_owned)
}
