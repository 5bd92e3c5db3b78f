//! `podferry status`, `check`, `adopt`, `cleanup` and `connect`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use podferry_engine::client;
use podferry_model::Names;

use super::{ClusterFlags, Exit, block_on, print, say};
use crate::daemon::reload::Reloader;
use crate::daemon::{self, Plan};
use crate::operations::check::{self, Grade};
use crate::operations::cleanup::Cleanup;
use crate::operations::connect::Tunnel;
use crate::operations::{adopt, status};

#[derive(clap::Args)]
pub struct Status {
    /// One object, by its name in the tenant or on the host
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,
    /// The object's namespace in the tenant
    #[arg(short, long, value_name = "NS", default_value = "default")]
    namespace: String,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub fn status(options: Status) -> Result<(), Exit> {
    block_on(async {
        let tenant = options.clusters.observe(&super::runtime()?).await?;
        let Some(object) = &options.object else { return print(&status::of_tenant(&tenant).await) };
        let key = status::find(&tenant, object, &options.namespace).await.map_err(Exit::Failed)?;
        print(&status::of_object(&tenant, &key).await)
    })
}

pub fn check(flags: ClusterFlags) -> Result<(), Exit> {
    block_on(async {
        let ((config, host), runtime) = (flags.load().await?, super::runtime()?);
        let mut outcome = Ok(());
        for tenant in super::tenants(&config, &host).await? {
            let plan = Plan::load(&runtime, tenant, &host).await.map_err(Exit::Usage)?;
            print(&format!("Tenant {}\n", plan.config.name))?;
            for (grade, text) in check::check(&plan, &host).await {
                let label = match grade {
                    Grade::Ok => "ok",
                    Grade::Warning => "warn",
                    Grade::Failure => "FAIL",
                };
                print(&format!("  {label:<5} {text}\n"))?;
                if grade == Grade::Failure {
                    outcome = Err(Exit::Refused);
                }
            }
        }
        outcome
    })
}

#[derive(clap::Args)]
pub struct Adopt {
    /// Say what would become of each host object, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub fn adopt(options: Adopt) -> Result<(), Exit> {
    block_on(async {
        let tenant = options.clusters.observe(&super::runtime()?).await?;
        let report = |line: &str| drop(print(&format!("{line}\n")));
        match adopt::adopt(&tenant, options.dry_run, &report).await.map_err(Exit::Failed)? {
            0 => say("note", "there is nothing to adopt"),
            _ if options.dry_run => say("note", "this was a dry run, and nothing has changed"),
            _ => {}
        }
        Ok(())
    })
}

#[derive(clap::Args)]
pub struct CleanupOptions {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete the claims too, and with them the tenant's data
    #[arg(long)]
    claims: bool,
    /// Remove the network fence of this uninstalled Helm release too, once the tenant's pods have gone
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub fn cleanup(options: CleanupOptions) -> Result<(), Exit> {
    let flags = &options.clusters;
    block_on(async {
        let (config, host) = flags.one().await?;
        let host_namespace = daemon::host_namespace(&config, &host).map_err(Exit::Usage)?;
        // Only a config can name a policy that adds kinds.
        let kinds = match flags.tenant.config {
            Some(_) => Reloader::load(&super::runtime()?, &config, &host, &host_namespace)
                .await
                .map_err(Exit::Usage)?
                .pipeline()
                .kinds(),
            None => BTreeSet::new(),
        };
        let has_kubeconfig = config.kubeconfig.is_some() || config.secret.is_some();
        let tenant =
            if has_kubeconfig { Some(daemon::connect(host.env(), &config).await.map_err(Exit::Usage)?) } else { None };
        let cleanup = Cleanup {
            names: &Names::new(&config.name, &host_namespace),
            with_claims: options.claims,
            is_dry_run: options.dry_run,
            report: &|line| drop(print(&format!("{line}\n"))),
        };
        cleanup.host(&host, &kinds).await.map_err(Exit::Failed)?;
        if let Some(release) = &options.release {
            cleanup.fence(&host, release).await.map_err(Exit::Failed)?;
        }
        match &tenant {
            Some(tenant) => cleanup.tenant(tenant).await.map_err(Exit::Failed),
            None => Ok(()),
        }
    })
}

#[derive(clap::Args)]
pub struct Connect {
    /// The Helm release
    release: String,
    /// Its namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// The host's kubeconfig [default: as for kubectl]
    #[arg(long, visible_alias = "kubeconfig", value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    /// A context of that kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The local port [default: any]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Run this with KUBECONFIG set, and end with it. Otherwise the kubeconfig is printed, and works until Ctrl-C
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn connect(options: Connect) -> Result<(), Exit> {
    block_on(async {
        let stop = super::run::on_signal()?;
        let config = kubectl_config(&options).await.map_err(Exit::Usage)?;
        let namespace = options.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = config.try_into().context("cannot use the host's kubeconfig").map_err(Exit::Usage)?;
        let tunnel = Tunnel::open(client, &namespace, &options.release, options.port).await.map_err(Exit::Failed)?;
        let Some((program, arguments)) = options.command.split_first() else {
            print(&tunnel.kubeconfig)?;
            say("note", "this kubeconfig works until you stop podferry with Ctrl-C");
            return stop.run_until_cancelled(tunnel.serve()).await.unwrap_or(Ok(())).map_err(Exit::Failed);
        };
        let run = async {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(tunnel.kubeconfig.as_bytes())?;
            let mut command = tokio::process::Command::new(program);
            let status = command.args(arguments).env("KUBECONFIG", file.path()).status().await;
            status.with_context(|| format!("cannot run {}", program.display()))
        };
        tokio::select! {
            status = run => if status.map_err(Exit::Usage)?.success() { Ok(()) } else { Err(Exit::Refused) },
            ended = tunnel.serve() => ended.map_err(Exit::Failed),
        }
    })
}

async fn kubectl_config(options: &Connect) -> anyhow::Result<kube::Config> {
    let problem = |error: kube::config::KubeconfigError| anyhow::anyhow!("host kubeconfig: {}", client::brief(&error));
    let file =
        options.host_kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(problem)?;
    let choice = KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
    kube::Config::from_custom_kubeconfig(file, &choice).await.map_err(problem)
}
