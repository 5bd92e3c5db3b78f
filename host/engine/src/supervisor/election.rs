//! One process at a time writes for a tenant: the one that holds its Lease.
//!
//! No clocks are compared. A candidate takes a Lease that it has seen unchanged for `DURATION`, and a
//! leader that could not renew within the shorter `DEADLINE` has stopped by then.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use podferry_model::{Json, Key, Side, kind, markers, to_text};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::lease::{self, DURATION, HEIR, RENEWAL, heir, holder};
use super::namesake;
use crate::client::{ApiError, CacheState, Entry, Scope, Writer};
use crate::environment::Environment;
use crate::health::{Problem, Subject};

pub(super) const DEADLINE: Duration = Duration::from_secs(10);
const NO_ANSWER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

/// A process, as Leases name it. No two ever share an identity.
#[derive(Clone)]
pub struct Candidate {
    pub identity: String,
    instance: Option<String>,
}

impl Candidate {
    /// `instance` is what this process has in common with its own earlier runs, whose Lease it takes at once.
    pub fn new(env: &Environment, instance: Option<String>) -> Self {
        let start = instance.clone().unwrap_or_else(host_name);
        Self { identity: format!("{start}_{:08x}", env.random().u32(..)), instance }
    }

    fn succeeds(&self, holder: &str) -> bool {
        holder.rsplit_once('_').is_some_and(|(start, _)| Some(start) == self.instance.as_deref())
    }
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Asks the holder of this very version of a Lease to hand it over. If that fails, the caller sees it and asks again.
pub async fn ask_for(host: &Writer, mut lease: Value, identity: &str) {
    lease.set(&["metadata", "annotations", HEIR], identity);
    if let Err(error) = host.replace(&kind::LEASE, None, &lease).await {
        tracing::debug!("cannot ask for {}: {error}", lease.name());
    }
}

/// A Lease as a candidate has seen it.
pub struct Sighting {
    entry: Option<Arc<Entry>>,
    /// A Lease that was deleted under its holder counts as held until that holder must have stopped.
    last: Tenure,
    unchanged_since: Instant,
}

/// What a Lease says, parsed once: a fleet looks at all of them ten times a second.
struct Tenure {
    spec: String,
    holder: Option<String>,
    heir: Option<String>,
    held_for: Duration,
}

impl Tenure {
    fn of(lease: &Value) -> Self {
        // Another program's Lease may last longer than podferry's.
        let stated = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default().min(u32::MAX.into());
        Self {
            spec: to_text(&lease["spec"]),
            holder: holder(lease).map(str::to_owned),
            heir: heir(lease).map(str::to_owned),
            held_for: holder(lease).map_or(Duration::ZERO, |_| DURATION.max(Duration::from_secs(stated))),
        }
    }
}

impl Default for Sighting {
    fn default() -> Self {
        Self { entry: None, last: Tenure::of(&Value::Null), unchanged_since: Instant::now() }
    }
}

impl Sighting {
    pub fn note(&mut self, entry: Option<Arc<Entry>>) {
        let is_new = |new: &&Arc<Entry>| !self.entry.as_ref().is_some_and(|old| Arc::ptr_eq(old, new));
        if let Some(tenure) = entry.as_ref().filter(is_new).map(|entry| Tenure::of(&entry.value())) {
            // Being asked for is no sign of life.
            if tenure.spec != self.last.spec {
                self.unchanged_since = Instant::now();
            }
            self.last = tenure;
        }
        self.entry = entry;
    }

    pub fn holder(&self) -> Option<&str> {
        self.last.holder.as_deref()
    }

    pub fn heir(&self) -> Option<&str> {
        self.last.heir.as_deref()
    }

    /// What a write must replace: null if there is no Lease.
    pub fn current(&self) -> Value {
        self.entry.as_ref().map(|entry| entry.value()).unwrap_or_default()
    }

    /// None while somebody holds it.
    pub fn free_for(&self) -> Option<Duration> {
        self.unchanged_since.elapsed().checked_sub(self.last.held_for)
    }
}

/// The Lease as this process last wrote it, and when that write began.
type Held = (Value, Instant);

pub struct Election {
    cluster: Writer,
    key: Key,
    tenant: String,
    candidate: Candidate,
    held: Option<Held>,
    /// The UID of the cluster that this process serves. A fleet learns it only after it has taken the Lease.
    cluster_uid: Arc<OnceLock<String>>,
}

impl Election {
    pub fn new(
        cluster: Writer,
        key: Key,
        tenant: &str,
        candidate: Candidate,
        cluster_uid: Arc<OnceLock<String>>,
    ) -> Self {
        Self { cluster, key, tenant: tenant.to_owned(), candidate, held: None, cluster_uid }
    }

    /// Takes this very version of the Lease. False if another process was faster, or may have been.
    pub async fn take(&mut self, lease: Value) -> Result<bool, ApiError> {
        match timeout(DEADLINE, self.write(lease)).await {
            Ok(Err(error)) if !error.is_conflict() => Err(error),
            written => {
                self.held = written.ok().and_then(Result::ok);
                Ok(self.held.is_some())
            }
        }
    }

    /// Returns once this process leads, or with the 403 that keeps it from that.
    pub(super) async fn win(&mut self) -> Result<(), ApiError> {
        let leases = self.cluster.cache(Scope::new(&kind::LEASE, &self.key.namespace));
        let changed = Arc::new(Notify::new());
        let _listener = leases.notify(&changed);
        while let CacheState::Unavailable(error) | CacheState::Failing(error) = leases.answered().await {
            self.note_obstacle(error)?;
            sleep(RETRY).await;
        }

        let mut sighting = Sighting::default();
        let mut next_contest = Instant::now();
        loop {
            let earlier = sighting.holder().map(str::to_owned);
            sighting.note(leases.get(&self.key));
            let rival = sighting
                .holder()
                .filter(|holder| *holder != self.candidate.identity && !self.candidate.succeeds(holder));
            let look_again = match rival.filter(|_| sighting.free_for().is_none()) {
                Some(leader) => {
                    if earlier.as_deref() != Some(leader) {
                        tracing::info!(leader, "standing by");
                    }
                    self.report(None);
                    if Instant::now() >= next_contest && self.contest(sighting.current()).await {
                        next_contest = Instant::now() + RENEWAL;
                    }
                    sighting.unchanged_since + sighting.last.held_for
                }
                None => match self.take(sighting.current()).await {
                    Ok(true) => break,
                    // The cache may be what is wrong, and takes this answer in.
                    Ok(false) => match self.cluster.within(RENEWAL, self.cluster.get(&self.key)).await {
                        Ok(_) => Instant::now() + RETRY,
                        Err(error) => self.note_obstacle(error).map(|()| Instant::now() + RETRY)?,
                    },
                    Err(error) => self.note_obstacle(error).map(|()| Instant::now() + RETRY)?,
                },
            };
            let _ = timeout_at(look_again, changed.notified()).await;
        }
        // Whoever has this instance from now on is no earlier run.
        self.candidate.instance = None;
        self.report(None);
        Ok(())
    }

    /// Passes a 403 on.
    fn note_obstacle(&self, error: ApiError) -> Result<(), ApiError> {
        self.report(Some(lease::cannot_take(&self.key, &error)));
        if error.is_forbidden() { Err(error) } else { Ok(()) }
    }

    fn report(&self, problem: Option<Problem>) {
        self.cluster.env().telemetry.report(&self.tenant, Subject::Lease, problem);
    }

    /// Notes on a Lease that is held for another cluster that this one is alive too. Returns whether it did.
    async fn contest(&self, mut lease: Value) -> bool {
        let is_another = |own: &&String| namesake::held_for(&lease).is_some_and(|served| served != *own);
        let Some(cluster) = self.cluster_uid.get().filter(is_another) else { return false };
        namesake::note_contender(
            &mut lease,
            cluster,
            &self.candidate.identity,
            &lease::micro_time(self.cluster.env().now()),
        );
        timeout(RENEWAL, self.cluster.replace(&kind::LEASE, None, &lease)).await.is_ok_and(|written| written.is_ok())
    }

    /// Renews the Lease, and returns when this process may no longer write.
    pub async fn hold(&mut self) {
        while let Some((lease, renewed)) = self.held.clone() {
            self.held = timeout_at(renewed + DEADLINE, self.renew_persistently(&lease, renewed)).await.ok().flatten();
        }
    }

    /// A try that has no answer yet goes on beside the next, so that neither a hung request nor a slow host costs the Lease.
    async fn renew_persistently(&self, lease: &Value, renewed: Instant) -> Option<Held> {
        let (mut tries, mut next) = (FuturesUnordered::new(), renewed + RENEWAL);
        loop {
            tokio::select! {
                biased;
                Some(outcome) = tries.next() => match outcome {
                    Ok(held) => return held,
                    Err(_) => next = Instant::now() + RETRY,
                },
                () = sleep_until(next) => {
                    tries.push(self.renew(lease.clone()));
                    next = Instant::now() + NO_ANSWER;
                }
            }
        }
    }

    /// Lets another process lead at once: the one that has asked, or any. To be called when this one has stopped writing.
    /// `cause` stays on the Lease, for commands to read.
    pub async fn resign(&mut self, cause: Option<Problem>) {
        if self.held.take().is_none() {
            return;
        }
        let give_up = async {
            let mut lease = self.cluster.get(&self.key).await?.unwrap_or_default();
            if self.holds(&lease) {
                match heir(&lease).map(str::to_owned) {
                    None => lease.set(&["spec", "holderIdentity"], ""),
                    Some(heir) => lease::give_to(&mut lease, &heir, self.cluster.env().now()),
                }
                lease::note_problems(&mut lease, Vec::from_iter(cause));
                self.cluster.replace(&kind::LEASE, None, &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if !timeout(RENEWAL, give_up).await.is_ok_and(|done| done.is_ok()) {
            tracing::warn!("cannot give up the Lease; it will expire");
        }
    }

    /// None if the Lease is no longer this process's.
    async fn renew(&self, lease: Value) -> Result<Option<Held>, ApiError> {
        match self.write(lease).await {
            // The answer to an earlier renewal was lost, or somebody has changed or deleted the Lease.
            Err(error) if matches!(error.code(), Some(404 | 409)) => match self.cluster.get(&self.key).await? {
                Some(lease) if !self.holds(&lease) => Ok(None),
                lease => self.write(lease.unwrap_or_default()).await.map(Some),
            },
            written => written.map(Some),
        }
    }

    /// The tenant can read its own Leases, and the texts may speak of the host.
    fn problems(&self) -> Vec<Problem> {
        let mut problems = self.cluster.env().telemetry.problems(&self.tenant);
        if self.cluster.side() == Side::Tenant {
            problems.truncate(1);
            problems
                .iter_mut()
                .for_each(|worst| worst.text = "the leader has a problem, which its /readyz tells".to_owned());
        }
        problems
    }

    fn holds(&self, lease: &Value) -> bool {
        holder(lease) == Some(&self.candidate.identity)
    }

    /// Creates the Lease, or replaces the very version that is given.
    async fn write(&self, mut lease: Value) -> Result<Held, ApiError> {
        let began = Instant::now();
        let exists = !lease.is_null();
        let env = self.cluster.env();
        if !self.holds(&lease) {
            lease::give_to(&mut lease, &self.candidate.identity, env.now());
        }
        if self.cluster.side() == Side::Host {
            self.cluster_uid.get().into_iter().for_each(|cluster| namesake::note_holder(&mut lease, cluster));
        }
        lease::note_problems(&mut lease, self.problems());
        env.telemetry.chain(&self.tenant).into_iter().for_each(|chain| lease::note_chain(&mut lease, chain));
        lease.set(&["spec", "renewTime"], lease::micro_time(env.now()));
        lease.set(&["spec", "leaseDurationSeconds"], DURATION.as_secs());
        lease.set(&["metadata", "labels", markers::TENANT], self.tenant.as_str());
        self.key.write_to(&mut lease);
        let stored = if exists {
            self.cluster.replace(&kind::LEASE, None, &lease).await
        } else {
            self.cluster.create(&kind::LEASE, &lease).await
        };
        Ok((stored?, began))
    }
}
