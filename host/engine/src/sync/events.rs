//! podferry's own events on the tenant's objects.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::{Json, Key, digest, kind, timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Tenant;

/// Events expire after an hour, so what still holds is said again.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
/// For one object within that time, however its messages vary.
const MAX_EVENTS: usize = 25;

/// The events that were sent lately, by object.
#[derive(Default)]
pub(super) struct Told(Mutex<HashMap<Key, Vec<(String, Instant)>>>);

impl Told {
    fn is_due(&self, key: &Key, id: &str) -> bool {
        let mut told = self.0.lock();
        let recent = told.entry(key.clone()).or_default();
        recent.retain(|(_, at)| at.elapsed() < REPEAT_AFTER);
        let is_due = recent.len() < MAX_EVENTS && recent.iter().all(|(told, _)| told != id);
        if is_due {
            recent.push((id.to_owned(), Instant::now()));
        }
        is_due
    }

    pub(super) fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}

impl Tenant {
    /// Puts a warning on a tenant object and in the log, once. A restart repeats no event.
    pub async fn warn(&self, object: &Value, reason: &str, message: &str) {
        let Ok(kind) = podferry_model::Kind::of(object) else { return };
        let (key, id) = (Key::of(&kind, object), digest([object.uid(), reason, message]));
        if !self.told.is_due(&key, &id) {
            return;
        }
        tracing::warn!(uid = object.uid(), phase = object["status"]["phase"].as_str(), reason, "{message:?}");

        let now = timestamp(self.env.now());
        let mut event = Self::event_on(object, &id);
        let content = json!({
            "type": "Warning", "reason": reason, "message": message, "count": 1,
            "firstTimestamp": now, "lastTimestamp": now,
            "source": {"component": "podferry"}, "reportingComponent": "podferry",
        });
        json_patch::merge(&mut event, &content);
        match self.cluster.create(&kind::EVENT, &event).await {
            // A terminating namespace takes no more objects.
            Err(error) if !error.is_already_exists() && error.code() != Some(403) => {
                tracing::debug!("cannot record the event: {error}");
                self.told.forget(&key);
            }
            _ => {}
        }
    }

    /// The name and the subject of an event. The same `id` gives the same event.
    pub fn event_on(object: &Value, id: &str) -> Value {
        let name = object.name();
        let readable: String =
            name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(200).collect();
        let namespace = if object.namespace().is_empty() { "default" } else { object.namespace() };
        json!({
            "metadata": {"namespace": namespace, "name": format!("{}.{id}", readable.trim_matches('-').to_lowercase())},
            "involvedObject": {
                "apiVersion": object["apiVersion"], "kind": object["kind"],
                "namespace": object.namespace(), "name": name, "uid": object.uid(),
            },
        })
    }
}
