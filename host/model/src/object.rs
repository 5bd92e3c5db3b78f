//! Reading and changing JSON of any shape without panicking.

use std::fmt;

use jiff::Timestamp;
use podferry_sdk::internal::child;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Tenant,
    Host,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Tenant, Self::Host];
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tenant => "tenant",
            Self::Host => "host",
        })
    }
}

/// Names one object in one cluster. Above the client, that is the tenant unless a [`Side`] says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind that has no namespaces.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn global(kind: &Kind, name: &str) -> Self {
        Self::new(kind, "", name)
    }

    pub fn of(kind: &Kind, object: &Value) -> Self {
        Self::new(kind, object.namespace(), object.name())
    }

    /// Gives an object this type, namespace and name.
    pub fn write_to(&self, object: &mut Value) {
        object.set(&["apiVersion"], self.kind.api_version());
        object.set(&["kind"], self.kind.name());
        object.set(&["metadata", "name"], self.name.as_str());
        if self.namespace.is_empty() {
            object.unset(&["metadata", "namespace"]);
        } else {
            object.set(&["metadata", "namespace"], self.namespace.as_str());
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace, self.name)
    }
}

/// A place on the host. It does not dereference to a [`Key`], so neither can be given for the other by accident.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct HostKey(Key);

impl HostKey {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self(Key::new(kind, namespace, name))
    }

    pub fn global(kind: &Kind, name: &str) -> Self {
        Self(Key::global(kind, name))
    }

    /// Of an object that is on the host, or is meant for it.
    pub fn of(kind: &Kind, object: &Value) -> Self {
        Self(Key::of(kind, object))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// Empty for a kind that has no namespaces.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// For the client and the caches, which are the same for both clusters.
    pub fn as_key(&self) -> &Key {
        &self.0
    }
}

impl fmt::Display for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A time as Kubernetes writes it, in whole seconds.
pub fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Accessors under which a missing field, or one of another type, is empty.
///
/// They read the value itself, where those of [`podferry_sdk::Json`] take a path with dots and give `None` for empty text.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn items_mut(&mut self, pointer: &str) -> &mut [Value];
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The element of this list whose `field` has this value.
    fn find(&self, field: &str, value: &str) -> Option<&Value>;
    /// Sets a nested field, making objects of whatever is on the way.
    fn set(&mut self, path: &[&str], value: impl Into<Value>);
    fn unset(&mut self, path: &[&str]) -> Option<Value>;

    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    /// Resource versions of one kind are integers that only grow, which Kubernetes guarantees for comparison.
    fn version(&self) -> Option<u64>;
    /// For a pod: whether it has ended for good.
    fn is_finished(&self) -> bool;
    /// The name of the claim that Kubernetes makes for this volume of a pod, if the volume is ephemeral.
    fn ephemeral_claim(&self, volume: &Value) -> Option<String>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self, pointer: &str) -> &mut [Value] {
        self.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn find(&self, field: &str, value: &str) -> Option<&Value> {
        self.items().iter().find(|item| item[field] == value)
    }

    fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        *path.iter().copied().fold(self, child) = value.into();
    }

    fn unset(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self, |place, step| place.get_mut(step))?;
        Map::remove(parent.as_object_mut()?, *last)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        podferry_sdk::Json::label(self, key)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        podferry_sdk::Json::annotation(self, key)
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn version(&self) -> Option<u64> {
        self["metadata"]["resourceVersion"].text().parse().ok()
    }

    fn is_finished(&self) -> bool {
        matches!(self["status"]["phase"].text(), "Succeeded" | "Failed")
    }

    fn ephemeral_claim(&self, volume: &Value) -> Option<String> {
        volume["ephemeral"].is_object().then(|| format!("{}-{}", self.name(), volume["name"].text()))
    }
}
