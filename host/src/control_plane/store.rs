//! The two places that hold a tenant's keys.
//!
//! The copy on etcd's volume lives exactly as long as the data. The chart's Secret is where an admin reads and restores
//! them, but Helm may empty or delete it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use podferry_engine::client::{Patch, Writer};
use podferry_model::{Json, Key, Uid};
use serde_json::{Value, json};

use super::keys::{self, Entries, SERVICE_RANGE};
use super::{Phase, write_file};

const COPY: &str = "keys.json";
/// etcd makes this folder at its first start.
const DATA: &str = "etcd/member";
/// On the Secret, from the admin: make new keys at the next start.
const REPLACE: &str = "podferry.io/replace-keys";
/// On the Secret, for the chart: it is not the only place of the keys.
const COPIED: &str = "podferry.io/keys-on-volume";

pub struct Store {
    pub secret: Key,
    pub volume: Option<PathBuf>,
}

impl Store {
    /// The keys, once both places hold them. `service_range` overrides detection.
    pub async fn settle(&self, host: &Writer, phase: Phase, service_range: Option<&str>) -> Result<Entries> {
        let secret = self.read_secret(host).await?;
        let in_secret = text_data(&secret);
        let on_volume = self.read_copy()?;
        let sources = match phase {
            Phase::Prepare => [&in_secret, &on_volume],
            // The API server runs with the copy. What an admin has since put in the Secret waits for the next start.
            Phase::Maintain => [&on_volume, &in_secret],
        };
        let is_replacing = phase == Phase::Prepare && secret.annotation(REPLACE) == Some("true");
        let chosen = match is_replacing {
            true => keys::choose(&[], false, SystemTime::now()),
            false => keys::choose(&sources, self.has_data()?, SystemTime::now()),
        };
        let mut entries = chosen.map_err(|error| self.explain(error))?;

        let stored_range = sources.iter().find_map(|source| source.get(SERVICE_RANGE)).map(String::as_str);
        let range = match service_range.or(stored_range) {
            Some(range) => range.to_owned(),
            None => self.detect_range(host).await?,
        };
        entries.insert(SERVICE_RANGE.to_owned(), range);

        if phase == Phase::Prepare {
            if let Some(volume) = &self.volume {
                write_file(volume, COPY, &json!(entries).to_string()).context("cannot copy the keys to the volume")?;
            }
            self.write_secret(host, &secret, &entries, is_replacing).await?;
        }
        if is_replacing {
            tracing::warn!("replaced the tenant's keys, as {REPLACE} asked; earlier kubeconfigs and tokens are void");
        }
        Ok(entries)
    }

    /// Fills the Secret again if it was emptied. One that holds other keys is being restored, and is left alone.
    pub async fn refill(&self, host: &Writer, entries: &Entries) -> Result<()> {
        let secret = self.read_secret(host).await?;
        if text_data(&secret).iter().all(|(name, text)| entries.get(name).is_none_or(|own| own == text)) {
            self.write_secret(host, &secret, entries, false).await?;
        }
        Ok(())
    }

    async fn read_secret(&self, host: &Writer) -> Result<Value> {
        host.get(&self.secret)
            .await?
            .with_context(|| format!("the chart's {} is missing; apply the chart again", self.secret))
    }

    async fn write_secret(&self, host: &Writer, secret: &Value, entries: &Entries, is_replacing: bool) -> Result<()> {
        let held = text_data(secret);
        let copied = self.volume.is_some().then_some("true");
        if entries.iter().all(|(name, text)| held.get(name) == Some(text)) && secret.annotation(COPIED) == copied {
            return Ok(());
        }
        // Only onto what was read, so that keys which an admin has just restored are not overwritten.
        let mut metadata =
            json!({"resourceVersion": secret["metadata"]["resourceVersion"], "annotations": {COPIED: copied}});
        if is_replacing {
            metadata.set(&["annotations", REPLACE], Value::Null);
        }
        let patch = Patch::Merge(json!({"metadata": metadata, "stringData": entries}));
        Ok(host.patch(&self.secret, &Uid::of(secret), None, patch).await.map(drop)?)
    }

    /// A copy that is damaged counts as none, so that the Secret can mend it.
    fn read_copy(&self) -> Result<Entries> {
        match self.volume.as_ref().map(|volume| fs::read(volume.join(COPY))).transpose() {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Entries::new()),
            Err(error) => Err(error).context("cannot read the keys on the volume"),
        }
    }

    fn has_data(&self) -> Result<bool> {
        let look = |volume: &Path| volume.join(DATA).try_exists().context("cannot look at etcd's data");
        self.volume.as_deref().map_or(Ok(false), look)
    }

    async fn detect_range(&self, host: &Writer) -> Result<String> {
        let ranges = host.service_ranges(&self.secret.namespace).await?;
        ensure!(!ranges.is_empty(), "the host does not tell its Service range; set controlPlane.serviceCIDR");
        Ok(ranges.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }

    fn explain(&self, error: keys::Error) -> anyhow::Error {
        let Key { namespace, name, .. } = &self.secret;
        match error {
            keys::Error::Lost(_) => anyhow!(
                "{error}, so it does not start. \
                 To restore the keys from a backup: tar -xzOf BACKUP keys.json | \
                 kubectl -n {namespace} patch secret {name} --type=merge --patch-file=/dev/stdin; \
                 or to replace them, which voids every kubeconfig and token: \
                 kubectl -n {namespace} annotate secret {name} {REPLACE}=true; then delete this pod"
            ),
            _ => anyhow::Error::from(error).context(self.secret.to_string()),
        }
    }
}

pub fn text_data(secret: &Value) -> Entries {
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.text()).ok()?).ok();
    secret["data"].fields().filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect()
}
