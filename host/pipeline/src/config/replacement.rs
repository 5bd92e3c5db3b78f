//! Tells a new config from a write that has only begun, which would reset the guard.

use anyhow::{Result, bail, ensure};
use podferry_model::{Json, manifests};
use serde_json::{Value, json};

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
        bail!("{} has lost its value; leave the key out for the default", path.trim_start_matches('.'));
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
    let fields = document.fields().map(|(key, value)| (format!(".{key}"), value, &in_use[key]));
    let items = document.items().iter().enumerate();
    let items = items.map(|(index, item)| (format!("[{index}]"), item, counterpart(item, index, in_use)));
    fields.chain(items).find_map(|(step, value, in_use)| match value {
        Value::Null => is_set(in_use).then_some(step),
        _ => emptied_key(value, in_use).map(|rest| step + &rest),
    })
}

/// The item of a list in use that a new one stands for.
fn counterpart<'a>(item: &Value, index: usize, list: &'a Value) -> &'a Value {
    match item["name"].as_str() {
        Some(name) => list.find("name", name).unwrap_or(&Value::Null),
        None => &list[index],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_be_left_out_or_stay_without_a_value_but_not_lose_one() {
        let guard = json!({"podSecurity": "restricted"});
        let in_use = json!({
            "labels": {"a": "b"}, "guard": guard, "sync": null,
            "tenants": [{"name": "blue", "guard": guard}], "policies": [{"settings": {"a": 1}}],
        });
        for (text, emptied) in [
            ("labels: {a: b}\nguard:\n", Some("guard")),
            ("labels: {a: b}\nguard:\n  # podSecurity: restricted\n", Some("guard")),
            ("labels: {a: b}\nguard:\n  podSecurity:", Some("guard.podSecurity")),
            ("labels: {a: b}\nsync:\nnodes:\n", None),
            ("guard: {}", None),
            ("tenants:\n- name: red\n- name: blue\n  guard:\n", Some("tenants[1].guard")),
            ("tenants:\n- name: red\n  guard:\n", None),
            ("policies:\n- settings:\n", Some("policies[0].settings")),
        ] {
            let error = parse_replacement(text.as_bytes(), &in_use).err().map(|error| error.to_string());
            let wanted = emptied.map(|key| format!("{key} has lost its value; leave the key out for the default"));
            assert_eq!(error, wanted, "{text}");
        }
    }
}
