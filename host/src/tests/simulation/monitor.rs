//! Judges each change of either cluster at the moment that it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use podferry_model::Side;
use podferry_testkit::{Change, Writer};
use tokio::time::Instant;

use super::ledger::Ledger;
use super::objects::*;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

#[derive(Default)]
pub struct Monitor {
    /// The UIDs of the tenant pods that have ever shown a start.
    started: BTreeSet<String>,
    /// The UIDs of those that are neither deleted nor finished.
    live: BTreeSet<String>,
    /// The name of the host pod, by the UID of its tenant pod.
    host_pods: BTreeMap<String, String>,
    pub ledger: Ledger,
    /// How often a synced object has changed.
    pub changes: usize,
    first_violation: Option<Violation>,
}

impl Monitor {
    pub fn attach(world: &World, is_traced: bool) -> Arc<Mutex<Self>> {
        let (monitor, start) = (Arc::new(Mutex::new(Self::default())), Instant::now());
        for (side, cluster) in [(Side::Tenant, &world.tenant), (Side::Host, &world.host)] {
            let monitor = monitor.clone();
            cluster.server.observe(move |writer, change| {
                if is_traced {
                    println!("{:.3?} {side}: {}", start.elapsed(), describe(writer, change));
                }
                let mut monitor = monitor.lock();
                if let Err(violation) = monitor.judge(side, writer, change) {
                    monitor.first_violation.get_or_insert(violation);
                }
            });
        }
        monitor
    }

    pub fn check(&self) -> Result<(), Violation> {
        self.first_violation.clone().map_or(Ok(()), Err)
    }

    fn judge(&mut self, side: Side, writer: Writer, change: &Change) -> Result<(), Violation> {
        self.changes += usize::from(is_synced(&change.resource));
        if writer == Writer::Client && change.before.as_deref().is_some_and(is_foreign) {
            return Err(Invariant::ForeignUntouched.broken(describe(writer, change)));
        }
        match (side, change.resource.as_str()) {
            (Side::Tenant, PODS) => self.note_tenant_pod(change),
            (Side::Tenant, CLAIMS) => self.ledger.note_tenant_claim(writer, change),
            (Side::Tenant, VOLUMES) => self.ledger.note_volume(writer, change),
            (Side::Host, PODS) => self.judge_host_pod(writer, change)?,
            (Side::Host, CLAIMS) => self.ledger.judge_host_claim(writer, change)?,
            _ => {}
        }
        Ok(())
    }

    fn note_tenant_pod(&mut self, Change { after: pod, is_deletion, .. }: &Change) {
        if has_started(pod) {
            self.started.insert(pod.uid().to_owned());
        }
        if *is_deletion || pod.is_terminating() || pod.is_finished() {
            self.live.remove(pod.uid());
        } else {
            self.live.insert(pod.uid().to_owned());
        }
    }

    fn judge_host_pod(&mut self, writer: Writer, change: &Change) -> Result<(), Violation> {
        let pod = &change.after;
        let Some(uid) = owner_uid(pod) else { return Ok(()) };
        if change.is_deletion {
            self.host_pods.remove(uid);
        }
        let Some(before) = &change.before else { return self.judge_new_host_pod(uid, pod) };
        let is_stopped = !before.is_terminating() && (change.is_deletion || pod.is_terminating());
        if writer == Writer::Client && is_stopped && is_running(before) && self.live.contains(uid) {
            return Err(Invariant::LivePodsStay.broken(format!("{} was deleted while {uid} lives", pod.name())));
        }
        Ok(())
    }

    fn judge_new_host_pod(&mut self, uid: &str, pod: &Value) -> Result<(), Violation> {
        if let Some(other) = self.host_pods.insert(uid.to_owned(), pod.name().to_owned()) {
            return Err(Invariant::OneHostPod.broken(format!("{uid} has both {other} and {}", pod.name())));
        }
        if self.started.contains(uid) {
            return Err(Invariant::RunsOnce.broken(format!("{uid} had started, and got {} anew", pod.name())));
        }
        Ok(())
    }
}

fn describe(writer: Writer, Change { resource, before, after, is_deletion, .. }: &Change) -> String {
    let who = if writer == Writer::Client { "podferry" } else { "somebody" };
    let what = format!("{} ({})", path(resource, after), after.uid());
    match before {
        _ if *is_deletion => format!("{who} removed {what}"),
        None => format!("{who} created {what}: {after}"),
        Some(before) => format!("{who} changed {what}: {}", json_patch::diff(before, after)),
    }
}
