//! What podferry may ask of the API servers while nothing changes.

use std::time::Duration;

use podferry_testkit::{Call, Logged};

use super::objects::*;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

/// Longer than podferry waits before it tries again after a passing failure.
pub const WINDOW: Duration = Duration::from_secs(16);
/// In one window. The Leases take 8. The rest is for tokens, and for objects that wait and say so.
const MAX_REQUESTS: usize = 24;
/// The longest that the faults put off the start of a watch, and so its end.
const MAX_DELAY: Duration = Duration::from_secs(2);
/// Renewals of shorter watches are a load of their own.
const SHORTEST_WATCH: Duration = Duration::from_secs(60);

/// The requests to both clusters from some moment on.
pub struct Requests<'a> {
    /// Each with the number of its earlier requests.
    clusters: [(&'a Cluster, usize); 2],
}

impl<'a> Requests<'a> {
    pub fn from_now(world: &'a World) -> Self {
        Self { clusters: [&world.tenant, &world.host].map(|cluster| (cluster, cluster.faults.count("* *"))) }
    }

    /// Without the renewals of watches, since all of them may be due in one window.
    fn calls(&self) -> Vec<Call> {
        self.clusters.iter().flat_map(|(cluster, earlier)| without_renewals(&cluster.faults.log(), *earlier)).collect()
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

/// The calls after the `earlier` ones, but for each watch that takes over from one whose time is just up.
fn without_renewals(log: &[Logged], earlier: usize) -> Vec<Call> {
    let mut unrenewed: Vec<&Logged> = Vec::new();
    let mut calls = Vec::new();
    for (index, logged) in log.iter().enumerate() {
        match unrenewed.iter().position(|watch| renews(logged, watch)) {
            Some(renewed) => _ = unrenewed.remove(renewed),
            None if index >= earlier => calls.push(logged.call.clone()),
            None => {}
        }
        if logged.call.verb == "watch" {
            unrenewed.push(logged);
        }
    }
    calls
}

fn renews(next: &Logged, watch: &Logged) -> bool {
    next.call.verb == "watch" && next.call.path == watch.call.path && {
        let length = Duration::from_secs(watch.call.query["timeoutSeconds"].parse().unwrap());
        let end = watch.at + length;
        length >= SHORTEST_WATCH && (end..=end + MAX_DELAY).contains(&next.at)
    }
}

/// Only a leader's memory says what a pod needs that is not on the host yet. So a new leader may remove those copies
/// before it comes to the pod, and then makes them again.
pub fn may_be_for_waiting_pod(world: &World, call: &Call) -> bool {
    let waits = |pod: &Value| !pod.is_finished() && copy_of(&world.host, PODS, pod).is_none();
    [CONFIG_MAPS, SECRETS].contains(&call.resource.as_str()) && all(&world.tenant, PODS).iter().any(|pod| waits(pod))
}

#[test]
fn only_a_watch_that_follows_the_end_of_another_is_a_renewal() {
    let watch = |at, resource| {
        let uri = format!("/api/v1/{resource}?watch=true&timeoutSeconds=70").parse().unwrap();
        Logged { at: Duration::from_secs(at), call: Call::of(&http::Method::GET, &uri), code: Some(200) }
    };
    let counted = |later: &[Logged]| without_renewals(&[&[watch(0, "pods")], later].concat(), 1).len();
    assert_eq!(counted(&[watch(70, "pods"), watch(140, "pods")]), 0);
    assert_eq!(counted(&[watch(70, "pods"), watch(70, "pods")]), 1);
    for other in [watch(30, "pods"), watch(90, "pods"), watch(70, "secrets")] {
        assert_eq!(counted(&[other]), 1);
    }
    let mut brief = watch(0, "pods");
    brief.call.query.insert("timeoutSeconds".into(), "2".into());
    assert_eq!(without_renewals(&[brief, watch(2, "pods")], 1).len(), 1);
}
