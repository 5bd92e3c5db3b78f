//! The config, from the `Cluster` resource and the admin's ConfigMap.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use podferry_model::digest_json;
use podferry_pipeline::config::{self, Overrides, TenantConfig};
use serde_json::{Value, json};

use super::agent::Agent;
use super::launch::CONFIG_MAP_VARIABLE;
use super::rights::OptionalRights;
use super::scheme::prefixed;
use super::settings::{self, ClusterState};
use crate::modes::reload::{ConfigSource, Revision};

const KEY: &str = "config.yaml";

pub struct ClusterConfig<'a> {
    agent: &'a Agent,
    rights: &'a OptionalRights,
    /// The admin's config that is in use.
    own: Mutex<Value>,
    /// The same as it was last read.
    latest: Mutex<Value>,
}

impl<'a> ClusterConfig<'a> {
    pub fn new(agent: &'a Agent, rights: &'a OptionalRights, own: Value) -> Self {
        Self { agent, rights, latest: Mutex::new(own.clone()), own: Mutex::new(own) }
    }

    async fn revisions(&self) -> Vec<Revision> {
        let Ok(state) = cluster_state(self.agent, self.rights).await else { return Vec::new() };
        let revision = |own: &Value| {
            let document = settings::document(own, &state);
            Revision::of(digest_json(&document), resolve(self.agent, document))
        };
        let in_use = self.own.lock().clone();
        let best = match own_config(self.agent, &in_use).await {
            Ok(own) if own == in_use => return vec![revision(&self.note_latest(own))],
            Ok(own) => revision(&self.note_latest(own)),
            Err(error) => Revision::of(format!("{error:#}"), Err(error)),
        };
        // The Cluster is followed whatever the admin has written.
        vec![best, revision(&in_use)]
    }

    fn note_latest(&self, own: Value) -> Value {
        self.latest.lock().clone_from(&own);
        own
    }
}

impl ConfigSource for ClusterConfig<'_> {
    fn read(&self, _: Arc<TenantConfig>) -> BoxFuture<'_, Vec<Revision>> {
        Box::pin(self.revisions())
    }

    fn accept(&self) {
        self.own.lock().clone_from(&self.latest.lock());
    }
}

pub async fn cluster_state(agent: &Agent, rights: &OptionalRights) -> Result<ClusterState> {
    let name = |purpose| prefixed(&agent.launch.cluster_name, purpose);
    let server_ip = match agent.launch.server_ip {
        Some(ip) => ip,
        None => agent.service_ip(&name("service")).await?,
    };
    let dns_ip = agent.service_ip(&name("kube-dns")).await?;
    Ok(ClusterState::new(&agent.cluster().await?, server_ip, dns_ip, rights.may_open_gates()))
}

/// The admin's config, which is to replace `in_use`.
pub async fn own_config(agent: &Agent, in_use: &Value) -> Result<Value> {
    let Some(name) = &agent.launch.config_map else { return Ok(json!({})) };
    let read = async {
        let map = agent.config_map(name).await?;
        let text = map["data"][KEY].as_str().with_context(|| format!("its data has no {KEY}"))?;
        parse_own(agent, text.as_bytes(), in_use)
    };
    read.await.with_context(|| format!("{CONFIG_MAP_VARIABLE}={name}"))
}

pub fn parse_own(agent: &Agent, text: &[u8], in_use: &Value) -> Result<Value> {
    let own = config::parse_replacement(text, in_use)?;
    settings::check_own(&own)?;
    resolve(agent, own.clone())?;
    Ok(own)
}

pub fn resolve(agent: &Agent, document: Value) -> Result<TenantConfig> {
    let overrides = Overrides { tenant_name: Some(agent.launch.cluster_name.clone()), ..Overrides::default() };
    config::resolve(document, Path::new("/"), &overrides)?.pop().context("the config describes no tenant")
}
