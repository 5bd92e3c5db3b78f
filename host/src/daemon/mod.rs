//! `podferry run`: connects to the clusters and runs every tenant's controllers until it is told to stop.

mod preflight;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::admission::Admission;
use crate::cluster::{self, Cluster};
use crate::config::TenantConfig;
use crate::kubelet::{self, Kubelet};
use crate::model::Side;
use crate::nodes::{self, Nodes};
use crate::objects::{host_events, shown};
use crate::policy::Runtime;
use crate::server::{self, Endpoint, Ports, SelfSigned};
use crate::sync::{Host, Tenant};
use crate::translate::Pipeline;

const RESTART_PAUSE: Duration = Duration::from_secs(30);

/// Everything that could be read and checked without a cluster.
pub struct Daemon {
    host: Cluster,
    tenants: Vec<Plan>,
    ports: Ports,
}

struct Plan {
    config: TenantConfig,
    pipeline: Arc<Pipeline>,
}

impl Daemon {
    /// An error here is one of usage: a file that cannot be read, or is not what it should be.
    pub async fn prepare(
        runtime: &Runtime,
        configs: Vec<TenantConfig>,
        host_kubeconfig: Option<&Path>,
        ports: Ports,
    ) -> Result<Self> {
        let host = cluster::connect(Side::Host, host_kubeconfig).await?;
        let mut tenants = Vec::new();
        for config in configs {
            connect(&config).await?;
            let namespace =
                config.host_namespace.as_ref().or(host_kubeconfig.is_none().then_some(&host.api.default_namespace));
            let namespace = namespace.with_context(|| {
                format!("tenant {} has no host namespace: pass --host-namespace, or set hostNamespace", config.name)
            })?;
            tenants.push(Plan { pipeline: Arc::new(Pipeline::new(runtime, &config, namespace)?), config });
        }
        Ok(Self { host, tenants, ports })
    }

    /// Returns when a signal has stopped it, or when it cannot go on.
    pub async fn run(self) -> Result<()> {
        let stop = CancellationToken::new();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut serving = std::pin::pin!(self.serve(stop.clone()));
        tokio::select! {
            outcome = &mut serving => return outcome,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        stop.cancel();
        serving.await
    }

    async fn serve(self, stop: CancellationToken) -> Result<()> {
        let Some(version) = stop.run_until_cancelled(preflight::wait_for(&self.host)).await else { return Ok(()) };
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let host = Arc::new(Host {
            version: version?,
            ranges: preflight::host_ranges(&self.host).await.into(),
            cluster: self.host,
            policy_turns: Arc::new(Semaphore::new(cores.clamp(2, Runtime::CONCURRENT_CALLS))),
        });

        let (ports, is_alone) = (Arc::new(self.ports), self.tenants.len() == 1);
        let mut tenants = JoinSet::new();
        for plan in self.tenants {
            let span = tracing::info_span!("tenant", name = plan.config.name);
            let (host, ports, stop) = (host.clone(), ports.clone(), stop.clone());
            let supervise = async move {
                loop {
                    match serve_tenant(&plan, &host, &ports, &stop).await {
                        // One tenant's trouble is no reason to abandon the others.
                        Err(error) if !is_alone => tracing::error!("{error:#}; trying again soon"),
                        outcome => return outcome,
                    }
                    if stop.run_until_cancelled(tokio::time::sleep(RESTART_PAUSE)).await.is_none() {
                        return Ok(());
                    }
                }
            };
            tenants.spawn(supervise.instrument(span));
        }
        while let Some(ended) = tenants.join_next().await {
            ended.context("a controller died")??;
        }
        Ok(())
    }
}

async fn connect(config: &TenantConfig) -> Result<Cluster> {
    let kubeconfig = config.kubeconfig.as_deref().with_context(|| {
        format!("tenant {} has no kubeconfig: pass --tenant-kubeconfig, or list it under tenants", config.name)
    })?;
    cluster::connect(Side::Tenant, Some(kubeconfig)).await
}

async fn serve_tenant(plan: &Plan, host: &Arc<Host>, ports: &Arc<Ports>, stop: &CancellationToken) -> Result<()> {
    let start = async {
        let cluster = connect(&plan.config).await?;
        preflight::wait_for(&cluster).await?;
        let id = preflight::identity(&cluster, &host.cluster).await?;
        let kinds = preflight::permitted_kinds(&plan.pipeline, &cluster, &host.cluster).await?;
        nodes::preflight(&plan.config.settings.nodes, &cluster).await?;
        let endpoint = ports.open(&cluster.api.url).await?;
        let tenant = Tenant::new(plan.pipeline.clone(), cluster, id, host.clone(), kinds);
        preflight::fill_caches(&tenant).await?;

        let names = vec![endpoint.address.ip().to_string(), kubelet::METRICS_SERVER_NAME.to_owned()];
        let certificate = Arc::new(SelfSigned::new(names)?);
        let kubelet =
            Kubelet::new(tenant.clone(), &plan.config.base_dir, ports.clone(), endpoint.address, certificate.clone())
                .await?;
        let nodes = Nodes::start(tenant.clone(), kubelet.clone()).await?;
        anyhow::Ok((tenant, endpoint, certificate, kubelet, nodes))
    };
    let Some(started) = stop.run_until_cancelled(start).await else { return Ok(()) };
    let (tenant, Endpoint { listener, address }, certificate, kubelet, nodes) = started?;

    let (tls, authority) = (server::tls_config(certificate.clone())?, certificate.authority_pem());
    let admission = Admission::new(tenant.clone())?;
    tracing::info!(%address, host_namespace = tenant.host_namespace, "serving");

    let ended = |what: &str| Err(anyhow!("{what} ended"));
    let outcome = tokio::select! {
        outcome = worker::run(&tenant, &nodes, stop) => outcome,
        () = server::serve(listener, tls, admission.router().merge(kubelet.router())) => ended("the server"),
        () = admission.run(address, &authority) => ended("admission"),
        () = kubelet.run() => ended("the kubelet API"),
        () = nodes.run() => ended("the node controller"),
        () = shown::keep(&tenant) => ended("the controller of shown objects"),
        () = host_events::copy(&tenant) => ended("the event controller"),
    };
    kubelet.withdraw().await;
    outcome
}
