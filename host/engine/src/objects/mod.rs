//! The one engine that syncs every kind but pods: spec down, status up.
//!
//! A kind is all policy, unless its life cycle needs more: `services` settles addresses and `claims` guards data.

use std::time::Duration;

use podferry_model::patch::{Drift, shape, three_way};
use podferry_model::{Json, Key, Side, kind, markers};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{Halt, Translation};
use serde_json::{Value, json};

use crate::claims;
use crate::client::Entry;
use crate::from_host::imports;
use crate::services::{self, api_front};
use crate::sync::{Failure, Tenant, kubernetes_service, migration, unseen_by_guard};

pub async fn reconcile(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    match &key.kind {
        kind if *kind == kind::NAMESPACE => share_in_namespace(tenant, key).await,
        kind if *kind == kind::CLAIM => claims::reconcile(tenant, key).await,
        kind if *kind == kind::VOLUME => claims::reconcile_volume(tenant, key).await,
        // It is queued again once both sides have listed.
        kind if !tenant.syncs(kind) => Ok(()),
        _ if *key == kubernetes_service() => api_front::reconcile(tenant).await,
        _ => match tenant.cached(Side::Tenant, key) {
            Some(original) if is_wanted(tenant, &original) => sync(tenant, &original).await,
            original => {
                tenant.forget(key);
                retire(tenant, key, original.as_deref()).await
            }
        },
    }
}

fn is_wanted(tenant: &Tenant, original: &Entry) -> bool {
    let (pipeline, Entry { key, .. }) = (tenant.pipeline(), original);
    let (sync, place) = (&pipeline.settings.sync, pipeline.names.copy(key));
    if sync.is_on_demand(&key.kind) && !tenant.is_needed(&place) {
        return false;
    }
    let object = original.value();
    // A shown Service has the host's own address, and a host controller may have used the copy's very name.
    let is_on_host_already = markers::is_imported(&object)
        && (key.kind == kind::SERVICE || tenant.cached(Side::Host, &place).is_some_and(|copy| copy.owner.is_none()));
    sync.selects(&key.kind, &object) && !is_on_host_already
}

/// Removes a copy whose tenant object is gone, or is not wanted on the host.
async fn retire(tenant: &Tenant, key: &Key, original: Option<&Entry>) -> Result<(), Failure> {
    let uid = original.map(|original| original.uid.as_str());
    match tenant.copy_of(key) {
        Some(copy) if let Some(left) = services::time_left(tenant, &copy) => {
            tenant.queue.add_after(key, left + Duration::from_secs(1));
        }
        Some(copy) if copy.owner.as_ref().map(|owner| owner.uid.as_str()) == uid => tenant.remove(&copy).await?,
        Some(copy) => tenant.remove_orphan(&copy).await?,
        None => {}
    }
    tenant.prune(key, uid, |_| false).await
}

/// Brings one object and its copy in line, unless nothing has changed since they last were.
pub(crate) async fn sync(tenant: &Tenant, original: &Entry) -> Result<(), Failure> {
    let key = &original.key;
    if let Some(why) = &original.unreadable {
        return refuse(tenant, key, Halt::too_large(why)).await;
    }
    let readers = [Hook::ToHost, Hook::ToTenant].map(|hook| (key.clone(), hook));
    let versions = (original.version, tenant.copy_of(key).map(|copy| copy.version));
    if readers.iter().all(|reader| tenant.memo.is_current(reader, versions)) {
        return Ok(());
    }
    if let Some(copy) = tenant.copy_of(key) {
        migration::alias_selectors(tenant, &copy).await?;
    }
    let mut object =
        tenant.cluster.load(original).await?.filter(|it| it.uid() == original.uid).ok_or_else(Failure::stale)?;
    if key.kind == kind::SERVICE {
        object = services::resume_readdressing(tenant, object).await?;
    }

    let copy = send_down(tenant, key, &object).await?;
    if let Some(copy) = &copy {
        object = match &key.kind {
            kind if *kind == kind::SERVICE => services::follow_host(tenant, object, copy).await?,
            kind if *kind == kind::CLAIM => claims::follow_host(tenant, object, copy).await?,
            _ => object,
        };
        object = bring_up(tenant, key, object, copy).await?;
    }
    // For the versions just written: what a webhook made of a write is not written again.
    let version = |object: &Value| object.version().unwrap_or_default();
    let versions = (version(&object), copy.as_ref().map(version));
    readers.iter().for_each(|reader| tenant.memo.finish(reader, versions));
    Ok(())
}

/// Returns the copy, or none if a policy skips the object.
async fn send_down(tenant: &Tenant, key: &Key, object: &Value) -> Result<Option<Value>, Failure> {
    let Translation { object: desired, record } = tenant.to_host(key, &object.clone().into()).await;
    let desired = match desired {
        Ok(desired) => Some(desired),
        Err(Halt::Skip(why)) => {
            tracing::debug!("{why}");
            // Nothing waits for a slice, and most are skipped.
            if key.kind != kind::ENDPOINT_SLICE {
                tenant.memo.note_skip(&(key.clone(), Hook::ToHost), why);
            }
            None
        }
        Err(halt) => return refuse(tenant, key, halt).await,
    };

    tenant.apply_companions(&record.companions).await?;
    let copy = match desired {
        Some(desired) => {
            let mut needs = record.needs;
            // Pods come and go by themselves, whoever names them.
            needs.retain(|need| need.host.kind != kind::POD);
            tenant.provide(object, &desired, &needs).await?;
            let needs = unseen_by_guard(&key.kind, &desired, &needs);
            Some(match &key.kind {
                kind if *kind == kind::SERVICE => services::apply(tenant, key, desired, needs).await?,
                kind if *kind == kind::CLAIM => claims::apply(tenant, object, desired, record.volume, needs).await?,
                kind => tenant.apply(kind, &desired, needs).await?,
            })
        }
        None => remove_copy(tenant, key).await.map(|()| None)?,
    };
    tenant.release_needs(key);
    tenant.prune(key, Some(object.uid()), |place| record.companions.iter().any(|(kept, _)| kept == place)).await?;
    Ok(copy)
}

/// The copy stays as it is, but for a slice's: its addresses were the tenant's then, and may be anybody's by now.
async fn refuse<T>(tenant: &Tenant, key: &Key, halt: Halt) -> Result<T, Failure> {
    if key.kind == kind::ENDPOINT_SLICE && matches!(halt, Halt::Deny(_)) {
        remove_copy(tenant, key).await?;
    }
    Err(halt.into())
}

async fn remove_copy(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    match tenant.copy_of(key) {
        Some(copy) if key.kind != kind::CLAIM => tenant.remove(&copy).await,
        _ => Ok(()),
    }
}

/// Writes what the chain makes of the copy's status, labels and annotations. Returns the tenant's object.
async fn bring_up(tenant: &Tenant, key: &Key, mut object: Value, copy: &Value) -> Result<Value, Failure> {
    let Translation { object: merged, record } =
        tenant.to_tenant(key, &object.clone().into(), copy.clone().into()).await;
    let merged = match merged {
        Err(Halt::Skip(_)) => return Ok(object),
        merged => merged?,
    };

    let maps = |of: &Value| json!({"labels": of["metadata"]["labels"], "annotations": of["metadata"]["annotations"]});
    if let Some(metadata) = three_way(&maps(&merged), &shape(&maps(&object)), &maps(&object), Drift::Undo) {
        object = tenant.patch_unchanged(&key.kind, &object, json!({"metadata": metadata})).await?;
    }
    if merged["status"] != object["status"]
        && !(key.kind == kind::CLAIM && claims::hides_host_status(tenant, &object, copy))
    {
        object.set(&["status"], merged["status"].clone());
        object = match tenant.cluster.replace(&key.kind, "status", &object).await {
            // A custom kind need not have the subresource.
            Err(error) if error.is_not_found() => tenant.cluster.replace(&key.kind, "", &object).await?,
            written => written?,
        };
    }
    imports::sync(tenant, key, &object, copy, &record.imports).await?;
    Ok(object)
}

/// A Namespace has no copy. Its companions are on the host while something there needs them.
async fn share_in_namespace(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    let Some(namespace) = tenant.cached(Side::Tenant, key) else {
        tenant.forget(key);
        return tenant.prune(key, None, |_| false).await;
    };
    let Translation { object, mut record } = tenant.to_host(key, &namespace.value().into()).await;
    if let Err(halt @ (Halt::Wait(_) | Halt::Deny(_) | Halt::Fault(_))) = object {
        return Err(halt.into());
    }
    record.companions.retain(|(place, _)| tenant.is_needed(place));
    tenant.apply_companions(&record.companions).await?;
    tenant.prune(key, Some(&namespace.uid), |_| false).await
}
