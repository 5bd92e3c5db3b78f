//! The kubelet API.

mod access;
mod streams;

use serde_json::{Value, json};

use crate::harness::*;

fn kubelet(tenant: &Tenant) -> Https {
    Https::admin(tenant).at(&tenant.wait("node/podferry", is_ready))
}

fn printing(name: &str, words: &str) -> Value {
    pod(name, json!({"containers": [container(json!({"command": ["sh", "-c", format!("echo {words}; {IDLE}")]}))]}))
}

/// Runs the pod `web`, which says hello, and returns the admin at its kubelet.
fn run_web(tenant: &Tenant) -> Https {
    tenant.run(&printing("web", "hello"));
    kubelet(tenant)
}
