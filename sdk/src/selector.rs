//! Label selectors: testing them, and keeping them to the pods that the tenant meant.
//!
//! On the host, the pods of all of a tenant's namespaces, and perhaps of other tenants, share one namespace. A
//! selector that went there unchanged would match them all.

use crate::{Json, Value, json, marker};

/// The tenant namespaces that a selector is meant for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scope<'a> {
    /// All of them.
    Tenant,
    /// This one.
    Namespace(&'a str),
    /// These, of which there must be at least one.
    Namespaces(&'a [&'a str]),
    /// Those whose labels match this selector. It relies on the `metadata` policy, which puts them on pods.
    Matching(&'a Value),
}

/// Narrows a label selector to the pods of one tenant in `scope`. Null, which selects nothing, stays null.
///
/// ```
/// use podferry_sdk::json;
/// use podferry_sdk::selector::{self, Scope};
///
/// let mut all = json!({});
/// selector::narrow(&mut all, "blue", Scope::Namespace("shop"));
/// assert_eq!(all, json!({"matchLabels": {"podferry.io/tenant": "blue", "podferry.io/namespace": "shop"}}));
/// ```
pub fn narrow(selector: &mut Value, tenant: &str, scope: Scope) {
    if selector.is_null() {
        return;
    }
    selector.insert("matchLabels", marker::TENANT, tenant);
    match scope {
        Scope::Tenant => {}
        Scope::Namespace(name) => selector.insert("matchLabels", marker::NAMESPACE, name),
        Scope::Namespaces(names) => {
            selector.append("matchExpressions", [json!({"key": marker::NAMESPACE, "operator": "In", "values": names})]);
        }
        Scope::Matching(namespaces) => {
            for (key, value) in namespaces.entries("matchLabels") {
                selector.insert("matchLabels", &marker::namespace_label(key), value.clone());
            }
            let on_pods = namespaces.items("matchExpressions").iter().cloned().map(|mut requirement| {
                requirement.set("key", marker::namespace_label(requirement.text("key").unwrap_or_default()));
                requirement
            });
            selector.append("matchExpressions", on_pods);
        }
    }
}

/// Whether a label selector matches an object. An empty one matches every object, and null matches none.
///
/// ```
/// use podferry_sdk::{json, selector};
///
/// let pod = json!({"metadata": {"labels": {"app": "web"}}});
/// assert!(selector::matches(&json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), &pod));
/// assert!(!selector::matches(&json!({"matchLabels": {"app": "db"}}), &pod));
/// ```
pub fn matches(selector: &Value, object: &Value) -> bool {
    selector.is_object()
        && selector.entries("matchLabels").all(|(key, value)| object.label(key).is_some_and(|label| value == label))
        && selector.items("matchExpressions").iter().all(|requirement| meets(requirement, object))
}

fn meets(requirement: &Value, object: &Value) -> bool {
    let label = requirement.text("key").and_then(|key| object.label(key));
    let is_listed = label.is_some_and(|label| requirement.texts("values").contains(&label));
    match requirement.text("operator") {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("Exists") => label.is_some(),
        Some("DoesNotExist") => label.is_none(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_selector_stays_absent_and_matches_nothing() {
        let mut selector = Value::Null;
        narrow(&mut selector, "blue", Scope::Tenant);
        assert!(selector.is_null() && !matches(&selector, &json!({})));
    }

    #[test]
    fn a_namespace_selector_tests_the_labels_that_pods_carry_for_their_namespace() {
        let namespaces = json!({
            "matchLabels": {"team": "a"},
            "matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["test"]}],
        });
        let mut selector = json!({});
        narrow(&mut selector, "blue", Scope::Matching(&namespaces));

        let mut pod = json!({"metadata": {"labels": {marker::TENANT: "blue", "team": "a"}}});
        assert!(!matches(&selector, &pod));
        pod.set_label(&marker::namespace_label("team"), "a");
        assert!(matches(&selector, &pod));
        pod.set_label(&marker::namespace_label("stage"), "test");
        assert!(!matches(&selector, &pod));
    }
}
