//! Turns a panic into an error, so that a bug stays with the object, controller or tenant that it concerns.
//!
//! No lock here is poisoned, and all that is lost with the unwound work is found again in the two clusters.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;

#[derive(Debug, thiserror::Error)]
#[error("podferry has a bug: {0}")]
pub struct Panic(String);

impl From<Box<dyn Any + Send>> for Panic {
    fn from(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self(text.unwrap_or("it panicked").to_owned())
    }
}

/// Not `async`, which would hold `work` twice.
pub fn catch<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Panic>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| Ok(outcome?))
}

pub fn catch_now<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    Ok(catch_unwind(AssertUnwindSafe(work))?)
}
