//! podferry keeps no state of its own, so it can end at any instant.

use serde_json::{Value, json};

use crate::harness::*;

fn using_config(name: &str) -> Value {
    pod(name, json!({"containers": [container(json!({"envFrom": [{"configMapRef": {"name": name}}]}))]}))
}

fn job_that_outlasts_disruptions() -> Value {
    let spec = json!({
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
        "template": {"spec": pod("", json!({"restartPolicy": "Never"}))["spec"]},
    });
    object("batch/v1", "Job", "patient", json!({"spec": spec}))
}

#[test]
fn a_restart_disturbs_nothing_and_catches_up() {
    let tenant = Tenant::start("restart");
    let webhook = HostWebhook::start(&tenant, |_, _| {});
    let podferry = tenant.podferry(json!({}));
    for name in ["kept", "dropped", "replaced"] {
        tenant.kubectl(&["create", "configmap", name, "--from-literal=A=1"]);
        tenant.create(&using_config(name));
    }
    tenant.create(&pod("lost", json!({})));
    tenant.create(&job_that_outlasts_disruptions());
    let attempts = || tenant.kubectl(&["get", "pods", "-oname", "--selector=job-name=patient"]);
    let first_attempt = until("the Job's pod", attempts, |pods| !pods.is_empty());
    tenant.wait(&first_attempt, is_ready);
    let [kept, ..] = ["kept", "dropped", "replaced", "lost"].map(|name| tenant.wait(&format!("pod/{name}"), is_ready));

    step("after kill -9, every pod is adopted without a write");
    let podferry = assert_no_writes(&tenant, &webhook, || {
        drop(podferry);
        tenant.podferry(json!({}))
    });

    step("SIGTERM ends it cleanly, and without a write");
    let status = assert_no_writes(&tenant, &webhook, || podferry.terminate());
    assert_eq!(status.code(), Some(0));

    step("what happened meanwhile is caught up with");
    let dropped = tenant.copy("pod/dropped");
    tenant.kubectl(&["delete", "pod/dropped", "pod/replaced", "--force"]);
    let successor = tenant.create(&using_config("replaced"));
    tenant.patch("pod/kept", &json!({"metadata": {"labels": {"late": "yes"}}}));
    tenant.patch("configmap/kept", &json!({"data": {"A": "2"}}));
    tenant.host.kubectl(&["delete", &tenant.on_host("pod/lost"), &tenant.on_host(&first_attempt)]);
    tenant.create(&pod("debugged", json!({})));
    let debugger = json!({"spec": {"ephemeralContainers": [container(json!({"name": "debugger"}))]}});
    tenant.kubectl(&["patch", "pod/debugged", "--subresource=ephemeralcontainers", "-p", &debugger.to_string()]);
    let strangers = strangers(&dropped).map(|stranger| tenant.host.create(&stranger));
    webhook.take_writes();

    let _podferry = tenant.podferry(json!({}));
    for orphan in ["pod/dropped", "secret/dropped", "configmap/dropped"] {
        tenant.wait_for_copy(orphan, Value::is_null);
    }
    tenant.wait("pod/replaced", is_ready);
    assert_eq!(tenant.copy("pod/replaced")["metadata"]["annotations"]["podferry.io/uid"], successor["metadata"]["uid"]);
    tenant.wait_for_copy("pod/kept", |copy| copy["metadata"]["labels"]["late"] == "yes");
    tenant.wait_for_copy("configmap/kept", |copy| copy["data"]["A"] == "2");
    tenant.wait("pod/lost", |pod| pod["status"]["reason"] == "NotFound");
    assert_eq!(container_id(&tenant.copy("pod/kept")), container_id(&kept));

    step("a Job takes the pod that the host removed for a disruption, and tries again");
    until("the Job's second pod", attempts, |pods| pods.lines().count() == 2);
    assert_eq!(tenant.get("job/patient")["status"]["failed"], Value::Null);

    step("a pod that got an ephemeral container before it had a copy gets both");
    tenant.wait("pod/debugged", |pod| exists(&pod["status"]["ephemeralContainerStatuses"][0]["state"]["running"]));

    step("every deletion named the UID that it meant");
    let deletions: Vec<_> = webhook.take_writes().into_iter().filter(|write| write.starts_with("DELETE")).collect();
    assert!(deletions.len() >= 3 && deletions.iter().all(|write| write.contains(" if ")), "{deletions:?}");

    step("objects that are not this tenant's are not swept");
    for stranger in strangers {
        assert_eq!(tenant.host.get(&format!("configmap/{}", text(&stranger["metadata"]["name"]))), stranger);
    }
}

/// ConfigMaps that look like orphans, but for one marker each.
fn strangers(copy: &Value) -> [Value; 3] {
    let Value::Object(metadata) = &copy["metadata"] else { panic!("there is no copy") };
    let marked = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    let marked = merged(marked, json!({"annotations": {"podferry.io/name": "gone"}}));
    [
        ("unmarked", json!({"labels": null, "annotations": null})),
        ("another-tenants", json!({"labels": {"podferry.io/tenant": "another"}})),
        ("another-clusters", json!({"annotations": {"podferry.io/cluster": "another"}})),
    ]
    .map(|(name, change)| object("v1", "ConfigMap", name, json!({"metadata": merged(marked.clone(), change)})))
}
