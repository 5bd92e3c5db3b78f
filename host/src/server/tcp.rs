//! The machine's own network.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::ClientChain;
use crate::environment::{Listener, Network};

const BACKLOG: u32 = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than an API server keeps an idle connection, so that it is the one to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A stream may be silent for days, so only probes can tell that its caller has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

pub struct Tcp;

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Network for Tcp {
    fn connect(&self, config: kube::Config) -> kube::Result<kube::Client> {
        config.try_into()
    }

    fn listen(&self, address: SocketAddr) -> io::Result<Box<dyn Listener>> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Box::new(Port { address: socket.local_addr()?, listener: socket.listen(BACKLOG)? }))
    }
}

impl Listener for Port {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn serve(self: Box<Self>, tls: Option<Arc<ServerConfig>>, router: Router) -> BoxFuture<'static, ()> {
        match tls {
            Some(tls) => serve(self.listener, tls, router).boxed(),
            None => axum::serve(self.listener, router).into_future().map(drop).boxed(),
        }
    }
}

/// Each request carries a [`ClientChain`].
async fn serve(listener: TcpListener, tls: Arc<ServerConfig>, router: Router) {
    let acceptor = TlsAcceptor::from(tls);
    let mut connections = JoinSet::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        let (acceptor, router) = (acceptor.clone(), router.clone());
        connections.spawn(async move {
            let _ = stream.set_nodelay(true);
            let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
            let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await else { return };
            let chain = ClientChain(stream.get_ref().1.peer_certificates().unwrap_or_default().into());
            let service = router.map_request(move |mut request: http::Request<Incoming>| {
                request.extensions_mut().insert(chain.clone());
                request
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
            let _ =
                http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).with_upgrades().await;
        });
    }
}
