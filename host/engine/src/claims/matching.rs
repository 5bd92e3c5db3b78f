//! A volume that the tenant already has comes before a new one, as in any cluster. Without this the host would
//! provision before the tenant's controller has bound, and in most node modes no scheduler would ever bind.

use podferry_model::{Json, Key, Side, kind};
use podferry_pipeline::config::NodeMode;
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::{Halt, volumes};
use podferry_sdk::Quantity;
use serde_json::{Value, json};

use super::{classes, delete_copy, has_volume, stand_in};
use crate::client::{Entry, Tag};
use crate::sync::{Failure, Syncer};

/// Who gives a claim its volume.
#[derive(PartialEq)]
pub(super) enum Provider {
    Host,
    Tenant,
}

/// If one of the tenant's volumes is meant for a claim, deletes the claim's empty copy or reserves that volume.
pub(super) async fn find_volume(syncer: &Syncer, claim: &Value, copy: Option<&Entry>) -> Result<Provider, Failure> {
    if claim["spec"]["volumeName"].is_string() || copy.is_some_and(has_volume) {
        return Ok(Provider::Host);
    }
    let cache = syncer.reader.cache(Side::Tenant, &kind::VOLUME);
    let candidates = |tag| {
        let has_data = |volume: &Value| volumes::names_storage(volume) || syncer.reader.kept_for(volume).is_some();
        let volumes = cache.find(&tag).into_iter().map(|volume| volume.value());
        volumes.filter(|volume| has_data(volume) || is_promised(volume, claim)).collect::<Vec<_>>()
    };
    let mut volumes = candidates(Tag::ClaimedBy(claim.namespace(), claim.name()));
    // Once the copy has a user, the host is provisioning, and a volume that turns up now is too late.
    let is_underway = copy.is_some_and(|copy| syncer.reader.is_named(&copy.place()));
    if !is_underway && claim.annotation(stand_in::SELECTED_NODE).is_none() {
        volumes.extend(candidates(Tag::Unclaimed));
    }
    let Some(volume) = choose(claim, &volumes) else { return Ok(Provider::Host) };

    syncer.read_in_tenant(&(Key::of(&kind::CLAIM, claim), Hook::ToHost), &Key::of(&kind::VOLUME, volume));
    if let Some(copy) = copy {
        delete_copy(syncer, copy).await?;
        return Ok(Provider::Tenant);
    }
    check_would_pass(syncer, claim, volume).await?;
    // A scheduler knows better which of several volumes the pod can reach.
    if volume["spec"]["claimRef"].is_null() && syncer.reader.pipeline().settings.nodes.mode != NodeMode::Mirror {
        reserve(syncer, volume, claim).await?;
    }
    Ok(Provider::Tenant)
}

/// The tenant's controller binds such a stand-in even if its data is lost, and an empty copy must not pass for that.
fn is_promised(volume: &Value, claim: &Value) -> bool {
    let is_for_earlier_data = !stand_in::is_offer(volume) && volume.name() != stand_in::own_name(claim);
    volumes::is_stand_in(volume) && is_for_earlier_data && volume["spec"]["claimRef"].is_object()
}

/// For a claim that names a volume which is not bound to it.
pub(super) async fn await_named(syncer: &Syncer, claim: &Value, volume: Option<Value>) -> Result<(), Failure> {
    let name = claim["spec"]["volumeName"].text();
    let why = match volume {
        None => "was not found",
        Some(volume) if volume["status"]["phase"] == "Released" => "is Released; remove its spec.claimRef to use it",
        Some(volume) if volume["spec"]["claimRef"].is_object() => "is not bound to this claim",
        // The first claim got this class as the host's default, which the tenant may not know to fill in.
        Some(volume)
            if classes::of(claim).is_none() && syncer.reader.kept_for(&volume).is_some() && fits(&volume, claim) =>
        {
            return reserve(syncer, &volume, claim).await;
        }
        Some(volume) => {
            check_would_pass(syncer, claim, &volume).await?;
            "is not bound to this claim"
        }
    };
    Err(Failure::Waiting(format!("the volume {name} {why}")))
}

/// Admission refuses the binding itself, and only the tenant's controller would hear why.
async fn check_would_pass(syncer: &Syncer, claim: &Value, volume: &Value) -> Result<(), Failure> {
    let mut bound = claim.clone();
    bound.set(&["spec", "volumeName"], volume.name());
    let translation =
        syncer.translator.preview(move |pipeline, context| pipeline.to_host(&kind::CLAIM, &bound, context));
    match translation.await.object {
        Err(refusal @ Halt::Deny(_)) => Err(refusal.into()),
        _ => Ok(()),
    }
}

/// As a scheduler does it. The tenant's controller completes the binding, or undoes it if the claim got another.
async fn reserve(syncer: &Syncer, volume: &Value, claim: &Value) -> Result<(), Failure> {
    let named = json!({"kind": "PersistentVolumeClaim", "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()});
    let patch = json!({"metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}, "spec": {"claimRef": named}});
    Ok(syncer.tenant.patch_unchanged(&kind::VOLUME, volume, patch).await.map(drop)?)
}

/// Kubernetes' own choice: the volume that is reserved for the claim, or else the smallest free one of its class.
fn choose<'a>(claim: &Value, volumes: &'a [Value]) -> Option<&'a Value> {
    let is_eligible = |volume: &&Value| match &volume["spec"]["claimRef"] {
        Value::Null => classes::of(volume).unwrap_or_default() == classes::of(claim).unwrap_or_default(),
        named => ["", claim.uid()].contains(&named["uid"].text()),
    };
    let rank = |volume: &&Value| (volume["spec"]["claimRef"].is_null(), capacity(volume));
    volumes.iter().filter(|volume| fits(volume, claim)).filter(is_eligible).min_by_key(rank)
}

fn fits(volume: &Value, claim: &Value) -> bool {
    let offered = &volume["spec"];
    let requested = &claim["spec"];
    let mode = |spec: &Value| spec["volumeMode"] == "Block";
    !volume.is_terminating()
        && capacity(volume) >= Quantity::from_json(&requested["resources"]["requests"]["storage"])
        && requested["accessModes"].items().iter().all(|asked| offered["accessModes"].items().contains(asked))
        && mode(offered) == mode(requested)
        && offered["volumeAttributesClassName"].text() == requested["volumeAttributesClassName"].text()
        && (requested["selector"].is_null() || !offered["claimRef"].is_null())
}

fn capacity(volume: &Value) -> Option<Quantity> {
    Quantity::from_json(&volume["spec"]["capacity"]["storage"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn volume(name: &str, changes: Value) -> Value {
        let mut spec =
            json!({"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "a"});
        json_patch::merge(&mut spec, &changes);
        json!({"metadata": {"name": name}, "spec": spec})
    }

    fn chosen(volumes: &[Value]) -> &str {
        let size = json!({"requests": {"storage": "1Gi"}});
        let spec = json!({"resources": size, "accessModes": ["ReadWriteOnce"], "storageClassName": "a"});
        choose(&json!({"metadata": {"uid": "u"}, "spec": spec}), volumes).map_or("", Json::name)
    }

    #[test]
    fn a_reserved_volume_of_any_class_comes_before_the_smallest_free_one() {
        let (large, small) = (volume("large", json!({})), volume("small", json!({"capacity": {"storage": "1024Mi"}})));
        let reserved = volume("reserved", json!({"claimRef": {"name": "data"}, "storageClassName": "b"}));
        assert_eq!(chosen(&[large.clone(), small.clone()]), "small");
        assert_eq!(chosen(&[large, small, reserved]), "reserved");
    }

    #[test]
    fn a_volume_that_kubernetes_would_not_bind_holds_up_no_claim() {
        for changes in [
            json!({"claimRef": {"name": "data", "uid": "earlier"}}),
            json!({"storageClassName": null}),
            json!({"capacity": {"storage": "1G"}}),
            json!({"accessModes": ["ReadOnlyMany"]}),
            json!({"volumeMode": "Block"}),
        ] {
            assert_eq!(chosen(&[volume("v", changes.clone())]), "", "{changes}");
        }
    }
}
