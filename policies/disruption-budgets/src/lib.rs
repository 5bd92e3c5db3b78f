//! Syncs PodDisruptionBudgets, so that draining a host node honours them.

use podferry_sdk::selector::{self, Scope};
use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Side, Stop, Value, kind, manifest};

struct DisruptionBudgets;
podferry_sdk::export!(DisruptionBudgets);

impl Policy for DisruptionBudgets {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("disruption-budgets")
            .to_host([kind::POD_DISRUPTION_BUDGET])
            .reads(Side::Tenant, [kind::POD_DISRUPTION_BUDGET])
    }

    fn to_host(request: &Request, budget: &mut Value) -> Outcome {
        if let Some(pods) = budget.at_mut("spec.selector") {
            selector::narrow(pods, request.facts().tenant_name(), Scope::Namespace(request.namespace()));
        }
        // These forms count from the replicas of a pod's owner, and copies have no owner.
        if budget.remove("spec.maxUnavailable").is_some() || budget.at("spec.minAvailable").is_string() {
            budget.set("spec.minAvailable", desired_healthy(request)?);
        }
        Ok(())
    }
}

/// How many pods the tenant's own controller wants kept.
///
/// The original has this status too, but only a recorded read has the budget translated again when it changes.
fn desired_healthy(request: &Request) -> Outcome<i64> {
    let budget = request.get(Side::Tenant, request.sibling(request.kind(), request.name())).unwrap_or_default();
    let is_current = budget.at("status.observedGeneration").as_i64() >= budget.at("metadata.generation").as_i64();
    let count = budget.at("status.desiredHealthy").as_i64().filter(|_| is_current);
    count.ok_or_else(|| Stop::wait("the cluster has not yet counted the pods that this budget needs"))
}

#[cfg(test)]
mod tests {
    use podferry_sdk::testing::{FakeHost, Run, object};
    use podferry_sdk::{json, marker};

    use super::*;

    fn translate(spec: Value, observed_generation: Value) -> Run {
        let status = json!({"observedGeneration": observed_generation, "desiredHealthy": 4});
        let body = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        let budget = object(kind::POD_DISRUPTION_BUDGET, body);
        FakeHost::new().object(Side::Tenant, budget.clone()).to_host::<DisruptionBudgets>(budget)
    }

    #[test]
    fn an_empty_selector_means_the_tenant_namespace_and_an_absent_one_nothing() {
        let copy = translate(json!({"selector": {}}), Value::Null).passed();
        assert_eq!(copy.at("spec.selector.matchLabels"), &json!({marker::TENANT: "blue", marker::NAMESPACE: "shop"}));
        assert!(!translate(json!({}), Value::Null).changed);
    }

    #[test]
    fn a_plain_minimum_goes_down_at_once() {
        assert_eq!(translate(json!({"minAvailable": 1}), Value::Null).passed()["spec"], json!({"minAvailable": 1}));
    }

    #[test]
    fn relative_budgets_become_the_tenants_count() {
        for spec in [json!({"maxUnavailable": 0}), json!({"maxUnavailable": "20%"}), json!({"minAvailable": "80%"})] {
            assert_eq!(translate(spec, json!(2)).passed()["spec"], json!({"minAvailable": 4}));
        }
    }

    #[test]
    fn a_relative_budget_waits_for_a_current_count() {
        for observed in [Value::Null, json!(1)] {
            assert!(matches!(translate(json!({"maxUnavailable": 1}), observed).outcome, Err(Stop::Wait(_))));
        }
    }
}
