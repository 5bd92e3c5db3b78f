//! A run can be repeated exactly.

use podferry_testkit::Logged;

use super::harness::*;
use super::life_cycles::live_a_life;

/// Every request to each cluster, with its time and its answer's code.
fn requests(seed: u64) -> [Vec<Logged>; 2] {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::with_seed(seed);
        let _podferry = world.start(json!({})).await;
        for number in 0..20 {
            world.tenant.create(service(&format!("other-{number}"), json!({})));
            world.tenant.create(pod(&format!("other-{number}"), json!({"automountServiceAccountToken": false})));
        }
        live_a_life(&world).await;
        [world.tenant.faults.log(), world.host.faults.log()]
    })
}

#[test]
fn the_same_seed_gives_the_same_requests_and_another_seed_does_not() {
    let first = requests(7);
    for (log, again) in first.iter().zip(requests(7)) {
        assert_eq!(log.iter().zip(&again).find(|(one, other)| one != other), None);
        assert_eq!(log.len(), again.len());
    }
    assert!(first != requests(8));
}
