//! The two places that hold a tenant's keys.
//!
//! The copy on etcd's volume lives exactly as long as the data. The chart's Secret is where an admin reads and restores
//! them, and where the replicas share them, but Helm may empty or delete it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use podferry_engine::client::bare_host;
use podferry_model::{Json, Key, kind};
use serde_json::{Value, json};

use super::keys::{self, CROSS, Entries, PREVIOUS, SERVICE_RANGE};
use super::{Replica, rotation, write_file};

/// On the Secret, from the admin: make new keys at the next start.
const REPLACE: &str = "podferry.io/replace-keys";
/// On the Secret, for the chart: it is not the only place of the keys.
const COPIED: &str = "podferry.io/keys-on-volume";
/// Among the programs' files: this pod has obeyed [`REPLACE`].
const REPLACED: &str = "replaced";

pub struct Occasion {
    pub has_data: bool,
    /// The keys of a snapshot that is being restored.
    pub restored: Option<Entries>,
}

impl Replica {
    /// The keys to start with, once both places hold them.
    pub(super) async fn settle_keys(&self, Occasion { has_data, restored }: Occasion) -> Result<Entries> {
        let (secret, volume, now) = (self.read_keys().await?, self.options.storage.volume(), SystemTime::now());
        let (in_secret, on_volume) = (text_data(&secret), volume.keys()?);
        let sources: Vec<_> = restored.iter().chain([&in_secret, &on_volume]).collect();
        let is_replacing = asks_for_new(&secret) && restored.is_none();
        let chosen = if is_replacing { keys::replace(&sources, now) } else { keys::choose(&sources, has_data, now) };
        let mut entries = chosen.map_err(|error| self.explain(error))?;

        let stored_range = sources.iter().find_map(|source| source.get(SERVICE_RANGE));
        let range = match self.options.service_range.as_ref().or(stored_range) {
            Some(range) => range.clone(),
            None => self.detect_range().await?,
        };
        entries.insert(SERVICE_RANGE.to_owned(), range);

        volume.write_keys(&entries)?;
        if is_replacing {
            write_file(&self.options.pki_dir, REPLACED, "")?;
            tracing::warn!("replaced the tenant's keys, as {REPLACE} asked; earlier kubeconfigs and tokens are void");
        }
        self.write_keys(&secret, &entries, asks_for_new(&secret)).await?;
        Ok(entries)
    }

    /// The keys to go on with. An emptied Secret is filled again, and one that holds other keys, which an admin has put
    /// there for the next start, is left alone.
    pub(super) async fn follow_keys(&self, own: &Entries) -> Result<Entries> {
        let secret = self.read_keys().await?;
        let stored = text_data(&secret);
        let entries = rotation::follow(own, &stored);
        if stored.iter().all(|(name, text)| entries.get(name).is_none_or(|own| own == text)) {
            self.write_keys(&secret, &entries, false).await?;
        }
        Ok(entries)
    }

    pub(super) async fn is_replacing_keys(&self) -> Result<bool> {
        Ok(asks_for_new(&self.read_keys().await?))
    }

    pub(super) fn has_replaced_keys(&self) -> bool {
        self.options.pki_dir.join(REPLACED).exists()
    }

    fn keys_secret(&self) -> Key {
        self.chart_object(&kind::SECRET, "keys")
    }

    async fn read_keys(&self) -> Result<Value> {
        let key = self.keys_secret();
        self.host.get(&key).await?.with_context(|| format!("the chart's {key} is missing; apply the chart again"))
    }

    async fn write_keys(&self, secret: &Value, entries: &Entries, ends_request: bool) -> Result<()> {
        let held = text_data(secret);
        let is_current = |name: &str| held.get(name) == entries.get(name);
        let names = entries.keys().map(String::as_str).chain([CROSS, PREVIOUS]);
        if names.into_iter().all(is_current) && secret.annotation(COPIED).is_some() && !ends_request {
            return Ok(());
        }
        let mut patch = replacement(entries);
        patch.set(&["metadata", "annotations", COPIED], "true");
        if ends_request {
            patch.set(&["metadata", "annotations", REPLACE], Value::Null);
        }
        // Only onto what was read, so that keys which an admin has just restored are not overwritten.
        Ok(self.host.patch_unchanged(&kind::SECRET, secret, patch).await.map(drop)?)
    }

    async fn detect_range(&self) -> Result<String> {
        let namespace = self.host.default_namespace();
        let mut ranges = self.host.open_service_ranges(namespace).await?;
        // Of several ranges the host names any, and its own Service is in the first.
        if let Some(own) = self.host.url().host().and_then(|host| bare_host(host).parse().ok()) {
            ranges.splice(..0, self.host.service_range_around(namespace, own).await?);
        }
        // The flag takes one of each family. The syncer adds the others as they are needed.
        let mut families = BTreeSet::new();
        ranges.retain(|range| families.insert(range.addr().is_ipv4()));
        ensure!(!ranges.is_empty(), "the host does not tell its Service range; set controlPlane.serviceCIDR");
        Ok(ranges.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }

    fn explain(&self, error: keys::Error) -> anyhow::Error {
        let Key { namespace, name, .. } = &self.keys_secret();
        match error {
            keys::Error::Lost(_) => anyhow!(
                "{error}, so it does not start. \
                 To take the keys from a backup: podferry restore RELEASE -n {namespace} BACKUP --keys-only; \
                 or to replace them, which voids every kubeconfig and token and loses the tenant's Secrets: \
                 kubectl -n {namespace} annotate secret {name} {REPLACE}=true, then delete this pod"
            ),
            _ => anyhow::Error::from(error).context(self.keys_secret().to_string()),
        }
    }
}

fn asks_for_new(secret: &Value) -> bool {
    secret.annotation(REPLACE) == Some("true")
}

/// The merge patch that makes these the Secret's keys.
pub fn replacement(entries: &Entries) -> Value {
    json!({"data": {CROSS: null, PREVIOUS: null}, "stringData": entries})
}

pub fn text_data(secret: &Value) -> Entries {
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.text()).ok()?).ok();
    secret["data"].fields().filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect()
}
