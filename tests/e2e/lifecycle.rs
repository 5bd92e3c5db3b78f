//! A pod's life, and its end from either side.

use serde_json::{Value, json};

use crate::harness::*;

/// A pod that outlasts SIGTERM, until a file named `/tmp/done` appears.
fn lingering(name: &str) -> Value {
    let script = "until [ -e /tmp/done ]; do sleep 0.2; done";
    let main = container(json!({"command": ["sh", "-c", script]}));
    pod(name, json!({"containers": [main], "terminationGracePeriodSeconds": 600}))
}

/// Ends the container of a [`lingering`] pod that is being deleted, and waits until the host has dropped that.
#[track_caller]
fn stop_lingering(tenant: &Tenant, pod: &str) {
    let copy = tenant.on_host(pod);
    eventually(&format!("{pod} to leave the host"), || {
        // Its outcome proves nothing: the shell may be killed with the container that it ends, or may never run.
        let shell = tenant.host.shell(&copy, "touch /tmp/done");
        let left = tenant.host.get(&copy);
        if exists(&left) { Err(format!("{shell:?} {}", left["status"])) } else { Ok(()) }
    });
}

fn grace(pod: &Value) -> &Value {
    &pod["metadata"]["deletionGracePeriodSeconds"]
}

#[test]
fn a_status_that_is_written_without_the_spec_takes_that_from_nobody() {
    let tenant = PLAIN.guest();
    tenant.run(&pod("web", json!({})));
    let stored: Value = tenant.kubectl(&["get", "pod/web", "-ojson", "--show-managed-fields"]).parse().unwrap();
    let owners = items(&stored["metadata"]["managedFields"]).iter().filter(|it| exists(&it["fieldsV1"]["f:spec"]));
    let owners: Vec<_> = owners.map(|owner| &owner["manager"]).collect();
    assert_eq!(owners, ["kubectl-create"]);
}

#[test]
fn a_deleted_pod_stays_while_its_container_runs_and_gets_its_last_status_and_others_finalizers_stay() {
    let tenant = PLAIN.guest();
    tenant.run(&merged(lingering("slow"), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    tenant.delete("pod/slow");
    tenant.wait_for_copy("pod/slow", |copy| grace(copy) == 600);
    tenant.kubectl(&["delete", "pod/slow", "--grace-period=500", "--wait=false"]);
    tenant.wait_for_copy("pod/slow", |copy| grace(copy) == 500);
    assert_eq!(tenant.get("pod/slow")["status"]["phase"], "Running");
    let copy = tenant.on_host("pod/slow");
    let stop_and_look = || {
        _ = tenant.host.shell(&copy, "touch /tmp/done");
        tenant.get("pod/slow")
    };
    let ended = until("pod/slow to end", stop_and_look, |pod| grace(pod) == 0);
    assert_eq!(ended["status"]["phase"], "Succeeded");
    assert!(!exists(&tenant.copy("pod/slow")));
    tenant.patch("pod/slow", &json!({"metadata": {"finalizers": null}}));
    tenant.wait("pod/slow", Value::is_null);
}

#[test]
fn the_successor_of_a_force_deleted_pod_gets_a_container_of_its_own() {
    let tenant = PLAIN.guest();
    let first = tenant.run(&lingering("twice"));
    tenant.kubectl(&["delete", "pod/twice", "--force"]);
    let second = tenant.run(&pod("twice", json!({})));
    assert_eq!(tenant.copy("pod/twice")["metadata"]["annotations"]["podferry.io/uid"], second["metadata"]["uid"]);
    assert_ne!(container_id(&first), container_id(&second));
}

#[test]
fn an_eviction_on_the_host_deletes_the_tenants_pod_which_says_why() {
    let tenant = PLAIN.guest();
    tenant.run(&lingering("evicted"));
    let name = text(&tenant.copy("pod/evicted")["metadata"]["name"]).to_owned();
    let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", tenant.host.namespace);
    let eviction = object("policy/v1", "Eviction", &name, json!({}));
    assert!(tenant.host.output(&["create", "--raw", &path, "-f-"], &eviction.to_string()).status.success());
    tenant.wait("pod/evicted", |pod| grace(pod) == 600 && condition(pod, "DisruptionTarget")["status"] == "True");
    stop_lingering(&tenant, "pod/evicted");
    tenant.wait("pod/evicted", Value::is_null);
}

#[test]
fn a_pod_whose_host_pod_vanished_shows_its_container_as_killed() {
    let tenant = PLAIN.guest();
    let started = tenant.run(&pod("lost", json!({})));
    tenant.host.kubectl(&["delete", &tenant.on_host("pod/lost"), "--force"]);
    let lost = tenant.wait("pod/lost", |pod| pod["status"]["phase"] == "Failed");
    let killed = &lost["status"]["containerStatuses"][0]["state"]["terminated"];
    assert_eq!(lost["status"]["reason"], "NotFound");
    assert_eq!((&killed["exitCode"], &killed["containerID"]), (&json!(137), container_id(&started)));
}

#[test]
fn deleting_a_namespace_finishes_and_leaves_nothing_on_the_host() {
    let tenant = PLAIN.guest();
    tenant.run(&pod("last", json!({})));
    let namespace = format!("namespace/{}", tenant.namespace);
    tenant.delete(&namespace);
    tenant.wait(&namespace, Value::is_null);
    let left = || json!(tenant.host.list("pods,secrets")).to_string();
    until("its copies to go", left, |left| !left.contains(&tenant.namespace));
}

#[test]
fn the_hosts_quota_refuses_a_new_pod_and_holds_a_stored_one_until_it_goes() {
    let tenant = PLAIN.sole_guest();
    tenant.create(&pod("web", json!({"restartPolicy": "Never", "schedulingGates": [{"name": "wait"}]})));
    tenant.host.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    tenant.host.wait("quota/none", |quota| quota["status"]["hard"]["pods"] == "0");
    tenant.in_namespace("kube-public").wait("quota/none", exists);
    assert_contains(&tenant.try_create(&pod("new", json!({}))).unwrap_err(), "exceeded quota: none");
    tenant.kubectl(&["patch", "pod/web", "--type=merge", "-p", r#"{"spec": {"schedulingGates": null}}"#]);
    let status = &tenant.wait("pod/web", |pod| pod["status"]["reason"] == "ProviderFailed")["status"];
    assert_eq!(status["phase"], "Pending");
    assert_contains(text(&status["message"]), r#"pods "web" is forbidden: exceeded quota"#);
    let event = tenant.wait_for_event("web", "ProviderFailed", "exceeded quota");
    assert_eq!([&event["type"], &event["source"]["component"]], ["Warning", "podferry"]);

    tenant.host.delete("quota/none");
    let status = &tenant.wait("pod/web", is_ready)["status"];
    assert!(status["reason"].is_null() && status["message"].is_null(), "{status}");
}

#[test]
fn a_pod_that_the_host_cannot_schedule_shows_why() {
    let tenant = PLAIN.guest();
    tenant.create(&pod("huge", json!({"containers": [container(json!({"resources": {"requests": {"cpu": "999"}}}))]})));
    let huge = tenant.wait("pod/huge", |pod| condition(pod, "PodScheduled")["status"] == "False");
    assert_contains(text(&condition(&huge, "PodScheduled")["message"]), "Insufficient cpu");
    assert_eq!(huge["spec"]["nodeName"], Value::Null);
}

#[test]
fn a_daemon_set_that_tolerates_everything_runs() {
    let tenant = PLAIN.guest();
    let labels = json!({"app": "agent"});
    let spec = &pod("", json!({"tolerations": [{"operator": "Exists"}]}))["spec"];
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    tenant.create(&object("apps/v1", "DaemonSet", "agent", json!({"spec": spec})));
    tenant.wait("daemonset/agent", |set| set["status"]["numberReady"] == 1);
}

#[test]
fn a_gated_pod_is_admitted_without_a_node_and_runs_once_its_gate_is_lifted() {
    let tenant = PLAIN.guest();
    tenant.create(&pod("gated", json!({"schedulingGates": [{"name": "a"}]})));
    assert!(tenant.get("pod/gated")["spec"]["nodeName"].is_null() && !exists(&tenant.copy("pod/gated")));
    tenant.patch("pod/gated", &json!({"spec": {"schedulingGates": null}}));
    tenant.wait("pod/gated", is_ready);
}
