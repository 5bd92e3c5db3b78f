//! What the marks on the host's namespace mean for a tenant's pods.

use podferry_engine::client::Cluster;
use podferry_engine::health::Problem;
use podferry_engine::sync::admitted_users;
use podferry_model::{Json, kind};
use podferry_pipeline::config::Settings;
use serde_json::{Value, json};

/// An SCC may have lifted the namespace's range, so the host is asked about a pod that is outside it.
pub async fn user_problem(host: &Cluster, namespace: &Value, settings: &Settings) -> Option<Problem> {
    let users = admitted_users(namespace)?;
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "podferry-check-"}, "spec": {
        "serviceAccountName": settings.service_account,
        "securityContext": {
            "runAsUser": users.end().saturating_add(1),
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{
            "name": "never-run",
            "image": "never-pulled.invalid/none",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    host.dry_run(&kind::POD, namespace.name(), &pod).await.stored.err()?;
    Some(Problem::warning(format!(
        "the host admits only the user IDs {} to {}, and refuses a pod that names another; \
        to admit those, let the service account {} use the SCC nonroot-v2",
        users.start(),
        users.end(),
        settings.service_account
    )))
}

pub fn mesh_problem(namespace: &Value, settings: &Settings) -> Option<Problem> {
    let (mesh, names, services) = injector(namespace)?;
    let mut shown = settings.show.iter().filter(|shown| shown.kind == kind::SERVICE && shown.namespace.is_some());
    (!shown.any(|shown| shown.could_name(&[names.to_owned()]))).then(|| {
        Problem::warning(format!(
            "{mesh} gives pods a sidecar, and the tenant's DNS does not know its control plane; list {services} under show"
        ))
    })
}

/// The mesh that adds sidecars in this namespace, and what they look up: as a pattern, and in words.
fn injector(namespace: &Value) -> Option<(&'static str, &'static str, &'static str)> {
    let has_istio = match namespace.label("istio-injection") {
        Some(switch) => switch == "enabled",
        None => namespace.label("istio.io/rev").is_some(),
    };
    if has_istio {
        Some(("Istio", "istiod*", "the Service istiod"))
    } else if matches!(namespace.annotation("linkerd.io/inject"), Some("enabled" | "ingress")) {
        Some(("Linkerd", "linkerd-*", "the Services of its namespace"))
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
        let service = |name| json!([{"kind": "v1/Service", "name": name, "namespace": "mesh"}]);
        for (metadata, show, count) in [
            (json!({"labels": {"istio-injection": "enabled"}}), json!([]), 1),
            (json!({"labels": {"istio.io/rev": "1-27"}}), json!([]), 1),
            (json!({"annotations": {"linkerd.io/inject": "enabled"}}), json!([]), 1),
            (json!({"labels": {"istio.io/rev": "1-27", "istio-injection": "disabled"}}), json!([]), 0),
            (json!({"labels": {"istio-injection": "enabled"}}), service("istiod"), 0),
            (json!({"labels": {"istio.io/rev": "stable"}}), service("istiod-1-27"), 0),
            (json!({"labels": {"istio-injection": "enabled"}}), service("database"), 1),
            (json!({"annotations": {"linkerd.io/inject": "enabled"}}), service("*"), 0),
            (json!({}), json!([]), 0),
        ] {
            let settings = Settings { show: serde_json::from_value(show).unwrap(), ..Settings::default() };
            assert_eq!(mesh_problem(&json!({"metadata": metadata}), &settings).iter().len(), count, "{metadata}");
        }
    }
}
