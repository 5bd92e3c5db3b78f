//! The real engine with real `.wasm`, between API servers in memory, under a paused clock.

mod determinism;
mod harness;
mod life_cycles;
