//! The other built-in kinds, events, and the settings that turn kinds off or show host objects.

use super::harness::*;

#[tokio::test(start_paused = true)]
async fn the_allowed_classes_are_shown() {
    let allow = json!({"ingressClasses": ["edge"], "runtimeClasses": ["sandbox"]});
    let (world, _podferry) = World::with(json!({"guard": {"allow": allow}})).await;
    world.host.create(object("IngressClass", "edge", json!({"spec": {"controller": "example.com/edge"}})));
    world.host.create(object("RuntimeClass", "sandbox", json!({"handler": "runc"})));
    world.tenant.wait("ingressclasses/edge", exists).await;
    world.tenant.wait("runtimeclasses/sandbox", exists).await;
}

#[tokio::test(start_paused = true)]
async fn a_network_policy_selects_the_tenants_pods_alone_and_loses_its_open_rules_behind_a_fence() {
    let (world, _podferry) = World::with(json!({})).await;
    let everywhere = json!([{"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]);
    let spec = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": everywhere});
    world.tenant.create(object("NetworkPolicy", "open", json!({"spec": spec})));
    let spec = &world.wait_for_copy("networkpolicies/open", exists).await["spec"];
    assert_eq!(
        spec["podSelector"]["matchLabels"],
        json!({"podferry.io/tenant": TENANT, "podferry.io/namespace": "default"})
    );
    assert_eq!(spec["egress"], everywhere);

    world.host.create(object(
        "NetworkPolicy",
        "fence",
        json!({"spec": {"podSelector": {}, "policyTypes": ["Egress"]}}),
    ));
    let fenced = world.wait_for_copy("networkpolicies/open", |copy| copy["spec"]["egress"] != everywhere).await;
    let own_pods = json!({"podSelector": {"matchLabels": {"podferry.io/tenant": TENANT}}});
    assert_eq!(fenced["spec"]["egress"], json!([{"to": [own_pods]}]));
}

#[tokio::test(start_paused = true)]
async fn a_named_host_secret_is_shown_follows_the_host_and_cannot_be_changed() {
    let show = json!([{"kind": "v1/Secret", "name": "registry", "as": "default/pull"}]);
    let (world, _podferry) = World::with(json!({"show": show})).await;
    let source = world.host.create(object("Secret", "registry", json!({"stringData": {"key": "one"}})));
    world.tenant.wait("secrets/pull", |shown| shown["data"] == source["data"]).await;
    let source = world.host.patch("secrets/registry", json!({"stringData": {"key": "two"}}));
    world.tenant.wait("secrets/pull", |shown| shown["data"] == source["data"]).await;
    world.tenant.patch("secrets/pull", json!({"stringData": {"mine": "three"}}));
    world.tenant.wait("secrets/pull", |shown| shown["data"] == source["data"]).await;
    assert_eq!(world.host.get("secrets/registry"), source);
    world.host.delete("secrets/registry");
    world.tenant.wait("secrets/pull", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_repeats_no_event_and_a_repeat_on_the_host_is_counted() {
    let (world, podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let copy = world.copy("pods/web");
    let subject =
        json!({"apiVersion": "v1", "kind": "Pod", "namespace": HOST_NAMESPACE, "name": copy.name(), "uid": copy.uid()});
    let event = json!({"involvedObject": subject, "reason": "Started", "message": format!("started {}", copy.name())});
    world.host.create(object("Event", "started", event));
    world.tenant.wait_for_event("web", "Started").await;
    drop(podferry);
    let _podferry = world.start(json!({})).await;
    world.host.patch("events/started", json!({"count": 5}));
    until("the events", || world.tenant.list("events"), |events| events.iter().any(|it| it["count"] == 5)).await;
    assert_eq!(world.tenant.events("web"), ["Started: started web"]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_without_host_rights_is_turned_off_and_the_rest_go_on() {
    let world = World::new();
    for resource in ["services", "endpointslices", "ingresses", "persistentvolumeclaims", "priorityclasses", "leases"] {
        world.host.rights.forbid(&format!("* {resource}"));
    }
    let _podferry = world.start(json!({"guard": {"ingressDomains": ["*"]}})).await;
    world.tenant.create(service("web", json!({})));
    world.run(pod("web", json!({}))).await;
    assert_eq!(world.host.list("services"), [Value::Null; 0]);
    for kind in ["Service", "Ingress", "PersistentVolumeClaim", "PriorityClass"] {
        let warning = format!(" {kind} objects are not synced: podferry may not");
        assert_eq!(world.log().matches(&warning).count(), 1, "{kind}");
    }
}
