//! Tells a new config from a write that has only begun, which would reset the guard.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::manifests;
use crate::model::Json;

/// Parses a text that is to replace the document `in_use`. Settings go back to their defaults only where the text is
/// whole without them: it may not be blank, unless it is `{}`, nor have a key that has lost its value.
pub fn parse_replacement(bytes: &[u8], in_use: &Value) -> Result<Value> {
    let document = super::parse(bytes)?;
    let asks_for_defaults = || manifests::parse_plain(bytes).is_ok_and(|documents| documents == [json!({})]);
    ensure!(
        has_settings(&document) || !has_settings(in_use) || asks_for_defaults(),
        "it sets nothing; write {{}} for the defaults"
    );
    if let Some(path) = emptied_key(&document, in_use) {
        bail!("{path} has lost its value; leave the key out for the default");
    }
    Ok(document)
}

fn has_settings(document: &Value) -> bool {
    document.fields().any(|(_, value)| is_set(value))
}

fn is_set(value: &Value) -> bool {
    value.as_object().map_or(!value.is_null(), |fields| fields.is_empty() || has_settings(value))
}

fn emptied_key(document: &Value, in_use: &Value) -> Option<String> {
    document.fields().find_map(|(key, value)| match value {
        Value::Null => is_set(&in_use[key]).then(|| key.clone()),
        _ => emptied_key(value, &in_use[key]).map(|rest| format!("{key}.{rest}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_be_left_out_or_stay_without_a_value_but_not_lose_one() {
        let in_use = json!({"labels": {"a": "b"}, "guard": {"podSecurity": "restricted"}, "sync": null});
        for (text, emptied) in [
            ("labels: {a: b}\nguard:\n", Some("guard")),
            ("labels: {a: b}\nguard:\n  # podSecurity: restricted\n", Some("guard")),
            ("labels: {a: b}\nguard:\n  podSecurity:", Some("guard.podSecurity")),
            ("labels: {a: b}\nsync:\nnodes:\n", None),
            ("guard: {}", None),
        ] {
            let error = parse_replacement(text.as_bytes(), &in_use).err().map(|error| error.to_string());
            let wanted = emptied.map(|key| format!("{key} has lost its value; leave the key out for the default"));
            assert_eq!(error, wanted, "{text}");
        }
    }
}
