//! One round of the controllers of both clusters.

use super::objects::*;
use crate::tests::harness::*;

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

pub fn run(world: &World, resource: &str) {
    match resource {
        PODS => kubelet(&world.host),
        CLAIMS => {
            provisioner(&world.host);
            volume_binder(&world.tenant);
            claim_protection(&world.tenant);
        }
        ROUTES => gateway(&world.host),
        _ => {}
    }
}

fn kubelet(host: &Cluster) {
    for pod in all(host, PODS) {
        if pod.is_terminating() {
            host.remove(&path(PODS, &pod));
        } else if !has_started(&pod) {
            host.start_pod(&path(PODS, &pod));
        }
    }
}

fn provisioner(host: &Cluster) {
    for claim in all(host, CLAIMS).iter().filter(|claim| !is_bound(claim)) {
        host.provision(&path(CLAIMS, claim));
    }
}

fn gateway(host: &Cluster) {
    for route in all(host, ROUTES) {
        let message = format!("port {}", route.pointer(ROUTE_PORT).unwrap());
        let conditions = json!([{"type": "Accepted", "status": "True", "message": message}]);
        let status = json!({"parents": [{"parentRef": route["spec"]["parentRefs"][0], "conditions": conditions}]});
        if route["status"] != status {
            host.set_status(&path(ROUTES, &route), status);
        }
    }
}

/// Completes the bindings that a volume's `claimRef` asks for, and keeps its phase.
fn volume_binder(tenant: &Cluster) {
    for volume in all(tenant, VOLUMES) {
        let reference = &volume["spec"]["claimRef"];
        let claim = all(tenant, CLAIMS).into_iter().find(|claim| reference["uid"] == claim.uid());
        let phase = match claim {
            _ if reference.is_null() => "Available",
            Some(claim) if claim["spec"]["volumeName"].as_str().is_none_or(|name| name == volume.name()) => {
                bind(tenant, &claim, &volume);
                "Bound"
            }
            _ => "Released",
        };
        if volume["status"]["phase"] != phase {
            tenant.set_status(&path(VOLUMES, &volume), json!({"phase": phase}));
        }
    }
}

fn bind(tenant: &Cluster, claim: &Value, volume: &Value) {
    if claim.annotation(BIND_COMPLETED).is_none() {
        let patch =
            json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume.name()}});
        tenant.patch(&path(CLAIMS, claim), patch);
    }
    if !is_bound(claim) {
        tenant.set_status(&path(CLAIMS, claim), json!({"phase": "Bound", "capacity": volume["spec"]["capacity"]}));
    }
}

/// Lets a deleted claim go once no pod on a node mounts it.
fn claim_protection(tenant: &Cluster) {
    for claim in all(tenant, CLAIMS) {
        if claim.is_terminating() && has_finalizer(&claim, PROTECTION_FINALIZER) && !is_in_use(tenant, &claim) {
            let held = claim["metadata"]["finalizers"].items();
            let others: Vec<_> = held.iter().filter(|finalizer| *finalizer != PROTECTION_FINALIZER).collect();
            tenant.patch(&path(CLAIMS, &claim), json!({"metadata": {"finalizers": others}}));
        }
    }
}

pub fn is_in_use(tenant: &Cluster, claim: &Value) -> bool {
    all(tenant, PODS).iter().any(|pod| pod["spec"]["nodeName"].is_string() && mounts(pod, CLAIMS, claim))
}
