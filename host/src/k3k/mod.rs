//! podferry in the place of k3k's kubelet: one process on each host node, under k3k's names and Role.
//!
//! Each process keeps its own Node and the pods on it, and answers the kubelet API for any pod. The one
//! that holds k3k's two Leases syncs everything else. Rules about fields are in the policy `k3k`.

mod adoption;
mod agent;
mod certificate;
mod credentials;
mod duties;
mod launch;
mod leadership;
mod leftovers;
mod node;
mod rights;
mod scheme;
mod settings;
mod tuning;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;

pub use launch::{COMMAND, Launch};

use podferry_engine::client::{self, Cluster};
use podferry_engine::environment::{Environment, Listener};
use podferry_engine::serving;
use podferry_engine::serving::admission::Admission;
use podferry_engine::serving::kubelet::{self, Authorities, Reach};
use podferry_engine::sync::Tenant;
use podferry_model::{Key, Side, kind};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;

use self::agent::Agent;
use self::certificate::Certificate;
use self::credentials::Credentials;
use self::duties::Duties;
use self::leadership::Leadership;
use self::tuning::Tuning;
use crate::daemon::{self, preflight, worker};

/// Where k3k's kubelet has its metrics.
const METRICS_PORTS: [u16; 2] = [8083, 8084];
/// How often caches are asked for what seldom changes.
const POLL: Duration = Duration::from_secs(1);

/// A process whose settings have all been read and found good.
pub struct Process {
    agent: Agent,
    credentials: Credentials,
    cluster: Cluster,
    tuning: Tuning,
    pipeline: Pipeline,
}

impl Process {
    /// Waits for what k3k's controller has yet to make. An error here is one of usage.
    pub async fn prepare(env: Arc<Environment>, launch: Launch, runtime: Runtime) -> Result<Self> {
        let host = client::connect(&env, Side::Host, launch.host_kubeconfig.as_deref()).await?;
        if let Some(file) = &launch.virt_kubeconfig {
            Credentials::check(file).await?;
        }
        let version = preflight::wait_for(&host).await?;
        let agent = Agent::new(daemon::share(host, version).await, launch).await;
        let (tuning, pipeline) = Tuning::first(&agent, runtime).await?;
        let (credentials, cluster) = Credentials::first(&agent).await?;
        Ok(Self { agent, credentials, cluster, tuning, pipeline })
    }

    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let Self { agent, credentials, cluster, mut tuning, pipeline } = self;
        let (launch, api) = (&agent.launch, cluster.api.clone());
        api.env.telemetry.starting(&launch.cluster_name);
        api.env.telemetry.tenants_are_known();
        let listener = listen(&api.env, launch)?;
        let (certificate, renewal) = (Certificate::default(), credentials.follow(&agent, &api));
        tokio::pin!(renewal);

        let start = async {
            let tenant = open(&agent, cluster, pipeline).await?;
            // So that a Node is seldom Ready before it can answer.
            certificate.first(&agent, &credentials).await;
            anyhow::Ok(tenant)
        };
        let tenant = tokio::select! {
            biased;
            started = start => started?,
            () = &mut renewal => return ended("the renewal of credentials"),
            () = stop.cancelled() => return Ok(()),
        };

        let kubelet = kubelet::Api::new(tenant.clone(), Authorities::Given(certificate.client_ca.clone())).await?;
        // The tenant cannot read the Cluster's UID, and every process knows it.
        let admission = Admission::new(tenant.clone(), &agent.scheme.cluster_uid);
        let reach = if launch.mirror_host_nodes { Reach::Named } else { Reach::All };
        let router = admission.router().merge(kubelet.router(&launch.agent_hostname, reach));
        let tls = serving::tls_config(certificate.shown.clone())?;
        let duties = Arc::new(Duties::new(&agent));
        let _listeners = adoption::follow(&tenant, &agent.scheme);
        let mut leadership = Leadership::new(&agent, &tenant, &duties);

        tracing::info!(node = launch.agent_hostname, port = launch.kubelet_port, "serving");
        api.env.telemetry.started(&tenant.name);
        let outcome = tokio::select! {
            biased;
            outcome = worker::run(&tenant, &duties, &stop) => outcome,
            outcome = leadership.take_part(&admission, &credentials) => outcome,
            () = listener.serve(Some(tls), router) => ended("the server"),
            () = node::keep(&agent, &tenant) => ended("the node controller"),
            () = certificate.keep(&agent, &credentials) => ended("the renewal of the certificate"),
            () = renewal => ended("the renewal of credentials"),
            () = tuning.follow(&agent, &tenant) => ended("the reloader"),
            () = identity_change(&tenant) => Err(anyhow!("the tenant is no longer the cluster it was; start anew")),
        };
        leadership.resign().await;
        outcome
    }
}

fn ended(what: &str) -> Result<()> {
    Err(anyhow!("{what} ended"))
}

fn listen(env: &Environment, launch: &Launch) -> Result<Box<dyn Listener>> {
    let is_ipv6 = launch.pod_ip.is_some_and(|ip| ip.is_ipv6());
    let any: IpAddr = if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    // On the host's network, these ports would be those of every cluster on the node.
    for port in METRICS_PORTS.into_iter().filter(|_| !launch.mirror_host_nodes) {
        match env.network.listen(SocketAddr::new(any, port)) {
            Ok(listener) => drop(tokio::spawn(listener.serve(None, env.telemetry.router()))),
            Err(error) => tracing::warn!("no metrics on port {port}: {error}"),
        }
    }
    let address = SocketAddr::new(any, launch.kubelet_port);
    env.network.listen(address).with_context(|| format!("cannot listen on {address}, the kubeletPort"))
}

/// The tenant with its caches filled.
async fn open(agent: &Agent, cluster: Cluster, pipeline: Pipeline) -> Result<Arc<Tenant>> {
    // Rejected credentials too are waited out: the controller reissues them.
    agent::patiently("the tenant's API server", async || preflight::version(&cluster).await).await;
    let id = preflight::identity(&cluster, &agent.host.cluster).await?;
    let host = agent.host.view(&pipeline).await;
    let kinds = rights::permitted_kinds(&pipeline, &cluster, &host.cluster).await?;
    let tenant = Tenant::new(Arc::new(pipeline), cluster, id, host, kinds);
    preflight::fill_caches(&tenant).await?;
    Ok(tenant)
}

async fn identity_change(tenant: &Tenant) {
    let key = Key::global(&kind::NAMESPACE, "kube-system");
    while tenant.cached(Side::Tenant, &key).is_none_or(|namespace| namespace.uid == tenant.id) {
        tokio::time::sleep(POLL).await;
    }
}
