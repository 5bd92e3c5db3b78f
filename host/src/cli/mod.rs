//! The command line. Results go to standard output, and all else to standard error.

mod run;
mod translate;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::config::{self, NodeMode, Overrides, TenantConfig};
use crate::policy::Runtime;

/// Runs a tenant Kubernetes cluster's pods on a host cluster, through WebAssembly policies.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 done, 1 refused or failed, 2 bad usage or unreadable input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Be a tenant's node, and sync its objects to the host
    Run(run::Options),
    /// Print what the host would get for some manifests; needs no cluster
    Translate(translate::Options),
}

/// The flags that say how a tenant's objects are translated. They win over the config file.
#[derive(Args)]
struct TenantFlags {
    /// The config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The tenant's name, which also picks one of the config's tenants [default: default]
    #[arg(long, value_name = "NAME")]
    tenant_name: Option<String>,
    /// The host namespace that holds the tenant's objects
    #[arg(long, value_name = "NS")]
    host_namespace: Option<String>,
    /// Which nodes the tenant sees [default: single]
    #[arg(long, value_name = "MODE")]
    nodes: Option<NodeMode>,
    /// Any busybox, for a policy that must inject a container
    #[arg(long, value_name = "IMAGE")]
    helper_image: Option<String>,
}

impl TenantFlags {
    fn load(&self, kubeconfig: Option<PathBuf>) -> anyhow::Result<Vec<TenantConfig>> {
        let overrides = Overrides {
            tenant_name: self.tenant_name.clone(),
            kubeconfig,
            host_namespace: self.host_namespace.clone(),
            node_mode: self.nodes,
            helper_image: self.helper_image.clone(),
        };
        config::load(self.config.as_deref(), &overrides)
    }
}

/// An error with its exit code.
enum Exit {
    /// Something was refused, and that has been said.
    Refused,
    Failed(anyhow::Error),
    Usage(anyhow::Error),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let filter = EnvFilter::try_from_env("PODFERRY_LOG").unwrap_or_else(|_| EnvFilter::new("podferry=info"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    log.with_ansi(io::stderr().is_terminal()).init();

    let outcome = match cli.command {
        Command::Run(options) => run::run(options),
        Command::Translate(options) => translate::run(options),
    };
    let (code, error) = match outcome {
        Ok(()) => (0, None),
        Err(Exit::Refused) => (1, None),
        Err(Exit::Failed(error)) => (1, Some(error)),
        Err(Exit::Usage(error)) => (2, Some(error)),
    };
    if let Some(error) = error {
        say("error", &format!("{error:#}"));
    }
    ExitCode::from(code)
}

/// One line on standard error, whatever the message holds.
fn say(label: &str, message: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", message.replace(char::is_control, " "));
}

/// A reader that has left, as `head` does, is no error.
fn print(text: &str) -> Result<(), Exit> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::Failed(anyhow::anyhow!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

fn runtime() -> Result<Runtime, Exit> {
    let dir = |variable: &str| std::env::var_os(variable).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let user_cache = dir("XDG_CACHE_HOME").or_else(|| Some(dir("HOME")?.join(".cache")));
    Runtime::new(dir("PODFERRY_CACHE_DIR").or_else(|| Some(user_cache?.join("podferry")))).map_err(Exit::Failed)
}
