//! Creates, updates and removes host objects other than pods. Nothing here touches one without this tenant's markers.

use std::ops::Deref;
use std::sync::Arc;

use podferry_model::patch::{Drift, compact_shape, three_way};
use podferry_model::{Applied, HostKey, Json, Key, Kind, Uid, kind, markers};
use serde_json::{Value, json};

use super::references::taken;
use super::{Failure, Reader};
use crate::client::{Deletion, Entry, Patch, Writer};

/// Also a plain [`Writer`] for the host, for the life cycles that make their own requests.
#[derive(Clone)]
pub struct HostWriter {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
}

impl Deref for HostWriter {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

fn with_marker(kind: &Kind, desired: &Value, needs: Vec<(Kind, String)>) -> Value {
    let mut tracked = desired.clone();
    let identity: [&[&str]; 4] = [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    for path in kind.row().exact_parts.iter().copied().chain(identity) {
        tracked.unset(path);
    }
    let mut marked = desired.clone();
    Applied { sent: compact_shape(&tracked), needs, ..Applied::default() }.write_to(&mut marked);
    marked
}

/// The patch that brings a host object in line with `marked`, if it is not.
fn update(kind: &Kind, marked: &Value, host: &Value) -> Option<Value> {
    let mut sent = Applied::read(host).sent;
    for path in kind.row().exact_parts {
        // An API server drops an empty map, which is no reason to send it again.
        let held = path.iter().fold(host, |value, step| &value[step]);
        sent.set(path, if held.is_null() { json!({}) } else { held.clone() });
    }
    three_way(marked, &sent, host, Drift::Undo)
}

/// The patch that `desired` would cause, without the part for the marker.
pub fn pending_update(kind: &Kind, desired: &Value, host: &Value) -> Value {
    let mut patch = update(kind, &with_marker(kind, desired, Vec::new()), host).unwrap_or_else(|| json!({}));
    patch.unset(&["metadata", "annotations", markers::APPLIED]);
    patch
}

impl HostWriter {
    /// Makes the host hold `desired`, which has its markers. Returns the host's object.
    pub async fn apply(&self, kind: &Kind, desired: &Value, needs: Vec<(Kind, String)>) -> Result<Value, Failure> {
        self.apply_over(self.reader.on_host(&HostKey::of(kind, desired)), kind, desired, needs).await
    }

    /// The same, for a caller that has decided on what it saw of the host: with nothing seen, it is a creation.
    pub async fn apply_over(
        &self,
        seen: Option<Arc<Entry>>,
        kind: &Kind,
        desired: &Value,
        needs: Vec<(Kind, String)>,
    ) -> Result<Value, Failure> {
        let place = HostKey::of(kind, desired);
        let marked = with_marker(kind, desired, needs);
        let Some(entry) = seen else {
            return self.create_marked(kind, &marked).await;
        };
        let owner = self.reader.identity.owner_of(&entry).ok_or_else(|| Failure::Failed(taken(&place)))?;
        let host = self.writer.load(&entry).await?.ok_or_else(Failure::stale)?;
        if !entry.uid.is_of(&host) || host.is_terminating() {
            return Err(Failure::Waiting(format!("waiting for the earlier {} to leave the host", kind.name())));
        }
        if owner.uid.as_ref().is_some_and(|uid| desired.annotation(markers::UID) != Some(uid.as_str())) {
            self.remove_orphan(&entry).await?;
            return self.create_marked(kind, &marked).await;
        }

        let Some(patch) = update(kind, &marked, &host) else { return Ok(host) };
        match self.patch_as_seen(kind, &host, None, Patch::Merge(patch)).await {
            Err(Failure::Api(error)) if kind.row().is_replaceable && error.is_immutable() => {
                self.remove(&entry).await?;
                self.create_marked(kind, &marked).await
            }
            patched => patched,
        }
    }

    /// A patch leaves out what seems to be there already. So it must not land on a newer version, such as that of an
    /// earlier write whose answer was lost.
    pub async fn patch_as_seen(
        &self,
        kind: &Kind,
        seen: &Value,
        subresource: Option<&str>,
        mut patch: Patch,
    ) -> Result<Value, Failure> {
        let (key, Patch::Merge(body) | Patch::Strategic(body)) = (Key::of(kind, seen), &mut patch);
        body.set(&["metadata", "resourceVersion"], seen["metadata"]["resourceVersion"].clone());
        match self.writer.patch(&key, &Uid::of(seen), subresource, patch).await {
            Err(error) if error.is_conflict() => {
                let is_current = self.writer.get(&key).await?.is_some_and(|live| live.version() == seen.version());
                Err(if is_current { error.into() } else { Failure::stale() })
            }
            patched => Ok(patched?),
        }
    }

    /// If the name turns out to be in use, the object that has it is in the cache for the next try.
    pub async fn create_marked(&self, kind: &Kind, object: &Value) -> Result<Value, Failure> {
        match self.writer.create(kind, object).await {
            Err(error) if error.is_already_exists() => {
                let place = HostKey::of(kind, object);
                self.writer.get(place.as_key()).await?;
                let is_foreign =
                    self.reader.on_host(&place).is_some_and(|entry| self.reader.identity.owner_of(&entry).is_none());
                Err(if is_foreign { Failure::Failed(taken(&place)) } else { Failure::stale() })
            }
            created => Ok(created?),
        }
    }

    /// Deletes a host object of this tenant, unless it has changed since it was looked at, or is a claim.
    pub async fn remove(&self, entry: &Entry) -> Result<(), Failure> {
        if entry.key.kind == kind::CLAIM {
            return Err(Failure::Failed(format!("{} is kept: its tenant was not seen deleting it", entry.key)));
        }
        if self.reader.identity.owner_of(entry).is_some() && !entry.value().is_terminating() {
            let deletion = Deletion { version: Some(entry.version), ..Deletion::of(&entry.uid) };
            self.writer.delete(&entry.key, deletion).await?;
        }
        Ok(())
    }

    /// Deletes a host object whose tenant object seems to be gone, once the tenant's API server confirms it.
    pub async fn remove_orphan(&self, entry: &Entry) -> Result<(), Failure> {
        self.confirm_orphan(entry).await?;
        self.remove(entry).await
    }

    pub async fn confirm_orphan(&self, entry: &Entry) -> Result<(), Failure> {
        let owner = self.reader.identity.owner_of(entry).ok_or_else(Failure::stale)?;
        if self.reader.tenant.uid_of(&owner.key).await?.is_some_and(|uid| owner.has_uid(&uid)) {
            return Err(Failure::stale());
        }
        // Another cluster behind the same address lacks every object, and has deleted none of them.
        let system = self.reader.tenant.uid_of(&Key::global(&kind::NAMESPACE, "kube-system")).await?;
        if system.is_none_or(|uid| uid != self.reader.identity.cluster_uid) {
            return Err(Failure::Failed("the tenant is no longer the cluster it was; nothing is deleted".to_owned()));
        }
        Ok(())
    }

    pub async fn apply_companions(&self, companions: &[(HostKey, Value)]) -> Result<(), Failure> {
        for (place, companion) in companions {
            if !self.reader.syncs(place.kind()) {
                return Err(Failure::Failed(format!(
                    "a policy emitted a {}, and that kind is not synced",
                    place.kind()
                )));
            }
            self.apply(place.kind(), companion, Vec::new()).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(data: Value) -> Value {
        with_marker(&kind::SECRET, &json!({"metadata": {"name": "s", "labels": {"a": "1"}}, "data": data}), vec![])
    }

    #[test]
    fn a_copy_that_was_just_written_needs_no_update() {
        let marked = secret(json!({"k": "dg=="}));
        assert_eq!(update(&kind::SECRET, &marked, &marked), None);
    }

    #[test]
    fn empty_data_that_the_host_dropped_needs_no_update() {
        let marked = secret(json!({}));
        let mut host = marked.clone();
        host.unset(&["data"]);
        assert_eq!(update(&kind::SECRET, &marked, &host), None);
    }

    #[test]
    fn data_added_on_the_host_is_removed_and_a_label_is_not() {
        let marked = secret(json!({"k": "dg=="}));
        let mut host = marked.clone();
        host.set(&["data", "extra"], "dg==");
        host.set(&["metadata", "labels", "extra"], "1");
        assert_eq!(update(&kind::SECRET, &marked, &host), Some(json!({"data": {"extra": null}})));
    }

    #[test]
    fn the_marker_says_nothing_of_a_secrets_values() {
        let (one, other) = (secret(json!({"k": "YQ=="})), secret(json!({"k": "Yg=="})));
        assert_eq!(one.annotation(markers::APPLIED), other.annotation(markers::APPLIED));
    }
}
