//! Which Leases a process must hold to lead.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use podferry_model::{Key, kind};
use tokio::time::sleep;

use super::election::{Candidate, DEADLINE, Election};
use super::lease::{self, RENEWAL};
use crate::client::{ApiError, Cluster, Writer};
use crate::health::{Problem, Subject};
use crate::sync::{Reader, Syncer};

const ASK_AT_FALLBACK: Duration = Duration::from_secs(10);
/// Nobody leads at the fallback while the host's Lease is renewed, so this is in no hurry.
const ASK_AT_HOST: Duration = Duration::from_secs(2 * 60);
const PAUSE: Duration = Duration::from_secs(1);

pub enum Leadership {
    /// The caller holds the tenant's Lease for as long as it lets this run. It is told the UID of the tenant's cluster.
    Held(Arc<OnceLock<String>>),
    Elected {
        on_host: Key,
        in_tenant: TenantLease,
    },
}

pub enum TenantLease {
    /// It is held beside the host's.
    Also(Key),
    /// It is held in place of the host's while podferry may not use that.
    Fallback(Key),
}

/// One process's part in the elections for a tenant.
pub(super) struct Campaign {
    reader: Reader,
    /// None if the caller holds the Lease.
    leases: Option<Leases>,
    is_leading: bool,
}

struct Leases {
    host: Cluster,
    /// The host's Lease.
    key: Key,
    on_host: Election,
    in_tenant: Election,
    /// The tenant's Lease, if that is a fallback.
    fallback: Option<Key>,
    is_at_fallback: bool,
}

impl Campaign {
    pub fn new(leadership: &Leadership, host: &Writer, syncer: &Syncer, instance: Option<String>) -> Self {
        let identity = &syncer.identity;
        let leases = match leadership {
            Leadership::Held(cluster_uid) => {
                cluster_uid.get_or_init(|| identity.cluster_uid.to_string());
                None
            }
            Leadership::Elected {
                on_host,
                in_tenant: tenant_lease @ (TenantLease::Also(key) | TenantLease::Fallback(key)),
            } => {
                // Without the tenant's rate limit, so that no flood costs the Lease.
                let host = host.shared_with(&identity.name, None);
                let candidate = Candidate::new(host.env(), instance);
                let cluster_uid = Arc::new(OnceLock::from(identity.cluster_uid.to_string()));
                let election = |cluster: &Writer, key: &Key| {
                    Election::new(cluster.clone(), key.clone(), &identity.name, candidate.clone(), cluster_uid.clone())
                };
                Some(Leases {
                    host: host.read_only(),
                    key: on_host.clone(),
                    on_host: election(&host, on_host),
                    in_tenant: election(&syncer.tenant, key),
                    fallback: matches!(tenant_lease, TenantLease::Fallback(_)).then(|| key.clone()),
                    is_at_fallback: false,
                })
            }
        };
        Self { reader: syncer.reader.clone(), leases, is_leading: false }
    }

    pub fn is_leading(&self) -> bool {
        self.is_leading
    }

    /// Leads whenever it can, and stands by otherwise.
    pub async fn take_part<F: Future<Output = Infallible>>(
        &mut self,
        stand_by: impl Fn() -> F,
        lead: impl Fn() -> F,
    ) -> Infallible {
        loop {
            if let Some(leases) = &mut self.leases {
                tokio::select! {
                    biased;
                    () = leases.win(&self.reader) => {}
                    never = stand_by() => match never {},
                }
            }
            tracing::info!("leading");
            self.set_leading(true);
            let Some(leases) = &mut self.leases else { return lead().await };
            tokio::select! {
                biased;
                () = leases.hold() => {}
                never = lead() => match never {},
            }
            tracing::warn!("lost the Lease, and stopped writing as the leader");
            self.resign().await;
            sleep(PAUSE).await;
        }
    }

    /// To be called when this process has stopped writing.
    pub async fn resign(&mut self) {
        self.set_leading(false);
        if let Some(leases) = &mut self.leases {
            leases.resign().await;
        }
    }

    fn set_leading(&mut self, is_leading: bool) {
        self.is_leading = is_leading;
        self.reader.env().telemetry.leading(&self.reader.identity.name, is_leading);
    }
}

impl Leases {
    async fn win(&mut self, reader: &Reader) {
        loop {
            let outcome = match self.fallback.clone() {
                Some(fallback) => self.win_either(reader, &fallback).await,
                None => self.win_both().await,
            };
            match outcome {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::debug!("cannot stand for election: {error}"),
            }
            sleep(PAUSE).await;
        }
    }

    /// Always in this order, so that two processes never hold one each.
    async fn win_both(&mut self) -> Result<bool, ApiError> {
        self.on_host.win().await?;
        tokio::select! {
            biased;
            () = self.on_host.hold() => Ok(false),
            won = self.in_tenant.win() => won.map(|()| true),
        }
    }

    /// A process leads at one of the two only once it knows that nobody does at the other.
    async fn win_either(&mut self, reader: &Reader, fallback: &Key) -> Result<bool, ApiError> {
        let missing = missing_verbs(&self.host, &self.key.namespace).await?;
        self.note_missing(reader, &missing);
        if missing.is_empty() {
            lease::await_vacancy(&reader.tenant, fallback).await?;
            self.on_host.win().await?;
        } else {
            self.await_vacancy_on_host(reader, fallback).await?;
            tokio::select! {
                biased;
                () = right_changes(&self.host, &self.key.namespace, true) => return Ok(false),
                won = self.in_tenant.win() => won?,
            }
        }
        // The rights may have changed while it stood by.
        let latest = self.host.within(RENEWAL, missing_verbs(&self.host, &self.key.namespace)).await;
        if latest.is_ok_and(|latest| latest.is_empty() == missing.is_empty()) {
            return Ok(true);
        }
        self.resign().await;
        Ok(false)
    }

    async fn await_vacancy_on_host(&self, reader: &Reader, fallback: &Key) -> Result<(), ApiError> {
        match lease::await_vacancy(&self.host, &self.key).await {
            Err(error) if error.is_forbidden() => {}
            outcome => return outcome,
        }
        // Whoever holds the fallback has waited already. Else this is as long as a leader goes on without renewing.
        if reader.tenant.get(fallback).await?.is_none_or(|held| lease::holder(&held).is_none()) {
            sleep(DEADLINE).await;
        }
        Ok(())
    }

    fn note_missing(&mut self, reader: &Reader, verbs: &[&str]) {
        let was_at_fallback = std::mem::replace(&mut self.is_at_fallback, !verbs.is_empty());
        let text =
            format!("the leader is elected in the tenant: podferry may not {} leases on the host", verbs.join(", "));
        if self.is_at_fallback && !was_at_fallback {
            tracing::warn!("{text}");
        }
        let problem = self.is_at_fallback.then(|| Problem::warning(text));
        reader.env().telemetry.report(&reader.identity.name, Subject::LeaseRight, problem);
    }

    /// Returns when this process may no longer write.
    async fn hold(&mut self) {
        let (has_fallback, is_at_fallback) = (self.fallback.is_some(), self.is_at_fallback);
        tokio::select! {
            biased;
            () = self.on_host.hold(), if !is_at_fallback => {}
            () = self.in_tenant.hold(), if is_at_fallback || !has_fallback => {}
            () = right_changes(&self.host, &self.key.namespace, is_at_fallback), if has_fallback => {}
        }
    }

    async fn resign(&mut self) {
        self.in_tenant.resign(None).await;
        self.on_host.resign(None).await;
    }
}

/// The verbs for want of which the leader is elected in the tenant.
async fn missing_verbs(host: &Cluster, namespace: &str) -> Result<Vec<&'static str>, ApiError> {
    let missing = host.forbidden_verbs(kind::LEASE.group(), "leases", namespace, lease::RIGHTS).await?;
    // With no right to pods either, the Role or its namespace is gone, and there is nothing to lead.
    if !missing.is_empty() && !host.forbidden_verbs("", "pods", namespace, &["create"]).await?.is_empty() {
        return Ok(Vec::new());
    }
    Ok(missing)
}

/// Returns once the election belongs at the other Lease.
async fn right_changes(host: &Cluster, namespace: &str, is_at_fallback: bool) {
    loop {
        sleep(if is_at_fallback { ASK_AT_FALLBACK } else { ASK_AT_HOST }).await;
        if missing_verbs(host, namespace).await.is_ok_and(|missing| missing.is_empty() == is_at_fallback) {
            return;
        }
    }
}
