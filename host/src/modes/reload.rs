//! Follows a tenant's config and the policies that it names, and publishes a new pipeline when they change.
//!
//! It polls: a mounted ConfigMap changes by the swap of a link above the file, of which a watch hears nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use podferry_engine::client::{Cluster, Scope};
use podferry_engine::health::{Problem, Subject};
use podferry_engine::supervisor::{Controller, Role};
use podferry_model::{Key, Names, kind};
use podferry_pipeline::config::{Reread, TenantConfig};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::sources::{self, Source};

const POLL: Duration = Duration::from_secs(1);
/// A file is loaded only once it has been still for this long, so that one half written is not.
const SETTLE: Duration = Duration::from_millis(200);
/// A registry that was down may be back, though no file has changed.
const RETRY: Duration = Duration::from_secs(30);
pub(super) const REJECTED: &str = "rejected the new config, and kept the last good one";

/// Where a tenant's config comes from.
pub trait ConfigSource: Send + Sync {
    /// What the tenant could run with now, the best first. None if that cannot be told.
    fn read(&self, in_use: Arc<TenantConfig>) -> BoxFuture<'_, Vec<Revision>>;

    /// The best of the last reading is in use.
    fn accept(&self) {}
}

#[derive(Clone)]
pub struct Revision {
    /// Changes with what the source holds for this tenant, and with nothing else.
    pub digest: String,
    pub config: Result<Arc<Reread>, String>,
}

/// A tenant's last good pipeline. It outlives the tenant's controllers, which may be started again.
pub struct Reloader {
    runtime: Runtime,
    host: Cluster,
    names: Names,
    in_use: Mutex<(Arc<TenantConfig>, Stamp)>,
    pipelines: watch::Sender<Arc<Pipeline>>,
}

/// Changes whenever something does that a pipeline is loaded from.
#[derive(Clone, PartialEq)]
struct Stamp {
    config: String,
    files: Vec<Option<FileIdentity>>,
    config_maps: Vec<Option<u64>>,
}

/// Device, inode, size and time of change: policies are too large to read every second, for every tenant.
type FileIdentity = (u64, u64, u64, i64, i64);

struct Rejection {
    stamp: Stamp,
    at: Instant,
    why: String,
}

enum Outcome {
    InUse,
    /// It was still being written.
    Unsettled,
    Rejected(String),
}

impl Revision {
    pub fn of(digest: String, config: Result<TenantConfig>) -> Self {
        let reread = |config| Arc::new(Reread { config, needs_restart: Vec::new() });
        Self { digest, config: config.map(reread).map_err(|error| format!("{error:#}")) }
    }
}

impl Reloader {
    /// `digest` is that of the [`Revision`] that `config` is.
    pub async fn load(
        runtime: &Runtime,
        config: TenantConfig,
        digest: String,
        host: &Cluster,
        names: Names,
    ) -> Result<Self> {
        let host = host.view(Some(&names.tenant));
        let stamp = Stamp::new(digest, Some(&config), &host, &names).await;
        let pipeline = sources::load(runtime, &config, &host, &names).await?;
        Ok(Self {
            runtime: runtime.clone(),
            host,
            names,
            in_use: Mutex::new((config.into(), stamp)),
            pipelines: watch::Sender::new(pipeline.into()),
        })
    }

    pub fn pipelines(&self) -> watch::Receiver<Arc<Pipeline>> {
        self.pipelines.subscribe()
    }

    pub fn config(&self) -> Arc<TenantConfig> {
        self.in_use.lock().0.clone()
    }

    pub fn controller<'a>(&'a self, source: &'a dyn ConfigSource) -> Controller<'a> {
        Controller::new("the config", Role::Always, || self.follow(source))
    }

    async fn follow(&self, source: &dyn ConfigSource) {
        let mut rejections: Vec<Rejection> = Vec::new();
        let mut logged = None;
        loop {
            sleep(POLL).await;
            rejections.retain(|rejection| rejection.at.elapsed() < RETRY);
            let revisions = source.read(self.config()).await;
            let Some((best, fallbacks)) = revisions.split_first() else { continue };
            let stamp = self.stamp(best).await;
            match self.take(source, best, stamp.clone(), &mut rejections).await {
                Outcome::Unsettled => {}
                Outcome::InUse => {
                    source.accept();
                    logged = None;
                    self.report(None);
                }
                Outcome::Rejected(why) => {
                    if logged.as_ref() != Some(&stamp) {
                        self.report_rejection(&why);
                        logged = Some(stamp);
                    }
                    for fallback in fallbacks {
                        self.take(source, fallback, self.stamp(fallback).await, &mut rejections).await;
                    }
                }
            }
        }
    }

    async fn take(
        &self,
        source: &dyn ConfigSource,
        revision: &Revision,
        stamp: Stamp,
        rejections: &mut Vec<Rejection>,
    ) -> Outcome {
        if stamp == self.in_use.lock().1 {
            return Outcome::InUse;
        }
        if let Some(earlier) = rejections.iter().find(|rejection| rejection.stamp == stamp) {
            return Outcome::Rejected(earlier.why.clone());
        }
        sleep(SETTLE).await;
        if !self.is_still(source, revision, &stamp).await {
            return Outcome::Unsettled;
        }
        let loaded = Box::pin(self.compile(revision)).await;
        // Else some files may be from before a change, and some from after it.
        if !self.is_still(source, revision, &stamp).await {
            return Outcome::Unsettled;
        }
        match loaded {
            Ok((reread, pipeline)) => {
                self.publish(reread, pipeline, stamp);
                Outcome::InUse
            }
            Err(why) => {
                rejections.push(Rejection { stamp, at: Instant::now(), why: why.clone() });
                Outcome::Rejected(why)
            }
        }
    }

    async fn compile<'a>(&self, revision: &'a Revision) -> Result<(&'a Reread, Pipeline), String> {
        let reread = revision.config.as_deref().map_err(String::clone)?;
        let pipeline = sources::load(&self.runtime, &reread.config, &self.host, &self.names).await;
        Ok((reread, pipeline.map_err(|error| format!("{error:#}"))?))
    }

    fn publish(&self, Reread { config, needs_restart }: &Reread, pipeline: Pipeline, stamp: Stamp) {
        let (_, earlier) = std::mem::replace(&mut *self.in_use.lock(), (config.clone().into(), stamp.clone()));
        // A ConfigMap has other keys than the one that holds a policy.
        let has_same_policies = modules(&pipeline).eq(modules(&self.pipelines.borrow()));
        if has_same_policies && (earlier.config, earlier.files) == (stamp.config, stamp.files) {
            return;
        }
        if !needs_restart.is_empty() {
            tracing::warn!("these changes take effect only after a restart: {}", needs_restart.join(", "));
        }
        self.pipelines.send_replace(pipeline.into());
    }

    async fn is_still(&self, source: &dyn ConfigSource, revision: &Revision, stamp: &Stamp) -> bool {
        let revisions = source.read(self.config()).await;
        revisions.iter().any(|latest| latest.digest == revision.digest) && self.stamp(revision).await == *stamp
    }

    async fn stamp(&self, revision: &Revision) -> Stamp {
        let config = revision.config.as_ref().ok().map(|reread| &reread.config);
        Stamp::new(revision.digest.clone(), config, &self.host, &self.names).await
    }

    pub fn report_rejection(&self, why: &str) {
        tracing::error!("{REJECTED}: {why:?}");
        self.report(Some(Problem::rejection(format!("{REJECTED}: {why}"))));
    }

    fn report(&self, problem: Option<Problem>) {
        self.host.env().telemetry.report(&self.names.tenant, Subject::Config, problem);
    }
}

fn modules(pipeline: &Pipeline) -> impl Iterator<Item = &str> {
    pipeline.chain.links.iter().map(|link| link.policy.digest.as_str())
}

impl Stamp {
    async fn new(digest: String, config: Option<&TenantConfig>, host: &Cluster, names: &Names) -> Self {
        let mut stamp = Self { config: digest, files: Vec::new(), config_maps: Vec::new() };
        let Some(config) = config else { return stamp };
        let identity = |file: fs::Metadata| (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        for (_, entry) in config.entries() {
            let Ok(source) = Source::parse(&entry.source, &config.base_dir) else { continue };
            let files = source.files().into_iter().chain(entry.public_key.iter().map(|key| config.base_dir.join(key)));
            stamp.files.extend(files.map(|file| fs::metadata(file).ok().map(identity)));
            if let Source::ConfigMap { name, .. } = source {
                let maps = host.cache(Scope::new(&kind::CONFIG_MAP, &names.host_namespace));
                maps.first_attempt().await;
                let map = maps.get(&Key::new(&kind::CONFIG_MAP, &names.host_namespace, name));
                stamp.config_maps.push(map.map(|map| map.version));
            }
        }
        stamp
    }
}
