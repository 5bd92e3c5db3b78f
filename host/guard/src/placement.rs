//! Where a pod may run, and ahead of whom.

use podferry_model::Json;
use serde_json::Value;

use super::references::allowed;
use super::settings::listed;
use super::{Field, Remedy, Report, Rules, selector};

/// Taints that keep workloads off a node on any cluster: its role, or that it is not yet or no longer in service.
const RESERVED_TAINTS: &[&str] = &[
    "node-role.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "node.kubernetes.io/out-of-service",
    "node.cilium.io/agent-not-ready",
    "karpenter.sh/*",
    "ToBeDeletedByClusterAutoscaler",
];

impl super::Settings {
    /// Those of a pod's tolerations that an admin's policy may write without an `allow`, by their keys.
    pub fn taints_open_to_policies(&self, pod: &Value) -> Vec<String> {
        let keys = pod["spec"]["tolerations"].items().iter().map(|toleration| toleration["key"].text());
        let is_one_key = |key: &&str| !key.is_empty() && !key.ends_with('*');
        let is_open = |key: &&str| !listed(RESERVED_TAINTS, key) && !listed(&self.host_taints, key);
        keys.filter(is_one_key).filter(is_open).map(str::to_owned).collect()
    }
}

pub(super) fn check(rules: &Rules, spec: &Field) {
    let node = spec.get("nodeName");
    if node.text().is_some() {
        node.refuse("would go round the host's scheduler", Remedy::None);
    }
    let scheduler = spec.get("schedulerName");
    if scheduler.text() != Some("default-scheduler") {
        allowed(&scheduler, &rules.allow.scheduler_names, "schedulerNames");
    }
    allowed(&spec.get("runtimeClassName"), &rules.allow.runtime_classes, "runtimeClasses");
    priority(rules, &spec.get("priority"));
    node_selector(rules, spec);
    spec.select("tolerations[]").iter().for_each(|item| toleration(rules, item));
    for affinity in [spec.get("affinity.podAffinity"), spec.get("affinity.podAntiAffinity")] {
        let required = affinity.select("requiredDuringSchedulingIgnoredDuringExecution[]");
        let preferred = affinity.select("preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm");
        required.iter().chain(&preferred).for_each(|term| affinity_term(rules, term));
    }
    for spread in spec.select("topologySpreadConstraints[].labelSelector") {
        selector::within_namespace(rules, &spread);
    }
}

pub(super) fn priority_class(rules: &Rules, class: &Field) {
    priority(rules, &class.get("value"));
    let default = class.get("globalDefault");
    if default.flag() == Some(true) {
        default.refuse("would apply to every pod of the host", Remedy::None);
    }
}

fn priority(rules: &Rules, field: &Field) {
    let limit = rules.scope.settings.max_priority;
    if let Some(value) = field.number().filter(|value| *value > limit.into()) {
        field.refuse(format!("{value} is above the tenant's limit of {limit}"), Remedy::Setting("maxPriority"));
    }
}

fn affinity_term(rules: &Rules, term: &Field) {
    selector::within_tenant(rules, &term.get("labelSelector"));
    for field in term.select("namespaces[]").iter().chain(&term.select("namespaceSelector")) {
        field.refuse("reaches other namespaces of the host", Remedy::None);
    }
}

fn toleration(rules: &Rules, toleration: &Field) {
    let meaning = meaning_of(toleration);
    let [key, ..] = meaning;
    if listed(&rules.allow.tolerations, key) {
        return;
    }
    let unused = Report::default();
    if !rules.scope.enforced_tolerations.iter().any(|enforced| meaning_of(&Field::root(enforced, &unused)) == meaning) {
        let what = if key.is_empty() { "every taint of the host".into() } else { format!("the host's taint {key:?}") };
        toleration.refuse(format!("tolerates {what}"), Remedy::Allow("tolerations"));
    }
}

fn meaning_of<'a>(toleration: &Field<'a>) -> [&'a str; 4] {
    [("key", ""), ("operator", "Equal"), ("value", ""), ("effect", "")]
        .map(|(key, default)| toleration.get(key).text().unwrap_or(default))
}

/// Each enforced requirement must follow from the pod's `nodeSelector`, or from every one of its affinity terms:
/// the terms are alternatives, so one without it is a way out.
fn node_selector(rules: &Rules, spec: &Field) {
    let labels = spec.get("nodeSelector");
    let terms = spec.select("affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[]");
    let unused = Report::default();
    let read = |enforced: &'_ Value| Requirement::read(&Field::root(enforced, &unused));
    for enforced in rules.scope.node_selector.iter().map(read) {
        let label = labels.key(&enforced.key);
        if label.is_set() && enforced.admits(label.text().unwrap_or_default()) {
            continue;
        }
        let problem = format!("lacks the enforced requirement on the node label {:?}", enforced.key);
        if terms.is_empty() {
            labels.refuse(&problem, Remedy::None);
        }
        for term in &terms {
            let own: Vec<_> = term.select("matchExpressions[]").iter().map(Requirement::read).collect();
            let matches_no_node = own.is_empty() && term.select("matchFields[]").is_empty();
            if !matches_no_node && !own.iter().any(|requirement| requirement.implies(&enforced)) {
                term.refuse(&problem, Remedy::None);
            }
        }
    }
}

#[derive(PartialEq)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Requirement {
    fn read(field: &Field) -> Self {
        let [key, operator] = ["key", "operator"].map(|key| field.get(key).text().unwrap_or_default().to_owned());
        let mut values: Vec<_> = field.get("values").texts().into_iter().map(String::from).collect();
        values.sort();
        Self { key, operator, values }
    }

    /// Whether a node meets this when it has the label with this value.
    fn admits(&self, value: &str) -> bool {
        let is_listed = self.values.iter().any(|listed| listed == value);
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            operator => operator == "Exists",
        }
    }

    fn implies(&self, other: &Self) -> bool {
        let narrows = self.operator == "In" && self.values.iter().all(|value| other.admits(value));
        self == other || (self.key == other.key && narrows)
    }
}
