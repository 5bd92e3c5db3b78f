//! The chart's alerts and dashboard, against the metrics of a running podferry.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");
/// A process that can sleep takes the port of the host's API server, so `chart::sleep` checks this series in a pod.
const ASLEEP: &str =
    "# HELP podferry_asleep Stands in.\n# TYPE podferry_asleep gauge\npodferry_asleep{tenant=\"blue\"} 0\n";

#[test]
fn the_alerts_and_the_dashboard_name_only_what_podferry_serves() {
    let tenant = BARE.unserved();
    // A series appears with its first use, so there is a policy that runs out of fuel and a shadow that finds something.
    let entry = |mode: &str, jq: &str| {
        let settings = json!({"rules": [{"name": "it", "kinds": ["v1/Pod"], "jq": jq}]});
        json!({"name": mode, "use": "builtin:rules", "mode": mode, "settings": settings})
    };
    let failing = entry("enforce", r#"if $original.metadata.name == "broken" then last(repeat(1)) else . end"#);
    let policies = json!([{"use": "builtin:defaults"}, failing, entry("shadow", r#"deny("no")"#)]);
    let config = json!({"policies": policies, "kubelet": {"certificate": "csr"}, "admission": {"enabled": false}});
    for name in ["web", "broken"] {
        tenant.create(&pod(name, json!({})));
    }
    let port = tenant.port + 3;
    let flags = [tenant.flags(), vec![format!("--metrics-listen=127.0.0.1:{port}")]].concat();
    let mut podferry = Podferry::spawn(&tenant, &flags, config);
    podferry.wait_for_log("leading");

    let file = podferry.folder().join("metrics");
    eventually("all that the queries name", || {
        fs::write(&file, ASLEEP.to_owned() + &page(port, "/metrics")).unwrap();
        let mut check = Command::new("python3");
        let output = check.args(["-B", "-m", "monitoring"]).arg(&file).current_dir(TESTS).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    });
}
