//! podferry keeps no state of its own, so it can end at any instant.

use podferry_model::markers;

use super::harness::*;

/// A pod that mounts a ConfigMap of its name has been started, and podferry has crashed.
async fn after_a_crash() -> World {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(object("ConfigMap", "web", json!({"data": {"A": "1"}})));
    world.run(pod("web", mounting("web"))).await;
    pass(1).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_start_and_a_stop_write_nothing() {
    let world = after_a_crash().await;
    let podferry = world.without_writes(world.start(json!({}))).await;
    world.without_writes(podferry.stop()).await;
}

#[tokio::test(start_paused = true)]
async fn changes_that_came_meanwhile_reach_the_same_copies() {
    let world = after_a_crash().await;
    let before = world.copy("pods/web");
    world.tenant.patch("pods/web", labels(json!({"late": "yes"})));
    world.tenant.patch("configmaps/web", json!({"data": {"A": "2"}}));
    let _podferry = world.start(json!({})).await;
    assert_eq!(world.wait_for_copy("pods/web", |copy| copy.label("late") == Some("yes")).await.uid(), before.uid());
    world.wait_for_copy("configmaps/web", |copy| copy["data"]["A"] == "2").await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_replaced_meanwhile_gets_a_new_copy() {
    let world = after_a_crash().await;
    world.tenant.remove("pods/web");
    let successor = world.tenant.create(pod("web", mounting("web")));
    let _podferry = world.start(json!({})).await;
    world.host.remove(&format!("pods/{}", world.wait_for_copy("pods/web", is_terminating).await.name()));
    world.wait_for_copy("pods/web", |copy| copy.annotation(markers::UID) == Some(successor.uid())).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_copy_went_meanwhile_is_lost() {
    let world = after_a_crash().await;
    world.host.remove(&world.on_host("pods/web").await);
    let _podferry = world.start(json!({})).await;
    world.tenant.wait("pods/web", |pod| pod["status"]["reason"] == "NotFound").await;
}

#[tokio::test(start_paused = true)]
async fn orphans_are_swept_and_what_lacks_one_marker_is_not() {
    let world = after_a_crash().await;
    let (orphan, place) = (world.copy("configmaps/web"), world.on_host("configmaps/web").await);
    let marked = json!({"labels": orphan["metadata"]["labels"], "annotations": orphan["metadata"]["annotations"]});
    let copy = world.on_host("pods/web").await;
    world.tenant.remove("pods/web");
    let podferry = world.start(json!({})).await;
    world.host.wait(&copy, is_terminating).await;
    world.host.remove(&copy);
    world.host.wait(&place, Value::is_null).await;
    until("the tokens", || world.host.list("secrets"), Vec::is_empty).await;
    podferry.stop().await;

    for change in [
        json!({"labels": null, "annotations": null}),
        json!({"labels": {"podferry.io/tenant": "another"}}),
        json!({"annotations": {"podferry.io/cluster": "another"}}),
    ] {
        let metadata = merged(marked.clone(), change);
        let stranger = world.host.create(object("ConfigMap", orphan.name(), json!({"metadata": metadata})));
        let podferry = world.start(json!({})).await;
        pass(10).await;
        assert_eq!(world.host.get(&place), stranger);
        podferry.stop().await;
        world.host.delete(&place);
    }
}
