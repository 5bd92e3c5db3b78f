//! Watches and their lists share HTTP/2 connections. Other requests stay on HTTP/1, where one that is stuck holds up no other.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::client::legacy::connect::Connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tower::{BoxError, Service, ServiceExt};

use super::CONNECT_TIMEOUT;

/// An API server allows 100, and counts a stream for a moment after its watch has been dropped.
const SEATS_PER_CONNECTION: usize = 80;
/// As client-go has them.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// What a server may send on one stream ahead of what has been read. A connection has room for a second.
const WINDOW_BYTES: u32 = 1 << 20;

/// The room for one stream on a shared connection. A cache's requests carry it as an extension, one at a time.
#[derive(Clone, Default)]
pub struct Seat(Arc<Mutex<Option<Arc<Link>>>>);

impl Seat {
    /// Gives its connection no further request. A server that hangs may still answer pings, while another is well.
    pub fn distrust_connection(&self) {
        self.0.lock().take().inspect(|link| link.is_distrusted.store(true, Ordering::Relaxed));
    }
}

pub(super) struct Multiplexer<C> {
    /// It must offer HTTP/2.
    connector: C,
    links: Mutex<Vec<Weak<Link>>>,
    /// So that watches which start together open no more connections than they need.
    opening: tokio::sync::Mutex<()>,
    has_declined: AtomicBool,
}

/// One connection. Each of its seats holds it, and it closes with the last.
struct Link {
    sender: http2::SendRequest<Body>,
    /// How many streams the server allows. It is 0 until the server has said so.
    cap: Box<dyn Fn() -> usize + Send + Sync>,
    is_distrusted: AtomicBool,
}

impl Link {
    fn is_sound(&self) -> bool {
        !self.sender.is_closed() && !self.is_distrusted.load(Ordering::Relaxed)
    }
}

impl<C> Multiplexer<C>
where
    C: Service<Uri, Error = BoxError> + Clone,
    C::Response: hyper::rt::Read + hyper::rt::Write + Connection + Unpin + Send + 'static,
{
    pub fn new(connector: C) -> Self {
        Self {
            connector,
            links: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            has_declined: AtomicBool::new(false),
        }
    }

    /// Gives back a request that has no [`Seat`], or whose server has no HTTP/2.
    pub async fn send(&self, request: Request<Body>) -> Result<Result<Response<Incoming>, Request<Body>>, BoxError> {
        let is_secure = request.uri().scheme_str() == Some("https");
        let Some(seat) = request.extensions().get::<Seat>().filter(|_| is_secure) else { return Ok(Err(request)) };
        let (seat, (mut head, body)) = (seat.clone(), request.into_parts());
        // A connection must not hold its own seats.
        head.extensions.remove::<Seat>();
        let mut is_last_try = false;
        loop {
            let Some(mut sender) = self.take(&seat, &head.uri).await? else {
                return Ok(Err(Request::from_parts(head, body)));
            };
            match sender.send_request(Request::from_parts(head.clone(), Body::empty())).await {
                // Only a request shows that the server has asked for the connection to be drained.
                Err(_) if !is_last_try => seat.distrust_connection(),
                answer => return Ok(Ok(answer?)),
            }
            is_last_try = true;
        }
    }

    /// A seat stays where it is, unless that connection is unsound, or was opened with earlier credentials.
    async fn take(&self, seat: &Seat, server: &Uri) -> Result<Option<http2::SendRequest<Body>>, BoxError> {
        let is_ours = |link: &Arc<Link>| self.links.lock().iter().any(|ours| ours.as_ptr() == Arc::as_ptr(link));
        let kept = seat.0.lock().take().filter(|link| link.is_sound() && is_ours(link));
        let link = if kept.is_some() { kept } else { self.link(server).await? };
        let sender = link.as_ref().map(|link| link.sender.clone());
        *seat.0.lock() = link;
        Ok(sender)
    }

    async fn link(&self, server: &Uri) -> Result<Option<Arc<Link>>, BoxError> {
        // A connection that is slow to open holds up no watch for which another has room.
        if let Some(link) = self.link_with_room() {
            return Ok(Some(link));
        }
        let _turn = self.opening.lock().await;
        let found = self.link_with_room();
        if found.is_some() || self.has_declined.load(Ordering::Relaxed) {
            return Ok(found);
        }
        let opened = timeout(CONNECT_TIMEOUT, Box::pin(self.open(server))).await??;
        self.has_declined.store(opened.is_none(), Ordering::Relaxed);
        self.links.lock().extend(opened.iter().map(Arc::downgrade));
        Ok(opened)
    }

    fn link_with_room(&self) -> Option<Arc<Link>> {
        let mut links = self.links.lock();
        links.retain(|link| link.upgrade().is_some_and(|link| link.is_sound()));
        // A stream beyond the server's cap would wait in silence until another watch ends.
        let has_room = |link: &Arc<Link>| Arc::strong_count(link) <= (link.cap)().min(SEATS_PER_CONNECTION);
        links.iter().filter_map(Weak::upgrade).find(has_room)
    }

    async fn open(&self, server: &Uri) -> Result<Option<Arc<Link>>, BoxError> {
        let stream = self.connector.clone().oneshot(server.clone()).await?;
        if !stream.connected().is_negotiated_h2() {
            return Ok(None);
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(2 * WINDOW_BYTES)
            .initial_max_send_streams(0)
            .handshake(stream)
            .await?;
        let connection = Arc::new(Mutex::new(Some(connection)));
        let driven = connection.clone();
        tokio::spawn(async move {
            let _ = poll_fn(|cx| driven.lock().as_mut().map_or(Poll::Ready(Ok(())), |it| Pin::new(it).poll(cx))).await;
            // Only this closes the sender.
            driven.lock().take();
        });
        let cap = move || connection.lock().as_ref().map_or(0, http2::Connection::current_max_send_streams);
        // hyper does not tell when the server's settings have come.
        while cap() == 0 && !sender.is_closed() {
            sleep(Duration::from_millis(2)).await;
        }
        Ok(Some(Arc::new(Link { sender, cap: Box::new(cap), is_distrusted: AtomicBool::new(false) })))
    }
}
