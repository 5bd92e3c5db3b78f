//! `podferry k3k-kubelet`. Its flags are k3k's, so they are read apart from those of the other commands.

use std::ffi::OsString;
use std::path::Path;

use podferry_engine::environment::Environment;

use super::log::{self, LogFormat};
use super::run::{on_signal, raise_file_limit};
use super::traces::Exporter;
use super::{Exit, block_on};
use crate::modes::k3k::{COMMAND, Launch, Process};

/// Its arguments, if the program was started as this command or under its name.
pub fn arguments() -> Option<Vec<OsString>> {
    let mut arguments = std::env::args_os();
    let is_meant = Path::new(&arguments.next()?).ends_with(COMMAND) || arguments.next()? == COMMAND;
    is_meant.then(|| arguments.collect())
}

pub fn run(arguments: Vec<OsString>) -> Result<(), Exit> {
    let launch = Launch::read(arguments).map_err(Exit::Usage)?;
    let format = if launch.logs_json { LogFormat::Json } else { LogFormat::Text };
    let traces = Exporter::from_env().map_err(Exit::Usage)?;
    log::start(format, if launch.debug { "debug" } else { "info" }, traces.as_ref());
    raise_file_limit();
    block_on(async {
        let stop = on_signal()?;
        let prepared = stop.run_until_cancelled(Process::prepare(Environment::system(), launch, super::runtime()?));
        let Some(process) = prepared.await else { return Ok(()) };
        process.map_err(Exit::Usage)?.run(stop).await.map_err(Exit::Failed)
    })
}
