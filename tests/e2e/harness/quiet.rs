//! Shows that podferry writes nothing.

use std::thread::sleep;
use std::time::Duration;

use super::{HostWebhook, Tenant, until};

/// Long enough for a write loop, or for a pass over every object, to show.
const WINDOW: Duration = Duration::from_secs(4);

/// Runs `action` once things have settled, and panics if the host, or a pod of the tenant, is written to.
#[track_caller]
pub fn assert_no_writes<T>(tenant: &Tenant, webhook: &HostWebhook, action: impl FnOnce() -> T) -> T {
    let mut before = Vec::new();
    let settle = || {
        before = tenant_writes(tenant);
        sleep(WINDOW);
        let changed = tenant_writes(tenant).into_iter().filter(|line| !before.contains(line));
        changed.chain(webhook.take_writes()).collect::<Vec<_>>().join("\n")
    };
    until("the writes to end", settle, String::is_empty);

    let result = action();
    sleep(WINDOW);
    assert_eq!(webhook.take_writes(), [""; 0], "the host was written to");
    assert_eq!(tenant_writes(tenant), before, "the tenant was written to");
    result
}

/// The API server's own counters, which include writes that changed nothing.
fn tenant_writes(tenant: &Tenant) -> Vec<String> {
    let has =
        |line: &str, label: &str, values: &[&str]| values.iter().any(|v| line.contains(&format!(r#",{label}="{v}""#)));
    let metrics = tenant.kubectl(&["get", "--raw", "/metrics"]);
    let counters = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let writes =
        counters.filter(|line| !has(line, "verb", &["GET", "LIST", "WATCH"]) && !has(line, "dry_run", &["All"]));
    let writes: Vec<_> = writes.filter(|line| has(line, "resource", &["pods"])).map(str::to_owned).collect();
    assert!(!writes.is_empty(), "the API server has counted no write to a pod");
    writes
}
