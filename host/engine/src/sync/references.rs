//! Copies on demand: what an object names reaches the host before the object does.
//!
//! Once an object is on the host, the host's cache knows what it names. This module covers the time before.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use podferry_guard as guard;
use podferry_model::{HostKey, Json, Key, Kind, Side, Uid, kind, markers};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::Need;
use serde_json::Value;

use super::memo::Memo;
use super::syncer::obstacle;
use super::{Events, Failure, Lane, Queue, Reader};
use crate::client::Entry;

/// Kubernetes' finalizer on a claim, which stays while a pod of the tenant uses the claim.
pub const IN_USE: &str = "kubernetes.io/pvc-protection";

#[derive(Clone)]
pub struct References {
    pub(super) reader: Reader,
    pub(super) queue: Arc<Queue>,
    pub(super) memo: Arc<Memo>,
    pub(super) events: Events,
    pub(super) pending: Arc<Pending>,
}

/// What the objects that are on their way to the host name.
#[derive(Default)]
pub(super) struct Pending(Mutex<Users>);

#[derive(Default)]
struct Users {
    needs: HashMap<Key, BTreeSet<Need>>,
    counts: HashMap<HostKey, usize>,
}

impl Pending {
    /// Replaces one user's needs, and returns those that nobody has any more.
    fn set(&self, user: &Key, needs: BTreeSet<Need>) -> Vec<Need> {
        let Users { needs: by_user, counts } = &mut *self.0.lock();
        needs.iter().for_each(|need| *counts.entry(need.host.clone()).or_default() += 1);
        let before = if needs.is_empty() { by_user.remove(user) } else { by_user.insert(user.clone(), needs) };
        let mut unneeded = Vec::new();
        for need in before.into_iter().flatten() {
            let count = counts.entry(need.host.clone()).or_insert(1);
            *count -= 1;
            if *count == 0 {
                counts.remove(&need.host);
                unneeded.push(need);
            }
        }
        unneeded
    }
}

impl References {
    /// Whether an object on the host, or on its way there, names this host object.
    pub fn is_needed(&self, host: &HostKey) -> bool {
        // In this order, because a user enters the cache before it stops being pending.
        self.pending.0.lock().counts.contains_key(host) || self.reader.is_named(host)
    }

    /// Has the objects that `desired` names copied, and fails as "waiting" until they are there.
    ///
    /// What the tenant lacks holds nothing up: the host waits for it, as a plain cluster would. Claims are the
    /// exception, since a claim's host name is not known before its copy is there, and may hold another's data.
    pub async fn provide(&self, user: &Value, desired: &Value, needs: &BTreeSet<Need>) -> Result<(), Failure> {
        let key = Key::of(&Kind::of(user).map_err(|error| Failure::Failed(error.to_string()))?, user);
        self.set_pending(&key, needs.clone());
        let mut outcome = Ok(());
        let is_new = || self.reader.copy_of(&key).is_none_or(|copy| !copy.is_for(&Uid::of(user)));
        for need in needs {
            let availability = self.availability(&key, need);
            if need.source.kind == kind::CLAIM
                && let Some(why) = is_new().then(|| self.claim_obstacle(&key, &need.source, &availability)).flatten()
            {
                outcome = Err(Failure::Waiting(format!("{} {why}", need.source)));
            }
            match availability {
                Availability::Ready => {}
                Availability::Missing(why) => {
                    let mut references = guard::references(key.kind.as_str(), desired).into_iter();
                    if references.any(|reference| reference.name == need.host.name() && !reference.optional) {
                        self.events.warn(user, "MissingReference", &format!("{} {why}", need.source)).await;
                    }
                }
                // A host controller has made it for this very user, which is about to import it.
                Availability::Taken if self.reader.imports(&key.kind).contains(need.host.kind()) => {}
                Availability::Taken => return Err(Failure::Failed(format!("{}: {}", need.source, taken(&need.host)))),
                Availability::Coming => {
                    // One that fails has its own timer.
                    if self.queue.failures(&need.source) == 0 {
                        self.queue.add(&need.source, Lane::Fresh);
                    }
                    if waits_for(&key.kind, need.host.kind()) {
                        let why = obstacle(&self.queue, &self.memo, &need.source)
                            .map(|why| format!(": {why}"))
                            .unwrap_or_default();
                        outcome = Err(Failure::Waiting(format!("waiting for {} to reach the host{why}", need.source)));
                    }
                }
            }
        }
        outcome
    }

    /// Why something that is not on the host yet cannot have this claim.
    fn claim_obstacle(&self, user: &Key, source: &Key, availability: &Availability) -> Option<&'static str> {
        let [user, claim] = [user, source].map(|key| self.reader.in_tenant(key).map(|entry| entry.value()));
        let is_protected = |claim: &Value| claim["metadata"]["finalizers"].items().iter().any(|name| name == IN_USE);
        match (availability, claim) {
            (_, Some(claim)) if user.is_some_and(|pod| is_ephemeral_of_another(&pod, &claim)) => {
                Some("was not made for this pod")
            }
            // While Kubernetes protects it, a pod that is on a node holds it, and so must be able to run.
            (_, Some(claim)) if claim.is_terminating() && !is_protected(&claim) => Some("is being deleted"),
            (Availability::Missing(why), _) if self.reader.is_configured(&kind::CLAIM) => Some(why),
            (Availability::Coming, _) => Some("has not reached the host"),
            _ => None,
        }
    }

    /// Ends what `provide` began: the user is on the host, or will not get there.
    pub fn release(&self, user: &Key) {
        self.set_pending(user, BTreeSet::new());
    }

    fn set_pending(&self, user: &Key, needs: BTreeSet<Need>) {
        for need in self.pending.set(user, needs) {
            if self.reader.syncs(need.host.kind()) && !self.reader.is_named(&need.host) {
                self.queue.add(&need.source, Lane::Bulk);
            }
        }
    }

    fn availability(&self, user: &Key, Need { host, source }: &Need) -> Availability {
        let kinds = || [host.kind(), &source.kind].into_iter().filter(|kind| **kind != kind::NAMESPACE);
        if !kinds().all(|kind| self.reader.expects(kind)) {
            return Availability::Missing("is of a kind that is not synced");
        }
        if !kinds().all(|kind| self.reader.syncs(kind)) {
            return Availability::Coming;
        }
        let original = self.reader.in_tenant(source);
        let look = || self.availability_of(source, original.as_deref(), self.reader.on_host(host).as_deref());
        if look() != Availability::Coming {
            return look();
        }
        self.memo.note_read(&(user.clone(), Hook::ToHost), Side::Host, host.as_key());
        look()
    }

    fn availability_of(&self, source: &Key, original: Option<&Entry>, copy: Option<&Entry>) -> Availability {
        let owner = copy.and_then(|copy| self.reader.identity.owner_of(copy));
        if owner.zip(original).is_some_and(|(owner, original)| owner.has_uid(&original.uid)) {
            return Availability::Ready;
        }
        let original = original.map(Entry::value);
        match (original, copy) {
            // A host controller made it for the tenant, under the very name that its copy would have.
            (Some(original), Some(copy)) if copy.owner.is_none() && markers::is_imported(&original) => {
                Availability::Ready
            }
            (Some(original), Some(copy)) if self.reader.identity.inherits(&original, copy) => Availability::Ready,
            (_, Some(_)) if owner.is_none() => Availability::Taken,
            (None, _) => Availability::Missing("was not found"),
            (Some(original), _) if !self.reader.pipeline().settings.sync.selects(&source.kind, &original) => {
                Availability::Missing("is not selected for syncing")
            }
            (Some(original), None) if source.kind == kind::CLAIM && original.is_terminating() => {
                Availability::Missing("is being deleted")
            }
            _ => Availability::Coming,
        }
    }
}

#[derive(PartialEq)]
enum Availability {
    Ready,
    Coming,
    Missing(&'static str),
    Taken,
}

/// Whether a claim has the name of a pod's ephemeral volume, and is not that pod's.
fn is_ephemeral_of_another(pod: &Value, claim: &Value) -> bool {
    let mut ephemeral = pod["spec"]["volumes"].items().iter().filter_map(|volume| pod.ephemeral_claim(volume));
    let owner = claim["metadata"]["ownerReferences"].find("uid", pod.uid());
    ephemeral.any(|name| name == claim.name()) && owner.is_none_or(|owner| owner["controller"] != true)
}

/// Pods wait for everything, and the others only for kinds that never wait, so waits cannot form a circle.
fn waits_for(user: &Kind, needed: &Kind) -> bool {
    let is_data = |kind: &Kind| [&kind::CONFIG_MAP, &kind::SECRET].contains(&kind);
    *needed != kind::POD && (*user == kind::POD || (is_data(needed) && !is_data(user)))
}

pub(super) fn taken(host: &HostKey) -> String {
    format!("the name {} is taken on the host by a {} that is not this tenant's", host.name(), host.kind().name())
}

/// The needs that only the `applied` marker can remember, because the guard does not find them in `desired`.
pub fn unseen_by_guard(kind: &Kind, desired: &Value, needs: &BTreeSet<Need>) -> Vec<(Kind, String)> {
    let seen = guard::references(kind.as_str(), desired);
    let is_seen =
        |host: &HostKey| seen.iter().any(|found| found.kind == host.kind().as_str() && found.name == host.name());
    needs
        .iter()
        .filter(|need| !is_seen(&need.host))
        .map(|need| (need.host.kind().clone(), need.host.name().to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ephemeral_volume_needs_a_claim_that_its_pod_controls() {
        let volumes = json!([{"name": "v", "ephemeral": {}}, {"name": "w", "persistentVolumeClaim": {}}]);
        let pod = json!({"metadata": {"name": "p", "uid": "u"}, "spec": {"volumes": volumes}});
        for (name, owner, is_anothers) in [
            ("p-v", json!({"uid": "u", "controller": true}), false),
            ("p-v", json!({"uid": "u"}), true),
            ("p-v", json!({"uid": "earlier", "controller": true}), true),
            ("p-w", json!({}), false),
        ] {
            let claim = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
            assert_eq!(is_ephemeral_of_another(&pod, &claim), is_anothers, "{claim}");
        }
    }
}
