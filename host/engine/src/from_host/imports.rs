//! Read-only tenant objects that show host objects. Nothing here touches one that the tenant made itself.

use podferry_model::patch::covers;
use podferry_model::{Json, Key, Side, Uid, digest_json, markers};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::Import;
use serde_json::{Value, json};

use crate::client::{Deletion, Entry, Tag, Writer};
use crate::sync::{Failure, Syncer};

/// Shows what the chain asked to import for one object, and nothing else.
pub(crate) async fn sync(
    syncer: &Syncer,
    key: &Key,
    object: &Value,
    copy: &Value,
    imports: &[Import],
) -> Result<(), Failure> {
    let (pipeline, id) = (syncer.reader.pipeline(), (key.clone(), Hook::ToTenant));
    let mut shown = Vec::new();
    for Import { host, tenant: target } in imports {
        for side in Side::BOTH {
            if syncer.reader.cache(side, host.kind()).first_attempt().await.is_pending() {
                return Err(Failure::Waiting(format!("waiting for the {side} to list {}", host.kind())));
            }
        }
        syncer.read_in_tenant(&id, target);
        let Some(entry) = syncer.read_on_host(&id, host) else { continue };
        let Some(source) = syncer.host.load(&entry).await? else { continue };
        // Either proves that the object was made for this tenant, whatever the policy says.
        let is_owned = source["metadata"]["ownerReferences"].find("uid", copy.uid()).is_some();
        if !is_owned && *host != pipeline.names.copy(target) {
            return Err(Failure::Refused(format!("refused by the guard: the host's {host} was not made for {key}")));
        }
        let mut desired = mirror_of(&source, target, object.uid());
        let owner =
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": key.name, "uid": object.uid()});
        desired.set(&["metadata", "ownerReferences"], [owner]);
        show(&syncer.tenant, target, desired).await?;
        shown.push(target);
    }
    for kind in syncer.reader.imports(&key.kind) {
        for entry in syncer.reader.cache(Side::Tenant, &kind).find(&Tag::ImportedFor(object.uid())) {
            // The annotation is the tenant's to write, so it is believed only in the importer's own namespace.
            if entry.key.namespace == key.namespace && !shown.contains(&&entry.key) {
                hide(&syncer.tenant, &entry).await?;
            }
        }
    }
    Ok(())
}

/// A host object's content under a tenant name, without what belongs to the host.
pub(crate) fn mirror_of(source: &Value, target: &Key, imported_for: &str) -> Value {
    let mut mirror = source.clone();
    mirror.unset(&["metadata"]);
    mirror.unset(&["status"]);
    target.write_to(&mut mirror);
    for map in ["labels", "annotations"] {
        let is_content = |key: &str| !markers::is_reserved(key) && !key.starts_with("kubectl.kubernetes.io/");
        for (key, value) in source["metadata"][map].fields().filter(|(key, _)| is_content(key)) {
            mirror.set(&["metadata", map, key], value.clone());
        }
    }
    mirror.set(&["metadata", "annotations", markers::IMPORTED_FOR], imported_for);
    mirror
}

/// Makes the tenant hold `desired`, undoing whatever was changed there.
pub(crate) async fn show(tenant: &Writer, target: &Key, mut desired: Value) -> Result<(), Failure> {
    // So that a field which the host object has lost is noticed. Data is compared as a whole instead.
    let content: Vec<_> = desired.fields().filter(|(field, _)| *field != "data").collect();
    let digest = digest_json(&content);
    desired.set(&["metadata", "annotations", markers::APPLIED], digest);

    let Some(existing) = tenant.get(target).await? else {
        return Ok(tenant.create(&target.kind, &desired).await.map(drop)?);
    };
    if !markers::is_imported(&existing) {
        return Err(Failure::Failed(format!("cannot show the host's object as {target}: the tenant has its own")));
    }
    if covers(&existing, &desired) && existing["data"] == desired["data"] {
        return Ok(());
    }
    let mut update = desired.clone();
    update.set(&["metadata", "resourceVersion"], existing["metadata"]["resourceVersion"].clone());
    match tenant.replace(&target.kind, None, &update).await {
        // Deleting a definition would delete the tenant's objects with it.
        Err(error) if error.is_invalid() && target.kind != podferry_model::kind::DEFINITION => {
            tenant.delete(target, Deletion::of(&Uid::of(&existing))).await?;
            Ok(tenant.create(&target.kind, &desired).await.map(drop)?)
        }
        replaced => Ok(replaced.map(drop)?),
    }
}

pub(crate) async fn hide(tenant: &Writer, entry: &Entry) -> Result<(), Failure> {
    Ok(tenant.delete(&entry.key, Deletion { version: Some(entry.version), ..Deletion::of(&entry.uid) }).await?)
}
