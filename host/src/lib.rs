//! podferry runs a tenant Kubernetes cluster's pods on a host cluster.
//!
//! Modules depend on each other in one direction:
//!
//! | Layer | Modules |
//! |---|---|
//! | Commands | `cli`, `daemon`, `k3k`, `operations`, `control_plane`, `authoring`, `preview` |
//! | Controllers | `pods`, `objects`, `nodes`, `fence`, `kubelet`, `admission`, on top of `sync`, `cluster`, `server` and `environment` |
//! | Pipeline | `translate`, `guard` |
//! | Runtime | `policy`, `oci`, `cache_file` |
//! | Plain data | `config`, `manifests`, `model`, `telemetry` |
//!
//! The command line is the only interface of this crate.

mod admission;
mod authoring;
mod cache_file;
mod cli;
mod cluster;
mod config;
mod control_plane;
mod daemon;
mod environment;
mod fence;
mod guard;
mod k3k;
mod kubelet;
mod manifests;
mod model;
mod nodes;
mod objects;
mod oci;
mod operations;
mod pods;
mod policy;
mod preview;
#[cfg(test)]
mod properties;
mod server;
#[cfg(test)]
mod simulation;
mod sync;
mod telemetry;
#[cfg(test)]
mod tests;
mod translate;

pub use cli::main;
