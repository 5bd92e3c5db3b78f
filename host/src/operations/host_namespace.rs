//! What the marks on the host's namespace mean for a tenant's pods.

use podferry_engine::client::Cluster;
use podferry_engine::health::Problem;
use podferry_engine::sync::admitted_users;
use podferry_model::{Json, kind};
use podferry_pipeline::config::{Settings, Shown};
use serde_json::{Value, json};

/// An SCC may have lifted the namespace's range, so the host is asked about a pod on each side of its end.
pub async fn user_problem(host: &Cluster, namespace: &Value, settings: &Settings) -> Option<Problem> {
    let (users, account) = (admitted_users(namespace)?, &settings.service_account);
    let refusal = async |user| host.dry_run(&kind::POD, namespace.name(), &pod_of(user, account)).await.stored.err();
    refusal(users.end().saturating_add(1)).await?;
    let (first, last) = users.into_inner();
    let found = match refusal(first).await {
        Some(error) => format!("cannot tell whether the host admits other user IDs than {first} to {last} ({error})"),
        None => format!("the host admits only the user IDs {first} to {last}, and refuses a pod that names another"),
    };
    Some(Problem::warning(format!("{found}; to admit those, let the service account {account} use the SCC nonroot-v2")))
}

/// It meets the `restricted` Pod Security level.
fn pod_of(user: u32, service_account: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "podferry-check-"}, "spec": {
        "serviceAccountName": service_account,
        "securityContext": {"runAsUser": user, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "never-run",
            "image": "never-pulled.invalid/none",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }})
}

pub fn mesh_problem(namespace: &Value, settings: &Settings) -> Option<Problem> {
    let (mesh, names) = injector(namespace)?;
    let opens_mesh = |shown: &Shown| {
        // An item for all of a namespace's Services does not say which they are.
        let is_meant = |namespace: &String| !shown.has_name("") || namespace.contains(&mesh.to_lowercase());
        shown.kind == kind::SERVICE && shown.could_name(&[names.to_owned()]) && shown.namespace.iter().any(is_meant)
    };
    (!settings.show.iter().any(opens_mesh)).then(|| {
        Problem::warning(format!(
            "{mesh} gives pods a sidecar, and the tenant's DNS does not know its control plane; \
            list the Services {names} of its namespace under show"
        ))
    })
}

/// The mesh that adds sidecars in this namespace, and the Services that they look up.
fn injector(namespace: &Value) -> Option<(&'static str, &'static str)> {
    let has_istio = match namespace.label("istio-injection") {
        Some(switch) => switch == "enabled",
        None => namespace.label("istio.io/rev").is_some(),
    };
    if has_istio {
        Some(("Istio", "istiod*"))
    } else if matches!(namespace.annotation("linkerd.io/inject"), Some("enabled" | "ingress")) {
        Some(("Linkerd", "linkerd-*"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mesh_is_a_problem_until_its_own_services_are_shown() {
        let service = |name| json!([{"kind": "v1/Service", "name": name, "namespace": "linkerd"}]);
        for (metadata, show, count) in [
            (json!({"labels": {"istio-injection": "enabled"}}), json!([]), 1),
            (json!({"labels": {"istio.io/rev": "1-27"}}), json!([]), 1),
            (json!({"annotations": {"linkerd.io/inject": "enabled"}}), json!([]), 1),
            (json!({"labels": {"istio.io/rev": "1-27", "istio-injection": "disabled"}}), json!([]), 0),
            (json!({"labels": {"istio-injection": "enabled"}}), service("istiod"), 0),
            (json!({"labels": {"istio.io/rev": "stable"}}), service("istiod-1-27"), 0),
            (json!({"labels": {"istio-injection": "enabled"}}), service("database"), 1),
            (json!({"labels": {"istio-injection": "enabled"}}), service("*"), 1),
            (json!({"annotations": {"linkerd.io/inject": "enabled"}}), service("*"), 0),
            (json!({}), json!([]), 0),
        ] {
            let settings = Settings { show: serde_json::from_value(show).unwrap(), ..Settings::default() };
            assert_eq!(mesh_problem(&json!({"metadata": metadata}), &settings).iter().len(), count, "{metadata}");
        }
    }
}
