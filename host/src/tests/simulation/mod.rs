//! Seeded histories of two replicas of the real engine, between API servers in memory.
//!
//! A history interleaves the tenant's users, the host's admin, both clusters' controllers, faults of the network,
//! crashes and changes of leader. Then the faults stop. [`violation::Invariant`] lists what must hold, and
//! `make planted-bugs` shows that each can fail.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SIMULATION_HISTORIES` | How many are run |
//! | `SIMULATION_FROM` | The first seed, to go on from a failure |
//! | `SIMULATION_SEED` | Replays one, and prints it with podferry's log |
//! | `SIMULATION_INVARIANT` | Passes over the histories that break another |

mod admin;
mod agreement;
mod chance;
mod controllers;
mod faults;
mod history;
mod idle;
mod ledger;
mod monitor;
mod objects;
mod panics;
mod replicas;
mod tokens;
mod users;
mod violation;

use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use tracing::subscriber::{NoSubscriber, with_default};

use self::history::History;
use self::violation::Violation;

/// About a minute on two cores.
const HISTORIES: u64 = 300;

fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

fn paused<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

fn run(seed: u64, is_traced: bool) -> Result<(), Violation> {
    panics::as_violation(|| paused(async { History::new(seed, is_traced).run().await }))
}

/// The lowest seed that fails, however many cores share the work.
fn first_failure(histories: u64, counts: impl Fn(&Violation) -> bool + Sync) -> Option<(u64, Violation)> {
    let first = setting("SIMULATION_FROM").unwrap_or(0);
    let (next, end) = (AtomicU64::new(first), AtomicU64::new(first + histories));
    let search = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= end.load(Ordering::Relaxed) {
            return None;
        }
        if let Some(violation) = run(seed, false).err().filter(&counts) {
            end.fetch_min(seed, Ordering::Relaxed);
            return Some((seed, violation));
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(|| with_default(NoSubscriber::new(), search))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min_by_key(|(seed, _)| *seed)
    })
}

#[test]
fn no_history_breaks_an_invariant() {
    let wanted: Option<String> = setting("SIMULATION_INVARIANT");
    let counts =
        |violation: &Violation| wanted.as_ref().is_none_or(|name| *name == format!("{:?}", violation.invariant));
    let failure = match setting("SIMULATION_SEED") {
        Some(seed) => run(seed, true).err().map(|violation| (seed, violation)),
        None => first_failure(setting("SIMULATION_HISTORIES").unwrap_or(HISTORIES), counts),
    };
    if let Some((seed, violation)) = failure {
        panic!("{violation}\nReplay it with SIMULATION_SEED={seed}");
    }
}

#[test]
fn a_seed_gives_the_same_history_again() {
    let requests = |seed| {
        paused(async {
            let mut history = History::new(seed, false);
            let outcome = history.run().await;
            (outcome, history.world.tenant.faults.log(), history.world.host.faults.log())
        })
    };
    for seed in 0..5 {
        // A replay has the log that a search lacks.
        let silent = with_default(NoSubscriber::new(), || requests(seed));
        assert!(silent == requests(seed), "the seed {seed} gave two histories");
    }
}
