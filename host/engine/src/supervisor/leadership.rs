//! Which Leases a process must hold to lead.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use podferry_model::{Key, kind};
use tokio::time::sleep;

use super::election::{Candidate, DEADLINE, Election};
use super::lease::RENEWAL;
use crate::client::{ApiError, Cluster, Writer};
use crate::health::{Problem, Subject};
use crate::sync::{Reader, Syncer};

const RIGHTS: &[&str] = &["get", "list", "watch", "create", "update"];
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
    namespace: String,
    on_host: Election,
    in_tenant: Election,
    /// The tenant's Lease, if that is a fallback.
    fallback: Option<Key>,
    /// Whether the last election was at the fallback. None before the first.
    is_at_fallback: Option<bool>,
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
                    namespace: on_host.namespace.clone(),
                    on_host: election(&host, on_host),
                    in_tenant: election(&syncer.tenant, key),
                    fallback: matches!(tenant_lease, TenantLease::Fallback(_)).then(|| key.clone()),
                    is_at_fallback: None,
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
            leases.in_tenant.resign().await;
            leases.on_host.resign().await;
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

    async fn win_either(&mut self, reader: &Reader, fallback: &Key) -> Result<bool, ApiError> {
        let missing = self.host.forbidden_verbs(kind::LEASE.group(), "leases", &self.namespace, RIGHTS).await?;
        // With no right to pods either, the Role or its namespace is gone, and there is nothing to lead.
        let is_at_fallback = !missing.is_empty()
            && self.host.forbidden_verbs("", "pods", &self.namespace, &["create"]).await?.is_empty();
        let is_a_move = match self.is_at_fallback {
            Some(earlier) => earlier != is_at_fallback,
            None => is_at_fallback && reader.tenant.get(fallback).await?.is_none(),
        };
        if self.is_at_fallback != Some(is_at_fallback) {
            let text = format!(
                "the leader is elected in the tenant: podferry may not {} leases on the host",
                missing.join(", ")
            );
            let problem = is_at_fallback.then(|| Problem::warning(text));
            problem.iter().for_each(|problem| tracing::warn!("{}", problem.text));
            reader.env().telemetry.report(&reader.identity.name, Subject::LeaseRight, problem);
            self.is_at_fallback = Some(is_at_fallback);
        }
        if is_a_move {
            // By then a leader at the other Lease has stopped.
            sleep(DEADLINE).await;
            return Ok(false);
        }
        if !is_at_fallback {
            return self.on_host.win().await.map(|()| true);
        }
        tokio::select! {
            biased;
            () = right_returns(&self.host, &self.namespace) => Ok(false),
            won = self.in_tenant.win() => won.map(|()| true),
        }
    }

    /// Returns when this process may no longer write.
    async fn hold(&mut self) {
        let is_at_fallback = self.is_at_fallback == Some(true);
        tokio::select! {
            biased;
            () = self.on_host.hold(), if !is_at_fallback => {}
            () = self.in_tenant.hold(), if is_at_fallback || self.fallback.is_none() => {}
            () = right_returns(&self.host, &self.namespace), if is_at_fallback => {}
        }
    }
}

async fn right_returns(host: &Cluster, namespace: &str) {
    let mut missing = RIGHTS.to_vec();
    while !missing.is_empty() {
        sleep(RENEWAL).await;
        // One request is enough for as long as nothing changes.
        while let Some(&verb) = missing.last() {
            match host.forbidden_verbs(kind::LEASE.group(), "leases", namespace, &[verb]).await {
                Ok(forbidden) if forbidden.is_empty() => missing.pop(),
                _ => break,
            };
        }
    }
}
