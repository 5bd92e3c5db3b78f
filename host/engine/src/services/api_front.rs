//! A host Service in front of the tenant's API server.
//!
//! The tenant's `kubernetes` Service has the first address of its range, which on the host leads to the
//! host's API server. It is given the address of this Service instead.

use podferry_model::{Key, kind};
use podferry_pipeline::policy::Hook;
use serde_json::json;

use crate::sync::{Failure, Syncer, api_endpoints, api_front, can_front_api, kubernetes_service};

pub(crate) async fn reconcile(syncer: &Syncer) -> Result<(), Failure> {
    let key = kubernetes_service();
    let slice = Key { kind: kind::ENDPOINT_SLICE.clone(), ..key.clone() };
    let slice = syncer.read_in_tenant(&(key.clone(), Hook::ToHost), &slice);
    // While the API server publishes no address, the last ones are the best there are.
    let Some((addresses, port)) = slice.and_then(|slice| api_endpoints(&slice.value())) else { return Ok(()) };
    let Some(service) = syncer.reader.in_tenant(&key).filter(|_| can_front_api(&syncer.reader)) else {
        return Ok(());
    };

    // By the cluster's identity, so that the front outlasts the Service.
    let owner = syncer.identity.companion_owner(key, Some(syncer.identity.cluster_uid.clone()));
    let family = if addresses[0].is_ipv4() { "IPv4" } else { "IPv6" };
    let place = api_front(&syncer.identity, &kind::SERVICE);
    let front =
        json!({"spec": {"ipFamilies": [family], "ports": [{"name": "https", "port": 443, "targetPort": port}]}});
    let endpoints = json!({
        "metadata": {"labels": {
            "kubernetes.io/service-name": place.name(),
            "endpointslice.kubernetes.io/managed-by": "podferry.io",
        }},
        "addressType": family,
        "endpoints": addresses.iter().map(|address| json!({"addresses": [address]})).collect::<Vec<_>>(),
        "ports": [{"name": "https", "port": port}],
    });
    let endpoints = owner.stamp(endpoints, &api_front(&syncer.identity, &kind::ENDPOINT_SLICE));
    syncer.host.apply(&kind::ENDPOINT_SLICE, &endpoints, Vec::new()).await?;
    let front = syncer.host.apply(&kind::SERVICE, &owner.stamp(front, &place), Vec::new()).await?;

    let service = super::resume_readdressing(syncer, service.value()).await?;
    super::follow_host(syncer, service, &front).await?;
    // The front of an earlier identity, once that has been adopted.
    syncer.prune(&owner.key, owner.uid.as_ref(), |_| true).await
}
