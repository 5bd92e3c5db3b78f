//! Where a pod's service account tokens are on the host.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Names, Owner};
use crate::{HostKey, digest_json, kind};

/// A token that a policy asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenSpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    pub seconds: u32,
}

impl TokenSpec {
    /// The token's key in the pod's Secret.
    pub fn key(&self) -> String {
        format!("token-{}", digest_json(&(&self.audience, self.seconds)))
    }
}

/// Where the one Secret that holds all of a pod's tokens is.
pub fn secret_key(names: &Names, pod: &Owner) -> HostKey {
    // A policy's own companions are hashed under other purposes, so none can take this name.
    names.companion(&pod.key, pod.uid.as_ref(), &kind::SECRET, PURPOSE)
}

pub const PURPOSE: &str = "tokens";

/// That Secret, with `data` as its content.
pub fn secret(names: &Names, pod: &Owner, data: Value) -> Value {
    let owner = Owner { is_companion: true, ..pod.clone() };
    names.stamp(&owner, &Value::Null, json!({"type": "Opaque", "data": data}), &secret_key(names, pod))
}
