//! Kubernetes objects as plain JSON, and the ways to name and select them.

mod digest;
pub mod kind;
mod object;
mod outline;
mod selector;

pub use digest::{digest, digest_json};
pub use kind::Kind;
pub use object::{Json, Key, Side, timestamp};
pub use outline::{Outline, Received, Without, field_texts, to_text};
pub use selector::Selector;
