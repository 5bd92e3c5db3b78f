//! How an object is translated: the config, the WebAssembly policies, and the guard after them.
//!
//! Nothing here is asynchronous or uses the network. The caller fetches the policies and answers what they read.

pub mod cache_file;
pub mod config;
pub mod policy;
pub mod preview;
pub mod translate;
