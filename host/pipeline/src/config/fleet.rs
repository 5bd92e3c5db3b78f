//! The key `fleet`, and the tenants that Secrets describe.

use std::fmt;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use podferry_model::{Json, Selector};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const ENTRY_KEY: &str = "tenant.yaml";

/// Where to find tenants: each Secret with these labels holds the kubeconfig of one.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FleetSettings {
    /// The host namespace of the Secrets; in a pod, by default that pod's.
    pub namespace: Option<String>,
    /// The Secrets' labels, as for `kubectl --selector`; by default `podferry.io/fleet=default`.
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
#[derive(Clone)]
pub struct TenantSecret {
    pub name: String,
    pub kubeconfig: String,
    /// As under `tenants`.
    pub(super) entry: Value,
    /// The entry before it got its defaults.
    written: Value,
}

impl TenantSecret {
    /// The name of the tenant that a Secret describes, as far as a faulty one tells it.
    pub fn meant_for(secret: &Value) -> String {
        let entry = BASE64_STANDARD.decode(secret["data"][ENTRY_KEY].text()).unwrap_or_default();
        let entry = super::parse(&entry).unwrap_or_default();
        let name = entry["name"].as_str().filter(|name| super::check_label("", name).is_ok());
        name.unwrap_or(secret.name()).to_owned()
    }

    /// `earlier` is the content of this Secret that is in use.
    pub fn read(secret: &Value, settings: &FleetSettings, earlier: Option<&Self>) -> Result<Self> {
        let bytes = |key: &str| secret["data"][key].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let kubeconfig = bytes(&settings.key).with_context(|| format!("has no key {} (fleet.key)", settings.key))?;
        let kubeconfig = podferry_model::manifests::decode(&kubeconfig).map_err(anyhow::Error::msg);
        let kubeconfig = kubeconfig.with_context(|| settings.key.clone())?;

        let in_use = earlier.map_or(&Value::Null, |earlier| &earlier.written);
        let written = super::parse_replacement(&bytes(ENTRY_KEY).unwrap_or_default(), in_use).context(ENTRY_KEY)?;
        let mut entry = super::without_nulls(&written);
        ensure!(entry["kubeconfig"].is_null(), "{ENTRY_KEY}: kubeconfig: leave it out; the Secret holds it");
        let name = entry.get("name").cloned().unwrap_or_else(|| secret.name().into());
        for key in ["name", "hostNamespace"] {
            entry.set(&[key], entry.get(key).unwrap_or(&name).clone());
        }
        Ok(Self { name: secret.name().to_owned(), kubeconfig, entry, written })
    }
}

impl fmt::Debug for TenantSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TenantSecret").field(&self.name).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(entry: Option<&str>, earlier: Option<&TenantSecret>) -> Result<TenantSecret> {
        let data = json!({"kubeconfig": "", ENTRY_KEY: entry.map(|text| BASE64_STANDARD.encode(text))});
        TenantSecret::read(&json!({"metadata": {"name": "red"}, "data": data}), &FleetSettings::default(), earlier)
    }

    #[test]
    fn an_entry_that_goes_blank_or_missing_replaces_no_settings() {
        let strict = read(Some("guard: {podSecurity: restricted}"), None).unwrap();
        let plain = read(Some("{}"), Some(&strict)).unwrap();
        for blank in [None, Some(""), Some("# guard: {}\n"), Some("guard:\n")] {
            let error = format!("{:#}", read(blank, Some(&strict)).unwrap_err());
            assert_eq!(error, "tenant.yaml: it sets nothing; write {} for the defaults");
            assert_eq!(read(blank, None).unwrap().entry, plain.entry);
            assert_eq!(read(blank, Some(&plain)).unwrap().entry, plain.entry);
        }
    }
}
