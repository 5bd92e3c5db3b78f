//! Writes to the host pod: its creation, and the tenant's later changes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use podferry_model::{Applied, HostKey, Json, Key, Outline, Side, digest_json, field_texts, kind};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{Halt, Need, Record, Translation, fence_labels, in_tenant_names};
use serde_json::{Value, json};

use super::{Pass, created, dropped, status, update};
use crate::client::Patch;
use crate::sync::{Failure, PROVIDER_FAILED, Reader, TranslationId, migration, unseen_by_guard};

/// The marker for a host pod that another syncer made, whose labels and annotations count as `sent`.
/// It names no chain, so the pod stays as it is until its tenant changes it.
pub fn inherited_marker(reader: &Reader, pod: &Value, sent: &Value, host: &Value) -> Applied {
    let generation = |pod: &Value| pod["metadata"]["generation"].as_i64();
    let generations = Vec::from_iter(generation(pod).zip(generation(host)));
    Applied {
        sent: update::asked(pod, sent),
        source: source_digest(reader, &pod.clone().into()),
        generations,
        ..Applied::default()
    }
}

/// A digest of all that the tenant has asked for. Neither a status nor a binding changes it.
fn source_digest(reader: &Reader, pod: &Outline) -> String {
    let namespace = reader.in_tenant(&Key::global(&kind::NAMESPACE, pod.without_containers().namespace()));
    let namespace = namespace.map(|namespace| namespace.value()).unwrap_or_default();
    let spec = pod.spec_text();
    let spec: Vec<_> = field_texts(&spec).into_iter().filter(|(field, _)| field != "nodeName").collect();
    let metadata = pod.metadata();
    digest_json(&(&metadata["labels"], &metadata["annotations"], spec, &namespace["metadata"]["labels"]))
}

impl Pass<'_> {
    pub(super) async fn create(&mut self) -> Result<(), Failure> {
        // The leader before may have run this pod and said so, in a write that the cache does not show yet.
        let version = self.pod.without_containers().version();
        let is_inherited = version.is_some_and(|version| version <= self.syncer.pods.inherited.load(Ordering::Relaxed));
        if is_inherited && self.unreadable.is_none() {
            let live = self.syncer.tenant.get(self.key).await?;
            live.filter(|live| live.version() == version).ok_or_else(Failure::stale)?;
        }
        let Err(failure) = self.try_create().await else { return Ok(()) };
        if !failure.is_fleeting() {
            let message =
                in_tenant_names(&self.syncer.identity.names, self.key, &self.pod.whole(), &failure.to_string());
            let failed = status::provider_failed(self.pod.without_containers(), &message, failure.is_final());
            // The failure itself is what must be reported and retried.
            let _ = self.write_status(failed).await;
        }
        Err(failure)
    }

    async fn try_create(&mut self) -> Result<(), Failure> {
        let mut source = self.source_digest();
        let pod = Arc::new(self.pod.whole());
        let Translation { object, record } = self.translate(&pod).await;
        let mut desired = object?;
        self.prepare(&desired, &record).await?;

        // They can only be added to a pod that exists, which the next pass will do.
        let postponed = desired.unset(&["spec", "ephemeralContainers"]);
        if postponed.is_some() {
            source.clear();
        }
        let mut applied = self.marker(&pod, &desired, &record, &source, &Applied::default());
        applied.generations.extend(self.generation().map(|generation| (generation, 1)));
        applied.created = Some(created::record(&self.syncer.reader.pipeline(), &pod, &desired, &record));
        applied.settled.clone_from(&record.settled);
        applied.write_to(&mut desired);
        if let Some(owners) = self.owners_for(&desired).await {
            desired.set(&["metadata", "ownerReferences"], owners);
        }
        self.try_on_host(&desired, &record).await?;
        // The tokens come first, or a quick kubelet would warn that it cannot mount them.
        let tokens = self.supply_tokens(&record.tokens).await;
        let created = self.syncer.host.create_marked(&kind::POD, &desired).await;
        // Should the pod be there after all, its next pass issues them again.
        if matches!(&created, Err(Failure::Api(error)) if error.code().is_some()) {
            self.withdraw_tokens().await.ok();
        }
        let created = created?;
        tracing::info!(uid = self.pod.uid(), host = created.name(), "created on the host");
        self.syncer.references.release(self.key);
        self.syncer.memo.finish(&self.translation_id(), (self.pod.uid(), source));

        let dropped = dropped::fields(&desired["spec"], &pod["spec"], &created["spec"], "spec");
        if !dropped.is_empty() {
            let message = format!("the host does not know or has removed: {}", dropped.join(", "));
            self.syncer.events.warn(self.pod.without_containers(), "FieldDropped", &message).await;
        }
        tokens
    }

    /// A dry run, for a pod that must not lose a field, or that was refused before and would get its tokens in vain.
    async fn try_on_host(&self, pod: &Value, record: &Record) -> Result<(), Failure> {
        // A new pod often waits once or twice for what it needs. Beyond that it is likely to be refused again.
        let was_refused = self.pod.status()["reason"] == PROVIDER_FAILED || self.syncer.queue.failures(self.key) > 2;
        if (!was_refused || record.tokens.is_empty()) && !dropped::needs_trial(pod) {
            return Ok(());
        }
        match self.syncer.host.dry_run(&kind::POD, pod.namespace(), pod).await.stored {
            Ok(stored) => {
                dropped::lost_isolation(pod, &stored).map_or(Ok(()), |why| Err(Failure::Refused(why.to_owned())))
            }
            // The creation says whose it is.
            Err(error) if error.is_already_exists() && !dropped::needs_trial(pod) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn translate(&self, pod: &Arc<Value>) -> Translation {
        match &self.unreadable {
            Some(why) => Translation { object: Err(Halt::too_large(why)), record: Record::default() },
            None => self.syncer.to_host(self.key, pod).await,
        }
    }

    pub(super) async fn update(&mut self) -> Result<(), Failure> {
        let host = self.host.without_containers();
        let gates = match status::gates_to_send(self.pod.without_containers(), host) {
            // A policy may have kept the gates from the host.
            Some(patch) if !host["spec"]["readinessGates"].is_null() => self.patch_host(Some("status"), patch).await,
            _ => Ok(()),
        };
        let changes = self.sync_changes().await;
        // The owner is what tells the next try that the pod was orphaned.
        if self.is_orphaned() && changes.as_ref().is_err_and(|failure| !failure.is_final()) {
            return changes;
        }
        changes.and(gates).and(self.follow_controller().await)
    }

    async fn sync_changes(&mut self) -> Result<(), Failure> {
        let source = self.source_digest();
        // Policies may have counted on its controller, and the digest does not cover that.
        let is_orphaned = self.is_orphaned();
        if !is_orphaned && self.syncer.memo.is_current(&self.translation_id(), (self.pod.uid(), &source)) {
            return Ok(());
        }
        if let Some(patch) = self.copy.as_ref().and_then(|copy| migration::pending(self.syncer, copy)) {
            self.patch_host(None, patch).await?;
        }
        let last = Applied::read(self.host.without_containers());
        let pod = Arc::new(self.pod.whole());
        let Translation { object, record } = self.translate(&pod).await;
        self.label_for_fence().await?;

        // Another chain may want the pod otherwise, or refuse it, but only its tenant changes a running pod.
        if source != last.source || is_orphaned || record.chain == last.chain {
            let desired = object?;
            self.prepare(&desired, &record).await?;
            self.send(&desired, self.marker(&pod, &desired, &record, &source, &last), last).await?;
            self.syncer.references.release(self.key);
            let is_emitted = |place: &HostKey| record.companions.iter().any(|(emitted, _)| emitted == place);
            self.syncer.prune(self.key, self.uid.as_ref(), is_emitted).await?;
        } else {
            self.restore_companions(record.companions).await?;
        }
        self.syncer.memo.finish(&self.translation_id(), (self.pod.uid(), source));
        Ok(())
    }

    /// Makes again those that the running pod names and the host has lost.
    async fn restore_companions(&self, mut companions: Vec<(HostKey, Value)>) -> Result<(), Failure> {
        let is_lost =
            |place: &HostKey| self.syncer.references.is_needed(place) && self.syncer.reader.on_host(place).is_none();
        companions.retain(|(place, _)| is_lost(place));
        self.syncer.host.apply_companions(&companions).await
    }

    /// Whatever the chain now makes of a running pod, the fence must know which policies govern it.
    async fn label_for_fence(&mut self) -> Result<(), Failure> {
        let reader = &self.syncer.reader;
        let mut policies = Vec::new();
        if reader.is_configured(&kind::NETWORK_POLICY) {
            let all = Key::new(&kind::NETWORK_POLICY, &self.key.namespace, "");
            self.syncer.memo.note_read(&self.translation_id(), Side::Tenant, &all);
            let cache = reader.cache(Side::Tenant, &all.kind);
            // Policies that cannot be seen now may well be there.
            if !cache.is_ready() {
                return Ok(());
            }
            policies.extend(cache.list(&all.namespace).iter().map(|entry| entry.value()));
        }
        let [pod, host] = [&self.pod, &self.host].map(Outline::without_containers);
        match fence_labels::patch(&reader.pipeline(), &policies, pod, host) {
            Some(patch) => self.patch_host(None, patch).await,
            None => Ok(()),
        }
    }

    /// Each kind of change has its own subresource. The marker goes last, so a crash repeats what it must.
    async fn send(&mut self, desired: &Value, mut next: Applied, last: Applied) -> Result<(), Failure> {
        let mut refusal = Ok(());
        if let Some(patch) = update::ephemeral_containers(desired, self.host.without_containers()) {
            // A new container's variables may read annotations that come with it.
            let mut changes = update::patch(desired, &next.sent, &last.sent, self.host.without_containers());
            if let Some(metadata) = changes.unset(&["metadata"]) {
                self.patch_host(None, json!({"metadata": metadata})).await?;
            }
            refusal = self.patch_host(Some("ephemeralcontainers"), patch).await;
        }
        let resized = match update::resize(desired, &next.sent, &last.sent) {
            Some(patch) => self.patch_host(Some("resize"), patch).await,
            None => Ok(()),
        };
        if let Err(failure) = resized {
            if matches!(failure, Failure::Waiting(_)) {
                return Err(failure);
            }
            next.sent["resources"] = last.sent["resources"].clone();
            refusal = Err(Failure::Failed(format!("cannot resize the pod: {failure}")));
        }

        let mut patch = update::patch(desired, &next.sent, &last.sent, self.host.without_containers());
        if refusal.is_err() {
            next.source.clone_from(&last.source);
        } else if let Some(generation) = self.generation() {
            let on_host = self.host.metadata()["generation"].as_i64().unwrap_or(1);
            update::note_generation(&mut next, generation, on_host + i64::from(patch.get("spec").is_some()));
        }
        if patch != json!({}) || next != last {
            next.write_to(&mut patch);
            self.patch_host(None, patch).await?;
        }
        refusal
    }

    /// Puts on the host what the pod will look for there, but for its tokens.
    async fn prepare(&self, desired: &Value, record: &Record) -> Result<(), Failure> {
        self.syncer.references.provide(self.pod.without_containers(), desired, &record.needs).await?;
        self.syncer.host.apply_companions(&record.companions).await
    }

    fn marker(&self, pod: &Value, desired: &Value, record: &Record, source: &str, last: &Applied) -> Applied {
        let mut next = Applied { sent: update::asked(pod, desired), source: source.to_owned(), ..last.clone() };
        next.chain.clone_from(&record.chain);

        // Nothing is taken away: the running pod still uses what it was created with.
        next.tokens.extend(record.tokens.iter().filter(|token| !last.tokens.contains(token)).cloned());
        let mut needs = record.needs.clone();
        if !record.tokens.is_empty() {
            needs.insert(Need { host: self.token_secret(), source: self.key.clone() });
        }
        let unseen = unseen_by_guard(&kind::POD, desired, &needs);
        next.needs.extend(unseen.into_iter().filter(|need| !last.needs.contains(need)));
        next
    }

    pub(super) async fn patch_host(&mut self, subresource: Option<&str>, patch: Value) -> Result<(), Failure> {
        let seen = self.host.without_containers();
        let patched = self.syncer.host.patch_as_seen(&kind::POD, seen, subresource, Patch::Strategic(patch));
        self.host = patched.await?.into();
        Ok(())
    }

    fn source_digest(&self) -> String {
        source_digest(&self.syncer.reader, &self.pod)
    }

    fn generation(&self) -> Option<i64> {
        self.pod.metadata()["generation"].as_i64()
    }

    fn translation_id(&self) -> TranslationId {
        (self.key.clone(), Hook::ToHost)
    }
}
