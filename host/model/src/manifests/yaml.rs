//! Builds JSON values from the YAML parser's events.
//!
//! A serde deserializer would be shorter, but it hides whether a scalar was quoted and picks its own rules for numbers,
//! repeated keys and merges. Here each of those is kubectl's.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::budget::{AliasBudget, own_weight};
use super::{LineError, Position, scalar};

/// As deep as serde_json reads, which every object has to pass through later.
const MAX_DEPTH: usize = 127;

pub(super) fn parse(text: &str, budget: &mut AliasBudget) -> Result<Vec<(Value, Position)>, LineError> {
    budget.grow_with(text);
    let mut builder = Builder { parser: Parser::new_from_str(text), anchors: HashMap::new(), budget };
    let mut documents = Vec::new();
    while let Some(node) = builder.node()? {
        documents.push((node.value, node.position));
    }
    Ok(documents)
}

#[derive(Clone)]
struct Node {
    value: Value,
    position: Position,
    depth: usize,
    /// What a copy of it takes in memory.
    size: usize,
    /// An unquoted `<<`.
    is_merge_key: bool,
}

impl Node {
    fn at(line: usize) -> Self {
        let position = Position { line, items: Vec::new() };
        Self { value: Value::Null, position, depth: 0, size: size_of::<Position>(), is_merge_key: false }
    }

    fn count_in(&mut self, child: &Self) {
        self.depth = self.depth.max(child.depth + 1);
        self.size += child.size;
    }

    fn fault(&self, problem: impl Into<String>) -> LineError {
        LineError::new(self.position.line, problem)
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    budget: &'a mut AliasBudget,
}

impl Builder<'_> {
    /// The next node, or none at the end of a collection or of the text. The parser bounds the recursion.
    fn node(&mut self) -> Result<Option<Node>, LineError> {
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| {
                LineError::new(error.marker().line(), format!("{} (column {})", error.info(), error.marker().col() + 1))
            })?;
            let mut node = Node::at(span.start.line());
            let anchor = match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let is_plain = matches!(style, ScalarStyle::Plain { .. });
                    let read = match tag {
                        Some(tag) => scalar::tagged(&value, tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref()),
                        None if is_plain => scalar::plain(&value),
                        None => Ok(value.as_ref().into()),
                    };
                    node.value = read.map_err(|problem| node.fault(problem))?;
                    node.is_merge_key = is_plain && value == "<<";
                    anchor_id
                }
                Event::SequenceStart { anchor_id, .. } => self.sequence(&mut node).map(|()| anchor_id)?,
                Event::MappingStart { anchor_id, .. } => self.mapping(&mut node).map(|()| anchor_id)?,
                Event::Alias { anchor_id, .. } => return self.alias(anchor_id, node.position.line).map(Some),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::DocumentEnd { .. } => {
                    self.anchors.clear();
                    continue;
                }
                _ => continue,
            };
            node.size += own_weight(&node.value);
            if node.depth > MAX_DEPTH {
                return Err(node.fault(format!("nested more than {MAX_DEPTH} levels deep")));
            }
            if anchor != 0 {
                self.charge(node.size, node.position.line)?;
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<Node, LineError> {
        let node = self.anchors.get(&anchor).cloned();
        let node = node.ok_or_else(|| LineError::new(line, "an alias must come after the value that it stands for"))?;
        self.charge(node.size, line)?;
        Ok(node)
    }

    fn charge(&mut self, size: usize, line: usize) -> Result<(), LineError> {
        self.budget.spend(size).ok_or_else(|| LineError::new(line, "the aliases read so far expand to too much"))
    }

    fn sequence(&mut self, node: &mut Node) -> Result<(), LineError> {
        let mut items = Vec::new();
        while let Some(item) = self.node()? {
            node.count_in(&item);
            node.position.items.push(item.position);
            items.push(item.value);
        }
        node.value = items.into();
        Ok(())
    }

    /// What comes later wins, be it a repeated key or a merge.
    fn mapping(&mut self, node: &mut Node) -> Result<(), LineError> {
        let mut map = Map::new();
        while let Some(key) = self.node()? {
            let entry = self.node()?.ok_or_else(|| key.fault("this key has no value"))?;
            node.count_in(&key);
            node.count_in(&entry);
            if key.is_merge_key {
                merge(&mut map, entry.value).ok_or_else(|| key.fault("<< takes a map or a list of maps"))?;
                continue;
            }
            let name = match key.value {
                Value::String(name) => name,
                Value::Bool(_) | Value::Number(_) => key.value.to_string(),
                _ => return Err(key.fault("a key must be text or a number; is this an unrendered {{ template }}?")),
            };
            if name == "items" {
                node.position.items = entry.position.items;
            }
            map.insert(name, entry.value);
        }
        node.value = map.into();
        Ok(())
    }
}

/// Of several maps, the first wins.
fn merge(map: &mut Map<String, Value>, source: Value) -> Option<()> {
    let sources = if let Value::Array(sources) = source { sources } else { vec![source] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return None };
        map.extend(source);
    }
    Some(())
}
