//! Bounds on a tenant's object, far above real use, that are checked before any policy spends time on it.

use serde_json::Value;

use crate::model::Json;

/// An API server takes no larger request.
const MAX_BYTES: usize = 3 << 20;
/// Below the 128 levels at which the JSON parsers of podferry and its policies give up.
const MAX_DEPTH: usize = 100;

/// Which limit an object exceeds, if any.
pub fn exceeded(object: &Value) -> Option<String> {
    match measure(object) {
        (_, depth) if depth > MAX_DEPTH => Some(format!("it is nested more than {MAX_DEPTH} deep")),
        (bytes, _) if bytes > MAX_BYTES => Some(format!("it is larger than {} MiB", MAX_BYTES >> 20)),
        _ => None,
    }
}

/// The least that a value takes as JSON, and its depth.
fn measure(value: &Value) -> (usize, usize) {
    let inner =
        value.fields().map(|(key, inner)| (key.len(), inner)).chain(value.items().iter().map(|inner| (0, inner)));
    inner.fold((value.text().len() + 1, 0), |(bytes, depth), (key, inner)| {
        let (inner_bytes, inner_depth) = measure(inner);
        (bytes + key + inner_bytes, depth.max(inner_depth + 1))
    })
}
