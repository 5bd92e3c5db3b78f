//! The webhook tells at once what podferry would refuse, and podferry does without it when it must.

use super::harness::*;

const REASON: &str = "spec.hostNetwork";

fn forbidden(name: &str) -> Value {
    pod(name, json!({"hostNetwork": true, "restartPolicy": "Never"}))
}

#[tokio::test(start_paused = true)]
async fn the_guards_and_a_policys_refusals_are_the_answer_also_to_a_dry_run() {
    let (world, _podferry) = World::with(json!({})).await;
    let azure = json!({"volumes": [{"name": "disk", "azureFile": {"secretName": "key", "shareName": "share"}}]});
    for is_dry_run in [false, true] {
        let refusal = world.tenant.review_as(forbidden("bad"), is_dry_run).await.unwrap_err();
        assert!(refusal.contains("refused by the guard") && refusal.contains(REASON), "{refusal}");
        let refusal = world.tenant.review_as(pod("bad", azure.clone()), is_dry_run).await.unwrap_err();
        assert_contains(&refusal, "refused by policy references: spec.volumes[0].azureFile");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_of_a_good_pod_leaves_nothing_behind() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(object("ConfigMap", "settings", json!({})));
    world.without_writes(world.tenant.review_as(pod("trial", mounting("settings")), true)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn with_podferry_down_pods_are_judged_later() {
    let world = World::new();
    world.tenant.create(pod("good", json!({})));
    world.tenant.create(forbidden("bad"));
    let _podferry = world.start(json!({})).await;
    world.wait_for_copy("pods/good", exists).await;
    let status = &world.tenant.wait("pods/bad", |pod| pod["status"]["phase"] == "Failed").await["status"];
    assert_eq!(status["reason"], "ProviderFailed");
    assert_contains(status["message"].text(), REASON);
    world.tenant.delete("pods/bad");
    world.tenant.wait("pods/bad", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn with_admission_off_the_webhook_is_withdrawn_and_pods_are_handled_all_the_same() {
    let (world, podferry) = World::with(json!({})).await;
    assert_eq!(world.tenant.list("mutatingwebhookconfigurations").len(), 1);
    drop(podferry);
    let _podferry = world.start(json!({"admission": {"enabled": false}})).await;
    until("the webhooks", || world.tenant.list("mutatingwebhookconfigurations"), Vec::is_empty).await;
    world.tenant.create(forbidden("bad"));
    world.tenant.wait_for_reason("bad", "ProviderFailed", REASON).await;
    world.run(pod("later", json!({}))).await;
}
