//! Finds copies on the host. A bound claim cannot be renamed, so one whose data passes to another claim of the
//! tenant keeps its host name, and only its markers change.

use std::collections::BTreeSet;
use std::sync::Arc;

use podferry_model::{HostKey, Json, Key, Side, kind};
use podferry_pipeline::translate::volumes;
use serde_json::Value;

use super::Reader;
use crate::client::{Entry, Tag};

impl Reader {
    /// This tenant's copy of one of its objects, which may be that of a predecessor with the same name.
    pub fn copy_of(&self, key: &Key) -> Option<Arc<Entry>> {
        self.on_host(&self.place_of(key))
            .filter(|entry| self.identity.owner_of(entry).is_some_and(|owner| owner.key == *key))
    }

    /// Where the copy of a tenant object is, or would be made.
    pub fn place_of(&self, key: &Key) -> HostKey {
        if key.kind.known_resource().is_none() {
            return self.custom_copy(key).unwrap_or_else(|| self.pipeline().names.copy(key));
        }
        let usual = self.identity.names.copy(key);
        if key.kind != kind::CLAIM || !self.kinds().contains(&kind::CLAIM) {
            return usual;
        }
        let mut copies = self.copies_of_claim(key);
        if copies.len() > 1 {
            let claim = self.in_tenant(key);
            let is_own = |copy: &Entry| claim.as_ref().is_some_and(|claim| copy.is_for(&claim.uid));
            copies.sort_by_cached_key(|copy| (copy.value().is_terminating(), !is_own(copy), !copy.is_at(&usual)));
        }
        if let Some(copy) = copies.first() {
            return copy.place();
        }
        let is_for_another =
            |held: Arc<Entry>| self.identity.marked_by_name(&held).is_some_and(|owner| owner.key != *key);
        if !self.on_host(&usual).is_some_and(is_for_another) {
            return usual;
        }
        self.second_place_of(key)
    }

    /// Those of its forerunners too: a claim may have got its own while the cache did not show them yet.
    pub fn copies_of_claim(&self, key: &Key) -> Vec<Arc<Entry>> {
        let usual = self.identity.names.copy(key);
        let mut copies = self.cache(Side::Host, &kind::CLAIM).find(&Tag::OwnedBy(&self.identity.name, key));
        copies.retain(|copy| copy.is_at(&usual) || copy.has_place_marker);
        copies
    }

    /// Where the host has the copy of a custom object. It may have been made under another limit on its name's length.
    pub(super) fn custom_copy(&self, key: &Key) -> Option<HostKey> {
        if key.kind.known_resource().is_some() || !self.kinds().contains(&key.kind) {
            return None;
        }
        let copies = self.cache(Side::Host, &key.kind).find(&Tag::OwnedBy(&self.identity.name, key));
        copies.iter().find(|copy| self.identity.names.could_name_copy(key, &copy.key.name)).map(|copy| copy.place())
    }

    /// Where a claim's copy is as far as the cache knows, and both places at which it may have been made.
    pub fn places_of_claim(&self, key: &Key) -> BTreeSet<HostKey> {
        BTreeSet::from([self.place_of(key), self.identity.names.copy(key), self.second_place_of(key)])
    }

    /// For a claim whose usual host name holds other data.
    fn second_place_of(&self, key: &Key) -> HostKey {
        let uid = self.in_tenant(key).map(|claim| claim.uid.clone());
        self.identity.names.companion(key, uid.as_ref(), &kind::CLAIM, &key.namespace)
    }

    /// The host claim that keeps the data of a volume whose claim is gone. It may be of the tenant's earlier identity.
    pub fn kept_for(&self, volume: &Value) -> Option<Arc<Entry>> {
        // Any other volume is known by its name alone, and a namesake has nothing to do with that data.
        let is_its =
            |kept: &Entry| volumes::is_stand_in(volume) || kept.owner.as_ref().is_some_and(|owner| owner.is(volume));
        let kept =
            self.cache(Side::Host, &kind::CLAIM).find(&Tag::OwnedBy(&self.identity.name, &volumes::handle(volume)));
        kept.into_iter().find(|kept| is_its(kept) && kept.has_place_marker && !kept.value().is_terminating())
    }
}
