//! Credentials for an API server, which are read again when they change or stop working.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;

use super::{Api, Cluster};
use crate::model::{Side, digest};

const CHECK_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Credentials {
    /// None in a pod, where kube renews the service account's token itself.
    pub kubeconfig: Option<PathBuf>,
    current: Mutex<Current>,
}

struct Current {
    client: kube::Client,
    /// Of the kubeconfig; none once the API server has refused what it gave.
    digest: Option<String>,
    checked: Instant,
}

impl Credentials {
    pub async fn client(&self) -> kube::Client {
        if let Some((path, digest)) = self.changed() {
            match from_file(path).await.and_then(client) {
                Ok(client) => *self.current.lock() = Current { client, digest, checked: Instant::now() },
                Err(error) => tracing::warn!("the earlier credentials stay in use: {}: {error:#}", path.display()),
            }
        }
        self.current.lock().client.clone()
    }

    /// The files that the kubeconfig names may have been renewed while it stayed the same.
    pub fn note_refusal(&self) {
        self.current.lock().digest = None;
    }

    fn changed(&self) -> Option<(&Path, Option<String>)> {
        let (path, mut current) = (self.kubeconfig.as_deref()?, self.current.lock());
        if current.checked.elapsed() < CHECK_EVERY {
            return None;
        }
        current.checked = Instant::now();
        let digest = digest_of(path);
        (digest.is_some() && digest != current.digest).then_some((path, digest))
    }
}

fn digest_of(path: &Path) -> Option<String> {
    // A pipe can be read only once.
    path.is_file().then(|| std::fs::read(path).ok()).flatten().map(|bytes| digest([bytes]))
}

/// Reads a kubeconfig, or without one takes the pod's own service account. Sends no request.
pub async fn connect(side: Side, kubeconfig: Option<&Path>) -> Result<Cluster> {
    let digest = kubeconfig.and_then(digest_of);
    let open = async {
        let config = match kubeconfig {
            Some(path) => from_file(path).await?,
            None => kube::Config::incluster()
                .map_err(|_| anyhow!("none is given, and this is no pod; pass --{side}-kubeconfig"))?,
        };
        let (url, namespace) = (config.cluster_url.clone(), config.default_namespace.clone());
        let current = Mutex::new(Current { client: client(config)?, digest, checked: Instant::now() });
        let credentials = Credentials { kubeconfig: kubeconfig.map(Path::to_owned), current };
        anyhow::Ok(Cluster::new(Api::new(side, url, namespace, credentials)))
    };
    let file = kubeconfig.map(|path| format!(" {}", path.display())).unwrap_or_default();
    open.await.with_context(|| format!("{side} kubeconfig{file}"))
}

async fn from_file(path: &Path) -> Result<kube::Config> {
    std::fs::metadata(path)?;
    let kubeconfig = Kubeconfig::read_from(path).map_err(|error| anyhow!("is not a kubeconfig: {}", brief(&error)))?;
    ensure!(!kubeconfig.clusters.is_empty(), "is not a kubeconfig: it lists no cluster");
    ensure!(kubeconfig.current_context.is_some(), "has no current context; set one with kubectl config use-context");
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    config.map_err(|error| anyhow!(brief(&error)))
}

fn client(mut config: kube::Config) -> Result<kube::Client> {
    // Retries belong to the queue, and streams may be silent for as long as they like.
    config.default_retry = false;
    config.read_timeout = None;
    config.write_timeout = None;
    config.try_into().map_err(|error: kube::Error| anyhow!(brief(&error)))
}

/// The first line alone: a YAML error goes on to quote the file, keys and tokens included.
pub fn brief(error: &dyn std::error::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
