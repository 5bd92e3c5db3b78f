//! An object in a cache: compact JSON, with the few fields that are looked up beside it.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Scope;
use crate::guard;
use crate::model::{Json, Key, Kind, Side, kind};
use crate::translate::{Applied, Owner};

/// Something that objects can be found by.
#[derive(Hash)]
pub enum Tag<'a> {
    /// Host objects that exist for this object of this tenant.
    OwnedBy(&'a str, &'a Key),
    /// Marked host objects that name this host object.
    Names(&'a Kind, &'a str),
    /// Host pods of this tenant with this address.
    Address(&'a str, IpAddr),
    /// Host pods, whoever's, in this network or on the node with this address.
    Network(IpNet),
    /// Pods bound to this node.
    OnNode(&'a str),
    /// Tenant objects that were imported for the tenant object with this UID.
    ImportedFor(&'a str),
}

impl Tag<'_> {
    /// The usual size of a cluster's pod network, around a pod's address.
    pub fn network_around(address: IpAddr) -> Self {
        Self::Network(IpNet::new_assert(address, if address.is_ipv4() { 16 } else { 48 }).trunc())
    }

    /// Keyed at random, so that nobody can make two tags collide.
    pub(super) fn id(&self) -> u64 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        HASHER.hash_one(self)
    }
}

#[derive(Debug)]
pub struct Entry {
    pub key: Key,
    pub uid: String,
    /// The resource version.
    pub version: u64,
    /// Without `managedFields`.
    pub json: Arc<str>,
    /// A Secret whose values were left out.
    pub is_redacted: bool,
    /// On the host: what the markers say.
    pub owner: Option<Owner>,
    /// On the host: the host objects that this one names, if it is marked.
    pub names: Box<[(Kind, String)]>,
    pub(super) tags: Box<[u64]>,
}

impl Entry {
    pub(super) fn new(side: Side, scope: &Scope, mut object: Value) -> Self {
        let key = Key::of(&scope.kind, &object);
        // The items of a list come without their type.
        key.write_to(&mut object);
        object.unset(&["metadata", "managedFields"]);
        let is_redacted = scope.kind == kind::SECRET && !scope.with_secret_data;
        if is_redacted {
            redact(&mut object);
        }

        let owner = Owner::read(&key.kind, &object).filter(|_| side == Side::Host);
        let names = if owner.is_some() { named_by(&key.kind, &object) } else { Box::default() };
        let mut tags: Vec<u64> = names.iter().map(|(kind, name)| Tag::Names(kind, name).id()).collect();
        tags.extend(owner.iter().map(|owner| Tag::OwnedBy(&owner.tenant, &owner.key).id()));
        if key.kind == kind::POD {
            tags.push(Tag::OnNode(object["spec"]["nodeName"].text()).id());
            if side == Side::Host {
                let node = object["status"]["hostIP"].text().parse::<IpAddr>().map(|node| Tag::Network(node.into()));
                tags.extend(addresses(&object).map(Tag::network_around).chain(node).map(|tag| tag.id()));
            }
            if let Some(owner) = &owner {
                tags.extend(addresses(&object).map(|address| Tag::Address(&owner.tenant, address).id()));
            }
        }
        if let Some(importer) = object.annotation(crate::translate::markers::IMPORTED_FOR) {
            tags.push(Tag::ImportedFor(importer).id());
        }

        let (uid, version, json) = (object.uid().to_owned(), version(&object), object.to_string().into());
        Self { key, uid, version, json, is_redacted, owner, names, tags: tags.into() }
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

/// Resource versions of one kind are integers that only grow, which Kubernetes guarantees for comparison.
pub(super) fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}

fn redact(secret: &mut Value) {
    secret.unset(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
    for value in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        *value = json!("");
    }
}

fn named_by(kind: &Kind, object: &Value) -> Box<[(Kind, String)]> {
    let references = guard::references(kind.as_str(), object).into_iter();
    let mut names = Applied::read(object).needs;
    names.extend(references.filter_map(|reference| Some((Kind::parse(&reference.kind).ok()?, reference.name))));
    names.sort();
    names.dedup();
    names.into()
}

/// The addresses that are a pod's alone: not its node's, and not given back.
fn addresses(pod: &Value) -> impl Iterator<Item = IpAddr> {
    let holds = pod["spec"]["hostNetwork"] != true && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
    pod["status"]["podIPs"].items().iter().filter(move |_| holds).filter_map(|entry| entry["ip"].text().parse().ok())
}
