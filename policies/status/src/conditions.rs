//! Decides, for each type of condition, whether the tenant's or the host's is shown.

use podferry_sdk::{Json, Value, json};

const CONDITIONS: &str = "status.conditions";

/// The conditions that only a kubelet writes, and so come and go with the host's.
const KUBELETS: [&str; 7] = [
    "AllContainersRestarting",
    "ContainersReady",
    "Initialized",
    "PodReadyToStartContainers",
    "PodResizeInProgress",
    "PodResizePending",
    "Ready",
];

/// Conditions keep their place and new ones go last, so that merging the same status again changes nothing.
pub fn merge(pod: &mut Value, copy: &Value) {
    let mut types = Vec::new();
    for condition in pod.items(CONDITIONS).iter().chain(copy.items(CONDITIONS)) {
        types.extend(condition.text("type").filter(|name| !types.contains(name)));
    }
    let merged: Vec<_> = types.into_iter().filter_map(|name| choose(name, pod, copy)).collect();
    pod.remove(CONDITIONS);
    pod.append(CONDITIONS, merged);
}

fn choose(name: &str, pod: &Value, copy: &Value) -> Option<Value> {
    let (tenant, host) = (find(pod, name), find(copy, name));
    match name {
        "Ready" if is_true(host) => closed_gate(pod).map(|gate| not_ready(pod, copy, gate)).or_else(|| host.cloned()),
        "PodScheduled" if is_true(host) => {
            // The host may run a pod before the tenant's is bound, and binding is what sets this.
            let is_bound = pod.text("spec.nodeName").is_some();
            if is_bound && !is_true(tenant) { host } else { tenant }.cloned()
        }
        // The host says why it cannot schedule the pod, or that it is evicting it. The tenant can do so too.
        "PodScheduled" | "DisruptionTarget" => host.or(tenant).cloned(),
        _ if KUBELETS.contains(&name) => host.cloned(),
        _ => tenant.cloned(),
    }
}

/// A readiness gate that is not open in the tenant. The host hears of that a moment later.
fn closed_gate(pod: &Value) -> Option<&str> {
    let mut gates = pod.items("spec.readinessGates").iter().filter_map(|gate| gate.text("conditionType"));
    gates.find(|gate| !is_true(find(pod, gate)))
}

fn not_ready(pod: &Value, copy: &Value, gate: &str) -> Value {
    let shown = find(pod, "Ready");
    if let Some(shown) = shown.filter(|shown| shown["status"] == "False") {
        return shown.clone();
    }
    let message = format!("the readiness gate {gate} is not open");
    let mut ready = json!({"type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady", "message": message});
    // A policy has no clock, but whatever closed the gate had one.
    if let Some(cause) = find(pod, gate).or(find(copy, "Ready")) {
        ready.copy_from(cause, "lastTransitionTime");
    }
    ready
}

fn find<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    pod.items(CONDITIONS).iter().find(|condition| condition["type"] == name)
}

fn is_true(condition: Option<&Value>) -> bool {
    condition.is_some_and(|condition| condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::merged;

    /// Merges conditions that are written as `Type=Status`.
    fn conditions(spec: Value, tenant: &[&str], host: &[&str]) -> Vec<String> {
        let status = |conditions: &[&str]| {
            let parts = conditions.iter().filter_map(|text| text.split_once('='));
            json!({"conditions": Vec::from_iter(parts.map(|(name, status)| json!({"type": name, "status": status})))})
        };
        let show = |it: &Value| format!("{}={}", it.text("type").unwrap(), it.text("status").unwrap());
        merged(spec, status(tenant), status(host)).items("conditions").iter().map(show).collect()
    }

    #[test]
    fn the_kubelets_conditions_follow_the_host_and_keep_their_order() {
        let tenant = ["Ready=False", "PodResizePending=True", "Initialized=True"];
        let merged = conditions(json!({}), &tenant, &["ContainersReady=True", "Initialized=True", "Ready=True"]);
        assert_eq!(merged, ["Ready=True", "Initialized=True", "ContainersReady=True"]);
    }

    #[test]
    fn the_tenants_conditions_survive_and_the_hosts_own_are_hidden() {
        let tenant = ["example.com/lb=True", "DisruptionTarget=True"];
        assert_eq!(conditions(json!({}), &tenant, &["example.com/lb=False", "host.example/mesh=True"]), tenant);
    }

    #[test]
    fn a_disruption_on_the_host_is_shown() {
        assert_eq!(conditions(json!({}), &[], &["DisruptionTarget=True"]), ["DisruptionTarget=True"]);
    }

    #[test]
    fn a_pod_is_not_ready_until_its_gates_are_open_in_the_tenant() {
        let spec = || json!({"readinessGates": [{"conditionType": "lb"}]});
        assert_eq!(conditions(spec(), &[], &["Ready=True"]), ["Ready=False"]);
        assert_eq!(conditions(spec(), &["lb=False", "Ready=True"], &["Ready=True"]), ["lb=False", "Ready=False"]);
        assert_eq!(conditions(spec(), &["lb=True", "Ready=False"], &["Ready=True"]), ["lb=True", "Ready=True"]);
    }

    #[test]
    fn a_bound_pod_is_scheduled_unless_the_host_says_why_not() {
        let bound = || json!({"nodeName": "podferry"});
        assert_eq!(conditions(bound(), &["PodScheduled=True"], &[]), ["PodScheduled=True"]);
        assert_eq!(conditions(bound(), &["PodScheduled=True"], &["PodScheduled=False"]), ["PodScheduled=False"]);
        assert_eq!(conditions(bound(), &["PodScheduled=False"], &["PodScheduled=True"]), ["PodScheduled=True"]);
        assert_eq!(conditions(bound(), &[], &["PodScheduled=True"]), ["PodScheduled=True"]);
    }

    #[test]
    fn an_unbound_pod_is_not_scheduled_even_if_its_copy_is() {
        assert!(conditions(json!({}), &[], &["PodScheduled=True"]).is_empty());
    }
}
