//! The Nodes that the tenant sees, and which of them a pod belongs on.

pub mod amounts;
mod candidate;
mod census;
pub mod changes;
mod compatibility;
mod controller;
mod fit;
mod host;
pub mod lease;
mod lifetime;
mod placement;
mod preflight;
mod scheduler;
mod seats;
pub mod shape;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::client::Writer;

pub use census::{Census, HostNodes};
pub use placement::{Placement, Rejection};
pub use preflight::preflight;

use podferry_model::{Json, Key, Outline, kind};
use podferry_pipeline::config::NodeMode;

use self::host::HostView;
use self::scheduler::Scheduler;
use crate::serving::kubelet::Kubelet;
use crate::sync::{Failure, Queue, Reader, Translator};

/// What the life cycle of pods asks about nodes.
pub trait Placer: Send + Sync {
    /// `pod` is empty if the tenant has none. `host_pod` has no containers.
    fn placement(&self, key: &Key, pod: &Outline, host_pod: Option<&Value>) -> Placement;

    /// Makes sure that a Node is there to bind a pod to, until the result is dropped.
    fn hold<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Failure>>;
}

pub struct Nodes {
    reader: Reader,
    tenant: Writer,
    kubelet: Arc<Kubelet>,
    host: Arc<HostView>,
    scheduler: Scheduler,
    /// And when it was asked for.
    tenant_version: tokio::sync::Mutex<Option<(Instant, String)>>,
    /// Apart from the tenant's queue, so that no load of pods can starve a Lease.
    queue: Arc<Queue>,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    scheduler_warning: Once,
}

/// What is kept in memory for one node.
#[derive(Default)]
struct Slot {
    holds: AtomicUsize,
    /// Locked for a whole pass, so a bind that comes during a removal waits, and then makes the Node anew.
    state: tokio::sync::Mutex<controller::NodeState>,
}

/// Keeps a Node from being removed.
struct Hold(Arc<Slot>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Nodes {
    /// Serves the Nodes that exist already, before a new one can take their ports. `pods` is the tenant's queue.
    pub async fn start(
        reader: Reader,
        translator: Translator,
        tenant: Writer,
        kubelet: Arc<Kubelet>,
        pods: Arc<Queue>,
    ) -> anyhow::Result<Self> {
        let host = Arc::new(HostView::new(reader.clone(), translator).await?);
        let nodes = Self {
            scheduler: Scheduler::new(reader.clone(), host.clone(), pods),
            tenant_version: <_>::default(),
            reader,
            tenant,
            kubelet,
            host,
            queue: Arc::default(),
            slots: Mutex::default(),
            scheduler_warning: Once::new(),
        };
        nodes.restore_ports().await?;
        Ok(nodes)
    }

    async fn register_and_hold(&self, name: &str) -> Result<Hold, Failure> {
        let hold = Hold(self.slot(name));
        hold.0.holds.fetch_add(1, Ordering::SeqCst);
        let mut state = hold.0.state.lock().await;
        if !state.is_serving() || self.existing(name, &state).is_none() {
            let outcome = self.pass(name, true, &mut state).await;
            self.queue.add_after(&Key::global(&kind::NODE, name), lease::RENEWAL / 2);
            outcome?;
        }
        let is_there = self.existing(name, &state).is_some_and(|node| !node.is_terminating());
        drop(state);
        is_there.then_some(hold).ok_or_else(|| Failure::Waiting(format!("the node {name} is not registered yet")))
    }

    fn slot(&self, name: &str) -> Arc<Slot> {
        self.slots.lock().entry(name.to_owned()).or_default().clone()
    }
}

impl Placer for Nodes {
    fn placement(&self, key: &Key, pod: &Outline, host_pod: Option<&Value>) -> Placement {
        let placement = self.scheduler.place(key, pod, host_pod);
        let settings = &self.reader.pipeline().settings.nodes;
        let is_from_single_mode = pod.node_name() == Some(&settings.name);
        if placement == Placement::Mismatch && settings.mode == NodeMode::OnDemand && !is_from_single_mode {
            self.scheduler_warning.call_once(|| {
                tracing::warn!(
                    "{key} is replaced, as another bound it; in on-demand mode no scheduler may run in the tenant"
                );
            });
        }
        placement
    }

    fn hold<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Failure>> {
        Box::pin(async { Ok(Box::new(self.register_and_hold(name).await?) as Box<dyn Send>) })
    }
}
