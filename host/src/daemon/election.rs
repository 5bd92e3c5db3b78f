//! One process at a time writes for a tenant: the one that holds its Lease on the host.
//!
//! No clocks are compared. A candidate takes a Lease that it has seen unchanged for `DURATION`, and a
//! leader that could not renew within the shorter `DEADLINE` has stopped by then.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::{ApiError, Cluster, Scope};
use crate::model::{Json, Key, kind};
use crate::translate::{Names, markers};

pub const DURATION: Duration = Duration::from_secs(15);
const DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
const RIGHTS: &[&str] = &["get", "list", "watch", "create", "update"];

pub fn lease_key(names: &Names) -> Key {
    Key::new(&kind::LEASE, &names.host_namespace, &format!("podferry-{}", names.tenant))
}

/// Empty for a Lease that is missing or was given up.
pub fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].text()
}

pub struct Election<'a> {
    host: &'a Cluster,
    key: Key,
    tenant: String,
    identity: String,
    /// Without the right to a Lease, a process must be the only one.
    is_unopposed: bool,
    /// The Lease as this process last wrote it, and when that write began.
    held: Option<(Value, Instant)>,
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
        let identity = format!("{}_{port}", rustix::system::uname().nodename().to_string_lossy());
        let (key, tenant) = (lease_key(names), names.tenant.clone());
        Ok(Self { host, key, tenant, identity, is_unopposed: !missing.is_empty(), held: None })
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

        let (mut seen, mut since) = (Value::Null, Instant::now());
        loop {
            let lease = leases.get(&self.key).map(|entry| entry.value());
            // A Lease that was deleted under its holder counts as held until that holder must have stopped.
            if let Some(lease) = lease.as_ref().filter(|lease| **lease != seen) {
                if holder(lease) != holder(&seen) && !["", &self.identity].contains(&holder(lease)) {
                    tracing::info!(leader = holder(lease), "standing by");
                }
                (seen, since) = (lease.clone(), Instant::now());
            }
            let is_free = ["", &self.identity].contains(&holder(&seen)) || since.elapsed() >= DURATION;
            if is_free
                && timeout(DEADLINE, self.write(lease.unwrap_or_default())).await.is_ok_and(|written| written.is_ok())
            {
                return;
            }
            let _ =
                timeout_at(if is_free { Instant::now() + RETRY } else { since + DURATION }, changed.notified()).await;
        }
    }

    /// Renews the Lease, and returns when this process may no longer write.
    pub async fn hold(&mut self) {
        if self.is_unopposed {
            return std::future::pending().await;
        }
        let mut pause = RENEWAL;
        while let Some((lease, renewed)) = self.held.clone() {
            let renewal = async {
                sleep(pause).await;
                self.renew(lease).await
            };
            match timeout_at(renewed + DEADLINE, renewal).await {
                Ok(Ok(true)) => pause = RENEWAL,
                Ok(Err(_)) => pause = RETRY,
                Ok(Ok(false)) | Err(_) => self.held = None,
            }
        }
    }

    /// Lets another process lead at once. To be called when this one has stopped writing.
    pub async fn resign(&mut self) {
        let give_up = async {
            let mut lease = self.host.get(&self.key).await?.unwrap_or_default();
            if holder(&lease) == self.identity {
                lease.set(&["spec", "holderIdentity"], "");
                self.host.replace(&kind::LEASE, "", &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if self.held.is_some() && !timeout(RENEWAL, give_up).await.is_ok_and(|done| done.is_ok()) {
            tracing::warn!("cannot give up the Lease; it will expire");
        }
        self.held = None;
    }

    /// Whether the Lease is still this process's.
    async fn renew(&mut self, lease: Value) -> Result<bool, ApiError> {
        match self.write(lease).await {
            // The answer to an earlier renewal was lost, or somebody has changed or deleted the Lease.
            Err(error) if matches!(error.code(), Some(404 | 409)) => match self.host.get(&self.key).await? {
                Some(lease) if holder(&lease) != self.identity => Ok(false),
                lease => self.write(lease.unwrap_or_default()).await.map(|()| true),
            },
            written => written.map(|()| true),
        }
    }

    /// Creates the Lease, or replaces the very version that is given.
    async fn write(&mut self, mut lease: Value) -> Result<(), ApiError> {
        let (began, now, exists) = (Instant::now(), format!("{:.6}", Timestamp::now()), !lease.is_null());
        if holder(&lease) != self.identity {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            lease.set(
                &["spec"],
                json!({"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}),
            );
        }
        lease.set(&["spec", "renewTime"], now);
        lease.set(&["spec", "leaseDurationSeconds"], DURATION.as_secs());
        lease.set(&["metadata", "labels", markers::TENANT], self.tenant.as_str());
        self.key.write_to(&mut lease);
        let stored = if exists {
            self.host.replace(&kind::LEASE, "", &lease).await
        } else {
            self.host.create(&kind::LEASE, &lease).await
        };
        self.held = Some((stored?, began));
        Ok(())
    }
}
