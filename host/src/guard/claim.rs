//! A claim gets a new volume of an allowed class, never one that the host already has.

use super::{Field, Remedy, Rules, metadata::STORAGE_CLASS, references::allowed, settings::listed};

pub(super) fn check(rules: &Rules, claim: &Field) {
    let spec = claim.get("spec");
    let (volume, selector) = (spec.get("volumeName"), spec.get("selector"));
    if volume.text().is_some() {
        volume.refuse("would bind a volume of the host's", Remedy::None);
    }
    if selector.is_set() {
        selector.refuse("would choose among the host's volumes", Remedy::None);
    }
    let namespace = spec.get("dataSourceRef.namespace");
    if namespace.text().is_some() {
        namespace.refuse("would copy data from another namespace of the host", Remedy::None);
    }

    let classes = &rules.allow.storage_classes;
    for class in [spec.get("storageClassName"), claim.get("metadata.annotations").key(STORAGE_CLASS)] {
        // Here the empty name is not the default class: it asks for a volume that has none.
        let name = class.text().unwrap_or_default();
        if class.is_set() && !listed(classes, name) {
            class.refuse(format!("{name:?} is not open to this tenant"), Remedy::Allow("storageClasses"));
        }
    }
    allowed(&spec.get("volumeAttributesClassName"), &rules.allow.volume_attributes_classes, "volumeAttributesClasses");
}
