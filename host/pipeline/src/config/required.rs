//! Keeps the file's required policies in every tenant's chain.

use anyhow::{Result, ensure};
use podferry_model::Json;
use serde_json::{Value, json};

use super::PolicyEntry;

/// A tenant's own list, with the required entries of the shared one. Those come last, so that no policy of the
/// tenant's can undo them, except the default bundle, whose work the others build on.
pub(super) fn keep(shared: &Value, own: &Value) -> Result<Value> {
    let is_bundle = |entry: &Value| entry["use"] == PolicyEntry::DEFAULTS;
    let mut chain = if own.is_null() { vec![json!({"use": PolicyEntry::DEFAULTS})] } else { own.items().to_vec() };
    for required in shared.items().iter().filter(|entry| entry["required"] == true) {
        let is_repeat = |entry: &Value| unmarked(entry) == unmarked(required);
        if is_bundle(required) {
            let place = chain.iter().position(is_bundle).unwrap_or(0);
            ensure!(
                own.is_null() || chain.iter().filter(|entry| is_bundle(entry)).all(is_repeat),
                "{} is required, so an entry cannot change it; leave it out of this list",
                PolicyEntry::DEFAULTS
            );
            chain.retain(|entry| !is_bundle(entry));
            chain.insert(place, required.clone());
        } else {
            chain.retain(|entry| !is_repeat(entry));
            chain.push(required.clone());
        }
    }
    Ok(chain.into())
}

fn unmarked(entry: &Value) -> Value {
    let mut entry = entry.clone();
    entry.unset(&["required"]);
    entry
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_of_a_tenants_drops_weakens_or_follows_a_required_policy() {
        let bundle = json!({"use": "builtin:defaults"});
        let deny = json!({"use": "deny.wasm", "required": true});
        let shared = json!([bundle, deny, {"use": "optional.wasm"}]);
        let own = json!({"use": "own.wasm"});
        let shadow = json!({"use": "deny.wasm", "mode": "shadow"});
        for (list, chain) in [
            (json!([]), json!([deny])),
            (json!(null), json!([bundle, deny])),
            (json!([{"use": "deny.wasm"}, own]), json!([own, deny])),
            (json!([shadow]), json!([shadow, deny])),
        ] {
            assert_eq!(keep(&shared, &list).unwrap(), chain, "{list}");
        }
    }

    #[test]
    fn a_required_bundle_runs_once_and_whole() {
        let bundle = json!({"use": "builtin:defaults", "required": true});
        let own = json!({"use": "own.wasm"});
        let chain = |list| keep(&json!([bundle]), &list);
        assert_eq!(chain(json!([own])).unwrap(), json!([bundle, own]));
        assert_eq!(chain(json!([own, {"use": "builtin:defaults"}])).unwrap(), json!([own, bundle]));
        assert_eq!(chain(json!(null)).unwrap(), json!([bundle]));
        let error = chain(json!([{"use": "builtin:defaults", "without": ["dns"]}])).unwrap_err();
        assert!(error.to_string().contains("is required"), "{error}");
    }
}
