//! Writes to the tenant pod: its status, and its end.

use std::sync::Arc;

use futures::future::join;
use podferry_model::{Json, Outline, Owner, Side, kind, light_fields, to_text};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::Halt;
use serde_json::Value;

use super::{Pass, injected, status};
use crate::client::Entry;
use crate::sync::Failure;

const RELEASED: &str = "released";

impl Pass<'_> {
    pub(super) async fn mirror_status(&mut self) -> Result<(), Failure> {
        let id = (self.key.clone(), Hook::ToTenant);
        if !self.syncer.memo.is_current(&id, self.versions()) {
            for trouble in injected::troubles(&self.pod, &self.host).iter().filter(|trouble| trouble.is_failure) {
                self.syncer.events.warn(self.pod.without_containers(), injected::FAILED, &trouble.text).await;
            }
            let merged = self.merged_with(self.host.clone()).await?;
            self.write_status(merged).await?;
            // For the version just written, so that a field which the tenant does not store causes no loop.
            self.syncer.memo.finish(&id, self.versions());
        }
        self.note_end().await
    }

    pub(super) async fn mark_lost(&mut self) -> Result<(), Failure> {
        self.confirm_no_host_pod().await?;
        if self.was_stopped_on_purpose().await? {
            return self.resume().await;
        }
        let last = self.with_last_status().await;
        self.write_status(status::lost(&last, self.syncer.reader.env().now())).await
    }

    pub(super) async fn release(&mut self) -> Result<(), Failure> {
        // The removal of its companions brings another pass, often before the watch shows that the pod has gone.
        let id = (self.key.clone(), Hook::ToTenant);
        if self.syncer.memo.is_current(&id, (RELEASED, self.pod.uid())) {
            return Ok(());
        }
        if self.departed().is_none() {
            self.confirm_no_host_pod().await?;
        }
        let last = self.with_last_status().await;
        let (syncer, uid) = (self.syncer, self.uid.clone());
        // While the tenant pod is there, its companions can go without a read to prove that it is not.
        let cleaning = syncer.prune(self.key, uid.as_ref(), |_| false);
        let (written, cleaned) =
            join(self.write_status(status::ended(&last, syncer.reader.env().now())), cleaning).await;
        match written {
            // A status that the tenant's validation refuses must not keep the pod for ever.
            Err(Failure::Api(error)) if error.is_invalid() => {}
            written => written?,
        }
        // With no time left, only finalizers hold the pod, and those are their owners' to remove.
        if self.pod.metadata()["deletionGracePeriodSeconds"] != 0 || self.pod.metadata()["finalizers"].is_null() {
            self.delete(Side::Tenant, 0).await?;
        }
        cleaned?;
        if self.pod.metadata()["finalizers"].is_null() {
            self.syncer.memo.finish(&id, (RELEASED, self.pod.uid()));
        }
        Ok(())
    }

    pub(super) async fn write_status(&mut self, next: Value) -> Result<(), Failure> {
        if next != *self.pod.without_containers() {
            let stored = self.syncer.tenant.replace_pod_status(next).await?;
            self.pod.replace_all_but_spec(stored);
        }
        Ok(())
    }

    async fn merged_with(&self, mut host: Outline) -> Result<Value, Failure> {
        let pod = self.pod.without_containers();
        status::to_tenant_generations(host.without_containers_mut(), pod);
        let merged = match self.syncer.to_tenant(self.key, &self.pod, host.clone()).await.object {
            Err(Halt::Fault(_)) => self.merged_lightly(&host).await,
            merged => merged,
        };
        match merged {
            Ok(merged) => Ok(status::accept(pod, &merged)),
            Err(Halt::Skip(_)) => Ok(pod.clone()),
            Err(halt) => Err(halt.into()),
        }
    }

    /// For pods that are too large for a policy's memory or fuel. A status needs little of them.
    async fn merged_lightly(&self, host: &Outline) -> Result<Value, Halt> {
        let [pod, host] = [&self.pod, host].map(|pod| {
            let mut light = pod.without_containers().clone();
            light.set(&["metadata"], light_fields(&to_text(pod.metadata())));
            light.set(&["spec"], light_fields(&pod.spec_text()));
            Outline::from(light)
        });
        let mut merged = self.syncer.to_tenant(self.key, &pod, host).await.object?;
        merged.set(&["metadata"], self.pod.metadata().clone());
        Ok(merged)
    }

    /// The pod with the last status that its host pod had. An end never waits on a policy.
    async fn with_last_status(&self) -> Value {
        let pod = self.pod.without_containers();
        match self.departed().filter(|_| !pod.is_finished()) {
            Some(last) => self.merged_with(last.outline()).await.unwrap_or_else(|_| pod.clone()),
            None => pod.clone(),
        }
    }

    /// The last state of this very pod's host pod, if the watch saw it go.
    pub(super) fn departed(&self) -> Option<Arc<Entry>> {
        let last = self.syncer.pods.departed.lock().get(self.key).cloned();
        last.filter(|last| last.owner.as_ref().is_some_and(|owner| owner.uid == self.uid))
    }

    async fn confirm_no_host_pod(&self) -> Result<(), Failure> {
        let found = self.syncer.host.get(self.syncer.identity.names.copy(self.key).as_key()).await?;
        let owner = found.and_then(|host| Owner::read(&kind::POD, &host));
        if owner.is_some_and(|owner| owner.uid == self.uid) {
            return Err(Failure::Waiting("the host has a pod for this one that podferry cannot follow".to_owned()));
        }
        Ok(())
    }

    fn versions(&self) -> [String; 2] {
        [&self.pod, &self.host].map(|pod| pod.metadata()["resourceVersion"].text().to_owned())
    }
}
