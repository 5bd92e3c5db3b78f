//! One process at a time writes for a tenant: the one that holds its Lease on the host.
//!
//! No clocks are compared. A candidate takes a Lease that it has seen unchanged for `DURATION`, and a
//! leader that could not renew within the shorter `DEADLINE` has stopped by then.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use podferry_engine::client::{ApiError, Cluster, Entry, Scope};
use podferry_engine::environment::Environment;
use podferry_model::{Json, Key, Names, kind, markers};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::namesake;

pub const DURATION: Duration = Duration::from_secs(15);
const DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(3);
const NO_ANSWER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
/// On a Lease: the replica of a fleet that asks the holder for it.
const HEIR: &str = "podferry.io/wanted-by";
const RIGHTS: &[&str] = &["get", "list", "watch", "create", "update"];

pub fn lease_key(names: &Names) -> Key {
    Key::new(&kind::LEASE, &names.host_namespace, &format!("podferry-{}", names.tenant))
}

/// Empty for a Lease that is missing or was given up.
pub fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].text()
}

/// Empty unless a replica has asked for the Lease.
pub fn heir(lease: &Value) -> &str {
    lease.annotation(HEIR).unwrap_or_default()
}

/// Asks the holder of this very version of a Lease to hand it over. If that fails, the caller sees it and asks again.
pub async fn ask_for(host: &Cluster, mut lease: Value, identity: &str) {
    lease.set(&["metadata", "annotations", HEIR], identity);
    if let Err(error) = host.replace(&kind::LEASE, "", &lease).await {
        tracing::debug!("cannot ask for {}: {error}", lease.name());
    }
}

/// A replica of a fleet has no port of its own to be known by, so no two processes ever share this.
pub fn fleet_identity(env: &Environment) -> String {
    identity(format_args!("{:08x}", env.random().u32(..)))
}

fn identity(suffix: impl std::fmt::Display) -> String {
    format!("{}_{suffix}", rustix::system::uname().nodename().to_string_lossy())
}

fn give_to(lease: &mut Value, identity: &str, now: Value) {
    let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
    for (field, value) in
        [("holderIdentity", json!(identity)), ("acquireTime", now), ("leaseTransitions", json!(transitions))]
    {
        lease.set(&["spec", field], value);
    }
    lease.unset(&["metadata", "annotations", HEIR]);
}

fn now(cluster: &Cluster) -> Value {
    format!("{:.6}", cluster.env().now()).into()
}

/// A Lease as a candidate has seen it.
pub struct Sighting {
    entry: Option<Arc<Entry>>,
    /// A Lease that was deleted under its holder counts as held until that holder must have stopped.
    last: Value,
    unchanged_since: Instant,
}

impl Default for Sighting {
    fn default() -> Self {
        Self { entry: None, last: Value::Null, unchanged_since: Instant::now() }
    }
}

impl Sighting {
    pub fn note(&mut self, entry: Option<Arc<Entry>>) {
        let is_new = |new: &&Arc<Entry>| !self.entry.as_ref().is_some_and(|old| Arc::ptr_eq(old, new));
        if let Some(lease) = entry.as_ref().filter(is_new).map(|entry| entry.value()) {
            // Being asked for is no sign of life.
            if lease["spec"] != self.last["spec"] {
                self.unchanged_since = Instant::now();
            }
            self.last = lease;
        }
        self.entry = entry;
    }

    pub fn lease(&self) -> &Value {
        &self.last
    }

    /// What a write must replace: null if there is no Lease.
    pub fn current(&self) -> Value {
        self.entry.as_ref().map(|entry| entry.value()).unwrap_or_default()
    }

    /// None while somebody holds it.
    pub fn free_for(&self) -> Option<Duration> {
        self.unchanged_since.elapsed().checked_sub(self.held_for())
    }

    /// Another program's Lease may last longer than podferry's.
    fn held_for(&self) -> Duration {
        let stated = self.last["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default().min(u32::MAX.into());
        if holder(&self.last).is_empty() { Duration::ZERO } else { DURATION.max(Duration::from_secs(stated)) }
    }
}

/// The Lease as this process last wrote it, and when that write began.
type Held = (Value, Instant);

pub struct Election<'a> {
    host: &'a Cluster,
    key: Key,
    tenant: String,
    identity: String,
    /// Without the right to a Lease, a process must be the only one.
    is_unopposed: bool,
    held: Option<Held>,
    /// The identity of the cluster that this process serves. A fleet learns it only after it has taken the Lease.
    pub cluster: Arc<OnceLock<String>>,
}

impl<'a> Election<'a> {
    /// Whoever listens on `port` of this machine has the same identity, so a restart takes its Lease back at once.
    pub async fn new(host: &'a Cluster, names: &Names, port: u16) -> Result<Self, ApiError> {
        let missing = host.api.forbidden_verbs(kind::LEASE.group(), "leases", &names.host_namespace, RIGHTS).await?;
        if !missing.is_empty() {
            tracing::warn!(
                "no leader is elected, so run only one podferry: it may not {} leases on the host",
                missing.join(", ")
            );
        }
        Ok(Self {
            is_unopposed: !missing.is_empty(),
            ..Self::of(host, lease_key(names), &names.tenant, &identity(port))
        })
    }

    pub fn of(host: &'a Cluster, key: Key, tenant: &str, identity: &str) -> Self {
        let (tenant, identity) = (tenant.to_owned(), identity.to_owned());
        Self { host, key, tenant, identity, is_unopposed: false, held: None, cluster: Arc::default() }
    }

    /// Takes this very version of the Lease. False if another process was faster, or may have been.
    pub async fn take(&mut self, lease: Value) -> Result<bool, ApiError> {
        match timeout(DEADLINE, self.write(lease)).await {
            Ok(Err(error)) if error.code() != Some(409) => Err(error),
            written => {
                self.held = written.ok().and_then(Result::ok);
                Ok(self.held.is_some())
            }
        }
    }

    /// Returns once this process leads.
    pub async fn win(&mut self) {
        if self.is_unopposed {
            return;
        }
        let (leases, changed) =
            (self.host.cache(Scope::new(&kind::LEASE, &self.key.namespace)), Arc::new(Notify::new()));
        let notify = changed.clone();
        let _listener = leases.listen(move |_| notify.notify_one());
        leases.settled().await;

        let (mut sighting, mut next_contest) = (Sighting::default(), Instant::now());
        loop {
            let earlier = holder(sighting.lease()).to_owned();
            sighting.note(leases.get(&self.key));
            let leader = holder(sighting.lease());
            if !["", &earlier, &self.identity].contains(&leader) {
                tracing::info!(leader, "standing by");
            }
            let is_free = leader == self.identity || sighting.free_for().is_some();
            if is_free && self.take(sighting.current()).await.unwrap_or(false) {
                return;
            }
            if !is_free && Instant::now() >= next_contest && self.contest(sighting.current()).await {
                next_contest = Instant::now() + RENEWAL;
            }
            let look_again =
                if is_free { Instant::now() + RETRY } else { sighting.unchanged_since + sighting.held_for() };
            let _ = timeout_at(look_again, changed.notified()).await;
        }
    }

    /// Notes on a Lease that is held for another cluster that this one is alive too. Returns whether it did.
    async fn contest(&self, mut lease: Value) -> bool {
        let is_another = |own: &&String| namesake::held_for(&lease).is_some_and(|served| served != *own);
        let Some(cluster) = self.cluster.get().filter(is_another) else { return false };
        namesake::note_contender(&mut lease, cluster, &self.identity, now(self.host).text());
        timeout(RENEWAL, self.host.replace(&kind::LEASE, "", &lease)).await.is_ok_and(|written| written.is_ok())
    }

    /// Renews the Lease, and returns when this process may no longer write.
    pub async fn hold(&mut self) {
        if self.is_unopposed {
            return std::future::pending().await;
        }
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
    pub async fn resign(&mut self) {
        let give_up = async {
            let mut lease = self.host.get(&self.key).await?.unwrap_or_default();
            if holder(&lease) == self.identity {
                match heir(&lease).to_owned().as_str() {
                    "" => lease.set(&["spec", "holderIdentity"], ""),
                    heir => give_to(&mut lease, heir, now(self.host)),
                }
                self.host.replace(&kind::LEASE, "", &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if self.held.is_some() && !timeout(RENEWAL, give_up).await.is_ok_and(|done| done.is_ok()) {
            tracing::warn!("cannot give up the Lease; it will expire");
        }
        self.held = None;
    }

    /// None if the Lease is no longer this process's.
    async fn renew(&self, lease: Value) -> Result<Option<Held>, ApiError> {
        match self.write(lease).await {
            // The answer to an earlier renewal was lost, or somebody has changed or deleted the Lease.
            Err(error) if matches!(error.code(), Some(404 | 409)) => match self.host.get(&self.key).await? {
                Some(lease) if holder(&lease) != self.identity => Ok(None),
                lease => self.write(lease.unwrap_or_default()).await.map(Some),
            },
            written => written.map(Some),
        }
    }

    /// Creates the Lease, or replaces the very version that is given.
    async fn write(&self, mut lease: Value) -> Result<Held, ApiError> {
        let (began, exists) = (Instant::now(), !lease.is_null());
        if holder(&lease) != self.identity {
            give_to(&mut lease, &self.identity, now(self.host));
        }
        if let Some(cluster) = self.cluster.get() {
            namesake::note_holder(&mut lease, cluster);
        }
        lease.set(&["spec", "renewTime"], now(self.host));
        lease.set(&["spec", "leaseDurationSeconds"], DURATION.as_secs());
        lease.set(&["metadata", "labels", markers::TENANT], self.tenant.as_str());
        self.key.write_to(&mut lease);
        let stored = if exists {
            self.host.replace(&kind::LEASE, "", &lease).await
        } else {
            self.host.create(&kind::LEASE, &lease).await
        };
        Ok((stored?, began))
    }
}
