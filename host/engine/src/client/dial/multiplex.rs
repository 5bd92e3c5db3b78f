//! Watches share HTTP/2 connections. Other requests stay on HTTP/1, where one that is stuck holds up no other.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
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
const WATCHES_PER_CONNECTION: usize = 80;
/// As client-go has them.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// What a server may send ahead of what has been read.
const WINDOW_BYTES: u32 = 1 << 20;

type Answer = Response<BoxBody<Bytes, hyper::Error>>;

/// The extension that a watch's request has.
#[derive(Clone, Default)]
pub struct Watch(Arc<Mutex<Weak<Link>>>);

impl Watch {
    /// Gives its connection no further watch. A server that hangs may still answer pings, while another is well.
    pub fn distrust_connection(&self) {
        self.0.lock().upgrade().inspect(|link| link.is_distrusted.store(true, Ordering::Relaxed));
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

/// One connection. Each of its watches holds it, and it closes with the last.
struct Link {
    sender: http2::SendRequest<Body>,
    /// How many streams the server allows. It is 0 until the server has said so.
    cap: Box<dyn Fn() -> usize + Send + Sync>,
    is_distrusted: AtomicBool,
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

    /// Gives back a request that is no watch, or whose server has no HTTP/2.
    pub async fn send(&self, request: Request<Body>) -> Result<Result<Answer, Request<Body>>, BoxError> {
        let is_secure = request.uri().scheme_str() == Some("https");
        let Some(watch) = request.extensions().get::<Watch>().filter(|_| is_secure) else { return Ok(Err(request)) };
        let (watch, (head, body)) = (watch.clone(), request.into_parts());
        let mut is_last_try = false;
        loop {
            let Some(link) = self.link(&head.uri).await? else { return Ok(Err(Request::from_parts(head, body))) };
            *watch.0.lock() = Arc::downgrade(&link);
            match link.sender.clone().send_request(Request::from_parts(head.clone(), Body::empty())).await {
                Ok(answer) => return Ok(Ok(answer.map(|body| holding(link, body)))),
                Err(error) if is_last_try => return Err(error.into()),
                // Only a request shows that the server has asked for the connection to be drained.
                Err(_) => watch.distrust_connection(),
            }
            is_last_try = true;
        }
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
        let is_sound = |link: Arc<Link>| !link.sender.is_closed() && !link.is_distrusted.load(Ordering::Relaxed);
        links.retain(|link| link.upgrade().is_some_and(is_sound));
        // A stream beyond the server's cap would wait in silence until another watch ends.
        let has_room = |link: &Arc<Link>| Arc::strong_count(link) <= (link.cap)().min(WATCHES_PER_CONNECTION);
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
            .initial_connection_window_size(WINDOW_BYTES)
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

fn holding(link: Arc<Link>, body: Incoming) -> BoxBody<Bytes, hyper::Error> {
    let hold = move |frame| {
        let _held_by_the_body = &link;
        frame
    };
    body.map_frame(hold).boxed()
}
