//! Label selectors must not reach past the tenant.

use podferry_sdk::marker::{NAMESPACE, TENANT};

use super::{Field, Remedy, Rules};

/// A label selector must keep to the tenant's pods. An absent one selects nothing, and passes.
pub(super) fn within_tenant(rules: &Rules, selector: &Field) {
    if selector.is_set() {
        demand(selector, TENANT, rules.scope.tenant, requires);
    }
}

/// As [`within_tenant`], and also to the object's own namespace there.
pub(super) fn within_namespace(rules: &Rules, selector: &Field) {
    if selector.is_set() {
        demand_both(rules, selector, requires);
    }
}

/// As [`within_namespace`], for a Service's plain map, which selects nothing when it is empty.
pub(super) fn labels_within_namespace(rules: &Rules, labels: &Field) {
    if !labels.entries().is_empty() {
        demand_both(rules, labels, has_label);
    }
}

type Test = fn(&Field, &str, &str) -> bool;

fn demand_both(rules: &Rules, selector: &Field, test: Test) {
    demand(selector, TENANT, rules.scope.tenant, test);
    if let Some(namespace) = rules.scope.namespace {
        demand(selector, NAMESPACE, namespace, test);
    }
}

fn demand(selector: &Field, key: &str, value: &str, test: Test) {
    if !test(selector, key, value) {
        selector.refuse(format!("selects pods without {key}={value}"), Remedy::None);
    }
}

fn has_label(labels: &Field, key: &str, value: &str) -> bool {
    labels.key(key).text() == Some(value)
}

fn requires(selector: &Field, key: &str, value: &str) -> bool {
    let by_label = has_label(&selector.get("matchLabels"), key, value);
    let by_expression = selector.select("matchExpressions[]").iter().any(|expression| {
        expression.get("key").text() == Some(key)
            && expression.get("operator").text() == Some("In")
            && expression.get("values").texts() == [value]
    });
    by_label || by_expression
}
