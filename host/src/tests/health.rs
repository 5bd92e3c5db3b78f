//! podferry is not blind, and never says that all is well when it is.

use super::fleet::{RED, kubeconfig, listing, of_secrets, secret};
use super::harness::*;

const OK: (u16, &str) = (200, "ok\n");

#[track_caller]
fn assert_page((code, text): (u16, String), (wanted_code, part): (u16, &str)) {
    assert_eq!(code, wanted_code, "{text}");
    assert_contains(&text, part);
}

async fn failures(podferry: &Podferry, tenant: &str) -> u32 {
    let start = format!("podferry_tenant_problems{{tenant=\"{tenant}\",severity=\"failure\"}} ");
    let metrics = podferry.page("/metrics").await.1;
    metrics.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).expect("the metric")
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_is_restored_behind_silent_connections_is_synced_again() {
    let (world, _podferry) = World::with(json!({})).await;
    let restore = world.tenant.server.back_up();
    world.run(pod("undone", json!({}))).await;
    for number in 0..500 {
        world.tenant.create(object("ConfigMap", &format!("later-{number}"), json!({})));
    }
    world.run(pod("undone-too", json!({}))).await;

    let silence = world.tenant.inject(Fault::Silence.on("watch *"));
    pass(1).await;
    drop(silence);
    restore();
    world.tenant.create(pod("new", json!({})));
    world.wait_for_copy("pods/new", exists).await;
    world.wait_for_copy("pods/undone", is_terminating).await;
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_cannot_be_seen_fails_the_probe_and_the_metric_and_its_lease_says_why() {
    let (world, podferry) = World::with(json!({})).await;
    let noted = || world.host.get("leases/podferry-blue").annotation("podferry.io/problems").map(str::to_owned);
    for fault in [Fault::Drop, Fault::Silence] {
        let outage = world.tenant.inject(fault.on("* pods"));
        pass(180).await;
        assert_page(podferry.page("/readyz").await, (503, "changes of the tenant's Pod objects are not seen"));
        assert_eq!(failures(&podferry, TENANT).await, 1);
        assert_contains(&noted().unwrap_or_default(), "Pod objects are not seen");

        drop(outage);
        pass(60).await;
        assert_page(podferry.page("/readyz").await, OK);
        assert_eq!((failures(&podferry, TENANT).await, noted()), (0, None));
    }
}

#[tokio::test(start_paused = true)]
async fn with_the_host_namespace_gone_the_probe_says_that_nobody_leads() {
    let (world, podferry) = World::with(json!({})).await;
    let gone =
        world.host.inject(Fault::Refuse(Status::new(404, "namespaces \"tenants\" not found")).on("create leases"));
    world.host.delete("leases/podferry-blue");
    pass(30).await;
    assert!(!podferry.leads(TENANT));
    assert_page(podferry.page("/readyz").await, (503, "nobody leads"));
    drop(gone);
    pass(30).await;
    assert!(podferry.leads(TENANT));
    assert_page(podferry.page("/readyz").await, OK);
}

#[tokio::test(start_paused = true)]
async fn a_fleets_tenant_with_a_typo_in_its_secret_has_its_metrics_and_is_served_once_that_is_mended() {
    let world = World::new();
    let _red = world.add_tenant(RED);
    world.host.create(secret(TENANT, json!({"kubeconfig": kubeconfig(&world, TENANT)})));
    world.host.create(secret(
        "of-red",
        json!({"kubeconfig": kubeconfig(&world, RED), "tenant.yaml": "{name: red, gaurd: {}}"}),
    ));
    let podferry = world.start(of_secrets()).await;
    pass(40).await;
    assert_contains(&podferry.page("/metrics").await.1, "podferry_leader{tenant=\"red\"} 0");
    assert_eq!((failures(&podferry, RED).await, failures(&podferry, TENANT).await), (1, 0));
    assert_page(podferry.page("/readyz").await, (200, "degraded\nred: Secret of-red: tenant.yaml.gaurd"));
    assert_page(podferry.page("/readyz/red").await, (503, "gaurd"));
    assert_page(podferry.page("/readyz/blue").await, OK);

    world.host.patch("secrets/of-red", json!({"stringData": {"tenant.yaml": "name: red"}}));
    pass(10).await;
    assert!(podferry.leads(RED));
    assert_page(podferry.page("/readyz").await, OK);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_config_is_a_warning_until_it_is_mended() {
    let (world, podferry) = World::with(json!({})).await;
    world.logs_anew("rejected the new config", || podferry.reconfigure(json!({"gaurd": {}}))).await;
    assert_page(podferry.page("/readyz").await, (200, "blue: warning: rejected the new config"));
    podferry.reconfigure(json!({}));
    pass(3).await;
    assert_eq!(podferry.page("/readyz").await.1, OK.1);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_leaves_on_the_lease_why_it_cannot_serve_a_tenant() {
    let world = World::new();
    let _podferry = world.start(listing(&[RED, TENANT])).await;
    pass(20).await;
    let lease = world.host.wait("leases/podferry-red", |lease| lease["spec"]["holderIdentity"] == "").await;
    assert_contains(lease.annotation("podferry.io/problems").unwrap_or_default(), "red.kubeconfig");
}
