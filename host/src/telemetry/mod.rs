//! Prometheus metrics and the health probes. Label values come from the config and from Kubernetes' own
//! vocabulary, never from a tenant's objects.

mod readiness;
mod series;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use tokio::net::TcpListener;

pub use self::readiness::{readiness, ready_despite_tenants, started, starting, tenants_are_known};
use self::series::Series;

struct Metrics {
    registry: Registry,
    sync_seconds: Series<Histogram>,
    queue_depth: Series<Gauge>,
    api_requests: Series<Counter>,
    policy_seconds: Series<Histogram>,
    policy_verdicts: Series<Counter>,
    certificate_expiry: Series<Gauge>,
    leader: Series<Gauge>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut metrics = Metrics {
        registry: Registry::with_prefix("podferry"),
        sync_seconds: Series::new(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))),
        policy_seconds: Series::new(|| Histogram::new(exponential_buckets(0.000_1, 4.0, 6))),
        queue_depth: Series::new(Gauge::default),
        api_requests: Series::new(Counter::default),
        policy_verdicts: Series::new(Counter::default),
        certificate_expiry: Series::new(Gauge::default),
        leader: Series::new(Gauge::default),
    };
    let registry = &mut metrics.registry;
    registry.register_with_unit("sync", "One pass over one object", Unit::Seconds, metrics.sync_seconds.clone());
    registry.register("queue_depth", "Objects that wait for a pass", metrics.queue_depth.clone());
    registry.register(
        "api_requests",
        "Requests to the API servers; code 0 got no answer",
        metrics.api_requests.clone(),
    );
    registry.register_with_unit("policy", "One call of a policy's hook", Unit::Seconds, metrics.policy_seconds.clone());
    registry.register("policy_verdicts", "What the calls came to", metrics.policy_verdicts.clone());
    let expiry = metrics.certificate_expiry.clone();
    registry.register_with_unit("certificate_expiry_timestamp", "When a certificate ends", Unit::Seconds, expiry);
    registry.register("leader", "Whether this process holds the tenant's Lease", metrics.leader.clone());
    metrics
});

pub fn synced(tenant: &str, kind: &str, outcome: &str, took: Duration) {
    METRICS.sync_seconds.of(tenant, &[("kind", kind), ("outcome", outcome)]).observe(took.as_secs_f64());
}

pub fn queue_depth(tenant: &str, depth: usize) {
    METRICS.queue_depth.of(tenant, &[]).set(depth.try_into().unwrap_or(i64::MAX));
}

pub fn api_request(tenant: &str, side: &str, method: &str, code: u16) {
    METRICS.api_requests.of(tenant, &[("cluster", side), ("method", method), ("code", &code.to_string())]).inc();
}

pub fn policy_called(tenant: &str, policy: &str, hook: &str, verdict: &str, took: Duration) {
    let labels = [("policy", policy), ("hook", hook), ("verdict", verdict)];
    METRICS.policy_seconds.of(tenant, &labels[..2]).observe(took.as_secs_f64());
    METRICS.policy_verdicts.of(tenant, &labels).inc();
}

pub fn certificate_expires(tenant: &str, certificate: &str, at: SystemTime) {
    let seconds = jiff::Timestamp::try_from(at).map_or(0, jiff::Timestamp::as_second);
    METRICS.certificate_expiry.of(tenant, &[("certificate", certificate)]).set(seconds);
}

pub fn leading(tenant: &str, is_leader: bool) {
    METRICS.leader.of(tenant, &[]).set(is_leader.into());
}

/// Drops all that is kept about a tenant.
pub fn forget(tenant: &str) {
    let Metrics {
        sync_seconds,
        queue_depth,
        api_requests,
        policy_seconds,
        policy_verdicts,
        certificate_expiry,
        leader,
        registry: _,
    } = &*METRICS;
    [sync_seconds, policy_seconds].iter().for_each(|series| series.forget(tenant));
    [api_requests, policy_verdicts].iter().for_each(|series| series.forget(tenant));
    [queue_depth, certificate_expiry, leader].iter().for_each(|series| series.forget(tenant));
    readiness::forget(tenant);
}

/// Starts to serve `/healthz`, `/readyz` and `/metrics` over plain HTTP.
pub async fn serve(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}; choose another --metrics-listen"))?;
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness::answer))
        .route("/metrics", get(render));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

async fn render() -> ([(&'static str, &'static str); 1], String) {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &METRICS.registry);
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
