//! ConfigMaps and Secrets are on the host while a pod needs them.

use super::harness::*;

fn using(name: &str, sources: Value) -> Value {
    pod(name, json!({"containers": [{"name": "main", "image": "web:1", "envFrom": sources}]}))
}

fn using_login(name: &str) -> Value {
    using(name, json!([{"secretRef": {"name": "login"}}]))
}

/// The pod `one` runs, and names the ConfigMaps `settings` and `extra`, which is missing, and the Secret `login`.
async fn in_use() -> (World, Podferry) {
    let (world, podferry) = World::with(json!({})).await;
    let settings = json!({"data": {"COLOUR": "red"}, "binaryData": {"blob": "/wA="}});
    world.tenant.create(object("ConfigMap", "settings", settings));
    world.tenant.create(object("Secret", "login", json!({"type": "example.com/login", "data": {"WORD": "b2xk"}})));
    world.tenant.create(object("Secret", "unused", json!({})));
    let extra = json!({"configMapRef": {"name": "extra", "optional": true}});
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}, extra]);
    world.run(using("one", sources)).await;
    (world, podferry)
}

#[tokio::test(start_paused = true)]
async fn only_what_a_pod_names_is_copied_with_its_type_and_its_binary_data() {
    let (world, _podferry) = in_use().await;
    assert_eq!(world.copy("configmaps/settings")["binaryData"]["blob"], "/wA=");
    assert_eq!(world.copy("secrets/login")["type"], "example.com/login");
    assert_eq!(world.copy("secrets/unused"), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn an_optional_one_appears_when_it_is_created() {
    let (world, _podferry) = in_use().await;
    world.tenant.create(object("ConfigMap", "extra", json!({})));
    world.wait_for_copy("configmaps/extra", exists).await;
}

#[tokio::test(start_paused = true)]
async fn copies_are_kept_current() {
    let (world, _podferry) = in_use().await;
    world.tenant.patch("configmaps/settings", json!({"data": {"COLOUR": null, "SHAPE": "round"}}));
    world.tenant.patch("secrets/login", json!({"data": {"WORD": "bmV3"}}));
    world.wait_for_copy("configmaps/settings", |copy| copy["data"] == json!({"SHAPE": "round"})).await;
    world.wait_for_copy("secrets/login", |copy| copy["data"] == json!({"WORD": "bmV3"})).await;
}

#[tokio::test(start_paused = true)]
async fn copies_are_restored_when_the_host_changes_or_deletes_them() {
    let (world, _podferry) = in_use().await;
    world.host.patch(&world.on_host("secrets/login").await, json!({"data": {"WORD": "", "MORE": ""}}));
    world.host.delete(&world.on_host("configmaps/settings").await);
    world.wait_for_copy("secrets/login", |copy| copy["data"] == json!({"WORD": "b2xk"})).await;
    world.wait_for_copy("configmaps/settings", |copy| copy["data"] == json!({"COLOUR": "red"})).await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_goes_with_its_last_user() {
    let (world, _podferry) = in_use().await;
    world.run(pod("two", mounting("settings"))).await;
    world.end("pods/one").await;
    world.wait_for_copy("secrets/login", Value::is_null).await;
    assert!(exists(&world.copy("configmaps/settings")));
    world.end("pods/two").await;
    world.wait_for_copy("configmaps/settings", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_host_secret_under_the_wanted_name_is_neither_overwritten_nor_handed_to_the_pod() {
    let (world, podferry) = in_use().await;
    let place = world.on_host("secrets/login").await;
    world.end("pods/one").await;
    world.host.wait(&place, Value::is_null).await;
    let foreign = world.host.create(object("Secret", place.trim_start_matches("secrets/"), json!({})));
    world.tenant.create(using_login("web"));
    world.tenant.wait_for_event("web", "is taken on the host").await;
    assert_eq!(world.tenant.get("pods/web")["status"]["reason"], "ProviderFailed");
    podferry.stop().await;
    world.start(json!({"sync": {"secrets": {"all": true}}})).await.stop().await;
    let _podferry = world.start(json!({})).await;
    assert_eq!((world.copy("pods/web"), world.host.get(&place)), (Value::Null, foreign));
}

#[tokio::test(start_paused = true)]
async fn all_of_a_kind_can_be_copied_until_that_is_switched_off_again() {
    let (world, podferry) = World::with(json!({"sync": {"secrets": {"all": true}}})).await;
    world.tenant.create(object("Secret", "unused", json!({})));
    world.wait_for_copy("secrets/unused", exists).await;
    drop(podferry);
    let _podferry = world.start(json!({})).await;
    world.wait_for_copy("secrets/unused", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn with_all_a_config_map_is_copied_for_as_long_as_the_selector_matches() {
    let (world, _podferry) = World::with(json!({"sync": {"configMaps": {"all": true, "selector": "share"}}})).await;
    world.tenant.create(object("ConfigMap", "unused", labels(json!({"share": "yes"}))));
    world.wait_for_copy("configmaps/unused", exists).await;
    world.tenant.patch("configmaps/unused", labels(Value::Null));
    world.wait_for_copy("configmaps/unused", Value::is_null).await;
}
