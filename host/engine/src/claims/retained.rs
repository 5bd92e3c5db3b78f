//! Data that outlives its claim. The host's claim stays, with markers that name the tenant's volume in place of a claim.

use std::sync::Arc;

use podferry_model::{Json, Key, Owner, Received, Side, Uid, kind, markers};
use podferry_pipeline::translate::volumes;
use serde_json::{Value, json};

use super::decide::{is_bound_to, says_delete};
use super::{delete_copy, is_ready, stand_in};
use crate::client::{Deletion, Entry, Filter, Patch, Tag};
use crate::sync::{Failure, Lane, Reader, Syncer};

/// On a kept claim, for people: the claim that last used it, as NAMESPACE/NAME.
const KEPT_FROM: &str = "podferry.io/kept-from";

pub(super) async fn keep(syncer: &Syncer, copy: &Entry, handle: Key, uid: Option<Uid>) -> Result<(), Failure> {
    let last = copy.owner.as_ref().map(|owner| format!("{}/{}", owner.key.namespace, owner.key.name));
    tracing::info!(host = copy.key.name, volume = handle.name, "keeping the host's claim for its volume");
    let owner = syncer.identity.companion_owner(handle, uid);
    let metadata = json!({"labels": {markers::NAMESPACE: null}, "annotations": {KEPT_FROM: last}});
    mark(syncer, copy, &owner, metadata).await
}

pub(super) async fn hand_over(syncer: &Syncer, kept: &Entry, claim: &Value) -> Result<(), Failure> {
    // Not from the caches: this may be the very claim that left the data, or the volume may be another's by now.
    let live = syncer.tenant.get(&Key::of(&kind::CLAIM, claim)).await?;
    live.filter(|live| live.version() == claim.version()).ok_or_else(Failure::stale)?;
    let volume = syncer.tenant.get(&stand_in::key(claim)).await?;
    volume.filter(|volume| is_bound_to(volume, claim)).ok_or_else(Failure::stale)?;
    tracing::info!(uid = claim.uid(), host = kept.key.name, "giving the kept data to a new claim");
    let owner = syncer.reader.pipeline().owner(&kind::CLAIM, claim, &syncer.identity.cluster_uid);
    mark(syncer, kept, &owner, json!({"annotations": {markers::OWNER_KIND: null, KEPT_FROM: null}})).await
}

/// A pod that reached the host before its claim took over kept data names the empty copy, which is gone. It has never
/// run, so it is made anew.
pub(super) async fn free_stranded_pods(syncer: &Syncer, claim: &Entry) -> Result<(), Failure> {
    let names = &syncer.identity.names;
    let key = &claim.key;
    if syncer.reader.copy_of(key).is_none() {
        return Ok(());
    }
    let places = [names.copy(key), names.companion(key, Some(&claim.uid), &kind::CLAIM, &key.namespace)];
    for gone in places.iter().filter(|place| syncer.reader.on_host(place).is_none()) {
        let users = syncer.reader.cache(Side::Host, &kind::POD).find(&Tag::Names(&kind::CLAIM, gone.name()));
        for pod in users.iter().filter(|pod| pod.outline().node_name().is_none()) {
            syncer.host.remove(pod).await?;
        }
    }
    Ok(())
}

/// Whether one of the tenant's host claims has the volume that a stand-in stands for.
pub(super) fn is_held(syncer: &Syncer, volume: &Value) -> bool {
    let held = syncer.reader.cache(Side::Host, &kind::CLAIM).list("");
    held.iter().any(|copy| syncer.identity.owner_of(copy).is_some() && stand_in::stands_for(volume, &copy.value()))
}

/// Changes the owner of a host claim in one write, unless the claim has changed since it was seen.
async fn mark(syncer: &Syncer, held: &Entry, owner: &Owner, metadata: Value) -> Result<(), Failure> {
    let mut patch = syncer.identity.names.stamp(owner, &Value::Null, json!({"metadata": metadata}), &held.place());
    patch.set(&["metadata", "resourceVersion"], held.version.to_string());
    Ok(syncer.host.patch(&held.key, &held.uid, None, Patch::Merge(patch)).await.map(drop)?)
}

/// Does for one of the tenant's volumes what its provisioner would.
pub async fn reconcile(syncer: &Syncer, key: &Key) -> Result<(), Failure> {
    let Some(volume) = syncer.reader.in_tenant(key).filter(|_| is_ready(syncer)).map(|it| it.value()) else {
        syncer.forget(key);
        return Ok(());
    };
    let claim = claim_key(&volume);
    match &claim {
        Some(claim) => syncer.queue.add(claim, Lane::Bulk),
        None => {
            let claims = syncer.reader.cache(Side::Tenant, &kind::CLAIM).list("");
            let may_want = |claim: &&Arc<Entry>| !claim.mentions("\"volumeName\"") || claim.mentions(&key.name);
            claims.iter().filter(may_want).for_each(|claim| syncer.queue.add(&claim.key, Lane::Bulk));
        }
    }
    let is_served = |copy: Arc<Entry>| {
        copy.owner.as_ref().is_some_and(|owner| owner.uid == claim_uid(&volume))
            && volume["status"]["phase"] != "Released"
    };
    if !volumes::is_stand_in(&volume) || claim.and_then(|claim| syncer.reader.copy_of(&claim)).is_some_and(is_served) {
        return Ok(());
    }

    match orphan_of(syncer, &volume) {
        // Its claim went unseen, so nothing is deleted; the volume stays, and `Retain` can still save the data.
        Some(orphan) if says_delete(&volume) || syncer.reader.is_named(&orphan.place()) => Ok(()),
        Some(orphan) if syncer.identity.is_of_earlier_identity(&orphan) => Ok(()),
        Some(orphan) => {
            syncer.host.confirm_orphan(&orphan).await?;
            keep(syncer, &orphan, volumes::handle(&volume), Some(Uid::of(&volume))).await
        }
        None if is_reclaimable(&volume) => delete(syncer, key, &volume).await,
        None => Ok(()),
    }
}

fn claim_key(volume: &Value) -> Option<Key> {
    let named = &volume["spec"]["claimRef"];
    Some(Key::new(&kind::CLAIM, named["namespace"].text(), named["name"].as_str()?))
}

fn claim_uid(volume: &Value) -> Option<Uid> {
    Uid::read(volume["spec"]["claimRef"]["uid"].text())
}

/// The host claim behind a stand-in, if it still names a tenant claim, and that is gone.
fn orphan_of(syncer: &Syncer, volume: &Value) -> Option<Arc<Entry>> {
    let is_orphan = |owner: &Owner| {
        !owner.is_companion && syncer.reader.in_tenant(&owner.key).is_none_or(|claim| !owner.has_uid(&claim.uid))
    };
    let is_behind = |copy: &Entry, owner: &Owner| {
        claim_uid(volume).is_some_and(|uid| owner.has_uid(&uid)) || stand_in::stands_for(volume, &copy.value())
    };
    syncer.reader.cache(Side::Host, &kind::CLAIM).list("").into_iter().find(|copy| {
        let owner = syncer.identity.marked_by_name(copy).filter(|owner| is_orphan(owner) && is_behind(copy, owner));
        let copies = owner.map(|owner| syncer.reader.copies_of_claim(&owner.key)).unwrap_or_default();
        copies.iter().any(|it| it.key == copy.key) && !copy.value().is_terminating()
    })
}

/// The phase lags behind an edit of `claimRef`, so it counts only while that still names a claim by its UID.
fn is_reclaimable(volume: &Value) -> bool {
    let is_released = matches!(volume["status"]["phase"].text(), "Released" | "Failed");
    is_released && says_delete(volume) && claim_uid(volume).is_some()
}

async fn delete(syncer: &Syncer, key: &Key, seen: &Value) -> Result<(), Failure> {
    let claim = syncer.tenant.get(&claim_key(seen).ok_or_else(Failure::stale)?).await?;
    if claim.is_some_and(|claim| is_bound_to(seen, &claim) && stand_in::key(&claim) == *key) {
        return Ok(());
    }
    syncer.tenant.get(key).await?.filter(|live| live.version() == seen.version()).ok_or_else(Failure::stale)?;
    match syncer.reader.kept_for(seen) {
        Some(kept) if syncer.identity.is_of_earlier_identity(&kept) => return Ok(()),
        Some(kept) => delete_copy(syncer, &kept).await?,
        None => confirm_nothing_is_kept(syncer, seen).await?,
    }
    Ok(syncer.tenant.delete(key, Deletion { version: seen.version(), ..Deletion::of(&Uid::of(seen)) }).await?)
}

/// An earlier leader may have kept data that the cache does not show yet, and only the volume leads to it.
async fn confirm_nothing_is_kept(syncer: &Syncer, volume: &Value) -> Result<(), Failure> {
    let (labels, handle) = (format!("{}={}", markers::TENANT, syncer.identity.name), volumes::handle(volume));
    let mut is_kept = false;
    let note = |held: Received| {
        let is_for_it = Owner::read(&kind::CLAIM, &held.fields).is_some_and(|owner| owner.key == handle);
        is_kept |= is_for_it && held.fields.annotation(markers::PLACE).is_some() && !held.fields.is_terminating();
    };
    syncer.host.list(&kind::CLAIM, syncer.identity.host_namespace(), Filter::labels(&labels), note).await?;
    if is_kept { Err(Failure::stale()) } else { Ok(()) }
}

/// For an admin: why a host claim without a tenant claim is kept, and how to let it go.
pub fn describe(reader: &Reader, held: &Entry) -> String {
    let Key { namespace, name, .. } = &held.key;
    let object = held.value();
    let size = object["status"]["capacity"]["storage"].as_str().unwrap_or("no volume");
    let on_host = format!("kubectl delete pvc {name} -n {namespace}");
    let Some(owner) = held.owner.as_ref().filter(|owner| owner.is_companion) else {
        return format!(
            "{} ({size}) is kept: its claim is gone, and was not seen being deleted. To let it go, on the host: {on_host}",
            held.key
        );
    };
    let volumes = reader.cache(Side::Tenant, &kind::VOLUME).list("");
    let is_its = |volume: &Value| volumes::is_stand_in(volume) && volumes::handle(volume) == owner.key;
    let stand_in = volumes.iter().filter(|it| it.mentions(&owner.key.name)).map(|it| it.value()).find(is_its);
    let remedy = match stand_in.filter(|volume| volume["status"]["phase"] == "Released") {
        Some(volume) => {
            let patch = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
            format!("in the tenant: kubectl patch pv {} -p '{patch}'", volume.name())
        }
        None => format!("on the host: {on_host}"),
    };
    let last = object.annotation(KEPT_FROM).unwrap_or_default();
    format!("{} ({size}) is kept for the retained {}, from {last}. To let it go, {remedy}", held.key, owner.key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_data_goes_only_for_a_released_volume_that_says_delete() {
        for (phase, policy, claim, wanted) in [
            ("Released", "Delete", json!({"uid": "a"}), true),
            ("Released", "Retain", json!({"uid": "a"}), false),
            ("Released", "Delete", json!(null), false),
            ("Released", "Delete", json!({"name": "next"}), false),
            ("Available", "Delete", json!(null), false),
            ("Bound", "Delete", json!({"uid": "a"}), false),
        ] {
            let spec = json!({"persistentVolumeReclaimPolicy": policy, "claimRef": claim});
            assert_eq!(is_reclaimable(&json!({"spec": spec, "status": {"phase": phase}})), wanted, "{phase} {spec}");
        }
    }
}
