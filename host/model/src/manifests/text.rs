//! From bytes to text, for files that editors and shells on any system wrote.

use encoding_rs::{DecoderResult, UTF_8};

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct EncodingError {
    pub line: usize,
    pub problem: &'static str,
}

/// Decodes UTF-8, or UTF-16 if a byte-order mark says so, and drops the mark. Nothing is guessed or replaced.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.ok_or_else(|| error_after("", "too large"))?);
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);

    // The YAML parser would take it for the end of the file. UTF-16 without a mark ends here too.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(error_after(before, "not text: it has a zero byte; save the file as UTF-8"));
    }
    if result != DecoderResult::InputEmpty {
        let problem = if decoder.encoding() == UTF_8 {
            "not valid text; save the file as UTF-8"
        } else {
            "not valid UTF-16; save the file as UTF-8"
        };
        return Err(error_after(&text, problem));
    }
    text.shrink_to_fit();
    Ok(text)
}

fn error_after(valid: &str, problem: &'static str) -> EncodingError {
    EncodingError { line: valid.split('\n').count(), problem }
}
