//! The controllers that keep a tenant and the host in step.

pub mod claims;
pub mod client;
pub mod environment;
pub mod fence;
pub mod from_host;
pub mod nodes;
pub mod objects;
pub mod pods;
pub mod services;
pub mod serving;
pub mod sync;
pub mod telemetry;
