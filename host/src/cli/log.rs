//! The log on standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{EnvFilter, Layer};

use super::say;
use super::traces::Exporter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat, default_level: &str, traces: Option<&Exporter>) {
    let level = std::env::var("PODFERRY_LOG").unwrap_or_else(|_| default_level.to_owned());
    // A bare level is podferry's own: the libraries beneath it would log whole requests.
    let directives = if level.contains('=') { level } else { format!("podferry={level}") };
    // The library reports a bad directive or a failed write by `eprintln!`, which panics if it cannot write either.
    let is_valid = |directive: &&str| {
        let checked = EnvFilter::try_new(directive);
        checked.inspect_err(|error| say("warning", &format!("PODFERRY_LOG: ignoring {directive}: {error}"))).is_ok()
    };
    let valid = directives.split(',').filter(is_valid).collect::<Vec<_>>().join(",");
    let valid = if valid.is_empty() { format!("podferry={default_level}") } else { valid };
    let filter = EnvFilter::new(format!("{},{valid}", Exporter::LOG_DIRECTIVE));
    // By the log's level and not that of the spans, or wasmtime would prepare lines that nobody reads.
    let _ = LogTracer::init_with_filter(filter.max_level_hint().unwrap_or(LevelFilter::TRACE).as_log());
    let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr).log_internal_errors(false);
    let log = match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_current_span(false).boxed(),
    };
    let layers: Vec<_> = [log.with_filter(filter).boxed()].into_iter().chain(traces.map(Exporter::layer)).collect();
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers));
}
