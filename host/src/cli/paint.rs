//! Text for a person to read on standard output, in colour if that is a terminal.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use podferry_pipeline::translate::FieldChange;
use serde_json::Value;

static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || io::stdout().is_terminal())
});

/// With its ANSI code.
#[derive(Clone, Copy)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// The text may be a tenant's, so it is kept from steering the terminal.
pub fn paint(colour: Colour, text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    if *IS_WANTED { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text }
}

pub fn change_lines(indent: &str, changes: &[FieldChange]) -> String {
    let line = |FieldChange { path, old, new }: &FieldChange| match (old, new) {
        (Value::Null, new) => paint(Colour::Green, &format!("+ {path}: {new}")),
        (old, Value::Null) => paint(Colour::Red, &format!("- {path}: {old}")),
        (old, new) => paint(Colour::Yellow, &format!("~ {path}: {old} -> {new}")),
    };
    changes.iter().map(|change| format!("{indent}{}\n", line(change))).collect()
}
