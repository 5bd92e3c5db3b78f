//! Loads the pipeline from the `Cluster` resource and the admin's ConfigMap, and again when they change.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use podferry_engine::sync::Tenant;
use podferry_model::Json;
use podferry_pipeline::config::{self, Overrides, TenantConfig};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::agent::{Agent, Complaint, patiently};
use super::launch::CONFIG_MAP_VARIABLE;
use super::scheme::prefixed;
use super::settings::{self, Given};
use super::{POLL, rights};
use crate::daemon::reload;

const KEY: &str = "config.yaml";
/// A registry that was down may be back, though nothing has changed.
const RETRY: Duration = Duration::from_secs(30);

pub struct Tuning {
    runtime: Runtime,
    may_open_gates: bool,
    in_use: Inputs,
}

/// All that a pipeline is loaded from.
#[derive(Clone, PartialEq)]
struct Inputs {
    given: Given,
    /// The admin's config.
    own: Value,
    /// The resource versions of the ConfigMaps that hold policies.
    modules: Vec<Option<u64>>,
}

impl Tuning {
    /// Without the admin's policies nothing may run, so a bad or missing ConfigMap is an error.
    pub async fn first(agent: &Agent, runtime: Runtime) -> Result<(Self, Pipeline)> {
        let own = own_config(agent, &json!({})).await?;
        let may_open_gates = patiently("the host", async || rights::announce(agent).await).await;
        let given = patiently("k3k's Services", async || given(agent, may_open_gates).await).await;
        let tuning = Self { runtime, may_open_gates, in_use: Inputs::new(agent, given, own).await? };
        let pipeline = tuning.load(agent, &tuning.in_use).await?;
        Ok((tuning, pipeline))
    }

    /// Runs for ever.
    pub async fn follow(&mut self, agent: &Agent, tenant: &Tenant) {
        let (mut complaint, mut rejected) = (Complaint::default(), Vec::new());
        loop {
            sleep(POLL).await;
            rejected.retain(|(_, at, _): &(Inputs, Instant, String)| at.elapsed() < RETRY);
            let Ok(given) = given(agent, self.may_open_gates).await else { continue };
            let newest = async {
                let own = own_config(agent, &self.in_use.own).await?;
                self.take(agent, tenant, given.clone(), own, &mut rejected).await
            };
            if let Err(error) = newest.await {
                complaint.make(format!("rejected the new config, and kept the last good one: {error:#}"));
                // The Cluster is followed all the same. If the fault is there, it has just been told.
                if given != self.in_use.given {
                    let _ = self.take(agent, tenant, given, self.in_use.own.clone(), &mut rejected).await;
                }
            }
        }
    }

    async fn take(
        &mut self,
        agent: &Agent,
        tenant: &Tenant,
        given: Given,
        own: Value,
        rejected: &mut Vec<(Inputs, Instant, String)>,
    ) -> Result<()> {
        let inputs = Inputs::new(agent, given, own).await?;
        if inputs == self.in_use {
            return Ok(());
        }
        if let Some((.., why)) = rejected.iter().find(|(earlier, ..)| *earlier == inputs) {
            anyhow::bail!("{why}");
        }
        let installed = async { install(tenant, self.load(agent, &inputs).await?).await };
        installed.await.inspect_err(|error| rejected.push((inputs.clone(), Instant::now(), format!("{error:#}"))))?;
        self.in_use = inputs;
        Ok(())
    }

    async fn load(&self, agent: &Agent, inputs: &Inputs) -> Result<Pipeline> {
        let config = resolve(agent, settings::document(&inputs.own, &inputs.given))?;
        let (mut pipeline, _) =
            reload::load(&self.runtime, &config, &agent.host.cluster, &agent.launch.cluster_namespace).await?;
        pipeline.names.scheme = agent.scheme.clone();
        Ok(pipeline)
    }
}

impl Inputs {
    async fn new(agent: &Agent, given: Given, own: Value) -> Result<Self> {
        let mut modules = Vec::new();
        for (name, _) in reload::named_config_maps(&resolve(agent, own.clone())?) {
            // From the cache that the config came from: a second one would show the same edit at another time.
            modules.push(agent.config_map(&name).await.ok().and_then(|map| map.version()));
        }
        Ok(Self { given, own, modules })
    }
}

async fn install(tenant: &Tenant, pipeline: Pipeline) -> Result<()> {
    let kinds = rights::permitted_kinds(&pipeline, &tenant.cluster, &tenant.host.cluster).await?;
    tenant.settle_caches_for(&pipeline, &kinds).await;
    let chain = pipeline.chain.digest.clone();
    tenant.replace_pipeline(Arc::new(pipeline), kinds);
    tracing::info!(chain, "reloaded");
    Ok(())
}

async fn given(agent: &Agent, may_open_gates: bool) -> Result<Given> {
    let name = |purpose| prefixed(&agent.launch.cluster_name, purpose);
    let server_ip = match agent.launch.server_ip {
        Some(ip) => ip,
        None => agent.service_ip(&name("service")).await?,
    };
    Ok(Given::new(&agent.cluster().await?, server_ip, agent.service_ip(&name("kube-dns")).await?, may_open_gates))
}

async fn own_config(agent: &Agent, in_use: &Value) -> Result<Value> {
    let Some(name) = &agent.launch.config_map else { return Ok(json!({})) };
    let read = async {
        let map = agent.config_map(name).await?;
        let text = map["data"][KEY].as_str().with_context(|| format!("its data has no {KEY}"))?;
        let own = config::parse_replacement(text.as_bytes(), in_use)?;
        settings::check_own(&own)?;
        resolve(agent, own.clone()).map(|_| own)
    };
    read.await.with_context(|| format!("{CONFIG_MAP_VARIABLE}={name}"))
}

fn resolve(agent: &Agent, document: Value) -> Result<TenantConfig> {
    let overrides = Overrides { tenant_name: Some(agent.launch.cluster_name.clone()), ..Overrides::default() };
    config::resolve(document, Path::new("/"), &overrides)?.pop().context("the config describes no tenant")
}
