//! Replicas and their Lease, metrics, and the commands that an admin runs beside `run`.

use std::process::Command;
use std::time::Instant;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

/// A replica on its own ports, which the tenant's API server reaches as it would through a Service.
fn replica(tenant: &Tenant, number: u16) -> Podferry {
    let port = tenant.port + number * 4;
    let metrics = format!("--metrics-listen=127.0.0.1:{}", port + 3);
    let mut replica = Podferry::spawn_at(port, &[tenant.flags(), vec![metrics]].concat(), json!({}));
    replica.wait_for_log("serving");
    replica
}

fn page(tenant: &Tenant, number: u16, path: &str) -> String {
    crate::harness::page(tenant.port + number * 4 + 3, path)
}

/// Runs a command for this tenant, and returns its exit code and all that it printed.
fn podferry(tenant: &Tenant, args: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_podferry")).args(args).args(tenant.flags()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Creates a pod and waits for its copy. The time is for whoever runs this with `--nocapture`.
fn sync_a_pod(tenant: &Tenant, name: &str, since: Instant) {
    tenant.create(&pod(name, json!({})));
    tenant.wait_for_copy(&format!("pod/{name}"), exists);
    eprintln!("{name}: synced after {:.1?}", since.elapsed());
}

#[test]
fn one_replica_leads_at_a_time_and_an_admin_can_look_and_clean_up() {
    let tenant = Tenant::start("operations");
    let lease = format!("lease/podferry-{}", tenant.name);
    let mut first = replica(&tenant, 0);
    first.wait_for_log("leading");
    let mut second = replica(&tenant, 1);
    second.wait_for_log("standing by");
    let running = tenant.run(&pod("web", json!({})));

    step("both replicas are ready, and only the leader syncs");
    assert_eq!([0, 1].map(|number| page(&tenant, number, "/readyz")), ["ok\n", "ok\n"]);
    let [leaders, others] = [0, 1].map(|number| page(&tenant, number, "/metrics"));
    for name in [
        "sync_seconds_count",
        "queue_depth",
        "api_requests_total",
        "policy_seconds_sum",
        "policy_verdicts_total",
        "certificate_expiry_timestamp_seconds",
    ] {
        assert_contains(&leaders, &format!("\npodferry_{name}{{"));
    }
    assert!(!others.contains("podferry_sync_seconds_count") && !second.log().contains("created on the host"));

    step("a replica that stands by serves the kubelet API");
    let logs = format!("--server=https://{ADDRESS}:{}", tenant.port + 4);
    assert_contains(&tenant.kubectl(&[&logs, "--insecure-skip-tls-verify", "get", "--raw", "/pods"]), "\"web\"");

    step("after a clean stop, the other takes over");
    let stopped = Instant::now();
    assert!(first.terminate().success());
    sync_a_pod(&tenant, "after-stop", stopped);

    step("a leader that was frozen past its Lease stops leading when it wakes");
    let mut third = replica(&tenant, 2);
    third.wait_for_log("standing by");
    second.signal(Signal::STOP);
    third.wait_for_log("leading");
    second.signal(Signal::CONT);
    second.wait_for_log("lost the Lease");
    until("it to stand by again", || second.log().matches("standing by").count(), |times| *times == 2);

    step("after a kill, the other takes over");
    let killed = Instant::now();
    drop(third);
    sync_a_pod(&tenant, "after-kill", killed);
    assert_eq!(container_id(&tenant.get("pod/web")), container_id(&running));

    status_and_check_tell_what_is_wrong(&tenant);

    step("cleanup refuses while podferry runs, and a dry run removes nothing");
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", "data", claim));
    tenant.wait_for_copy("pvc/data", exists);
    tenant.host.create(&object("v1", "Secret", "hosts-own", json!({})));
    let (code, said) = podferry(&tenant, &["cleanup"]);
    assert!(code == 1 && said.contains("still serves this tenant"), "{said}");
    assert!(second.terminate().success());
    assert_eq!(tenant.host.get(&lease)["spec"]["holderIdentity"], "");
    assert_contains(&podferry(&tenant, &["cleanup", "--dry-run"]).1, "would remove the host's Pod");
    assert!(is_ready(&tenant.copy("pod/web")));

    step("cleanup takes everything of the tenant's but claims, and those when asked");
    let left = || tenant.host.kubectl(&["get", "pods,services,secrets,pvc,leases", "-oname"]);
    assert_eq!(podferry(&tenant, &["cleanup"]).0, 0);
    let claim = format!("persistentvolumeclaim/{}", text(&tenant.copy("pvc/data")["metadata"]["name"]));
    until("the host to empty", left, |left| *left == format!("secret/hosts-own\n{claim}"));
    assert_eq!(tenant.list("nodes,mutatingwebhookconfigurations"), [Value::Null; 0]);
    assert_eq!(podferry(&tenant, &["cleanup", "--claims"]).0, 0);
    until("the claim to go", left, |left| left == "secret/hosts-own");
}

#[test]
fn adopt_refuses_while_another_cluster_is_alive_under_the_name() {
    const ALIVE: &str = "another cluster is alive under this tenant's name";
    const ADVICE: &str = "gone for good, run podferry adopt";
    let (first, second) = (Tenant::start("first"), Tenant::start("second"));
    let mut flags = first.flags();
    flags.retain(|flag| !flag.starts_with("--tenant-kubeconfig"));
    flags.push(format!("--tenant-kubeconfig={}", second.kubeconfig.display()));
    let adopt = || Command::new(env!("CARGO_BIN_EXE_podferry")).arg("adopt").args(&flags).output().unwrap();
    let assert_refused = || {
        let output = adopt();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(&String::from_utf8_lossy(&output.stderr), ALIVE);
    };
    let owner = || first.copy("pvc/data")["metadata"]["annotations"]["podferry.io/uid"].clone();
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let claims =
        [&first, &second].map(|tenant| tenant.create(&object("v1", "PersistentVolumeClaim", "data", claim.clone())));
    let rightful = first.podferry(json!({}));
    first.wait_for_copy("pvc/data", exists);

    step("while the first cluster's podferry leads, the second's log names the conflict and adopt refuses");
    let mut newcomer = Podferry::spawn(&second, &flags, json!({}));
    newcomer.wait_for_log(ALIVE);
    assert!(!newcomer.log().contains("adopt"));
    assert_refused();

    step("so it does when a restart has left the first one standing by");
    assert!(rightful.terminate().success());
    newcomer.wait_for_log("leading");
    let mut rightful = first.podferry(json!({}));
    rightful.wait_for_log("standing by");
    first.host.wait(&format!("lease/podferry-{}", first.name), |lease| lease.to_string().contains("contested-by"));
    assert_refused();
    assert_eq!(owner(), claims[0]["metadata"]["uid"]);

    step("once the first is dead, the log advises adopt, which hands the claim over");
    until("the conflict to be the last word", || newcomer.log(), |log| log.rfind(ALIVE) > log.rfind(ADVICE));
    newcomer.logs_anew(ADVICE, |_| drop(rightful));
    assert!(adopt().status.success());
    assert_eq!(owner(), claims[1]["metadata"]["uid"]);
}

fn status_and_check_tell_what_is_wrong(tenant: &Tenant) {
    step("status finds an object by either name, and says why one waits");
    let (code, by_own_name) = podferry(tenant, &["status", "pod/web"]);
    assert!(code == 0 && by_own_name.contains("Pod default/web") && by_own_name.contains("synced"), "{by_own_name}");
    assert_eq!(podferry(tenant, &["status", &tenant.on_host("pod/web")]).1, by_own_name);
    tenant.create(&pod("gated", json!({"schedulingGates": [{"name": "example.com/wait"}]})));
    assert_contains(&podferry(tenant, &["status"]).1, "Pod default/gated: it has scheduling gates");
    assert_eq!(podferry(tenant, &["status", "pod/nowhere"]).0, 1);

    step("check passes here, and fails for a host namespace that is missing");
    eventually("check to pass", || match podferry(tenant, &["check"]) {
        (0, said) if said.contains("reaches podferry") => Ok(()),
        (_, said) => Err(said),
    });
    let flags = tenant.flags().into_iter().filter(|flag| !flag.starts_with("--host-namespace"));
    let mut check = Command::new(env!("CARGO_BIN_EXE_podferry"));
    let output = check.args(["check", "--host-namespace=nowhere"]).args(flags).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&output.stdout), "FAIL  the host has no namespace nowhere");
}
