//! Kubernetes objects as plain JSON, and the ways to name and select them.

mod digest;
pub mod kind;
mod object;
mod outline;
mod received;
mod selector;
mod size;

pub use digest::{digest, digest_json};
pub use kind::Kind;
pub use object::{Json, Key, Side, timestamp};
pub use outline::{Outline, Without, field_texts, to_text, with_spec};
pub use received::Received;
pub use selector::Selector;
pub use size::{Lexer, Size, light_fields};
