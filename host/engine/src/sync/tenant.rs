//! One tenant: everything that its controllers work with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use ipnet::IpNet;
use parking_lot::{Mutex, RwLock};
use podferry_model::{Key, Kind, Owner, Side, kind};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::Pipeline;
use tokio::sync::Semaphore;

use super::events::Told;
use super::memo::Memo;
use super::needs::Pending;
use super::{InFlight, Queue};
use crate::client::{Cache, Cluster, Entry, Listener, Scope};
use crate::environment::Environment;

/// The host, as one tenant or the whole process uses it.
pub struct Host {
    pub cluster: Cluster,
    pub version: String,
    /// The host's Service, pod and node addresses, as far as podferry may read them.
    pub ranges: Arc<[IpNet]>,
    pub service_ranges: Vec<IpNet>,
    /// Turns at running policies, for all tenants. They are given in the order asked for.
    pub policy_turns: Arc<Semaphore>,
    pub in_flight: InFlight,
}

impl Host {
    /// With the tenant's own rate limit and metrics. Watches that only this view uses end with it.
    pub async fn view(&self, pipeline: &Pipeline) -> Arc<Self> {
        let cluster = self.cluster.view(&pipeline.names.tenant, Some(pipeline.settings.rate_limit));
        // Asked for each tenant, as it may take a right that podferry has only in the tenant's namespace.
        let service_ranges = cluster.service_ranges(&pipeline.names.host_namespace).await.unwrap_or_default();
        Arc::new(Self {
            cluster,
            version: self.version.clone(),
            ranges: self.ranges.iter().chain(&service_ranges).copied().collect(),
            service_ranges,
            policy_turns: self.policy_turns.clone(),
            in_flight: self.in_flight.for_another_tenant(),
        })
    }
}

pub struct Tenant {
    pub env: Arc<Environment>,
    pub name: String,
    /// The UID of the tenant's `kube-system`.
    pub id: String,
    pub host_namespace: String,
    pub cluster: Cluster,
    pub host: Arc<Host>,
    /// The tenant objects to sync.
    pub queue: Queue,
    pub memo: Memo,
    /// The last state of host pods that are gone, until their tenant pods have been told.
    pub departed: Mutex<HashMap<Key, Arc<Entry>>>,
    /// The tenant's pods up to this resource version were there when this process began to lead.
    pub inherited: AtomicU64,
    /// The kinds that are switched on and that the host lets podferry write.
    kinds: RwLock<Arc<BTreeSet<Kind>>>,
    /// Places in the line for `policy_turns`. They are few, so that a flood of admissions crowds nobody out.
    pub(super) policy_places: Arc<Semaphore>,
    pub(super) pending: Pending,
    pub(super) told: Told,
    pub(super) this: Weak<Self>,
    pipeline: RwLock<Arc<Pipeline>>,
    caches: RwLock<BTreeMap<(Side, Scope), Followed>>,
}

struct Followed {
    cache: Arc<Cache>,
    _listener: Listener,
}

impl Tenant {
    pub fn new(
        pipeline: Arc<Pipeline>,
        cluster: Cluster,
        id: String,
        host: Arc<Host>,
        kinds: BTreeSet<Kind>,
    ) -> Arc<Self> {
        let cores = cluster.env().cores();
        Arc::new_cyclic(|this| Self {
            env: cluster.env().clone(),
            name: pipeline.names.tenant.clone(),
            host_namespace: pipeline.names.host_namespace.clone(),
            id,
            cluster,
            host,
            queue: Queue::default(),
            memo: Memo::default(),
            departed: Mutex::default(),
            kinds: RwLock::new(kinds.into()),
            inherited: AtomicU64::new(u64::MAX),
            policy_places: Arc::new(Semaphore::new(cores)),
            pending: Pending::default(),
            told: Told::default(),
            this: this.clone(),
            pipeline: RwLock::new(pipeline),
            caches: RwLock::default(),
        })
    }

    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.pipeline.read().clone()
    }

    /// Waits for the caches that another pipeline would read or sync.
    pub async fn settle_caches_for(&self, pipeline: &Pipeline, kinds: &BTreeSet<Kind>) {
        for side in [Side::Tenant, Side::Host] {
            for kind in pipeline.chain.kinds(|manifest| manifest.reads(side)).union(kinds) {
                self.cache(side, kind).settled().await;
            }
        }
    }

    /// Translates with another pipeline from now on. A translation that is under way ends with the one it began with.
    pub fn replace_pipeline(&self, pipeline: Arc<Pipeline>, kinds: BTreeSet<Kind>) {
        *self.pipeline.write() = pipeline;
        *self.kinds.write() = kinds.into();
        self.memo.outdate_all();
        self.kinds().iter().chain([&kind::NAMESPACE]).for_each(|kind| self.revisit(kind));
    }

    /// The kinds that are synced, or will be once both clusters serve them.
    pub fn kinds(&self) -> Arc<BTreeSet<Kind>> {
        self.kinds.read().clone()
    }

    /// Whether a kind is switched on and has been listed on both sides.
    pub fn syncs(&self, kind: &Kind) -> bool {
        self.kinds().contains(kind)
            && self.cache(Side::Tenant, kind).is_ready()
            && self.cache(Side::Host, kind).is_ready()
    }

    /// The kinds that the chain may import for an object of `kind`.
    pub fn imports(&self, kind: &Kind) -> BTreeSet<Kind> {
        self.pipeline().chain.kinds(|policy| policy.imports.iter().filter(|_| policy.handles(Hook::ToTenant, kind)))
    }

    /// All of the tenant's objects of a kind, or those in its namespace on the host.
    pub fn cache(&self, side: Side, kind: &Kind) -> Arc<Cache> {
        self.follow(side, self.scope(side, kind))
    }

    pub fn cached(&self, side: Side, key: &Key) -> Option<Arc<Entry>> {
        self.cache(side, &key.kind).get(key)
    }

    pub(super) fn scope(&self, side: Side, kind: &Kind) -> Scope {
        Scope::new(kind, if side == Side::Host { &self.host_namespace } else { "" })
    }

    /// A cache whose changes reach this tenant's queue.
    pub(super) fn follow(&self, side: Side, scope: Scope) -> Arc<Cache> {
        let id = (side, scope);
        if let Some(followed) = self.caches.read().get(&id) {
            return followed.cache.clone();
        }
        let mut caches = self.caches.write();
        let followed = caches.entry(id).or_insert_with_key(|(_, scope)| {
            let cluster = if side == Side::Host { &self.host.cluster } else { &self.cluster };
            let (cache, this, kind) = (cluster.cache(scope.clone()), self.this.clone(), scope.kind.clone());
            let listener = cache.listen(move |change| {
                if let Some(tenant) = this.upgrade() {
                    tenant.route(side, &kind, change);
                }
            });
            Followed { cache, _listener: listener }
        });
        followed.cache.clone()
    }

    /// The host caches that hold this tenant's copies and companions.
    pub(super) fn copy_caches(&self) -> impl Iterator<Item = Arc<Cache>> {
        self.kinds().iter().map(|kind| self.cache(Side::Host, kind)).collect::<Vec<_>>().into_iter()
    }

    /// What a host object's markers say, if they are this tenant's.
    pub fn owner_of<'a>(&self, entry: &'a Entry) -> Option<&'a Owner> {
        self.marked_by_name(entry).filter(|owner| owner.cluster == self.id || owner.cluster.is_empty())
    }

    /// The same for markers with this tenant's name, whichever cluster bore that name when they were written.
    pub fn marked_by_name<'a>(&self, entry: &'a Entry) -> Option<&'a Owner> {
        let owner = entry.owner.as_ref().filter(|owner| owner.tenant == self.name)?;
        self.pipeline().names.owns(owner, &entry.key, entry.has_place_marker).then_some(owner)
    }

    pub fn is_of_earlier_identity(&self, entry: &Entry) -> bool {
        self.marked_by_name(entry).is_some() && self.owner_of(entry).is_none()
    }

    /// Why a tenant object did not get to the host when this process last tried.
    pub fn obstacle(&self, key: &Key) -> Option<String> {
        self.queue.last_failure(key).or_else(|| self.memo.why_skipped(&(key.clone(), Hook::ToHost)))
    }

    /// Frees what is held in memory for a tenant object that is gone.
    pub fn forget(&self, key: &Key) {
        self.memo.forget(&(key.clone(), Hook::ToHost));
        self.memo.forget(&(key.clone(), Hook::ToTenant));
        self.release_needs(key);
        self.told.forget(key);
        self.departed.lock().remove(key);
    }
}
