//! What a way of running podferry gives the supervisor.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use futures::future::BoxFuture;
use podferry_model::{Key, Kind};
use podferry_pipeline::translate::Pipeline;
use rustls::server::ResolvesServerCert;
use tokio::sync::watch;

use super::{Controller, Leadership};
use crate::client::Writer;
use crate::environment::Listener;
use crate::life_cycle;
use crate::nodes::Placer;
use crate::serving::admission::WebhookEndpoint;
use crate::sync::{Failure, Syncer};

pub struct Mode<'a> {
    /// The tenant's API server, with its credentials.
    pub tenant: Writer,
    /// The latest good config, with its naming scheme.
    pub pipelines: watch::Receiver<Arc<Pipeline>>,
    pub share: Arc<dyn Share>,
    pub nodes: &'a dyn NodeSource,
    pub leadership: Leadership,
    /// False where another controller has the tenant's network, classes and identity in its care.
    pub manages_cluster: bool,
    /// The kinds whose missing rights the mode logs in its own words.
    pub explained_kinds: &'a [&'a Kind],
    /// How much the tenant's objects may take before it is stopped.
    pub memory_budget_mib: Option<usize>,
}

/// Which of a tenant's processes syncs what.
pub trait Share: Send + Sync {
    /// Whether a process that does not lead has anything to do for this object.
    fn concerns_follower(&self, _syncer: &Syncer, _key: &Key) -> bool {
        false
    }

    fn sync<'a>(
        &'a self,
        syncer: &'a Syncer,
        placer: &'a dyn Placer,
        key: &'a Key,
        _is_leader: bool,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(life_cycle::reconcile(syncer, placer, key))
    }

    /// Queues what the engine does not know to look at. It is called whenever the engine looks at everything.
    fn revisit(&self, _syncer: &Syncer) {}

    fn controllers<'a>(&'a self, _syncer: &'a Syncer) -> Vec<Controller<'a>> {
        Vec::new()
    }
}

pub struct LeaderDoesAll;

impl Share for LeaderDoesAll {}

/// A [`Frontend`] and its port.
pub type Opened<'a> = (Box<dyn Frontend + 'a>, Box<dyn Listener>);

/// Where a tenant's Nodes and their certificate come from.
pub trait NodeSource: Send + Sync {
    fn open<'a>(&'a self, syncer: &Syncer) -> BoxFuture<'a, Result<Opened<'a>>>;
}

/// What the tenant's API server sees of this process.
pub trait Frontend: Send + Sync {
    fn address(&self) -> SocketAddr;
    /// What this process has in common with its own restart, and with no process that runs beside it.
    fn instance(&self) -> Option<String>;
    fn certificate(&self) -> Arc<dyn ResolvesServerCert>;
    /// What is served beside admission.
    fn router(&self) -> Router;
    fn placer(&self) -> Arc<dyn Placer>;
    /// All of a tenant's processes know it, and its users do not.
    fn admission_secret(&self) -> &str;
    fn webhook_endpoint(&self) -> Option<WebhookEndpoint>;
    fn controllers(&self) -> Vec<Controller<'_>>;

    /// Takes back what would harm the tenant while podferry is away.
    fn withdraw(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
