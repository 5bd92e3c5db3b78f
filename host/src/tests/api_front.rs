//! The way from a pod to its API server, on a host that refuses a slice which leads into its own network.

use podferry_engine::services::front_problem;
use podferry_testkit::Injected;

use super::harness::*;

fn refuse_slices(world: &World) -> Injected {
    let refusal = Status::new(403, "endpoint address 192.0.2.1 is not allowed");
    world
        .host
        .inject(Fault::Refuse(refusal).when(|call| call.is("create endpointslices") || call.is("patch endpointslices")))
}

fn run_control_plane(world: &World, release: &str, address: &str) {
    let own = labels(json!({"podferry.io/release": release, "podferry.io/component": "control-plane"}));
    world.host.create(merged(pod(release, json!({})), own));
    world.host.set_status(&format!("pods/{release}"), json!({"podIP": address}));
    if release == "own" {
        world.network.route(address, &world.tenant);
    }
}

fn selector(world: &World) -> Value {
    world.companions("services")[0]["spec"]["selector"].clone()
}

#[tokio::test(start_paused = true)]
async fn the_front_selects_the_charts_control_plane_and_goes_on_doing_so_while_that_restarts() {
    let world = World::new();
    run_control_plane(&world, "neighbour", "192.0.2.9");
    run_control_plane(&world, "own", "192.0.2.1");
    let _refusal = refuse_slices(&world);
    assert_eq!(front_problem(&world.observe(json!({})).await.reader).await, None);
    let _podferry = world.start(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let wanted = json!({"podferry.io/release": "own", "podferry.io/component": "control-plane"});
    assert_eq!(selector(&world), wanted);

    // The second is the neighbour's, which a tenant can write there.
    for address in ["192.0.2.2", "192.0.2.9"] {
        world.tenant.patch("endpointslices/kubernetes", json!({"endpoints": [{"addresses": [address]}]}));
        pass(30).await;
        assert_eq!(selector(&world), wanted);
    }
    assert_eq!(world.host.get("leases/podferry-blue").annotation("podferry.io/problems"), None);
}

#[tokio::test(start_paused = true)]
async fn a_selector_gives_way_to_a_slice_only_once_it_selects_nothing() {
    let world = World::new();
    run_control_plane(&world, "own", "192.0.2.1");
    let refusal = refuse_slices(&world);
    let _podferry = world.start(json!({})).await;
    world.run(pod("web", json!({}))).await;
    drop(refusal);
    world.tenant.patch("endpointslices/kubernetes", json!({"endpoints": [{"addresses": ["192.0.2.2"]}]}));
    pass(30).await;
    assert_eq!(selector(&world)["podferry.io/release"], "own");

    world.host.delete("pods/own");
    until("the selector to go", || selector(&world), Value::is_null).await;
    assert_eq!(world.companions("endpointslices")[0]["endpoints"][0]["addresses"], json!(["192.0.2.2"]));
}

#[tokio::test(start_paused = true)]
async fn a_slice_that_may_no_longer_be_changed_gives_way_to_a_selector() {
    let (world, _podferry) = World::with(json!({})).await;
    world.run(pod("web", json!({}))).await;
    assert_eq!((world.companions("endpointslices").len(), selector(&world)), (1, Value::Null));
    let _refusal = refuse_slices(&world);
    run_control_plane(&world, "own", "192.0.2.2");
    world.tenant.patch("endpointslices/kubernetes", json!({"endpoints": [{"addresses": ["192.0.2.2"]}]}));
    until("the slice to go", || world.companions("endpointslices"), Vec::is_empty).await;
    assert_eq!(selector(&world)["podferry.io/release"], "own");
}

#[tokio::test(start_paused = true)]
async fn without_any_route_pods_start_and_the_admin_is_told_until_the_host_gives_way() {
    let world = World::new();
    let refusal = refuse_slices(&world);
    let found = front_problem(&world.observe(json!({})).await.reader).await.unwrap();
    assert_contains(&found.text, "endpointslices/restricted");
    let configured = world.observe(json!({"apiServer": {"host": "api.example"}})).await;
    assert_eq!(front_problem(&configured.reader).await, None);

    let _podferry = world.start(json!({})).await;
    world.run(pod("web", json!({}))).await;
    let noted = || world.host.get("leases/podferry-blue").annotation("podferry.io/problems").map(str::to_owned);
    assert_contains(&until("the note", noted, Option::is_some).await.unwrap(), "pods cannot reach");
    drop(refusal);
    until("the note to go", noted, Option::is_none).await;
    assert_eq!(world.companions("endpointslices").len(), 1);
}
