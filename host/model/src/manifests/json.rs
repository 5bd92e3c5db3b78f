//! A stream of JSON values, with or without white space between them.

use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use super::{LineError, Position};

pub(super) fn parse(text: &str) -> Result<Vec<(Value, Position)>, LineError> {
    let values: Vec<Value> = Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().map_err(fault)?;
    let lines = Lines { text, breaks: text.match_indices('\n').map(|(offset, _)| offset).collect() };
    let positions = Deserializer::from_str(text).into_iter().flatten().map(|raw| lines.position(raw));
    Ok(values.into_iter().zip(positions).collect())
}

fn fault(error: serde_json::Error) -> LineError {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    LineError::new(error.line(), format!("{problem} (column {})", error.column()))
}

struct Lines<'a> {
    text: &'a str,
    breaks: Vec<usize>,
}

impl Lines<'_> {
    /// A raw value borrows from the text, so its address tells where it starts.
    fn position(&self, raw: &RawValue) -> Position {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let offset = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        let items = serde_json::from_str(raw.get()).map(|list: List| list.items).unwrap_or_default();
        Position {
            line: self.breaks.partition_point(|end| *end < offset) + 1,
            items: items.into_iter().map(|item| self.position(item)).collect(),
        }
    }
}
