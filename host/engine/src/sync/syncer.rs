//! All the powers together, as a life cycle needs them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use podferry_model::{HostKey, Key, Kind, Outline, Side, Uid, kind};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{Halt, Pipeline, Translation};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::exclusion::Release;
use super::fights::Fights;
use super::memo::Memo;
use super::reader::ALWAYS_VISITED;
use super::routing::Router;
use super::{
    Events, Failure, HostFacts, HostWriter, Identity, InFlight, Queue, Reader, References, TranslationId, Translator,
};
use crate::client::{Entry, Tag, Writer};
use crate::nodes::HostNodes;
use crate::pods::NamespaceUid;

/// The host, and what all tenants of a process share beside it.
#[derive(Clone)]
pub struct Host {
    pub writer: Writer,
    /// The StatefulSet of a control plane that can sleep.
    pub control_plane: Option<Key>,
    nodes: Arc<HostNodes>,
    policy_permits: Arc<Semaphore>,
    in_flight: Arc<InFlight>,
}

impl Host {
    pub fn new(writer: Writer) -> Self {
        let policy_permits = Arc::new(Semaphore::new(writer.env().cores()));
        Self { writer, control_plane: None, policy_permits, nodes: Arc::default(), in_flight: Arc::default() }
    }
}

/// What the life cycle of pods knows beyond the caches.
pub struct PodHistory {
    /// The last state of host pods that are gone, until their tenant pods have been told.
    pub departed: Mutex<HashMap<Key, Arc<Entry>>>,
    /// The tenant's pods up to this resource version were there when this process began to lead.
    pub inherited: AtomicU64,
    /// The host object that tells when the tenant last woke or was restored.
    pub control_plane: Option<Key>,
    pub(crate) namespace_uid: NamespaceUid,
}

#[derive(Clone)]
pub struct Syncer {
    pub identity: Arc<Identity>,
    pub reader: Reader,
    pub translator: Translator,
    pub host: HostWriter,
    pub tenant: Writer,
    pub references: References,
    pub events: Events,
    /// The tenant objects to sync.
    pub queue: Arc<Queue>,
    pub pods: Arc<PodHistory>,
    pub(crate) memo: Arc<Memo>,
    pub(crate) fights: Arc<Fights>,
    pub(crate) in_flight: Arc<InFlight>,
    router: Arc<Router>,
}

/// Tells why a tenant object did not get to the host when this process last tried.
pub struct Obstacles {
    queue: Arc<Queue>,
    memo: Arc<Memo>,
}

impl Obstacles {
    pub fn of(&self, key: &Key) -> Option<String> {
        obstacle(&self.queue, &self.memo, key)
    }
}

pub(super) fn obstacle(queue: &Queue, memo: &Memo, key: &Key) -> Option<String> {
    queue.last_failure(key).or_else(|| memo.why_skipped(&(key.clone(), Hook::ToHost)))
}

impl Syncer {
    /// `kinds` are those that the host lets podferry write.
    pub(crate) fn new(
        identity: Identity,
        tenant: Writer,
        host: &Host,
        facts: HostFacts,
        pipeline: Arc<Pipeline>,
        kinds: BTreeSet<Kind>,
    ) -> Self {
        let writer = host.writer.shared_with(&identity.name, Some(pipeline.settings.rate_limit));
        let reader =
            Reader::new(identity, tenant.read_only(), writer.read_only(), host.nodes.clone(), facts, pipeline, kinds);
        let queue = Arc::new(Queue::traced(&reader.identity.name));
        let memo = Arc::<Memo>::default();
        let pods = Arc::new(PodHistory {
            departed: Mutex::default(),
            inherited: u64::MAX.into(),
            namespace_uid: NamespaceUid::default(),
            control_plane: host.control_plane.clone(),
        });
        let events = Events::new(tenant.clone());
        let router =
            Arc::new(Router { reader: reader.clone(), queue: queue.clone(), memo: memo.clone(), pods: pods.clone() });
        reader.route_to(&router);
        Self {
            identity: reader.identity.clone(),
            translator: Translator {
                reader: reader.clone(),
                memo: memo.clone(),
                exclusion: Arc::default(),
                process_permits: host.policy_permits.clone(),
                tenant_permits: Arc::new(Semaphore::new(reader.env().cores())),
            },
            host: HostWriter { reader: reader.clone(), writer },
            references: References {
                reader: reader.clone(),
                queue: queue.clone(),
                memo: memo.clone(),
                events: events.clone(),
                pending: Arc::default(),
            },
            fights: Arc::default(),
            in_flight: Arc::new(host.in_flight.for_another_tenant()),
            reader,
            tenant,
            events,
            queue,
            pods,
            memo,
            router,
        }
    }

    /// For one pass, which ends with the pipeline that it began with.
    pub(crate) fn pinned(&self) -> Self {
        let mut pinned = self.clone();
        pinned.reader = self.reader.pinned();
        for reader in [&mut pinned.translator.reader, &mut pinned.host.reader, &mut pinned.references.reader] {
            reader.clone_from(&pinned.reader);
        }
        pinned
    }

    pub fn obstacles(&self) -> Obstacles {
        Obstacles { queue: self.queue.clone(), memo: self.memo.clone() }
    }

    /// Translates with this pipeline from now on, and looks at everything again.
    pub(crate) fn replace_snapshot(&self, pipeline: Arc<Pipeline>, kinds: BTreeSet<Kind>) {
        self.memo.outdate_all(self.reader.replace_snapshot(pipeline, kinds));
        self.revisit_all();
    }

    /// For a new term: another leader may have acted since the last.
    pub(crate) fn forget_results(&self) {
        self.memo.outdate_all(self.reader.snapshot().generation);
    }

    /// Judges hand-written endpoints again if the host's ranges have changed.
    pub(crate) fn replace_host_facts(&self, facts: HostFacts) {
        let has_other_ranges = facts.ranges() != self.reader.host_facts().ranges();
        self.reader.replace_host_facts(facts);
        if has_other_ranges && self.reader.syncs(&kind::ENDPOINT_SLICE) {
            for slice in self.reader.cache(Side::Tenant, &kind::ENDPOINT_SLICE).list("") {
                self.memo.outdate(&(slice.key.clone(), Hook::ToHost));
            }
            self.router.revisit(&kind::ENDPOINT_SLICE);
        }
    }

    /// Queues every tenant object, and the owner of every host object.
    pub(crate) fn revisit_all(&self) {
        self.reader.kinds().iter().chain(ALWAYS_VISITED).for_each(|kind| self.router.revisit(kind));
    }

    /// The host's copy of an object. The policies' warnings become events on the object.
    pub async fn to_host(&self, key: &Key, object: &Arc<Value>) -> Translation {
        let translate = || {
            let (kind, input, id) = (key.kind.clone(), object.clone(), Some((key.clone(), Hook::ToHost)));
            self.translator.translate(id, move |pipeline, context| pipeline.to_host(&kind, &input, context))
        };
        let mut translation = translate().await;
        if translation.record.wants_exclusion {
            match self.translator.exclusion.acquire(&self.reader.host, key, self.reader.place_of(key)).await {
                Ok(()) => translation = translate().await,
                Err(failure) => translation.object = Err(Halt::Wait(failure.to_string())),
            }
        }
        self.pass_on_warnings(object, translation).await
    }

    /// To be held for each pass, in which [`to_host`](Self::to_host) may take the exclusion.
    pub(crate) fn release_after<'a>(&'a self, key: &'a Key) -> Release<'a> {
        self.translator.exclusion.release_after(key)
    }

    /// The tenant's object, given its copy.
    pub async fn to_tenant(&self, key: &Key, object: &Outline, copy: Outline) -> Translation {
        let kind = key.kind.clone();
        let input = object.clone();
        let id = Some((key.clone(), Hook::ToTenant));
        let translation =
            self.translator.translate(id, move |pipeline, context| pipeline.to_tenant(&kind, &input, copy, context));
        self.pass_on_warnings(object.without_containers(), translation.await).await
    }

    async fn pass_on_warnings(&self, object: &Value, translation: Translation) -> Translation {
        for warning in &translation.record.warnings {
            self.events.warn(object, "PolicyWarning", warning).await;
        }
        translation
    }

    /// A cached tenant object, whose next change queues the object of that translation again.
    pub fn read_in_tenant(&self, id: &TranslationId, key: &Key) -> Option<Arc<Entry>> {
        self.memo.note_read(id, Side::Tenant, key);
        self.reader.in_tenant(key)
    }

    /// The same for a host object.
    pub fn read_on_host(&self, id: &TranslationId, place: &HostKey) -> Option<Arc<Entry>> {
        self.memo.note_read(id, Side::Host, place.as_key());
        self.reader.on_host(place)
    }

    /// Removes what else the host has for a tenant object, but for `keep` and whatever is still named.
    /// `uid` is that of the tenant object, if there is one.
    pub async fn prune(&self, key: &Key, uid: Option<&Uid>, keep: impl Fn(&HostKey) -> bool) -> Result<(), Failure> {
        let tag = Tag::OwnedBy(&self.identity.name, key);
        let copy = self.reader.place_of(key);
        let owned: Vec<_> = self.reader.copy_caches().iter().flat_map(|cache| cache.find(&tag)).collect();
        for entry in owned.iter().filter(|entry| !entry.is_at(&copy) && entry.key.kind != kind::CLAIM) {
            let place = entry.place();
            match self.identity.owner_of(entry) {
                Some(_) if self.references.is_needed(&place) => {}
                Some(owner) if uid.is_none_or(|uid| !owner.has_uid(uid)) => self.host.remove_orphan(entry).await?,
                Some(owner) if owner.is_companion && !keep(&place) => self.host.remove(entry).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Frees what is held in memory for a tenant object that is gone.
    pub fn forget(&self, key: &Key) {
        self.memo.forget(&(key.clone(), Hook::ToHost));
        self.memo.forget(&(key.clone(), Hook::ToTenant));
        self.references.release(key);
        self.events.forget(key);
        self.fights.forget(key);
        self.pods.departed.lock().remove(key);
    }
}
