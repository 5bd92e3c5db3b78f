//! `podferry adopt`: accepts a restored or rebuilt tenant as the owner of what its forerunner left on the host.

use anyhow::{Result, bail};
use podferry_engine::claims;
use podferry_engine::client::{Entry, Patch, Writer};
use podferry_engine::supervisor::namesake;
use podferry_engine::sync::Reader;
use podferry_model::{Json, Key, Owner, Side, kind, markers};
use serde_json::json;

/// Returns how many host objects it changed, or would change. `report` gets a line for each.
pub async fn adopt(
    reader: &Reader,
    host: &Writer,
    tenant: &Writer,
    lease: &Key,
    is_dry_run: bool,
    report: &dyn Fn(&str),
) -> Result<usize> {
    super::health::require_lists(reader)?;
    if namesake::objects(reader) > 0
        && let Some(process) = namesake::live_process(reader, lease).await?
    {
        bail!("nothing is adopted, as {}", namesake::conflict(&process));
    }
    let mut count = 0;
    for entry in reader.kinds().iter().flat_map(|kind| reader.cache(Side::Host, kind).list("")) {
        let Some(owner) = reader.identity.marked_by_name(&entry) else { continue };
        let original = reader.in_tenant(&owner.key).filter(|original| !original.value().is_terminating());
        let is_heir = |it: &&Entry| it.key.kind == kind::CLAIM && !owner.has_uid(&it.uid) && !has_own_copy(reader, it);
        let heir = original.as_deref().filter(is_heir);
        if reader.identity.owner_of(&entry).is_some() && heir.is_none() {
            continue;
        }

        let mut annotations = json!({markers::CLUSTER: reader.identity.cluster_uid});
        if let Some(heir) = heir {
            annotations[markers::UID] = json!(heir.uid);
        }
        if !is_dry_run {
            if let Some(heir) = heir {
                claims::set_finalizer(tenant, &heir.value(), true).await?;
            }
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
            match host.patch(&entry.key, &entry.uid, None, patch).await {
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
        }
        report(&format!("{}: {}", entry.key, fate(&entry, owner, original.as_deref(), heir.is_some())));
        count += 1;
    }
    Ok(count)
}

/// Such a claim's data is in use, and a forerunner's must not take its place.
fn has_own_copy(reader: &Reader, claim: &Entry) -> bool {
    reader.copies_of_claim(&claim.key).iter().any(|copy| copy.is_for(&claim.uid) && !copy.value().is_terminating())
}

/// What podferry does with a host object once it is this tenant's.
fn fate(entry: &Entry, owner: &Owner, original: Option<&Entry>, has_heir: bool) -> String {
    match original {
        _ if owner.key.kind == kind::VOLUME => format!("keeps the data of {}", owner.key),
        Some(original) if owner.has_uid(&original.uid) => format!("goes on serving {}", owner.key),
        Some(_) if has_heir => format!("gives its data to the new {}", owner.key),
        Some(_) if entry.key.kind == kind::CLAIM => format!("is kept, as the new {} has data of its own", owner.key),
        Some(_) => format!("is replaced for the new {}", owner.key),
        None if entry.key.kind == kind::CLAIM => format!("is kept; restore {} and adopt again to use it", owner.key),
        None => format!("is deleted, as the tenant has no {}", owner.key),
    }
}
