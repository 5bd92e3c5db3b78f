//! What one client may do.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::resources::Resource;
use super::text;
use crate::{Call, Status};

const VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];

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
        if attributes["resource"] == "*" {
            return self.forbidden.lock().is_empty();
        }
        let verb = VERBS.into_iter().find(|verb| attributes["verb"] == *verb).unwrap_or_default();
        let [resource, subresource] = ["resource", "subresource"].map(|field| text(&attributes[field]).to_owned());
        self.check(&Call { verb, resource, subresource, ..Call::default() }).is_ok()
    }

    /// The status of a SelfSubjectRulesReview.
    pub(super) fn rules(&self, resources: &[Resource]) -> Value {
        let rule = |resource: &Resource| {
            let allows = |verb: &&str| self.review(&json!({"verb": verb, "resource": resource.plural}));
            let group = resource.api_version.rsplit_once('/').map_or("", |(group, _)| group);
            let verbs: Vec<_> = VERBS.into_iter().filter(allows).collect();
            json!({"apiGroups": [group], "resources": [resource.plural], "verbs": verbs})
        };
        let is_admin = self.forbidden.lock().is_empty();
        let rules = match is_admin {
            true => json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
            false => resources.iter().map(rule).collect(),
        };
        json!({"resourceRules": rules, "incomplete": false})
    }
}
