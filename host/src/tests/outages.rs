//! Faults of either API server, under pod churn. With `SOAK=1` each is tried with many seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::markers;
use podferry_testkit::{Call, Rule};

use super::harness::*;

const STEP: Duration = Duration::from_secs(2);

/// Starts the host's new pods, and ends those that are deleted.
fn play_kubelet(host: &Cluster) {
    for pod in host.list("pods") {
        let object = format!("pods/{}", pod.name());
        if pod.is_terminating() {
            host.remove(&object);
        } else if !is_running(&pod) {
            host.start_pod(&object);
        }
    }
}

/// Creates or deletes one of a few pods, perhaps by force.
fn churn(tenant: &Cluster, random: &mut fastrand::Rng) {
    let name = format!("churn-{}", random.u8(..3));
    match (tenant.try_create(pod(&name, json!({}))), random.bool()) {
        (Ok(_), _) => {}
        (Err(_), true) => tenant.delete(&format!("pods/{name}")),
        (Err(_), false) => tenant.remove(&format!("pods/{name}")),
    }
}

/// Counts the host pods that each tenant pod ever gets.
fn witness(host: &Cluster) -> Arc<Mutex<BTreeMap<String, u32>>> {
    let counts = Arc::new(Mutex::new(BTreeMap::new()));
    let noted = counts.clone();
    host.server.admit(move |call, pod, store| {
        if call.is("create pods") && !call.is_dry_run() && store.list("pods").all(|other| other.name() != pod.name()) {
            *noted.lock().entry(pod.annotation(markers::UID).unwrap().to_owned()).or_default() += 1;
        }
        Ok(())
    });
    counts
}

/// Whether each tenant pod runs, and the host has those pods, their tokens, and no others.
fn agree(world: &World) -> bool {
    let pods = world.tenant.list("pods");
    let uids: BTreeSet<_> = pods.iter().map(|pod| pod.uid().to_owned()).collect();
    let marked = |resource| -> BTreeSet<_> {
        world.host.list(resource).iter().map(|copy| copy.annotation(markers::UID).unwrap().to_owned()).collect()
    };
    pods.iter().all(|pod| is_running(pod) && !pod.is_terminating())
        && marked("pods") == uids
        && marked("secrets") == uids
}

fn one_in_three(fault: Fault, seed: u64, picks: fn(&Call) -> bool) -> Rule {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    fault.when(move |call| picks(call) && random.lock().u8(..3) == 0)
}

/// Each side has the fault in turn. Afterwards there is no duplicate or orphan, and a steady pod and its claim are as they were.
async fn outlast(rule: impl Fn(u64) -> Rule, compacts: bool) {
    for seed in 1..=if std::env::var_os("SOAK").is_some() { 20 } else { 1 } {
        let world = World::with_seed(seed);
        let (counts, _podferry) = (witness(&world.host), world.start(json!({})).await);
        world.tenant.create(claim("data", json!({})));
        world.host.provision(&world.on_host("persistentvolumeclaims/data").await);
        world.run(pod("steady", using_claim("data"))).await;
        world.run(pod("churn-0", json!({}))).await;
        let (data, mut random) = (world.copy("persistentvolumeclaims/data"), fastrand::Rng::with_seed(seed));

        for (round, side) in [("tenant", &world.tenant), ("host", &world.host)] {
            let fault = side.inject(rule(seed));
            for _ in 0..30 {
                churn(&world.tenant, &mut random);
                tokio::time::sleep(STEP).await;
                play_kubelet(&world.host);
            }
            assert!(fault.hits() > 0, "seed {seed}: the {round} had no fault");
            if compacts {
                side.server.compact();
            }
            drop(fault);
            world.tenant.patch("pods/steady", labels(json!({"round": round})));
            world.tenant.create(pod(&format!("after-{round}"), json!({})));
            let is_over = || {
                play_kubelet(&world.host);
                agree(&world) && world.copy("pods/steady").label("round") == Some(round)
            };
            until(&format!("seed {seed}: agreement after the {round}'s fault"), is_over, |is_over| *is_over).await;
        }
        let counts = counts.lock();
        assert!(counts.len() > 3 && counts.values().all(|count| *count == 1), "seed {seed}: {counts:?}");
        assert_eq!(world.copy("persistentvolumeclaims/data"), data);
    }
}

#[tokio::test(start_paused = true)]
async fn throttling_loses_nothing() {
    let status = Status { retry_after_seconds: Some(1), ..Status::new(429, "slow down") };
    outlast(|seed| one_in_three(Fault::Refuse(status.clone()), seed, |_| true), false).await;
}

#[tokio::test(start_paused = true)]
async fn server_errors_lose_nothing() {
    outlast(|seed| one_in_three(Fault::Refuse(Status::new(500, "etcd is away")), seed, |_| true), false).await;
}

#[tokio::test(start_paused = true)]
async fn lost_replies_lose_nothing() {
    outlast(|seed| one_in_three(Fault::DropAnswer, seed, Call::is_write), false).await;
}

#[tokio::test(start_paused = true)]
async fn events_that_are_missed_and_then_compacted_away_lose_nothing() {
    outlast(|_| Fault::Drop.on("watch *"), true).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_cut_off_loses_nothing() {
    outlast(|_| Fault::Drop.on("* *"), false).await;
}

#[tokio::test(start_paused = true)]
async fn watches_that_go_silent_lose_nothing() {
    outlast(|_| Fault::Silence.on("watch *"), false).await;
}
