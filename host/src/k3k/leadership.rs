//! k3k's syncers run under two Leases, one in each cluster. Holding both keeps its image and this one apart.

use std::net::SocketAddr;

use anyhow::Result;
use podferry_engine::from_host::{events, shown};
use podferry_engine::serving::admission::Admission;
use podferry_engine::sync::Tenant;
use podferry_model::{Key, kind};
use tokio::time::sleep;

use super::agent::{Agent, patiently};
use super::credentials::Credentials;
use super::duties::Duties;
use super::{POLL, adoption, ended, leftovers};
use crate::daemon::election::Election;

pub struct Leadership<'a> {
    agent: &'a Agent,
    tenant: &'a Tenant,
    duties: &'a Duties,
    on_host: Election<'a>,
    in_tenant: Election<'a>,
}

impl<'a> Leadership<'a> {
    pub fn new(agent: &'a Agent, tenant: &'a Tenant, duties: &'a Duties) -> Self {
        // A node has one process, so a restart takes its Leases back at once.
        let identity = format!("{}_podferry", agent.launch.agent_hostname);
        let election = |cluster, namespace| {
            Election::of(cluster, Key::new(&kind::LEASE, namespace, &tenant.name), &tenant.name, &identity)
        };
        let on_host = election(&tenant.host.cluster, &tenant.host_namespace);
        Self { agent, tenant, duties, on_host, in_tenant: election(&tenant.cluster, "kube-system") }
    }

    /// Leads whenever it can. Returns only if a controller dies.
    pub async fn take_part(&mut self, admission: &Admission, credentials: &Credentials) -> Result<()> {
        let Self { agent, tenant, duties, .. } = *self;
        loop {
            // Always in this order, so that two processes never hold one each.
            self.on_host.win().await;
            tokio::select! {
                biased;
                () = self.on_host.hold() => continue,
                () = self.in_tenant.win() => {}
            }
            tracing::info!("leading");
            tenant.env.telemetry.leading(&tenant.name, true);
            let term = duties.begin_term();
            tenant.kinds().iter().chain([&kind::NAMESPACE]).for_each(|kind| tenant.revisit(kind));
            adoption::revisit(tenant, &agent.scheme);
            tokio::select! {
                biased;
                () = self.on_host.hold() => {}
                () = self.in_tenant.hold() => {}
                () = register(agent, admission, credentials) => return ended("admission"),
                () = leftovers::sweep(tenant, &agent.scheme) => return ended("the sweep"),
                () = shown::keep(tenant) => return ended("the controller of shown objects"),
                () = events::copy(tenant) => return ended("the event controller"),
            }
            drop(term);
            tracing::warn!("lost a Lease, and now syncs only this node's pods");
            self.resign().await;
            sleep(POLL).await;
        }
    }

    pub async fn resign(&mut self) {
        self.tenant.env.telemetry.leading(&self.tenant.name, false);
        self.in_tenant.resign().await;
        self.on_host.resign().await;
    }
}

/// Keeps the webhook at the kubelet's Service, where any process answers it, for ever.
async fn register(agent: &Agent, admission: &Admission, credentials: &Credentials) {
    let place = async || {
        let ip = patiently("the kubelet's Service", async || agent.service_ip(&agent.launch.service_name).await).await;
        (SocketAddr::new(ip, agent.launch.kubelet_port), credentials.server_ca())
    };
    loop {
        let registered = place().await;
        let moved = async {
            while place().await == registered {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            () = admission.run(registered.0, &registered.1) => return,
            () = moved => {}
        }
    }
}
