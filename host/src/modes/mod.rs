//! The three ways to run podferry. Each gives the engine's supervisor a [`Mode`](podferry_engine::supervisor::Mode).

pub mod fleet;
pub mod k3k;
mod reload;
pub mod standalone;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use podferry_engine::client::{self, Cluster, Writer};
use podferry_engine::environment::Environment;
use podferry_engine::supervisor::lease;
use podferry_model::{Key, Names, Side};
use podferry_pipeline::config::TenantConfig;

/// A tenant as a command sees it, whichever mode serves it.
pub struct Target {
    pub host: Writer,
    /// An error if there is no good kubeconfig. `cleanup` can do without.
    pub tenant: Result<Writer>,
    pub has_kubeconfig: bool,
    pub config: Result<TenantConfig>,
    pub names: Names,
    /// Its leader's, on the host.
    pub lease: Key,
}

impl Target {
    pub async fn of(config: TenantConfig, host: Writer) -> Result<Self> {
        let tenant = connect(host.env(), &config).await;
        let names = Names::new(&config.name, &host_namespace(&config, &host)?);
        Ok(Self {
            host,
            tenant,
            has_kubeconfig: config.kubeconfig.is_some() || config.secret.is_some(),
            config: Ok(config),
            lease: lease::key(&names),
            names,
        })
    }
}

/// In a pod, that pod's namespace is the default.
fn host_namespace(config: &TenantConfig, host: &Cluster) -> Result<String> {
    let missing =
        || format!("tenant {} has no host namespace: pass --host-namespace, or set hostNamespace", config.name);
    config.host_namespace.clone().or_else(|| host.own_namespace()).with_context(missing)
}

async fn connect(env: &Arc<Environment>, config: &TenantConfig) -> Result<Writer> {
    match (&config.kubeconfig, &config.secret) {
        (Some(file), _) => client::connect(env, Side::Tenant, Some(file)).await,
        (None, Some(secret)) => client::connect_inline(env, Side::Tenant, &secret.kubeconfig).await,
        (None, None) => {
            bail!("tenant {} has no kubeconfig: pass --tenant-kubeconfig, or list it under tenants", config.name)
        }
    }
}

fn span(tenant: &str) -> tracing::Span {
    tracing::info_span!("tenant", name = tenant)
}
