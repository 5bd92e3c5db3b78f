//! A layer that logs the requests to an API server, and drops, delays or refuses those that a test chooses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::{Body, Call, Service, Status};

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The connection breaks before the server has the request. Open watches break too.
    Drop,
    /// An open watch ends early and in good order, as when a server shuts down.
    Close,
    /// The server carries the request out, and then the connection breaks.
    DropAnswer,
    /// The request reaches the server so much later.
    Delay(Duration),
    /// The server carries the request out, and its answer comes so much later.
    DelayAnswer(Duration),
    /// An event of an open watch comes so much later, and holds up those behind it.
    Lag(Duration),
    /// The answer is this, and the server never has the request.
    Refuse(Status),
    /// No answer ever comes. Open watches never say anything again.
    Silence,
}

/// A fault, and the requests that it hits.
pub struct Rule {
    fault: Fault,
    picks: Box<dyn Fn(&Call) -> bool + Send + Sync>,
    limit: usize,
    hits: AtomicUsize,
}

impl Fault {
    /// For the requests that match a pattern of [`Call::is`].
    pub fn on(self, pattern: &'static str) -> Rule {
        self.when(move |call| call.is(pattern))
    }

    pub fn when(self, picks: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Rule {
        Rule { fault: self, picks: Box::new(picks), limit: usize::MAX, hits: AtomicUsize::new(0) }
    }
}

impl Rule {
    pub fn times(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn hit(&self, call: &Call) -> bool {
        let is_hit = self.hits.load(Ordering::Relaxed) < self.limit && (self.picks)(call);
        self.hits.fetch_add(usize::from(is_hit), Ordering::Relaxed);
        is_hit
    }
}

/// A rule that holds until this is dropped.
#[must_use]
pub struct Injected {
    rule: Arc<Rule>,
    faults: Faults,
}

impl Injected {
    pub fn hits(&self) -> usize {
        self.rule.hits.load(Ordering::Relaxed)
    }
}

impl Drop for Injected {
    fn drop(&mut self) {
        self.faults.rules.lock().retain(|rule| !Arc::ptr_eq(rule, &self.rule));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    /// Since the layer was made.
    pub at: Duration,
    pub call: Call,
    /// None while there is no answer.
    pub code: Option<u16>,
}

#[derive(Clone)]
pub struct Faults {
    rules: Arc<Mutex<Vec<Arc<Rule>>>>,
    injected: Arc<Notify>,
    log: Arc<Mutex<Vec<Logged>>>,
    start: Instant,
}

impl Default for Faults {
    fn default() -> Self {
        Self { rules: Arc::default(), injected: Arc::default(), log: Arc::default(), start: Instant::now() }
    }
}

impl Layer<Service> for Faults {
    type Service = Service;

    fn layer(&self, server: Service) -> Service {
        let faults = self.clone();
        Service::new(service_fn(move |request| faults.clone().pass(server.clone(), request)))
    }
}

impl Faults {
    /// Of several rules that pick a request, the earliest counts.
    pub fn inject(&self, rule: Rule) -> Injected {
        let rule = Arc::new(rule);
        self.rules.lock().push(rule.clone());
        self.injected.notify_waiters();
        Injected { rule, faults: self.clone() }
    }

    /// Every request so far, in the order in which they were made.
    pub fn log(&self) -> Vec<Logged> {
        self.log_from(0)
    }

    /// The same, without so many at the start.
    pub fn log_from(&self, index: usize) -> Vec<Logged> {
        self.log.lock()[index..].to_vec()
    }

    /// How many requests have matched a pattern of [`Call::is`].
    pub fn count(&self, pattern: &str) -> usize {
        self.log.lock().iter().filter(|logged| logged.call.is(pattern)).count()
    }

    async fn pass(self, server: Service, request: Request<Bytes>) -> Result<Response<Body>, BoxError> {
        let call = Call::of(request.method(), request.uri());
        let index = self.note(&call);
        let response = match self.fault_for(&call, |fault| !matches!(fault, Fault::Lag(_) | Fault::Close)) {
            None | Some(Fault::Lag(_) | Fault::Close) => server.oneshot(request).await?,
            Some(Fault::Drop) => return Err(broken()),
            Some(Fault::DropAnswer) => return server.oneshot(request).await.and(Err(broken())),
            Some(Fault::Delay(delay)) => {
                sleep(delay).await;
                server.oneshot(request).await?
            }
            Some(Fault::DelayAnswer(delay)) => {
                let response = server.oneshot(request).await?;
                sleep(delay).await;
                response
            }
            Some(Fault::Refuse(status)) => status.to_response(),
            Some(Fault::Silence) => std::future::pending().await,
        };
        self.log.lock()[index].code = Some(response.status().as_u16());
        let is_open_watch = call.verb == "watch" && response.status().is_success();
        Ok(if is_open_watch { response.map(|body| self.interruptible(call, body)) } else { response })
    }

    fn note(&self, call: &Call) -> usize {
        let mut log = self.log.lock();
        log.push(Logged { at: self.start.elapsed(), call: call.clone(), code: None });
        log.len() - 1
    }

    fn fault_for(&self, call: &Call, applies: impl Fn(&Fault) -> bool) -> Option<Fault> {
        let rules = self.rules.lock();
        rules.iter().find(|rule| applies(&rule.fault) && rule.hit(call)).map(|rule| rule.fault.clone())
    }

    fn interruptible(self, call: Call, body: Body) -> Body {
        let frames = stream::unfold((self, call, body), async |(faults, call, mut body)| {
            let frame = loop {
                let injected = faults.injected.notified();
                match faults.fault_for(&call, |fault| matches!(fault, Fault::Drop | Fault::Close | Fault::Silence)) {
                    Some(Fault::Close) => return None,
                    Some(Fault::Drop) => break Err(broken()),
                    Some(_) => std::future::pending().await,
                    None => {}
                }
                tokio::select! {
                    biased;
                    () = injected => {}
                    frame = body.frame() => break frame?,
                }
            };
            if let Some(Fault::Lag(lag)) = faults.fault_for(&call, |fault| matches!(fault, Fault::Lag(_))) {
                sleep(lag).await;
            }
            Some((frame, (faults, call, body)))
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

fn broken() -> BoxError {
    std::io::Error::from(std::io::ErrorKind::ConnectionReset).into()
}
