//! The faults between podferry and both API servers. Each history has its own mix, since one with all of them at once
//! would never get far.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use podferry_testkit::{Call, Injected, Rule};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::chance::Chance;
use super::objects;
use crate::tests::harness::*;

const LONGEST_LAG: Duration = Duration::from_secs(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Between two steps, and an outage ends only at a step.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// podferry gives a connection up after 90 s of silence.
const SILENCE_NOTICED: Duration = Duration::from_secs(91);

/// A history picks from such a list how many requests or events come to one that is hit.
const RARE: &[u32] = &[NEVER, NEVER, NEVER, 25];
const OCCASIONAL: &[u32] = &[NEVER, NEVER, 6];
const FREQUENT: &[u32] = &[NEVER, NEVER, 8, 3, 2];
const NEVER: u32 = 0;

type Applies = fn(&Call) -> bool;

pub struct Faults {
    clusters: [Cluster; 2],
    random: Rng,
    standing: Vec<Injected>,
    latency: Vec<Injected>,
    /// With the time at which it ends.
    outage: Option<(Injected, Instant)>,
    /// Until then a watch may still be silent.
    silent_until: Instant,
    requested: Arc<Notify>,
}

impl Faults {
    pub fn start(world: &World, random: Rng) -> Self {
        let (clusters, silent_until) = ([world.tenant.clone(), world.host.clone()], Instant::now());
        let (standing, latency, outage, requested) = Default::default();
        let mut faults =
            Self { clusters: clusters.clone(), random, standing, latency, outage, silent_until, requested };
        for cluster in clusters {
            for rule in faults.mix() {
                faults.standing.push(cluster.inject(rule));
            }
        }
        faults.renew_latency();
        faults
    }

    fn mix(&mut self) -> Vec<Rule> {
        let throttled = Status { retry_after_seconds: Some(1), ..Status::new(429, "slow down") };
        let quota = Status::new(403, "exceeded quota");
        let long = self.random.millis(2_000..LONGEST_LAG.as_millis() as u64);
        let faults: [(Fault, Applies, &[u32]); _] = [
            (Fault::Drop, |_| true, RARE),
            (Fault::Refuse(throttled), |_| true, RARE),
            (Fault::Refuse(Status::new(500, "etcd is away")), |_| true, RARE),
            (Fault::Refuse(quota), |call| call.verb == "create" && is_synced(call), OCCASIONAL),
            (Fault::DropAnswer, |call| call.is_write() && is_synced(call), FREQUENT),
            (Fault::DropAnswer, Call::is_write, RARE),
            (Fault::Lag(long), is_synced, FREQUENT),
            (Fault::Lag(self.random.millis(10..1_000)), is_synced, FREQUENT),
            (Fault::DelayAnswer(self.random.millis(10..1_000)), is_synced, OCCASIONAL),
            (Fault::Delay(self.random.millis(100..2_000)), is_synced, OCCASIONAL),
        ];
        let mut rules = vec![self.tap()];
        for (fault, applies, odds) in faults {
            let one_in = self.random.pick(odds);
            if one_in != NEVER {
                let random = Mutex::new(self.random.fork());
                rules.push(fault.when(move |call| applies(call) && random.lock().one_in(one_in)));
            }
        }
        rules
    }

    /// Without latency, nothing could happen between two requests of one pass.
    fn renew_latency(&mut self) {
        let slow = |cluster: &Cluster| cluster.inject(Fault::Delay(self.random.millis(2..20)).when(is_synced));
        self.latency = self.clusters.iter().map(slow).collect();
    }

    /// A rule that hits nothing, and tells of requests.
    fn tap(&self) -> Rule {
        let requested = self.requested.clone();
        Fault::DropAnswer.when(move |call| {
            if is_synced(call) {
                requested.notify_waiters();
            }
            false
        })
    }

    /// Returns while podferry's next request about a synced object is on its way.
    pub async fn next_request(&self) {
        self.requested.notified().await;
    }

    /// Starts an outage of one cluster, or has it forget the events that its watches have yet to send.
    pub fn strike(&mut self) {
        let cluster = self.random.pick(&self.clusters);
        let end = Instant::now() + self.random.millis(500..25_000);
        let rule = match self.random.u8(..10) {
            0..3 => return cluster.server.compact(),
            3..5 => Fault::Drop.on("* *"),
            5..7 => Fault::Drop.on("watch *"),
            7..9 => Fault::Drop.on("update leases"),
            _ => {
                self.silent_until = end + LONGEST_PAUSE + SILENCE_NOTICED;
                Fault::Silence.on("watch *")
            }
        };
        self.outage = Some((cluster.inject(rule), end));
        // The earliest rule counts, and the latency would shield every synced object from the outage.
        self.renew_latency();
    }

    pub fn end_outage_if_due(&mut self) {
        self.outage.take_if(|(_, end)| *end <= Instant::now());
    }

    /// Returns when the last event that is held up will have come, and what failed for want of it has been tried again.
    pub fn stop(self) -> Instant {
        self.silent_until.max(Instant::now() + LONGEST_LAG) + LONGEST_BACKOFF
    }
}

fn is_synced(call: &Call) -> bool {
    objects::is_synced(&call.resource)
}
