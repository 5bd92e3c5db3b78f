//! The command line. Results go to standard output, and all else to standard error.

mod backup;
mod clusters;
mod compiler;
mod connect;
mod control_plane;
mod diff;
mod editors;
mod explain;
mod installed;
mod k3k;
mod log;
mod operations;
mod paint;
mod policy;
mod policy_test;
mod rotate_ca;
mod run;
mod sleep;
mod status;
mod table;
mod tenants;
mod traces;
mod translate;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use podferry_pipeline::config::{Config, NodeMode, Overrides};
use podferry_pipeline::policy::{Layout, Runtime};

use self::clusters::TargetFlags;
use self::log::LogFormat;
use self::traces::Exporter;

/// Runs a tenant Kubernetes cluster's pods on a host cluster, through WebAssembly policies.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 done, 1 refused or failed, 2 bad usage or unreadable input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How the log on standard error is written. PODFERRY_LOG=debug says more
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Be a tenant's node, and sync its objects to the host; or do so for a fleet of tenants
    Run(run::Options),
    /// Be the kubelet of a k3k cluster, in the place of k3k's own
    K3kKubelet,
    /// Print what the host would get for some manifests; needs no cluster
    Translate(translate::Options),
    /// Show which policy changes each field, of a manifest or a live object
    Explain(explain::Explain),
    /// Show what another config would change or refuse in a live tenant or fleet; writes nothing
    Diff(diff::Options),
    /// Write, test and ship policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show both sides of a tenant or of one object, or a whole fleet, and why something does not run
    Status(status::Options),
    /// Check rights, reachability, address ranges and policies
    Check(TargetFlags),
    /// Save a tenant's objects and keys while it runs
    Snapshot(backup::Snapshot),
    /// Put a tenant back as a snapshot has it, or make a copy of one
    Restore(backup::Restore),
    /// Give a running tenant a new certificate authority
    RotateCa(rotate_ca::Options),
    /// Install a tenant from the built-in chart, and wait until it can be used
    Create(tenants::Create),
    /// List the tenants that the chart runs
    List(tenants::List),
    /// Upgrade a tenant to this podferry's chart, or change its values
    Upgrade(tenants::Upgrade),
    /// Uninstall a tenant. Its claims and keys stay, unless --data is given
    Delete(tenants::Delete),
    /// Get a kubeconfig for a tenant that the chart runs, as its admin or with a role
    Connect(connect::Options),
    /// Stop a tenant that the chart runs, with all its pods, and keep its data and addresses
    Sleep(sleep::Options),
    /// Start a sleeping tenant again
    Wake(sleep::Options),
    /// Accept a restored or rebuilt tenant, and give it back its claims
    Adopt(operations::Adopt),
    /// Remove a tenant's objects from the host
    Cleanup(operations::CleanupOptions),
    /// Print the JSON Schema of the config file
    Schema,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// What the chart runs beside a control plane
    #[command(subcommand, hide = true)]
    ControlPlane(control_plane::Step),
    /// What podferry starts to compile a policy
    #[command(name = compiler::SUBCOMMAND, hide = true)]
    Compiler { layout: Layout },
}

/// The flags that say how a tenant's objects are translated. They win over the config file.
#[derive(Args)]
struct TenantFlags {
    /// The config file
    #[arg(long, value_name = "FILE", env = "PODFERRY_CONFIG")]
    config: Option<PathBuf>,
    /// The tenant's name, which also picks one of the config's tenants [default: default]
    #[arg(long, value_name = "NAME", env = "PODFERRY_TENANT_NAME")]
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
    fn load(&self, kubeconfig: Option<PathBuf>) -> Result<Arc<Config>, Exit> {
        let overrides = Overrides {
            tenant_name: self.tenant_name.clone(),
            kubeconfig,
            host_namespace: self.host_namespace.clone(),
            node_mode: self.nodes,
            helper_image: self.helper_image.clone(),
        };
        Config::load(self.config.as_deref(), &overrides).map_err(Exit::Usage)
    }
}

fn block_on(command: impl Future<Output = Result<(), Exit>>) -> Result<(), Exit> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Exit::Failed(error.into()))?;
    runtime.spawn(release_memory());
    let outcome = runtime.block_on(command);
    // A name that is still being looked up must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// The allocator gives freed memory back only while it is busy, so an idle process would keep what the compiler or a
/// burst has left.
async fn release_memory() {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(10)).await;
        mimalloc::collect(true);
    }
}

/// An error with its exit code.
enum Exit {
    /// Something was refused, and that has been said.
    Refused,
    /// That of a command which podferry has run for the user.
    Code(u8),
    Failed(anyhow::Error),
    Usage(anyhow::Error),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let (code, error) = match k3k::arguments().map_or_else(|| dispatch(Cli::parse()), k3k::run) {
        Ok(()) => (0, None),
        Err(Exit::Refused) => (1, None),
        Err(Exit::Code(code)) => (code, None),
        Err(Exit::Failed(error)) => (1, Some(error)),
        Err(Exit::Usage(error)) => (2, Some(error)),
    };
    if let Some(error) = error {
        say("error", &format!("{error:#}"));
    }
    ExitCode::from(code)
}

fn dispatch(cli: Cli) -> Result<(), Exit> {
    let traces = if let Command::Run(_) = cli.command { Exporter::from_env().map_err(Exit::Usage)? } else { None };
    log::start(cli.log_format, "info", traces.as_ref());
    match cli.command {
        Command::K3kKubelet => Err(Exit::Usage(anyhow::anyhow!("write k3k-kubelet before any flag"))),
        Command::Run(options) => run::run(options),
        Command::Translate(options) => translate::run(options),
        Command::Explain(options) => explain::explain(options),
        Command::Diff(options) => diff::run(options),
        Command::Policy(command) => policy::run(command),
        Command::Schema => editors::schema(),
        Command::Completions { shell } => editors::completions(shell),
        Command::Status(options) => status::run(options),
        Command::Check(flags) => operations::check(flags),
        Command::Snapshot(options) => backup::snapshot(options),
        Command::Restore(options) => backup::restore(options),
        Command::RotateCa(options) => rotate_ca::run(options),
        Command::Create(options) => tenants::create(options),
        Command::List(options) => tenants::list(options),
        Command::Upgrade(options) => tenants::upgrade(options),
        Command::Delete(options) => tenants::delete(options),
        Command::Connect(options) => connect::run(options),
        Command::Sleep(options) => sleep::sleep(options),
        Command::Wake(options) => sleep::wake(options),
        Command::Adopt(options) => operations::adopt(options),
        Command::Cleanup(options) => operations::cleanup(options),
        Command::ControlPlane(step) => control_plane::run(step),
        Command::Compiler { layout } => compiler::run(layout),
    }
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
    let runtime = Runtime::new(dir("PODFERRY_CACHE_DIR").or_else(|| Some(user_cache?.join("podferry"))));
    Ok(runtime.map_err(Exit::Failed)?.isolated(compiler::isolation()?))
}
