//! Running podferry, and the commands that an admin runs beside `run`.

mod adopt;
mod cleanup;
mod inspection;
mod monitoring;
mod replicas;
mod traces;

use std::process::Command;

use crate::harness::*;

/// Runs a command for this tenant, and returns its exit code and all that it printed.
fn podferry(tenant: &Tenant, args: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_podferry")).args(args).args(tenant.flags()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
