//! How large an object is, told from its text. Parsed, a small map takes sixty times the room of its text, so an object
//! is measured first.

use serde_json::Value;

use super::{Json, field_texts};

/// An API server takes no larger request.
const MAX_BYTES: usize = 3 << 20;
/// Below the 128 levels at which the JSON parsers of podferry and its policies give up.
const MAX_DEPTH: usize = 100;
const MAX_MAPS: usize = 20_000;
const MAX_VALUES: usize = 100_000;

const BYTES_OF_A_MAP: usize = 700;
const BYTES_OF_A_VALUE: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    bytes: usize,
    depth: usize,
    maps: usize,
    /// The fields of all maps and the items of all lists.
    values: usize,
}

impl Size {
    pub fn of(text: &str) -> Self {
        let mut size = Self { bytes: text.len(), ..Self::default() };
        let mut lexer = Lexer::default();
        let mut depth = 0_usize;
        while let Some(mark) = lexer.next(text.as_bytes()) {
            match mark {
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => size.values += 1,
                _ => {
                    depth += 1;
                    size.depth = size.depth.max(depth);
                    size.values += 1;
                    size.maps += usize::from(mark == b'{');
                }
            }
        }
        size
    }

    /// For an object as an API server gives it. Its `managedFields` are never parsed, so they cannot put it over a limit.
    pub fn of_stored(text: &str) -> Self {
        let whole = Self::of(text);
        if !whole.is_heavy() {
            return whole;
        }
        let metadata =
            field_texts(text).get("metadata").map(|metadata| field_texts(metadata.get())).unwrap_or_default();
        let unread = metadata.get("managedFields").map(|fields| Self::of(fields.get())).unwrap_or_default();
        Self {
            bytes: whole.bytes - unread.bytes,
            depth: whole.depth,
            maps: whole.maps - unread.maps,
            values: whole.values - unread.values,
        }
    }

    /// About how many bytes it takes when it is parsed.
    pub fn weight(&self) -> usize {
        self.bytes + self.maps * BYTES_OF_A_MAP + self.values * BYTES_OF_A_VALUE
    }

    /// Ten times a usual pod.
    pub fn is_heavy(&self) -> bool {
        self.weight() > 512 << 10
    }

    /// Which limit on a tenant's object it exceeds, if any.
    pub fn excess(&self) -> Option<String> {
        match self {
            _ if self.depth > MAX_DEPTH => Some(format!("it is nested more than {MAX_DEPTH} deep")),
            _ if self.bytes > MAX_BYTES => Some(format!("it is larger than {} MiB", MAX_BYTES >> 20)),
            _ if self.maps > MAX_MAPS => Some(format!("it has more than {MAX_MAPS} maps")),
            _ if self.values > MAX_VALUES => Some(format!("it has more than {MAX_VALUES} values")),
            _ => None,
        }
    }
}

/// The fields of a spec or a status that are cheap to parse. Of a heavy list of containers only the names are left.
pub fn light_fields(map: &str) -> Value {
    #[derive(serde::Deserialize, serde::Serialize)]
    struct Named {
        #[serde(default)]
        name: String,
    }
    const MAX_CONTAINERS: usize = 1000;

    let mut light = serde_json::json!({});
    for (field, text) in field_texts(map) {
        let size = Size::of(text.get());
        if !size.is_heavy() && size.excess().is_none() {
            light.set(&[&field], serde_json::from_str::<Value>(text.get()).unwrap_or_default());
        } else if field.to_lowercase().ends_with("containers") {
            let names: Vec<Named> = serde_json::from_str(text.get()).unwrap_or_default();
            light.set(&[&field], serde_json::json!(names[..names.len().min(MAX_CONTAINERS)]));
        }
    }
    light
}

/// Finds the brackets and commas of JSON that may come in parts.
#[derive(Default)]
pub struct Lexer {
    /// How far it has read.
    pub offset: usize,
    is_in_string: bool,
}

impl Lexer {
    /// `text` is that of the call before, or a longer one.
    pub fn next(&mut self, text: &[u8]) -> Option<u8> {
        while let Some(&byte) = text.get(self.offset) {
            self.offset += 1;
            match byte {
                b'"' => self.is_in_string = !self.is_in_string,
                b'\\' => self.offset += 1,
                b'{' | b'}' | b'[' | b']' | b',' if !self.is_in_string => return Some(byte),
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn brackets_and_commas_in_strings_do_not_count() {
        let text = json!({"a": ["{[,\"", "\\", {"b": 1}], "c": "]}"}).to_string();
        assert_eq!(Size::of(&text), Size { bytes: text.len(), depth: 3, maps: 2, values: 6 });
    }

    #[test]
    fn managed_fields_put_no_object_over_a_limit() {
        let many = vec![json!({"a": 1}); MAX_MAPS];
        let excess = |field: &str| Size::of_stored(&json!({"metadata": {field: many}}).to_string()).excess();
        assert!(excess("managedFields").is_none() && excess("ownerReferences").is_some());
    }

    #[test]
    fn the_light_fields_are_those_that_are_small_and_the_names_of_containers() {
        let many = vec![json!({"a": 1}); 1000];
        let spec = json!({"nodeName": "n", "tolerations": many, "containers": [{"name": "main", "env": many}]});
        assert_eq!(light_fields(&spec.to_string()), json!({"nodeName": "n", "containers": [{"name": "main"}]}));
    }
}
