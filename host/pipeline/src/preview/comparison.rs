//! What another config would make of one object.

use podferry_model::{Applied, Json, Key, kind};
use serde::Serialize;
use serde_json::Value;

use super::{has_read_a_secret, hide};
use crate::translate::{FieldChange, Halt, Translation, changes, item_names, items_by_name};

#[derive(Serialize)]
pub struct Comparison {
    pub object: Key,
    pub effect: Effect,
    pub message: Option<String>,
    pub changes: Vec<FieldChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Created,
    Changed,
    /// The pod that runs stays as it is.
    ChangedWhenRecreated,
    Refused,
    RefusedWhenRecreated,
    Skipped,
    Waits,
}

impl Comparison {
    /// None if nothing would differ. Without the old config's translation, the host's copy stands for it.
    pub fn of(key: &Key, copy: Option<&Value>, old: Option<Translation>, new: Translation) -> Option<Self> {
        let is_running = key.kind == kind::POD && copy.is_some();
        let is_tainted = old.iter().chain([&new]).any(|translation| has_read_a_secret(&translation.record));
        let comparison = |effect, message, changes| Some(Self { object: key.clone(), effect, message, changes });
        let desired = match new.object {
            _ if old.as_ref().is_some_and(|old| old.object == new.object) => return None,
            Ok(desired) => desired,
            Err(Halt::Skip(_)) if copy.is_none() => return None,
            Err(halt) => {
                let effect = match halt {
                    Halt::Skip(_) => Effect::Skipped,
                    Halt::Wait(_) => Effect::Waits,
                    _ if is_running => Effect::RefusedWhenRecreated,
                    _ => Effect::Refused,
                };
                return comparison(effect, Some(halt.to_string()), Vec::new());
            }
        };
        let Some(copy) = copy else { return comparison(Effect::Created, None, Vec::new()) };
        let found = match old.and_then(|old| old.object.ok()) {
            Some(before) => changes(&before, &desired),
            None if is_running && Applied::read(copy).chain == new.record.chain => return None,
            None => changes_on_host(copy, &desired),
        };
        let effect = if is_running { Effect::ChangedWhenRecreated } else { Effect::Changed };
        if found.is_empty() { None } else { comparison(effect, None, hide(found, &key.kind, is_tainted)) }
    }
}

fn changes_on_host(copy: &Value, desired: &Value) -> Vec<FieldChange> {
    let mut found = changes(&as_sent(copy, desired, &Applied::read(copy).sent), desired);
    // An API server does not store these.
    let is_blank = |value: &Value| ["false", "0", "\"\"", "[]", "{}"].contains(&value.to_string().as_str());
    found.retain(|change| !(change.old.is_null() && is_blank(&change.new)));
    found
}

/// A host object without what the host has filled in: a field stays if it is wanted, was sent, or lists named items.
fn as_sent(on_host: &Value, desired: &Value, sent: &Value) -> Value {
    match on_host {
        Value::Object(fields) => {
            let is_named_list = |value: &Value| item_names(value).is_some_and(|names| !names.is_empty());
            let is_ours = |key: &str, value| !desired[key].is_null() || sent.get(key).is_some() || is_named_list(value);
            let kept = fields.iter().filter(|(key, value)| is_ours(key, value));
            kept.map(|(key, value)| (key.clone(), as_sent(value, &desired[key], &sent[key]))).collect()
        }
        Value::Array(items) => {
            let is_named = item_names(on_host).is_some();
            let named = items_by_name(desired);
            let pruned = items.iter().enumerate().map(|(index, item)| {
                let twin = if is_named { named.get(item["name"].text()).copied() } else { desired.get(index) };
                twin.map_or_else(|| item.clone(), |twin| as_sent(item, twin, &Value::Null))
            });
            pruned.collect()
        }
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hosts_defaults_are_no_change_and_a_dropped_sidecar_is_one() {
        let main = json!({"name": "main", "image": "old", "imagePullPolicy": "Always"});
        let copy = json!({"spec": {"nodeName": "n", "containers": [main], "initContainers": [{"name": "side"}]}});
        let desired = json!({"spec": {"hostPID": false, "containers": [{"name": "main", "image": "new"}]}});
        let paths: Vec<_> = changes_on_host(&copy, &desired).into_iter().map(|change| change.path).collect();
        assert_eq!(paths, ["spec.containers[main].image", "spec.initContainers[side]"]);
    }
}
