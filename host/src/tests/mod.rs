//! The real engine with real `.wasm`, between API servers in memory, under a paused clock.

mod determinism;
mod harness;
mod life_cycles;
mod limits;
mod ownership;
#[path = "../../../tests/probe/mod.rs"]
#[allow(dead_code, reason = "other test programs use the rest")]
mod probe;
mod reservations;
mod retries;
mod waits;
