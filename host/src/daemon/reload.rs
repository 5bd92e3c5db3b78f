//! Follows the config and the policies that it names, and swaps a tenant's pipeline when they change.
//!
//! It polls: a mounted ConfigMap changes by the swap of a link above the file, of which a watch hears nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use podferry_engine::client::Cluster;
use podferry_engine::sync::Tenant;
use podferry_model::{Json, Key, Side, digest, kind};
use podferry_pipeline::config::{Reread, TenantConfig};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;
use tokio::time::{Instant, sleep};

use super::preflight;
use crate::sources::Source;

const POLL: Duration = Duration::from_secs(1);
/// A file is loaded only once it has been still for this long, so that one half written is not.
const SETTLE: Duration = Duration::from_millis(200);
/// A registry that was down may be back, though no file has changed.
const RETRY: Duration = Duration::from_secs(30);

/// A tenant's last good pipeline. It outlives the tenant's controllers, which may be started again.
pub struct Reloader {
    runtime: Runtime,
    config: Mutex<TenantConfig>,
    current: Mutex<(Arc<Pipeline>, Stamp)>,
}

/// Changes whenever something does that a pipeline is loaded from.
#[derive(Clone, Default, PartialEq)]
struct Stamp {
    config: String,
    files: Vec<Option<FileIdentity>>,
    config_maps: Vec<Option<u64>>,
}

/// Device, inode, size and time of change: policies are too large to read every second, for every tenant.
type FileIdentity = (u64, u64, u64, i64, i64);

/// The config file as it was last seen.
struct Candidate {
    text: Result<Vec<u8>, String>,
    reread: Result<Reread, String>,
}

impl Reloader {
    pub async fn load(runtime: &Runtime, config: &TenantConfig, host: &Cluster, namespace: &str) -> Result<Self> {
        let text = config.whole.origin.as_ref().map(|origin| &*origin.text).unwrap_or_default();
        let mut stamp = Stamp::of_files(text, Some(config));
        let (pipeline, versions) = load(runtime, config, host, namespace).await?;
        stamp.config_maps = versions;
        let (config, current) = (Mutex::new(config.clone()), Mutex::new((pipeline.into(), stamp)));
        Ok(Self { runtime: runtime.clone(), config, current })
    }

    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.current.lock().0.clone()
    }

    /// Runs for ever.
    pub async fn follow(&self, tenant: &Tenant) {
        let whole = self.config.lock().whole.clone();
        let Some(origin) = whole.origin.as_ref().filter(|origin| origin.can_be_read_again()) else {
            return std::future::pending().await;
        };
        let read = || fs::read(&origin.file).map_err(|error| format!("config {}: {error}", origin.file.display()));
        let mut candidate = self.candidate(read());
        let mut rejected: Option<(Stamp, Instant)> = None;
        loop {
            sleep(POLL).await;
            let text = read();
            if text != candidate.text {
                candidate = self.candidate(text);
            }
            let stamp = candidate.stamp(tenant);
            rejected.take_if(|(earlier, _)| *earlier != stamp);
            let rejected_at = rejected.as_ref().map(|(_, when)| *when);
            if stamp == self.current.lock().1 || rejected_at.is_some_and(|when| when.elapsed() < RETRY) {
                continue;
            }
            let is_still = || read() == candidate.text && candidate.stamp(tenant) == stamp;
            sleep(SETTLE).await;
            if is_still()
                && let Err(error) = self.reload(tenant, &candidate, &stamp, is_still).await
            {
                if rejected_at.is_none() {
                    tracing::error!("rejected the new config, and kept the last good one: {:?}", format!("{error:#}"));
                }
                rejected = Some((stamp, Instant::now()));
            }
        }
    }

    fn candidate(&self, text: Result<Vec<u8>, String>) -> Candidate {
        let reread =
            text.clone().and_then(|text| self.config.lock().reread(&text).map_err(|error| format!("{error:#}")));
        Candidate { text, reread }
    }

    async fn reload(
        &self,
        tenant: &Tenant,
        candidate: &Candidate,
        stamp: &Stamp,
        is_still: impl Fn() -> bool,
    ) -> Result<()> {
        let Reread { config, needs_restart } = candidate.reread.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
        let loaded = load(&self.runtime, config, &tenant.host.cluster, &tenant.host_namespace).await;
        // Else some files may be from before a change, and some from after it.
        if !is_still() {
            return Ok(());
        }
        let pipeline = Arc::new(loaded?.0);

        let mut kinds = (*tenant.kinds()).clone();
        if pipeline.kinds() != tenant.pipeline().kinds() {
            let left_out;
            (kinds, left_out) = preflight::permitted_kinds(&pipeline, &tenant.cluster, &tenant.host.cluster).await?;
            left_out.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        tenant.settle_caches_for(&pipeline, &kinds).await;
        *self.config.lock() = config.clone();
        *self.current.lock() = (pipeline.clone(), stamp.clone());
        tenant.replace_pipeline(pipeline.clone(), kinds);
        if !needs_restart.is_empty() {
            tracing::warn!("these changes take effect only after a restart: {}", needs_restart.join(", "));
        }
        tracing::info!(chain = pipeline.chain.digest, "reloaded");
        Ok(())
    }
}

impl Candidate {
    fn stamp(&self, tenant: &Tenant) -> Stamp {
        let config = self.reread.as_ref().ok().map(|reread| &reread.config);
        let version = |(name, _): (String, String)| {
            Some(tenant.cached(Side::Host, &Key::new(&kind::CONFIG_MAP, &tenant.host_namespace, &name))?.version)
        };
        let config_maps = config.into_iter().flat_map(named_config_maps).map(version).collect();
        Stamp { config_maps, ..Stamp::of_files(self.text.as_deref().unwrap_or_else(|why| why.as_bytes()), config) }
    }
}

impl Stamp {
    fn of_files(text: &[u8], config: Option<&TenantConfig>) -> Self {
        let files = config.into_iter().flat_map(|config| {
            let keys = config.entries().filter_map(|(_, entry)| Some(config.base_dir.join(entry.public_key.as_ref()?)));
            sources(config).flat_map(|source| source.files()).chain(keys)
        });
        let identity = |file: fs::Metadata| (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let files = files.map(|file| fs::metadata(file).ok().map(identity)).collect();
        Self { config: digest([text]), files, config_maps: Vec::new() }
    }
}

fn sources(config: &TenantConfig) -> impl Iterator<Item = Source<'_>> {
    config.entries().filter_map(|(_, entry)| Source::parse(&entry.source, &config.base_dir).ok())
}

/// The name and the key of each ConfigMap that holds a policy.
pub fn named_config_maps(config: &TenantConfig) -> Vec<(String, String)> {
    let named = |source| match source {
        Source::ConfigMap { name, key } => Some((name.to_owned(), key.to_owned())),
        _ => None,
    };
    sources(config).filter_map(named).collect()
}

/// The pipeline, and the resource version of each ConfigMap that went into it.
pub async fn load(
    runtime: &Runtime,
    config: &TenantConfig,
    host: &Cluster,
    namespace: &str,
) -> Result<(Pipeline, Vec<Option<u64>>)> {
    let mut versions = Vec::new();
    for (name, _) in named_config_maps(config) {
        let map = host.get(&Key::new(&kind::CONFIG_MAP, namespace, &name)).await.ok().flatten();
        versions.push(map.and_then(|map| map.version()));
    }
    Ok((crate::sources::load(runtime, config, host, namespace).await?, versions))
}
