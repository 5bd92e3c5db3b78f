//! The connection to an API server, whose credentials are read again when they change or stop working.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use podferry_model::{Side, digest};
use tokio::time::Instant;

use super::kubeconfig::{from_file, from_text};
use super::transport::Transport;
use super::{Cluster, Writer, bare_host};
use crate::environment::Environment;

const CHECK_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    /// The kubeconfig. None in a pod, where kube renews the service account's token itself, and for one given as text.
    pub file: Option<PathBuf>,
    pub url: http::Uri,
    pub default_namespace: String,
    pub env: Arc<Environment>,
    current: Mutex<Current>,
}

struct Current {
    client: kube::Client,
    /// What it takes to know the server, without the credentials.
    trust: kube::Config,
    /// Of the kubeconfig; none once the API server has refused what it gave.
    digest: Option<String>,
    checked: Instant,
}

impl Current {
    fn new(env: &Environment, config: kube::Config, digest: Option<String>) -> Result<Self> {
        let mut trust = config.clone();
        trust.auth_info = <_>::default();
        Ok(Self { client: env.network.connect(config)?, trust, digest, checked: Instant::now() })
    }
}

impl Connection {
    pub async fn client(&self) -> kube::Client {
        if let Some((path, digest)) = self.changed() {
            match Box::pin(from_file(path)).await.and_then(|config| Current::new(&self.env, config, digest)) {
                Ok(current) => *self.current.lock() = current,
                Err(error) => tracing::warn!("the earlier credentials stay in use: {}: {error:#}", path.display()),
            }
        }
        self.current.lock().client.clone()
    }

    pub fn replace(&self, config: kube::Config) -> Result<()> {
        let mut current = self.current.lock();
        *current = Current::new(&self.env, config, current.digest.clone())?;
        Ok(())
    }

    /// A client without credentials for another address, which accepts only this server's certificate there.
    pub fn anonymous_at(&self, address: SocketAddr, is_proxied: bool) -> Option<kube::Client> {
        let mut config = Some(self.current.lock().trust.clone()).filter(|config| !config.accept_invalid_certs)?;
        let name = bare_host(config.cluster_url.host()?).to_owned();
        config.proxy_url = if is_proxied { Some(config.proxy_url?) } else { None };
        config.tls_server_name.get_or_insert(name);
        config.cluster_url = format!("https://{address}").parse().ok()?;
        self.env.network.connect(config).ok()
    }

    /// The files that the kubeconfig names may have been renewed while it stayed the same.
    pub fn note_refusal(&self) {
        self.current.lock().digest = None;
    }

    fn changed(&self) -> Option<(&Path, Option<String>)> {
        let (path, mut current) = (self.file.as_deref()?, self.current.lock());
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
pub async fn connect(env: &Arc<Environment>, side: Side, kubeconfig: Option<&Path>) -> Result<Writer> {
    let digest = kubeconfig.and_then(digest_of);
    let open = async {
        let config = match kubeconfig {
            Some(path) => from_file(path).await?,
            None => kube::Config::incluster()
                .map_err(|_| anyhow!("none is given, and this is no pod; pass --{side}-kubeconfig"))?,
        };
        cluster(env, side, config, kubeconfig, digest)
    };
    let file = kubeconfig.map(|path| format!(" {}", path.display())).unwrap_or_default();
    open.await.with_context(|| format!("{side} kubeconfig{file}"))
}

/// The same for a kubeconfig that may come from elsewhere, and so must not reach into this machine.
pub async fn connect_inline(env: &Arc<Environment>, side: Side, text: &str) -> Result<Writer> {
    from_text(text)
        .await
        .and_then(|config| connect_with(env, side, config))
        .with_context(|| format!("{side} kubeconfig"))
}

pub fn connect_with(env: &Arc<Environment>, side: Side, config: kube::Config) -> Result<Writer> {
    cluster(env, side, config, None, None)
}

fn cluster(
    env: &Arc<Environment>,
    side: Side,
    config: kube::Config,
    file: Option<&Path>,
    digest: Option<String>,
) -> Result<Writer> {
    let connection = Connection {
        file: file.map(Path::to_owned),
        url: config.cluster_url.clone(),
        default_namespace: config.default_namespace.clone(),
        env: env.clone(),
        current: Mutex::new(Current::new(env, config, digest)?),
    };
    Ok(Writer::new(Cluster::new(Transport::new(side, connection), None)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_kubeconfig_given_as_text_may_name_no_file_and_no_program() {
        let connect = async |user| {
            let kubeconfig = json!({
                "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}],
                "users": [{"name": "u", "user": user}],
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
                "current-context": "c",
            });
            connect_inline(&Environment::system(), Side::Tenant, &kubeconfig.to_string())
                .await
                .map(drop)
                .map_err(|error| format!("{error:#}"))
        };
        assert_eq!(connect(json!({"token": "inline"})).await, Ok(()));
        for (key, value) in [
            ("tokenFile", json!("absent")),
            ("client-key", json!("absent")),
            ("exec", json!({"command": "absent"})),
            ("auth-provider", json!({"name": "absent"})),
        ] {
            let error = connect(json!({key: value})).await.unwrap_err();
            assert!(error.contains(&format!("has {key},")), "{error}");
        }
    }
}
