//! What was found out at start is found out again.

use std::time::Duration;

use super::harness::*;

const LEASES: &str = "* leases";

/// Lets the time pass, and panics if two ever lead. Returns how many do in the end.
async fn leaders_after(seconds: u32, replicas: &[Podferry]) -> usize {
    let count = || replicas.iter().filter(|replica| replica.leads(TENANT)).count();
    for _ in 0..seconds * 10 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert!(count() <= 1, "two lead");
    }
    count()
}

#[tokio::test(start_paused = true)]
async fn one_leads_before_while_and_after_the_right_to_leases_is_gone() {
    let (world, first) = World::with(json!({})).await;
    let mut replicas = vec![first, world.spawn(json!({}), 1)];
    assert_eq!(leaders_after(5, &replicas).await, 1);
    world.host.rights.forbid(LEASES);
    replicas.push(world.spawn(json!({}), 2));
    assert_eq!(leaders_after(40, &replicas).await, 1);
    world.run(pod("meanwhile", json!({}))).await;

    world.host.rights.grant_all();
    assert_eq!(leaders_after(40, &replicas).await, 1);
    world.run(pod("afterwards", json!({}))).await;
    assert_eq!(world.tenant.in_namespace("kube-system").get("leases/podferry-blue")["spec"]["holderIdentity"], "");
    assert_eq!(world.host.faults.count("create pods"), 2);
}

#[tokio::test(start_paused = true)]
async fn two_processes_with_one_host_name_and_port_elect_one_leader() {
    let (world, first) = World::with(json!({})).await;
    assert_eq!(leaders_after(60, &[first, world.spawn_twin(json!({}))]).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_restart_on_the_same_machine_and_port_takes_the_lease_back_at_once() {
    let (world, crashed) = World::with(json!({})).await;
    drop(crashed);
    pass(1).await;
    assert_eq!(leaders_after(2, &[world.spawn(json!({}), 0)]).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_right_that_comes_late_is_used_and_one_that_goes_is_reported() {
    let world = World::new();
    world.host.rights.forbid("* services");
    let podferry = world.start(json!({})).await;
    let page = async || podferry.page("/readyz").await.1;
    assert_contains(&page().await, "Service objects are not synced");
    world.tenant.create(service("web", json!({})));
    world.host.rights.grant_all();
    world.wait_for_copy("services/web", exists).await;
    pass(10).await;
    assert_eq!(page().await, "ok\n");

    world.host.rights.forbid("create pods");
    world.tenant.create(pod("web", json!({})));
    pass(30).await;
    let (code, text) = podferry.page("/readyz").await;
    assert_eq!(code, 503);
    assert_contains(&text, "podferry may not create pods");
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_strips_no_finalizer_and_the_claims_copy_goes_once_it_is_back() {
    let (world, podferry) = World::with(json!({})).await;
    world.tenant.create(claim("data", json!({})));
    world.wait_for_copy("persistentvolumeclaims/data", exists).await;
    podferry.stop().await;

    world.host.rights.forbid("delete persistentvolumeclaims");
    let _podferry = world.start(json!({})).await;
    pass(10).await;
    world.tenant.delete("persistentvolumeclaims/data");
    world.tenant.wait_for_event("data", "waiting for the host to let podferry delete its copy").await;
    world.host.rights.grant_all();
    world.tenant.wait("persistentvolumeclaims/data", Value::is_null).await;
    assert_eq!(world.copy("persistentvolumeclaims/data"), Value::Null);
}

fn slice(name: &str, address: &str) -> Value {
    let content = json!({"addressType": "IPv4", "endpoints": [{"addresses": [address]}], "ports": [{"port": 80}]});
    object("EndpointSlice", name, merged(content, labels(json!({"kubernetes.io/service-name": "outside"}))))
}

#[tokio::test(start_paused = true)]
async fn no_endpoint_passes_before_the_hosts_ranges_are_known_and_none_inside_them_afterwards() {
    for (pattern, inside) in [("list nodes", "10.244.1.7"), ("list servicecidrs", "10.96.200.1")] {
        let world = World::new();
        world.host.create(object("Node", "node-1", json!({"spec": {"podCIDRs": ["10.244.1.0/24"]}})));
        let faults = [pattern, "create services"].map(|pattern| {
            let is_hit =
                move |call: &podferry_testkit::Call| call.is(pattern) && (call.verb == "list" || call.is_dry_run());
            world.host.inject(Fault::Refuse(Status::new(500, "etcd is away")).when(is_hit))
        });
        let _podferry = world.start(json!({})).await;
        world.tenant.create(service("outside", json!({"selector": null})));
        world.tenant.create(slice("hosts", inside));
        world.tenant.create(slice("public", "203.0.113.7"));
        world.run(pod("web", json!({}))).await;
        pass(20).await;
        assert_eq!(world.copy("endpointslices/hosts"), Value::Null, "{pattern}");

        drop(faults);
        world.wait_for_copy("endpointslices/public", exists).await;
        world.tenant.wait_for_reason("hosts", "SyncRefused", inside).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_range_of_a_new_host_node_is_closed_too() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.create(service("outside", json!({"selector": null})));
    world.tenant.create(slice("early", "10.244.1.7"));
    world.wait_for_copy("endpointslices/early", exists).await;
    world.host.create(object("Node", "node-1", json!({"spec": {"podCIDRs": ["10.244.1.0/24"]}})));
    world.wait_for_copy("endpointslices/early", Value::is_null).await;
}

#[tokio::test(start_paused = true)]
async fn one_leads_whichever_verb_comes_and_goes_and_whenever_a_process_starts() {
    for verbs in ["create leases", "list leases", "update leases", LEASES] {
        let (world, first) = World::with(json!({})).await;
        let mut replicas = vec![first];
        for round in 0..2 {
            world.host.rights.forbid(verbs);
            replicas.push(world.spawn(json!({}), round * 2 + 1));
            assert_eq!(leaders_after(150, &replicas).await, 1, "{verbs}");
            world.host.rights.grant_all();
            replicas.push(world.spawn(json!({}), round * 2 + 2));
            assert_eq!(leaders_after(40, &replicas).await, 1, "{verbs}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_cannot_watch_the_lease_takes_over_all_the_same() {
    let (world, leader) = World::with(json!({})).await;
    let standby = [world.spawn(json!({}), 1)];
    world.wait_for_log("standing by").await;
    let _faults = ["watch leases", "list leases"].map(|pattern| world.host.inject(Fault::Drop.on(pattern)));
    pass(10).await;
    drop(leader);
    assert_eq!(leaders_after(60, &standby).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_right_that_the_tenant_takes_away_is_reported_until_it_is_back() {
    let (world, podferry) = World::with(json!({})).await;
    world.tenant.rights.forbid("create serviceaccounts/token");
    world.tenant.create(pod("web", json!({})));
    pass(30).await;
    assert_contains(&podferry.page("/readyz").await.1, "may not create serviceaccounts/token in the tenant");
    world.tenant.rights.grant_all();
    pass(30).await;
    assert_eq!(podferry.page("/readyz").await, (200, "ok\n".to_owned()));
}
