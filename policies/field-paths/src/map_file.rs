//! The format in which the kubelet writes all of a pod's labels, or annotations, to one file.

use podferry_sdk::{Json, Value};

/// One `key="value"` line for each entry of the map at `path`, sorted, with no newline after the last.
pub fn format(metadata: &Value, path: &str) -> String {
    let line = |(key, value): (&str, &Value)| format!("{key}=\"{}\"", escape(value.as_str().unwrap_or_default()));
    metadata.entries(path).map(line).collect::<Vec<_>>().join("\n")
}

/// Escapes as Go's `%q` does.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' => escaped.extend(['\\', c]),
            '\x07' => escaped.push_str("\\a"),
            '\x08' => escaped.push_str("\\b"),
            '\t' => escaped.push_str("\\t"),
            '\n' => escaped.push_str("\\n"),
            '\x0b' => escaped.push_str("\\v"),
            '\x0c' => escaped.push_str("\\f"),
            '\r' => escaped.push_str("\\r"),
            _ if c.is_ascii_control() => escaped.push_str(&format!("\\x{:02x}", u32::from(c))),
            _ if c.is_ascii() || is_printable(c) => escaped.push(c),
            ..='\u{ffff}' => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => escaped.push_str(&format!("\\U{:08x}", u32::from(c))),
        }
    }
    escaped
}

/// Rust and Go print the same Unicode categories, except that Rust escapes a combining mark at the start of a string.
fn is_printable(c: char) -> bool {
    String::from_iter(['a', c]).escape_debug().count() == 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_escaped_as_in_go() {
        assert_eq!(escape("say \"hi\"\nit's C:\\"), r#"say \"hi\"\nit's C:\\"#);
        assert_eq!(escape("\0\x07\x0b\x1b\x7f"), r"\x00\a\v\x1b\x7f");
        assert_eq!(escape("é e\u{301} 日本 😀"), "é e\u{301} 日本 😀");
        assert_eq!(escape("\u{85}\u{a0}\u{200b}\u{e0001}"), r"\u0085\u00a0\u200b\U000e0001");
    }
}
