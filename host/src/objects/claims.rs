//! Claims hold data, so a host claim is deleted only on proof: a deletion timestamp on the very tenant
//! claim that it copies. A finalizer keeps that proof in sight until it has been acted on.

use serde_json::{Value, json};

use crate::cluster::{Deletion, Patch};
use crate::config::NodeMode;
use crate::model::{Json, Key, Kind, Side, kind};
use crate::sync::{Failure, Tenant};
use crate::translate::markers;

pub const FINALIZER: &str = "podferry.io/host-claim";
/// Kubernetes' own, which stays while a pod of the tenant uses the claim.
pub const IN_USE: &str = "kubernetes.io/pvc-protection";
/// No such driver runs anywhere; a volume must have some source.
const DRIVER: &str = "podferry.io";
/// On a stand-in: the host volume that it stands for.
const HOST_VOLUME: &str = "podferry.io/host-volume";

/// What matters of the tenant's claim.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub uid: String,
    pub is_selected: bool,
    pub has_finalizer: bool,
    pub is_terminating: bool,
    pub is_in_use: bool,
    pub has_stand_in: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Nothing,
    AddFinalizer,
    Sync,
    /// Delete the host claim if there is one, then the stand-in, then the finalizer.
    Delete,
    /// Remove the finalizer and nothing else.
    LetGo,
    /// The host claim has no tenant claim, and nobody has seen that deleted.
    ReportKept,
    ReportLost,
}

/// `copied_from` is the UID in the host claim's marker.
pub fn decide(claim: Option<&Claim>, copied_from: Option<&str>) -> Step {
    let Some(claim) = claim else {
        return if copied_from.is_some() { Step::ReportKept } else { Step::Nothing };
    };
    let is_copied = copied_from == Some(&claim.uid);
    match claim {
        Claim { is_terminating: true, is_in_use: true, .. } => Step::Nothing,
        Claim { is_terminating: true, .. } if is_copied || claim.has_finalizer => Step::Delete,
        Claim { is_terminating: true, .. } => Step::Nothing,
        // A claim that has been copied keeps its finalizer, or its deletion would go unseen.
        Claim { is_selected: false, has_finalizer: true, .. } if !is_copied => Step::LetGo,
        Claim { is_selected: false, .. } => Step::Nothing,
        _ if copied_from.is_some() && !is_copied => Step::ReportKept,
        Claim { has_finalizer: false, .. } => Step::AddFinalizer,
        Claim { has_stand_in: true, .. } if !is_copied => Step::ReportLost,
        _ => Step::Sync,
    }
}

fn finalizers(claim: &Value) -> impl Iterator<Item = &str> {
    claim["metadata"]["finalizers"].items().iter().map(Json::text)
}

/// A claim that was restored from a backup has a new UID, and still names the stand-in of its old one.
fn stand_in(claim: &Value) -> Key {
    let own = format!("pvc-{}", claim.uid());
    let named = claim["spec"]["volumeName"].as_str().filter(|name| name.starts_with("pvc-") && name.len() == own.len());
    Key::global(&kind::VOLUME, named.unwrap_or(&own))
}

fn has_stand_in(claim: &Value) -> bool {
    claim["spec"]["volumeName"] == stand_in(claim).name
}

/// Whether a volume is a stand-in for this claim, or for a forerunner of its name.
fn stands_in(volume: &Value, claim: &Value) -> bool {
    let named = &volume["spec"]["claimRef"];
    volume["spec"]["csi"]["driver"] == DRIVER
        && named["namespace"] == claim.namespace()
        && named["name"] == claim.name()
}

pub(super) async fn reconcile(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    let original = tenant.cached(Side::Tenant, key);
    let object = original.as_ref().map(|original| original.value()).unwrap_or_default();
    if !tenant.kinds().contains(&kind::CLAIM) {
        return set_finalizer(tenant, &object, false).await;
    }
    if !tenant.syncs(&kind::CLAIM) {
        return Ok(());
    }
    let pipeline = tenant.pipeline();
    let place = pipeline.names.copy(key);
    let claim = original.as_ref().map(|original| Claim {
        uid: original.uid.clone(),
        is_selected: pipeline.settings.sync.selects(&kind::CLAIM, &object),
        has_finalizer: finalizers(&object).any(|finalizer| finalizer == FINALIZER),
        is_terminating: object.is_terminating(),
        is_in_use: finalizers(&object).any(|finalizer| finalizer == IN_USE)
            || tenant.is_named(&place.kind, &place.name),
        has_stand_in: has_stand_in(&object),
    });
    // One that is being deleted already is as good as gone.
    let copy = tenant.copy_of(key).filter(|copy| !copy.value().is_terminating() || is_of(copy, object.uid()));
    if original.is_none() {
        tenant.forget(key);
    }
    // A claim of the tenant's earlier identity: neither lost, nor this tenant's to use yet.
    let earlier =
        tenant.cached(Side::Host, &place).filter(|held| copy.is_none() && tenant.is_of_earlier_identity(held));
    if earlier.is_some() && claim.as_ref().is_some_and(|claim| !claim.is_terminating) {
        return Err(Failure::Refused(format!(
            "the host's claim {} waits for its admin to run podferry adopt",
            place.name
        )));
    }

    match (decide(claim.as_ref(), copy.as_ref().and_then(|copy| Some(&*copy.owner.as_ref()?.uid))), original) {
        (Step::AddFinalizer, _) => set_finalizer(tenant, &object, true).await,
        (Step::Sync, Some(original)) => super::sync(tenant, &original).await,
        (Step::Delete, _) => delete(tenant, key, &object).await,
        (Step::LetGo, _) => set_finalizer(tenant, &object, false).await,
        (Step::ReportKept, None) => {
            tracing::warn!(host = place.name, "the tenant has no such claim, but was not seen deleting it: it is kept");
            Ok(())
        }
        (Step::ReportKept, Some(_)) => Err(Failure::Refused(format!(
            "the host's claim {} holds the data of an earlier claim of this name; it is kept until the host's admin runs podferry adopt",
            place.name
        ))),
        (Step::ReportLost, _) if tenant.host.cluster.get(&place).await?.is_some() => Err(Failure::stale()),
        (Step::ReportLost, _) => Err(lost(&place)),
        (Step::Nothing | Step::Sync, _) => Ok(()),
    }
}

pub fn lost(place: &Key) -> Failure {
    Failure::Refused(format!(
        "the host's claim {} is gone, and is not replaced by an empty one; delete this claim to start anew",
        place.name
    ))
}

fn is_of(copy: &crate::cluster::Entry, uid: &str) -> bool {
    copy.owner.as_ref().is_some_and(|owner| owner.uid == uid)
}

async fn delete(tenant: &Tenant, key: &Key, claim: &Value) -> Result<(), Failure> {
    // The answer to its creation may have been lost, and after the finalizer there is no second chance.
    tenant.host.cluster.get(&tenant.pipeline().names.copy(key)).await?;
    if let Some(copy) = tenant.copy_of(key).filter(|copy| is_of(copy, claim.uid())) {
        tracing::info!(
            uid = claim.uid(),
            host = copy.key.name,
            "deleting the host's claim, as the tenant deleted its own"
        );
        tenant
            .host
            .cluster
            .delete(&copy.key, Deletion { version: Some(copy.version), ..Deletion::of(&copy.uid) })
            .await?;
    }
    let volume = tenant.cluster.get(&stand_in(claim)).await?;
    if let Some(volume) = volume.filter(|volume| stands_in(volume, claim)) {
        tenant.cluster.delete(&stand_in(claim), Deletion::of(volume.uid())).await?;
    }
    set_finalizer(tenant, claim, false).await
}

pub async fn set_finalizer(tenant: &Tenant, claim: &Value, wanted: bool) -> Result<(), Failure> {
    if finalizers(claim).any(|finalizer| finalizer == FINALIZER) != wanted {
        let list: Vec<_> =
            finalizers(claim).filter(|other| *other != FINALIZER).chain(wanted.then_some(FINALIZER)).collect();
        tenant.patch_unchanged(&kind::CLAIM, claim, json!({"metadata": {"finalizers": list}})).await?;
    }
    Ok(())
}

/// Of an existing claim's spec only these can change; the tenant may since have filled in a default class.
pub(super) async fn apply(
    tenant: &Tenant,
    claim: &Value,
    mut desired: Value,
    needs: Vec<(Kind, String)>,
) -> Result<Value, Failure> {
    let copy = tenant.copy_of(&Key::of(&kind::CLAIM, claim));
    // It has vanished since `decide` saw it, and must not be replaced by an empty one.
    if copy.is_none() && has_stand_in(claim) {
        return Err(Failure::stale());
    }
    if let Some(existing) = copy.as_ref().map(|copy| copy.value()) {
        let spec = desired.get_mut("spec").and_then(Value::as_object_mut).into_iter().flatten();
        for (field, value) in spec.filter(|(field, _)| !["resources", "volumeAttributesClassName"].contains(&&***field))
        {
            value.clone_from(&existing["spec"][field]);
        }
    }
    tenant.apply_over(copy, &kind::CLAIM, &desired, needs).await
}

/// The tenant's claim has its stand-in although the host's has no volume yet, so the host's phase must not show.
pub(super) fn is_bound_early(claim: &Value, copy: &Value) -> bool {
    claim["spec"]["volumeName"].is_string() && copy["status"]["phase"] == "Pending"
}

/// Gives the tenant's claim a stand-in volume once it needs one. Returns the tenant's claim.
pub(super) async fn follow_host(tenant: &Tenant, claim: Value, copy: &Value) -> Result<Value, Failure> {
    let key = stand_in(&claim);
    let is_mirror = tenant.pipeline().settings.nodes.mode == NodeMode::Mirror;
    let is_due = copy["status"]["phase"] == "Bound" || (is_mirror && scheduler_waits(tenant, &claim));
    if !is_due || claim["spec"]["volumeName"].as_str().is_some_and(|name| name != key.name) {
        return Ok(claim);
    }

    let mut desired = volume(&tenant.name, &claim, copy);
    key.write_to(&mut desired);
    let existing = tenant.cluster.get(&key).await?;
    if existing.as_ref().is_some_and(|volume| !stands_in(volume, &claim)) {
        return Ok(claim);
    }
    let host_volume = copy["spec"]["volumeName"].as_str();
    if let Some(name) =
        host_volume.filter(|_| existing.as_ref().is_none_or(|old| old.annotation(HOST_VOLUME).is_none()))
    {
        desired.set(&["metadata", "annotations", HOST_VOLUME], name);
        // The tenant's scheduler must know where the data is. Reading that is a right that podferry may lack.
        if is_mirror && let Ok(Some(real)) = tenant.host.cluster.get(&Key::global(&kind::VOLUME, name)).await {
            desired.set(&["spec", "nodeAffinity"], real["spec"]["nodeAffinity"].clone());
        }
    }
    match existing {
        None => drop(tenant.cluster.create(&kind::VOLUME, &desired).await?),
        Some(old) if crate::sync::patch::covers(&old, &desired) => {}
        Some(old) => drop(tenant.cluster.patch(&key, old.uid(), "", Patch::Merge(desired)).await?),
    }
    if claim["spec"]["volumeName"].is_null() {
        return tenant.patch_unchanged(&kind::CLAIM, &claim, json!({"spec": {"volumeName": key.name}})).await;
    }
    Ok(claim)
}

/// The host may bind a claim only once it has the pod, and the tenant's scheduler binds a pod only once its
/// claims are bound. So the stand-in comes first: when the scheduler has chosen a node, or knows no such class.
fn scheduler_waits(tenant: &Tenant, claim: &Value) -> bool {
    let class = Key::global(&kind::STORAGE_CLASS, claim["spec"]["storageClassName"].text());
    claim.annotation("volume.kubernetes.io/selected-node").is_some() || tenant.cached(Side::Tenant, &class).is_none()
}

fn volume(tenant: &str, claim: &Value, copy: &Value) -> Value {
    let (spec, given) = (&claim["spec"], &copy["status"]["capacity"]["storage"]);
    json!({
        "metadata": {"labels": {markers::TENANT: tenant}},
        "spec": {
            "capacity": {"storage": if given.is_null() { &spec["resources"]["requests"]["storage"] } else { given }},
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {"kind": "PersistentVolumeClaim", "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
            "csi": {"driver": DRIVER, "volumeHandle": stand_in(claim).name},
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn synced() -> Claim {
        Claim { uid: "a".into(), is_selected: true, has_finalizer: true, ..Claim::default() }
    }

    #[test]
    fn the_finalizer_comes_before_the_host_claim() {
        assert_eq!(decide(Some(&Claim { has_finalizer: false, ..synced() }), None), Step::AddFinalizer);
        assert_eq!(decide(Some(&synced()), None), Step::Sync);
    }

    #[test]
    fn nothing_but_the_deletion_of_an_unused_claim_leads_to_a_delete() {
        for bits in 0..32 {
            let [is_selected, has_finalizer, is_terminating, is_in_use, has_stand_in] =
                [1, 2, 4, 8, 16].map(|bit| bits & bit != 0);
            let claim = Claim { uid: "a".into(), is_selected, has_finalizer, is_terminating, is_in_use, has_stand_in };
            assert_eq!(decide(Some(&claim), Some("a")) == Step::Delete, is_terminating && !is_in_use, "{claim:?}");
        }
    }

    #[test]
    fn a_host_claim_without_its_own_tenant_claim_is_kept_and_not_handed_on() {
        assert_eq!(decide(None, Some("a")), Step::ReportKept);
        assert_eq!(decide(Some(&synced()), Some("earlier")), Step::ReportKept);
    }

    #[test]
    fn a_host_claim_that_vanished_is_not_replaced_by_an_empty_one() {
        assert_eq!(decide(Some(&Claim { has_stand_in: true, ..synced() }), None), Step::ReportLost);
    }
}
