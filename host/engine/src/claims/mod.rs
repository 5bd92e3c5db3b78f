//! Claims hold data, so a host claim with a volume is deleted only on proof: a deletion timestamp on the very tenant
//! claim that it copies, and a volume that says `Delete`. A finalizer keeps that proof in sight until it has been
//! acted on. `docs/concepts/storage.md` has the whole life cycle.

mod classes;
mod copy;
pub mod decide;
mod matching;
mod offers;
mod retained;
mod stand_in;

use std::sync::Arc;

use serde_json::Value;

use crate::client::Writer;
use crate::life_cycle::{Desired, LifeCycle};

pub use self::copy::source_of;
pub(crate) use self::copy::{MUTABLE, keep_what_is_fixed};
use self::decide::{Binding, Claim, Reclaim, Step, decide, is_bound_to, reclaim, says_delete};
use self::matching::Provider;
pub use self::retained::describe as describe_kept;
pub(crate) use self::retained::reconcile as reconcile_volume;
use podferry_model::{HostKey, Json, Key, Side, Uid, kind};
use podferry_pipeline::translate::{Halt, volumes};

use crate::client::{Deletion, Entry};
use crate::sync::{Failure, Finalizer, IN_USE, Syncer};

/// Keeps the classes and the free volumes that the tenant's API server and scheduler must see. Runs for ever.
pub async fn advertise(syncer: &Syncer) {
    futures::join!(classes::keep(syncer), offers::keep(syncer));
}

pub(crate) struct Claims;

impl LifeCycle for Claims {
    const KEEPS_SKIPPED_COPY: bool = true;

    async fn write_copy(syncer: &Syncer, _: &Key, claim: &Value, desired: Desired) -> Result<Value, Failure> {
        copy::apply(syncer, claim, desired.copy, desired.volume, desired.needs).await
    }

    async fn follow_host(syncer: &Syncer, claim: Value, copy: &Value) -> Result<Value, Failure> {
        stand_in::follow_host(syncer, claim, copy).await
    }

    fn shows_host_status(syncer: &Syncer, claim: &Value, copy: &Value) -> bool {
        !stand_in::hides_host_status(syncer, claim, copy)
    }
}

/// No claim is judged before the tenant's volumes are known.
fn is_ready(syncer: &Syncer) -> bool {
    syncer.reader.syncs(&kind::CLAIM) && syncer.reader.cache(Side::Tenant, &kind::VOLUME).is_ready()
}

fn named_volume(syncer: &Syncer, claim: &Value) -> Option<Value> {
    let key = Key::global(&kind::VOLUME, claim["spec"]["volumeName"].as_str()?);
    syncer.reader.in_tenant(&key).map(|volume| volume.value())
}

pub(crate) async fn reconcile(syncer: &Syncer, key: &Key) -> Result<(), Failure> {
    let original = syncer.reader.in_tenant(key);
    let object = original.as_ref().map(|original| original.value()).unwrap_or_default();
    // What is read of it is enough to let it go.
    if let Some(why) = original.as_ref().and_then(|it| it.unreadable.as_ref()).filter(|_| !object.is_terminating()) {
        return Err(Halt::too_large(why).into());
    }
    if !syncer.reader.is_configured(&kind::CLAIM) {
        return set_finalizer(&syncer.tenant, &object, false).await;
    }
    // Without the finalizer its deletion would go unseen, and its data would stay on the host for good.
    if !syncer.reader.kinds().contains(&kind::CLAIM) && object.is_terminating() && Finalizer::CLAIM.is_on(&object) {
        return Err(Failure::Waiting("waiting for the host to let podferry delete its copy".to_owned()));
    }
    if !is_ready(syncer) {
        return Ok(());
    }
    let place = syncer.reader.place_of(key);
    let volume = named_volume(syncer, &object);
    let kept = volume.as_ref().and_then(|volume| syncer.reader.kept_for(volume));
    let claim = original.as_ref().map(|original| Claim {
        uid: original.uid.clone(),
        is_selected: syncer.reader.pipeline().settings.sync.selects(&kind::CLAIM, &object),
        has_finalizer: Finalizer::CLAIM.is_on(&object),
        is_terminating: object.is_terminating(),
        is_in_use: syncer.reader.is_named(&place) || is_held_by_a_pod(syncer, &object),
        binding: Binding::of(&object, volume.as_ref(), kept.is_some()),
    });
    // One that is being deleted already is as good as gone.
    let copy = syncer.reader.copy_of(key).filter(|copy| !copy.value().is_terminating() || is_of(copy, &object));
    if original.is_none() {
        syncer.forget(key);
    }
    // A claim of the tenant's earlier identity: neither lost, nor this tenant's to use yet.
    let held = [syncer.reader.on_host(&place), kept.clone()];
    if let Some(earlier) =
        held.iter().flatten().find(|held| copy.is_none() && syncer.identity.is_of_earlier_identity(held))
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
        (Step::AddFinalizer, _) => set_finalizer(&syncer.tenant, &object, true).await,
        (Step::Sync, Some(original)) => {
            let provider = matching::find_volume(syncer, &object, copy.as_deref()).await?;
            if provider == Provider::Tenant {
                return Ok(());
            }
            retained::free_stranded_pods(syncer, &original).await?;
            crate::objects::sync::<Claims>(syncer, &original).await
        }
        (Step::TakeOver, _) => retained::hand_over(syncer, &*kept.ok_or_else(Failure::stale)?, &object).await,
        (Step::Discard, _) => delete_copy(syncer, &*copy.ok_or_else(Failure::stale)?).await,
        (Step::Reclaim, _) => release(syncer, key, object).await,
        (Step::RemoveFinalizer, _) => match confirmed_copy(syncer, key, &object).await? {
            Some(_) => Err(Failure::stale()),
            None => set_finalizer(&syncer.tenant, &object, false).await,
        },
        (Step::AwaitVolume, _) => matching::await_named(syncer, &object, volume).await,
        (Step::ReportKept, None) => {
            tracing::warn!(
                host = place.name(),
                "the tenant has no such claim, but was not seen deleting it: it is kept"
            );
            Ok(())
        }
        (Step::ReportKept, Some(_)) => Err(Failure::Refused(format!(
            "the host's claim {} holds the data of an earlier claim of this name; it is kept until the host's admin runs podferry adopt",
            place.name()
        ))),
        (Step::ReportLost, _) => report_lost(syncer, &place, volume).await,
        (Step::Nothing, _) | (Step::Sync, None) => Ok(()),
    }
}

/// For a claim that has had a copy, and has none in the cache. `volume` is the one that it names.
async fn report_lost(syncer: &Syncer, place: &HostKey, volume: Option<Value>) -> Result<(), Failure> {
    let live = syncer.host.get(place.as_key()).await?;
    if live.is_some() {
        return Err(Failure::stale());
    }
    if volume.is_some_and(|volume| retained::is_held(syncer, &volume)) {
        return Err(Failure::Waiting(
            "its volume's data is still another claim's; it passes on once that is gone, if the volume says Retain"
                .to_owned(),
        ));
    }
    Err(Failure::Refused(format!(
        "the host's claim {} is gone, and is not replaced by an empty one; the host's admin can bring its data back under that name",
        place.name()
    )))
}

/// Whether Kubernetes still protects a deleted claim for a pod that is on a node, and so must be able to run.
fn is_held_by_a_pod(syncer: &Syncer, claim: &Value) -> bool {
    let mounts = |pod: &Value| {
        let is_it = |volume: &Value| match pod.ephemeral_claim(volume) {
            Some(name) => name == claim.name(),
            None => volume["persistentVolumeClaim"]["claimName"] == claim.name(),
        };
        pod["spec"]["nodeName"].is_string() && pod["spec"]["volumes"].items().iter().any(is_it)
    };
    let may_mount = |pod: &&Arc<Entry>| pod.mentions(claim.name()) || claim.name().starts_with(&pod.key.name);
    claim.is_terminating()
        && Finalizer(IN_USE).is_on(claim)
        && syncer
            .reader
            .cache(Side::Tenant, &kind::POD)
            .list(claim.namespace())
            .iter()
            .filter(may_mount)
            .any(|pod| mounts(&pod.value()))
}

fn is_of(copy: &Entry, claim: &Value) -> bool {
    copy.owner.as_ref().is_some_and(|owner| owner.is(claim))
}

fn has_volume(copy: &Entry) -> bool {
    copy.value()["spec"]["volumeName"].is_string()
}

/// The claim's copy by the host's own word. The answer to its creation may have been lost, or have gone to an earlier
/// leader, and after the finalizer there is no second chance.
async fn confirmed_copy(syncer: &Syncer, key: &Key, claim: &Value) -> Result<Option<Arc<Entry>>, Failure> {
    let kept = named_volume(syncer, claim).and_then(|volume| syncer.reader.kept_for(&volume));
    let mut places = syncer.reader.places_of_claim(key);
    places.extend(kept.map(|kept| kept.place()));
    let is_its = |copy: &Arc<Entry>| {
        syncer.identity.owner_of(copy).is_some() && is_of(copy, claim) && !copy.value().is_terminating()
    };
    let mut copy = None;
    for place in places {
        // The cache may still hold what the host lacks.
        let found = syncer.host.get(place.as_key()).await?.and_then(|_| syncer.reader.on_host(&place));
        copy = copy.or(found.filter(is_its));
    }
    Ok(copy)
}

/// Lets a deleted claim go. Each request is safe to repeat, and the finalizer goes last.
async fn release(syncer: &Syncer, key: &Key, mut claim: Value) -> Result<(), Failure> {
    let copy = confirmed_copy(syncer, key, &claim).await?;
    // The host bound it while podferry was away, and only a stand-in can say what becomes of the data.
    if let Some(copy) = copy.as_ref().filter(|copy| has_volume(copy) && claim["spec"]["volumeName"].is_null()) {
        claim = stand_in::follow_host(syncer, claim, &copy.value()).await?;
    }
    let claim = &claim;
    // Not from the cache: `Retain` may have been set a moment before the deletion.
    let volume = syncer.tenant.get(&stand_in::key(claim)).await?;
    if let Some(copy) = copy {
        match reclaim(claim, volume.as_ref(), &copy.value()) {
            Reclaim::Keep(handle, uid) => retained::keep(syncer, &copy, handle, uid).await?,
            Reclaim::Delete => {
                copy::delete_source(syncer, &copy.value()).await?;
                delete_copy(syncer, &copy).await?;
            }
        }
    }
    // One that has data on the host stays until that is gone too.
    let is_obsolete = |volume: &&Value| {
        volumes::is_stand_in(volume) && says_delete(volume) && syncer.reader.kept_for(volume).is_none()
    };
    if let Some(volume) = volume.as_ref().filter(is_obsolete).filter(|volume| is_bound_to(volume, claim)) {
        syncer.tenant.delete(&stand_in::key(claim), Deletion::of(&Uid::of(volume))).await?;
    }
    set_finalizer(&syncer.tenant, claim, false).await
}

/// Only as it was seen: since then it may have got a volume, or passed to another claim.
async fn delete_copy(syncer: &Syncer, copy: &Entry) -> Result<(), Failure> {
    if copy.value().is_terminating() {
        return Ok(());
    }
    tracing::info!(host = copy.key.name, "deleting the host's claim");
    let deletion = Deletion { version: Some(copy.version), ..Deletion::of(&copy.uid) };
    Ok(syncer.host.delete(&copy.key, deletion).await?)
}

pub async fn set_finalizer(tenant: &Writer, claim: &Value, wanted: bool) -> Result<(), Failure> {
    Finalizer::CLAIM.set(tenant, &kind::CLAIM, claim, wanted).await.map(drop)
}
