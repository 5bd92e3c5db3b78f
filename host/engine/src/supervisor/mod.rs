//! Serves one tenant in one process. What differs between standalone, a fleet and k3k's place is a [`Mode`].

mod controller;
mod controllers;
pub mod election;
mod host_facts;
mod leadership;
pub mod lease;
mod mode;
pub mod namesake;
mod own_nodes;
pub mod rights;
pub mod start;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::OptionFuture;
use podferry_model::{Key, Side, kind};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::controllers::Parts;
use self::leadership::Campaign;
use self::workers::Workers;
use crate::client::{ApiError, Budget, Writer};
use crate::panic;
use crate::serving::admission::Admission;
use crate::serving::tls_config;
use crate::sync::{Host, Reader};

pub use self::controller::{Controller, Role};
pub use self::leadership::{Leadership, TenantLease};
pub use self::mode::{Frontend, LeaderDoesAll, Mode, NodeSource, Opened, Share};
pub use self::own_nodes::OwnNodes;

const AFTER_OUTAGE: Duration = Duration::from_secs(1);

pub enum Ended {
    Stopped,
    /// Another cluster answers at the tenant's address.
    IdentityChanged,
}

/// Serves a tenant again and again, each time from nothing but what the clusters hold. Returns when it has been
/// stopped, or when it cannot go on.
pub async fn run(host: &Host, mode: &Mode<'_>, background: &[Controller<'_>], stop: &CancellationToken) -> Result<()> {
    while !stop.is_cancelled() {
        let pause = pause_after(serve(host, mode, background, stop).await)?;
        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
    Ok(())
}

/// How long to wait before serving a tenant again, unless waiting will not help.
pub fn pause_after(outcome: Result<Ended>) -> Result<Duration> {
    match outcome {
        Ok(Ended::Stopped) => return Ok(Duration::ZERO),
        Ok(Ended::IdentityChanged) => tracing::warn!("the tenant is no longer the cluster it was; starting over"),
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_outage) => tracing::debug!("{error:#}"),
        Err(error) => return Err(error),
    }
    Ok(AFTER_OUTAGE)
}

/// Serves a tenant once. When this returns, nothing is written for it any more.
///
/// `background` keeps the mode's credentials and config current. It runs while the tenant is still waited for, too.
pub async fn serve(
    host: &Host,
    mode: &Mode<'_>,
    background: &[Controller<'_>],
    stop: &CancellationToken,
) -> Result<Ended> {
    let name = mode.pipelines.borrow().names.tenant.clone();
    let telemetry = &host.writer.env().telemetry;
    telemetry.starting(&name);
    let budget = mode.memory_budget_mib.map(Budget::new);
    let tenant = mode.tenant.dedicated_to(&name, budget.clone());
    let over_budget = OptionFuture::from(budget.as_deref().map(Budget::exceeded));
    tokio::select! {
        biased;
        Some(over) = over_budget => Err(over.into()),
        // On the heap, as each enclosing future would hold a copy on the stack while it is made.
        outcome = panic::catch(Box::pin(open_and_serve(host, mode, tenant, stop))) => outcome?,
        never = controller::run(background, Role::Always, telemetry, &name) => match never {},
    }
}

async fn open_and_serve(host: &Host, mode: &Mode<'_>, tenant: Writer, stop: &CancellationToken) -> Result<Ended> {
    let open = async {
        let (syncer, missing_rights) = Box::pin(start::open_when_up(host, tenant, mode)).await?;
        let (frontend, listener) = mode.nodes.open(&syncer).await?;
        anyhow::Ok((syncer, missing_rights, frontend, listener))
    };
    let Some(opened) = stop.run_until_cancelled(open).await else { return Ok(Ended::Stopped) };
    let (syncer, missing_rights, frontend, listener) = opened?;
    let (telemetry, name) = (&syncer.reader.env().telemetry, &syncer.identity.name);

    let admission = Admission::new(syncer.clone(), frontend.admission_secret());
    let server = listener.serve(Some(tls_config(frontend.certificate())?), admission.router().merge(frontend.router()));
    let workers = Workers::new(syncer.clone(), mode.share.clone(), frontend.placer());
    let parts = Parts {
        mode,
        syncer: &syncer,
        frontend: &*frontend,
        admission: &admission,
        workers: &workers,
        missing_rights: &missing_rights,
    };
    let controllers = controllers::all(parts);
    let mut campaign = Campaign::new(&mode.leadership, &host.writer, &syncer, frontend.instance());
    let run = |role| controller::run(&controllers, role, telemetry, name);

    tracing::info!(address = %frontend.address(), host_namespace = syncer.identity.host_namespace(), "serving");
    telemetry.started(name);
    let outcome = tokio::select! {
        biased;
        () = workers.run(stop) => Ok(Ended::Stopped),
        never = campaign.take_part(|| run(Role::Standby), || run(Role::Leader)) => match never {},
        never = run(Role::Always) => match never {},
        () = identity_change(&syncer.reader) => Ok(Ended::IdentityChanged),
        () = server => Err(anyhow!("the server ended")),
    };
    if campaign.is_leading() && stop.is_cancelled() {
        frontend.withdraw().await;
    }
    campaign.resign().await;
    outcome
}

async fn identity_change(reader: &Reader) {
    let (namespaces, changed) = (reader.cache(Side::Tenant, &kind::NAMESPACE), Arc::new(Notify::new()));
    let _listener = namespaces.notify(&changed);
    let system = Key::global(&kind::NAMESPACE, "kube-system");
    while namespaces.get(&system).is_none_or(|namespace| namespace.uid == reader.identity.cluster_uid) {
        changed.notified().await;
    }
}
