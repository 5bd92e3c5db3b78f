//! Turns a change in either cluster into the tenant objects that need a look.

use std::sync::Arc;

use podferry_model::{Json, Key, Kind, Owner, Side, kind, tokens};
use podferry_pipeline::policy::Hook;

use super::{Lane, PROVIDER_FAILED, Tenant};
use crate::client::{Change, Entry};

impl Tenant {
    pub(super) fn route(&self, side: Side, kind: &Kind, change: &Change) {
        match *change {
            Change::Listed => {
                self.wake(self.memo.all_changed(|read_side, read| read_side == side && read.kind == *kind));
                if self.has_controller(kind) {
                    self.revisit(kind);
                }
                // Neither is judged without the other.
                if *kind == kind::VOLUME || *kind == kind::CLAIM {
                    self.revisit(if *kind == kind::CLAIM { &kind::VOLUME } else { &kind::CLAIM });
                }
            }
            Change::Object { old, new } => {
                let Some(entry) = new.or(old) else { return };
                if side == Side::Tenant && old.zip(new).is_some_and(|(old, new)| is_only_told_why(old, new)) {
                    return;
                }
                if side == Side::Host {
                    self.route_host(old, new);
                } else if self.has_controller(kind) {
                    self.queue.add(&entry.key, Lane::Fresh);
                }
                self.wake(self.memo.object_changed(side, &entry.key));
            }
        }
    }

    /// Namespaces have companions, volumes have data on the host, and claims have a finalizer to release even when
    /// they are not synced.
    fn has_controller(&self, kind: &Kind) -> bool {
        self.kinds().contains(kind) || [&kind::NAMESPACE, &kind::VOLUME, &kind::CLAIM].contains(&kind)
    }

    fn route_host(&self, old: Option<&Arc<Entry>>, new: Option<&Arc<Entry>>) {
        for (entry, owner) in old.into_iter().chain(new).filter_map(|entry| Some((entry, self.owner_of(entry)?))) {
            if new.is_none() && entry.key.kind == kind::POD {
                self.departed.lock().insert(owner.key.clone(), entry.clone());
            }
            // The owner itself is as it was, so only this gets a companion that was deleted or edited written again.
            if owner.is_companion && old.is_some() && !self.is_token_secret(owner, entry) {
                self.memo.outdate(&(owner.key.clone(), Hook::ToHost));
            }
            if self.has_controller(&owner.key.kind) {
                self.queue.add(&owner.key, Lane::Fresh);
            }
            // A claim that has come, gone or changed hands changes the host name that its users get.
            if entry.key.kind == kind::CLAIM && old.map(|old| &old.owner) != new.map(|new| &new.owner) {
                self.wake(self.memo.object_changed(Side::Tenant, &owner.key));
            }
        }

        // A copy that has just lost its last user.
        let still_named = new.map(|new| &*new.names).unwrap_or_default();
        let named_before = old.filter(|old| self.owner_of(old).is_some()).map(|old| &*old.names).unwrap_or_default();
        for (kind, name) in named_before.iter().filter(|named| !still_named.contains(named)) {
            if self.kinds().contains(kind) && !self.is_named(kind, name) {
                let copy = self.cached(Side::Host, &Key::new(kind, &self.host_namespace, name));
                if let Some(owner) = copy.as_deref().and_then(|copy| self.owner_of(copy)) {
                    self.queue.add(&owner.key, Lane::Bulk);
                }
            }
        }
    }

    /// Its tokens are kept up without a translation.
    fn is_token_secret(&self, owner: &Owner, entry: &Entry) -> bool {
        owner.key.kind == kind::POD && entry.key == tokens::secret_key(&self.pipeline().names, owner)
    }

    fn wake(&self, readers: Vec<(Key, Lane)>) {
        readers.iter().for_each(|(key, lane)| self.queue.add(key, *lane));
    }

    /// Queues every tenant object of a kind, and the owner of every host object, orphans among them.
    pub fn revisit(&self, kind: &Kind) {
        for entry in self.cache(Side::Tenant, kind).list("") {
            self.queue.add(&entry.key, Lane::Bulk);
        }
        if self.kinds().contains(kind) {
            let copies = self.cache(Side::Host, kind).list("");
            let owners = copies.iter().filter_map(|copy| self.owner_of(copy));
            owners
                .filter(|owner| self.has_controller(&owner.key.kind))
                .for_each(|owner| self.queue.add(&owner.key, Lane::Bulk));
        }
    }
}

/// Whether a pod has changed only by podferry's word on why it is not on the host. A try at once would skip the back-off.
fn is_only_told_why(old: &Entry, new: &Entry) -> bool {
    if new.key.kind != kind::POD
        || !new.mentions(PROVIDER_FAILED)
        || new.outline()["status"]["reason"] != PROVIDER_FAILED
    {
        return false;
    }
    let [old, new] = [old, new].map(|pod| {
        let mut pod = pod.outline();
        for path in [["metadata", "resourceVersion"], ["status", "reason"], ["status", "message"]] {
            pod.unset(&path);
        }
        pod.to_text()
    });
    old == new
}
