//! The objects and their history, as etcd keeps them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;

use super::resources::{Resource, not_served};
use crate::{Call, Status};

/// A namespace and a name, with a slash between.
pub(super) type Objects = BTreeMap<String, Arc<Value>>;

pub struct Store {
    name: String,
    pub(super) resources: Vec<Resource>,
    /// By resource.
    objects: BTreeMap<String, Objects>,
    /// Every change after `compacted`, one for each revision.
    history: Vec<Change>,
    compacted: usize,
    /// By resource, the revision of the last change that has been compacted away.
    forgotten: BTreeMap<String, usize>,
    pub(super) changed: Arc<Notify>,
}

pub struct Change {
    pub resource: String,
    /// A namespace and a name, with a slash between.
    pub key: String,
    pub before: Option<Arc<Value>>,
    /// For a deletion, the last state.
    pub after: Arc<Value>,
    pub is_deletion: bool,
}

impl Store {
    pub(super) fn new(name: &str) -> Self {
        let (objects, history, compacted, forgotten, changed) = Default::default();
        Self { name: name.to_owned(), resources: Resource::built_in(), objects, history, compacted, forgotten, changed }
    }

    /// The objects of a resource such as `pods`, in all namespaces.
    pub fn list(&self, resource: &str) -> impl Iterator<Item = &Value> {
        self.objects.get(resource).into_iter().flat_map(|objects| objects.values().map(Arc::as_ref))
    }

    pub(super) fn shared(&self, resource: &str) -> Vec<Arc<Value>> {
        self.objects.get(resource).into_iter().flat_map(|objects| objects.values().cloned()).collect()
    }

    pub(super) fn revision(&self) -> usize {
        self.compacted + self.history.len()
    }

    pub(super) fn new_uid(&self) -> String {
        format!("{}-{}", self.name, self.revision() + 1)
    }

    pub(super) fn resource(&self, call: &Call) -> Result<Resource, Status> {
        let is_it = |resource: &&Resource| resource.plural == call.resource && resource.api_version == call.api_version;
        self.resources.iter().find(is_it).cloned().ok_or_else(not_served)
    }

    pub(super) fn get(&self, call: &Call) -> Result<Arc<Value>, Status> {
        self.find(&call.resource, &call.namespace, &call.name)
    }

    pub(super) fn find(&self, resource: &str, namespace: &str, name: &str) -> Result<Arc<Value>, Status> {
        let found = self.objects.get(resource).and_then(|objects| objects.get(&format!("{namespace}/{name}")));
        found.cloned().ok_or_else(|| Status::new(404, format!("{resource} {name:?} not found")))
    }

    /// Stores or removes an object. Returns it with its new resource version.
    pub(super) fn commit(&mut self, call: &Call, mut object: Value, is_deletion: bool) -> Value {
        object["metadata"]["resourceVersion"] = (self.revision() + 1).to_string().into();
        let key = format!("{}/{}", call.namespace, super::text(&object["metadata"]["name"]));
        let (objects, after) = (self.objects.entry(call.resource.clone()).or_default(), Arc::new(object.clone()));
        let before = if is_deletion { objects.remove(&key) } else { objects.insert(key.clone(), after.clone()) };
        self.history.push(Change { resource: call.resource.clone(), key, before, after, is_deletion });
        self.changed.notify_waiters();
        object
    }

    pub(super) fn changes_after(&self, revision: usize) -> Result<&[Change], Status> {
        let start = revision.checked_sub(self.compacted).ok_or_else(|| Status::new(410, "too old resource version"))?;
        Ok(self.history.get(start..).unwrap_or_default())
    }

    /// Where a watch from `revision` begins. A server's watch cache serves any from which it has every change.
    pub(super) fn watch_start(&self, resource: &str, revision: usize) -> usize {
        let misses_none = self.forgotten.get(resource).is_none_or(|last| *last <= revision);
        if misses_none { revision.max(self.compacted) } else { revision }
    }

    /// The objects of a resource as they were at a revision.
    pub(super) fn snapshot(&self, resource: &str, revision: usize) -> Result<Objects, Status> {
        let mut objects = self.objects.get(resource).cloned().unwrap_or_default();
        for change in self.changes_after(revision)?.iter().rev().filter(|change| change.resource == resource) {
            match &change.before {
                Some(before) => objects.insert(change.key.clone(), before.clone()),
                None => objects.remove(&change.key),
            };
        }
        Ok(objects)
    }

    pub(super) fn rewind(&mut self, revision: usize) {
        for change in self.history.split_off(revision - self.compacted).into_iter().rev() {
            let objects = self.objects.entry(change.resource).or_default();
            match change.before {
                Some(before) => objects.insert(change.key, before),
                None => objects.remove(&change.key),
            };
        }
    }

    pub(super) fn compact(&mut self) {
        for change in self.history.drain(..) {
            self.compacted += 1;
            self.forgotten.insert(change.resource, self.compacted);
        }
    }
}
