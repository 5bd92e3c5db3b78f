//! `podferry adopt`: accepts a restored or rebuilt tenant as the owner of what its forerunner left on the host.

use anyhow::{Result, bail};
use podferry_engine::claims;
use podferry_engine::client::{Entry, Patch};
use podferry_engine::sync::Tenant;
use podferry_model::{Json, Owner, Side, kind, markers};
use serde_json::json;

use crate::daemon::namesake;

/// Returns how many host objects it changed, or would change. `report` gets a line for each.
pub async fn adopt(tenant: &Tenant, is_dry_run: bool, report: &dyn Fn(&str)) -> Result<usize> {
    if namesake::objects(tenant) > 0
        && let Some(process) = namesake::live_process(tenant).await?
    {
        bail!("nothing is adopted, as {}", namesake::conflict(&process));
    }
    let mut count = 0;
    for entry in tenant.kinds().iter().flat_map(|kind| tenant.cache(Side::Host, kind).list("")) {
        let Some(owner) = tenant.marked_by_name(&entry) else { continue };
        let original = tenant.cached(Side::Tenant, &owner.key).filter(|original| !original.value().is_terminating());
        let heir = original.as_deref().filter(|original| original.key.kind == kind::CLAIM && original.uid != owner.uid);
        if tenant.owner_of(&entry).is_some() && heir.is_none() {
            continue;
        }

        let mut annotations = json!({markers::CLUSTER: tenant.id});
        if let Some(heir) = heir {
            annotations[markers::UID] = json!(heir.uid);
        }
        if !is_dry_run {
            if let Some(heir) = heir {
                claims::set_finalizer(tenant, &heir.value(), true).await?;
            }
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
            match tenant.host.cluster.patch(&entry.key, &entry.uid, "", patch).await {
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
        }
        report(&format!("{}: {}", entry.key, fate(&entry, owner, original.as_deref())));
        count += 1;
    }
    Ok(count)
}

/// What podferry does with a host object once it is this tenant's.
fn fate(entry: &Entry, owner: &Owner, original: Option<&Entry>) -> String {
    match original {
        _ if owner.key.kind == kind::VOLUME => format!("keeps the data of {}", owner.key),
        Some(original) if original.uid == owner.uid => format!("goes on serving {}", owner.key),
        Some(_) if entry.key.kind == kind::CLAIM => format!("gives its data to the new {}", owner.key),
        Some(_) => format!("is replaced for the new {}", owner.key),
        None if entry.key.kind == kind::CLAIM => format!("is kept; restore {} and adopt again to use it", owner.key),
        None => format!("is deleted, as the tenant has no {}", owner.key),
    }
}
