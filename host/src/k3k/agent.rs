//! One process's place in k3k: how it was started, and what k3k's controller keeps for it on the host.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use podferry_engine::client::{Entry, Scope, State};
use podferry_engine::sync::Host;
use podferry_model::{Json, Key, Kind, kind};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::scheme::{API_VERSION, K3kScheme};
use super::{Launch, POLL};

const REPEAT_AFTER: Duration = Duration::from_secs(60);

pub struct Agent {
    pub launch: Launch,
    pub host: Host,
    pub scheme: Arc<K3kScheme>,
}

impl Agent {
    pub async fn new(host: Host, launch: Launch) -> Self {
        let uid = async || Ok(cluster(&host, &launch).await?.uid().to_owned());
        let cluster_uid = patiently("the Cluster", uid).await;
        Self { scheme: Arc::new(K3kScheme { cluster_name: launch.cluster_name.clone(), cluster_uid }), host, launch }
    }

    /// The `Cluster` resource.
    pub async fn cluster(&self) -> Result<Value> {
        cluster(&self.host, &self.launch).await
    }

    /// A host object in the cluster's namespace, from a cache.
    pub async fn object(&self, kind: &Kind, name: &str) -> Result<Arc<Entry>> {
        cached(&self.host, &Key::new(kind, &self.launch.cluster_namespace, name)).await
    }

    /// With its data.
    pub async fn config_map(&self, name: &str) -> Result<Value> {
        let key = Key::new(&kind::CONFIG_MAP, &self.launch.cluster_namespace, name);
        Ok(cached_in(&self.host, Scope::new(&key.kind, &key.namespace).whole(), &key).await?.value())
    }

    pub async fn service_ip(&self, name: &str) -> Result<IpAddr> {
        let service = self.object(&kind::SERVICE, name).await?.value();
        service["spec"]["clusterIP"].text().parse().ok().with_context(|| format!("the Service {name} has no address"))
    }

    pub async fn host_node(&self, name: &str) -> Result<Value> {
        Ok(cached(&self.host, &Key::global(&kind::NODE, name)).await?.value())
    }
}

async fn cluster(host: &Host, launch: &Launch) -> Result<Value> {
    let kind = Kind::parse(&format!("{API_VERSION}/Cluster"))?;
    Ok(cached(host, &Key::new(&kind, &launch.cluster_namespace, &launch.cluster_name)).await?.value())
}

async fn cached(host: &Host, key: &Key) -> Result<Arc<Entry>> {
    cached_in(host, Scope::new(&key.kind, &key.namespace), key).await
}

async fn cached_in(host: &Host, scope: Scope, key: &Key) -> Result<Arc<Entry>> {
    let cache = host.cluster.cache(scope);
    if let State::Unavailable(why) = cache.settled().await {
        bail!("cannot read {key}: {why}");
    }
    cache.get(key).with_context(|| format!("the host has no {key}"))
}

/// Tries until it succeeds, and says what it waits for.
pub async fn patiently<T>(what: &str, attempt: impl AsyncFn() -> Result<T>) -> T {
    let mut complaint = Complaint::default();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => complaint.make(format!("waiting for {what}: {error:#}")),
        }
        sleep(POLL).await;
    }
}

/// A warning that is repeated only now and then.
#[derive(Default)]
pub struct Complaint(Option<(String, Instant)>);

impl Complaint {
    pub fn make(&mut self, text: String) {
        if self.0.as_ref().is_none_or(|(said, at)| *said != text || at.elapsed() > REPEAT_AFTER) {
            tracing::warn!("{text}");
            self.0 = Some((text, Instant::now()));
        }
    }
}
