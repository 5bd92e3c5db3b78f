//! One spell of a replica serving one tenant of a fleet: from taking its Lease to giving that up.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use podferry_engine::health::Problem;
use podferry_engine::supervisor::election::Election;
use podferry_engine::supervisor::{self, Ended, LeaderDoesAll, Leadership, Mode, OwnNodes, lease};
use podferry_model::Names;
use podferry_pipeline::config::TenantConfig;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::modes::connect;
use crate::modes::reload::{ConfigSource, Reloader, Revision};

/// After this a Lease has nearly expired anyway.
const AWAIT_TURN: Duration = Duration::from_secs(8);

pub struct Term {
    pub shared: Arc<Shared>,
    pub entry: Arc<RosterEntry>,
    pub names: Names,
    /// What the tenant last ran with here.
    pub reloader: Option<Arc<Reloader>>,
    pub stop: CancellationToken,
}

pub enum TermEnd {
    Served(Ended),
    /// Another replica took the Lease first.
    Outbid,
    LeaseLost,
}

/// A tenant's config, as the roster last had it.
pub struct RosterEntry {
    latest: Mutex<Arc<TenantConfig>>,
    /// What a running tenant can take of that.
    revision: Mutex<Option<Revision>>,
}

impl RosterEntry {
    pub fn new(config: Arc<TenantConfig>) -> Self {
        Self { latest: Mutex::new(config), revision: Mutex::default() }
    }

    pub fn latest(&self) -> Arc<TenantConfig> {
        self.latest.lock().clone()
    }

    pub fn replace(&self, config: Arc<TenantConfig>) {
        *self.latest.lock() = config;
        *self.revision.lock() = None;
    }
}

impl ConfigSource for RosterEntry {
    fn read(&self, in_use: Arc<TenantConfig>) -> BoxFuture<'_, Vec<Revision>> {
        let derive = || {
            let latest = self.latest();
            Revision::of(latest.digest(), in_use.with_live_keys_of(&latest))
        };
        let revision = self.revision.lock().get_or_insert_with(derive).clone();
        Box::pin(async { vec![revision] })
    }
}

impl Term {
    /// Takes this very version of the Lease, and serves.
    pub async fn run(&mut self, lease: Value, began: Instant) -> Result<TermEnd> {
        let (name, key) = (&self.names.tenant, lease::key(&self.names));
        let cluster_uid = Arc::<OnceLock<String>>::default();
        let leases = self.shared.host.writer.shared_with(name, None);
        let mut election = Election::new(leases, key.clone(), name, self.shared.candidate.clone(), cluster_uid.clone());
        let taken = election.take(lease).await;
        self.shared.pace.lock().end(began, Instant::now(), matches!(taken, Ok(true)));
        if !taken.with_context(|| format!("cannot take {key}"))? {
            return Ok(TermEnd::Outbid);
        }
        let outcome = tokio::select! {
            biased;
            () = election.hold() => return Ok(TermEnd::LeaseLost),
            outcome = Box::pin(self.serve(cluster_uid)) => outcome.map(TermEnd::Served),
        };
        match timeout(AWAIT_TURN, self.shared.resigning.acquire()).await {
            Ok(_turn) => election.resign(outcome.as_ref().err().map(Problem::failure)).await,
            Err(_) => tracing::warn!("had no turn to give up the Lease; it will expire"),
        }
        outcome
    }

    async fn serve(&mut self, cluster_uid: Arc<OnceLock<String>>) -> Result<Ended> {
        let (shared, stop) = (self.shared.clone(), self.stop.clone());
        let tenant = connect(shared.host.writer.env(), &self.entry.latest()).await?;
        let Some(reloader) = stop.run_until_cancelled(Box::pin(self.load())).await.transpose()? else {
            return Ok(Ended::Stopped);
        };
        let config = reloader.config();
        let mode = Mode {
            tenant,
            pipelines: reloader.pipelines(),
            share: Arc::new(LeaderDoesAll),
            nodes: &OwnNodes { ports: shared.ports.clone(), base_dir: config.base_dir.clone() },
            leadership: Leadership::Held(cluster_uid),
            manages_cluster: true,
            explained_kinds: &[],
            memory_budget_mib: Some(config.settings.memory_budget_mib),
        };
        supervisor::serve(&shared.host, &mode, &[reloader.controller(&*self.entry)], &stop).await
    }

    /// Anew for each term, as nothing follows the policies of a tenant that is not served here.
    async fn load(&mut self) -> Result<Arc<Reloader>> {
        let Shared { runtime, host, .. } = &*self.shared;
        let config = TenantConfig::clone(&self.entry.latest());
        let digest = config.digest();
        // The last good one can take no key that needs a restart, so it would hide such a change for good.
        let last = self.reloader.clone().filter(|last| !last.config().needs_restart_for(&config));
        let loaded = Reloader::load(runtime, config, digest, &host.writer, self.names.clone()).await;
        let reloader = match (loaded, last) {
            (Ok(reloader), _) => Arc::new(reloader),
            (Err(error), None) => return Err(error),
            (Err(error), Some(last)) => {
                last.report_rejection(&format!("{error:#}"));
                last
            }
        };
        *self.entry.revision.lock() = None;
        Ok(self.reloader.insert(reloader).clone())
    }
}
