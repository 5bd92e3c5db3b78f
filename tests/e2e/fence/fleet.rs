//! The fence round a host namespace of a fleet.

use serde_json::json;

use super::{api_server, expect, pod_in, put_up_fence, start_pod};
use crate::harness::*;

// One story: what was open at first must close.
#[test]
fn in_a_fleet_a_tenant_reaches_only_its_own_pods_and_the_api_server_that_proves_to_be_its_own() {
    let tenant = Tenant::start("fence-fleet");
    put_up_fence(&tenant, &["--set=fleet.enabled=true", &format!("--set=fleet.hostNamespaces={{{}}}", tenant.name)]);
    let _podferry = tenant.podferry(json!({}));
    ["web", "site"].iter().for_each(|name| start_pod(&tenant, name, json!({})));
    let others = [("red", pod_in(&tenant.name, json!({"podferry.io/tenant": "red"})))];
    let (api, port) = api_server(&tenant);
    let allowed = [("web", "site", 9, true), ("web", &api, port, true), (&api, "web", 8443, true)];
    expect(&tenant, &others, &allowed);
    expect(&tenant, &others, &[("web", "red", 9, false), ("red", "web", 9, false), ("web", &api, 6443, false)]);

    step("another server that the tenant publishes as its own is not opened");
    tenant.patch("endpointslice/kubernetes", &json!({"ports": [{"name": "https", "port": 6443}]}));
    expect(&tenant, &others, &[("web", &api, port, false), ("web", &api, 6443, false)]);
}
