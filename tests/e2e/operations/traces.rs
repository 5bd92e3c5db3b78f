//! The spans that podferry sends to a collector.

use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::*;

/// Keeps the body of each export.
struct Collector {
    url: String,
    bodies: Arc<Mutex<Vec<Bytes>>>,
    _runtime: Runtime,
}

impl Collector {
    fn start() -> Self {
        let (runtime, bodies) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<Bytes>>>::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, kept) = (format!("http://{}", listener.local_addr().unwrap()), bodies.clone());
        let router = Router::new().route("/v1/traces", post(async move |body| kept.lock().push(body)));
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, bodies, _runtime: runtime }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bodies.lock().concat()).into_owned()
    }

    /// Of exports in JSON, in the order of their start, with the attributes of each as a map.
    fn spans(&self) -> Vec<Value> {
        let exports: Vec<Value> = self.bodies.lock().iter().map(|body| serde_json::from_slice(body).unwrap()).collect();
        let spans = exports.iter().flat_map(|export| items(&export["resourceSpans"][0]["scopeSpans"][0]["spans"]));
        let mut spans: Vec<Value> = spans.cloned().collect();
        for span in &mut spans {
            let pair = |it: &Value| (text(&it["key"]).to_owned(), it["value"].clone());
            span["attributes"] = items(&span["attributes"]).iter().map(pair).collect();
        }
        spans.sort_by_key(|span| times(span)[0]);
        spans
    }
}

fn times(span: &Value) -> [u64; 2] {
    ["startTimeUnixNano", "endTimeUnixNano"].map(|key| text(&span[key]).parse().unwrap())
}

fn attribute<'a>(span: &'a Value, key: &str) -> &'a str {
    span["attributes"][key]["stringValue"].as_str().unwrap_or_default()
}

fn traced(tenant: &Tenant, variables: &[(&str, &str)], config: Value) -> Podferry {
    let mut program = Command::new(env!("CARGO_BIN_EXE_podferry"));
    program.envs(variables.iter().copied());
    let mut podferry = Podferry::spawn_command(program, tenant.port, &tenant.flags(), config);
    podferry.wait_for_log("serving");
    podferry
}

#[test]
fn a_pods_way_is_traced_from_admission_to_the_host_and_no_value_leaves() {
    let (tenant, collector) = (BARE.unserved(), Collector::start());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_SCHEDULE_DELAY", "200"),
    ];
    let rule = json!({"name": "it", "kinds": ["v1/Pod"], "jq": r#"warn(.spec.containers[0].env[-1].value)"#});
    let policies = json!([{"use": "builtin:rules", "settings": {"rules": [rule]}}, {"use": "builtin:defaults"}]);
    let mut podferry = traced(&tenant, &variables, json!({"policies": policies}));
    tenant.wait_for_admission();
    let main = container(json!({"env": [{"name": "PASSWORD", "value": "hunter2"}]}));
    tenant.create(&pod("web", json!({"containers": [main]})));

    let is_ours = |span: &Value| attribute(span, "name") == "web" && attribute(span, "namespace") == tenant.namespace;
    let trace_with = |root: &str, last: &str| {
        eventually(&format!("a whole trace of {root} with {last}"), || {
            let spans = collector.spans();
            let trace = |root: &Value| spans.iter().filter(|it| it["traceId"] == root["traceId"]).cloned().collect();
            let mut traces = spans.iter().filter(|span| span["name"] == root && is_ours(span)).map(trace);
            traces.find(|trace: &Vec<Value>| trace.iter().any(|span| span["name"] == last)).ok_or(spans.len())
        })
    };
    let names = |trace: &[Value]| {
        let is_telling = |name: &&str| !name.starts_with("policy") || ["policy rules", "policy tokens"].contains(name);
        let mut names: Vec<_> = trace.iter().map(|span| text(&span["name"])).filter(is_telling).collect();
        // The guard also judges what an admin's own entry has written, in several calls.
        names.dedup();
        names.join(", ")
    };

    let admission = trace_with("admission", "guard");
    assert_contains(&names(&admission), "admission, chain, policy rules, guard, policy tokens, guard");
    assert_eq!(admission[0]["attributes"]["allowed"], json!({"boolValue": true}));

    let pass = trace_with("pass", "host POST");
    assert_contains(&names(&pass), "pass, queue, sync, chain, policy rules, guard, policy tokens, guard");
    assert_eq!(["tenant", "kind", "outcome"].map(|key| attribute(&pass[0], key)), [&tenant.name, "Pod", "Synced"]);
    let posts = pass.iter().filter(|span| span["name"] == "host POST").map(|span| attribute(span, "url.path"));
    let wanted = ["secrets", "pods"].map(|it| format!("/api/v1/namespaces/{}/{it}", tenant.host.namespace));
    assert_eq!(posts.collect::<Vec<_>>(), wanted);
    for trace in [&admission, &pass] {
        let [began, ended] = times(&trace[0]);
        assert!(trace.iter().flat_map(times).all(|time| (began..=ended).contains(&time)), "{trace:#?}");
    }

    let roots = collector.spans().into_iter().filter(|span| span["parentSpanId"] == "");
    roots.for_each(|root| assert!(root["name"] == "pass" || root["name"] == "admission", "{root}"));
    podferry.wait_for_log("hunter2");
    assert!(!collector.text().contains("hunter2"));
    let context =
        format!(r#"tenant{{name="{}"}}:sync{{kind="Pod" namespace="{}" name="web"}}: "#, tenant.name, tenant.namespace);
    assert_contains(&podferry.log(), &(context + "created on the host"));
}

#[test]
fn the_last_spans_are_sent_at_a_stop() {
    let (tenant, collector) = (BARE.unserved(), Collector::start());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("OTEL_SERVICE_NAME", "ferry-of-blue"),
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
    ];
    let podferry = traced(&tenant, &variables, json!({"admission": {"enabled": false}}));
    tenant.create(&pod("the-last-one", json!({})));
    tenant.wait("pod/the-last-one", |pod| exists(&pod["spec"]["nodeName"]));
    tenant.wait_for_copy("pod/the-last-one", exists);
    assert!(podferry.terminate().success());
    ["ferry-of-blue", "the-last-one"].iter().for_each(|part| assert_contains(&collector.text(), part));
}

#[test]
fn a_collector_that_is_down_is_in_the_log_and_holds_up_no_pod() {
    let tenant = BARE.unserved();
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"), ("OTEL_BSP_SCHEDULE_DELAY", "200")];
    let mut podferry = traced(&tenant, &variables, json!({"admission": {"enabled": false}}));
    podferry.wait_for_log("ExportError");
    tenant.create(&pod("web", json!({})));
    tenant.wait_for_copy("pod/web", exists);
    assert!(podferry.terminate().success());
}
