//! Polling. The limit is there to end a failed test, and says nothing about speed.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(150);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// Repeats `attempt` until it succeeds, or panics with its last error.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(100));
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < LIMIT, "gave up waiting for {what}; last seen: {last:#}"),
        }
        sleep(pause);
        pause = MAX_PAUSE.min(pause * 2);
    }
}

/// Looks until it sees something that is `wanted`, and returns that.
#[track_caller]
pub fn until<T: Display>(what: &str, mut look: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let seen = look();
        if wanted(&seen) { Ok(seen) } else { Err(seen) }
    })
}
