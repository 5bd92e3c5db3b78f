//! Which host objects are one tenant's.

use podferry_model::{Key, Names, Owner, Uid};
use serde_json::Value;

use crate::client::Entry;

pub struct Identity {
    pub name: String,
    /// The UID of the tenant's `kube-system`.
    pub cluster_uid: Uid,
    pub names: Names,
}

impl Identity {
    pub fn new(names: Names, cluster_uid: Uid) -> Self {
        Self { name: names.tenant.clone(), cluster_uid, names }
    }

    pub fn host_namespace(&self) -> &str {
        &self.names.host_namespace
    }

    /// The markers for the copy of a tenant object.
    pub fn copy_owner(&self, key: Key, uid: Option<Uid>) -> Owner {
        Owner { tenant: self.name.clone(), cluster: Some(self.cluster_uid.clone()), key, uid, is_companion: false }
    }

    /// The markers for a host object that serves a tenant object.
    pub fn companion_owner(&self, key: Key, uid: Option<Uid>) -> Owner {
        Owner { is_companion: true, ..self.copy_owner(key, uid) }
    }

    /// What a host object's markers say, if they are this tenant's.
    pub fn owner_of<'a>(&self, entry: &'a Entry) -> Option<&'a Owner> {
        let is_same_cluster = |owner: &&Owner| owner.cluster.as_ref().is_none_or(|uid| *uid == self.cluster_uid);
        self.marked_by_name(entry).filter(is_same_cluster)
    }

    /// The same for markers with this tenant's name, whichever cluster bore that name when they were written.
    pub fn marked_by_name<'a>(&self, entry: &'a Entry) -> Option<&'a Owner> {
        let owner = entry.owner.as_ref().filter(|owner| owner.tenant == self.name)?;
        self.names.owns(owner, &entry.key, entry.has_place_marker).then_some(owner)
    }

    pub fn is_of_earlier_identity(&self, entry: &Entry) -> bool {
        self.marked_by_name(entry).is_some() && self.owner_of(entry).is_none()
    }

    /// Whether a host object is the copy that an earlier syncer made of `original`, and has no markers yet.
    pub fn inherits(&self, original: &Value, host: &Entry) -> bool {
        host.owner.is_none() && self.names.scheme.is_inherited(original, &host.value())
    }
}
