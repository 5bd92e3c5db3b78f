//! A proxy on loopback in front of a real API server, which misbehaves on demand.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// Every connection breaks, those that are open included.
    Down,
    /// Every third request gets 429 with `Retry-After`.
    Throttled,
    /// Every third request gets 500.
    Failing,
    /// Every third write is carried out, and its connection then breaks.
    LosingReplies,
    /// Open watches drop their events. When the fault ends they say 410, as after a compaction.
    Compacting,
    /// Open watches never say anything again.
    Silent,
}

struct Shared {
    upstream: kube::Client,
    fault: watch::Sender<Fault>,
    token: Mutex<String>,
    random: Mutex<fastrand::Rng>,
    /// The requests and watches that the present fault has hit.
    hits: Mutex<u32>,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    url: String,
    _folder: tempfile::TempDir,
    _runtime: tokio::runtime::Runtime,
}

impl Proxy {
    pub fn start(upstream: &Path, seed: u64) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (shared, url) = runtime.block_on(async {
            let file = kube::config::Kubeconfig::read_from(upstream).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &<_>::default()).await.unwrap();
            (config.default_retry, config.read_timeout) = (false, None);
            let (upstream, fault) = (config.try_into().unwrap(), watch::Sender::new(Fault::None));
            let (token, hits, random) = (<_>::default(), <_>::default(), fastrand::Rng::with_seed(seed).into());
            let shared = Arc::new(Shared { upstream, fault, token, random, hits });
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(
                axum::serve(listener, axum::Router::new().fallback(forward).with_state(shared.clone())).into_future(),
            );
            (shared, url)
        });
        let folder = tempfile::tempdir().unwrap();
        let proxy =
            Self { kubeconfig: folder.path().join("kubeconfig"), shared, url, _folder: folder, _runtime: runtime };
        proxy.rotate_credential();
        proxy
    }

    pub fn set(&self, fault: Fault) {
        *self.shared.hits.lock() = 0;
        self.shared.fault.send_replace(fault);
    }

    pub fn hits(&self) -> u32 {
        *self.shared.hits.lock()
    }

    /// Puts a new token in the kubeconfig, and refuses the old one from now on.
    pub fn rotate_credential(&self) {
        let token = format!("token-{}", self.shared.random.lock().u64(..));
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": self.url}}],
            "users": [{"name": "proxy", "user": {"token": token}}],
        });
        let next = self.kubeconfig.with_extension("next");
        std::fs::write(&next, config.to_string()).unwrap();
        std::fs::rename(next, &self.kubeconfig).unwrap();
        *self.shared.token.lock() = format!("Bearer {token}");
    }
}

fn broken() -> std::io::Result<Bytes> {
    Err(std::io::ErrorKind::ConnectionReset.into())
}

async fn forward(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if head.headers.remove("authorization").is_none_or(|given| given != *shared.token.lock()) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let (fault, is_write) = (*shared.fault.borrow(), head.method != Method::GET);
    let is_hit = match fault {
        Fault::Down => true,
        Fault::Throttled | Fault::Failing => shared.random.lock().u8(..3) == 0,
        Fault::LosingReplies => is_write && shared.random.lock().u8(..3) == 0,
        Fault::None | Fault::Compacting | Fault::Silent => false,
    };
    *shared.hits.lock() += u32::from(is_hit);
    let hang_up = || Body::from_stream(stream::iter([broken()])).into_response();
    match fault {
        Fault::Down => return hang_up(),
        Fault::Throttled if is_hit => return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        Fault::Failing if is_hit => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => {}
    }

    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    head.headers.remove("host");
    let Ok(body) = body.collect().await else { return hang_up() };
    match shared.upstream.send(Request::from_parts(head, body.to_bytes().to_vec().into())).await {
        Ok(answer) if is_watch => answer.map(|events| meddle(events, shared)),
        Ok(answer) if !is_hit => answer.map(Body::new),
        _ => hang_up(),
    }
}

/// Passes a watch on until a fault begins that ends it, one way or another.
fn meddle(events: kube::client::Body, shared: Arc<Shared>) -> Body {
    let mut faults = shared.fault.subscribe();
    let begun = async move {
        while faults.changed().await.is_ok()
            && !matches!(*faults.borrow(), Fault::Down | Fault::Compacting | Fault::Silent)
        {}
    };
    let end = async move {
        let (fault, mut faults) = (*shared.fault.borrow(), shared.fault.subscribe());
        *shared.hits.lock() += 1;
        match fault {
            Fault::Silent => std::future::pending().await,
            Fault::Compacting => {
                let _ = faults.changed().await;
                Ok(format!("{}\n", json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}})).into())
            }
            _ => broken(),
        }
    };
    let events = events.into_data_stream().map(|chunk| chunk.map_err(std::io::Error::other));
    Body::from_stream(events.take_until(begun).chain(stream::once(end)))
}
