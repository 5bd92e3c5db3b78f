//! Markers, owners, finalizers and labels.

use podferry_sdk::marker;

use super::{Allow, CONFIG_MAP, Field, Remedy, SECRET, settings::listed};

pub(super) const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
pub(super) const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
pub(super) const STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// Whether a label that the tenant wrote goes to the host under its own key.
pub fn label_crosses(allow: &Allow, kind: &str, key: &str) -> bool {
    if holds_data(kind) {
        return is_named(&allow.labels, key);
    }
    marker::label_alias(key).is_none() || listed(&allow.labels, key)
}

/// Helm, Argo CD and their like keep their own records in these kinds, and find them by any label or annotation.
pub fn holds_data(kind: &str) -> bool {
    [CONFIG_MAP, SECRET].contains(&kind)
}

/// As [`listed`], but a lone `*` names nothing.
pub(super) fn is_named(patterns: &[String], key: &str) -> bool {
    patterns.iter().any(|pattern| pattern != "*" && listed(&[pattern], key))
}

pub(super) fn check(object: &Field) {
    let metadata = object.get("metadata");
    for list in [metadata.get("ownerReferences"), metadata.get("finalizers")] {
        if !list.items().is_empty() {
            list.refuse("would tie the copy's life to something on the host", Remedy::None);
        }
    }
    let annotations = metadata.get("annotations").entries();
    for (key, field) in metadata.get("labels").entries().iter().chain(&annotations) {
        field.text();
        if marker::is_reserved(key) && !key.starts_with(marker::POLICY_PREFIX) {
            field.refuse("only podferry writes under podferry.io/", Remedy::None);
        }
    }
}
