//! A large map of a [shape](crate::patch), packed into one string.
//!
//! A fold reads `*FINGERPRINT:K:V:ENTRIES`. The fingerprint is that of the map's shape. The entries are in base64, one
//! for each field at any depth: `K` bytes of the hash of its path, then `V` bytes of its own fingerprint. Folds are
//! stored on host objects, so this format must never change.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::patch::{fingerprint, shape};
use crate::{Json, digest};

const PREFIX: char = '*';
const HASH_BYTES: usize = 4;

/// How many bytes an entry has of each hash.
#[derive(Clone, Copy)]
pub(crate) struct Precision {
    path: usize,
    value: usize,
}

impl Precision {
    /// With no entries, every key that the host has counts as sent.
    pub const NONE: Self = Self { path: 0, value: 0 };

    /// From the best down. Without values, a field that differs on the host counts as changed by the tenant. With
    /// shorter paths, a key of the host's is likelier to be taken for one that was sent. Neither loses a tenant's change.
    pub const ALL: [Self; 4] = [
        Self { path: HASH_BYTES, value: HASH_BYTES },
        Self { path: HASH_BYTES, value: 0 },
        Self { path: 3, value: 0 },
        Self { path: 2, value: 0 },
    ];

    pub fn has_values(self) -> bool {
        self.value > 0
    }

    /// `field` is the field's shape.
    fn entry(self, path_hash: &str, field: &Value) -> Vec<u8> {
        [leading_bytes(path_hash, self.path), leading_bytes(field.text(), self.value)].concat()
    }
}

pub(crate) fn is_fold(shape: &Value) -> bool {
    shape.text().starts_with(PREFIX)
}

pub(crate) fn fold(shape: &Value, precision: Precision) -> Value {
    let head = head(shape);
    if precision.path == 0 {
        return head.into();
    }
    let mut entries = Vec::new();
    pack(shape, "", precision, &mut entries);
    format!("{head}:{}:{}:{}", precision.path, precision.value, BASE64_STANDARD_NO_PAD.encode(entries)).into()
}

/// The shape that was folded, as far as a patch from `host` to `desired` depends on it.
pub(crate) fn unfold(fold: &str, desired: &Value, host: &Value) -> Value {
    let (folded_head, packed) = fold.split_once(':').unwrap_or((fold, ""));
    let wanted = shape(desired);
    if head(&wanted) == folded_head {
        return wanted;
    }
    match Entries::parse(packed) {
        Some(entries) => entries.recall("", &wanted, host),
        None => shape(host),
    }
}

fn head(shape: &Value) -> String {
    format!("{PREFIX}{}", fingerprint(shape).text())
}

fn pack(shape: &Value, parent_hash: &str, precision: Precision, entries: &mut Vec<u8>) {
    for (key, field) in shape.fields() {
        let path_hash = digest([parent_hash, key]);
        entries.extend(precision.entry(&path_hash, field));
        pack(field, &path_hash, precision, entries);
    }
}

/// Zeros for a map, which has no fingerprint.
fn leading_bytes(hash: &str, count: usize) -> Vec<u8> {
    let mut bytes = hex::decode(hash).unwrap_or_default();
    bytes.resize(count, 0);
    bytes
}

struct Entries {
    precision: Precision,
    paths: BTreeSet<Vec<u8>>,
    whole: BTreeSet<Vec<u8>>,
}

impl Entries {
    fn parse(packed: &str) -> Option<Self> {
        let mut parts = packed.split(':');
        let path = parts.next()?.parse().ok().filter(|bytes| (1..=HASH_BYTES).contains(bytes))?;
        let value = parts.next()?.parse().ok().filter(|bytes| *bytes <= HASH_BYTES)?;
        let bytes = BASE64_STANDARD_NO_PAD.decode(parts.next()?).ok()?;
        let entries = || bytes.chunks_exact(path + value);
        Some(Self {
            precision: Precision { path, value },
            paths: entries().map(|entry| entry[..path].to_vec()).collect(),
            whole: entries().map(<[u8]>::to_vec).collect(),
        })
    }

    /// The fields of `wanted`, which is a shape, and of `host` that were sent.
    fn recall(&self, parent_hash: &str, wanted: &Value, host: &Value) -> Value {
        let keys: BTreeSet<_> = wanted.fields().chain(host.fields()).map(|(key, _)| key).collect();
        let mut sent = json!({});
        for key in keys {
            let path_hash = digest([parent_hash, key]);
            if !self.paths.contains(&leading_bytes(&path_hash, self.precision.path)) {
                continue;
            }
            sent[key] = match &wanted[key] {
                map @ Value::Object(_) => self.recall(&path_hash, map, &host[key]),
                leaf if self.is_unchanged(&path_hash, leaf) => leaf.clone(),
                // No value has this fingerprint.
                _ => json!("changed"),
            };
        }
        sent
    }

    fn is_unchanged(&self, path_hash: &str, leaf: &Value) -> bool {
        self.precision.has_values() && leaf.is_string() && self.whole.contains(&self.precision.entry(path_hash, leaf))
    }
}
