//! What real servers and controllers make of podferry's end and its return.

use serde_json::{Value, json};

use crate::harness::*;

fn job_that_outlasts_disruptions() -> Value {
    let spec = json!({
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
        "template": {"spec": pod("", json!({"restartPolicy": "Never"}))["spec"]},
    });
    object("batch/v1", "Job", "patient", json!({"spec": spec}))
}

fn using_config(name: &str) -> Value {
    pod(name, json!({"containers": [container(json!({"envFrom": [{"configMapRef": {"name": name}}]}))]}))
}

#[test]
fn neither_kill_nor_sigterm_leads_to_a_write() {
    let tenant = BARE.unserved();
    let webhook = HostWebhook::start(&tenant, |_, _| {});
    let podferry = tenant.podferry(json!({}));
    tenant.kubectl(&["create", "configmap", "web", "--from-literal=A=1"]);
    tenant.run(&using_config("web"));
    let podferry = assert_no_writes(&tenant, &webhook, || {
        drop(podferry);
        tenant.podferry(json!({}))
    });
    let status = assert_no_writes(&tenant, &webhook, || podferry.terminate());
    assert_eq!(status.code(), Some(0));
}

#[test]
fn a_job_takes_the_pod_that_the_host_removed_meanwhile_for_a_disruption() {
    let tenant = BARE.unserved();
    let podferry = tenant.podferry(json!({}));
    tenant.create(&job_that_outlasts_disruptions());
    let attempts = || tenant.kubectl(&["get", "pods", "-oname", "--selector=job-name=patient"]);
    let first_attempt = until("the Job's pod", attempts, |pods| !pods.is_empty());
    tenant.wait(&first_attempt, is_ready);
    drop(podferry);
    tenant.host.kubectl(&["delete", &tenant.on_host(&first_attempt)]);
    let _podferry = tenant.podferry(json!({}));
    until("the Job's second pod", attempts, |pods| pods.lines().count() == 2);
    assert_eq!(tenant.get("job/patient")["status"]["failed"], Value::Null);
    tenant.delete("job/patient");
}

#[test]
fn a_pod_that_got_an_ephemeral_container_before_it_had_a_copy_gets_both() {
    let tenant = BARE.unserved();
    tenant.create(&pod("debugged", json!({})));
    let debugger = json!({"spec": {"ephemeralContainers": [container(json!({"name": "debugger"}))]}});
    tenant.kubectl(&["patch", "pod/debugged", "--subresource=ephemeralcontainers", "-p", &debugger.to_string()]);
    let _podferry = tenant.podferry(json!({}));
    tenant.wait("pod/debugged", |pod| exists(&pod["status"]["ephemeralContainerStatuses"][0]["state"]["running"]));
}

#[test]
fn every_deletion_of_an_orphan_names_the_uid_that_it_means() {
    let tenant = BARE.unserved();
    let webhook = HostWebhook::start(&tenant, |_, _| {});
    let podferry = tenant.podferry(json!({}));
    tenant.kubectl(&["create", "configmap", "web", "--from-literal=A=1"]);
    tenant.run(&using_config("web"));
    drop(podferry);
    tenant.kubectl(&["delete", "pod/web", "--force"]);
    webhook.take_writes();
    let _podferry = tenant.podferry(json!({}));
    for orphan in ["pod/web", "secret/web", "configmap/web"] {
        tenant.wait_for_copy(orphan, Value::is_null);
    }
    let deletions: Vec<_> = webhook.take_writes().into_iter().filter(|write| write.starts_with("DELETE")).collect();
    assert!(deletions.len() >= 3 && deletions.iter().all(|write| write.contains(" if ")), "{deletions:?}");
}
