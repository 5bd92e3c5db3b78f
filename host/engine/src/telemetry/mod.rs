//! Prometheus metrics and the health probes. Label values come from the config and from Kubernetes' own
//! vocabulary, never from a tenant's objects.

mod readiness;
mod series;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use self::readiness::Readiness;
use self::series::Series;

/// A tenant's text as the attribute of a span. Admission comes before validation, and spans wait in memory.
pub(crate) fn attribute(text: &str) -> &str {
    &text[..text.floor_char_boundary(512)]
}

pub struct Telemetry {
    readiness: Mutex<Readiness>,
    registry: Registry,
    sync_seconds: Series<Histogram>,
    queue_depth: Series<Gauge>,
    api_requests: Series<Counter>,
    policy_seconds: Series<Histogram>,
    policy_verdicts: Series<Counter>,
    certificate_expiry: Series<Gauge>,
    leader: Series<Gauge>,
    asleep: Series<Gauge>,
    tenant_problems: Series<Gauge>,
    chain: Series<Gauge>,
    config_rejected: Series<Gauge>,
    shadow_findings: Series<Gauge>,
    stuck_pods: Series<Gauge>,
}

impl Default for Telemetry {
    fn default() -> Self {
        let mut metrics = Self {
            readiness: Mutex::default(),
            registry: Registry::with_prefix("podferry"),
            sync_seconds: Series::new(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))),
            policy_seconds: Series::new(|| Histogram::new(exponential_buckets(0.000_1, 4.0, 6))),
            queue_depth: Series::new(Gauge::default),
            api_requests: Series::new(Counter::default),
            policy_verdicts: Series::new(Counter::default),
            certificate_expiry: Series::new(Gauge::default),
            leader: Series::new(Gauge::default),
            asleep: Series::new(Gauge::default),
            tenant_problems: Series::new(Gauge::default),
            chain: Series::new(Gauge::default),
            config_rejected: Series::new(Gauge::default),
            shadow_findings: Series::new(Gauge::default),
            stuck_pods: Series::new(Gauge::default),
        };
        let registry = &mut metrics.registry;
        registry.register_with_unit("sync", "One pass over one object", Unit::Seconds, metrics.sync_seconds.clone());
        registry.register("queue_depth", "Objects that wait for a pass", metrics.queue_depth.clone());
        registry.register(
            "api_requests",
            "Requests to the API servers; code 0 got no answer",
            metrics.api_requests.clone(),
        );
        registry.register_with_unit(
            "policy",
            "One call of a policy's hook",
            Unit::Seconds,
            metrics.policy_seconds.clone(),
        );
        registry.register("policy_verdicts", "What the calls came to", metrics.policy_verdicts.clone());
        let expiry = metrics.certificate_expiry.clone();
        registry.register_with_unit("certificate_expiry_timestamp", "When a certificate ends", Unit::Seconds, expiry);
        registry.register("leader", "Whether this process holds the tenant's Lease", metrics.leader.clone());
        registry.register("asleep", "Whether the tenant sleeps", metrics.asleep.clone());
        registry.register("tenant_problems", "What /readyz lists for the tenant", metrics.tenant_problems.clone());
        registry.register("chain_info", "The digest of the chain that runs", metrics.chain.clone());
        registry.register(
            "config_rejected",
            "Whether the latest config is not in use",
            metrics.config_rejected.clone(),
        );
        let findings = metrics.shadow_findings.clone();
        registry.register("shadow_findings", "Objects that a shadow would affect if it were enforced", findings);
        registry.register("stuck_pods", "The tenant's pods that do not start", metrics.stuck_pods.clone());
        metrics
    }
}

impl Telemetry {
    pub fn synced(&self, tenant: &str, kind: &str, outcome: &str, took: Duration) {
        self.sync_seconds.of(tenant, &[("kind", kind), ("outcome", outcome)]).observe(took.as_secs_f64());
    }

    pub fn queue_depth(&self, tenant: &str, depth: usize) {
        self.queue_depth.of(tenant, &[]).set(depth.try_into().unwrap_or(i64::MAX));
    }

    pub fn api_request(&self, tenant: &str, side: &str, method: &str, code: u16) {
        self.api_requests.of(tenant, &[("cluster", side), ("method", method), ("code", &code.to_string())]).inc();
    }

    pub fn policy_called(&self, tenant: &str, policy: &str, hook: &str, verdict: &str, took: Duration) {
        let labels = [("policy", policy), ("hook", hook), ("verdict", verdict)];
        self.policy_seconds.of(tenant, &labels[..2]).observe(took.as_secs_f64());
        self.policy_verdicts.of(tenant, &labels).inc();
    }

    pub fn certificate_expires(&self, tenant: &str, certificate: &str, at: SystemTime) {
        let seconds = jiff::Timestamp::try_from(at).map_or(0, jiff::Timestamp::as_second);
        self.certificate_expiry.of(tenant, &[("certificate", certificate)]).set(seconds);
    }

    pub fn leading(&self, tenant: &str, is_leader: bool) {
        self.leader.of(tenant, &[]).set(is_leader.into());
    }

    pub fn asleep(&self, tenant: &str, is_asleep: bool) {
        self.asleep.of(tenant, &[]).set(is_asleep.into());
    }

    /// Replaces all of a tenant's counts, which are by policy and effect.
    pub fn shadow_findings<'a>(&self, tenant: &str, counts: impl IntoIterator<Item = ((&'a str, String), usize)>) {
        let series = counts.into_iter().map(|((policy, effect), count)| {
            let gauge = Gauge::default();
            gauge.set(count.try_into().unwrap_or(i64::MAX));
            (vec![("policy", policy.to_owned()), ("effect", effect)], gauge)
        });
        self.shadow_findings.replace(tenant, series);
    }

    /// Replaces all of a tenant's counts, which are by cause.
    pub fn stuck_pods(&self, tenant: &str, counts: impl IntoIterator<Item = (&'static str, i64)>) {
        let series = counts.into_iter().map(|(cause, count)| {
            let gauge = Gauge::default();
            gauge.set(count);
            (vec![("cause", cause.to_owned())], gauge)
        });
        self.stuck_pods.replace(tenant, series);
    }

    /// Drops all that is kept about a tenant.
    pub fn forget(&self, tenant: &str) {
        let Self {
            sync_seconds,
            queue_depth,
            api_requests,
            policy_seconds,
            policy_verdicts,
            certificate_expiry,
            leader,
            asleep,
            tenant_problems,
            chain,
            config_rejected,
            shadow_findings,
            stuck_pods,
            readiness,
            registry: _,
        } = self;
        [sync_seconds, policy_seconds].iter().for_each(|series| series.forget(tenant));
        [api_requests, policy_verdicts].iter().for_each(|series| series.forget(tenant));
        let gauges = [
            queue_depth,
            certificate_expiry,
            leader,
            tenant_problems,
            chain,
            config_rejected,
            shadow_findings,
            stuck_pods,
        ];
        gauges.iter().for_each(|series| series.forget(tenant));
        asleep.forget(tenant);
        readiness.lock().forget(tenant);
    }

    pub fn metrics(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// `/healthz`, `/readyz` and `/metrics`.
    pub fn router(self: &Arc<Self>) -> Router {
        let content_type = [("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness::of_process))
            .route("/readyz/{tenant}", get(readiness::of_tenant))
            .route("/metrics", get(async move |State(this): State<Arc<Self>>| (content_type, this.metrics())))
            .with_state(self.clone())
    }
}
