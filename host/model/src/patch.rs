//! Three-way merge patches: what the tenant wants, what was last sent, and what the host has.
//!
//! What was last sent is kept as a *shape*: the tree of the object's maps, with a fingerprint for each
//! value or list. That is enough to tell a field that the tenant removed from one that the host added.

use std::cmp::Reverse;

use serde_json::{Map, Value, json};

use crate::{Json, digest_json, to_text};

/// All of an object's annotations may have 256 KiB.
const MAX_SHAPE_BYTES: usize = 32 << 10;
/// How the fingerprint of a whole map begins.
const FOLDED: char = '*';

/// What to do about a field that was changed on the host and not in the tenant.
#[derive(Clone, Copy, PartialEq)]
pub enum Drift {
    Undo,
    Keep,
}

pub fn fingerprint(value: &Value) -> Value {
    json!(digest_json(value)[..8])
}

pub fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), shape(value)))
            .collect(),
        leaf => fingerprint(leaf),
    }
}

/// A shape that fits in an annotation. Its largest maps are folded into one fingerprint each until it does.
pub fn compact_shape(value: &Value) -> Value {
    let mut shape = shape(value);
    fold_within(&mut shape, MAX_SHAPE_BYTES);
    shape
}

fn fold_within(shape: &mut Value, limit: usize) {
    let mut length = to_text(shape).len();
    if length <= limit {
        return;
    }
    let whole = folded(shape);
    let maps = shape.as_object_mut().into_iter().flat_map(Map::values_mut).filter(|inner| inner.is_object());
    let mut maps: Vec<_> = maps.map(|inner| (to_text(inner).len(), inner)).collect();
    maps.sort_by_key(|(length, _)| Reverse(*length));
    for (inner_length, inner) in maps {
        let others = length - inner_length;
        fold_within(inner, limit.saturating_sub(others).max(limit / 8));
        length = others + to_text(inner).len();
        if length <= limit {
            return;
        }
    }
    *shape = whole;
}

fn folded(shape: &Value) -> Value {
    format!("{FOLDED}{}", fingerprint(shape).text()).into()
}

/// The merge patch that the host needs, if it needs one.
pub fn three_way(desired: &Value, sent: &Value, host: &Value, drift: Drift) -> Option<Value> {
    if desired.is_object() && sent.text().starts_with(FOLDED) {
        // Once such a map has changed, it is not known which keys were sent, so all that the host has count.
        let wanted = shape(desired);
        return three_way(desired, &if folded(&wanted) == *sent { wanted } else { shape(host) }, host, drift);
    }
    if !desired.is_object() {
        let is_due = *sent != fingerprint(desired) || (drift == Drift::Undo && !covers(host, desired));
        return (is_due && host != desired).then(|| desired.clone());
    }
    let wanted = desired.fields().filter(|(_, value)| !value.is_null());
    let changed =
        wanted.filter_map(|(key, value)| Some((key.clone(), three_way(value, &sent[key], &host[key], drift)?)));
    let removed = sent.fields().filter(|(key, _)| desired[key].is_null() && !host[key].is_null());
    let patch: Map<_, _> = changed.chain(removed.map(|(key, _)| (key.clone(), Value::Null))).collect();
    let is_new_and_empty = sent.is_null() && host.is_null();
    (!patch.is_empty() || is_new_and_empty).then_some(Value::Object(patch))
}

/// Whether `actual` has all that `wanted` has. API servers add defaults, and drop what is empty.
pub fn covers(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| covers(&actual[key], value)),
        (_, Value::Array(items)) => {
            actual.items().len() == items.len() && actual.items().iter().zip(items).all(|(a, w)| covers(a, w))
        }
        (Value::Null, _) => *wanted == false || *wanted == 0 || *wanted == "",
        _ => actual == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(before: Value, now: Value, host: Value, drift: Drift) -> Option<Value> {
        three_way(&now, &shape(&before), &host, drift)
    }

    #[test]
    fn the_tenants_additions_changes_and_removals_go_down_and_the_hosts_additions_stay() {
        let (before, now) = (json!({"labels": {"a": "1", "b": "1"}}), json!({"labels": {"a": "2", "c": "1"}}));
        let host = json!({"labels": {"a": "1", "b": "1", "host": "1"}});
        assert_eq!(patch(before, now, host, Drift::Undo), Some(json!({"labels": {"a": "2", "b": null, "c": "1"}})));
    }

    #[test]
    fn defaults_and_dropped_empty_fields_need_no_write() {
        let desired = json!({"ports": [{"port": 80}], "flag": false, "selector": {}, "list": []});
        let host = json!({"ports": [{"port": 80, "protocol": "TCP"}], "clusterIP": "10.0.0.1"});
        assert_eq!(patch(desired.clone(), desired, host, Drift::Undo), None);
    }

    #[test]
    fn a_field_removed_inside_a_list_goes_down() {
        let (before, now) = (json!({"ports": [{"port": 80, "name": "web"}]}), json!({"ports": [{"port": 80}]}));
        assert_eq!(patch(before.clone(), now.clone(), before, Drift::Keep), Some(now));
    }

    #[test]
    fn a_change_on_the_host_is_undone_only_where_that_is_asked_for() {
        let (desired, host) = (json!({"a": "1"}), json!({"a": "edited"}));
        assert_eq!(patch(desired.clone(), desired.clone(), host.clone(), Drift::Keep), None);
        assert_eq!(patch(desired.clone(), desired.clone(), host, Drift::Undo), Some(desired));
    }
}
