//! `podferry run`

use std::net::SocketAddr;
use std::path::PathBuf;

use super::{Exit, TenantFlags};
use crate::daemon::Daemon;
use crate::server::Ports;

#[derive(clap::Args)]
pub struct Options {
    /// The tenant's kubeconfig, with the rights of a cluster admin
    #[arg(long, value_name = "FILE")]
    tenant_kubeconfig: Option<PathBuf>,
    /// The host's kubeconfig [default: the pod's own service account]
    #[arg(long, value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    tenant: TenantFlags,
    /// The first address to listen on; further tenants and nodes take the next ports [default: 0.0.0.0:10250]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Where the tenant's API server reaches --listen [default: this machine's address towards it]
    #[arg(long, value_name = "IP:PORT")]
    advertise: Option<SocketAddr>,
}

pub fn run(options: Options) -> Result<(), Exit> {
    let tenants = options.tenant.load(options.tenant_kubeconfig).map_err(Exit::Usage)?;
    let (runtime, ports) = (super::runtime()?, Ports::new(options.listen, options.advertise));
    let tokio = tokio::runtime::Runtime::new().map_err(|error| Exit::Failed(error.into()))?;
    tokio.block_on(async {
        let daemon = Daemon::prepare(&runtime, tenants, options.host_kubeconfig.as_deref(), ports);
        daemon.await.map_err(Exit::Usage)?.run().await.map_err(Exit::Failed)
    })
}
