//! Lists and watches one scope for its cache.
//!
//! kube's `watcher` is not used because it hides the resource version of a list, which the cache
//! needs to order a list against podferry's own writes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::Request;
use kube::core::params::WatchParams;
use parking_lot::Mutex;
use podferry_model::{Json, Received, kind};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::dial::multiplex::Seat;
use super::transport::{MAX_OBJECT_BYTES, Transport};
use super::{ApiError, Budget, Cache, Filter, Scope};
use crate::panic;

/// A kind without writes gets no bookmarks. The end of its watch is then the server's only sign of life.
const WATCH_SECONDS: Range<u32> = 65..80;
/// Longer than any watch, so it means a dead connection.
const SILENCE: Duration = Duration::from_secs(90);
/// A server repeats an event at once, if it has it.
const REPLAY: Duration = Duration::from_secs(3);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    verb: &'a str,
    object: &'a RawValue,
}

/// The watches of all views of a cluster. Each lasts as long as a view that has used it.
pub(super) struct Watches {
    transport: Arc<Transport>,
    budget: Option<Arc<Budget>>,
    running: Mutex<BTreeMap<Scope, Weak<Watched>>>,
}

pub(super) struct Watched {
    pub cache: Arc<Cache>,
    _watch: AbortOnDropHandle<()>,
}

/// How one connection ended without an error.
#[derive(PartialEq)]
enum End {
    /// At the time that was asked for.
    OnTime,
    Early,
    Silent,
    /// The server has not shown that its history is the cache's.
    Unproven,
}

/// How far a watch has come.
#[derive(Clone, Copy)]
struct Position {
    version: u64,
    last_event: Option<Landmark>,
    /// What the next connection must begin with.
    awaited: Option<Landmark>,
}

/// An event, by which a server's history can be recognised.
#[derive(Clone, Copy, PartialEq)]
struct Landmark {
    version: u64,
    hash: u64,
}

impl Position {
    /// How long to wait for the server, and what it means if nothing comes.
    fn patience(&self) -> (Duration, End) {
        if self.awaited.is_some() { (REPLAY, End::Unproven) } else { (SILENCE, End::Silent) }
    }

    /// Where a broken connection is taken up, given the event that it began with. None if only a list will do.
    fn after_break(self, replayed: Option<Landmark>, lasted: Duration) -> Option<Self> {
        // Or a server that breaks off at the same place would be asked without a pause, for ever.
        let has_served = self.last_event != replayed || lasted > MAX_PAUSE;
        let last = self.last_event.filter(|_| has_served && self.awaited.is_none())?;
        Some(Self { version: last.version.saturating_sub(1), awaited: Some(last), ..self })
    }
}

impl Watches {
    pub fn new(transport: Arc<Transport>, budget: Option<Arc<Budget>>) -> Self {
        Self { transport, budget, running: Mutex::default() }
    }

    pub fn join(&self, scope: &Scope) -> Arc<Watched> {
        let mut running = self.running.lock();
        if let Some(watched) = running.get(scope).and_then(Weak::upgrade) {
            return watched;
        }
        let cache = Arc::new(Cache::new(self.transport.side, scope.clone(), self.budget.clone()));
        let watch = AbortOnDropHandle::new(tokio::spawn(follow(self.transport.clone(), cache.clone())));
        let watched = Arc::new(Watched { cache, _watch: watch });
        running.retain(|_, watched| watched.strong_count() > 0);
        running.insert(scope.clone(), Arc::downgrade(&watched));
        watched
    }
}

/// Runs for ever.
async fn follow(transport: Arc<Transport>, cache: Arc<Cache>) {
    let mut pause = MIN_PAUSE;
    loop {
        let started = Instant::now();
        let outcome = panic::catch(list_and_watch(&transport, &cache)).await;
        if started.elapsed() > MAX_PAUSE {
            pause = MIN_PAUSE;
        }
        let mut delay = pause.mul_f64(1.0 + transport.env().random().f64() / 4.0);
        if let Err(error) = outcome.unwrap_or_else(|panic| Err(transport.unreachable(&panic))) {
            log(&cache, &error, pause);
            delay = delay.max(error.retry_after().unwrap_or_default());
            cache.note_error(error);
        }
        sleep(delay).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

fn log(cache: &Cache, error: &ApiError, pause: Duration) {
    let kind = &cache.scope.kind;
    match error.code() {
        Some(403 | 404) if !cache.is_ready() => {}
        Some(410) => tracing::debug!(%kind, "the watch fell behind: {error}"),
        // Not for a hiccup, and for an outage once, which every kind would otherwise report.
        _ if pause == MIN_PAUSE * 8 && (*kind == kind::POD || !error.is_outage()) => {
            tracing::warn!(%kind, "cannot watch: {error}")
        }
        _ => tracing::debug!(%kind, "cannot watch: {error}"),
    }
}

/// Returns when the cache must be listed again.
///
/// While a watch was broken the cluster may have been restored, and a server does not refuse a watch from a revision
/// that it has yet to reach, or has reached by other writes. So a broken watch goes on only if the server repeats its
/// last event.
async fn list_and_watch(transport: &Transport, cache: &Cache) -> Result<(), ApiError> {
    let Scope { kind, namespace, .. } = &cache.scope;
    let collection = Request::new(transport.collection_path(kind, namespace).await?);
    let mut entries = Vec::new();
    cache.begin_list();
    let seat = Seat::default();
    let each = |object: Received| entries.extend(cache.entry(object));
    let listed = Box::pin(transport.list(kind, namespace, Filter::default(), Some(&seat), each)).await;
    if listed.as_ref().is_err_and(|error| error.code().is_none()) {
        seat.distrust_connection();
    }
    let mut position = Position { version: listed?, last_event: None, awaited: None };
    cache.finish_list(entries, position.version);
    loop {
        let (began, replayed) = (Instant::now(), position.awaited);
        match watch(transport, cache, &collection, &mut position, &seat).await {
            Ok(End::OnTime) => {}
            Ok(End::Silent) => {
                seat.distrust_connection();
                return Ok(());
            }
            Ok(End::Unproven) => return Ok(()),
            // Such as the 410 of a server that has started since. The list tells whether more is wrong.
            Err(error) if error.code().is_some() && position.awaited.is_some() => return Ok(()),
            Err(error) if error.code().is_some() => return Err(error),
            broken => {
                let Some(next) = position.after_break(replayed, began.elapsed()) else { return broken.map(drop) };
                broken.err().into_iter().for_each(|error| cache.note_error(error));
                position = next;
            }
        }
    }
}

/// Follows one connection.
async fn watch(
    transport: &Transport,
    cache: &Cache,
    collection: &Request,
    position: &mut Position,
    seat: &Seat,
) -> Result<End, ApiError> {
    let seconds = transport.env().random().u32(WATCH_SECONDS);
    // The server's clock is not quite this one.
    let due = Instant::now() + Duration::from_secs(seconds.into()) - Duration::from_secs(1);
    let request = collection.watch(&WatchParams::default().timeout(seconds), &position.version.to_string());
    let mut request = request.map_err(|error| transport.unreachable(&error))?;
    request.extensions_mut().insert(seat.clone());
    let open = async { transport.successful(transport.send(request.map(Body::from)).await?).await };
    let (patience, silence) = position.patience();
    let Ok(body) = timeout(patience, Box::pin(open)).await else { return Ok(silence) };
    let bytes = StreamReader::new(body?.into_data_stream().map_err(io::Error::other));
    let mut lines = FramedRead::with_capacity(bytes, LinesCodec::new_with_max_length(MAX_OBJECT_BYTES), 1024);
    loop {
        let (patience, silence) = position.patience();
        let line = match timeout(patience, lines.next()).await {
            Ok(Some(line)) => line.map_err(|error| transport.unreachable(&error))?,
            Ok(None) if Instant::now() >= due => return Ok(End::OnTime),
            Ok(None) => return Ok(End::Early),
            Err(_) => return Ok(silence),
        };
        let Event { verb, object } = transport.decode(line.as_bytes())?;
        let object = transport.receive(object.get().as_bytes())?;
        if verb == "ERROR" {
            let code = object.fields["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(transport.refused(code, object.fields, None));
        }
        position.version = object.fields.version().unwrap_or_default();
        let event = Landmark { version: position.version, hash: cache.hasher.hash_one(&line) };
        match (position.awaited.take(), verb) {
            // A write of podferry's own after that event may be what a restore has undone.
            (Some(awaited), _) if event != awaited || cache.is_ahead() => return Ok(End::Unproven),
            (Some(_), _) => cache.end_outage(),
            (None, "ADDED" | "MODIFIED") => cache.put_watched(object),
            (None, "DELETED") => cache.remove_watched(object),
            _ => continue,
        }
        position.last_event = Some(event);
    }
}
