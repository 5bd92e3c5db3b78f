//! podferry runs a tenant Kubernetes cluster's pods on a host cluster.
//!
//! This crate has the command line, which is its only interface, and puts the crates below it together.

mod authoring;
mod backup;
mod cli;
mod control_plane;
mod etcd;
mod installed;
mod modes;
mod operations;
#[cfg(test)]
mod properties;
mod sleep;
mod sources;
#[cfg(test)]
mod tests;

pub use cli::main;

/// Most of podferry's work is building and dropping JSON, where glibc's allocator took a quarter of its CPU.
/// It is set in the library, so that the simulation has it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
