//! Kinds of objects, written as an API version and a kind: `v1/Pod`, `apps/v1/Deployment`.

mod row;
mod table;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::row::{Resource, Row};
pub use self::table::*;
use super::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Kind(Cow<'static, str>);

/// Every kind that has a row, in the table's order.
pub fn rows() -> impl Iterator<Item = (&'static Kind, &'static Row)> {
    TABLE.iter().map(|(kind, row)| (*kind, row))
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a kind; write an API version and a kind, as in v1/Pod or apps/v1/Deployment")]
pub struct InvalidKind(String);

impl Kind {
    pub fn parse(text: &str) -> Result<Self, InvalidKind> {
        if let Some((known, ..)) = TABLE.iter().find(|(known, ..)| known.0 == text) {
            return Ok((*known).clone());
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
        };
        let parts: Vec<&str> = text.split('/').collect();
        let valid = matches!(parts.len(), 2 | 3)
            && parts.iter().all(|part| is_word(part))
            && parts
                .last()
                .is_some_and(|name| name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains('.'))
            && !TABLE.iter().any(|(known, ..)| known.0.eq_ignore_ascii_case(text));
        if valid { Ok(Self(text.to_owned().into())) } else { Err(InvalidKind(text.to_owned())) }
    }

    pub fn of(object: &Value) -> Result<Self, InvalidKind> {
        Self::parse(&format!("{}/{}", object["apiVersion"].text(), object["kind"].text()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn api_version(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(api_version, _)| api_version)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    /// The kind without its API version.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn row(&self) -> &'static Row {
        rows().find_map(|(known, row)| (known == self).then_some(row)).unwrap_or(&Row::CUSTOM)
    }

    /// None for a kind that only the API server's discovery knows.
    pub fn known_resource(&self) -> Option<Resource> {
        let (plural, namespaced) = self.row().resource?;
        Some(Resource { plural: plural.into(), namespaced })
    }
}

impl TryFrom<String> for Kind {
    type Error = InvalidKind;

    fn try_from(text: String) -> Result<Self, InvalidKind> {
        Self::parse(&text)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_splits_into_group_version_and_name() {
        let kind = Kind::parse("cert-manager.io/v1/Certificate").unwrap();
        assert_eq!((kind.group(), kind.version(), kind.name()), ("cert-manager.io", "v1", "Certificate"));
        assert_eq!((POD.group(), POD.api_version(), POD.name()), ("", "v1", "Pod"));
    }

    #[test]
    fn text_that_could_leave_its_url_path_is_no_kind() {
        for text in ["Pod", "v1/pod", "../v1/Pod", "v1/Pod?watch", "a/b/c/D", "/Pod", ""] {
            assert!(Kind::parse(text).is_err(), "{text}");
        }
    }
}
