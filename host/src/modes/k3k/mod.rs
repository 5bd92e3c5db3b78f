//! podferry in the place of k3k's kubelet: one process on each host node, under k3k's names and Role.
//!
//! Each process keeps its own Node and the pods on it, and answers the kubelet API for any pod. The one
//! that holds k3k's two Leases syncs everything else. Rules about fields are in the policy `k3k`.

mod adoption;
mod agent;
mod certificate;
mod config;
mod frontend;
mod kubeconfig;
mod launch;
mod leftovers;
mod node;
mod rights;
mod scheme;
mod settings;
mod share;
mod target;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use podferry_engine::client::{self, Writer};
use podferry_engine::environment::Environment;
use podferry_engine::supervisor::{self, Controller, Leadership, Mode, Role, TenantLease, start};
use podferry_engine::sync::Host;
use podferry_model::{Json, Side, digest_json};
use podferry_pipeline::policy::Runtime;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::agent::{Agent, wait_for};
use self::config::ClusterConfig;
use self::frontend::AgentNode;
use self::kubeconfig::TenantKubeconfig;
use self::rights::OptionalRights;
use self::scheme::K3kScheme;
use self::share::PerNode;
use super::reload::Reloader;

pub use self::launch::{COMMAND, Launch};
pub use self::target::target;

/// Where k3k's kubelet has its metrics.
const METRICS_PORTS: [u16; 2] = [8083, 8084];
/// How often caches are asked for what seldom changes.
const POLL: Duration = Duration::from_secs(1);

/// A process whose settings have all been read and found good.
pub struct Process {
    agent: Agent,
    host: Writer,
    tenant: Writer,
    kubeconfig: TenantKubeconfig,
    scheme: Arc<K3kScheme>,
    rights: OptionalRights,
    own_config: Value,
    reloader: Reloader,
}

impl Process {
    /// Waits for what k3k's controller has yet to make. An error here is one of usage.
    pub async fn prepare(env: Arc<Environment>, launch: Launch, runtime: Runtime) -> Result<Self> {
        let host = client::connect(&env, Side::Host, launch.host_kubeconfig.as_deref()).await?;
        if let Some(file) = &launch.virt_kubeconfig {
            TenantKubeconfig::check(file).await?;
        }
        start::wait_for(&host, |_| {}).await?;
        let agent = Agent { launch, host: host.read_only() };
        let scheme = agent.scheme(wait_for("the Cluster", async || agent.cluster().await).await.uid());

        // Without the admin's policies nothing may run, so a bad or missing ConfigMap is an error.
        let own_config = config::own_config(&agent, &json!({})).await?;
        let rights = wait_for("the host", async || OptionalRights::ask(&agent).await).await;
        rights.announce();
        let state = wait_for("k3k's Services", async || config::cluster_state(&agent, &rights).await).await;
        let document = settings::document(&own_config, &state);
        let digest = digest_json(&document);
        let config = config::resolve(&agent, document)?;
        let reloader = Reloader::load(&runtime, config, digest, &host, agent.names(scheme.clone())).await?;

        let kubeconfig = wait_for("the tenant's kubeconfig", async || TenantKubeconfig::read(&agent).await).await;
        let tenant = kubeconfig.connect(&agent)?;
        Ok(Self { agent, host, tenant, kubeconfig, scheme, rights, own_config, reloader })
    }

    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let Self { agent, host, tenant, kubeconfig, scheme, rights, own_config, reloader } = self;
        let (launch, env) = (&agent.launch, host.env());
        env.telemetry.starting(&launch.cluster_name);
        env.telemetry.leading(&launch.cluster_name, false);
        env.telemetry.tenants_are_known();
        serve_metrics(env, launch);
        // Rejected credentials too are waited out: the controller reissues them.
        tokio::select! {
            biased;
            _ = wait_for("the tenant's API server", async || start::version(&tenant).await) => {}
            () = kubeconfig.follow(&agent, &tenant) => {}
            () = stop.cancelled() => return Ok(()),
        }

        let share = Arc::new(PerNode { node: launch.agent_hostname.clone(), scheme });
        let mode = Mode {
            tenant: tenant.clone(),
            pipelines: reloader.pipelines(),
            nodes: &AgentNode { agent: &agent, kubeconfig: &kubeconfig, share: share.clone() },
            share,
            // k3k's syncers run under both, so holding both keeps its image and this one apart.
            leadership: Leadership::Elected {
                on_host: agent.lease(&launch.cluster_namespace),
                in_tenant: TenantLease::Also(agent.lease("kube-system")),
            },
            manages_cluster: false,
            explained_kinds: &rights::EXPLAINED,
            memory_budget_mib: None,
        };
        let source = ClusterConfig::new(&agent, &rights, own_config);
        let background = [
            reloader.controller(&source),
            Controller::new("the tenant's kubeconfig", Role::Always, || kubeconfig.follow(&agent, &tenant)),
            Controller::new("optional rights", Role::Always, || rights.follow(&agent)),
        ];
        supervisor::run(&Host::new(host.clone()), &mode, &background, &stop).await
    }
}

fn serve_metrics(env: &Environment, launch: &Launch) {
    // On the host's network, these ports would be those of every cluster on the node.
    for port in METRICS_PORTS.into_iter().filter(|_| !launch.mirror_host_nodes) {
        match env.network.listen(SocketAddr::new(launch.any_address(), port)) {
            Ok(listener) => drop(tokio::spawn(listener.serve(None, env.telemetry.router()))),
            Err(error) => tracing::warn!("no metrics on port {port}: {error}"),
        }
    }
}
