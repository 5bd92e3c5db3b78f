//! Turns a change in either cluster into the tenant objects that need a look.

use std::sync::Arc;

use podferry_model::{HostKey, Json, Key, Kind, Owner, Side, kind, tokens};
use podferry_pipeline::policy::Hook;

use super::memo::Memo;
use super::{Lane, PROVIDER_FAILED, PodHistory, Queue, Reader, kubernetes_service};
use crate::client::{Change, Entry, Tag};

pub(super) struct Router {
    pub reader: Reader,
    pub queue: Arc<Queue>,
    pub memo: Arc<Memo>,
    pub pods: Arc<PodHistory>,
}

impl Router {
    pub(super) fn route(&self, side: Side, kind: &Kind, change: &Change) {
        match *change {
            Change::Listed => {
                self.wake(self.memo.all_changed(|read_side, read| read_side == side && read.kind == *kind));
                if self.reader.has_life_cycle(kind) {
                    self.revisit(kind);
                }
                // Copies that it may have named have been kept so far.
                if side == Side::Host && kind.row().names_others {
                    self.revisit_copies_on_demand();
                }
                // Its front on the host takes a slice too.
                if *kind == kind::ENDPOINT_SLICE {
                    self.queue.add(&kubernetes_service(), Lane::Fresh);
                }
                // Neither is judged without the other.
                if *kind == kind::VOLUME || *kind == kind::CLAIM {
                    self.revisit(if *kind == kind::CLAIM { &kind::VOLUME } else { &kind::CLAIM });
                }
            }
            Change::Object { old, new } => {
                let Some(entry) = new.or(old) else { return };
                if side == Side::Tenant && old.zip(new).is_some_and(|(old, new)| has_only_new_reason(old, new)) {
                    return;
                }
                if side == Side::Host {
                    self.route_host(old, new);
                } else if self.reader.has_life_cycle(kind) {
                    self.queue.add(&entry.key, Lane::Fresh);
                }
                let is_gone = old.is_some_and(|old| new.is_none_or(|new| new.uid != old.uid));
                if side == Side::Tenant && *kind == kind::CLAIM && is_gone {
                    let owner = self.reader.copy_of(&entry.key).and_then(|copy| copy.owner.clone());
                    owner.iter().for_each(|owner| self.wake_volumes_if_orphaned(owner));
                }
                self.wake(self.memo.object_changed(side, &entry.key));
            }
        }
    }

    fn route_host(&self, old: Option<&Arc<Entry>>, new: Option<&Arc<Entry>>) {
        for entry in old.into_iter().chain(new) {
            let Some(owner) = self.reader.identity.owner_of(entry) else { continue };
            // A list or a request may find another pod under its name already.
            if new.is_none_or(|new| new.uid != entry.uid) && entry.key.kind == kind::POD {
                self.pods.departed.lock().insert(owner.key.clone(), entry.clone());
            }
            // The owner itself is as it was, so only this gets a companion that was deleted or edited written again.
            if owner.is_companion && old.is_some() && !self.is_token_secret(owner, entry) {
                self.memo.outdate(&(owner.key.clone(), Hook::ToHost));
            }
            if self.reader.has_life_cycle(&owner.key.kind) {
                self.queue.add(&owner.key, Lane::Fresh);
            }
            self.wake_volumes_if_orphaned(owner);
            // A claim that has come, gone or changed hands changes the host name that its users get.
            if entry.key.kind == kind::CLAIM && old.map(|old| &old.owner) != new.map(|new| &new.owner) {
                self.wake(self.memo.object_changed(Side::Tenant, &owner.key));
            }
        }

        // A copy that has just lost its last user.
        let still_named = new.map(|new| &*new.names).unwrap_or_default();
        let Some((old, user)) = old.and_then(|old| Some((old, self.reader.identity.owner_of(old)?))) else { return };
        for (kind, name) in old.names.iter().filter(|named| !still_named.contains(named)) {
            let place = HostKey::new(kind, self.reader.identity.host_namespace(), name);
            if self.reader.kinds().contains(kind) && !self.reader.is_named(&place) {
                let copy = self.reader.on_host(&place);
                if let Some(owner) = copy.as_deref().and_then(|copy| self.reader.identity.owner_of(copy)) {
                    self.queue.add(&owner.key, Lane::Bulk);
                    self.wake_volumes_if_orphaned(owner);
                } else if *kind == kind::CLAIM {
                    // A deleted claim waits for its users even when its copy, which would say whose it is, has gone.
                    let claims = self.reader.cache(Side::Tenant, kind).list(&user.key.namespace);
                    let waiting = claims.iter().filter(|claim| self.reader.place_of(&claim.key) == place);
                    waiting.for_each(|claim| self.queue.add(&claim.key, Lane::Bulk));
                }
            }
        }
    }

    /// Once the tenant's claim is gone, its volume decides what becomes of the host's. That volume may have been freed.
    fn wake_volumes_if_orphaned(&self, owner: &Owner) {
        let key = &owner.key;
        if key.kind != kind::CLAIM || self.reader.in_tenant(key).is_some_and(|claim| owner.has_uid(&claim.uid)) {
            return;
        }
        let volumes = self.reader.cache(Side::Tenant, &kind::VOLUME);
        for tag in [Tag::ClaimedBy(&key.namespace, &key.name), Tag::Unclaimed] {
            volumes.find(&tag).iter().for_each(|volume| self.queue.add(&volume.key, Lane::Bulk));
        }
    }

    /// Its tokens are kept up without a translation.
    fn is_token_secret(&self, owner: &Owner, entry: &Entry) -> bool {
        owner.key.kind == kind::POD && entry.is_at(&tokens::secret_key(&self.reader.identity.names, owner))
    }

    fn wake(&self, readers: Vec<(Key, Lane)>) {
        readers.iter().for_each(|(key, lane)| self.queue.add(key, *lane));
    }

    /// Queues every tenant object of a kind, and the owner of every host object, orphans among them.
    pub fn revisit(&self, kind: &Kind) {
        for entry in self.reader.cache(Side::Tenant, kind).list("") {
            self.queue.add(&entry.key, Lane::Bulk);
        }
        self.revisit_copies(kind);
    }

    fn revisit_copies(&self, kind: &Kind) {
        if !self.reader.kinds().contains(kind) {
            return;
        }
        for copy in self.reader.cache(Side::Host, kind).list("") {
            if let Some(owner) =
                self.reader.identity.owner_of(&copy).filter(|owner| self.reader.has_life_cycle(&owner.key.kind))
            {
                self.queue.add(&owner.key, Lane::Bulk);
            }
        }
    }

    fn revisit_copies_on_demand(&self) {
        kind::rows().filter(|(_, row)| row.is_on_demand).for_each(|(kind, _)| self.revisit_copies(kind));
    }
}

/// Whether a pod has changed only by podferry's word on why it is not on the host. A try at once would skip the back-off.
fn has_only_new_reason(old: &Entry, new: &Entry) -> bool {
    if new.key.kind != kind::POD
        || !new.mentions(PROVIDER_FAILED)
        || new.outline().status()["reason"] != PROVIDER_FAILED
    {
        return false;
    }
    let [old, new] = [old, new].map(|pod| {
        let mut pod = pod.outline();
        for path in [["metadata", "resourceVersion"], ["status", "reason"], ["status", "message"]] {
            pod.without_containers_mut().unset(&path);
        }
        pod.to_text()
    });
    old == new
}
