//! A service on a port of loopback, with TLS and an API server's cap on the streams of an HTTP/2 connection.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use http::Request;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tower::{BoxError, ServiceExt};

use crate::{Call, Service};

/// How servers are reached. They ask for no credentials.
#[derive(Clone)]
pub struct Tls {
    /// Self-signed for 127.0.0.1, in PEM.
    pub certificate: String,
    config: Arc<ServerConfig>,
    streams: u32,
}

impl Tls {
    /// That of kube-apiserver.
    pub const USUAL_STREAMS: u32 = 100;

    /// Without a number of streams there is no HTTP/2.
    pub fn new(streams: Option<u32>) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a valid name");
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which no test needs")]
        let crypto = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key))
            .expect("a key of ring's");
        config.alpn_protocols = streams.map(|_| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        Self { certificate: made.cert.pem(), config: config.into(), streams: streams.unwrap_or_default() }
    }
}

/// Dropping it closes the port and its connections.
pub struct Socket {
    pub address: SocketAddr,
    open: Arc<Open>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct Open {
    /// A connection holds its own, and so does each watch on it.
    connections: Mutex<Vec<Weak<()>>>,
    tasks: Mutex<JoinSet<()>>,
    draining: Arc<Notify>,
    accepted: AtomicUsize,
}

impl Socket {
    pub fn serve(service: Service, tls: &Tls) -> std::io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (listener, open) = (socket.listen(4096)?, Arc::default());
        let (address, mut accepting) = (listener.local_addr()?, JoinSet::new());
        accepting.spawn(accept(listener, service, tls.clone(), Arc::clone(&open)));
        Ok(Self { address, open, _accepting: accepting })
    }

    /// For each connection that has watches, how many.
    pub fn watches(&self) -> Vec<usize> {
        self.open.connections.lock().iter().map(|it| it.strong_count().saturating_sub(1)).filter(|it| *it > 0).collect()
    }

    /// How many connections it has ever had.
    pub fn accepted(&self) -> usize {
        self.open.accepted.load(Ordering::Relaxed)
    }

    /// As a load balancer does when it restarts.
    pub fn break_connections(&self) {
        self.open.tasks.lock().abort_all();
    }

    /// Sends GOAWAY: open watches go on, and their connections take no further request.
    pub fn drain_connections(&self) {
        self.open.draining.notify_waiters();
    }
}

async fn accept(listener: TcpListener, service: Service, tls: Tls, open: Arc<Open>) {
    let Open { connections, tasks, draining, accepted } = &*open;
    loop {
        let (stream, _) = listener.accept().await.expect("room for another connection");
        let (service, tls, connection) = (service.clone(), tls.clone(), Arc::new(()));
        accepted.fetch_add(1, Ordering::Relaxed);
        connections.lock().retain(|it| it.strong_count() > 0);
        connections.lock().push(Arc::downgrade(&connection));
        let (mut tasks, drained) = (tasks.lock(), draining.clone().notified_owned());
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            let _ = stream.set_nodelay(true);
            let Ok(stream) = TlsAcceptor::from(tls.config).accept(stream).await else { return };
            let answer = service_fn(|request| answer(service.clone(), request, Arc::downgrade(&connection)));
            let mut server = auto::Builder::new(TokioExecutor::new());
            server.http2().max_concurrent_streams(tls.streams);
            let mut serving = pin!(server.serve_connection(TokioIo::new(stream), answer));
            tokio::select! {
                _ = &mut serving => return,
                () = drained => serving.as_mut().graceful_shutdown(),
            }
            let _ = serving.await;
        });
    }
}

async fn answer(
    service: Service,
    request: Request<Incoming>,
    connection: Weak<()>,
) -> Result<http::Response<crate::Body>, BoxError> {
    let (head, body) = request.into_parts();
    let counted = connection.upgrade().filter(|_| Call::of(&head.method, &head.uri).verb == "watch");
    let answer = service.oneshot(Request::from_parts(head, body.collect().await?.to_bytes())).await?;
    let hold = move |frame| {
        let _held_by_the_body = &counted;
        frame
    };
    Ok(answer.map(|body| if body.size_hint().exact().is_some() { body } else { body.map_frame(hold).boxed_unsync() }))
}
