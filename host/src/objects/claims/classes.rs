//! A claim's storage class, which the tenant and the host each look up for themselves.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::Tag;
use crate::model::{Json, Key, Side, kind};
use crate::objects::imports::{hide, show};
use crate::objects::shown::repeat;
use crate::sync::Tenant;
use crate::translate::{markers, volumes};

/// The forerunner of `spec.storageClassName`, which it still overrides.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const FOR_CLAIMS: &str = "claims";

/// The class of a claim or a volume. The empty name asks for none, where no name asks for the default.
pub(super) fn of(object: &Value) -> Option<&str> {
    object.annotation(CLASS_ANNOTATION).or(object["spec"]["storageClassName"].as_str())
}

pub(super) fn binds_late(class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
}

fn are_known(tenant: &Tenant) -> bool {
    tenant.pipeline().settings.sync.is_enabled(&kind::STORAGE_CLASS)
        && tenant.cache(Side::Host, &kind::STORAGE_CLASS).is_ready()
}

fn find(tenant: &Tenant, side: Side, name: Option<&str>) -> Option<Value> {
    let name = name.filter(|_| side == Side::Tenant || are_known(tenant))?;
    tenant.cached(side, &Key::global(&kind::STORAGE_CLASS, name)).map(|class| class.value())
}

/// The tenant's class of this name and the class of the copy, each null if unknown.
pub(super) fn behind(tenant: &Tenant, name: Option<&str>, copy: &Value) -> [Value; 2] {
    [find(tenant, Side::Tenant, name), find(tenant, Side::Host, of(copy))].map(Option::unwrap_or_default)
}

/// Tells a claim that waits for a class which the host lacks.
pub(super) async fn check(tenant: &Tenant, claim: &Value, copy: &Value) {
    let Some(class) = of(copy).filter(|class| !class.is_empty() && copy["spec"]["volumeName"].is_null()) else {
        return;
    };
    if are_known(tenant) && find(tenant, Side::Host, Some(class)).is_none() {
        let message = format!("the host has no storage class {class:?}{}", hint(tenant, claim));
        tenant.warn(claim, "UnknownClass", &message).await;
    }
}

/// The host's word on a claim that it cannot provision, which alone would seem to be about the tenant's classes.
pub fn explain(tenant: &Tenant, claim: &Value, message: &str) -> String {
    format!("on the host: {message}{}", hint(tenant, claim))
}

fn hint(tenant: &Tenant, claim: &Value) -> &'static str {
    if find(tenant, Side::Tenant, of(claim)).is_some_and(|class| !markers::is_imported(&class)) {
        "; a class that was made in this cluster is only a name, which the host's admin can map with the setting \
         classes of the policy claims"
    } else {
        ""
    }
}

/// The tenant's API server lets a claim grow only if its class exists there and allows it. So the class of a bound
/// claim gets a placeholder where the tenant has none. Runs for ever.
pub(super) async fn keep(tenant: &Tenant) {
    let caches = [&kind::CLAIM, &kind::STORAGE_CLASS].map(|kind| tenant.cache(Side::Tenant, kind));
    repeat(&caches, || async {
        if !tenant.syncs(&kind::CLAIM) || !caches[1].is_ready() {
            return Vec::new();
        }
        let (wanted, mut failures) = (placeholders(tenant), Vec::new());
        for (key, class) in &wanted {
            let present = caches[1].get(key).map(|present| present.value());
            let is_outdated = |present: Value| {
                present.annotation(markers::IMPORTED_FOR) == Some(FOR_CLAIMS)
                    && present["allowVolumeExpansion"] != class["allowVolumeExpansion"]
            };
            if present.is_none_or(is_outdated) {
                failures.extend(show(tenant, key, class.clone()).await.err());
            }
        }
        for unused in caches[1].find(&Tag::ImportedFor(FOR_CLAIMS)).iter().filter(|it| !wanted.contains_key(&it.key)) {
            failures.extend(hide(tenant, unused).await.err());
        }
        failures
    })
    .await;
}

fn placeholders(tenant: &Tenant) -> BTreeMap<Key, Value> {
    let claims = tenant.cache(Side::Tenant, &kind::CLAIM).list("");
    let placeholders = claims.iter().filter_map(|entry| {
        let (claim, copy) = (entry.value(), tenant.copy_of(&entry.key)?.value());
        let name = of(&claim).filter(|name| !name.is_empty() && claim["status"]["phase"] == "Bound")?;
        let hosts = of(&copy).filter(|hosts| !hosts.is_empty() && copy["status"]["phase"] == "Bound")?;
        let can_grow = match find(tenant, Side::Host, Some(hosts)) {
            // Then the host answers each request to grow for itself.
            None if !are_known(tenant) => true,
            Some(class) if hosts != name => class["allowVolumeExpansion"] == true,
            _ => return None,
        };
        let key = Key::global(&kind::STORAGE_CLASS, name);
        let mut class = json!({
            "metadata": {"annotations": {markers::IMPORTED_FOR: FOR_CLAIMS}},
            "provisioner": volumes::DRIVER, "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": can_grow,
        });
        key.write_to(&mut class);
        Some((key, class))
    });
    placeholders.collect()
}
