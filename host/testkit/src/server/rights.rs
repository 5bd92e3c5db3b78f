//! What one client may do.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::text;
use crate::{Call, Status};

/// Everything, but for what has been forbidden.
#[derive(Clone, Default)]
pub struct Rights {
    forbidden: Arc<Mutex<Vec<String>>>,
}

impl Rights {
    /// Takes a pattern of [`Call::is`].
    pub fn forbid(&self, pattern: &str) {
        self.forbidden.lock().push(pattern.to_owned());
    }

    pub fn grant_all(&self) {
        self.forbidden.lock().clear();
    }

    pub(super) fn check(&self, call: &Call) -> Result<(), Status> {
        if self.forbidden.lock().iter().any(|pattern| call.is(pattern)) {
            return Err(Status::new(403, format!("{} is forbidden: the user cannot {} it", call.resource, call.verb)));
        }
        Ok(())
    }

    pub(super) fn review(&self, attributes: &Value) -> bool {
        let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
        let verb = verbs.into_iter().find(|verb| attributes["verb"] == *verb).unwrap_or_default();
        let [resource, subresource] = ["resource", "subresource"].map(|field| text(&attributes[field]).to_owned());
        self.check(&Call { verb, resource, subresource, ..Call::default() }).is_ok()
    }
}
