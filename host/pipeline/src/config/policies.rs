//! The entries of `policies:`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use podferry_guard::{Allow, listed};
use podferry_model::{Kind, Selector};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyEntry {
    /// `builtin:NAME`, a `.wasm` file, a directory of them, `configmap://NAME/KEY` or `oci://REGISTRY/NAME:TAG`.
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
    #[serde(default)]
    pub mode: Mode,
    /// A tenant's entry cannot drop or change it.
    #[serde(default)]
    #[expect(dead_code, reason = "lists are merged before they are typed")]
    required: bool,
    /// Limits the policy to some objects or tenants.
    #[serde(default, rename = "match")]
    pub scope: Match,
    /// For `oci://`: a cosign public key, as a file, that must have signed the policy.
    #[serde(default)]
    pub public_key: Option<PathBuf>,
}

impl PolicyEntry {
    pub const DEFAULTS: &str = "builtin:defaults";

    pub fn of(source: &str) -> Self {
        Self { source: source.to_owned(), ..Self::default() }
    }

    /// How an error names the entry at this place in the list.
    pub fn describe(&self, index: usize) -> String {
        format!("policies[{index}] ({})", self.source)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// What the policy does takes effect.
    #[default]
    Enforce,
    /// What the policy would do is only reported.
    Shadow,
}

/// Every key that is given must match. In names, a trailing `*` matches any ending.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    /// Such as `v1/Pod`. For a policy of every kind, naming one here makes podferry sync it.
    pub kinds: Option<Vec<Kind>>,
    /// Namespaces of the tenant.
    namespaces: Option<Vec<String>>,
    /// A selector for the object's labels, which its tenant chooses.
    labels: Selector,
    /// Names of tenants.
    tenants: Option<Vec<String>>,
    /// A selector for the admin's labels for the tenant.
    tenant_labels: Selector,
}

impl Match {
    pub fn has_tenant(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.tenants.as_ref().is_none_or(|names| listed(names, name)) && self.tenant_labels.matches(&json!(labels))
    }

    pub fn has_kind(&self, kind: &Kind) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(kind))
    }

    pub fn has_object(&self, kind: &Kind, namespace: Option<&str>, labels: &Value) -> bool {
        self.has_kind(kind)
            && self.namespaces.as_ref().is_none_or(|names| namespace.is_some_and(|name| listed(names, name)))
            && self.labels.matches(labels)
    }

    /// What decides which objects match, for a digest.
    pub fn identity(&self) -> Value {
        json!([self.kinds, self.namespaces, self.labels])
    }
}
