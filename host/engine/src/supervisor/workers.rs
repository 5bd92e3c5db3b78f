//! Works through one tenant's queue, and turns failures into events and retries.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::{Key, kind};
use podferry_pipeline::translate::in_tenant_names;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::Share;
use crate::nodes::Placer;
use crate::panic;
use crate::sync::{Failure, Lane, PROVIDER_FAILED, Syncer, kubernetes_service, migration};

const WORKERS: usize = 12;
/// A pass that takes longer waits for something slow, such as a webhook. It goes on, and leaves its worker to others.
const STALLED_AFTER: Duration = Duration::from_secs(1);
/// With this many passes under way, only a group of keys that has none gets another, up to twice as many.
const CROWDED: usize = 120;
/// Watches drive everything. This pass is the net beneath them, and costs no request for what is in order.
const SWEEP_EVERY: Duration = Duration::from_secs(30 * 60);
/// How long writes in flight may take to finish at a stop. The next leader waits for this.
const DRAIN: Duration = Duration::from_secs(1);
/// How soon a heavy object asks again for its turn.
const NO_ROOM: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Workers {
    syncer: Syncer,
    share: Arc<dyn Share>,
    placer: Arc<dyn Placer>,
    /// Cancelled when this process stops leading.
    term: Arc<Mutex<Option<CancellationToken>>>,
}

impl Workers {
    pub fn new(syncer: Syncer, share: Arc<dyn Share>, placer: Arc<dyn Placer>) -> Self {
        Self { syncer, share, placer, term: Arc::default() }
    }

    /// Takes on the leader's work until this is dropped, which also ends the passes that are under way.
    pub async fn lead(&self) {
        self.note_inherited_pods().await;
        migration::alias_all(&self.syncer).await;
        let term = CancellationToken::new();
        let _end = term.clone().drop_guard();
        *self.term.lock() = Some(term);
        // Every new pod waits for this one.
        self.syncer.queue.add(&kubernetes_service(), Lane::Fresh);
        self.syncer.forget_results();
        self.revisit();
        std::future::pending().await
    }

    /// Returns once it has been stopped.
    pub async fn run(&self, stop: &CancellationToken) {
        let idle = Arc::new(Semaphore::new(WORKERS));
        let mut passes = JoinSet::new();
        let mut sweep = tokio::time::interval(SWEEP_EVERY);
        loop {
            let under_way = passes.len();
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(_) = passes.join_next() => {}
                _ = sweep.tick() => self.revisit(),
                Some((worker, key)) = self.next(&idle, under_way) => self.begin(&mut passes, worker, key),
            }
            tokio::task::consume_budget().await;
        }
        let _ = timeout(DRAIN, passes.join_all()).await;
    }

    /// Without an answer every pod counts as inherited, which costs a read for each and is as safe.
    async fn note_inherited_pods(&self) {
        let inherited = &self.syncer.pods.inherited;
        inherited.store(u64::MAX, Ordering::Relaxed);
        if let Ok(Some(revision)) = self.syncer.tenant.revision(&kind::POD).await {
            inherited.store(revision, Ordering::Relaxed);
        }
    }

    fn revisit(&self) {
        self.syncer.revisit_all();
        self.share.revisit(&self.syncer);
    }

    async fn next(&self, idle: &Arc<Semaphore>, under_way: usize) -> Option<(OwnedSemaphorePermit, Key)> {
        if under_way >= 2 * CROWDED {
            return None;
        }
        let worker = idle.clone().acquire_owned().await.ok()?;
        let queue = &self.syncer.queue;
        Some((worker, if under_way < CROWDED { queue.next().await } else { queue.next_of_idle_group().await }))
    }

    fn begin(&self, passes: &mut JoinSet<()>, worker: OwnedSemaphorePermit, key: Key) {
        let trace = self.syncer.queue.take_span(&key);
        let term = self.term.lock().clone().filter(|term| !term.is_cancelled());
        if term.is_none() && !self.share.concerns_follower(&self.syncer, &key) {
            // A new leader looks at everything anyway.
            self.syncer.forget(&key);
            self.syncer.queue.succeed(&key);
            return self.syncer.queue.finish(&key);
        }
        let Key { kind, namespace, name } = &key;
        let span = trace.in_scope(|| tracing::info_span!("sync", kind = kind.name(), namespace, name));
        let (share, placer) = (self.share.clone(), self.placer.clone());
        let pass = Pass { syncer: self.syncer.pinned(), share, placer, key, trace: trace.clone() };
        passes.spawn(pass.run(worker, term).instrument(span).instrument(trace));
    }
}

/// One look at one object.
struct Pass {
    syncer: Syncer,
    share: Arc<dyn Share>,
    placer: Arc<dyn Placer>,
    key: Key,
    trace: Span,
}

impl Pass {
    async fn run(self, worker: OwnedSemaphorePermit, term: Option<CancellationToken>) {
        let (queue, key) = (&self.syncer.queue, &self.key);
        let mut work = pin!(panic::catch(self.sync(term.is_some())));
        let work = async {
            if let Ok(outcome) = timeout(STALLED_AFTER, &mut work).await {
                return outcome;
            }
            drop(worker);
            queue.note_stall(key);
            work.await
        };
        let term = term.unwrap_or_default();
        tokio::select! {
            biased;
            () = term.cancelled() => {
                queue.add(key, Lane::Bulk);
                queue.finish(key);
            }
            outcome = work => match outcome {
                Ok(rest) => queue.finish_after(key, rest),
                Err(panic) => {
                    tracing::error!("{panic}");
                    queue.finish_after(key, self.note_failure(&Failure::Failed(panic.to_string())).1);
                }
            }
        }
    }

    /// Returns how long the key is to rest.
    async fn sync(&self, is_leader: bool) -> Duration {
        let Self { syncer, key, .. } = self;
        let Syncer { reader, queue, identity, .. } = syncer;
        let sizes = [reader.in_tenant(key), reader.copy_of(key)].into_iter().flatten().map(|entry| entry.size);
        let Some(_turn) = syncer.in_flight.try_enter(sizes) else {
            queue.add_after(key, NO_ROOM);
            return Duration::ZERO;
        };
        let started = Instant::now();
        let mut release = syncer.release_after(key);
        let outcome = self.share.sync(syncer, &*self.placer, key, is_leader).await;
        release.is_settled = outcome.is_ok();
        drop(release);
        let label = outcome.as_ref().map_or_else(Failure::reason, |()| "Synced");
        self.trace.record("outcome", label);
        reader.env().telemetry.synced(&identity.name, key.kind.name(), label, started.elapsed());
        reader.env().telemetry.queue_depth(&identity.name, queue.depth());
        let Err(failure) = outcome else {
            queue.succeed(key);
            return Duration::ZERO;
        };
        let (failures, rest) = self.note_failure(&failure);
        self.report(&failure, failures).await;
        rest
    }

    /// Sets the timer for the next try. Returns the count of failures in a row, and how long the key is to rest.
    fn note_failure(&self, failure: &Failure) -> (u32, Duration) {
        let Syncer { reader, queue, .. } = &self.syncer;
        let failures = queue.fail(&self.key, failure.to_string());
        queue.add_after(&self.key, failure.retry_delay(failures, &mut reader.env().random()));
        (failures, failure.rest(failures))
    }

    async fn report(&self, failure: &Failure, failures: u32) {
        tracing::debug!(failures, "{:?}", failure.to_string());
        if !failure.is_news(self.syncer.queue.failing_for(&self.key)) {
            return;
        }
        let Syncer { reader, events, .. } = &self.syncer;
        let Some(object) = reader.in_tenant(&self.key).map(|entry| entry.light_value()) else {
            if failures.is_power_of_two() {
                tracing::warn!("{:?}", failure.to_string());
            }
            return;
        };
        let message = match failure {
            Failure::Api(error) => in_tenant_names(&reader.pipeline().names, &self.key, &object, &error.to_string()),
            _ => failure.to_string(),
        };
        let is_providers = object["status"]["reason"] == PROVIDER_FAILED && !failure.is_fleeting();
        events.warn(&object, if is_providers { PROVIDER_FAILED } else { failure.reason() }, &message).await;
    }
}
