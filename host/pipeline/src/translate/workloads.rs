//! Kinds that make pods from a template.

use podferry_model::{Json, Key, Kind, kind};
use serde_json::{Value, json};

/// Each kind with its plural and the place of its pod template.
pub const WORKLOADS: &[(&str, &str, &str)] = &[
    ("apps/v1/Deployment", "deployments", "/spec/template"),
    ("apps/v1/StatefulSet", "statefulsets", "/spec/template"),
    ("apps/v1/DaemonSet", "daemonsets", "/spec/template"),
    ("apps/v1/ReplicaSet", "replicasets", "/spec/template"),
    ("batch/v1/Job", "jobs", "/spec/template"),
    ("batch/v1/CronJob", "cronjobs", "/spec/jobTemplate/spec/template"),
    ("v1/ReplicationController", "replicationcontrollers", "/spec/template"),
];

/// One pod of a workload, named after it. None for any other kind.
pub fn pod_of(kind: &Kind, workload: &Value) -> Option<Value> {
    let (.., template) = WORKLOADS.iter().find(|(listed, ..)| *listed == kind.as_str())?;
    let mut pod = workload.pointer(template).cloned().unwrap_or_default();
    let is_stateful = kind.name() == "StatefulSet";
    let name = if is_stateful { format!("{}-0", workload.name()) } else { workload.name().to_owned() };
    Key::new(&kind::POD, workload.namespace(), &name).write_to(&mut pod);
    if is_stateful {
        add_identity(&mut pod, &name, &workload["spec"]);
    }
    Some(pod)
}

/// What the StatefulSet controller adds to its template.
fn add_identity(pod: &mut Value, name: &str, set: &Value) {
    pod.set(&["spec", "hostname"], name);
    if let Some(service) = set["serviceName"].as_str() {
        pod.set(&["spec", "subdomain"], service);
    }
    let mut volumes = pod["spec"]["volumes"].items().to_vec();
    for claim in set["volumeClaimTemplates"].items().iter().map(Json::name) {
        volumes.retain(|volume| volume["name"] != claim);
        volumes.push(json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}}));
    }
    if !volumes.is_empty() {
        pod.set(&["spec", "volumes"], volumes);
    }
}
