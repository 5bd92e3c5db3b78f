//! Runs the pipeline against the live caches, off the async threads.

use std::net::IpAddr;
use std::sync::Arc;

use podferry_model::{HostKey, Json, Key, Kind, Names, Selector, Side, kind, markers};
use podferry_pipeline::translate::{
    ClusterReader, Given, Halt, NotReady, Pipeline, Record, Step, Translation, TranslationContext,
};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::exclusion::Exclusion;
use super::memo::Memo;
use super::{Reader, TranslationId, addresses};
use crate::client::{Cache, Entry, Tag};
use crate::fence;
use crate::objects::has_address;

#[derive(Clone)]
pub struct Translator {
    pub(super) reader: Reader,
    pub(super) memo: Arc<Memo>,
    pub(super) exclusion: Arc<Exclusion>,
    /// Permits to run policies, for all tenants. They are given in the order asked for.
    pub(super) process_permits: Arc<Semaphore>,
    /// This tenant's permits to wait for one of those. They are few, so that a flood of admissions crowds nobody out.
    pub(super) tenant_permits: Arc<Semaphore>,
}

impl Translator {
    /// Runs a part of the pipeline, and remembers nothing of it.
    pub async fn preview(
        &self,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> Translation + Send + 'static,
    ) -> Translation {
        self.translate(None, run).await
    }

    /// What the tenant is to see of a host object as `target`. `counterpart` is the tenant's object that it belongs to.
    #[allow(clippy::wrong_self_convention, reason = "it is the name of the hook")]
    pub async fn from_host(&self, target: &Key, source: Value, counterpart: Option<Value>) -> Result<Value, Halt> {
        self.arrive(None, target, source, counterpart).await
    }

    /// The same, with the reads added to those of a translation that has run.
    pub(crate) async fn arrive(
        &self,
        id: Option<&TranslationId>,
        target: &Key,
        source: Value,
        counterpart: Option<Value>,
    ) -> Result<Value, Halt> {
        let key = target.clone();
        let run = move |pipeline: &Pipeline, context: &TranslationContext| {
            pipeline.from_host(&key, &source, counterpart.as_ref(), context)
        };
        self.resume(id, target, run).await
    }

    /// Runs a `from-host` hook as part of another translation. Its remarks are for the admin, and go to the log.
    pub(crate) async fn resume(
        &self,
        id: Option<&TranslationId>,
        target: &Key,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> Translation + Send + 'static,
    ) -> Result<Value, Halt> {
        let Translation { object, record } = self.run(id.cloned(), false, run).await;
        for remark in record.steps.iter().filter_map(Step::shadow_report).chain(record.warnings) {
            tracing::info!(object = %target, "{remark:?}");
        }
        object
    }

    /// With an `id`, a change of anything that was read queues its object again.
    pub(super) async fn translate(
        &self,
        id: Option<TranslationId>,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> Translation + Send + 'static,
    ) -> Translation {
        self.run(id, true, run).await
    }

    async fn run(
        &self,
        id: Option<TranslationId>,
        is_new: bool,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> Translation + Send + 'static,
    ) -> Translation {
        let failed = |halt| Translation { object: Err(halt), record: Record::default() };
        let translation = self.compute(id, is_new, None, run).await.unwrap_or_else(failed);
        for step in &translation.record.steps {
            let (tenant, policy) = (&self.reader.identity.name, &step.manifest.name);
            self.reader.env().telemetry.policy_called(tenant, policy, step.hook.name(), &step.verdict(), step.time);
        }
        translation
    }

    /// Runs any part of any pipeline as if that were in use, and neither remembers nor counts it.
    pub async fn inspect<T: Send + 'static>(
        &self,
        pipeline: &Arc<Pipeline>,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> T + Send + 'static,
    ) -> Result<T, Halt> {
        self.compute(None, false, Some(pipeline.clone()), run).await
    }

    async fn compute<T: Send + 'static>(
        &self,
        id: Option<TranslationId>,
        is_new: bool,
        other: Option<Arc<Pipeline>>,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> T + Send + 'static,
    ) -> Result<T, Halt> {
        let tenant_permit = self.tenant_permits.clone().acquire_owned().await;
        let process_permit = self.process_permits.clone().acquire_owned().await;
        let reader = self.reader.pinned();
        if let Some(id) = id.as_ref().filter(|_| is_new) {
            self.memo.begin(id, reader.snapshot().generation);
        }
        // Without an `id`, nothing is written.
        let is_exclusive = id.as_ref().is_none_or(|(key, _)| self.exclusion.is_held_by(key));
        let view = View { reader, memo: self.memo.clone(), id, is_exclusive };
        let computed = self.reader.env().compute(move || {
            let _held = (tenant_permit, process_permit);
            let _span = tracing::trace_span!("chain").entered();
            let in_use = view.reader.snapshot();
            let pipeline = other.as_ref().unwrap_or(&in_use.pipeline);
            let mut context = context(view, pipeline);
            if let Some(other) = &other {
                let stays_off = |kind: &Kind| in_use.configured.contains(kind) && !context.synced.contains(kind);
                context.synced = other.kinds().into_iter().filter(|kind| !stays_off(kind)).collect();
            }
            run(pipeline, &context)
        });
        computed.await.map_err(|error| Halt::Fault(error.to_string()))
    }
}

/// The caches as one translation sees them.
struct View {
    reader: Reader,
    memo: Arc<Memo>,
    id: Option<TranslationId>,
    is_exclusive: bool,
}

impl View {
    fn note_read(&self, side: Side, read: &Key) {
        if let Some(id) = &self.id {
            self.memo.note_read(id, side, read);
        }
    }

    fn open(&self, side: Side, read: &Key) -> Result<Arc<Cache>, NotReady> {
        self.note_read(side, read);
        let cache = self.reader.whole_cache(side, &read.kind);
        cache.check().map_err(NotReady)?;
        Ok(cache)
    }
}

impl ClusterReader for View {
    fn get(&self, side: Side, key: &Key) -> Result<Option<Arc<str>>, NotReady> {
        Ok(self.open(side, key)?.get(key).map(|entry| entry.text()))
    }

    fn select(&self, side: Side, kind: &Kind, namespace: &str, labels: &Selector) -> Result<Vec<Arc<str>>, NotReady> {
        let listed = self.open(side, &Key::new(kind, namespace, ""))?.list(namespace);
        let selected = listed.iter().filter(|entry| labels.is_empty() || labels.matches(&entry.labels()));
        Ok(selected.map(|entry| entry.text()).collect())
    }

    /// Without `open`, which would have the values of all Secrets cached.
    fn has(&self, side: Side, key: &Key) -> Option<bool> {
        self.reader.syncs(&key.kind).then(|| self.reader.cache(side, &key.kind).get(key).is_some())
    }

    fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    fn is_near_pods(&self, address: IpAddr) -> bool {
        let pods = self.open(Side::Host, &Key::global(&kind::POD, ""));
        pods.is_ok_and(|pods| pods.has(&Tag::network_around(address)) || pods.has(&Tag::Network(address.into())))
    }

    fn beyond_fence(&self, addresses: &[IpAddr]) -> Vec<IpAddr> {
        let policies = self.open(Side::Host, &Key::global(&kind::NETWORK_POLICY, ""));
        policies.map(|policies| fence::shut_out(&policies, &self.reader.identity.name, addresses)).unwrap_or_default()
    }

    fn place_of(&self, names: &Names, key: &Key) -> HostKey {
        if key.kind != kind::CLAIM {
            return self.reader.custom_copy(key).unwrap_or_else(|| names.copy(key));
        }
        self.note_read(Side::Tenant, key);
        self.reader.place_of(key)
    }

    fn given(&self) -> Arc<Given> {
        self.reader.given()
    }

    fn is_served_in_tenant(&self, key: &Key) -> bool {
        let is_claimed = |object: Arc<Entry>| {
            object.status_writers.as_ref().is_some_and(|it| it.has_given_address()) && has_address(&object.value())
        };
        let is_served = |copy: Value| has_address(&copy) || copy.annotation(markers::SERVED).is_some();
        self.reader.in_tenant(key).is_some_and(is_claimed)
            && !self.reader.copy_of(key).is_some_and(|copy| is_served(copy.value()))
    }

    fn keeps_data_of(&self, volume: &Value) -> bool {
        self.reader.kept_for(volume).is_some()
    }

    fn is_tenant_address(&self, address: IpAddr) -> bool {
        let pods = self.open(Side::Host, &Key::global(&kind::POD, ""));
        pods.is_ok_and(|pods| pods.has(&Tag::Address(&self.reader.identity.name, address)))
    }
}

/// Whether a NetworkPolicy of the host is the admin's, and is not one for the chart's own pods.
fn may_fence(policy: &Entry) -> bool {
    policy.owner.is_none()
        && policy.value()["spec"]["podSelector"]["matchLabels"][podferry_model::markers::COMPONENT].is_null()
}

fn context(view: View, pipeline: &Pipeline) -> TranslationContext {
    // Only a NetworkPolicy is worth translating again when the fence changes.
    if view.id.as_ref().is_some_and(|(key, _)| key.kind == kind::NETWORK_POLICY) {
        view.note_read(Side::Host, &Key::global(&kind::NETWORK_POLICY, ""));
    }
    let reader = &view.reader;
    let host_facts = reader.host_facts();
    let has_fence = || reader.cache(Side::Host, &kind::NETWORK_POLICY).list("").iter().any(|policy| may_fence(policy));
    TranslationContext {
        cluster_uid: reader.identity.cluster_uid.clone(),
        host_ranges: host_facts.ranges(),
        host_version: host_facts.version,
        host_user: host_facts.user,
        dns: addresses::dns(reader, &pipeline.settings),
        api_server: addresses::api_address(reader, &pipeline.settings),
        fenced: reader.syncs(&kind::NETWORK_POLICY) && has_fence(),
        synced: reader.kinds().iter().filter(|kind| reader.expects(kind)).cloned().collect(),
        reader: Arc::new(view),
    }
}
