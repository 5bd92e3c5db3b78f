//! Creates, updates and removes host objects other than pods. Nothing here touches one without this tenant's markers.

use std::sync::Arc;

use podferry_model::patch::{Drift, compact_shape, three_way};
use podferry_model::{Applied, Json, Key, Kind, Side, kind, markers};
use serde_json::{Value, json};

use super::needs::taken;
use super::{Failure, Tenant};
use crate::client::{Deletion, Entry, Patch, Tag};

/// Parts that no host controller has a say in: whatever else the host has there is removed.
/// They stay out of the `applied` marker, which therefore holds no trace of a Secret's values.
static EXACT: &[(&Kind, &[&str])] = &[
    (&kind::CONFIG_MAP, &["data"]),
    (&kind::CONFIG_MAP, &["binaryData"]),
    (&kind::SECRET, &["data"]),
    (&kind::SECRET, &["stringData"]),
    (&kind::SERVICE, &["spec", "selector"]),
    (&kind::NETWORK_POLICY, &["spec"]),
    (&kind::DISRUPTION_BUDGET, &["spec"]),
];

/// Kinds with immutable fields, and with no state that a new object would lack.
static REPLACEABLE: &[&Kind] = &[&kind::CONFIG_MAP, &kind::SECRET, &kind::PRIORITY_CLASS, &kind::ENDPOINT_SLICE];

fn exact_parts(kind: &Kind) -> impl Iterator<Item = &'static [&'static str]> {
    EXACT.iter().filter(move |(listed, _)| *listed == kind).map(|(_, path)| *path)
}

fn with_marker(kind: &Kind, desired: &Value, needs: Vec<(Kind, String)>) -> Value {
    let mut tracked = desired.clone();
    let identity: [&[&str]; 4] = [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    for path in exact_parts(kind).chain(identity) {
        tracked.unset(path);
    }
    let mut marked = desired.clone();
    Applied { sent: compact_shape(&tracked), needs, ..Applied::default() }.write_to(&mut marked);
    marked
}

/// The patch that brings a host object in line with `marked`, if it is not.
fn update(kind: &Kind, marked: &Value, host: &Value) -> Option<Value> {
    let mut sent = Applied::read(host).sent;
    for path in exact_parts(kind) {
        // An API server drops an empty map, which is no reason to send it again.
        let held = path.iter().fold(host, |value, step| &value[step]);
        sent.set(path, if held.is_null() { json!({}) } else { held.clone() });
    }
    three_way(marked, &sent, host, Drift::Undo)
}

impl Tenant {
    /// Makes the host hold `desired`, which has its markers. Returns the host's object.
    pub async fn apply(&self, kind: &Kind, desired: &Value, needs: Vec<(Kind, String)>) -> Result<Value, Failure> {
        self.apply_over(self.cached(Side::Host, &Key::of(kind, desired)), kind, desired, needs).await
    }

    /// The same, for a caller that has decided on what it saw of the host: with nothing seen, it is a creation.
    pub async fn apply_over(
        &self,
        seen: Option<Arc<Entry>>,
        kind: &Kind,
        desired: &Value,
        needs: Vec<(Kind, String)>,
    ) -> Result<Value, Failure> {
        let (place, marked) = (Key::of(kind, desired), with_marker(kind, desired, needs));
        let Some(entry) = seen else {
            return self.create_on_host(kind, &marked).await;
        };
        let owner = self.owner_of(&entry).ok_or_else(|| Failure::Failed(taken(&place)))?;
        let host = self.host.cluster.load(&entry).await?.ok_or_else(Failure::stale)?;
        if host.uid() != entry.uid || host.is_terminating() {
            return Err(Failure::Waiting(format!("waiting for the earlier {} to leave the host", kind.name())));
        }
        if !owner.uid.is_empty() && desired.annotation(markers::UID) != Some(&owner.uid) {
            self.remove_orphan(&entry).await?;
            return self.create_on_host(kind, &marked).await;
        }

        let Some(patch) = update(kind, &marked, &host) else { return Ok(host) };
        match self.host.cluster.patch(&place, &entry.uid, "", Patch::Merge(patch)).await {
            Err(error)
                if error.is_invalid() && REPLACEABLE.contains(&kind) && error.to_string().contains("immutable") =>
            {
                self.remove(&entry).await?;
                self.create_on_host(kind, &marked).await
            }
            patched => Ok(patched?),
        }
    }

    /// If the name turns out to be in use, the object that has it is in the cache for the next try.
    pub async fn create_on_host(&self, kind: &Kind, object: &Value) -> Result<Value, Failure> {
        match self.host.cluster.create(kind, object).await {
            Err(error) if error.is_already_exists() => {
                let place = Key::of(kind, object);
                self.host.cluster.get(&place).await?;
                let is_foreign = self.cached(Side::Host, &place).is_some_and(|entry| self.owner_of(&entry).is_none());
                Err(if is_foreign { Failure::Failed(taken(&place)) } else { Failure::stale() })
            }
            created => Ok(created?),
        }
    }

    /// This tenant's copy of one of its objects, which may be that of a predecessor with the same name.
    pub fn copy_of(&self, key: &Key) -> Option<Arc<Entry>> {
        self.cached(Side::Host, &self.place_of(key))
            .filter(|entry| self.owner_of(entry).is_some_and(|owner| owner.key == *key))
    }

    /// Whether a host object is the copy that an earlier syncer made of `original`, and has no markers yet.
    pub fn inherits(&self, original: &Value, host: &Entry) -> bool {
        host.owner.is_none() && self.pipeline().names.scheme.is_inherited(original, &host.value())
    }

    /// Deletes a host object of this tenant, unless it has changed since it was looked at, or is a claim.
    pub async fn remove(&self, entry: &Entry) -> Result<(), Failure> {
        if entry.key.kind == kind::CLAIM {
            return Err(Failure::Failed(format!("{} is kept: its tenant was not seen deleting it", entry.key)));
        }
        if self.owner_of(entry).is_some() && !entry.value().is_terminating() {
            let deletion = Deletion { version: Some(entry.version), ..Deletion::of(&entry.uid) };
            self.host.cluster.delete(&entry.key, deletion).await?;
        }
        Ok(())
    }

    /// Deletes a host object whose tenant object seems to be gone, once the tenant's API server confirms it.
    pub async fn remove_orphan(&self, entry: &Entry) -> Result<(), Failure> {
        self.confirm_orphan(entry).await?;
        self.remove(entry).await
    }

    pub async fn confirm_orphan(&self, entry: &Entry) -> Result<(), Failure> {
        let owner = self.owner_of(entry).ok_or_else(Failure::stale)?;
        if self.cluster.uid_of(&owner.key).await?.is_some_and(|uid| uid == owner.uid) {
            return Err(Failure::stale());
        }
        // Another cluster behind the same address lacks every object, and has deleted none of them.
        let system = self.cluster.uid_of(&Key::global(&kind::NAMESPACE, "kube-system")).await?;
        if system.is_none_or(|uid| uid != self.id) {
            return Err(Failure::Failed("the tenant is no longer the cluster it was; nothing is deleted".to_owned()));
        }
        Ok(())
    }

    pub async fn apply_companions(&self, companions: &[(Key, Value)]) -> Result<(), Failure> {
        for (place, companion) in companions {
            if !self.syncs(&place.kind) {
                return Err(Failure::Failed(format!("a policy emitted a {}, and that kind is not synced", place.kind)));
            }
            self.apply(&place.kind, companion, Vec::new()).await?;
        }
        Ok(())
    }

    /// Removes what else the host has for a tenant object, but for `keep` and whatever is still named.
    /// `uid` is that of the tenant object, if there is one.
    pub async fn prune(&self, key: &Key, uid: Option<&str>, keep: impl Fn(&Key) -> bool) -> Result<(), Failure> {
        let (tag, copy) = (Tag::OwnedBy(&self.name, key), self.pipeline().names.copy(key));
        let owned: Vec<_> = self.copy_caches().flat_map(|cache| cache.find(&tag)).collect();
        for entry in owned.iter().filter(|entry| entry.key != copy && entry.key.kind != kind::CLAIM) {
            match self.owner_of(entry) {
                Some(_) if self.is_needed(&entry.key) => {}
                Some(owner) if Some(owner.uid.as_str()) != uid => self.remove_orphan(entry).await?,
                Some(owner) if owner.is_companion && !keep(&entry.key) => self.remove(entry).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Merge-patches a tenant object, unless it has changed since it was read.
    pub async fn patch_unchanged(&self, kind: &Kind, object: &Value, mut patch: Value) -> Result<Value, Failure> {
        patch.set(&["metadata", "resourceVersion"], json!(object["metadata"]["resourceVersion"]));
        Ok(self.cluster.patch(&Key::of(kind, object), object.uid(), "", Patch::Merge(patch)).await?)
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
