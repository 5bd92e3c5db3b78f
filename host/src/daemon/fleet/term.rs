//! One spell of a replica serving one tenant of a fleet: from taking its Lease to giving that up.

use std::sync::Arc;

use anyhow::{Context, Result};
use podferry_model::Key;
use podferry_pipeline::config::TenantConfig;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::daemon::Plan;
use crate::daemon::election::Election;
use crate::daemon::serve::{self, Ended};

pub struct Term {
    pub shared: Arc<Shared>,
    pub config: TenantConfig,
    pub lease: Key,
    /// What the tenant last ran with here.
    pub plan: Option<Arc<Plan>>,
    pub stop: CancellationToken,
}

impl Term {
    /// Takes this very version of the Lease, and serves.
    pub async fn run(&mut self, lease: Value) -> Result<Ended> {
        let (shared, stop) = (self.shared.clone(), self.stop.clone());
        let leases = shared.host.cluster.view(&self.config.name, None);
        let mut election = Election::of(&leases, self.lease.clone(), &self.config.name, &shared.identity);
        if !election.take(lease).await.with_context(|| format!("cannot take {}", self.lease))? {
            return Ok(Ended::Outbid);
        }
        let cluster = election.cluster.clone();
        let serve = async {
            let Some(plan) = stop.run_until_cancelled(self.load()).await else { return Ok(Ended::Stopped) };
            serve::as_leader(&*plan?, &shared.host, &shared.ports, &cluster, &stop).await
        };
        let outcome = tokio::select! {
            biased;
            () = election.hold() => Ok(Ended::LeaseLost),
            outcome = serve => outcome,
        };
        election.resign().await;
        outcome
    }

    /// Anew for each term, as nothing follows the policies of a tenant that is not served here.
    async fn load(&mut self) -> Result<Arc<Plan>> {
        let loaded = Plan::load(&self.shared.runtime, self.config.clone(), &self.shared.host.cluster).await;
        let plan = match (loaded, self.plan.clone()) {
            (Ok(plan), _) => Arc::new(plan),
            (Err(error), None) => return Err(error),
            (Err(error), Some(last)) => {
                tracing::error!("rejected the new config, and kept the last good one: {:?}", format!("{error:#}"));
                last
            }
        };
        Ok(self.plan.insert(plan).clone())
    }
}
