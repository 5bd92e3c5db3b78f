//! The objects of a history, as the servers hold them.

use std::sync::Arc;

use podferry_model::markers;

use crate::tests::harness::*;

pub const PODS: &str = "pods";
pub const SERVICES: &str = "services";
pub const CLAIMS: &str = "persistentvolumeclaims";
pub const VOLUMES: &str = "persistentvolumes";
pub const CONFIG_MAPS: &str = "configmaps";
pub const SECRETS: &str = "secrets";
/// A custom kind.
pub const ROUTES: &str = "httproutes";
/// The resources that have copies on the host.
pub const COPIED: [&str; 6] = [PODS, SERVICES, CLAIMS, CONFIG_MAPS, SECRETS, ROUTES];

/// The storage classes. Each is named after its reclaim policy.
pub const DELETING: &str = "delete";
pub const RETAINING: &str = "retain";
/// A claim with this label is not selected for syncing.
pub const LOCAL: &str = "local";
/// On a host object that podferry did not make.
pub const FOREIGN: &str = "example.com/foreign";
pub const ROUTE_PORT: &str = "/spec/rules/0/backendRefs/0/port";
pub const PODFERRY_FINALIZER: &str = "podferry.io/host-claim";
pub const PROTECTION_FINALIZER: &str = "kubernetes.io/pvc-protection";

pub fn route_definition() -> Value {
    let names = json!({"kind": "HTTPRoute", "plural": ROUTES});
    let name = format!("{ROUTES}.gateway.networking.k8s.io");
    merged(
        widgets(),
        json!({"metadata": {"name": name}, "spec": {"group": "gateway.networking.k8s.io", "names": names}}),
    )
}

pub fn route(name: &str, port: u16) -> Value {
    let rules = json!([{"backendRefs": [{"name": name, "port": port}]}]);
    let spec = json!({"hostnames": ["blue.test"], "parentRefs": [{"name": "public"}], "rules": rules});
    object("HTTPRoute", name, json!({"spec": spec}))
}

pub fn is_synced(resource: &str) -> bool {
    COPIED.contains(&resource) || resource == VOLUMES
}

/// All but those that a tenant has from the start, their copies, and the host's foreign objects.
pub fn all(cluster: &Cluster, resource: &str) -> Vec<Arc<Value>> {
    let mut objects = cluster.server.objects(resource);
    objects.retain(|object| !is_furniture(object) && !is_foreign(object));
    objects
}

fn is_furniture(object: &Value) -> bool {
    let name = object.annotation(markers::NAME).unwrap_or(object.name());
    let namespace = object.label(markers::NAMESPACE).unwrap_or(object.namespace());
    name == "kubernetes" || namespace == "kube-system"
}

pub fn find(cluster: &Cluster, resource: &str, name: &str) -> Option<Arc<Value>> {
    all(cluster, resource).into_iter().find(|object| object.name() == name)
}

/// Such as `pods/web`.
pub fn path(resource: &str, object: &Value) -> String {
    format!("{resource}/{}", object.name())
}

pub fn is_foreign(object: &Value) -> bool {
    object.label(FOREIGN).is_some()
}

/// The UID of the tenant object that a host object exists for.
pub fn owner_uid(object: &Value) -> Option<&str> {
    object.annotation(markers::UID)
}

pub fn is_companion(object: &Value) -> bool {
    object.annotation(markers::OWNER_KIND).is_some()
}

pub fn copy_of(host: &Cluster, resource: &str, original: &Value) -> Option<Arc<Value>> {
    all(host, resource).into_iter().find(|copy| owner_uid(copy) == Some(original.uid()) && !is_companion(copy))
}

pub fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    object["metadata"]["finalizers"].items().iter().any(|held| held == finalizer)
}

pub fn has_started(pod: &Value) -> bool {
    !pod["status"]["startTime"].is_null()
}

pub fn readiness(pod: &Value) -> Option<&str> {
    pod["status"]["conditions"].find("type", "Ready")?["status"].as_str()
}

/// Whether a tenant's volume stands for the volume of a host claim.
pub fn stands_for(volume: &Value, copy: &Value) -> bool {
    volume.annotation("podferry.io/host-volume").is_some_and(|name| copy["spec"]["volumeName"] == name)
}

pub fn says_delete(volume: &Value) -> bool {
    volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
}

/// The names of the claims, ConfigMaps or Secrets that a pod mounts.
pub fn mounted<'a>(pod: &'a Value, resource: &str) -> impl Iterator<Item = &'a str> {
    let (source, field) = match resource {
        CLAIMS => ("persistentVolumeClaim", "claimName"),
        CONFIG_MAPS => ("configMap", "name"),
        SECRETS => ("secret", "secretName"),
        _ => unreachable!("no pod mounts {resource}"),
    };
    pod["spec"]["volumes"].items().iter().filter_map(move |volume| volume[source][field].as_str())
}

pub fn mounts(pod: &Value, resource: &str, object: &Value) -> bool {
    mounted(pod, resource).any(|name| name == object.name())
}
