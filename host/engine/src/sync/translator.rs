//! Runs the pipeline against the live caches, off the async threads.

use std::net::IpAddr;
use std::sync::Arc;

use podferry_model::{HostKey, Key, Kind, Names, Side, kind};
use podferry_pipeline::translate::{ClusterReader, Halt, NotReady, Pipeline, Record, Translation, TranslationContext};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::memo::Memo;
use super::{Reader, TranslationId, addresses};
use crate::client::{Cache, Entry, Tag};
use crate::fence;

#[derive(Clone)]
pub struct Translator {
    pub(super) reader: Reader,
    pub(super) memo: Arc<Memo>,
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

    /// With an `id`, a change of anything that was read queues its object again.
    pub(super) async fn translate(
        &self,
        id: Option<TranslationId>,
        run: impl FnOnce(&Pipeline, &TranslationContext) -> Translation + Send + 'static,
    ) -> Translation {
        let tenant_permit = self.tenant_permits.clone().acquire_owned().await;
        let process_permit = self.process_permits.clone().acquire_owned().await;
        let reader = self.reader.pinned();
        if let Some(id) = &id {
            self.memo.begin(id, reader.snapshot().generation);
        }
        let view = View { reader, memo: self.memo.clone(), id };
        let env = self.reader.env();
        let translation = env.compute(move || {
            let _held = (tenant_permit, process_permit);
            let pipeline = view.reader.pipeline();
            run(&pipeline, &context(view, &pipeline))
        });
        let translation = translation.await.unwrap_or_else(|error| Translation {
            object: Err(Halt::Fault(error.to_string())),
            record: Record::default(),
        });
        for step in &translation.record.steps {
            let policy = &step.manifest.name;
            let hook = step.hook.name();
            env.telemetry.policy_called(&self.reader.identity.name, policy, hook, &step.verdict(), step.time);
        }
        translation
    }
}

/// The caches as one translation sees them.
struct View {
    reader: Reader,
    memo: Arc<Memo>,
    id: Option<TranslationId>,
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

    fn list(&self, side: Side, kind: &Kind, namespace: &str) -> Result<Vec<Arc<str>>, NotReady> {
        let cache = self.open(side, &Key::new(kind, namespace, ""))?;
        Ok(cache.list(namespace).iter().map(|entry| entry.text()).collect())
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
            return names.copy(key);
        }
        self.note_read(Side::Tenant, key);
        self.reader.place_of(key)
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
    policy.owner.is_none() && policy.value()["spec"]["podSelector"]["matchLabels"]["podferry.io/component"].is_null()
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
        dns: addresses::dns(reader, &pipeline.settings),
        api_server: addresses::api_address(reader, &pipeline.settings),
        fenced: reader.syncs(&kind::NETWORK_POLICY) && has_fence(),
        synced: reader.kinds().iter().filter(|kind| reader.expects(kind)).cloned().collect(),
        reader: Arc::new(view),
    }
}
