//! podferry in the place of k3k's kubelet. k3k itself does not run: the test lays out its objects.

mod commands;
mod fresh;
mod layout;
mod supervisor;
mod takeover;
mod workloads;

use serde_json::{Value, json};

use self::layout::K3k;
use crate::harness::*;
use crate::probe;

/// The second is no host node, so its pods run elsewhere than the tenant shows.
const NODES: [&str; 2] = ["lab-node", "other"];

/// A pod that says its name, and is selected by the Service.
fn speaker(name: &str, spec: Value) -> Value {
    let main = container(json!({"command": ["sh", "-c", format!("echo I am {name}; {IDLE}")]}));
    merged(pod(name, merged(json!({"containers": [main]}), spec)), json!({"metadata": {"labels": {"app": "web"}}}))
}

/// A policy that puts the greeting in a variable and in a label.
fn own_config(greeting: &str) -> Value {
    let probe = json!({"use": "configmap://podferry/probe.wasm", "settings": {"greeting": greeting, "team": greeting}});
    json!({"config.yaml": json!({"policies": [{"use": "builtin:defaults"}, probe]}).to_string()})
}

fn greets(pod: &Value, greeting: &str) -> bool {
    holds(pod, &json!({"name": "GREETING", "value": greeting})) && pod["metadata"]["labels"]["team"] == greeting
}

/// The Cluster with the admin's config and the tenant's Nodes, but no process yet.
fn start() -> K3k {
    let k3k = K3k::start();
    let (tenant, host) = (&k3k.tenant, &k3k.tenant.host);
    host.kubectl(&["create", "configmap", "podferry", &format!("--from-file=probe.wasm={}", probe::wasm().display())]);
    host.patch("configmap/podferry", &json!({"data": own_config("blue")}));
    for node in NODES {
        tenant.create(&object("v1", "Node", node, json!({"metadata": {"labels": {"mine": "kept"}}})));
    }
    k3k
}

#[track_caller]
fn assert_answers(tenant: &Cluster, name: &str) {
    tenant.wait_for_log(name, &format!("I am {name}"));
    assert_eq!(eventually("exec", || tenant.try_kubectl(&["exec", name, "--", "echo", "inside"])), "inside");
}

/// Asks each process for the logs of each of these [speakers](speaker).
#[track_caller]
fn assert_either_answers(k3k: &K3k, names: &[&str]) {
    let (tenant, host) = (&k3k.tenant, &k3k.tenant.host);
    names.iter().for_each(|name| tenant.wait_for_log(name, &format!("I am {name}")));
    for node in NODES {
        let address = host.get(&format!("pod/agent-{node}"))["status"]["podIP"].clone();
        let at = merged(tenant.get("node/other"), json!({"status": {"addresses": [{"address": address}]}}));
        let admin = Https::admin(tenant).at(&at);
        for name in names {
            assert_eq!(admin.get(&format!("/containerLogs/default/{name}/main")), (200, format!("I am {name}\n")));
        }
        assert_eq!(admin.with_token(None).get("/pods").0, 401);
    }
}
