//! Objects that are parsed only in part. Nearly all of a pod is its `managedFields`, containers and volumes, and
//! nearly nothing that happens to a pod concerns them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Json;

/// The fields to pass over when parsing, as a tree. A field with nothing below it is passed over whole.
#[derive(Clone, Copy)]
pub struct Without(pub &'static [(&'static str, Without)]);

const WHOLE: Without = Without(&[]);
pub(super) const METADATA: (&str, Without) = ("metadata", Without(&[("managedFields", WHOLE)]));

impl Without {
    pub const NOTHING: Self = Self(&[]);
    pub const MANAGED_FIELDS: Self = Self(&[METADATA]);
    pub const SPEC: Self = Self(&[METADATA, ("spec", WHOLE)]);
    /// In a pod's spec.
    pub const BULK: Self = Self(&[("containers", WHOLE), ("initContainers", WHOLE), ("volumes", WHOLE)]);

    pub fn parse(self, text: &[u8]) -> serde_json::Result<Value> {
        let mut parser = serde_json::Deserializer::from_slice(text);
        let value = self.deserialize(&mut parser)?;
        parser.end().map(|()| value)
    }
}

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match self.0.iter().find(|(name, _)| *name == key) {
                None => drop(fields.insert(key, map.next_value()?)),
                Some((_, Without([]))) => drop(map.next_value::<IgnoredAny>()?),
                Some((_, below)) => drop(fields.insert(key, map.next_value_seed(*below)?)),
            }
        }
        Ok(fields.into())
    }
}

/// The text of each field of an object.
pub fn field_texts(object: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object).unwrap_or_default()
}

/// An object whose `spec` may be text. A pod's containers and volumes are then only in [`whole`](Self::whole).
#[derive(Clone, Debug, Default)]
pub struct Outline {
    fields: Value,
    /// Compact and with sorted keys. It stands for whatever `fields` has under that name.
    spec: Option<Arc<str>>,
}

impl Outline {
    pub fn new(fields: Value, spec: Option<Arc<str>>) -> Self {
        Self { fields, spec }
    }

    pub fn metadata(&self) -> &Value {
        &self.fields["metadata"]
    }

    pub fn status(&self) -> &Value {
        &self.fields["status"]
    }

    pub fn status_mut(&mut self) -> Option<&mut Value> {
        self.fields.get_mut("status")
    }

    pub fn uid(&self) -> &str {
        self.fields.uid()
    }

    /// For a pod: the node that it is bound to.
    pub fn node_name(&self) -> Option<&str> {
        self.fields["spec"]["nodeName"].as_str()
    }

    /// For code that takes JSON, and reads none of [`Without::BULK`] in a pod's spec.
    pub fn without_containers(&self) -> &Value {
        &self.fields
    }

    /// The same, to change anything but `spec`.
    pub fn without_containers_mut(&mut self) -> &mut Value {
        &mut self.fields
    }

    /// Takes all but `spec` from a newer state of the object.
    pub fn replace_all_but_spec(&mut self, mut newer: Value) {
        newer.set(&["spec"], self.fields["spec"].take());
        self.fields = newer;
    }

    pub fn whole(&self) -> Value {
        with_spec(self.fields.clone(), self.spec.as_deref()).unwrap_or_default()
    }

    pub fn spec_text(&self) -> Cow<'_, str> {
        self.spec.as_deref().map_or_else(|| to_text(&self.fields["spec"]).into(), Cow::Borrowed)
    }

    /// The same as `whole().to_string()`.
    pub fn to_text(&self) -> String {
        let Some(spec) = &self.spec else { return to_text(&self.fields) };
        let member = |(key, value): (&String, &Value)| [&to_text(key), ":", &to_text(value)].concat();
        let before = self.fields.fields().filter(|(key, _)| key.as_str() < "spec").map(member);
        let after = self.fields.fields().filter(|(key, _)| key.as_str() > "spec").map(member);
        let members: Vec<_> = before.chain([["\"spec\":", spec].concat()]).chain(after).collect();
        ["{", &members.join(","), "}"].concat()
    }
}

pub fn with_spec(mut fields: Value, spec: Option<&str>) -> serde_json::Result<Value> {
    if let Some(spec) = spec {
        // One level down, as in its object, so that what is parsed here can be parsed again as a whole.
        let [spec]: [Value; 1] = serde_json::from_str(&["[", spec, "]"].concat())?;
        fields.set(&["spec"], spec);
    }
    Ok(fields)
}

/// Quicker than `to_string`, which goes through a formatter.
pub fn to_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl From<Value> for Outline {
    fn from(whole: Value) -> Self {
        Self::new(whole, None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Received, Side};

    #[test]
    fn an_outline_lacks_the_bulk_and_gives_it_back() {
        let spec = json!({"containers": [{"name": "\"<"}], "nodeName": "n"});
        let pod = json!({"kind": "Pod", "metadata": {"name": "a"}, "spec": spec, "status": {}});
        let mut stored = pod.clone();
        stored.set(&["metadata", "managedFields"], json!([{}]));

        let text = stored.to_string();
        let Received { fields, spec, .. } = Received::read(&text, Side::Tenant).unwrap();
        assert_eq!(Without::BULK.parse(spec.unwrap().as_bytes()).unwrap(), json!({"nodeName": "n"}));
        let outline = Outline::new(fields, spec.map(Arc::from));
        assert_eq!((outline.to_text(), outline.whole()), (pod.to_string(), pod));
    }

    #[test]
    fn what_is_no_object_or_nested_too_deeply_is_an_error() {
        let deep = format!(r#"{{"status":{}{}}}"#, "[".repeat(127), "]".repeat(127));
        assert!(serde_json::from_str::<Value>(&deep).is_err());
        assert!(
            Received::read(&deep.replace(r#""status""#, r#""metadata":{},"spec""#), Side::Host)
                .unwrap()
                .whole()
                .is_err()
        );
        for text in ["[]", r#"{"metadata": 1}"#, "{} {}", &deep] {
            assert!(Without::SPEC.parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
