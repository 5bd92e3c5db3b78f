//! `podferry run`: connects to the clusters and serves a tenant, or a fleet of them, until it is told to stop.

pub mod election;
mod fleet;
pub mod namesake;
pub mod preflight;
pub mod reload;
mod serve;
pub mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::fleet::{Fleet, Roster};
use podferry_engine::client::{self, ApiError, Cluster};
use podferry_engine::environment::Environment;
use podferry_engine::serving::Ports;
use podferry_engine::sync::{Host, InFlight, Tenant};
use podferry_model::Side;
use podferry_pipeline::config::TenantConfig;
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;

use self::reload::Reloader;
use self::serve::Ended;

const AFTER_OUTAGE: Duration = Duration::from_secs(1);

/// Everything about a tenant that could be read and checked without its cluster.
pub struct Plan {
    pub config: TenantConfig,
    env: Arc<Environment>,
    reloader: Reloader,
}

impl Plan {
    /// An error here is one of usage: a file that cannot be read, or is not what it should be.
    pub async fn load(runtime: &Runtime, config: TenantConfig, host: &Cluster) -> Result<Self> {
        connect(host.env(), &config).await?;
        let namespace = host_namespace(&config, host)?;
        Ok(Self {
            reloader: Reloader::load(runtime, &config, host, &namespace).await?,
            config,
            env: host.env().clone(),
        })
    }

    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.reloader.pipeline()
    }

    pub async fn connect(&self) -> Result<Cluster> {
        connect(&self.env, &self.config).await
    }

    /// The tenant as it is now, for a command that only looks. Waits for no API server.
    pub async fn observe(&self, host: Cluster) -> Result<Arc<Tenant>> {
        let (cluster, version) = (self.connect().await?, preflight::version(&host).await?);
        preflight::version(&cluster).await?;
        self.open(&share(host, version).await, cluster).await
    }

    /// Serves this tenant alone, again and again, each time from nothing but what the clusters hold.
    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(&self, host: Cluster, ports: Ports, stop: CancellationToken) -> Result<()> {
        let Some(version) = stop.run_until_cancelled(preflight::wait_for(&host)).await else { return Ok(()) };
        let host = share(host, version?).await;
        let (name, ports) = (&self.config.name, Arc::new(ports));
        let supervise = async {
            while !stop.is_cancelled() {
                self.env.telemetry.starting(name);
                self.env.telemetry.tenants_are_known();
                // On the heap, as each enclosing future would hold a copy on the stack while it is made.
                let outcome = Box::pin(serve::as_candidate(self, &host, &ports, &stop)).await;
                self.env.telemetry.leading(name, false);
                stop.run_until_cancelled(tokio::time::sleep(pause_after(outcome)?)).await;
            }
            Ok(())
        };
        supervise.instrument(span(name)).await
    }

    /// The tenant with its caches filled. Nothing is written for it yet.
    async fn open(&self, host: &Host, cluster: Cluster) -> Result<Arc<Tenant>> {
        let host = host.view(&self.pipeline()).await;
        let id = preflight::identity(&cluster, &host.cluster).await?;
        let (kinds, left_out) = preflight::permitted_kinds(&self.pipeline(), &cluster, &host.cluster).await?;
        left_out.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tenant = Tenant::new(self.pipeline(), cluster, id, host, kinds);
        preflight::fill_caches(&tenant).await?;
        Ok(tenant)
    }
}

/// In a pod, that pod's namespace is the default.
pub fn host_namespace(config: &TenantConfig, host: &Cluster) -> Result<String> {
    let missing =
        || format!("tenant {} has no host namespace: pass --host-namespace, or set hostNamespace", config.name);
    config.host_namespace.clone().or_else(|| host.api.own_namespace()).with_context(missing)
}

pub async fn connect(env: &Arc<Environment>, config: &TenantConfig) -> Result<Cluster> {
    let cluster = match (&config.kubeconfig, &config.secret) {
        (Some(file), _) => client::connect(env, Side::Tenant, Some(file)).await?,
        (None, Some(secret)) => client::connect_inline(env, Side::Tenant, &secret.kubeconfig).await?,
        (None, None) => {
            bail!("tenant {} has no kubeconfig: pass --tenant-kubeconfig, or list it under tenants", config.name)
        }
    };
    Ok(cluster.owned_by(&config.name))
}

/// What all tenants share of the host.
pub async fn share(cluster: Cluster, version: String) -> Host {
    let (ranges, policy_turns) =
        (preflight::node_ranges(&cluster).await.into(), Semaphore::new(cluster.env().cores()).into());
    Host { cluster, version, ranges, service_ranges: Vec::new(), policy_turns, in_flight: InFlight::default() }
}

/// How long to wait before serving a tenant again, unless waiting will not help.
fn pause_after(outcome: Result<Ended>) -> Result<Duration> {
    match outcome {
        Ok(Ended::Stopped | Ended::Outbid) => return Ok(Duration::ZERO),
        Ok(Ended::LeaseLost) => tracing::warn!("lost the Lease, and stopped writing"),
        Ok(Ended::IdentityChanged) => tracing::warn!("the tenant is no longer the cluster it was; starting over"),
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_outage) => tracing::debug!("{error:#}"),
        Err(error) => return Err(error),
    }
    Ok(AFTER_OUTAGE)
}

fn span(tenant: &str) -> tracing::Span {
    tracing::info_span!("tenant", name = tenant)
}
