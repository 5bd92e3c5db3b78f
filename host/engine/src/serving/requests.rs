//! HTTP on one connection, within limits of size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::{BoxError, Router};
use futures::stream::try_unfold;
use futures::{StreamExt, TryFutureExt};
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{ClientChain, Connection};

/// The command of an exec is in the URL, which hyper takes up to 64 KiB.
pub(super) const MAX_HEAD_BYTES: usize = 80 << 10;
/// For the handshake, the request and the check of its credentials together.
pub(super) const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// Only a webhook's request has a body, and no API server waits longer for a webhook.
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than an API server keeps an idle connection, so that it is the one to close it.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns when the connection has ended, or has been upgraded to a stream.
pub(super) async fn serve(stream: TcpStream, connection: Arc<Connection>, tls: Option<TlsAcceptor>, router: Router) {
    let serving = async {
        let Some(tls) = tls else { return answer(stream, ClientChain::default(), &connection, router).await };
        let Ok(stream) = tls.accept(stream).await else { return };
        let chain = ClientChain(stream.get_ref().1.peer_certificates().unwrap_or_default().into());
        answer(stream, chain, &connection, router).await;
    };
    let stayed_a_stranger = async {
        sleep(STRANGER_TIMEOUT).await;
        if !connection.is_stranger() {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        () = connection.evicted.cancelled() => {}
        () = stayed_a_stranger => {}
        () = serving => {}
    }
}

/// Each request carries the [`ClientChain`] and the [`Connection`].
async fn answer<S>(stream: S, chain: ClientChain, connection: &Arc<Connection>, router: Router)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(chain.clone());
        request.extensions_mut().insert(connection.clone());
        router.clone().oneshot(request.map(with_deadline)).map_ok(|mut response| {
            // A second request could be cut off by the stranger's timeout.
            if connection.is_stranger() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

/// One deadline for the whole body, since a byte now and then would outlast any timeout between reads.
fn with_deadline(body: Incoming) -> Body {
    let deadline = Instant::now() + BODY_TIMEOUT;
    Body::from_stream(try_unfold(body.into_data_stream(), move |mut rest| async move {
        let piece = timeout_at(deadline, rest.next()).await?.transpose()?;
        Ok::<_, BoxError>(piece.map(|piece| (piece, rest)))
    }))
}
