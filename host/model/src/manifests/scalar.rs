//! What an unquoted scalar means to kubectl: YAML 1.1, but with dates and base-60 numbers left as text.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

pub(super) fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(split_sign(text).1, ".inf" | ".Inf" | ".INF") => {
            return Err(format!("{text} is a number that JSON does not have; put it in quotes"));
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// A scalar with an explicit tag. `core` is what follows `!!`; any other tag makes it text.
pub(super) fn tagged(text: &str, core: Option<&str>) -> Result<Value, String> {
    let Some(tag) = core else { return Ok(text.into()) };
    let value = match tag {
        "binary" => {
            let bytes = STANDARD.decode(text.replace(char::is_whitespace, "")).ok();
            bytes.map(|bytes| String::from_utf8_lossy(&bytes).into())
        }
        "int" => number(text).filter(|number| !number.is_f64()),
        "float" => number(text),
        "bool" => plain(text).ok().filter(Value::is_boolean),
        "null" => plain(text).ok().filter(Value::is_null),
        _ => Some(text.into()),
    };
    value.ok_or_else(|| format!("this value is not a valid !!{tag}"))
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Value> {
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x', ..] => (16, &unsigned[2..]),
        [b'0', b'o', ..] => (8, &unsigned[2..]),
        [b'0', b'b', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let value = sign * i128::from(u64::from_str_radix(digits, radix).ok()?);
    serde_json::Number::from_i128(value).map(Value::Number)
}

/// kubectl goes through JSON text, in which a whole number has no fraction: `replicas: 1.0` is an integer.
fn float(text: &str) -> Option<Value> {
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
    Some(if value.fract() == 0.0 && value.abs() < i64::MAX as f64 { (value as i64).into() } else { value.into() })
}

fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}
