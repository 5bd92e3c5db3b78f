//! The identity of an object, apart from its name.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::Json;

/// Tells an object from every forerunner and successor of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uid(Arc<str>);

impl Uid {
    /// Of an object that an API server has stored, and so has given one.
    pub fn of(object: &Value) -> Self {
        object.uid().into()
    }

    /// From a marker or a reference, where empty text stands for none.
    pub fn read(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| text.into())
    }

    /// The reverse of [`read`](Self::read), for markers and the digests in names.
    pub fn text_or_empty(uid: Option<&Self>) -> &str {
        uid.map_or("", Self::as_str)
    }

    pub fn is_of(&self, object: &Value) -> bool {
        self.as_str() == object.uid()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}
