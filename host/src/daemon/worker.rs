//! Works through one tenant's queue, and turns failures into events and retries.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use podferry_engine::nodes::Nodes;
use podferry_engine::sync::{Failure, Lane, PROVIDER_FAILED, Tenant, kubernetes_service, migration};
use podferry_engine::{objects, pods};
use podferry_model::{Json, Key, Side, kind};
use podferry_pipeline::translate::in_tenant_names;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

const WORKERS: usize = 12;
/// Watches drive everything. This pass is the net beneath them, and costs no request for what is in order.
const SWEEP_EVERY: Duration = Duration::from_secs(30 * 60);
/// How long writes in flight may take to finish at a stop. The next leader waits for this.
const DRAIN: Duration = Duration::from_secs(1);
/// How soon a heavy object asks again for its turn.
const NO_ROOM: Duration = Duration::from_millis(200);

/// What a worker does with a key.
pub trait Reconciler: Send + Sync + 'static {
    fn reconcile(&self, tenant: &Tenant, key: &Key) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// The process that keeps a tenant's Nodes syncs all of its objects.
impl Reconciler for Nodes {
    async fn reconcile(&self, tenant: &Tenant, key: &Key) -> Result<(), Failure> {
        // On the heap, so that a task is only as large as the reconciler that it runs.
        if key.kind == kind::POD {
            Box::pin(pods::reconcile(tenant, self, key)).await
        } else {
            Box::pin(objects::reconcile(tenant, key)).await
        }
    }
}

pub async fn run(tenant: &Arc<Tenant>, reconciler: &Arc<impl Reconciler>, stop: &CancellationToken) -> Result<()> {
    // Without an answer every pod counts as inherited, which costs a read for each and is as safe.
    let now = stop.run_until_cancelled(tenant.cluster.api.request(Method::GET, "/api/v1/pods?limit=1", None)).await;
    if let Some(version) = now.and_then(|list| list.ok()?.version()) {
        tenant.inherited.store(version, Ordering::Relaxed);
    }
    if stop.run_until_cancelled(migration::alias_all(tenant)).await.is_none() {
        return Ok(());
    }
    let mut workers = JoinSet::new();
    let mut sweep = tokio::time::interval(SWEEP_EVERY);
    // Every new pod waits for this one.
    tenant.queue.add(&kubernetes_service(), Lane::Fresh);
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(ended) = workers.join_next() => ended.context("a worker died")?,
            _ = sweep.tick() => tenant.kinds().iter().chain([&kind::NAMESPACE, &kind::CLAIM, &kind::VOLUME]).for_each(|kind| tenant.revisit(kind)),
            key = tenant.queue.next(), if workers.len() < WORKERS => {
                let span = tracing::info_span!("sync", kind = key.kind.name(), namespace = key.namespace, name = key.name);
                workers.spawn(work(tenant.clone(), reconciler.clone(), key).instrument(span));
            }
        }
    }
    let _ = tokio::time::timeout(DRAIN, workers.join_all()).await;
    Ok(())
}

/// Empties the queue while another process leads. The first pass of `run` looks at everything anyway.
pub async fn stand_by(tenant: &Tenant) {
    loop {
        let key = tenant.queue.next().await;
        tenant.forget(&key);
        tenant.queue.finish(&key);
        tokio::task::consume_budget().await;
    }
}

async fn work(tenant: Arc<Tenant>, reconciler: Arc<impl Reconciler>, key: Key) {
    let sizes = [tenant.cached(Side::Tenant, &key), tenant.copy_of(&key)].into_iter().flatten().map(|entry| entry.size);
    let Some(_turn) = tenant.host.in_flight.try_enter(sizes) else {
        tenant.queue.add_after(&key, NO_ROOM);
        return tenant.queue.finish(&key);
    };
    let started = Instant::now();
    let outcome = reconciler.reconcile(&tenant, &key).await;
    let label = outcome.as_ref().map_or_else(Failure::reason, |()| "Synced");
    tenant.env.telemetry.synced(&tenant.name, key.kind.name(), label, started.elapsed());
    tenant.env.telemetry.queue_depth(&tenant.name, tenant.queue.depth());
    let Err(failure) = outcome else {
        tenant.queue.succeed(&key);
        return tenant.queue.finish(&key);
    };
    let failures = tenant.queue.fail(&key, failure.to_string());
    tenant.queue.add_after(&key, failure.retry_delay(failures, &mut tenant.env.random()));
    report(&tenant, &key, &failure, failures).await;
    tenant.queue.finish_after(&key, failure.rest(failures));
}

async fn report(tenant: &Tenant, key: &Key, failure: &Failure, failures: u32) {
    tracing::debug!(failures, "{:?}", failure.to_string());
    if !failure.is_news(failures) {
        return;
    }
    match tenant.cached(Side::Tenant, key).map(|entry| entry.light_value()) {
        Some(object) => {
            let message = match failure {
                Failure::Api(error) => in_tenant_names(&tenant.pipeline().names, key, &object, &error.to_string()),
                _ => failure.to_string(),
            };
            let is_providers = object["status"]["reason"] == PROVIDER_FAILED && !failure.is_fleeting();
            tenant.warn(&object, if is_providers { PROVIDER_FAILED } else { failure.reason() }, &message).await;
        }
        None if failures.is_power_of_two() => tracing::warn!("{:?}", failure.to_string()),
        None => {}
    }
}
