//! Turns a change in either cluster into the tenant objects that need a look.

use std::sync::Arc;

use super::{Lane, Tenant};
use crate::cluster::{Change, Entry};
use crate::model::{Key, Kind, Side, kind};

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
