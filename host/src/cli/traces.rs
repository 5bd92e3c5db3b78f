//! Exports spans by OTLP, as OpenTelemetry's own environment variables ask.

use anyhow::{Context, Result};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, SpanExporter,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Metadata;
use tracing::subscriber::Interest;
use tracing_subscriber::filter::DynFilterFn;
use tracing_subscriber::{Layer, Registry};

use super::say;

/// The spans that begin a trace. Others count only beneath these, which leaves out Leases, watches and probes.
const ROOTS: [&str; 2] = ["admission", "pass"];

/// Dropping it sends the spans that are left.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// The libraries tell in the log when spans are lost.
    pub const LOG_DIRECTIVE: &str = "opentelemetry=warn";

    /// None unless a collector is named.
    pub fn from_env() -> Result<Option<Self>> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value.eq_ignore_ascii_case("none"));
        if is_off || variable(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT).or(variable(OTEL_EXPORTER_OTLP_ENDPOINT)).is_none() {
            return Ok(None);
        }
        let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(variable(OTEL_EXPORTER_OTLP_PROTOCOL));
        // No error, since a cluster may give these variables to every pod.
        if protocol.is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
            say("warning", "no traces are sent by gRPC; ask for http/protobuf, at the collector's port for that");
            return Ok(None);
        }
        podferry_engine::serving::install_crypto();
        let exporter = SpanExporter::builder().with_http().build().context("cannot export traces")?;
        let resource = Resource::builder()
            .with_service_name("podferry")
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_detector(Box::new(EnvResourceDetector::new()))
            .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)));
        Ok(Some(Self(
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build(),
        )))
    }

    pub fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
        // No lines of the log, in which a policy may have written what it read.
        let is_ours = |site: &Metadata| site.is_span() && site.target().starts_with("podferry");
        let filter = DynFilterFn::new(move |site, context| {
            is_ours(site) && (ROOTS.contains(&site.name()) || context.lookup_current().is_some())
        });
        let filter = filter
            .with_callsite_filter(move |site| if is_ours(site) { Interest::sometimes() } else { Interest::never() });
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("podferry"))
            .with_context_activation(false)
            .with_location(false)
            .with_target(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(filter)
            .boxed()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // The library waits five seconds at most, and logs what it could not send.
        let _ = self.0.shutdown();
    }
}
