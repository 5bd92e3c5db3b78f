//! The JSON Schema of the config file, for editors.

use podferry_model::Json;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{FleetSettings, Settings};

pub fn schema() -> Value {
    // The draft that the YAML language server knows best.
    let mut generator =
        SchemaSettings::draft07().with_transform(RecursiveTransform(without_parsed_default)).into_generator();
    let fleet = generator.subschema_for::<Option<FleetSettings>>().to_value();
    let mut schema = generator.into_root_schema_for::<Settings>().to_value();
    let text = |description: &str| json!({"type": "string", "description": description});
    let mut tenant = schema["properties"].clone();
    tenant.set(&["name"], text("The tenant's name, which is part of every host name's hash."));
    tenant.set(&["kubeconfig"], text("The tenant's kubeconfig, relative to this file."));
    tenant.set(&["hostNamespace"], text("The host namespace that holds the tenant's objects."));
    let tenants = json!({
        "description": "The tenants to serve. An entry can override any setting.",
        "type": "array",
        "items": {"type": "object", "properties": tenant, "required": ["name"], "additionalProperties": false},
    });
    schema.set(&["title"], "podferry config");
    schema.set(&["properties", "apiVersion"], json!({"const": "podferry.io/v1"}));
    schema.set(&["properties", "kind"], json!({"const": "Config"}));
    schema.set(&["properties", "tenants"], tenants);
    schema.set(&["properties", "fleet"], fleet);
    schema
}

/// A selector is written as text, and its default would be shown as what the text is parsed into.
fn without_parsed_default(schema: &mut Schema) {
    if schema.as_value()["allOf"][0]["$ref"] == "#/definitions/Selector" {
        schema.remove("default");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_has_no_default_that_the_file_could_not_hold() {
        let selector = &schema()["definitions"]["FleetSettings"]["properties"]["selector"];
        assert!(selector["description"].is_string() && selector["default"].is_null(), "{selector}");
    }

    #[test]
    fn the_reference_names_every_key_of_the_file() {
        let reference = include_str!("../../../../docs/reference/config-keys.md");
        for (key, _) in schema()["properties"].fields() {
            assert!(reference.contains(&format!("`{key}")), "docs/reference/config-keys.md lacks {key}");
        }
    }
}
