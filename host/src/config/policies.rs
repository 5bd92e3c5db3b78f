//! The entries of `policies:`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::guard::Allow;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyEntry {
    /// `builtin:defaults`, `builtin:NAME`, or the path of a `.wasm` file.
    #[serde(rename = "use")]
    pub source: String,
    /// The policy's settings. For a bundle: each member's settings under its name.
    #[serde(default)]
    pub settings: Option<Map<String, Value>>,
    /// The members of a bundle to leave out.
    #[serde(default)]
    pub without: Option<Vec<String>>,
    /// Exceptions to the guard that hold only for what this policy writes.
    #[serde(default)]
    pub allow: Option<Allow>,
}

impl PolicyEntry {
    pub const DEFAULTS: &str = "builtin:defaults";

    pub fn defaults() -> Self {
        Self { source: Self::DEFAULTS.to_owned(), settings: None, without: None, allow: None }
    }
}
