//! A host object is podferry's only if its markers, its kind and its name agree.

use podferry_model::markers;

use super::harness::*;

/// As an operator makes one, or an admin who copies an object.
fn with_metadata_of(source: &Value, kind: &str, name: &str) -> Value {
    let metadata = json!({"labels": source["metadata"]["labels"], "annotations": source["metadata"]["annotations"]});
    object(kind, name, json!({"metadata": metadata}))
}

#[tokio::test(start_paused = true)]
async fn what_merely_inherits_markers_stays_even_under_the_same_name() {
    let (world, podferry) = World::with_widgets().await;
    world.tenant.create(widget("w", json!({})));
    world.tenant.create(pod("web", json!({})));
    let (widget, pod) = (world.wait_for_copy("widgets/w", exists).await, world.wait_for_copy("pods/web", exists).await);
    let heirs = [
        with_metadata_of(&widget, "Secret", "made-for-w"),
        with_metadata_of(&widget, "Secret", widget.name()),
        with_metadata_of(&widget, "Pod", widget.name()),
        with_metadata_of(&pod, "Pod", "debug-copy"),
        with_metadata_of(&world.companions("secrets")[0], "Secret", "backup"),
    ];
    let heirs = heirs.map(|heir| world.host.create(heir));
    pass(5).await;
    drop(podferry);
    let _podferry = world.start(with_rule(WIDGET, ".")).await;
    world.tenant.delete("widgets/w");
    world.tenant.remove("pods/web");
    pass(5).await;

    assert_eq!(world.host.list("widgets"), [Value::Null; 0]);
    for heir in heirs {
        assert_eq!(world.host.get(&format!("{}s/{}", heir["kind"].text().to_lowercase(), heir.name())), heir);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_from_before_the_place_was_marked_is_known_by_its_name() {
    let (world, podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    drop(podferry);
    let (copy, tokens) =
        (world.on_host("pods/web").await, format!("secrets/{}", world.companions("secrets")[0].name()));
    let heirs = [(&copy, "Pod"), (&tokens, "Secret")].map(|(original, kind)| {
        let unplaced = world.host.patch(original, json!({"metadata": {"annotations": {markers::PLACE: null}}}));
        world.host.create(with_metadata_of(&unplaced, kind, &format!("{}-backup", unplaced.name())))
    });

    let parent = world.host.get(&copy);
    let owners =
        json!({"metadata": {"ownerReferences": [{"kind": "Pod", "name": parent.name(), "uid": parent.uid()}]}});
    let namesake = world.host.create(merged(with_metadata_of(&parent, "ConfigMap", parent.name()), owners));

    let _podferry = world.start(json!({})).await;
    assert_eq!(world.host.get(&format!("configmaps/{}", parent.name())), namesake);
    assert!(is_running(&world.tenant.get("pods/web")));
    world.tenant.delete("pods/web");
    world.host.wait(&copy, is_terminating).await;
    world.host.remove(&copy);
    world.host.wait(&tokens, Value::is_null).await;
    pass(5).await;
    assert_eq!(
        ["pods", "secrets"].map(|resource| world.host.list(resource)[0].uid().to_owned()),
        heirs.each_ref().map(Json::uid)
    );
}

#[tokio::test(start_paused = true)]
async fn the_copy_of_an_unreadable_object_stays_as_it_is_until_that_is_deleted() {
    let (world, mut podferry) = World::with_widgets().await;
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    for (name, field, restarts) in [("one", "spec", false), ("two", "extra", false), ("three", "spec", true)] {
        let object = format!("widgets/{name}");
        world.tenant.create(widget(name, json!({"size": 1})));
        let copy = world.wait_for_copy(&object, exists).await;
        world.tenant.patch(&object, json!({field: deep}));
        if restarts {
            drop(podferry);
            podferry = world.start(with_rule(WIDGET, ".")).await;
        }
        world.tenant.wait_for_event(name, "nested more than 100 deep").await;
        assert_eq!(world.copy(&object), copy);
        world.tenant.delete(&object);
        world.wait_for_copy(&object, Value::is_null).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_claim_can_be_deleted() {
    let (world, _podferry) = World::with(json!({})).await;
    let object = "persistentvolumeclaims/data";
    world.tenant.create(claim("data", json!({})));
    world.host.provision(&world.on_host(object).await);
    world.tenant.wait(object, is_bound).await;
    world.tenant.patch(object, json!({"spec": {"selector": {"matchExpressions": vec![json!({}); 20_000]}}}));
    world.tenant.wait_for_event("data", "more than 20000 maps").await;
    world.tenant.delete(object);
    world.tenant.wait(object, Value::is_null).await;
    assert_eq!(world.copy(object), Value::Null);
}
