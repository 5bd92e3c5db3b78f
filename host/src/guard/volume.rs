//! A volume that the tenant made reaches the host only if the admin has listed its source.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Field, Remedy, Rules, settings::listed};

const REMEDY: Remedy = Remedy::Allow("volumes");

/// The fields of a volume's spec that are not its source.
const DESCRIPTION: [&str; 7] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "volumeMode",
];

/// These tune a mount. Others, such as `addr=` and `mounthost=`, can take it to another server.
const TUNING: &str = "ro rw hard soft sync async tcp noatime nodiratime relatime nodev noexec nosuid nolock noac \
    noresvport vers nfsvers rsize wsize timeo retrans actimeo nconnect";

/// Storage that the tenant's own PersistentVolumes may name: either `nfs` or `csi`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VolumeSource {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nfs: Option<Nfs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    csi: Option<Csi>,
    /// Mount options beside those that only tune a mount. A trailing `*` matches any ending.
    #[serde(default)]
    mount_options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nfs {
    server: Filled,
    /// This folder, and those below it.
    path: Filled,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Csi {
    driver: Filled,
    /// How the handles of this tenant's disks begin.
    handle_prefix: Filled,
    /// The attributes that a volume may have, with their values. A trailing `*` matches any ending.
    #[serde(default)]
    volume_attributes: BTreeMap<String, String>,
}

/// Text that is not empty.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Filled(String);

impl TryFrom<String> for Filled {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() {
            Err("must not be empty, which would open the neighbours' volumes")
        } else {
            Ok(Self(text))
        }
    }
}

impl Nfs {
    fn covers(&self, nfs: &Field) -> bool {
        let path = nfs.get("path").text().unwrap_or_default();
        let mut steps = path.split('/').filter(|step| !step.is_empty());
        let is_below = self.path.0.split('/').filter(|step| !step.is_empty()).all(|step| steps.next() == Some(step));
        nfs.get("server").text() == Some(&self.server.0) && is_below && !climbs(path)
    }
}

impl Csi {
    fn covers(&self, csi: &Field) -> bool {
        let handle = csi.get("volumeHandle").text().unwrap_or_default();
        csi.get("driver").text() == Some(&self.driver.0) && handle.starts_with(&self.handle_prefix.0) && !climbs(handle)
    }

    /// Many drivers find the disk by its attributes, and take the handle for a mere name.
    fn has_attribute(&self, key: &str, value: &str) -> bool {
        self.volume_attributes.get(key).is_some_and(|pattern| listed(&[pattern], value)) && !climbs(value)
    }
}

/// Handles and attributes often hold paths too.
fn climbs(path: &str) -> bool {
    path.contains("..")
}

pub(super) fn check(rules: &Rules, volume: &Field) {
    let spec = volume.get("spec");
    for (key, source) in spec.entries().into_iter().filter(|(key, _)| !DESCRIPTION.contains(key)) {
        let covers = |entry: &&VolumeSource| match key {
            "nfs" => entry.nfs.as_ref().is_some_and(|nfs| nfs.covers(&source)),
            "csi" => entry.csi.as_ref().is_some_and(|csi| csi.covers(&source)),
            _ => false,
        };
        let entries: Vec<_> = rules.allow.volumes.iter().filter(covers).collect();
        if entries.is_empty() {
            let remedy = if matches!(key, "nfs" | "csi") { REMEDY } else { Remedy::None };
            source.refuse("is storage that the host has not opened to this tenant", remedy);
            continue;
        }
        check_mount_options(&entries, &spec);
        if key == "csi" {
            check_driver_input(&entries, &source);
        }
    }
}

fn check_mount_options(entries: &[&VolumeSource], spec: &Field) {
    let is_tuning = |option: &str| TUNING.split(' ').any(|name| option.split('=').next() == Some(name));
    let is_open = |option: &str| is_tuning(option) || entries.iter().any(|entry| listed(&entry.mount_options, option));
    for item in spec.get("mountOptions").items() {
        if let Some(option) = item.text().into_iter().flat_map(|text| text.split(',')).find(|option| !is_open(option)) {
            item.refuse(format!("{option:?} is not open to this tenant"), REMEDY);
        }
    }
}

fn check_driver_input(entries: &[&VolumeSource], csi: &Field) {
    for (key, value) in csi.get("volumeAttributes").entries() {
        let text = value.text().unwrap_or_default();
        if !entries.iter().filter_map(|entry| entry.csi.as_ref()).any(|csi| csi.has_attribute(key, text)) {
            value.refuse("is an attribute that is not open to this tenant", REMEDY);
        }
    }
    let is_plain = |key: &str| ["driver", "volumeHandle", "volumeAttributes", "fsType", "readOnly"].contains(&key);
    for (_, field) in csi.entries().into_iter().filter(|(key, _)| !is_plain(key)) {
        field.refuse("would name an object of the host's", Remedy::None);
    }
}
