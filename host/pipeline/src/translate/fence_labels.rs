//! The labels by which a network fence tells the tenant's pods apart.
//!
//! NetworkPolicies add up. So the fence allows nothing to a pod in a direction that its tenant's own policies govern,
//! or their refusals would be void.

use podferry_model::{Json, kind};
use podferry_sdk::selector;
use serde_json::{Value, json};

use super::Pipeline;

/// On a pod that runs as another account of the host than the tenant's.
const MAPPED_IDENTITY: &str = "podferry.io/mapped-identity";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Ingress,
    Egress,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    /// As in `policyTypes`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::Egress => "Egress",
        }
    }

    /// The field of a policy's spec that lists rules, and the field of a rule that lists peers.
    pub fn fields(self) -> (&'static str, &'static str) {
        match self {
            Self::Ingress => ("ingress", "from"),
            Self::Egress => ("egress", "to"),
        }
    }

    /// On a pod that a policy of its tenant governs in this direction.
    pub fn label(self) -> &'static str {
        match self {
            Self::Ingress => "podferry.io/isolated-ingress",
            Self::Egress => "podferry.io/isolated-egress",
        }
    }

    pub fn is_governed_by(self, policy: &Value) -> bool {
        match policy["spec"]["policyTypes"].items() {
            [] => self == Self::Ingress || !policy["spec"]["egress"].items().is_empty(),
            types => types.iter().any(|listed| listed == self.name()),
        }
    }
}

/// The merge patch for the labels of `copy`, given the NetworkPolicies in the tenant namespace of `pod`.
pub fn patch(pipeline: &Pipeline, policies: &[Value], pod: &Value, copy: &Value) -> Option<Value> {
    let Pipeline { names, settings, .. } = pipeline;
    if names.scheme.keeps_labels() {
        return None;
    }
    let selects = |policy: &&Value| {
        let pods = &policy["spec"]["podSelector"];
        settings.sync.selects(&kind::NETWORK_POLICY, policy) && (pods.is_null() || selector::matches(pods, pod))
    };
    let selecting: Vec<_> = policies.iter().filter(selects).collect();
    let is_isolated = |direction: Direction| selecting.iter().any(|policy| direction.is_governed_by(policy));
    let is_mapped = !["", "default", &settings.service_account].contains(&copy["spec"]["serviceAccountName"].text());

    let isolation = Direction::BOTH.map(|direction| (direction.label(), is_isolated(direction)));
    let wanted = isolation.into_iter().chain([(MAPPED_IDENTITY, is_mapped)]);
    let changed = wanted.filter(|(label, is_wanted)| copy.label(label).is_some() != *is_wanted);
    let labels: Value = changed.map(|(label, is_wanted)| (label, is_wanted.then_some("true"))).collect();
    (labels != json!({})).then(|| json!({"metadata": {"labels": labels}}))
}
