//! Writes a claim's copy, and the host's volume for a source that the tenant named.

use podferry_model::{Applied, Json, Key, Kind, Names, Owner, Uid, kind, markers};
use podferry_sdk::Quantity;
use serde_json::Value;

use super::decide::Binding;
use super::{classes, delete_copy, named_volume};
use crate::client::{ApiError, Cluster, Deletion};
use crate::sync::{Failure, Syncer};

/// Of an existing claim's spec only these can change.
pub(crate) const MUTABLE: [&str; 2] = ["resources", "volumeAttributesClassName"];

/// `source` is the host's volume for one that the tenant made.
pub async fn apply(
    syncer: &Syncer,
    claim: &Value,
    mut desired: Value,
    source: Option<Value>,
    needs: Vec<(Kind, String)>,
) -> Result<Value, Failure> {
    let seen = syncer.reader.copy_of(&Key::of(&kind::CLAIM, claim));
    let volume = named_volume(syncer, claim);
    let is_kept = volume.as_ref().is_some_and(|volume| syncer.reader.kept_for(volume).is_some());
    let binding = Binding::of(claim, volume.as_ref(), is_kept);
    let existing = seen.as_ref().map(|seen| seen.value());
    // Things have changed since `decide` saw them, and the claim must not get an empty volume.
    let is_outdated = match &existing {
        None => !matches!((binding, &source), (Binding::Open, None) | (Binding::Own, Some(_))),
        Some(existing) => {
            existing.name() != desired.name() || (source.is_some() && existing.annotation(markers::SOURCE).is_none())
        }
    };
    if is_outdated {
        return Err(Failure::stale());
    }
    match seen.as_deref().zip(existing.as_ref()) {
        None => {
            // The cache may show a claim that has gone since, and nothing would ever delete its copy.
            let live = syncer.tenant.get(&Key::of(&kind::CLAIM, claim)).await?;
            live.filter(|live| live.version() == claim.version()).ok_or_else(Failure::stale)?;
            classes::confine_if_classless(syncer, claim, &mut desired).await?;
        }
        Some((seen, existing)) if binding == Binding::Open && classes::is_confined_in_vain(existing) => {
            return delete_copy(syncer, seen).await.and(Err(Failure::stale()));
        }
        Some((_, existing)) => keep_what_is_fixed(&mut desired, existing),
    }
    let copy = syncer.host.apply_over(seen, &kind::CLAIM, &desired, needs).await?;

    match source {
        Some(source) if copy["status"]["phase"] != "Bound" => create_source(syncer, source, &copy).await?,
        Some(source) => {
            let made = source_of(&syncer.host, &syncer.identity.names, &copy).await?;
            if made.is_some_and(|made| ["nfs", "csi"].iter().any(|it| made["spec"][it] != source["spec"][it])) {
                let message = "its volume names other storage than it did, and its pods still see the earlier data";
                syncer.events.warn(claim, "VolumeIgnored", message).await;
            }
        }
        None if matches!(binding, Binding::Own | Binding::Kept) && copy.annotation(markers::SOURCE).is_none() => {
            let name = claim["spec"]["volumeName"].text();
            let message =
                format!("the host had bound this claim already, so its pods do not see the data of the volume {name}");
            syncer.events.warn(claim, "VolumeIgnored", &message).await;
        }
        None => classes::check(syncer, claim, &copy).await,
    }
    Ok(copy)
}

/// The tenant may since have filled in a class, and a claim that took over kept data may ask for other things than
/// the one that the copy was made for.
pub(crate) fn keep_what_is_fixed(desired: &mut Value, existing: &Value) {
    let sent = Applied::read(existing).sent;
    let fields: Vec<_> =
        desired["spec"].fields().chain(sent["spec"].fields()).map(|(field, _)| field.clone()).collect();
    for field in fields.iter().filter(|field| !MUTABLE.contains(&field.as_str())) {
        desired.set(&["spec", field], existing["spec"][field].clone());
    }
    let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].clone();
    let capacity = Quantity::from_json(&existing["status"]["capacity"]["storage"]);
    if Quantity::from_json(&size(desired)).zip(capacity).is_some_and(|(asked, capacity)| asked <= capacity) {
        desired.set(&["spec", "resources"], existing["spec"]["resources"].clone());
    }
    if let Some(source) = existing.annotation(markers::SOURCE) {
        desired.set(&["metadata", "annotations", markers::SOURCE], source);
    }
}

/// After the claim, which names it, so that no crash leaves a volume that nothing leads to.
async fn create_source(syncer: &Syncer, mut source: Value, copy: &Value) -> Result<(), Failure> {
    source.set(&["spec", "claimRef", "uid"], copy.uid());
    let error = match syncer.host.create(&kind::VOLUME, &source).await {
        Err(error) if error.is_already_exists() => error,
        Err(error) if error.is_forbidden() => {
            return Err(Failure::Failed(format!("{error}; podferry must get, create and delete persistentvolumes")));
        }
        created => return Ok(created.map(drop)?),
    };
    match source_of(&syncer.host, &syncer.identity.names, copy).await? {
        Some(made) if made["spec"]["claimRef"]["uid"] == copy.uid() => Ok(()),
        // It is that of an earlier copy, which was deleted on the host.
        Some(made) => {
            syncer.host.delete(&Key::of(&kind::VOLUME, &made), Deletion::of(&Uid::of(&made))).await?;
            Err(Failure::stale())
        }
        None => Err(error.into()),
    }
}

/// The volume says `Retain`, so the data stays at its source.
pub(super) async fn delete_source(syncer: &Syncer, copy: &Value) -> Result<(), Failure> {
    match source_of(&syncer.host, &syncer.identity.names, copy).await? {
        Some(made) => Ok(syncer.host.delete(&Key::of(&kind::VOLUME, &made), Deletion::of(&Uid::of(&made))).await?),
        None => Ok(()),
    }
}

/// The volume that podferry made for a host claim, if it made one.
pub async fn source_of(host: &Cluster, names: &Names, copy: &Value) -> Result<Option<Value>, ApiError> {
    let Some(name) = copy.annotation(markers::SOURCE).and(copy["spec"]["volumeName"].as_str()) else { return Ok(None) };
    let volume = match host.get(&Key::global(&kind::VOLUME, name)).await {
        // A right that was never given, or has been taken away, must not hold up the claim's deletion.
        Err(error) if error.is_forbidden() => {
            tracing::warn!("the host's volume {name} may be left behind: {error}");
            None
        }
        found => found?,
    };
    Ok(volume.filter(|volume| {
        Owner::read(&kind::VOLUME, volume).is_some_and(|owner| owner.tenant == names.tenant)
            && volume["spec"]["claimRef"]["namespace"] == names.host_namespace
    }))
}

#[cfg(test)]
mod tests {
    use podferry_model::patch::shape;
    use serde_json::json;

    use super::*;

    fn sized(size: &str) -> Value {
        json!({"spec": {"resources": {"requests": {"storage": size}}}})
    }

    #[test]
    fn only_a_request_beyond_the_capacity_changes_the_copys() {
        let mut existing = sized("2Gi");
        existing.set(&["status", "capacity", "storage"], "4Gi");
        for (asked, sent) in [("1Gi", "2Gi"), ("4096Mi", "2Gi"), ("5Gi", "5Gi")] {
            let mut desired = sized(asked);
            keep_what_is_fixed(&mut desired, &existing);
            assert_eq!(desired, sized(sent));
        }
    }

    #[test]
    fn a_later_claim_takes_away_nothing_that_the_first_one_sent() {
        let spec = json!({"dataSource": {"name": "x"}, "accessModes": ["ReadWriteMany"]});
        let mut existing = json!({"spec": spec});
        Applied { sent: shape(&existing), ..Applied::default() }.write_to(&mut existing);
        let mut desired = json!({"spec": {"accessModes": ["ReadWriteOnce"]}});
        keep_what_is_fixed(&mut desired, &existing);
        assert_eq!(desired["spec"], spec);
    }
}
