//! The tenant's API server tells at once what podferry would refuse, and does without podferry when it must.

use serde_json::{Value, json};

use crate::harness::*;

const REASON: &str = "spec.hostNetwork";

fn forbidden(name: &str) -> Value {
    pod(name, json!({"hostNetwork": true}))
}

/// Whether a dry run passes, and what it says.
fn dry_run(tenant: &Tenant, object: &Value) -> (bool, String) {
    let output = tenant.output(&["create", "--dry-run=server", "-f-"], &object.to_string());
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_refusal_is_the_answer_to_the_request_and_to_a_dry_run() {
    let tenant = PLAIN.guest();
    assert_contains(&dry_run(&tenant, &forbidden("bad")).1, REASON);
    assert_contains(&tenant.try_create(&forbidden("bad")).unwrap_err(), "refused by the guard");
}

#[test]
fn a_pod_is_pinned_as_it_is_stored_even_without_a_name_and_keeps_its_own_spec() {
    let tenant = PLAIN.guest();
    let main = container(json!({"env": [{"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}));
    let nameless = json!({"metadata": {"name": null, "generateName": "web-"}});
    let stored = tenant.create(&merged(pod("", json!({"containers": [main]})), nameless));
    assert_eq!(stored["spec"]["nodeName"], "podferry");
    assert_eq!(stored["spec"]["containers"][0]["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "metadata.name");
    tenant.wait(&format!("pod/{}", text(&stored["metadata"]["name"])), is_ready);
}

#[test]
fn a_workload_whose_pods_would_be_refused_is_accepted_with_a_warning() {
    let tenant = PLAIN.guest();
    let job = |pod: Value| {
        let spec = merged(pod["spec"].clone(), json!({"restartPolicy": "Never"}));
        object("batch/v1", "Job", "batch", json!({"spec": {"template": {"spec": spec}}}))
    };
    let (passes, said) = dry_run(&tenant, &job(forbidden("")));
    assert!(passes && said.contains(REASON), "{said}");
    assert!(!dry_run(&tenant, &job(pod("", json!({})))).1.contains("refused"));
}

#[test]
fn with_podferry_down_pods_are_accepted_and_a_new_process_with_a_new_certificate_answers_in_its_turn() {
    let tenant = BARE.unserved();
    drop(tenant.podferry(json!({})));
    tenant.create(&forbidden("early"));
    let _podferry = tenant.podferry(json!({}));
    assert_contains(&tenant.try_create(&forbidden("bad")).unwrap_err(), REASON);
}
