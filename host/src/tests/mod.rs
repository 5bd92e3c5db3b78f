//! The real engine with real `.wasm`, between API servers in memory, under a paused clock.

mod admission;
mod api_front;
mod both_ways;
mod claims;
mod connections;
mod custom_kinds;
mod determinism;
mod diff;
mod election;
mod fleet;
mod from_host;
mod harness;
mod health;
mod injected;
mod kinds;
mod life_cycles;
mod limits;
mod monitoring;
mod nodes;
mod one_writer;
mod outages;
mod ownership;
mod pods;
mod policies;
#[path = "../../../tests/probe/mod.rs"]
#[allow(dead_code, reason = "other test programs use the rest")]
mod probe;
mod quotas;
mod rediscovery;
mod references;
mod reload;
mod reservations;
mod restarts;
mod retries;
mod saved_cases;
mod scheduling;
mod services;
mod shadows;
mod simulation;
mod sleep;
mod stalls;
mod status;
mod tokens;
mod waits;
mod watches;
