//! A pod's token, from its issue to its end.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::harness::*;

fn token(world: &World) -> String {
    let secret = world.companions("secrets").remove(0);
    let (_, encoded) = secret["data"].fields().next().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded.text()).unwrap()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_late_in_its_life_and_before_its_end() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let first = token(&world);
    pass(300).await;
    assert_eq!(token(&world), first);
    pass(240).await;
    assert_ne!(token(&world), first);
    assert_eq!(world.tenant.faults.count("create serviceaccounts/token"), 2);
}

#[tokio::test(start_paused = true)]
async fn renewal_goes_on_after_a_restart_and_leaves_the_pod_alone() {
    let (world, podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let (first, copy) = (token(&world), world.copy("pods/web"));
    drop(podferry);
    let _podferry = world.start(json!({})).await;
    assert_eq!(token(&world), first);
    pass(540).await;
    assert_ne!(token(&world), first);
    assert_eq!(world.copy("pods/web"), copy);
}

#[tokio::test(start_paused = true)]
async fn a_token_is_in_no_spec_annotation_event_or_log() {
    let (world, _podferry) = World::with(json!({"tokens": {"renewAt": 0.02}})).await;
    world.run(pod("web", json!({}))).await;
    let first = token(&world);
    let second = until("the token", || token(&world), |token| *token != first).await;
    let lists = [&world.host, &world.tenant].map(|side| ["pods", "configmaps", "events"].map(|it| side.list(it)));
    let visible = json!([lists, world.companions("secrets")[0]["metadata"], world.log()]).to_string();
    assert!(!visible.contains(&first) && !visible.contains(&second));
}

#[tokio::test(start_paused = true)]
async fn a_token_goes_while_its_pods_last_status_is_written() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let copy = world.on_host("pods/web").await;
    world.tenant.delete("pods/web");
    world.host.wait(&copy, is_terminating).await;
    pass(1).await;
    let slow = world.tenant.inject(Fault::Delay(std::time::Duration::from_secs(5)).on("update pods/status"));
    world.host.remove(&copy);
    pass(1).await;
    assert_eq!((slow.hits(), world.companions("secrets")), (1, vec![]));
    world.tenant.wait("pods/web", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_token_goes_with_its_pod_and_is_not_renewed() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    world.end("pods/web").await;
    pass(600).await;
    assert_eq!((world.host.list("secrets"), world.tenant.faults.count("create serviceaccounts/token")), (vec![], 1));
}
