//! The flags that say which live clusters a command works with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use clap::Args;
use podferry_engine::client::{self, Writer};
use podferry_engine::environment::Environment;
use podferry_engine::health::Problem;
use podferry_engine::supervisor::start;
use podferry_engine::sync::{Host, Syncer};
use podferry_model::{Key, Side};
use podferry_pipeline::config::{Config, TenantConfig};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;

use super::{Exit, TenantFlags};
use crate::modes::Target;
use crate::modes::fleet::Roster;
use crate::modes::k3k::{self, Launch};
use crate::sources;

#[derive(Args)]
pub struct ClusterFlags {
    /// The tenant's kubeconfig, with the rights of a cluster admin
    #[arg(long, value_name = "FILE", env = "PODFERRY_TENANT_KUBECONFIG")]
    tenant_kubeconfig: Option<PathBuf>,
    /// The host's kubeconfig [default: the pod's own service account]
    #[arg(long, value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub tenant: TenantFlags,
}

/// The flags of a command about a tenant that podferry serves.
#[derive(Args)]
pub struct TargetFlags {
    #[command(flatten)]
    pub clusters: ClusterFlags,
    /// A k3k Cluster in --host-namespace whose kubelet is podferry [default: in that kubelet's pod, its own]
    #[arg(long, value_name = "NAME", requires = "host_namespace", conflicts_with_all = ["tenant_name", "nodes", "helper_image"])]
    k3k_cluster: Option<String>,
}

/// The tenants that the flags mean.
pub struct Chosen {
    pub configs: Vec<TenantConfig>,
    /// What is wrong with their entries in a fleet, by name. One without a good entry is here alone.
    pub problems: Vec<(String, Problem)>,
}

/// A tenant with its policies loaded.
pub struct Loaded {
    pub host: Writer,
    pub tenant: Writer,
    pub pipeline: Arc<Pipeline>,
    pub lease: Key,
}

/// A tenant as it is now.
pub struct Observed {
    pub syncer: Syncer,
    pub lease: Key,
}

impl ClusterFlags {
    pub async fn load(&self) -> Result<(Arc<Config>, Writer), Exit> {
        let config = self.tenant.load(self.tenant_kubeconfig.clone())?;
        Ok((config, connect_host(self.host_kubeconfig.clone()).await?))
    }

    /// A fleet's Secrets included.
    pub async fn choose(&self, config: &Arc<Config>, host: &Writer) -> Result<Chosen, Exit> {
        if !config.looks_in_secrets() {
            return Ok(Chosen { configs: config.choose_listed().map_err(Exit::Usage)?, problems: Vec::new() });
        }
        start::version(host).await.map_err(Exit::Failed)?;
        let tenants = Roster::open(config, host).await.map_err(Exit::Failed)?.tenants();
        let is_meant = |name: &String| self.tenant.tenant_name.as_ref().is_none_or(|meant| meant == name);
        let mut problems = Vec::new();
        for (name, found) in tenants.problems.into_iter().filter(|(name, _)| is_meant(name)) {
            problems.extend(found.into_iter().map(|problem| (name.clone(), problem)));
        }
        // With its host namespace, a tenant can be cleaned up whatever its Secret says.
        if !problems.is_empty() && !tenants.configs.keys().any(is_meant) && self.tenant.host_namespace.is_none() {
            return Ok(Chosen { configs: Vec::new(), problems });
        }
        Ok(Chosen {
            configs: config
                .choose(tenants.configs.into_values().map(Arc::unwrap_or_clone).collect())
                .map_err(Exit::Usage)?,
            problems,
        })
    }
}

impl Chosen {
    pub fn only(self) -> Result<TenantConfig, Exit> {
        match self.problems.into_iter().next() {
            Some((_, problem)) if self.configs.is_empty() => Err(Exit::Failed(anyhow!("{}", problem.text))),
            _ => only(self.configs),
        }
    }
}

/// For a command that deals with one tenant.
pub fn only(tenants: Vec<TenantConfig>) -> Result<TenantConfig, Exit> {
    <[_; 1]>::try_from(tenants).map(|[tenant]| tenant).map_err(|several| {
        let names = several.iter().map(|config| config.name.as_str()).collect::<Vec<_>>().join(", ");
        Exit::Usage(anyhow!("the config lists several tenants; pick one with --tenant-name: {names}"))
    })
}

impl TargetFlags {
    /// The k3k cluster that the flags mean, if they mean one.
    pub async fn k3k(&self) -> Result<Option<Target>, Exit> {
        let ClusterFlags { tenant_kubeconfig, host_kubeconfig, tenant } = &self.clusters;
        let launch = match (&self.k3k_cluster, &tenant.host_namespace) {
            (Some(name), Some(namespace)) => Some(Launch::of_cluster(name, namespace)),
            (None, None) if tenant_kubeconfig.is_none() && tenant.tenant_name.is_none() => Launch::of_this_container(),
            _ => None,
        };
        let Some(mut launch) = launch.transpose().map_err(Exit::Usage)? else { return Ok(None) };
        launch.virt_kubeconfig = tenant_kubeconfig.clone().or(launch.virt_kubeconfig);
        let host = connect_host(host_kubeconfig.clone().or(launch.host_kubeconfig.clone())).await?;
        k3k::target(host, launch, tenant.config.as_deref()).await.map(Some).map_err(Exit::Failed)
    }

    /// The one tenant that the flags mean.
    pub async fn target(&self) -> Result<Target, Exit> {
        if let Some(target) = self.k3k().await? {
            return Ok(target);
        }
        let (config, host) = self.clusters.load().await?;
        let config = self.clusters.choose(&config, &host).await?.only()?;
        Target::of(config, host).await.map_err(Exit::Usage)
    }

    /// The host, its namespace and the tenant's name, as far as they can be told with a config that may be faulty.
    pub async fn place_of_leases(&self) -> Option<(Writer, String, Option<String>)> {
        if let Ok(Target { host, names, lease, .. }) = self.target().await {
            return Some((host, lease.namespace, Some(names.tenant)));
        }
        let ClusterFlags { host_kubeconfig, tenant, .. } = &self.clusters;
        let host = connect_host(host_kubeconfig.clone()).await.ok()?;
        let namespace = tenant.host_namespace.clone().or_else(|| host.own_namespace())?;
        Some((host, namespace, tenant.tenant_name.clone()))
    }

    /// Every tenant that the flags mean, by name. A fleet's faulty entry is an error of that tenant's alone.
    pub async fn targets(&self) -> Result<BTreeMap<String, anyhow::Result<Target>>, Exit> {
        if let Some(target) = self.k3k().await? {
            return Ok([(target.names.tenant.clone(), Ok(target))].into());
        }
        let (config, host) = self.clusters.load().await?;
        let Chosen { configs, problems } = self.clusters.choose(&config, &host).await?;
        let mut targets: BTreeMap<_, _> =
            problems.into_iter().map(|(name, it)| (name, Err(anyhow!(it.text)))).collect();
        for config in configs {
            targets.insert(config.name.clone(), Target::of(config, host.clone()).await);
        }
        Ok(targets)
    }

    /// The same, if the flags mean a whole fleet.
    pub async fn fleet(&self) -> Result<Option<BTreeMap<String, anyhow::Result<Target>>>, Exit> {
        let ClusterFlags { tenant, tenant_kubeconfig, .. } = &self.clusters;
        if tenant.tenant_name.is_some() || self.k3k().await?.is_some() {
            return Ok(None);
        }
        let config = tenant.load(tenant_kubeconfig.clone())?;
        // A file that lists one tenant means that one.
        let is_fleet = config.looks_in_secrets() || config.choose_listed().is_ok_and(|listed| listed.len() > 1);
        if is_fleet { self.targets().await.map(Some) } else { Ok(None) }
    }

    /// That tenant as it is now. Nothing is written for it.
    pub async fn observe(&self, runtime: &Runtime) -> Result<Observed, Exit> {
        let Loaded { host, tenant, pipeline, lease } =
            load(runtime, self.target().await?).await.map_err(Exit::Usage)?;
        let (syncer, _) = start::observe(&Host::new(host), tenant, pipeline).await.map_err(Exit::Failed)?;
        Ok(Observed { syncer, lease })
    }
}

pub async fn load(
    runtime: &Runtime,
    Target { host, tenant, config, names, lease, .. }: Target,
) -> anyhow::Result<Loaded> {
    let (config, tenant) = (config?, tenant?);
    let pipeline = sources::load(runtime, &config, &host, &names).await?.into();
    Ok(Loaded { host, tenant, pipeline, lease })
}

async fn connect_host(kubeconfig: Option<PathBuf>) -> Result<Writer, Exit> {
    client::connect(&Environment::system(), Side::Host, kubeconfig.as_deref()).await.map_err(Exit::Usage)
}
