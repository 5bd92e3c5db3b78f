//! The host Service that admission makes ahead of the tenant's.

use super::harness::*;

fn at_node_port(name: &str, port: u16) -> Value {
    service(name, json!({"type": "NodePort", "ports": [{"port": 80, "protocol": "TCP", "nodePort": port}]}))
}

fn node_port(service: &Value) -> &Value {
    &service["spec"]["ports"][0]["nodePort"]
}

#[tokio::test(start_paused = true)]
async fn a_service_that_the_tenant_goes_on_to_refuse_is_never_published() {
    let (world, _podferry) =
        World::with(json!({"guard": {"allow": {"annotations": ["*"], "externalIPs": ["*"]}}})).await;
    let spec =
        json!({"type": "LoadBalancer", "externalIPs": ["203.0.113.7"], "loadBalancerSourceRanges": ["192.0.2.0/24"]});
    let named = json!({"metadata": {"annotations": {"example.com/hostname": "shop.test"}}});
    let admitted = world.tenant.review(merged(service("web", spec), named)).await.unwrap();
    let reserved = world.copy("services/web");
    let spec = &reserved["spec"];
    assert_eq!(
        [&spec["type"], &spec["selector"], &spec["externalIPs"]],
        [&json!("NodePort"), &Value::Null, &Value::Null]
    );
    assert_eq!(reserved.annotation("example.com/hostname"), None);

    world.tenant.create(admitted.clone());
    let copy = world.wait_for_copy("services/web", |copy| copy["spec"]["type"] == "LoadBalancer").await;
    // It is created as a load balancer, for the host's webhooks to see.
    assert_eq!((copy.uid() == reserved.uid(), node_port(&copy)), (false, node_port(&admitted)));
    assert_eq!(copy["spec"]["clusterIP"], admitted["spec"]["clusterIP"]);
    assert!(copy["spec"]["selector"].is_object() && copy.annotation("example.com/hostname").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_node_port_that_was_just_freed_can_be_taken() {
    let frees: [fn(&Cluster); 2] = [
        |tenant| tenant.delete("services/old"),
        |tenant| drop(tenant.patch("services/old", at_node_port("old", 30_001))),
    ];
    for (free, is_admitted) in frees.into_iter().flat_map(|free| [(free, true), (free, false)]) {
        let (world, _podferry) = World::with(json!({})).await;
        world.tenant.create(at_node_port("old", 30_000));
        world.wait_for_copy("services/old", exists).await;
        let is_for_old = |call: &podferry_testkit::Call| call.is_write() && call.name.starts_with("old");
        let _slow = world.host.inject(Fault::Delay(std::time::Duration::from_secs(1)).when(is_for_old));
        free(&world.tenant);
        let new = at_node_port("new", 30_000);
        world.tenant.create(if is_admitted { world.tenant.review(new).await.unwrap() } else { new });
        pass(10).await;
        assert_eq!(
            [world.tenant.get("services/new"), world.copy("services/new")].each_ref().map(node_port),
            [30_000; 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_port_is_not_held_for_a_service_that_never_came() {
    let (world, _podferry) = World::with(json!({})).await;
    world.tenant.review(at_node_port("refused", 30_000)).await.unwrap();
    world.tenant.create(world.tenant.review(at_node_port("mended", 30_000)).await.unwrap());
    pass(1).await;
    assert_eq!(node_port(&world.copy("services/mended")), 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_node_port_that_is_in_use_on_the_host_is_refused() {
    let (world, _podferry) = World::with(json!({})).await;
    world.host.create(at_node_port("admins", 30_000));
    world.tenant.create(at_node_port("own", 30_001));
    let own = world.wait_for_copy("services/own", exists).await;
    for port in [30_000, 30_001] {
        assert!(world.tenant.review(at_node_port("new", port)).await.unwrap_err().contains("nodePort"));
    }
    assert_eq!(world.copy("services/own"), own);
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_has_its_health_check_port_and_its_named_ports_reserved() {
    let (world, _podferry) = World::with(json!({})).await;
    world.host.create(at_node_port("admins", 30_000));
    let balanced = json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}});
    let local = merged(
        merged(service("web", json!({})), balanced.clone()),
        json!({"spec": {"externalTrafficPolicy": "Local"}}),
    );
    for taken in [
        merged(at_node_port("web", 30_000), balanced),
        merged(local.clone(), json!({"spec": {"healthCheckNodePort": 30_000}})),
    ] {
        assert!(world.tenant.review(taken).await.unwrap_err().contains("already allocated"));
    }
    let admitted = world.tenant.review(local).await.unwrap();
    assert_eq!(node_port(&admitted), &Value::Null);
    assert_eq!(admitted["spec"]["healthCheckNodePort"], node_port(&world.copy("services/web")).as_u64().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_review_that_waits_for_the_host_holds_up_no_other() {
    let (world, _podferry) = World::with(json!({})).await;
    let _slow = world.host.inject(Fault::Delay(std::time::Duration::from_secs(3)).on("create services"));
    let start = tokio::time::Instant::now();
    let other = async {
        pass(1).await;
        (world.tenant.review(pod("root", json!({"hostPID": true}))).await.is_err(), start.elapsed().as_secs())
    };
    assert_eq!(futures::join!(world.tenant.review(service("web", json!({}))), other).1, (true, 1));
}
