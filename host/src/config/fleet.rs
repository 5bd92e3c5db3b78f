//! The key `fleet`, and the tenants that Secrets describe.

use std::fmt;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Json, Selector};

const ENTRY_KEY: &str = "tenant.yaml";

/// Where to find tenants: each Secret with these labels holds the kubeconfig of one.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FleetSettings {
    /// The host namespace of the Secrets; in a pod, by default that pod's.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// The key that holds the kubeconfig.
    pub key: String,
}

impl Default for FleetSettings {
    fn default() -> Self {
        Self {
            namespace: None,
            selector: Selector::equal("podferry.io/fleet", "default"),
            key: "kubeconfig".to_owned(),
        }
    }
}

/// What a Secret says about a tenant.
#[derive(Clone, PartialEq)]
pub struct TenantSecret {
    pub name: String,
    pub kubeconfig: String,
    /// As under `tenants`.
    pub(super) entry: Value,
}

impl TenantSecret {
    pub fn read(secret: &Value, settings: &FleetSettings) -> Result<Self> {
        let bytes = |key: &str| secret["data"][key].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let kubeconfig = bytes(&settings.key).with_context(|| format!("has no key {} (fleet.key)", settings.key))?;
        let kubeconfig = crate::manifests::decode(&kubeconfig).map_err(anyhow::Error::msg);
        let kubeconfig = kubeconfig.with_context(|| settings.key.clone())?;

        let mut entry = super::without_nulls(&super::parse(&bytes(ENTRY_KEY).unwrap_or_default()).context(ENTRY_KEY)?);
        ensure!(entry["kubeconfig"].is_null(), "{ENTRY_KEY}: kubeconfig: leave it out; the Secret holds it");
        let name = entry.get("name").cloned().unwrap_or_else(|| secret.name().into());
        for key in ["name", "hostNamespace"] {
            entry.set(&[key], entry.get(key).unwrap_or(&name).clone());
        }
        Ok(Self { name: secret.name().to_owned(), kubeconfig, entry })
    }
}

impl fmt::Debug for TenantSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TenantSecret").field(&self.name).finish_non_exhaustive()
    }
}
