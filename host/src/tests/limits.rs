//! Large objects, and what a tenant can make podferry hold.

use super::harness::*;

fn tolerations(count: usize) -> Value {
    json!({"tolerations": vec![json!({"key": "a"}); count]})
}

fn keys(count: usize) -> Value {
    (0..count).map(|number| (format!("key-number-{number}"), "value")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_dense_pod_is_refused_before_any_policy_sees_it_and_can_be_deleted() {
    let (world, podferry) = World::with(json!({})).await;
    let dense = pod("dense", tolerations(20_001));
    assert!(world.tenant.review(dense.clone()).await.unwrap_err().contains("more than 20000 maps"));
    world.tenant.create(dense);
    let refused = world.tenant.wait("pods/dense", |pod| pod["status"]["reason"] == "ProviderFailed").await;
    assert!(refused["status"]["message"].text().contains("more than 20000 maps"));
    assert_eq!(refused["spec"]["tolerations"].items().len(), 20_001);
    assert!(!podferry.page("/metrics").await.1.contains("policy=\"scheduling\""));

    world.tenant.delete("pods/dense");
    world.tenant.wait("pods/dense", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_running_pod_gets_its_status_however_large_either_side_has_grown() {
    let (world, _podferry) = World::with(json!({})).await;
    for (name, grows_on_host) in [("one", false), ("two", true)] {
        let object = format!("pods/{name}");
        world.run(pod(name, json!({}))).await;
        let copy = world.on_host(&object).await;
        let (cluster, grown) = if grows_on_host { (&world.host, &copy) } else { (&world.tenant, &object) };
        cluster.patch(grown, json!({"spec": {"ephemeralContainers": vec![json!({"env": [{"name": "a"}]}); 80_000]}}));
        world.host.set_status(&copy, json!({"phase": "Succeeded"}));
        pass(1).await;
        let status = world.tenant.get(&object)["status"].take();
        assert_eq!([&status["phase"], &status["containerStatuses"][0]["name"]], ["Succeeded", "main"]);
    }
}

#[tokio::test(start_paused = true)]
async fn heavy_objects_take_turns_and_hold_up_no_light_one() {
    let (world, _podferry) = World::with_widgets().await;
    let slow = world.host.inject(Fault::Delay(std::time::Duration::from_secs(2)).on("create widgets"));
    for number in 0..3 {
        world.tenant.create(widget(&format!("heavy-{number}"), json!({"parts": vec![json!({"a": 1}); 12_000]})));
    }
    until("the first write", || slow.hits(), |hits| *hits > 0).await;
    world.tenant.create(pod("light", json!({})));
    pass(1).await;
    assert_eq!((slow.hits(), exists(&world.copy("pods/light"))), (1, true));
    pass(10).await;
    assert_eq!(world.host.list("widgets").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_marker_of_an_object_with_many_keys_stays_small_and_a_removed_key_goes() {
    let (world, _podferry) = World::with_widgets().await;
    world.tenant.create(widget("w", json!({"map": keys(12_000), "size": 1})));
    let copy = world.on_host("widgets/w").await;
    assert!(world.host.get(&copy)["metadata"]["annotations"].to_string().len() < 64 << 10);

    world.host.patch(&copy, json!({"spec": {"hosts": "own"}}));
    world.tenant.patch("widgets/w", json!({"spec": {"map": {"key-number-1": null, "key-number-2": "other"}}}));
    pass(30).await;
    let spec = merged(world.tenant.get("widgets/w")["spec"].take(), json!({"hosts": "own"}));
    assert!(world.host.get(&copy)["spec"] == spec);
    assert_eq!(world.host.faults.count("patch widgets"), 1);
}

#[tokio::test(start_paused = true)]
async fn what_the_host_adds_to_a_map_with_many_keys_stays_when_the_tenant_changes_it() {
    let (world, _podferry) = World::with_widgets().await;
    world.tenant.create(widget("w", json!({"map": keys(2000)})));
    let copy = world.on_host("widgets/w").await;

    let addition = json!({"map": {"hosts": "own"}});
    world.host.patch(&copy, json!({"spec": addition}));
    world.tenant.patch("widgets/w", json!({"spec": {"map": {"key-number-1": null, "key-number-2": "other"}}}));
    pass(30).await;
    assert!(world.host.get(&copy)["spec"] == merged(world.tenant.get("widgets/w")["spec"].take(), addition));
    assert_eq!(world.host.faults.count("patch widgets"), 1);
}

#[tokio::test(start_paused = true)]
async fn in_a_fleet_only_the_tenant_that_is_over_its_budget_is_stopped_and_unused_data_costs_nothing() {
    let world = World::new();
    let red = world.add_tenant("red");
    for number in 0..20 {
        let (name, text) = (format!("large-{number}"), "x".repeat(100_000));
        world.tenant.create(object("ConfigMap", &name, json!({"data": {"a": text}, "binaryData": {"b": text}})));
        let bulky = json!({"metadata": {"annotations": {"a": text}}, "data": {&text: ""}});
        world.tenant.create(object("Secret", &name, bulky));
    }
    let entry = |name| json!({"name": name, "kubeconfig": format!("{name}.kubeconfig")});
    let podferry = world.start(json!({"memoryBudgetMiB": 1, "tenants": [entry(TENANT), entry("red")]})).await;
    until("both to be served", || podferry.leads("red"), |leads| *leads).await;

    let hoard = object("Namespace", "hoard", json!({"metadata": {"annotations": {"a": "x".repeat(2 << 20)}}}));
    red.create(hoard);
    red.create(pod("stopped", json!({})));
    world.run(pod("web", mounting("large-0"))).await;
    pass(60).await;
    assert_eq!(world.copy("configmaps/large-0")["data"], world.tenant.get("configmaps/large-0")["data"]);
    assert_eq!((podferry.leads(TENANT), world.copy("pods/stopped")), (true, Value::Null));
    assert!(world.log().contains("memoryBudgetMiB"));

    red.delete("namespaces/hoard");
    world.wait_for_copy("pods/stopped", exists).await;
}
