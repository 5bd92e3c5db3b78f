//! Syncs the EndpointSlices of Services without a selector. For the others, the host makes its own.
//!
//! Hand-written Endpoints arrive this way too, as the tenant's control plane mirrors them to slices.

use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Side, Stop, Value, kind, manifest};

const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// The host's controllers delete a slice that bears their name and that they did not make.
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

struct EndpointSlices;
podferry_sdk::export!(EndpointSlices);

impl Policy for EndpointSlices {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("endpoint-slices").to_host([kind::ENDPOINT_SLICE]).reads(Side::Tenant, [kind::SERVICE])
    }

    fn to_host(request: &Request, slice: &mut Value) -> Outcome {
        let name = slice.label(SERVICE_NAME).ok_or_else(|| Stop::skip("the slice belongs to no Service"))?;
        if (request.namespace(), name) == ("default", "kubernetes") {
            return Err(Stop::skip("the API server's own Service has no copy on the host"));
        }
        let target = request.sibling(kind::SERVICE, name);
        let service =
            request.get(Side::Tenant, target).ok_or_else(|| Stop::skip(format!("no Service is named {name}")))?;
        if service.entries("spec.selector").next().is_some() {
            return Err(Stop::skip("the host finds the endpoints of a Service that has a selector"));
        }

        let host_service = request.host_name(target);
        slice.set_label(SERVICE_NAME, &host_service);
        slice.set_label(MANAGED_BY, "podferry.io");
        for endpoint in slice.select_mut("endpoints[]") {
            translate_target(request, endpoint);
            if request.facts().virtual_node().is_some() {
                endpoint.remove("nodeName");
                endpoint.remove("hints.forNodes");
            }
        }
        Ok(())
    }
}

/// A target is only a note on where an address came from, so one that cannot be named on the host is dropped.
fn translate_target(request: &Request, endpoint: &mut Value) {
    let Some(mut target) = endpoint.remove("targetRef") else { return };
    if target["kind"] == "Pod" && target.text("namespace").is_none_or(|namespace| namespace == request.namespace()) {
        request.rename(&mut target, "name", kind::POD);
        target.set("namespace", request.facts().host_namespace());
        target.remove("uid");
        target.remove("resourceVersion");
        endpoint.set("targetRef", target);
    }
}

#[cfg(test)]
mod tests {
    use podferry_sdk::json;
    use podferry_sdk::testing::{FakeHost, object};

    use super::*;

    fn with_service(spec: Value) -> FakeHost {
        FakeHost::new().object(Side::Tenant, object(kind::SERVICE, json!({"spec": spec})))
    }

    fn slice(endpoints: Value) -> Value {
        let labels = json!({SERVICE_NAME: "web", MANAGED_BY: "endpointslicemirroring-controller.k8s.io"});
        object(kind::ENDPOINT_SLICE, json!({"metadata": {"labels": labels}, "endpoints": endpoints}))
    }

    fn is_skipped(host: &FakeHost, slice: Value) -> bool {
        matches!(host.to_host::<EndpointSlices>(slice).outcome, Err(Stop::Skip(_)))
    }

    #[test]
    fn a_slice_joins_the_copy_of_its_service_and_is_managed_by_podferry() {
        let copy = with_service(json!({})).to_host::<EndpointSlices>(slice(json!([]))).passed();
        assert_eq!(copy.at("metadata.labels"), &json!({SERVICE_NAME: "web-shop-host", MANAGED_BY: "podferry.io"}));
    }

    #[test]
    fn a_slice_goes_down_only_for_a_service_without_a_selector() {
        assert!(is_skipped(&with_service(json!({"selector": {"app": "web"}})), slice(json!([]))));
        assert!(is_skipped(&FakeHost::new(), slice(json!([]))));
        assert!(is_skipped(&with_service(json!({})), object(kind::ENDPOINT_SLICE, json!({}))));
    }

    #[test]
    fn the_api_servers_slice_is_skipped() {
        let metadata = json!({"namespace": "default", "name": "kubernetes", "labels": {SERVICE_NAME: "kubernetes"}});
        let host = FakeHost::new().object(Side::Tenant, object(kind::SERVICE, json!({"metadata": metadata})));
        assert!(is_skipped(&host, object(kind::ENDPOINT_SLICE, json!({"metadata": metadata}))));
    }

    #[test]
    fn endpoints_name_nothing_that_only_the_tenant_has() {
        let endpoints = json!([
            {"nodeName": "podferry", "targetRef": {"kind": "Pod", "namespace": "shop", "name": "p", "uid": "uid-2"}},
            {"targetRef": {"kind": "Pod", "namespace": "other", "name": "p"}},
            {"targetRef": {"kind": "Node", "name": "n"}},
        ]);
        let copy = with_service(json!({})).to_host::<EndpointSlices>(slice(endpoints)).passed();
        let target = json!({"kind": "Pod", "namespace": "tenant-blue", "name": "p-shop-host"});
        assert_eq!(copy["endpoints"], json!([{"targetRef": target}, {}, {}]));
    }
}
