//! Paged lists and watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::resources::Resource;
use super::store::{Change, Store};
use crate::{Body, Call, Status};

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
const LONGEST_WATCH_SECONDS: u64 = 3600;

/// Every page shows the objects as they were at the first.
pub fn list(store: &Store, resource: &Resource, call: &Call) -> Result<Value, Status> {
    let (revision, after) = match call.parameter("continue").split_once(':') {
        Some((revision, after)) => (revision.parse().map_err(|_| Status::new(400, "invalid continue token"))?, after),
        None => (store.revision(), ""),
    };
    let objects = store.snapshot(&resource.plural, revision)?;
    let is_listed = |key: &str, object: &Value| key > after && is_in_namespace(call, key) && is_selected(call, object);
    let mut listed = objects.iter().filter(|(key, object)| is_listed(key, object));
    let page: Vec<_> = listed.by_ref().take(call.parameter("limit").parse().unwrap_or(usize::MAX)).collect();

    let mut metadata = json!({"resourceVersion": revision.to_string()});
    if let (Some((last, _)), Some(_)) = (page.last(), listed.next()) {
        metadata["continue"] = format!("{revision}:{last}").into();
    }
    let items: Value = page.into_iter().map(|(_, object)| as_item(resource, object)).collect();
    let kind = format!("{}List", resource.kind);
    Ok(json!({"apiVersion": resource.api_version, "kind": kind, "metadata": metadata, "items": items}))
}

/// The items of a list of a built-in kind come without their type.
fn as_item(resource: &Resource, object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let kept = fields.filter(|(field, _)| resource.is_custom || !matches!(field.as_str(), "apiVersion" | "kind"));
    kept.map(|(field, value)| (field.clone(), value.clone())).collect()
}

fn is_in_namespace(call: &Call, key: &str) -> bool {
    call.namespace.is_empty() || key.split_once('/').is_some_and(|(namespace, _)| namespace == call.namespace)
}

/// Selectors can ask only for equality, and for a label to exist.
fn is_selected(call: &Call, object: &Value) -> bool {
    let terms = |name| call.parameter(name).split(',').filter(|term| !term.is_empty());
    let has_label = |term: &str| match term.split_once('=') {
        Some((key, value)) => object["metadata"]["labels"][key] == value,
        None => object["metadata"]["labels"][term].is_string(),
    };
    let has_field = |term: &str| {
        let (path, value) = term.split_once('=').unwrap_or((term, ""));
        super::text(path.split('.').fold(object, |inner, step| &inner[step])) == value
    };
    terms("labelSelector").all(has_label) && terms("fieldSelector").all(has_field)
}

pub fn watch(store: Arc<Mutex<Store>>, call: &Call) -> Result<Response<Body>, Status> {
    let since = call.parameter("resourceVersion").parse().map_err(|_| Status::unsupported("a watch from nowhere"));
    let (since, resource, changed) = {
        let store = store.lock();
        let resource = store.resource(call)?;
        (store.watch_start(&resource.plural, since?), resource, store.changed.clone())
    };
    let length = Duration::from_secs(call.parameter("timeoutSeconds").parse().unwrap_or(LONGEST_WATCH_SECONDS));
    let (end, bookmark_due) = (Instant::now() + length, Instant::now() + BOOKMARK_EVERY);
    let (call, has_moved, has_ended) = (call.clone(), false, false);
    let watch = Watch { store, resource, call, changed, since, has_moved, bookmark_due, end, has_ended };
    let events = stream::unfold(watch, async |mut watch| Some((stream::iter(watch.next().await?), watch)));
    // A frame for each, so that a fault can come between any two.
    let frames = events.flatten().map(|event| Ok(Frame::data(Bytes::from(format!("{event}\n")))));
    Ok(Response::new(StreamBody::new(frames).boxed_unsync()))
}

struct Watch {
    store: Arc<Mutex<Store>>,
    resource: Resource,
    call: Call,
    changed: Arc<Notify>,
    since: usize,
    /// Whether the resource has changed during this watch, in any namespace. Until then a server sends no bookmark.
    has_moved: bool,
    bookmark_due: Instant,
    end: Instant,
    has_ended: bool,
}

impl Watch {
    async fn next(&mut self) -> Option<Vec<Value>> {
        while !self.has_ended {
            let changed = self.changed.clone().notified_owned();
            let mut events = self.news().unwrap_or_else(|status| {
                self.has_ended = true;
                vec![json!({"type": "ERROR", "object": status.to_json()})]
            });
            self.has_ended |= Instant::now() >= self.end;
            if Instant::now() >= self.bookmark_due.min(self.end) {
                self.bookmark_due = Instant::now() + BOOKMARK_EVERY;
                events.extend(self.bookmark());
            }
            if !events.is_empty() {
                return Some(events);
            }
            let _ = timeout_at(self.bookmark_due.min(self.end), changed).await;
        }
        None
    }

    fn news(&mut self) -> Result<Vec<Value>, Status> {
        let store = self.store.lock();
        let changes = store.changes_after(self.since)?;
        self.since += changes.len();
        self.has_moved |= changes.iter().any(|change| change.resource == self.resource.plural);
        Ok(changes.iter().filter_map(|change| self.event(change)).collect())
    }

    fn event(&self, change: &Change) -> Option<Value> {
        if change.resource != self.resource.plural || !is_in_namespace(&self.call, &change.key) {
            return None;
        }
        let was_seen = change.before.as_ref().is_some_and(|before| is_selected(&self.call, before));
        let verb = match (was_seen, !change.is_deletion && is_selected(&self.call, &change.after)) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return None,
        };
        Some(json!({"type": verb, "object": *change.after}))
    }

    fn bookmark(&self) -> Option<Value> {
        let Resource { api_version, kind, .. } = &self.resource;
        let metadata = json!({"resourceVersion": self.since.to_string()});
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let is_wanted = self.has_moved && self.call.parameter("allowWatchBookmarks") == "true";
        is_wanted.then(|| json!({"type": "BOOKMARK", "object": object}))
    }
}
