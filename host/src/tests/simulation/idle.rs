//! What podferry may ask of the API servers while nothing changes.

use std::collections::BTreeSet;
use std::time::Duration;

use podferry_testkit::Call;

use super::objects::*;
use super::replicas::REPLICAS;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

/// Longer than podferry waits before it tries again after a passing failure.
pub const WINDOW: Duration = Duration::from_secs(16);
/// In one window. The Leases take 8. The rest is for tokens, and for objects that wait and say so.
const MAX_REQUESTS: usize = 24;

/// The requests to both clusters from some moment on.
pub struct Requests<'a> {
    /// Each with the number of its earlier requests.
    clusters: [(&'a Cluster, usize); 2],
}

impl<'a> Requests<'a> {
    pub fn from_now(world: &'a World) -> Self {
        Self { clusters: [&world.tenant, &world.host].map(|cluster| (cluster, cluster.faults.count("* *"))) }
    }

    /// Without one renewal of each watch by each replica, since any of them may be due in a window.
    fn calls(&self) -> Vec<Call> {
        let calls_to = |(cluster, earlier): &(&Cluster, usize)| {
            let mut renewed = BTreeSet::new();
            let mut is_renewal = move |call: &Call| {
                call.verb == "watch" && (0..REPLICAS).any(|replica| renewed.insert((replica, call.path.clone())))
            };
            cluster.faults.log_from(*earlier).into_iter().map(|logged| logged.call).filter(move |it| !is_renewal(it))
        };
        self.clusters.iter().flat_map(calls_to).collect()
    }

    /// Even a write that changes nothing counts, but not the renewal of a token.
    pub fn check_no_writes(&self, is_excused: impl Fn(&Call) -> bool) -> Result<(), Violation> {
        let [_, (host, _)] = self.clusters;
        let is_renewal = |call: &Call| {
            call.is("patch secrets") && find(host, SECRETS, &call.name).is_some_and(|it| is_companion(&it))
        };
        let mut writes = self.calls().into_iter().filter(|call| call.is_write() && is_synced(&call.resource));
        match writes.find(|call| !is_renewal(call) && !is_excused(call)) {
            Some(call) => Err(Invariant::WritesStop.broken(format!("{} {}", call.verb, call.path))),
            None => Ok(()),
        }
    }

    /// For the requests of one [`WINDOW`].
    pub fn check_bound(&self) -> Result<(), Violation> {
        let calls = self.calls();
        if calls.len() <= MAX_REQUESTS {
            return Ok(());
        }
        let first: Vec<_> =
            calls.iter().take(MAX_REQUESTS).map(|call| format!("{} {}", call.verb, call.path)).collect();
        Err(Invariant::BoundedRequests.broken(format!("{} in {WINDOW:?}, such as {first:?}", calls.len())))
    }
}

/// Only a leader's memory says what a pod needs that is not on the host yet. So a new leader may remove those copies
/// before it comes to the pod, and then makes them again.
pub fn may_be_for_waiting_pod(world: &World, call: &Call) -> bool {
    let waits = |pod: &Value| !pod.is_finished() && copy_of(&world.host, PODS, pod).is_none();
    [CONFIG_MAPS, SECRETS].contains(&call.resource.as_str()) && all(&world.tenant, PODS).iter().any(|pod| waits(pod))
}
