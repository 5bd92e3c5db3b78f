//! Reaches a tenant that the chart runs, through a port-forward of the host.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{Api, ListParams};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::control_plane::text_data;

const API_PORT: u16 = 6443;

pub struct Tunnel {
    listener: TcpListener,
    pods: Api<Pod>,
    pod: String,
    /// A kubeconfig whose server is this tunnel.
    pub kubeconfig: String,
}

impl Tunnel {
    /// With port 0, any free one is taken.
    pub async fn open(client: kube::Client, namespace: &str, release: &str, port: u16) -> Result<Self> {
        let of = |component| {
            ListParams::default().labels(&format!("podferry.io/release={release},podferry.io/component={component}"))
        };
        let (secrets, pods) =
            (Api::<Secret>::namespaced(client.clone(), namespace), Api::<Pod>::namespaced(client, namespace));
        let Some(secret) = secrets.list(&of("kubeconfig")).await.map_err(brief)?.items.pop() else {
            bail!("the namespace {namespace} has no release {release} that runs a control plane; see helm list -A");
        };
        let not_yet = || format!("the control plane of {release} has not started; see kubectl -n {namespace} get pods");
        let stored = text_data(&json!(secret)).remove("kubeconfig").with_context(not_yet)?;
        let pod = pods.list(&of("control-plane")).await.map_err(brief)?.items.pop();
        let pod = pod.and_then(|pod| pod.metadata.name).with_context(not_yet)?;

        let local = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let listener = TcpListener::bind(local).await.with_context(|| format!("cannot listen on {local}"))?;
        let mut kubeconfig: Value = serde_json::from_str(&stored).context("the kubeconfig Secret was edited")?;
        let server =
            kubeconfig.pointer_mut("/clusters/0/cluster/server").context("the kubeconfig Secret was edited")?;
        *server = json!(format!("https://{}", listener.local_addr()?));
        Ok(Self { listener, pods, pod, kubeconfig: format!("{kubeconfig:#}\n") })
    }

    /// Each connection gets a port-forward of its own, so a restart of the control plane ends nothing for good.
    pub async fn serve(&self) -> Result<()> {
        let mut connections = JoinSet::new();
        loop {
            let (local, _) = self.listener.accept().await?;
            while connections.try_join_next().is_some() {}
            let (pods, pod) = (self.pods.clone(), self.pod.clone());
            connections.spawn(async move {
                if let Err(error) = forward(local, &pods, &pod).await {
                    tracing::warn!("cannot reach the control plane: {error:#}");
                }
            });
        }
    }
}

async fn forward(mut local: TcpStream, pods: &Api<Pod>, pod: &str) -> Result<()> {
    local.set_nodelay(true)?;
    let mut forwarder = pods.portforward(pod, &[API_PORT]).await.map_err(brief)?;
    let mut remote = forwarder.take_stream(API_PORT).context("the host opened no stream")?;
    // Clients hang up without a goodbye all the time.
    let _ = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
    forwarder.abort();
    Ok(())
}

fn brief(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("the host answered: {}", status.message),
        other => anyhow::anyhow!("cannot reach the host: {}", anyhow::Error::from(other).root_cause()),
    }
}
