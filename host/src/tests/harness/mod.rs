//! A host and a tenant in memory, and podferry between them.
//!
//! No controller or kubelet runs in either cluster: a test plays their part where it needs them. The clock moves only
//! while every task waits, so a minute costs a few milliseconds.

mod cluster;
mod log;
mod network;
mod objects;
mod plugins;
mod podferry;

use std::time::Duration;

pub use podferry_testkit::{Fault, Status};
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::cluster::Cluster;
use self::network::Network;
pub use self::objects::*;
pub use self::podferry::Podferry;
pub use crate::model::Json;
use crate::translate::markers;

pub const TENANT: &str = "blue";
pub const HOST_NAMESPACE: &str = "tenants";
const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);

pub struct World {
    /// In the namespace `default`.
    pub tenant: Cluster,
    /// In the tenant's host namespace.
    pub host: Cluster,
    network: Network,
    random: parking_lot::Mutex<fastrand::Rng>,
    folder: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with_seed(1)
    }

    pub fn with_seed(seed: u64) -> Self {
        log::start();
        let (network, folder) = (Network::new(), tempfile::tempdir().unwrap());
        let (tenant, host) = (network.add_tenant(TENANT, folder.path()), network.add_host(folder.path()));
        Self { tenant, host, network, random: fastrand::Rng::with_seed(seed).into(), folder }
    }

    /// A world in which podferry leads already.
    pub async fn with(config: Value) -> (Self, Podferry) {
        let world = Self::new();
        let podferry = world.start(config).await;
        (world, podferry)
    }

    /// The same, with widgets defined on the host and synced.
    pub async fn with_widgets() -> (Self, Podferry) {
        let world = Self::new();
        world.host.create(widgets());
        let podferry = world.start(with_rule(WIDGET, ".")).await;
        world.tenant.wait("customresourcedefinitions/widgets.example.com", exists).await;
        (world, podferry)
    }

    /// A further tenant for a fleet, whose kubeconfig is `NAME.kubeconfig` beside the config.
    pub fn add_tenant(&self, name: &str) -> Cluster {
        self.network.add_tenant(name, self.folder.path())
    }

    /// What all of this world's podferries have logged.
    pub fn log(&self) -> String {
        log::text()
    }

    /// The host's copy of a tenant object such as `pods/web`, or null.
    pub fn copy(&self, object: &str) -> Value {
        let (resource, name) = object.split_once('/').unwrap();
        let is_copy = |copy: &Value| {
            copy.annotation(markers::NAME) == Some(name) && copy.annotation(markers::OWNER_KIND).is_none()
        };
        self.host.list(resource).into_iter().find(is_copy).unwrap_or_default()
    }

    pub async fn wait_for_copy(&self, object: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the copy of {object}"), || self.copy(object), wanted).await
    }

    /// Such as `pods/web-default-1234`.
    pub async fn on_host(&self, object: &str) -> String {
        let (resource, _) = object.split_once('/').unwrap();
        format!("{resource}/{}", self.wait_for_copy(object, exists).await.name())
    }

    /// Creates a pod, starts its copy as a kubelet would, and waits until the tenant sees it run.
    pub async fn run(&self, pod: Value) -> Value {
        let name = format!("pods/{}", self.tenant.create(pod).name());
        self.host.start_pod(&self.on_host(&name).await);
        self.tenant.wait(&name, is_running).await
    }

    /// The host's companions of one resource, such as `secrets`.
    pub fn companions(&self, resource: &str) -> Vec<Value> {
        self.host.list(resource).into_iter().filter(|it| it.annotation(markers::OWNER_KIND).is_some()).collect()
    }
}

/// Lets so many seconds go by.
pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Looks until it sees what is wanted, for two minutes at most.
pub async fn until<T: std::fmt::Debug>(what: &str, look: impl Fn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let start = tokio::time::Instant::now();
    loop {
        let seen = look();
        if wanted(&seen) {
            return seen;
        }
        assert!(start.elapsed() < PATIENCE, "{what} is still {seen:.2000?}");
        tokio::time::sleep(POLL).await;
    }
}
