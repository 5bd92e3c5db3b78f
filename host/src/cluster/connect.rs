//! Credentials for an API server.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Api, Cluster};
use crate::model::Side;

/// Reads a kubeconfig, or without one takes the pod's own service account. Sends no request.
pub async fn connect(side: Side, kubeconfig: Option<&Path>) -> Result<Cluster> {
    let api = match kubeconfig {
        Some(path) => from_file(side, path).await.with_context(|| format!("{side} kubeconfig {}", path.display()))?,
        None => {
            let config = kube::Config::incluster()
                .map_err(|_| anyhow!("no {side} kubeconfig, and not in a pod: pass --{side}-kubeconfig"))?;
            client(side, config)?
        }
    };
    Ok(Cluster::new(api))
}

async fn from_file(side: Side, path: &Path) -> Result<Api> {
    std::fs::File::open(path)?;
    let kubeconfig = Kubeconfig::read_from(path).map_err(|error| anyhow!("is not a kubeconfig: {}", brief(&error)))?;
    ensure!(!kubeconfig.clusters.is_empty(), "is not a kubeconfig: it lists no cluster");
    ensure!(kubeconfig.current_context.is_some(), "has no current context; set one with kubectl config use-context");
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    client(side, config.map_err(|error| anyhow!(brief(&error)))?)
}

fn client(side: Side, mut config: kube::Config) -> Result<Api> {
    // Retries belong to the queue, and streams may be silent for as long as they like.
    config.default_retry = false;
    config.read_timeout = None;
    config.write_timeout = None;
    Api::new(side, config).map_err(|error| anyhow!(brief(&error)))
}

/// The first line alone: a YAML error goes on to quote the file, keys and tokens included.
fn brief(error: &dyn std::error::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
