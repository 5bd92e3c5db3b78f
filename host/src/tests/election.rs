//! Of several replicas, only the one that holds the Lease writes.

use super::harness::*;

const LEASE: &str = "leases/podferry-blue";

/// The leader, and a replica that stands by.
async fn two_replicas() -> (World, Podferry, Podferry) {
    let (world, leader) = World::with(json!({})).await;
    let standby = world.spawn(json!({}), 1);
    world.wait_for_log("standing by").await;
    (world, leader, standby)
}

#[tokio::test(start_paused = true)]
async fn a_standby_leaves_the_work_to_a_leader_that_lives() {
    let (world, leader, standby) = two_replicas().await;
    pass(60).await;
    world.run(pod("web", json!({}))).await;
    assert!(leader.leads(TENANT) && !standby.leads(TENANT));
    assert_eq!(world.host.faults.count("create pods"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_stopped_hands_over_at_once() {
    let (world, leader, standby) = two_replicas().await;
    leader.stop().await;
    pass(2).await;
    assert!(standby.leads(TENANT));
    world.run(pod("web", json!({}))).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_crashes_is_followed_once_its_lease_has_run_out_and_no_pod_notices() {
    let (world, leader, standby) = two_replicas().await;
    world.run(pod("web", json!({}))).await;
    let take_over = async {
        drop(leader);
        pass(11).await;
        assert!(!standby.leads(TENANT));
        pass(6).await;
        assert!(standby.leads(TENANT));
    };
    world.without_writes(take_over).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_writing_before_its_lease_runs_out() {
    let (world, podferry) = World::with(json!({})).await;
    let cut = world.host.inject(Fault::Drop.on("update leases"));
    pass(11).await;
    world.tenant.create(pod("web", json!({})));
    pass(20).await;
    assert_eq!((podferry.leads(TENANT), world.copy("pods/web")), (false, Value::Null));
    drop(cut);
    world.wait_for_copy("pods/web", exists).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_lease_is_taken_stands_by() {
    let (world, podferry) = World::with(json!({})).await;
    world.host.patch(LEASE, json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}}));
    pass(30).await;
    assert!(!podferry.leads(TENANT));
    assert_eq!(world.host.get(LEASE)["spec"]["holderIdentity"], "another");
}
