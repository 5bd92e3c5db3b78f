//! `podferry schema` and `podferry completions`: help for editors and shells.

use clap::CommandFactory;
use clap_complete::Shell;
use podferry_pipeline::config;

use super::{Cli, Exit, print};

pub fn schema() -> Result<(), Exit> {
    print(&format!("{:#}\n", config::schema()))
}

pub fn completions(shell: Shell) -> Result<(), Exit> {
    // Not straight to standard output, where the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "podferry", &mut script);
    print(&String::from_utf8_lossy(&script))
}
