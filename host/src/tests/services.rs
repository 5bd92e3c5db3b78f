//! A Service's copy and its endpoints.

use super::harness::*;

fn slice(address: &str) -> Value {
    let fields = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "manual"}},
        "addressType": "IPv4", "ports": [{"name": "", "port": 8080}], "endpoints": [{"addresses": [address]}],
    });
    object("EndpointSlice", "manual-1", fields)
}

/// A Service without a selector, whose slice came first and leads to a pod.
async fn with_own_endpoints() -> (World, Podferry) {
    let world = World::new();
    world.host.create(object(
        "Node",
        "node-1",
        json!({"spec": {"podCIDR": "10.244.0.0/24", "podCIDRs": ["10.244.0.0/24"]}}),
    ));
    world.host.set_status("nodes/node-1", json!({"addresses": [{"type": "InternalIP", "address": "10.200.0.1"}]}));
    let podferry = world.start(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let address = json!({"podIP": "10.244.0.5", "podIPs": [{"ip": "10.244.0.5"}]});
    world.host.set_status(&world.on_host("pods/web").await, address);
    world.tenant.create(slice("10.244.0.5"));
    pass(1).await;
    world.tenant.create(service("manual", json!({"selector": null})));
    world.wait_for_copy("endpointslices/manual-1", exists).await;
    (world, podferry)
}

#[tokio::test(start_paused = true)]
async fn an_external_name_that_names_a_tenant_service_names_its_copy() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(service("plain", json!({})));
    let alias = json!({"type": "ExternalName", "externalName": "plain.default.svc.cluster.local", "selector": null});
    world.tenant.create(service("alias", alias));
    let target = format!("{}.{HOST_NAMESPACE}.svc", world.wait_for_copy("services/plain", exists).await.name());
    assert_contains(world.wait_for_copy("services/alias", exists).await["spec"]["externalName"].text(), &target);
}

#[tokio::test(start_paused = true)]
async fn external_ips_need_the_admins_word() {
    let (world, _podferry) = World::with(json!({})).await;
    let refusal = world.tenant.review(service("grab", json!({"externalIPs": ["192.0.2.7"]}))).await.unwrap_err();
    assert_contains(&refusal, "guard.allow.externalIPs");
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_reserves_nothing_and_a_second_create_of_a_name_leaves_its_copy_alone() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(world.tenant.review(service("plain", json!({}))).await.unwrap());
    pass(1).await;
    let before = world.host.list("services");
    world.tenant.review_as(service("dry", json!({})), true).await.unwrap();
    world.tenant.review(service("plain", json!({"type": "NodePort"}))).await.unwrap();
    assert_eq!(world.host.list("services"), before);
}

#[tokio::test(start_paused = true)]
async fn the_reservation_of_a_create_that_failed_stays_until_it_expires() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.review(service("failed", json!({}))).await.unwrap();
    pass(85).await;
    assert!(exists(&world.copy("services/failed")));
    pass(10).await;
    assert_eq!(world.copy("services/failed"), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_change_by_hand_is_undone_and_what_a_host_controller_adds_stays() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(service("web", json!({})));
    let (place, before) = (world.on_host("services/web").await, world.copy("services/web"));
    let change = json!({
        "metadata": {"annotations": {"controller.example.com/seen": "yes"}},
        "spec": {"selector": {"podferry.io/tenant": null, "extra": "1"}},
    });
    world.host.patch(&place, change);
    let after = world.host.wait(&place, |copy| copy["spec"] == before["spec"]).await;
    assert_eq!(after.annotation("controller.example.com/seen"), Some("yes"));
}

#[tokio::test(start_paused = true)]
async fn a_copy_goes_with_its_service() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(service("web", json!({"type": "NodePort"})));
    let place = world.on_host("services/web").await;
    world.tenant.delete("services/web");
    world.host.wait(&place, Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_is_the_hosts_own_is_refused_until_it_is_mended() {
    let (world, _podferry) = with_own_endpoints().await;
    world.tenant.patch("endpointslices/manual-1", slice("10.200.0.1"));
    world.tenant.wait_for_reason("manual-1", "SyncRefused", "endpointCidrs").await;
    world.wait_for_copy("endpointslices/manual-1", Value::is_null).await;
    world.tenant.patch("endpointslices/manual-1", slice("10.244.0.5"));
    world.wait_for_copy("endpointslices/manual-1", exists).await;
}

#[tokio::test(start_paused = true)]
async fn a_selector_takes_the_slices_back() {
    let (world, _podferry) = with_own_endpoints().await;
    world.tenant.patch("services/manual", json!({"spec": {"selector": {"app": "web"}}}));
    world.wait_for_copy("endpointslices/manual-1", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_copy_gets_back_what_the_host_frees_a_moment_late() {
    for field in ["spec.clusterIPs", "spec.ports[0].nodePort"] {
        let (world, _podferry) = World::with(json!({})).await;
        world.tenant.create(service("web", json!({"type": "NodePort"})));
        let (place, before) = (world.on_host("services/web").await, world.copy("services/web"));
        let late = Fault::Refuse(Status::invalid(field, "is already allocated"));
        let late = world.host.inject(late.on("create services").times(1));
        world.host.delete(&place);
        let again = world.host.wait(&place, |copy| exists(copy) && copy.uid() != before.uid()).await;
        assert_eq!((late.hits(), &again["spec"]), (1, &before["spec"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_translated_again_with_the_address_and_port_that_the_host_gave() {
    let seen = r#".metadata.labels.seen = "\($original.spec.clusterIP)-\($original.spec.ports[0].nodePort)""#;
    let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": 30_500}]);
    for taken in [json!({"type": "NodePort", "clusterIP": "10.96.0.50"}), json!({"type": "NodePort", "ports": ports})] {
        let (world, _podferry) = World::with(with_rule("v1/Service", seen)).await;
        world.host.create(service("admins", taken.clone()));
        let asked = world.tenant.create(service("web", taken));
        pass(5).await;
        let (own, copy) = (&world.tenant.get("services/web")["spec"], world.copy("services/web"));
        assert_ne!(*own, asked["spec"]);
        assert_eq!(copy.label("seen"), Some(&*format!("{}-{}", own["clusterIP"].text(), own["ports"][0]["nodePort"])));
    }
}

#[tokio::test(start_paused = true)]
async fn the_tenant_gets_a_range_of_the_hosts_when_a_service_first_needs_it() {
    let (world, _podferry) = World::with(json!({})).await;
    world.host.create(object("ServiceCIDR", "second", json!({"spec": {"cidrs": ["10.97.0.0/24"]}})));
    world.tenant.review(service("usual", json!({}))).await.unwrap();
    assert_eq!(world.tenant.list("servicecidrs").len(), 1);
    world.tenant.review(service("beyond", json!({"clusterIP": "10.97.0.5"}))).await.unwrap();
    assert_eq!(world.tenant.get("servicecidrs/podferry-10-97-0-0-24")["spec"]["cidrs"], json!(["10.97.0.0/24"]));
}

/// Each of `count` Services gets what `field` was in the next, while podferry is not running.
async fn rotate_unseen(count: usize, field: &str) -> (World, Podferry, Vec<(String, Value)>) {
    let (world, podferry) = World::with(json!({})).await;
    let names = Vec::from_iter((0..count).map(|n| format!("services/web-{n}")));
    (0..count).for_each(|n| drop(world.tenant.create(service(&format!("web-{n}"), json!({"type": "NodePort"})))));
    pass(1).await;
    podferry.stop().await;
    let mut values = Vec::from_iter(names.iter().map(|name| world.tenant.get(name)["spec"][field].clone()));
    values.rotate_left(1);
    let freed = json!({"spec": {"type": "ExternalName", field: null}});
    names.iter().for_each(|name| drop(world.tenant.patch(name, freed.clone())));
    for (name, value) in names.iter().zip(&values) {
        world.tenant.patch(name, json!({"spec": {"type": "NodePort", field: value}}));
    }
    let podferry = world.start(json!({})).await;
    pass(60).await;
    (world, podferry, names.into_iter().zip(values).collect())
}

#[tokio::test(start_paused = true)]
async fn services_that_hold_each_others_addresses_get_those_of_their_copies() {
    for count in [2, 3] {
        let (world, _podferry, rotated) = rotate_unseen(count, "clusterIP").await;
        for (name, _) in rotated {
            assert_eq!(world.tenant.get(&name)["spec"]["clusterIP"], world.copy(&name)["spec"]["clusterIP"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn services_can_trade_their_node_ports() {
    for count in [2, 3] {
        let (world, _podferry, rotated) = rotate_unseen(count, "ports").await;
        for (name, ports) in rotated {
            assert_eq!([&world.tenant.get(&name)["spec"]["ports"], &world.copy(&name)["spec"]["ports"]], [&ports; 2]);
        }
    }
}

fn at_node_port(name: &str, port: u16) -> Value {
    service(
        name,
        json!({"type": "NodePort", "ports": [{"name": "http", "port": 80, "protocol": "TCP", "nodePort": port}]}),
    )
}

#[tokio::test(start_paused = true)]
async fn node_ports_that_were_traded_during_an_outage_of_the_host_are_kept() {
    let (world, _podferry) = World::with(json!({})).await;
    let moved =
        |n: u16, port| world.tenant.patch(&format!("services/web-{n}"), at_node_port(&format!("web-{n}"), port));
    (0..4).for_each(|n| drop(world.tenant.create(at_node_port(&format!("web-{n}"), 30_000 + n))));
    pass(1).await;
    let outage = world.host.inject(Fault::Refuse(Status::new(500, "not now")).on("patch services"));
    for (n, port) in [(0, 30_009), (1, 30_000), (2, 30_001), (3, 30_002), (0, 30_003)] {
        moved(n, port);
    }
    pass(600).await;
    drop(outage);
    pass(600).await;
    for (n, port) in [(0, 30_003), (1, 30_000), (2, 30_001), (3, 30_002)] {
        let name = format!("services/web-{n}");
        assert_eq!(
            [world.tenant.get(&name), world.copy(&name)].map(|it| it["spec"]["ports"][0]["nodePort"].clone()),
            [port; 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_port_that_makes_way_keeps_its_name_while_it_waits() {
    let (world, _podferry) = World::with(json!({})).await;
    for (name, port) in [("stuck", 30_000), ("middle", 30_001)] {
        world.tenant.create(at_node_port(name, port));
    }
    pass(1).await;
    let is_for_stuck = |call: &podferry_testkit::Call| call.is_write() && call.name.starts_with("stuck");
    let _stuck = world.host.inject(Fault::Refuse(Status::new(500, "not now")).when(is_for_stuck));
    world.tenant.patch("services/stuck", at_node_port("stuck", 30_002));
    world.tenant.patch("services/middle", at_node_port("middle", 30_000));
    world.tenant.create(at_node_port("last", 30_001));
    pass(3).await;
    assert_eq!(world.copy("services/last")["spec"]["ports"][0]["nodePort"], 30_001);
    assert_eq!(world.copy("services/middle")["spec"]["ports"][0]["name"], "http");
}
