//! Short hashes. They are stored on host objects, so they must never change.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// 64 bits of SHA-256 in hexadecimal. Each part is prefixed with its length, so parts cannot run together.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..8])
}

/// The digest of a value's JSON, in which the keys of objects are sorted.
pub fn digest_json(value: &impl Serialize) -> String {
    digest([serde_json::to_vec(value).unwrap_or_default()])
}
