//! The generic life cycle: spec down, status up. A [`LifeCycle`] says where a kind departs from it.

mod status;

use std::time::Duration;

use podferry_model::patch::{Drift, shape, three_way};
use podferry_model::{HostKey, Json, Key, Side, Uid, kind, markers};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{Halt, Translation};
use serde_json::{Value, json};

pub(crate) use self::status::has_address;
use crate::client::Entry;
use crate::from_host::imports;
use crate::life_cycle::{Desired, LifeCycle};
use crate::pods::maps;
use crate::services;
use crate::sync::{Failure, Finalizer, Syncer, migration, pending_update, unseen_by_guard};

pub(crate) async fn reconcile<L: LifeCycle>(syncer: &Syncer, key: &Key) -> Result<(), Failure> {
    match syncer.reader.in_tenant(key) {
        Some(original) if is_leaving(syncer, &original) => leave::<L>(syncer, &original).await,
        Some(original) if is_wanted(syncer, &original) => sync::<L>(syncer, &original).await,
        original => {
            syncer.forget(key);
            remove_unwanted(syncer, key, original.as_deref()).await
        }
    }
}

/// Whether an object has been deleted, and is of a kind whose copy is to go first.
fn is_leaving(syncer: &Syncer, original: &Entry) -> bool {
    original.mentions("deletionTimestamp") && {
        let object = original.value();
        let awaits_copy = syncer.reader.pipeline().awaits_deletion(&original.key.kind);
        object.is_terminating() && (awaits_copy || Finalizer::COPY.is_on(&object))
    }
}

/// Deletes the copy, shows its status for as long as the host keeps it, and then lets the tenant's object go.
async fn leave<L: LifeCycle>(syncer: &Syncer, original: &Entry) -> Result<(), Failure> {
    let (key, object) = (&original.key, original.value());
    // The cache may lack a copy whose creation got no answer.
    syncer.host.get(syncer.reader.place_of(key).as_key()).await?;
    remove_copy(syncer, key).await?;
    match syncer.reader.copy_of(key) {
        Some(copy) => sync_to_tenant::<L>(syncer, key, object, &copy.value()).await.map(drop),
        None => Finalizer::COPY.set(&syncer.tenant, &key.kind, &object, false).await.map(drop),
    }
}

fn is_wanted(syncer: &Syncer, original: &Entry) -> bool {
    let key = &original.key;
    let pipeline = syncer.reader.pipeline();
    let sync = &pipeline.settings.sync;
    let place = pipeline.names.copy(key);
    let may_be_needed = || syncer.reader.copy_of(key).is_some() && syncer.reader.has_unseen_users_in(&key.namespace);
    if sync.is_on_demand(&key.kind) && !syncer.references.is_needed(&place) && !may_be_needed() {
        return false;
    }
    let object = original.value();
    // A host controller may have used the copy's very name.
    let is_on_host_already = markers::is_only_shown(&key.kind, &object)
        || (markers::is_imported(&object) && syncer.reader.on_host(&place).is_some_and(|copy| copy.owner.is_none()));
    sync.selects(&key.kind, &object) && !is_on_host_already
}

/// Removes a copy whose tenant object is gone, or is not wanted on the host.
async fn remove_unwanted(syncer: &Syncer, key: &Key, original: Option<&Entry>) -> Result<(), Failure> {
    let uid = original.map(|original| &original.uid);
    match syncer.reader.copy_of(key) {
        Some(copy) if let Some(left) = services::time_left(syncer, &copy) => {
            syncer.queue.add_after(key, left + Duration::from_secs(1));
        }
        Some(copy) if uid.is_some_and(|uid| copy.is_for(uid)) => syncer.host.remove(&copy).await?,
        Some(copy) => syncer.host.remove_orphan(&copy).await?,
        None => {}
    }
    syncer.prune(key, uid, |_| false).await
}

/// Brings one object and its copy in line, unless nothing has changed since they last were.
pub(crate) async fn sync<L: LifeCycle>(syncer: &Syncer, original: &Entry) -> Result<(), Failure> {
    let key = &original.key;
    if let Some(why) = &original.unreadable {
        return refuse::<L, _>(syncer, key, Halt::too_large(why)).await;
    }
    let ids = [Hook::ToHost, Hook::ToTenant].map(|hook| (key.clone(), hook));
    let versions = (original.version, syncer.reader.copy_of(key).map(|copy| copy.version));
    if ids.iter().all(|id| syncer.memo.is_current(id, versions)) {
        return Ok(());
    }
    if let Some(copy) = syncer.reader.copy_of(key) {
        migration::alias_selectors(syncer, &copy).await?;
    }
    let mut object =
        syncer.tenant.load(original).await?.filter(|it| original.uid.is_of(it)).ok_or_else(Failure::stale)?;
    object = L::resume(syncer, object).await?;

    let copy = sync_to_host::<L>(syncer, key, &object).await?;
    if let Some(copy) = &copy {
        let translated = object["spec"].clone();
        object = L::follow_host(syncer, object, copy).await?;
        // Policies may use what the host has chosen, such as a Service's address. The write has queued the next pass.
        if object["spec"] != translated {
            syncer.memo.outdate(&(key.clone(), Hook::ToHost));
        }
        object = sync_to_tenant::<L>(syncer, key, object, copy).await?;
    }
    // For the versions just written: what a webhook made of a write is not written again.
    let version = |object: &Value| object.version().unwrap_or_default();
    let versions = (version(&object), copy.as_ref().map(version));
    ids.iter().for_each(|id| syncer.memo.finish(id, versions));
    Ok(())
}

/// Returns the copy, or none if a policy skips the object.
async fn sync_to_host<L: LifeCycle>(syncer: &Syncer, key: &Key, object: &Value) -> Result<Option<Value>, Failure> {
    let Translation { object: desired, record } = syncer.to_host(key, &object.clone().into()).await;
    let desired = match desired {
        Ok(desired) => Some(desired),
        Err(Halt::Skip(why)) => {
            tracing::debug!("{why}");
            if L::EXPLAINS_SKIPS {
                syncer.memo.note_skip(&(key.clone(), Hook::ToHost), why);
            }
            None
        }
        Err(halt) => return refuse::<L, _>(syncer, key, halt).await,
    };

    syncer.host.apply_companions(&record.companions).await?;
    let copy = match desired {
        Some(desired) => {
            let mut needs = record.needs;
            // Pods come and go by themselves, whoever names them.
            needs.retain(|need| *need.host.kind() != kind::POD);
            syncer.references.provide(object, &desired, &needs).await?;
            let needs = unseen_by_guard(&key.kind, &desired, &needs);
            Some(write_copy::<L>(syncer, key, object, Desired { copy: desired, needs, volume: record.volume }).await?)
        }
        None if L::KEEPS_SKIPPED_COPY => None,
        None => remove_copy(syncer, key).await.map(|()| None)?,
    };
    syncer.references.release(key);
    let is_emitted = |place: &HostKey| record.companions.iter().any(|(emitted, _)| emitted == place);
    syncer.prune(key, Some(&Uid::of(object)), is_emitted).await?;
    Ok(copy)
}

async fn write_copy<L: LifeCycle>(
    syncer: &Syncer,
    key: &Key,
    object: &Value,
    desired: Desired,
) -> Result<Value, Failure> {
    let before = syncer.reader.copy_of(key).map(|copy| copy.value());
    let Some(before) = before.filter(|copy| pending_update(&key.kind, &desired.copy, copy) != json!({})) else {
        return L::write_copy(syncer, key, object, desired).await;
    };
    let content = desired.copy.clone();
    if backs_off(syncer, Side::Host, key, object, &content).await {
        return Ok(before);
    }
    let copy = L::write_copy(syncer, key, object, desired).await?;
    // What a webhook undoes at once makes no new version, and so no further pass.
    if copy.version() != before.version() && pending_update(&key.kind, &content, &copy) == json!({}) {
        syncer.fights.note_write(Side::Host, key, &content);
    }
    Ok(copy)
}

/// Whether a write has been undone so often that it has to wait. The tenant is then told, and the pass comes again.
async fn backs_off(syncer: &Syncer, side: Side, key: &Key, object: &Value, content: &Value) -> bool {
    let Some(rest) = syncer.fights.rest(side, key, content) else { return false };
    let message = match side {
        Side::Host => "something on the host keeps undoing what podferry writes to this object's copy",
        Side::Tenant => "a controller in this cluster keeps overwriting what the host says of this object",
    };
    syncer.events.warn(object, "SyncConflict", &format!("{message}; podferry writes it less and less often")).await;
    syncer.memo.outdate(&(key.clone(), Hook::ToHost));
    syncer.queue.add_after(key, rest);
    true
}

async fn refuse<L: LifeCycle, T>(syncer: &Syncer, key: &Key, halt: Halt) -> Result<T, Failure> {
    if !L::keeps_copy(&halt) {
        remove_copy(syncer, key).await?;
    }
    Err(halt.into())
}

async fn remove_copy(syncer: &Syncer, key: &Key) -> Result<(), Failure> {
    match syncer.reader.copy_of(key) {
        Some(copy) => syncer.host.remove(&copy).await,
        None => Ok(()),
    }
}

/// Writes what the chain makes of the copy's status, labels and annotations. Returns the tenant's object.
async fn sync_to_tenant<L: LifeCycle>(
    syncer: &Syncer,
    key: &Key,
    mut object: Value,
    copy: &Value,
) -> Result<Value, Failure> {
    let Translation { object: merged, record } =
        syncer.to_tenant(key, &object.clone().into(), copy.clone().into()).await;
    let merged = match merged {
        Err(Halt::Skip(_)) => return Ok(object),
        merged => merged?,
    };

    if let Some(metadata) = three_way(&maps(&merged), &shape(&maps(&object)), &maps(&object), Drift::Undo) {
        object = syncer.tenant.patch_unchanged(&key.kind, &object, json!({"metadata": metadata})).await?;
    }
    if L::shows_host_status(syncer, &object, copy) {
        object = status::show(syncer, key, object, copy, &merged["status"]).await?;
    }
    imports::sync(syncer, key, &object, copy, &record.imports).await?;
    Ok(object)
}

/// A Namespace has no copy. Its companions are on the host while something there needs them.
pub(crate) async fn share_in_namespace(syncer: &Syncer, key: &Key) -> Result<(), Failure> {
    let Some(namespace) = syncer.reader.in_tenant(key) else {
        syncer.forget(key);
        return syncer.prune(key, None, |_| false).await;
    };
    let Translation { object, mut record } = syncer.to_host(key, &namespace.value().into()).await;
    if let Err(halt @ (Halt::Wait(_) | Halt::Deny(_) | Halt::Fault(_))) = object {
        return Err(halt.into());
    }
    record.companions.retain(|(place, _)| syncer.references.is_needed(place));
    syncer.host.apply_companions(&record.companions).await?;
    syncer.prune(key, Some(&namespace.uid), |_| false).await
}
