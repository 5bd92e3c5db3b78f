//! The objects of the metrics API, made of a summary's entries.

use podferry_model::Json;
use serde_json::{Value, json};

use super::API_VERSION;
use super::query::Resource;

/// About how long a kubelet averages CPU use over.
const WINDOW: &str = "10s";

pub fn discovery() -> Value {
    let resources = [(Resource::Nodes, false), (Resource::Pods, true)].map(|(resource, namespaced)| {
        json!({
            "name": resource.plural(), "singularName": "", "kind": resource.kind(),
            "namespaced": namespaced, "verbs": ["get", "list"],
        })
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources})
}

/// None until every container has been measured: an autoscaler would take a missing figure for an idle container.
pub fn pod_metrics(pod: &Value, stats: &Value) -> Option<Value> {
    let has_ended = |name: &str| {
        let lists = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
        lists.iter().filter_map(|list| pod["status"][list].find("name", name)).any(|s| s["state"]["running"].is_null())
    };
    let running: Vec<_> = stats["containers"].items().iter().filter(|stats| !has_ended(stats["name"].text())).collect();
    let mut metrics = metrics(Resource::Pods, pod, running.first()?);
    let container = |stats: &&Value| Some(json!({"name": stats["name"], "usage": usage(stats)?}));
    metrics["containers"] = running.iter().map(container).collect::<Option<_>>()?;
    metrics["metadata"]["namespace"] = json!(pod.namespace());
    Some(metrics)
}

pub fn node_metrics(node: &Value, stats: &Value) -> Option<Value> {
    let mut metrics = metrics(Resource::Nodes, node, stats);
    metrics["usage"] = usage(stats)?;
    Some(metrics)
}

fn metrics(resource: Resource, object: &Value, stats: &Value) -> Value {
    let (time, labels) = (&stats["cpu"]["time"], &object["metadata"]["labels"]);
    json!({
        "apiVersion": API_VERSION, "kind": resource.kind(), "timestamp": time, "window": WINDOW,
        "metadata": {"name": object.name(), "labels": labels, "creationTimestamp": time},
    })
}

fn usage(stats: &Value) -> Option<Value> {
    let (cpu, memory) = (stats["cpu"]["usageNanoCores"].as_u64()?, stats["memory"]["workingSetBytes"].as_u64()?);
    Some(json!({"cpu": format!("{cpu}n"), "memory": format!("{}Ki", memory.div_ceil(1024))}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_has_metrics_once_all_its_running_containers_are_measured() {
        let measured = json!({"name": "a", "cpu": {"usageNanoCores": 5}, "memory": {"workingSetBytes": 2048}});
        let stats = json!({"containers": [measured, {"name": "b"}]});
        let pod = |state: &str| json!({"status": {"containerStatuses": [{"name": "b", "state": {state: {}}}]}});
        assert_eq!(pod_metrics(&pod("running"), &stats), None);
        let containers = json!([{"name": "a", "usage": {"cpu": "5n", "memory": "2Ki"}}]);
        assert_eq!(pod_metrics(&pod("terminated"), &stats).unwrap()["containers"], containers);
    }
}
