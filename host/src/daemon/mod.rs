//! `podferry run`: connects to the clusters and serves every tenant until it is told to stop.

pub mod election;
pub mod preflight;
pub mod reload;
mod serve;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::reload::Reloader;
use self::serve::Ended;
use crate::cluster::{self, ApiError, Cluster};
use crate::config::TenantConfig;
use crate::model::Side;
use crate::policy::Runtime;
use crate::server::Ports;
use crate::sync::{Host, Tenant};
use crate::telemetry;
use crate::translate::Pipeline;

const AFTER_OUTAGE: Duration = Duration::from_secs(1);
const AFTER_ERROR: Duration = Duration::from_secs(30);

/// Everything that could be read and checked without a cluster.
pub struct Daemon {
    pub host: Cluster,
    /// Never empty.
    pub tenants: Vec<Plan>,
}

pub struct Plan {
    pub config: TenantConfig,
    reloader: Reloader,
}

impl Plan {
    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.reloader.pipeline()
    }

    pub async fn connect(&self) -> Result<Cluster> {
        connect(&self.config).await
    }

    /// The tenant with its caches filled. Nothing is written for it yet.
    async fn open(&self, host: &Arc<Host>, cluster: Cluster) -> Result<Arc<Tenant>> {
        let id = preflight::identity(&cluster, &host.cluster).await?;
        let (kinds, left_out) = preflight::permitted_kinds(&self.pipeline(), &cluster, &host.cluster).await?;
        left_out.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tenant = Tenant::new(self.pipeline(), cluster, id, host.clone(), kinds);
        preflight::fill_caches(&tenant).await?;
        Ok(tenant)
    }
}

impl Daemon {
    /// An error here is one of usage: a file that cannot be read, or is not what it should be.
    pub async fn prepare(
        runtime: &Runtime,
        configs: Vec<TenantConfig>,
        host_kubeconfig: Option<&Path>,
    ) -> Result<Self> {
        let host = cluster::connect(Side::Host, host_kubeconfig).await?;
        let mut tenants = Vec::new();
        for config in configs {
            connect(&config).await?;
            let namespace = host_namespace(&config, &host)?;
            tenants.push(Plan { reloader: Reloader::load(runtime, &config, &host, &namespace).await?, config });
        }
        Ok(Self { host, tenants })
    }

    /// The first tenant as it is now, for a command that only looks. Waits for no API server.
    pub async fn observe(self) -> Result<Arc<Tenant>> {
        let plan = &self.tenants[0];
        let (cluster, version) = (plan.connect().await?, preflight::version(&self.host).await?);
        preflight::version(&cluster).await?;
        plan.open(&share(self.host, version, plan).await, cluster).await
    }

    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(self, ports: Ports, stop: CancellationToken) -> Result<()> {
        let Some(version) = stop.run_until_cancelled(preflight::wait_for(&self.host)).await else { return Ok(()) };
        let host = share(self.host, version?, &self.tenants[0]).await;
        let (ports, is_alone) = (Arc::new(ports), self.tenants.len() == 1);
        let mut tenants = JoinSet::new();
        for plan in self.tenants {
            let span = tracing::info_span!("tenant", name = plan.config.name);
            tenants.spawn(supervise(plan, host.clone(), ports.clone(), stop.clone(), is_alone).instrument(span));
        }
        while let Some(ended) = tenants.join_next().await {
            ended.context("a controller died")??;
        }
        Ok(())
    }
}

/// In a pod, that pod's namespace is the default.
pub fn host_namespace(config: &TenantConfig, host: &Cluster) -> Result<String> {
    let own = host.api.is_in_cluster().then(|| host.api.default_namespace.clone());
    let missing =
        || format!("tenant {} has no host namespace: pass --host-namespace, or set hostNamespace", config.name);
    config.host_namespace.clone().or(own).with_context(missing)
}

async fn connect(config: &TenantConfig) -> Result<Cluster> {
    let kubeconfig = config.kubeconfig.as_deref().with_context(|| {
        format!("tenant {} has no kubeconfig: pass --tenant-kubeconfig, or list it under tenants", config.name)
    })?;
    cluster::connect(Side::Tenant, Some(kubeconfig)).await
}

async fn share(cluster: Cluster, version: String, any: &Plan) -> Arc<Host> {
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    let service_ranges = cluster.service_ranges(&any.pipeline().names.host_namespace).await.unwrap_or_default();
    Arc::new(Host {
        version,
        ranges: preflight::node_ranges(&cluster).await.into_iter().chain(service_ranges.clone()).collect(),
        service_ranges,
        cluster,
        policy_turns: Arc::new(Semaphore::new(cores.clamp(2, Runtime::CONCURRENT_CALLS))),
    })
}

/// Serves a tenant again and again, each time from nothing but what the clusters hold.
async fn supervise(
    plan: Plan,
    host: Arc<Host>,
    ports: Arc<Ports>,
    stop: CancellationToken,
    is_alone: bool,
) -> Result<()> {
    loop {
        telemetry::starting(&plan.config.name);
        let ended = serve::tenant(&plan, &host, &ports, &stop).await;
        telemetry::leading(&plan.config.name, false);
        let pause = match ended {
            Ok(Ended::Stopped) => return Ok(()),
            Ok(Ended::LeaseLost) => {
                tracing::warn!("lost the Lease, and stopped writing");
                AFTER_OUTAGE
            }
            Ok(Ended::IdentityChanged) => {
                tracing::warn!("the tenant is no longer the cluster it was; starting over");
                AFTER_OUTAGE
            }
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_outage) => {
                tracing::debug!("{error:#}");
                AFTER_OUTAGE
            }
            // One tenant's trouble is no reason to abandon the others.
            Err(error) if !is_alone => {
                tracing::error!("{error:#}; trying again soon");
                AFTER_ERROR
            }
            Err(error) => return Err(error),
        };
        if stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
            return Ok(());
        }
    }
}
