//! A k3k cluster, as `status`, `diff`, `adopt` and the other commands see it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use podferry_engine::client::Writer;
use podferry_engine::supervisor::start;
use podferry_model::{Json, kind};
use podferry_pipeline::config::TenantConfig;
use serde_json::json;

use super::agent::Agent;
use super::kubeconfig::TenantKubeconfig;
use super::launch::CONFIG_MAP_VARIABLE;
use super::rights::OptionalRights;
use super::scheme::prefixed;
use super::{Launch, config, settings};
use crate::modes::Target;

/// `file` stands for the admin's ConfigMap. What k3k has deleted already is an error only for a command that needs it.
pub async fn target(host: Writer, launch: Launch, file: Option<&Path>) -> Result<Target> {
    start::version(&host).await?;
    let mut agent = Agent { launch, host: host.read_only() };
    let cluster = agent.cluster().await.unwrap_or_default();
    if agent.launch.config_map.is_none() {
        let variable = cluster["spec"]["agentEnvs"].find("name", CONFIG_MAP_VARIABLE);
        agent.launch.config_map = variable.and_then(|variable| variable["value"].as_str()).map(str::to_owned);
    }
    let secret = agent.object(&kind::SECRET, &prefixed(&agent.launch.cluster_name, "kubeconfig")).await;
    Ok(Target {
        tenant: TenantKubeconfig::read(&agent).await.and_then(|kubeconfig| kubeconfig.connect(&agent)),
        has_kubeconfig: agent.launch.virt_kubeconfig.is_some() || secret.is_ok(),
        config: config_of(&agent, file).await,
        names: agent.names(agent.scheme(cluster.uid())),
        lease: agent.lease(&agent.launch.cluster_namespace),
        host,
    })
}

async fn config_of(agent: &Agent, file: Option<&Path>) -> Result<TenantConfig> {
    let own = match file {
        Some(file) => {
            let read = || config::parse_own(agent, &fs::read(file)?, &json!({}));
            read().with_context(|| format!("config {}", file.display()))?
        }
        None => config::own_config(agent, &json!({})).await?,
    };
    let state = config::cluster_state(agent, &OptionalRights::ask(agent).await?).await?;
    let mut config = config::resolve(agent, settings::document(&own, &state))?;
    if let Some(folder) = file.and_then(Path::parent) {
        config.base_dir = folder.to_owned();
    }
    Ok(config)
}
