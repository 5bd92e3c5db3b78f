//! One tenant's view of both clusters, and of the pipeline that is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RwLock};
use podferry_model::{HostKey, Key, Kind, Side, kind, markers};
use podferry_pipeline::translate::{Given, Pipeline};
use tokio::sync::Notify;

use super::routing::Router;
use super::{Derived, HostFacts, Identity};
use crate::client::{Cache, CacheState, Cluster, Entry, Listener, Scope, Tag};
use crate::environment::Environment;
use crate::nodes::{self, Census, HostNodes};

/// What a reload or a new right replaces.
pub struct Snapshot {
    pub pipeline: Arc<Pipeline>,
    /// The kinds that the pipeline copies.
    pub configured: BTreeSet<Kind>,
    /// Those of them that the host lets podferry write.
    pub kinds: Arc<BTreeSet<Kind>>,
    /// Grows with each replacement.
    pub generation: u64,
}

#[derive(Clone)]
pub struct Reader {
    pub identity: Arc<Identity>,
    pub tenant: Cluster,
    pub host: Cluster,
    shared: Arc<Shared>,
    pinned: Option<Arc<Snapshot>>,
}

struct Shared {
    latest: RwLock<Arc<Snapshot>>,
    replaced: Notify,
    host_facts: RwLock<HostFacts>,
    caches: RwLock<BTreeMap<(Side, Scope), Followed>>,
    router: OnceLock<Weak<Router>>,
    given: Mutex<Derived<Arc<Given>>>,
    host_nodes: Arc<HostNodes>,
}

struct Followed {
    cache: Arc<Cache>,
    _listener: Listener,
}

impl Snapshot {
    fn new(pipeline: Arc<Pipeline>, kinds: BTreeSet<Kind>, generation: u64) -> Arc<Self> {
        Arc::new(Self { configured: pipeline.kinds(), pipeline, kinds: kinds.into(), generation })
    }
}

impl Reader {
    pub(super) fn new(
        identity: Identity,
        tenant: Cluster,
        host: Cluster,
        host_nodes: Arc<HostNodes>,
        facts: HostFacts,
        pipeline: Arc<Pipeline>,
        kinds: BTreeSet<Kind>,
    ) -> Self {
        let latest = RwLock::new(Snapshot::new(pipeline, kinds, 0));
        let shared = Arc::new(Shared {
            latest,
            replaced: Notify::new(),
            host_facts: RwLock::new(facts),
            caches: RwLock::default(),
            router: OnceLock::new(),
            given: Mutex::default(),
            host_nodes,
        });
        Self { identity: identity.into(), tenant, host, shared, pinned: None }
    }

    pub(super) fn route_to(&self, router: &Arc<Router>) {
        self.shared.router.get_or_init(|| Arc::downgrade(router));
    }

    /// A reader whose snapshot stays as it is now.
    pub(super) fn pinned(&self) -> Self {
        Self { pinned: Some(self.snapshot()), ..self.clone() }
    }

    /// Returns the new generation.
    pub(super) fn replace_snapshot(&self, pipeline: Arc<Pipeline>, kinds: BTreeSet<Kind>) -> u64 {
        let mut latest = self.shared.latest.write();
        *latest = Snapshot::new(pipeline, kinds, latest.generation + 1);
        self.shared.replaced.notify_waiters();
        latest.generation
    }

    /// Ends at the first new snapshot after this call.
    pub fn replaced(&self) -> impl Future<Output = ()> {
        self.shared.replaced.notified()
    }

    pub(super) fn replace_host_facts(&self, facts: HostFacts) {
        *self.shared.host_facts.write() = facts;
    }

    pub fn host_facts(&self) -> HostFacts {
        self.shared.host_facts.read().clone()
    }

    /// What the tenant has added to its Nodes, and the host's do not have.
    pub fn given(&self) -> Arc<Given> {
        let own = self.cache(Side::Tenant, &kind::NODE);
        let given = self.shared.given.lock().of(&own.list(""), |nodes| nodes::changes::given(&nodes).into());
        if given.labels.iter().all(|key| markers::is_reserved(key)) {
            return given;
        }
        let census = self.host_nodes();
        let known = census.label_keys();
        // Where the host's nodes cannot be read, it is likely to have Kubernetes' own.
        let is_likely =
            |key: &str| ["kubernetes.io/", "node.kubernetes.io/", "topology."].iter().any(|it| key.starts_with(it));
        let mut given = Given::clone(&given);
        given
            .labels
            .retain(|key| markers::is_reserved(key) || !(known.contains(key) || known.is_empty() && is_likely(key)));
        given.into()
    }

    /// Empty where they may not be read.
    pub fn host_nodes(&self) -> Arc<Census> {
        self.shared.host_nodes.census(&self.cache(Side::Host, &kind::NODE))
    }

    pub fn env(&self) -> &Arc<Environment> {
        self.tenant.env()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.pinned.clone().unwrap_or_else(|| self.shared.latest.read().clone())
    }

    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.snapshot().pipeline.clone()
    }

    /// The kinds that are synced, or will be once both clusters have listed them.
    pub fn kinds(&self) -> Arc<BTreeSet<Kind>> {
        self.snapshot().kinds.clone()
    }

    /// Whether the config wants a kind synced, whatever the host allows.
    pub fn is_configured(&self, kind: &Kind) -> bool {
        self.snapshot().configured.contains(kind)
    }

    /// Whether a kind is switched on and has been listed on both sides.
    pub fn syncs(&self, kind: &Kind) -> bool {
        self.kinds().contains(kind) && Side::BOTH.iter().all(|side| self.cache(*side, kind).is_ready())
    }

    /// The same, or only a list is awaited. What depends on such a kind waits for it, and does not do without.
    pub fn expects(&self, kind: &Kind) -> bool {
        let is_unavailable = |side: &Side| matches!(self.cache(*side, kind).state(), CacheState::Unavailable(_));
        self.kinds().contains(kind) && !Side::BOTH.iter().any(is_unavailable)
    }

    /// The kinds that the chain may import for an object of `kind`.
    pub fn imports(&self, kind: &Kind) -> BTreeSet<Kind> {
        self.pipeline().chain.imports(kind)
    }

    /// All of the tenant's objects of a kind, or those in its namespace on the host.
    pub fn cache(&self, side: Side, kind: &Kind) -> Arc<Cache> {
        self.follow(side, self.scope(side, kind))
    }

    /// The same, with the values of Secrets and ConfigMaps.
    pub fn whole_cache(&self, side: Side, kind: &Kind) -> Arc<Cache> {
        self.follow(side, self.scope(side, kind).whole())
    }

    /// One of the tenant's objects, from the cache.
    pub fn in_tenant(&self, key: &Key) -> Option<Arc<Entry>> {
        self.cache(Side::Tenant, &key.kind).get(key)
    }

    /// Whatever is at this place, from the cache. It need not be this tenant's.
    pub fn on_host(&self, place: &HostKey) -> Option<Arc<Entry>> {
        self.cache(Side::Host, place.kind()).get(place.as_key())
    }

    /// Every cache that has been used so far.
    pub fn caches(&self) -> Vec<Arc<Cache>> {
        self.shared.caches.read().values().map(|followed| followed.cache.clone()).collect()
    }

    /// The host caches that hold this tenant's copies and companions.
    pub fn copy_caches(&self) -> Vec<Arc<Cache>> {
        self.kinds().iter().map(|kind| self.cache(Side::Host, kind)).collect()
    }

    /// Whether a marked object on the host names this host object.
    pub fn is_named(&self, host: &HostKey) -> bool {
        self.copy_caches().iter().any(|cache| cache.has(&Tag::Names(host.kind(), host.name())))
    }

    /// Whether the copy of an object in this tenant namespace could name others, and podferry cannot see that copy.
    pub fn has_unseen_users_in(&self, namespace: &str) -> bool {
        let snapshot = self.snapshot();
        snapshot.configured.iter().filter(|kind| kind.row().names_others).any(|kind| {
            let originals = self.cache(Side::Tenant, kind);
            let is_unseen = !snapshot.kinds.contains(kind) || !self.cache(Side::Host, kind).is_ready();
            is_unseen && (originals.state().is_pending() || !originals.list(namespace).is_empty())
        })
    }

    /// Whether passes are made over a kind. Namespaces have companions, volumes have data on the host, and claims
    /// have a finalizer to release even when they are not synced.
    pub(super) fn has_life_cycle(&self, kind: &Kind) -> bool {
        self.kinds().contains(kind) || ALWAYS_VISITED.contains(&kind)
    }

    fn scope(&self, side: Side, kind: &Kind) -> Scope {
        Scope::new(kind, if side == Side::Host { self.identity.host_namespace() } else { "" })
    }

    /// A cache whose changes reach this tenant's queue.
    fn follow(&self, side: Side, scope: Scope) -> Arc<Cache> {
        let id = (side, scope);
        if let Some(followed) = self.shared.caches.read().get(&id) {
            return followed.cache.clone();
        }
        let mut caches = self.shared.caches.write();
        let followed = caches.entry(id).or_insert_with_key(|(_, scope)| {
            let cache = if side == Side::Host { &self.host } else { &self.tenant }.cache(scope.clone());
            let router = self.shared.router.get().cloned().unwrap_or_default();
            let kind = scope.kind.clone();
            let listener = cache.listen(move |change| {
                if let Some(router) = router.upgrade() {
                    router.route(side, &kind, change);
                }
            });
            Followed { cache, _listener: listener }
        });
        followed.cache.clone()
    }
}

pub(super) static ALWAYS_VISITED: [&Kind; 3] = [&kind::NAMESPACE, &kind::CLAIM, &kind::VOLUME];
