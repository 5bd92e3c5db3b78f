//! A wait says what it stands for.

use super::harness::*;

#[tokio::test(start_paused = true)]
async fn a_pod_is_told_why_what_it_needs_does_not_reach_the_host() {
    for (jq, cause) in
        [("until(false; .)", "ran out of fuel"), (r#"deny("too red")"#, "too red"), (r#"skip("mine")"#, "mine")]
    {
        let (world, _podferry) = World::with(with_rule("v1/ConfigMap", jq)).await;
        world.tenant.create(object("ConfigMap", "settings", json!({})));
        world.tenant.create(pod("web", mounting("settings")));
        world.tenant.wait_for_event("web", cause).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_told_why_its_namespaces_service_links_do_not_reach_the_host() {
    let (world, _podferry) = World::with(json!({})).await;
    let _quota = world.host.inject(Fault::Refuse(Status::new(403, "exceeded quota")).on("create configmaps"));
    world.tenant.create(pod("web", json!({})));
    world.tenant.wait_for_event("web", "Namespace default to reach the host: the host answered: exceeded quota").await;
}

#[tokio::test(start_paused = true)]
async fn the_logs_of_a_pod_that_has_no_copy_say_why() {
    let (world, _podferry) = World::with(json!({})).await;
    let _quota = world.host.inject(Fault::Refuse(Status::new(403, "exceeded quota")).on("create pods"));
    world.tenant.create(pod("web", json!({})));
    pass(1).await;
    let (code, text) = world.tenant.ask_kubelet("podferry", "/containerLogs/default/web/main").await;
    assert!(code == 400 && text.contains("is waiting to start") && text.contains("exceeded quota"), "{code} {text}");
    assert_eq!(world.tenant.ask_kubelet("podferry", "/containerLogs/default/other/main").await.0, 404);
}
