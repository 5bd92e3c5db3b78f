//! Seeded simulation: the real `decide` functions of pods and claims, between models of both clusters.
//!
//! A history interleaves, one request at a time, the tenant's users, the host's kubelet and admin, lagging
//! watches, dropped requests, lost replies, crashes and changes of leader. Then the faults stop.
//!
//! `SIMULATION_HISTORIES` sets how many are run. `SIMULATION_SEED` replays one, and prints it.

mod claims;
mod pods;
mod store;

use std::collections::VecDeque;
use std::fmt::Debug;

use fastrand::Rng;

const HISTORIES: u64 = 20_000;
const STEPS: u32 = 150;
/// Far more than any history needs, so that only a loop can use them up.
const ROUNDS_TO_SETTLE: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Violation {
    TwoHostPods,
    RanAgain,
    TouchedForeign,
    DeletedWithoutProof,
    DeletedRetained,
    NeverAgreed,
    NeverQuiet,
}

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Answered,
    Dropped,
    /// The API server acts, and podferry sees an error.
    ReplyLost,
}

trait World: Debug {
    type Request;

    /// Lets the users, the kubelet or the host's admin do one thing.
    fn disturb(&mut self, random: &mut Rng);
    /// Lets the clusters' own controllers finish what they have begun.
    fn progress(&mut self);
    /// Delivers one event to one of the two caches.
    fn deliver(&mut self, to_tenant_cache: bool) -> bool;
    /// Looks at the caches, decides, and plans the requests that follow from it.
    fn begin_pass(&mut self);
    /// The requests that are still to be made in this pass.
    fn pass(&mut self) -> &mut VecDeque<Self::Request>;
    /// Returns whether the pass may go on.
    fn send(&mut self, request: Self::Request, fate: Fate) -> Result<bool, Violation>;
    /// Ends the process. Its successor's caches are this many events behind.
    fn crash(&mut self, lags: [usize; 2]);
    fn agrees(&self) -> bool;
    fn writes(&self) -> u32;

    /// Makes podferry's next request. Returns whether a pass is still under way.
    fn work(&mut self, fate: Fate) -> Result<bool, Violation> {
        match self.pass().pop_front() {
            None => self.begin_pass(),
            Some(request) => {
                if !self.send(request, fate)? {
                    self.pass().clear();
                }
            }
        }
        Ok(!self.pass().is_empty())
    }
}

fn live(mut world: impl World, seed: u64, is_traced: bool) -> Result<(), Violation> {
    let mut random = Rng::with_seed(seed);
    // In some histories a watch lags far behind, and in others hardly at all.
    let tenant_share = random.u8(1..10);
    for _ in 0..STEPS {
        let roll = random.u8(..100);
        match roll {
            0..22 => world.disturb(&mut random),
            22..52 => drop(world.deliver(random.u8(..10) < tenant_share)),
            52..88 => drop(world.work(Fate::Answered)?),
            88..92 => drop(world.work(Fate::Dropped)?),
            92..97 => drop(world.work(Fate::ReplyLost)?),
            _ => {
                world.pass().clear();
                world.crash([random.usize(..6), random.usize(..6)]);
            }
        }
        if is_traced {
            eprintln!("{roll:>2} {world:?}");
        }
    }

    let mut is_quiet = false;
    for _ in 0..ROUNDS_TO_SETTLE {
        let before = world.writes();
        world.progress();
        while world.deliver(true) | world.deliver(false) {}
        while world.work(Fate::Answered)? {}
        let was_quiet = std::mem::replace(&mut is_quiet, world.writes() == before);
        if was_quiet && is_quiet && world.agrees() {
            return Ok(());
        }
    }
    Err(if is_quiet { Violation::NeverAgreed } else { Violation::NeverQuiet })
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[track_caller]
fn assert_holds<W: World>(world: impl Fn() -> W) {
    let replay = setting("SIMULATION_SEED");
    for seed in replay.map_or(0..setting("SIMULATION_HISTORIES").unwrap_or(HISTORIES), |seed| seed..seed + 1) {
        if let Err(violation) = live(world(), seed, replay.is_some()) {
            panic!("{violation:?}; replay it with SIMULATION_SEED={seed}");
        }
    }
}

/// The simulation finds this violation, and finds it again from the same seed.
#[track_caller]
fn assert_finds<W: World>(world: impl Fn() -> W, wanted: Violation) {
    let seed = (0..HISTORIES).find(|seed| live(world(), *seed, false) == Err(wanted));
    assert_eq!(live(world(), seed.unwrap_or_else(|| panic!("no history showed {wanted:?}")), false), Err(wanted));
}

#[test]
fn no_history_of_pods_breaks_an_invariant() {
    assert_holds(|| pods::Pods::new(None));
}

#[test]
fn no_history_of_claims_breaks_an_invariant() {
    assert_holds(|| claims::Claims::new(None));
}

#[test]
fn a_bug_planted_against_each_invariant_is_caught() {
    for (bug, wanted) in [
        (pods::Bug::NamesEachTryAnew, Violation::TwoHostPods),
        (pods::Bug::RecreatesLostPods, Violation::RanAgain),
        (pods::Bug::ForgetsDepartedPods, Violation::RanAgain),
        (pods::Bug::TrustsInheritedCache, Violation::RanAgain),
        (pods::Bug::DeletesByName, Violation::TouchedForeign),
        (pods::Bug::LeavesOrphans, Violation::NeverAgreed),
        (pods::Bug::AlwaysWritesStatus, Violation::NeverQuiet),
    ] {
        eprintln!("{bug:?}");
        assert_finds(|| pods::Pods::new(Some(bug)), wanted);
    }
    assert_finds(|| claims::Claims::new(Some(claims::Bug::SweepsOrphans)), Violation::DeletedWithoutProof);
    assert_finds(|| claims::Claims::new(Some(claims::Bug::IgnoresRetain)), Violation::DeletedRetained);
}
