//! Data that outlives its claim. The host's claim stays, with markers that name the tenant's volume in place of a claim.

use std::sync::Arc;

use podferry_model::{Json, Key, Owner, Side, kind, markers};
use podferry_pipeline::translate::volumes;
use serde_json::{Value, json};

use super::decide::{is_bound_to, says_delete};
use super::{delete_copy, is_ready, stand_in};
use crate::client::{Deletion, Entry, Patch, Tag};
use crate::sync::{Failure, Lane, Tenant};

/// On a kept claim, for people: the claim that last used it, as NAMESPACE/NAME.
const KEPT_FROM: &str = "podferry.io/kept-from";

pub(super) async fn keep(tenant: &Tenant, copy: &Entry, handle: Key, uid: String) -> Result<(), Failure> {
    let last = copy.owner.as_ref().map(|owner| format!("{}/{}", owner.key.namespace, owner.key.name));
    tracing::info!(host = copy.key.name, volume = handle.name, "keeping the host's claim for its volume");
    let owner = Owner { tenant: tenant.name.clone(), cluster: tenant.id.clone(), key: handle, uid, is_companion: true };
    let metadata = json!({"labels": {markers::NAMESPACE: null}, "annotations": {KEPT_FROM: last}});
    mark(tenant, copy, &owner, metadata).await
}

pub(super) async fn hand_over(tenant: &Tenant, kept: &Entry, claim: &Value) -> Result<(), Failure> {
    // Not from the caches: this may be the very claim that left the data, or the volume may be another's by now.
    let live = tenant.cluster.get(&Key::of(&kind::CLAIM, claim)).await?;
    live.filter(|live| live.version() == claim.version()).ok_or_else(Failure::stale)?;
    let volume = tenant.cluster.get(&stand_in::key(claim)).await?;
    volume.filter(|volume| is_bound_to(volume, claim)).ok_or_else(Failure::stale)?;
    tracing::info!(uid = claim.uid(), host = kept.key.name, "giving the kept data to a new claim");
    let owner = tenant.pipeline().owner(&kind::CLAIM, claim, &tenant.id);
    mark(tenant, kept, &owner, json!({"annotations": {markers::OWNER_KIND: null, KEPT_FROM: null}})).await
}

/// A pod that reached the host before its claim took over kept data names the empty copy, which is gone. It has never
/// run, so it is made anew.
pub(super) async fn free_stranded_pods(tenant: &Tenant, claim: &Entry) -> Result<(), Failure> {
    let (names, key) = (&tenant.pipeline().names, &claim.key);
    if tenant.copy_of(key).is_none() {
        return Ok(());
    }
    let places = [names.copy(key), names.companion(key, &claim.uid, &kind::CLAIM, &key.namespace)];
    for gone in places.iter().filter(|place| tenant.cached(Side::Host, place).is_none()) {
        let users = tenant.cache(Side::Host, &kind::POD).find(&Tag::Names(&kind::CLAIM, &gone.name));
        for pod in users.iter().filter(|pod| pod.outline()["spec"]["nodeName"].is_null()) {
            tenant.remove(pod).await?;
        }
    }
    Ok(())
}

/// Whether one of the tenant's host claims has the volume that a stand-in stands for.
pub(super) fn is_held(tenant: &Tenant, volume: &Value) -> bool {
    let held = tenant.cache(Side::Host, &kind::CLAIM).list("");
    held.iter().any(|copy| tenant.owner_of(copy).is_some() && stand_in::stands_for(volume, &copy.value()))
}

/// Changes the owner of a host claim in one write, unless the claim has changed since it was seen.
async fn mark(tenant: &Tenant, held: &Entry, owner: &Owner, metadata: Value) -> Result<(), Failure> {
    let mut patch = tenant.pipeline().names.stamp(owner, &Value::Null, json!({"metadata": metadata}), &held.key);
    patch.set(&["metadata", "resourceVersion"], held.version.to_string());
    Ok(tenant.host.cluster.patch(&held.key, &held.uid, "", Patch::Merge(patch)).await.map(drop)?)
}

/// Does for one of the tenant's volumes what its provisioner would.
pub async fn reconcile(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    let Some(volume) = tenant.cached(Side::Tenant, key).filter(|_| is_ready(tenant)).map(|it| it.value()) else {
        tenant.forget(key);
        return Ok(());
    };
    let claim = claim_key(&volume);
    match &claim {
        Some(claim) => tenant.queue.add(claim, Lane::Bulk),
        None => {
            let claims = tenant.cache(Side::Tenant, &kind::CLAIM).list("");
            let may_want = |claim: &&Arc<Entry>| !claim.mentions("\"volumeName\"") || claim.mentions(&key.name);
            claims.iter().filter(may_want).for_each(|claim| tenant.queue.add(&claim.key, Lane::Bulk));
        }
    }
    let is_served = |copy: Arc<Entry>| {
        let uid = volume["spec"]["claimRef"]["uid"].text();
        super::is_of(&copy, uid) && volume["status"]["phase"] != "Released"
    };
    if !volumes::is_stand_in(&volume) || claim.and_then(|claim| tenant.copy_of(&claim)).is_some_and(is_served) {
        return Ok(());
    }

    match orphan_of(tenant, &volume) {
        // Its claim went unseen, so nothing is deleted; the volume stays, and `Retain` can still save the data.
        Some(orphan) if says_delete(&volume) || tenant.is_named(&kind::CLAIM, &orphan.key.name) => Ok(()),
        Some(orphan) if tenant.is_of_earlier_identity(&orphan) => Ok(()),
        Some(orphan) => {
            tenant.confirm_orphan(&orphan).await?;
            keep(tenant, &orphan, volumes::handle(&volume), volume.uid().to_owned()).await
        }
        None if is_let_go(&volume) => delete(tenant, key, &volume).await,
        None => Ok(()),
    }
}

fn claim_key(volume: &Value) -> Option<Key> {
    let named = &volume["spec"]["claimRef"];
    Some(Key::new(&kind::CLAIM, named["namespace"].text(), named["name"].as_str()?))
}

/// The host claim behind a stand-in, if it still names a tenant claim, and that is gone.
fn orphan_of(tenant: &Tenant, volume: &Value) -> Option<Arc<Entry>> {
    let is_orphan = |owner: &Owner| {
        !owner.is_companion && tenant.cached(Side::Tenant, &owner.key).is_none_or(|claim| claim.uid != owner.uid)
    };
    let is_behind = |copy: &Entry, owner: &Owner| {
        volume["spec"]["claimRef"]["uid"] == owner.uid || stand_in::stands_for(volume, &copy.value())
    };
    tenant.cache(Side::Host, &kind::CLAIM).list("").into_iter().find(|copy| {
        let owner = tenant.marked_by_name(copy).filter(|owner| is_orphan(owner) && is_behind(copy, owner));
        owner.is_some_and(|owner| tenant.place_of(&owner.key) == copy.key) && !copy.value().is_terminating()
    })
}

/// The phase lags behind an edit of `claimRef`, so it counts only while that still names a claim by its UID.
fn is_let_go(volume: &Value) -> bool {
    let is_released = matches!(volume["status"]["phase"].text(), "Released" | "Failed");
    is_released && says_delete(volume) && !volume["spec"]["claimRef"]["uid"].text().is_empty()
}

async fn delete(tenant: &Tenant, key: &Key, seen: &Value) -> Result<(), Failure> {
    let claim = tenant.cluster.get(&claim_key(seen).ok_or_else(Failure::stale)?).await?;
    if claim.is_some_and(|claim| is_bound_to(seen, &claim) && stand_in::key(&claim) == *key) {
        return Ok(());
    }
    tenant.cluster.get(key).await?.filter(|live| live.version() == seen.version()).ok_or_else(Failure::stale)?;
    match tenant.kept_for(seen) {
        Some(kept) if tenant.is_of_earlier_identity(&kept) => return Ok(()),
        Some(kept) => delete_copy(tenant, &kept).await?,
        None => {}
    }
    Ok(tenant.cluster.delete(key, Deletion { version: seen.version(), ..Deletion::of(seen.uid()) }).await?)
}

/// For an admin: why a host claim without a tenant claim is kept, and how to let it go.
pub fn describe(tenant: &Tenant, held: &Entry) -> String {
    let (Key { namespace, name, .. }, object) = (&held.key, held.value());
    let size = object["status"]["capacity"]["storage"].as_str().unwrap_or("no volume");
    let on_host = format!("kubectl delete pvc {name} -n {namespace}");
    let Some(owner) = held.owner.as_ref().filter(|owner| owner.is_companion) else {
        return format!(
            "{} ({size}) is kept: its claim is gone, and was not seen being deleted. To let it go, on the host: {on_host}",
            held.key
        );
    };
    let volumes = tenant.cache(Side::Tenant, &kind::VOLUME).list("");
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
            assert_eq!(is_let_go(&json!({"spec": spec, "status": {"phase": phase}})), wanted, "{phase} {spec}");
        }
    }
}
