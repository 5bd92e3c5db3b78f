//! Prometheus metrics and the health probes. Label values come from the config and from Kubernetes' own
//! vocabulary, never from a tenant's objects.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use tokio::net::TcpListener;

type Labels = Vec<(&'static str, String)>;
type Timings = Family<Labels, Histogram, fn() -> Histogram>;

struct Metrics {
    registry: Registry,
    sync_seconds: Timings,
    queue_depth: Family<Labels, Gauge>,
    api_requests: Family<Labels, Counter>,
    policy_seconds: Timings,
    policy_verdicts: Family<Labels, Counter>,
    certificate_expiry: Family<Labels, Gauge>,
    leader: Family<Labels, Gauge>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut metrics = Metrics {
        registry: Registry::with_prefix("podferry"),
        sync_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))),
        policy_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 4.0, 6))),
        queue_depth: Family::default(),
        api_requests: Family::default(),
        policy_verdicts: Family::default(),
        certificate_expiry: Family::default(),
        leader: Family::default(),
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

/// Why the process is not ready, by tenant and part. None until the tenants are known.
static UNREADY: Mutex<Option<BTreeMap<(String, String), String>>> = Mutex::new(None);

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

pub fn synced(tenant: &str, kind: &str, outcome: &str, took: Duration) {
    let labels = labels([("tenant", tenant), ("kind", kind), ("outcome", outcome)]);
    METRICS.sync_seconds.get_or_create(&labels).observe(took.as_secs_f64());
}

pub fn queue_depth(tenant: &str, depth: usize) {
    METRICS.queue_depth.get_or_create(&labels([("tenant", tenant)])).set(depth.try_into().unwrap_or(i64::MAX));
}

pub fn api_request(side: &str, method: &str, code: u16) {
    METRICS
        .api_requests
        .get_or_create(&labels([("cluster", side), ("method", method), ("code", &code.to_string())]))
        .inc();
}

pub fn policy_called(tenant: &str, policy: &str, hook: &str, verdict: &str, took: Duration) {
    let mut labels = labels([("tenant", tenant), ("policy", policy), ("hook", hook)]);
    METRICS.policy_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    labels.push(("verdict", verdict.to_owned()));
    METRICS.policy_verdicts.get_or_create(&labels).inc();
}

pub fn certificate_expires(tenant: &str, certificate: &str, at: SystemTime) {
    let seconds = jiff::Timestamp::try_from(at).map_or(0, jiff::Timestamp::as_second);
    METRICS.certificate_expiry.get_or_create(&labels([("tenant", tenant), ("certificate", certificate)])).set(seconds);
}

pub fn leading(tenant: &str, is_leader: bool) {
    METRICS.leader.get_or_create(&labels([("tenant", tenant)])).set(is_leader.into());
}

/// Notes why a part of a tenant is not ready, or with none that it is.
pub fn readiness(tenant: &str, part: &str, problem: Option<String>) {
    let mut unready = UNREADY.lock();
    let (unready, key) = (unready.get_or_insert_default(), (tenant.to_owned(), part.to_owned()));
    match problem {
        Some(problem) => unready.insert(key, problem),
        None => unready.remove(&key),
    };
}

/// Forgets the troubles of a tenant's earlier run, and notes that it is not ready until `started`.
pub fn starting(tenant: &str) {
    UNREADY.lock().get_or_insert_default().retain(|(of, _), _| of != tenant);
    readiness(tenant, "", Some("starting".to_owned()));
}

pub fn started(tenant: &str) {
    readiness(tenant, "", None);
}

/// Starts to serve `/healthz`, `/readyz` and `/metrics` over plain HTTP.
pub async fn serve(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}; choose another --metrics-listen"))?;
    let router =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(render));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

async fn ready() -> (StatusCode, String) {
    let problems = UNREADY.lock().as_ref().map_or("starting\n".to_owned(), |unready| {
        unready.iter().map(|((tenant, _), problem)| format!("{tenant}: {problem}\n")).collect()
    });
    if problems.is_empty() { (StatusCode::OK, "ok\n".to_owned()) } else { (StatusCode::SERVICE_UNAVAILABLE, problems) }
}

async fn render() -> ([(&'static str, &'static str); 1], String) {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &METRICS.registry);
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
