//! Claims hold data, so a host claim with a volume is deleted only on proof: a deletion timestamp on the very tenant
//! claim that it copies, and a volume that says `Delete`. A finalizer keeps that proof in sight until it has been
//! acted on. `docs/storage.md` has the whole life cycle.

mod classes;
mod copy;
pub mod decide;
mod matching;
mod offers;
mod retained;
mod stand_in;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::classes::explain;
pub(crate) use self::copy::apply;
pub use self::copy::source_of;
use self::decide::{Binding, Claim, Reclaim, Step, decide, is_bound_to, reclaim, says_delete};
pub use self::retained::describe as describe_kept;
pub(crate) use self::retained::reconcile as reconcile_volume;
pub(crate) use self::stand_in::{follow_host, hides_host_status};
use podferry_model::{Json, Key, Side, kind};
use podferry_pipeline::translate::{Halt, volumes};

use crate::client::{Deletion, Entry};
use crate::sync::{Failure, IN_USE, Tenant};

pub const FINALIZER: &str = "podferry.io/host-claim";

/// Keeps the classes and the free volumes that the tenant's API server and scheduler must see. Runs for ever.
pub async fn advertise(tenant: &Tenant) {
    futures::join!(classes::keep(tenant), offers::keep(tenant));
}

fn finalizers(claim: &Value) -> impl Iterator<Item = &str> {
    claim["metadata"]["finalizers"].items().iter().map(Json::text)
}

/// No claim is judged before the tenant's volumes are known.
fn is_ready(tenant: &Tenant) -> bool {
    tenant.syncs(&kind::CLAIM) && tenant.cache(Side::Tenant, &kind::VOLUME).is_ready()
}

fn named_volume(tenant: &Tenant, claim: &Value) -> Option<Value> {
    let key = Key::global(&kind::VOLUME, claim["spec"]["volumeName"].as_str()?);
    tenant.cached(Side::Tenant, &key).map(|volume| volume.value())
}

pub(crate) async fn reconcile(tenant: &Tenant, key: &Key) -> Result<(), Failure> {
    let original = tenant.cached(Side::Tenant, key);
    let object = original.as_ref().map(|original| original.value()).unwrap_or_default();
    // What is read of it is enough to let it go.
    if let Some(why) = original.as_ref().and_then(|it| it.unreadable.as_ref()).filter(|_| !object.is_terminating()) {
        return Err(Halt::too_large(why).into());
    }
    if !tenant.kinds().contains(&kind::CLAIM) {
        return set_finalizer(tenant, &object, false).await;
    }
    if !is_ready(tenant) {
        return Ok(());
    }
    let (place, volume) = (tenant.place_of(key), named_volume(tenant, &object));
    let kept = volume.as_ref().and_then(|volume| tenant.kept_for(volume));
    let claim = original.as_ref().map(|original| Claim {
        uid: original.uid.clone(),
        is_selected: tenant.pipeline().settings.sync.selects(&kind::CLAIM, &object),
        has_finalizer: finalizers(&object).any(|finalizer| finalizer == FINALIZER),
        is_terminating: object.is_terminating(),
        is_in_use: tenant.is_named(&place.kind, &place.name) || is_held_by_a_pod(tenant, &object),
        binding: Binding::of(&object, volume.as_ref(), kept.is_some()),
    });
    // One that is being deleted already is as good as gone.
    let copy = tenant.copy_of(key).filter(|copy| !copy.value().is_terminating() || is_of(copy, object.uid()));
    if original.is_none() {
        tenant.forget(key);
    }
    // A claim of the tenant's earlier identity: neither lost, nor this tenant's to use yet.
    let held = [tenant.cached(Side::Host, &place), kept.clone()];
    if let Some(earlier) = held.iter().flatten().find(|held| copy.is_none() && tenant.is_of_earlier_identity(held))
        && claim.as_ref().is_some_and(|claim| !claim.is_terminating)
    {
        let name = &earlier.key.name;
        return Err(Failure::Refused(format!(
            "the host's claim {name} is of another cluster by this tenant's name; podferry's log tells the host's admin what to do"
        )));
    }

    let seen = copy
        .as_deref()
        .and_then(|copy| Some(decide::Copy { of: copy.owner.as_ref()?.uid.clone(), has_volume: has_volume(copy) }));
    match (decide(claim.as_ref(), seen.as_ref()), original) {
        (Step::AddFinalizer, _) => set_finalizer(tenant, &object, true).await,
        (Step::Sync, Some(original)) if matching::leaves_to_host(tenant, &object, copy.as_deref()).await? => {
            retained::free_stranded_pods(tenant, &original).await?;
            crate::objects::sync(tenant, &original).await
        }
        (Step::TakeOver, _) => retained::hand_over(tenant, &*kept.ok_or_else(Failure::stale)?, &object).await,
        (Step::Discard, _) => delete_copy(tenant, &*copy.ok_or_else(Failure::stale)?).await,
        (Step::Reclaim, _) => release(tenant, key, object).await,
        (Step::LetGo, _) => set_finalizer(tenant, &object, false).await,
        (Step::AwaitVolume, _) => matching::await_named(tenant, &object, volume).await,
        (Step::ReportKept, None) => {
            tracing::warn!(host = place.name, "the tenant has no such claim, but was not seen deleting it: it is kept");
            Ok(())
        }
        (Step::ReportKept, Some(_)) => Err(Failure::Refused(format!(
            "the host's claim {} holds the data of an earlier claim of this name; it is kept until the host's admin runs podferry adopt",
            place.name
        ))),
        (Step::ReportLost, _) if tenant.host.cluster.get(&place).await?.is_some() => Err(Failure::stale()),
        (Step::ReportLost, _) if volume.is_some_and(|volume| retained::is_held(tenant, &volume)) => {
            Err(Failure::Waiting(
                "its volume's data is still another claim's; it passes on once that is gone, if the volume says Retain"
                    .to_owned(),
            ))
        }
        (Step::ReportLost, _) => Err(Failure::Refused(format!(
            "the host's claim {} is gone, and is not replaced by an empty one; delete this claim to start anew",
            place.name
        ))),
        (Step::Nothing | Step::Sync, _) => Ok(()),
    }
}

/// Whether Kubernetes still protects a deleted claim for a pod that is on a node, and so must be able to run.
fn is_held_by_a_pod(tenant: &Tenant, claim: &Value) -> bool {
    let mounts = |pod: &Value| {
        let is_it = |volume: &Value| match pod.ephemeral_claim(volume) {
            Some(name) => name == claim.name(),
            None => volume["persistentVolumeClaim"]["claimName"] == claim.name(),
        };
        pod["spec"]["nodeName"].is_string() && pod["spec"]["volumes"].items().iter().any(is_it)
    };
    let may_mount = |pod: &&Arc<Entry>| pod.mentions(claim.name()) || claim.name().starts_with(&pod.key.name);
    claim.is_terminating()
        && finalizers(claim).any(|finalizer| finalizer == IN_USE)
        && tenant
            .cache(Side::Tenant, &kind::POD)
            .list(claim.namespace())
            .iter()
            .filter(may_mount)
            .any(|pod| mounts(&pod.value()))
}

fn is_of(copy: &Entry, uid: &str) -> bool {
    copy.owner.as_ref().is_some_and(|owner| owner.uid == uid)
}

fn has_volume(copy: &Entry) -> bool {
    copy.value()["spec"]["volumeName"].is_string()
}

/// Lets a deleted claim go. Each request is safe to repeat, and the finalizer goes last.
async fn release(tenant: &Tenant, key: &Key, mut claim: Value) -> Result<(), Failure> {
    // The answer to its creation may have been lost, and after the finalizer there is no second chance.
    tenant.host.cluster.get(&tenant.place_of(key)).await?;
    let copy = tenant.copy_of(key).filter(|copy| is_of(copy, claim.uid()) && !copy.value().is_terminating());
    // The host bound it while podferry was away, and only a stand-in can say what becomes of the data.
    if let Some(copy) = copy.as_ref().filter(|copy| has_volume(copy) && claim["spec"]["volumeName"].is_null()) {
        claim = follow_host(tenant, claim, &copy.value()).await?;
    }
    let claim = &claim;
    // Not from the cache: `Retain` may have been set a moment before the deletion.
    let volume = tenant.cluster.get(&stand_in::key(claim)).await?;
    if let Some(copy) = copy {
        match reclaim(claim, volume.as_ref(), &copy.value()) {
            Reclaim::Keep(handle, uid) => retained::keep(tenant, &copy, handle, uid).await?,
            Reclaim::Delete => {
                copy::delete_source(tenant, &copy.value()).await?;
                delete_copy(tenant, &copy).await?;
            }
        }
    }
    // One that has data on the host stays until that is gone too.
    let is_spent =
        |volume: &&Value| volumes::is_stand_in(volume) && says_delete(volume) && tenant.kept_for(volume).is_none();
    if let Some(volume) = volume.as_ref().filter(is_spent).filter(|volume| is_bound_to(volume, claim)) {
        tenant.cluster.delete(&stand_in::key(claim), Deletion::of(volume.uid())).await?;
    }
    set_finalizer(tenant, claim, false).await
}

/// Only as it was seen: since then it may have got a volume, or passed to another claim.
async fn delete_copy(tenant: &Tenant, copy: &Entry) -> Result<(), Failure> {
    if copy.value().is_terminating() {
        return Ok(());
    }
    tracing::info!(host = copy.key.name, "deleting the host's claim");
    let deletion = Deletion { version: Some(copy.version), ..Deletion::of(&copy.uid) };
    Ok(tenant.host.cluster.delete(&copy.key, deletion).await?)
}

pub async fn set_finalizer(tenant: &Tenant, claim: &Value, wanted: bool) -> Result<(), Failure> {
    if finalizers(claim).any(|finalizer| finalizer == FINALIZER) != wanted {
        let list: Vec<_> =
            finalizers(claim).filter(|other| *other != FINALIZER).chain(wanted.then_some(FINALIZER)).collect();
        tenant.patch_unchanged(&kind::CLAIM, claim, json!({"metadata": {"finalizers": list}})).await?;
    }
    Ok(())
}
