//! The ordered policies of one tenant, loaded from its config.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Manifest, Policy, Runtime, builtin};
use crate::config::PolicyEntry;
use crate::guard::Allow;
use crate::model::{Kind, digest};

/// A policy in its place in a chain.
pub struct Link {
    pub policy: Arc<Policy>,
    /// As JSON, accepted by the policy.
    pub settings: Arc<str>,
    pub allow: Option<Allow>,
}

pub struct Chain {
    pub links: Vec<Link>,
    /// Changes when a policy, its settings or the order does.
    pub digest: String,
}

impl Chain {
    pub fn load(runtime: &Runtime, entries: &[PolicyEntry], base_dir: &Path) -> Result<Self> {
        let mut links = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let loaded = load_entry(runtime, entry, base_dir);
            links.extend(loaded.with_context(|| format!("policies[{index}] ({})", entry.source))?);
        }
        let digest = digest(links.iter().flat_map(|link| [link.policy.digest.as_str(), &link.settings]));
        Ok(Self { links, digest })
    }

    /// The kinds that any manifest lists in one place.
    pub fn kinds<'a, I>(&'a self, pick: impl Fn(&'a Manifest) -> I) -> BTreeSet<Kind>
    where
        I: IntoIterator<Item = &'a Kind>,
    {
        self.links.iter().flat_map(|link| pick(&link.policy.manifest)).cloned().collect()
    }
}

fn load_entry(runtime: &Runtime, entry: &PolicyEntry, base_dir: &Path) -> Result<Vec<Link>> {
    let settings = Value::Object(entry.settings.clone().unwrap_or_default());
    let without = entry.without.as_deref().unwrap_or_default();
    if entry.source != PolicyEntry::DEFAULTS {
        ensure!(without.is_empty(), "without: only a bundle has members to leave out");
        return Ok(vec![link(runtime, &read(&entry.source, base_dir)?, &settings, entry)?]);
    }

    let configured = entry.settings.iter().flatten().map(|(name, _)| name);
    if let Some(stranger) = without.iter().chain(configured).find(|name| !builtin::DEFAULTS.contains(&name.as_str())) {
        bail!("has no member {stranger}; its members are {}", builtin::DEFAULTS.join(", "));
    }
    let members = builtin::DEFAULTS.iter().filter(|name| !without.iter().any(|left_out| left_out == *name));
    members.map(|&name| link(runtime, embedded(name)?, &settings[name], entry).context(name)).collect()
}

fn link(runtime: &Runtime, wasm: &[u8], settings: &Value, entry: &PolicyEntry) -> Result<Link> {
    let policy = runtime.load(wasm)?;
    let settings = if settings.is_null() { json!({}).to_string() } else { settings.to_string() };
    policy.check_settings(&settings).context("settings")?;
    Ok(Link { policy, settings: settings.into(), allow: entry.allow.clone() })
}

fn read(source: &str, base_dir: &Path) -> Result<Vec<u8>> {
    if let Some(name) = source.strip_prefix("builtin:") {
        return Ok(embedded(name)?.to_vec());
    }
    let path = base_dir.join(source);
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

fn embedded(name: &str) -> Result<&'static [u8]> {
    builtin::module(name)
        .with_context(|| format!("is not built in; these are: defaults, {}", builtin::names().join(", ")))
}
