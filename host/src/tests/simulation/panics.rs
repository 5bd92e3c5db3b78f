//! Notices a panic in any task of a history, which tokio would catch and podferry might outlive.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::violation::{Invariant, Violation};

thread_local! {
    static FIRST: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// All tasks of `history` must run on this thread.
pub fn as_violation(history: impl FnOnce() -> Result<(), Violation>) -> Result<(), Violation> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            FIRST.set(FIRST.take().or_else(|| Some(info.to_string())));
            report(info);
        }));
    });
    let outcome = panic::catch_unwind(AssertUnwindSafe(history));
    match FIRST.take() {
        Some(message) => Err(Invariant::NoPanic.broken(message)),
        None => outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)),
    }
}
