//! One tenant in one process. Only the leader runs its controllers; outside a fleet, the others answer its API server too.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use podferry_engine::client::{Budget, Change, Cluster};
use podferry_engine::environment::Listener;
use podferry_engine::from_host::{events, shown};
use podferry_engine::nodes::{self, Nodes};
use podferry_engine::serving::admission::Admission;
use podferry_engine::serving::kubelet::{self, Kubelet};
use podferry_engine::serving::{self, Endpoint, Ports, SelfSigned};
use podferry_engine::sync::{Host, Tenant};
use podferry_engine::{claims, fence};
use podferry_model::{Key, Side, kind};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::election::Election;
use super::{Plan, namesake, preflight, worker};
use crate::control_plane::text_data;

pub enum Ended {
    Stopped,
    LeaseLost,
    /// Another cluster answers at the tenant's address.
    IdentityChanged,
    /// Another replica took the Lease first.
    Outbid,
}

struct Replica {
    tenant: Arc<Tenant>,
    address: SocketAddr,
    certificate: Arc<SelfSigned>,
    admission: Admission,
    kubelet: Arc<Kubelet>,
    nodes: Arc<Nodes>,
}

/// Serves from the start, and leads once it has won the election.
pub async fn as_candidate(plan: &Plan, host: &Host, ports: &Arc<Ports>, stop: &CancellationToken) -> Result<Ended> {
    let start = async {
        let (replica, listener) = Replica::start(plan, plan.connect().await?, host, ports).await?;
        let election = Election::new(&host.cluster, &plan.pipeline().names, listener.address().port()).await?;
        anyhow::Ok((replica, listener, election))
    };
    let Some(started) = stop.run_until_cancelled(start).await else { return Ok(Ended::Stopped) };
    let (replica, listener, mut election) = started?;
    election.cluster.get_or_init(|| replica.tenant.id.clone());
    let take_part = async {
        tokio::select! {
            biased;
            () = election.win() => {}
            () = stop.cancelled() => return Ok(Ended::Stopped),
            () = worker::stand_by(&replica.tenant) => return ended("the queue"),
            () = replica.nodes.stand_by() => return ended("the node controller"),
        }
        tokio::select! {
            biased;
            () = election.hold() => Ok(Ended::LeaseLost),
            outcome = Box::pin(replica.lead(stop)) => outcome,
        }
    };
    let outcome = replica.serve(plan, listener, take_part).await;
    election.resign().await;
    outcome
}

/// For a caller that holds the Lease. `cluster` is set to the tenant's identity once that is known.
pub async fn as_leader(
    plan: &Plan,
    host: &Host,
    ports: &Arc<Ports>,
    cluster: &OnceLock<String>,
    stop: &CancellationToken,
) -> Result<Ended> {
    let budget = Budget::new(plan.config.settings.memory_budget_mib);
    let serve = async {
        let tenant = plan.connect().await?.with_budget(budget.clone());
        let Some(started) = stop.run_until_cancelled(Replica::start(plan, tenant, host, ports)).await else {
            return Ok(Ended::Stopped);
        };
        let (replica, listener) = started?;
        cluster.get_or_init(|| replica.tenant.id.clone());
        replica.serve(plan, listener, Box::pin(replica.lead(stop))).await
    };
    tokio::select! {
        biased;
        over = budget.exceeded() => Err(over.into()),
        outcome = Box::pin(serve) => outcome,
    }
}

async fn identity_change(tenant: &Tenant) {
    let (changed, id) = (CancellationToken::new(), tenant.id.clone());
    let cancel = changed.clone();
    let _listener = tenant.cache(Side::Tenant, &kind::NAMESPACE).listen(move |change| {
        if matches!(change, Change::Object { new: Some(namespace), .. } if namespace.key.name == "kube-system" && namespace.uid != id) {
            cancel.cancel();
        }
    });
    changed.cancelled().await;
}

fn ended(what: &str) -> Result<Ended> {
    Err(anyhow!("{what} ended"))
}

impl Replica {
    async fn start(
        plan: &Plan,
        cluster: Cluster,
        host: &Host,
        ports: &Arc<Ports>,
    ) -> Result<(Self, Box<dyn Listener>)> {
        preflight::wait_for(&host.cluster).await?;
        preflight::wait_for(&cluster).await?;
        let Endpoint { listener, address } = ports.open(&cluster.api.url).await?;
        let tenant = plan.open(host, cluster).await?;
        nodes::preflight(&plan.config.settings.nodes, &tenant.cluster).await?;
        if let Some(problem) = preflight::uncovered_range(&tenant.cluster, &tenant.host.service_ranges).await {
            tracing::warn!("{problem}");
        }
        let key = shared_key(&tenant.cluster).await?;
        let names = vec![address.ip().to_string(), kubelet::METRICS_SERVER_NAME.to_owned()];
        let certificate = Arc::new(SelfSigned::new(&tenant.name, tenant.env.telemetry.clone(), names, &key)?);
        let kubelet =
            Kubelet::new(tenant.clone(), &plan.config.base_dir, ports.clone(), address, certificate.clone()).await?;
        let nodes = Nodes::start(tenant.clone(), kubelet.clone()).await?;
        let admission = Admission::new(tenant.clone(), &key);
        Ok((Self { tenant, address, certificate, admission, kubelet, nodes }, listener))
    }

    /// Answers the tenant's API server for as long as `role` lasts.
    async fn serve(
        &self,
        plan: &Plan,
        listener: Box<dyn Listener>,
        role: impl Future<Output = Result<Ended>>,
    ) -> Result<Ended> {
        let Self { tenant, address, kubelet, .. } = self;
        let (tls, router) =
            (serving::tls_config(self.certificate.clone())?, self.admission.router().merge(kubelet.router()));
        tracing::info!(%address, host_namespace = tenant.host_namespace, "serving");
        tenant.env.telemetry.started(&tenant.name);
        tokio::select! {
            biased;
            outcome = role => outcome,
            () = listener.serve(Some(tls), router) => ended("the server"),
            () = plan.reloader.follow(tenant) => ended("the reloader"),
            () = namesake::advise(tenant) => ended("the watch for a namesake"),
            () = identity_change(tenant) => Ok(Ended::IdentityChanged),
            () = kubelet.run() => ended("the kubelet API"),
        }
    }

    /// When this returns, the controllers have been dropped and write no more.
    async fn lead(&self, stop: &CancellationToken) -> Result<Ended> {
        let Self { tenant, address, nodes, kubelet, .. } = self;
        tracing::info!("leading");
        tenant.env.telemetry.leading(&tenant.name, true);

        let authority = self.certificate.authority_pem();
        let outcome = tokio::select! {
            biased;
            outcome = worker::run(tenant, nodes, stop) => outcome.map(|()| Ended::Stopped),
            () = self.admission.run(*address, &authority) => ended("admission"),
            () = kubelet.register() => ended("the metrics API"),
            () = nodes.run() => ended("the node controller"),
            () = shown::keep(tenant) => ended("the controller of shown objects"),
            () = claims::advertise(tenant) => ended("the controller of classes and free volumes"),
            () = fence::keep(tenant) => ended("the fence's controller"),
            () = events::copy(tenant) => ended("the event controller"),
        };
        kubelet.withdraw().await;
        outcome
    }
}

/// The key of the authority that the tenant's API server is told to trust. It is kept in the tenant, whose
/// admin has nothing to gain from it, so that any replica can answer for any other.
async fn shared_key(tenant: &Cluster) -> Result<String> {
    let (place, fresh) =
        (Key::new(&kind::SECRET, "kube-system", "podferry-serving"), rcgen::KeyPair::generate()?.serialize_pem());
    let mut secret = json!({"stringData": {"key": fresh}});
    place.write_to(&mut secret);
    let stored = match tenant.get(&place).await? {
        Some(stored) => Some(stored),
        None => match tenant.create(&kind::SECRET, &secret).await {
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(_) => tenant.get(&place).await?,
            Ok(stored) => Some(stored),
        },
    };
    let key = stored.and_then(|stored| text_data(&stored).remove("key"));
    Ok(key.filter(|key| rcgen::KeyPair::from_pem(key).is_ok()).unwrap_or_else(|| {
        tracing::warn!("the tenant's {place} is unusable, so only the leader can answer its API server");
        fresh
    }))
}
