//! A pod's start, its changes, and its end from either side.

use podferry_model::markers;

use super::harness::*;

fn grace(pod: &Value) -> &Value {
    &pod["metadata"]["deletionGracePeriodSeconds"]
}

fn is_refused(pod: &Value) -> bool {
    pod["status"]["reason"] == "ProviderFailed"
}

#[tokio::test(start_paused = true)]
async fn a_deleted_pod_stays_while_its_copy_runs_and_a_shorter_period_is_passed_on() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("slow", json!({"terminationGracePeriodSeconds": 600}))).await;
    world.tenant.delete("pods/slow");
    world.wait_for_copy("pods/slow", |copy| grace(copy) == 600).await;
    world.tenant.delete_within("pods/slow", 500);
    world.wait_for_copy("pods/slow", |copy| grace(copy) == 500).await;
    assert!(is_running(&world.tenant.get("pods/slow")));
}

#[tokio::test(start_paused = true)]
async fn the_successor_of_a_force_deleted_pod_gets_a_host_pod_of_its_own() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("twice", json!({"terminationGracePeriodSeconds": 600}))).await;
    let first = world.copy("pods/twice");
    world.tenant.remove("pods/twice");
    let second = world.tenant.create(pod("twice", json!({})));
    world.host.remove(&format!("pods/{}", world.wait_for_copy("pods/twice", is_terminating).await.name()));
    let copy = world.wait_for_copy("pods/twice", |copy| copy.annotation(markers::UID) == Some(second.uid())).await;
    assert_ne!(copy.uid(), first.uid());
    assert_eq!(world.tenant.get("pods/twice")["status"]["phase"], "Pending");
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_copy_vanished_fails_and_does_not_run_again() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    world.host.remove(&world.on_host("pods/web").await);
    let lost = world.tenant.wait("pods/web", |pod| pod["status"]["phase"] == "Failed").await;
    pass(60).await;
    assert_eq!(world.tenant.get("pods/web")["status"], lost["status"]);
    assert_eq!((world.host.list("pods"), world.host.list("secrets")), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pod_does_not_run_again_though_a_stranger_had_its_name_before_its_end_was_seen() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(pod("web", json!({})));
    let copy = world.on_host("pods/web").await;
    pass(1).await;
    let _lag = world.tenant.inject(Fault::Lag(std::time::Duration::from_secs(80)).on("watch pods"));
    let _loss = world.tenant.inject(Fault::DropAnswer.on("update pods/status"));
    world.host.start_pod(&copy);
    world.tenant.wait("pods/web", is_running).await;

    let outage = world.host.inject(Fault::Drop.on("watch pods"));
    pass(1).await;
    world.host.remove(&copy);
    world.host.create(pod(copy.trim_start_matches("pods/"), json!({})));
    drop(outage);
    pass(5).await;
    world.host.remove(&copy);
    pass(30).await;
    assert_eq!(world.host.list("pods"), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_finished_pod_stays_finished_when_the_host_collects_its_copy() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("done", json!({"restartPolicy": "Never"}))).await;
    let copy = world.on_host("pods/done").await;
    world.host.set_status(&copy, json!({"phase": "Succeeded"}));
    world.tenant.wait("pods/done", |pod| pod["status"]["phase"] == "Succeeded").await;
    world.host.delete(&copy);
    pass(60).await;
    assert_eq!(world.tenant.get("pods/done")["status"]["phase"], "Succeeded");
    assert_eq!((world.host.list("pods"), world.host.list("secrets")), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_host_pod_that_holds_the_wanted_name_is_left_alone() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let place = world.on_host("pods/web").await;
    world.end("pods/web").await;
    let foreign = world.host.create(pod(place.trim_start_matches("pods/"), json!({})));
    world.tenant.create(pod("web", json!({})));
    world.tenant.wait_for_event("web", "is taken on the host").await;
    world.tenant.delete("pods/web");
    world.tenant.wait("pods/web", Value::is_null).await;
    world.tenant.create(pod("web", json!({})));
    world.tenant.wait("pods/web", is_refused).await;
    assert_eq!(world.host.get(&place), foreign);

    world.host.delete(&place);
    world.host.start_pod(&world.on_host("pods/web").await);
    world.tenant.wait("pods/web", |pod| is_running(pod) && !is_refused(pod)).await;
}

#[tokio::test(start_paused = true)]
async fn a_host_pod_that_an_earlier_attempt_has_just_created_is_taken_as_the_pods_own() {
    let (world, _podferry) = World::with(json!({})).await;
    // Neither the answer nor the watch tells of it, so the next attempt finds the name taken.
    let blind = world.host.inject(Fault::Drop.on("watch pods"));
    let _lost = world.host.inject(Fault::DropAnswer.on("create pods").times(1));
    world.tenant.create(pod("raced", json!({})));
    let earlier = world.wait_for_copy("pods/raced", exists).await;
    pass(10).await;
    drop(blind);
    world.host.start_pod(&format!("pods/{}", earlier.name()));
    world.tenant.wait("pods/raced", is_running).await;
    assert_eq!(world.copy("pods/raced").uid(), earlier.uid());
    assert!(world.host.faults.log().iter().any(|it| it.call.is("create pods") && it.code == Some(409)));
}

#[tokio::test(start_paused = true)]
async fn a_gated_pod_is_neither_bound_nor_copied_until_its_last_gate_is_lifted() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(pod("gated", json!({"schedulingGates": [{"name": "a"}, {"name": "b"}]})));
    world.tenant.patch("pods/gated", json!({"spec": {"schedulingGates": [{"name": "b"}]}}));
    pass(20).await;
    assert!(world.tenant.get("pods/gated")["spec"]["nodeName"].is_null() && world.copy("pods/gated").is_null());
    world.tenant.patch("pods/gated", json!({"spec": {"schedulingGates": null}}));
    world.wait_for_copy("pods/gated", exists).await;
}

#[tokio::test(start_paused = true)]
async fn only_host_keys_under_the_configured_prefix_come_up() {
    let settings = json!({"metadata": {"fromHost": ["cost.example.com/"]}});
    let (world, _podferry) =
        World::with(json!({"policies": [{"use": "builtin:defaults", "settings": settings}]})).await;
    world.run(merged(pod("web", json!({})), json!({"metadata": {"annotations": {"b": "1"}}}))).await;
    let keys = json!({"cost.example.com/rate": "3", "private": "1"});
    world.host.patch(&world.on_host("pods/web").await, json!({"metadata": {"labels": keys, "annotations": keys}}));
    let metadata = &world.tenant.wait("pods/web", |pod| exists(&pod["metadata"]["labels"])).await["metadata"];
    assert_eq!(metadata["labels"], json!({"cost.example.com/rate": "3"}));
    assert_eq!(metadata["annotations"], json!({"cost.example.com/rate": "3", "b": "1"}));
}

#[tokio::test(start_paused = true)]
async fn the_labels_of_a_pods_namespace_follow_and_other_edits_there_cause_no_write() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    world.tenant.patch("namespaces/default", labels(json!({"team": "payments"})));
    world.wait_for_copy("pods/web", |it| it["metadata"]["labels"].fields().any(|(_, value)| value == "payments")).await;
    let note = json!({"metadata": {"annotations": {"note": "1"}}});
    world.without_writes(async { world.tenant.patch("namespaces/default", note) }).await;
}

#[tokio::test(start_paused = true)]
async fn a_running_copy_gets_the_hosts_namespace_for_a_controller_when_its_pod_is_adopted() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let before = world.copy("pods/web");
    assert!(before["metadata"]["ownerReferences"].is_null());
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
    world.tenant.patch("pods/web", json!({"metadata": {"ownerReferences": [owner]}}));
    let copy =
        world.wait_for_copy("pods/web", |copy| copy["metadata"]["ownerReferences"][0]["controller"] == true).await;
    let namespace = world.host.get(&format!("namespaces/{HOST_NAMESPACE}"));
    assert_eq!((copy["metadata"]["ownerReferences"][0]["uid"].text(), copy.uid()), (namespace.uid(), before.uid()));
}
