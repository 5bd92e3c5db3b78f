//! From bytes to text, for files that editors and shells on any system wrote.

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct EncodingError {
    pub line: usize,
    pub problem: &'static str,
}

/// Decodes UTF-8, or UTF-16 in either byte order, and drops a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => utf8(rest),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // Without a mark, the zero half of the first character gives UTF-16 away.
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }
    .and_then(|text| match text.find('\0') {
        // The YAML parser would take it for the end of the file.
        Some(offset) => Err(error_after(&text.as_bytes()[..offset], "not text: it has a zero byte")),
        None => Ok(text),
    })
}

fn utf8(bytes: &[u8]) -> Result<String, EncodingError> {
    str::from_utf8(bytes)
        .map(String::from)
        .map_err(|error| error_after(&bytes[..error.valid_up_to()], "not valid text; save the file as UTF-8"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, EncodingError> {
    const PROBLEM: &str = "not valid UTF-16; save the file as UTF-8";
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| error_after(text.as_bytes(), PROBLEM))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(error_after(text.as_bytes(), PROBLEM)) }
}

fn error_after(valid: &[u8], problem: &'static str) -> EncodingError {
    EncodingError { line: valid.split(|byte| *byte == b'\n').count(), problem }
}
