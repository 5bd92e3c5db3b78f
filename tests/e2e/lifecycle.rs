//! A pod's life, and its end from either side.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::*;

/// A pod that outlasts SIGTERM, until a file named `/tmp/done` appears.
fn lingering(name: &str) -> Value {
    let script = "until [ -e /tmp/done ]; do sleep 0.2; done";
    let main = container(json!({"command": ["sh", "-c", script]}));
    pod(name, json!({"containers": [main], "terminationGracePeriodSeconds": 600}))
}

fn grace(pod: &Value) -> &Value {
    &pod["metadata"]["deletionGracePeriodSeconds"]
}

#[test]
fn pods_end_as_they_would_under_a_kubelet() {
    let tenant = Tenant::start("endings");
    let _podferry = tenant.podferry(json!({}));

    step("a deleted pod stays while its container runs, and a shorter period is passed on");
    tenant.run(&merged(lingering("slow"), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    let stored: Value = tenant.kubectl(&["get", "pod/slow", "-ojson", "--show-managed-fields"]).parse().unwrap();
    let owners = items(&stored["metadata"]["managedFields"]).iter().filter(|it| exists(&it["fieldsV1"]["f:spec"]));
    let owners: Vec<_> = owners.map(|owner| &owner["manager"]).collect();
    assert_eq!(owners, ["kubectl-create"], "a status that is written without the spec takes that from nobody");
    tenant.delete("pod/slow");
    tenant.wait_for_copy("pod/slow", |copy| grace(copy) == 600);
    tenant.kubectl(&["delete", "pod/slow", "--grace-period=500", "--wait=false"]);
    tenant.wait_for_copy("pod/slow", |copy| grace(copy) == 500);
    assert_eq!(tenant.get("pod/slow")["status"]["phase"], "Running");

    step("it gets its last status, and others' finalizers stay");
    // The shell may be killed with the container that it ends.
    let _ = tenant.shell("pod/slow", "touch /tmp/done");
    let ended = tenant.wait("pod/slow", |pod| grace(pod) == 0);
    assert_eq!(ended["status"]["phase"], "Succeeded");
    assert!(!exists(&tenant.copy("pod/slow")));
    tenant.patch("pod/slow", &json!({"metadata": {"finalizers": null}}));
    tenant.wait("pod/slow", Value::is_null);

    step("the successor of a force-deleted pod gets a host pod of its own");
    let first = tenant.run(&lingering("twice"));
    tenant.kubectl(&["delete", "pod/twice", "--force"]);
    let second = tenant.run(&pod("twice", json!({})));
    assert_eq!(tenant.copy("pod/twice")["metadata"]["annotations"]["podferry.io/uid"], second["metadata"]["uid"]);
    assert_ne!(container_id(&first), container_id(&second));

    step("an eviction on the host deletes the tenant's pod, which says why");
    tenant.run(&lingering("evicted"));
    let name = text(&tenant.copy("pod/evicted")["metadata"]["name"]).to_owned();
    let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", tenant.host.namespace);
    let eviction = object("policy/v1", "Eviction", &name, json!({}));
    assert!(tenant.host.output(&["create", "--raw", &path, "-f-"], &eviction.to_string()).status.success());
    tenant.wait("pod/evicted", |pod| grace(pod) == 600 && condition(pod, "DisruptionTarget")["status"] == "True");
    let _ = tenant.shell("pod/evicted", "touch /tmp/done");
    tenant.wait("pod/evicted", Value::is_null);

    step("a pod whose host pod vanished fails, and does not run again");
    tenant.host.kubectl(&["delete", &tenant.on_host("pod/twice"), "--force"]);
    let lost = tenant.wait("pod/twice", |pod| pod["status"]["phase"] == "Failed");
    let killed = &lost["status"]["containerStatuses"][0]["state"]["terminated"];
    assert_eq!(lost["status"]["reason"], "NotFound");
    assert_eq!((&killed["exitCode"], &killed["containerID"]), (&json!(137), container_id(&second)));

    step("a finished pod stays finished when the host collects its copy");
    let main = container(json!({"command": ["true"]}));
    tenant.create(&pod("done", json!({"containers": [main], "restartPolicy": "Never"})));
    tenant.wait("pod/done", |pod| pod["status"]["phase"] == "Succeeded");
    tenant.host.kubectl(&["delete", &tenant.on_host("pod/done")]);

    step("deleting a namespace finishes, and nothing of any of these pods is left on the host");
    tenant.kubectl(&["create", "namespace", "brief"]);
    let brief = tenant.in_namespace("brief");
    brief.wait("serviceaccount/default", exists);
    brief.create(&pod("last", json!({})));
    brief.wait("pod/last", is_ready);
    tenant.delete("namespace/brief");
    tenant.wait("namespace/brief", Value::is_null);
    until("an empty host namespace", || json!(tenant.host.list("pods,secrets")), |left| *left == json!([]));
    assert_eq!(tenant.get("pod/done")["status"]["phase"], "Succeeded");
    assert_eq!(tenant.get("pod/twice")["status"], lost["status"]);
}

#[test]
fn a_pod_that_cannot_start_says_why_and_starts_once_it_can() {
    let tenant = Tenant::start("obstacles");
    let _podferry = tenant.podferry(json!({}));
    let is_refused = |pod: &Value| pod["status"]["reason"] == "ProviderFailed";

    step("the host's quota shows as ProviderFailed, in the tenant's names");
    tenant.host.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    tenant.host.wait("quota/none", |quota| quota["status"]["hard"]["pods"] == "0");
    tenant.create(&pod("web", json!({"restartPolicy": "Never"})));
    let status = &tenant.wait("pod/web", is_refused)["status"];
    assert_eq!(status["phase"], "Pending");
    assert_contains(text(&status["message"]), r#"pods "web" is forbidden: exceeded quota"#);
    let event = tenant.wait_for_event("web", "ProviderFailed", "exceeded quota");
    assert_eq!([&event["type"], &event["source"]["component"]], ["Warning", "podferry"]);

    step("the reason clears when the quota goes");
    tenant.host.delete("quota/none");
    let status = &tenant.wait("pod/web", is_ready)["status"];
    assert!(status["reason"].is_null() && status["message"].is_null(), "{status}");

    step("a host pod that holds the wanted name is left alone");
    let place = tenant.on_host("pod/web");
    tenant.kubectl(&["delete", "pod/web"]);
    let parked = json!({"schedulingGates": [{"name": "example.com/parked"}]});
    let foreign = tenant.host.create(&pod(place.trim_start_matches("pod/"), parked));
    tenant.create(&pod("web", json!({})));
    tenant.wait_for_event("web", "ProviderFailed", "is taken on the host");
    // Nor does it go with the tenant's pod.
    tenant.kubectl(&["delete", "pod/web"]);
    tenant.create(&pod("web", json!({})));
    tenant.wait("pod/web", is_refused);
    assert_eq!(tenant.host.get(&place), foreign);
    tenant.host.delete(&place);
    tenant.wait("pod/web", is_ready);

    step("a host pod that an earlier attempt has just created is taken as the pod's own");
    let (host, is_first) = (tenant.host.clone(), AtomicBool::new(true));
    let webhook = HostWebhook::start(&tenant, move |_, pod| {
        if pod["metadata"]["annotations"]["podferry.io/name"] == "raced" && is_first.swap(false, Ordering::Relaxed) {
            host.create(&merged(pod.clone(), json!({"metadata": {"labels": {"attempt": "earlier"}}})));
        }
    });
    tenant.run(&pod("raced", json!({})));
    assert_eq!(tenant.copy("pod/raced")["metadata"]["labels"]["attempt"], "earlier");
    drop(webhook);

    step("a pod that the host cannot schedule shows why");
    tenant.create(&pod("huge", json!({"containers": [container(json!({"resources": {"requests": {"cpu": "999"}}}))]})));
    let huge = tenant.wait("pod/huge", |pod| condition(pod, "PodScheduled")["status"] == "False");
    assert_contains(text(&condition(&huge, "PodScheduled")["message"]), "Insufficient cpu");

    // Made a step early, so that it has time to start by mistake.
    tenant.create(&pod("gated", json!({"schedulingGates": [{"name": "a"}, {"name": "b"}]})));
    tenant.patch("pod/gated", &json!({"spec": {"schedulingGates": [{"name": "b"}]}}));

    step("a DaemonSet that tolerates everything runs");
    let labels = json!({"app": "agent"});
    let spec = &pod("", json!({"tolerations": [{"operator": "Exists"}]}))["spec"];
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    tenant.create(&object("apps/v1", "DaemonSet", "agent", json!({"spec": spec})));
    tenant.wait("daemonset/agent", |set| set["status"]["numberReady"] == 1);

    step("a gated pod is neither bound nor run until its last gate is lifted");
    assert!(tenant.get("pod/gated")["spec"]["nodeName"].is_null() && !exists(&tenant.copy("pod/gated")));
    tenant.patch("pod/gated", &json!({"spec": {"schedulingGates": null}}));
    tenant.wait("pod/gated", is_ready);
}
