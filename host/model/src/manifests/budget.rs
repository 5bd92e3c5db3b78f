//! Bounds what YAML's aliases may copy. A few lines can otherwise fill the memory.

use serde_json::Value;

use crate::Json;

const FREE_BYTES: usize = 32 << 20;
/// About what any text takes once it is parsed, so that a long input with a few aliases in each document passes.
const BYTES_PER_BYTE_READ: usize = 16;
/// A map that has any entry has room for eleven.
const MAP_BYTES: usize = 11 * (size_of::<String>() + size_of::<Value>());

/// One for all the files that are held in memory together.
pub struct AliasBudget {
    left: usize,
}

impl Default for AliasBudget {
    fn default() -> Self {
        Self { left: FREE_BYTES }
    }
}

impl AliasBudget {
    pub(super) fn grow_with(&mut self, text: &str) {
        self.left = self.left.saturating_add(text.len().saturating_mul(BYTES_PER_BYTE_READ));
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Option<()> {
        self.left.checked_sub(bytes).map(|left| self.left = left)
    }
}

/// Roughly the memory that a copy of a value takes.
pub fn weight(value: &Value) -> usize {
    let fields = value.fields().map(|(key, inner)| size_of::<String>() + key.len() + weight(inner));
    own_weight(value) + fields.chain(value.items().iter().map(weight)).sum::<usize>()
}

/// The same without its keys, fields and items.
pub(super) fn own_weight(value: &Value) -> usize {
    size_of::<Value>() + if value.fields().next().is_some() { MAP_BYTES } else { value.text().len() }
}
