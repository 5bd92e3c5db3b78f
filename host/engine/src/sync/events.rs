//! podferry's own events on the tenant's objects.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::{Json, Key, digest, kind, timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::client::Writer;

/// Events expire after an hour, so what still holds is said again.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
/// For one object within that time, however its messages vary.
const MAX_EVENTS: usize = 25;

#[derive(Clone)]
pub struct Events {
    tenant: Writer,
    recent: Arc<Mutex<HashMap<Key, Vec<Sent>>>>,
}

struct Sent {
    id: String,
    at: Instant,
}

impl Events {
    pub(super) fn new(tenant: Writer) -> Self {
        Self { tenant, recent: Arc::default() }
    }

    /// Counts an event as sent, unless it is a repeat or one too many. Returns whether it did.
    fn try_record(&self, key: &Key, id: &str) -> bool {
        let mut by_object = self.recent.lock();
        let recent = by_object.entry(key.clone()).or_default();
        recent.retain(|sent| sent.at.elapsed() < REPEAT_AFTER);
        let is_due = recent.len() < MAX_EVENTS && recent.iter().all(|sent| sent.id != id);
        if is_due {
            recent.push(Sent { id: id.to_owned(), at: Instant::now() });
        }
        is_due
    }

    pub(super) fn forget(&self, key: &Key) {
        self.recent.lock().remove(key);
    }

    /// Puts a warning on a tenant object and in the log, once. A restart repeats no event.
    pub async fn warn(&self, object: &Value, reason: &str, message: &str) {
        let Ok(kind) = podferry_model::Kind::of(object) else { return };
        let key = Key::of(&kind, object);
        let id = digest([object.uid(), reason, message]);
        let is_recorded = self.try_record(&key, &id);
        if !is_recorded {
            return;
        }
        tracing::warn!(uid = object.uid(), phase = object["status"]["phase"].as_str(), reason, "{message:?}");

        let now = timestamp(self.tenant.env().now());
        let mut event = event_on(object, &id);
        let content = json!({
            "type": "Warning", "reason": reason, "message": message, "count": 1,
            "firstTimestamp": now, "lastTimestamp": now,
            "source": {"component": "podferry"}, "reportingComponent": "podferry",
        });
        json_patch::merge(&mut event, &content);
        match self.tenant.create(&kind::EVENT, &event).await {
            // A terminating namespace takes no more objects.
            Err(error) if !error.is_already_exists() && !error.is_forbidden() => {
                tracing::debug!("cannot record the event: {error}");
                self.forget(&key);
            }
            _ => {}
        }
    }
}

/// The name and the subject of an event. The same `id` gives the same event.
pub fn event_on(object: &Value, id: &str) -> Value {
    let name = object.name();
    let readable: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(200).collect();
    let namespace = if object.namespace().is_empty() { "default" } else { object.namespace() };
    json!({
        "metadata": {"namespace": namespace, "name": format!("{}.{id}", readable.trim_matches('-').to_lowercase())},
        "involvedObject": {
            "apiVersion": object["apiVersion"], "kind": object["kind"],
            "namespace": object.namespace(), "name": name, "uid": object.uid(),
        },
    })
}
