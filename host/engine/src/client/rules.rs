//! What podferry may do in a namespace, as one request tells it.

use http::Method;
use podferry_model::Json;
use serde_json::{Value, json};

use super::Cluster;

/// They can show that something is allowed. That it is not, only an access review can.
#[derive(Default)]
pub struct Rules(Vec<Value>);

impl Cluster {
    /// Empty if the server does not tell.
    pub async fn rules_in(&self, namespace: &str) -> Rules {
        let (path, review) =
            ("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", json!({"spec": {"namespace": namespace}}));
        Rules::read(&self.transport.request(Method::POST, path, Some(&review)).await.unwrap_or_default()["status"])
    }
}

impl Rules {
    fn read(status: &Value) -> Self {
        // An authorizer that cannot list its rules, as a webhook cannot, may deny what RBAC allows.
        if status["incomplete"] == false { Self(status["resourceRules"].items().to_vec()) } else { Self::default() }
    }

    /// For all objects of a namespaced resource. The rules of a Role name others too, to no effect.
    pub fn allow(&self, group: &str, resource: &str, verb: &str) -> bool {
        self.0.iter().filter(|rule| rule["resourceNames"].items().is_empty()).any(|rule| {
            let has = |list: &str, wanted| rule[list].items().iter().any(|listed| listed == "*" || listed == wanted);
            has("apiGroups", group) && has("resources", resource) && has("verbs", verb)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complete_list_and_a_rule_for_every_name_allow_anything() {
        let listed = json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"], "resourceNames": ["one"]},
            {"apiGroups": ["policy"], "resources": ["*"], "verbs": ["*"]},
        ]);
        let asked = [("", "pods", "get"), ("policy", "any", "any"), ("", "pods", "list"), ("", "secrets", "get")];
        let answers = |incomplete: Value| {
            let rules = Rules::read(&json!({"resourceRules": listed, "incomplete": incomplete}));
            asked.map(|(group, resource, verb)| rules.allow(group, resource, verb))
        };
        assert_eq!(answers(json!(false)), [true, true, false, false]);
        assert_eq!([answers(json!(true)), answers(Value::Null)], [[false; 4]; 2]);
    }
}
