//! Crashes, outages and restores between real API servers, under pod churn.
//!
//! With `SOAK=1` the faults are as many and as long as the docs say; otherwise there are a few short ones.
//! `FAULTS_SEED` chooses the churn and the moments of the kills.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::*;

struct Dose {
    kills: u32,
    outage: Duration,
}

const QUICK: Dose = Dose { kills: 6, outage: Duration::from_secs(4) };
const SOAK: Dose = Dose { kills: 100, outage: Duration::from_secs(60) };

/// Notes every host pod that there ever is, with the tenant UID that it is for.
struct Witness(Child, tempfile::NamedTempFile);

impl Witness {
    fn start(tenant: &Tenant) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let columns = r#"-ojsonpath={.metadata.annotations.podferry\.io/uid} {.metadata.uid}{"\n"}"#;
        Self(
            tenant.host.command(&["get", "pods", "--watch", columns]).stdout(file.reopen().unwrap()).spawn().unwrap(),
            file,
        )
    }

    /// Returns how many tenant pods it has seen.
    #[track_caller]
    fn assert_one_host_pod_each(&mut self) -> usize {
        assert_eq!(self.0.try_wait().unwrap(), None, "the witness's watch has ended");
        let (seen, mut host_pods) = (fs::read_to_string(&self.1).unwrap(), BTreeMap::<_, BTreeSet<_>>::new());
        for (tenant_uid, host_uid) in seen.lines().filter_map(|line| line.split_once(' ')) {
            host_pods.entry(tenant_uid).or_default().insert(host_uid);
        }
        assert!(host_pods.values().all(|uids| uids.len() == 1), "{host_pods:#?}");
        host_pods.len()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Ends the churn, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Creates and deletes pods of a few names, some by force. A refusal is part of the churn.
fn churn(tenant: &Cluster, seed: u64, is_over: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in (0..10_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let name = format!("churn-{}", random.u8(..4));
        let _ = match random.u8(..4) {
            0 => tenant.try_kubectl(&["delete", "pod", &name, "--wait=false"]),
            1 => tenant.try_kubectl(&["delete", "pod", &name, "--wait=false", "--force"]),
            _ => tenant.try_create(&pod(&name, json!({"terminationGracePeriodSeconds": 1}))).map(|_| name),
        };
        sleep(Duration::from_millis(600));
    }
}

fn with_claim(name: &str, claim: &str) -> Value {
    let main = container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    pod(
        name,
        json!({"containers": [main], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}),
    )
}

/// Runs a pod that has written its name to a claim of that name.
fn keep_data(tenant: &Tenant, name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", name, json!({"spec": spec})));
    let running = tenant.run(&with_claim(name, name));
    tenant.shell(&format!("pod/{name}"), &format!("echo {name} >>/data/file")).unwrap();
    running
}

/// Waits until each tenant pod is ready, and the host has those pods, their tokens, and no others.
#[track_caller]
fn wait_for_agreement(tenant: &Tenant) {
    eventually("both sides to agree", || {
        let pods = tenant.list("pods");
        let uids: BTreeSet<_> = pods.iter().map(|pod| text(&pod["metadata"]["uid"]).to_owned()).collect();
        let marked = |kind| -> BTreeSet<_> {
            tenant
                .host
                .list(kind)
                .iter()
                .map(|copy| text(&copy["metadata"]["annotations"]["podferry.io/uid"]).to_owned())
                .collect()
        };
        let is_settled = pods.iter().all(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null());
        let agrees = is_settled && marked("pods") == uids && marked("secrets") == uids;
        agrees
            .then_some(())
            .ok_or_else(|| tenant.kubectl(&["get", "pods"]) + "\n" + &tenant.host.kubectl(&["get", "pods,secrets"]))
    });
}

#[test]
fn crashes_under_churn_lose_nothing_and_restart_nothing() {
    let dose = if env::var_os("SOAK").is_some() { SOAK } else { QUICK };
    let seed = env::var("FAULTS_SEED").map_or(1, |seed| seed.parse().unwrap());
    // Its nodes must not be judged while podferry is cut off, as in a tenant that the chart runs.
    let tenant = Tenant::start_with("faults", &["--no-node-lifecycle"]);
    let start = || {
        let mut podferry = Podferry::spawn(&tenant, &tenant.flags(), json!({}));
        podferry.wait_for_log("leading");
        podferry
    };
    let (mut witness, mut podferry) = (Witness::start(&tenant), start());
    let steady = keep_data(&tenant, "steady");
    let mut canaries = 0;
    let mut assert_syncs = || {
        canaries += 1;
        let canary = json!({"metadata": {"labels": {"round": canaries.to_string()}}});
        eventually("the tenant", || {
            tenant.try_kubectl(&["label", "pod/steady", "--overwrite", &format!("round={canaries}")])
        });
        tenant.wait_for_copy("pod/steady", |copy| {
            copy["metadata"]["labels"]["round"] == canary["metadata"]["labels"]["round"]
        });
    };

    let is_over = AtomicBool::new(false);
    let _podferry = scope(|threads| {
        let _stop = Stop(&is_over);
        threads.spawn(|| churn(&tenant, seed, &is_over));

        step(&format!("kill -9, {} times", dose.kills));
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..dose.kills {
            sleep(Duration::from_millis(random.u64(..1200)));
            drop(podferry);
            podferry = start();
        }
        assert_syncs();

        step("the tenant's API server itself is killed");
        tenant.kill("apiserver");
        podferry.wait_for_log("cannot watch");
        sleep(dose.outage);
        tenant.revive();
        assert_syncs();
        podferry
    });

    step("afterwards: no duplicate, no orphan, no restart, and the data is there");
    wait_for_agreement(&tenant);
    let pods = witness.assert_one_host_pod_each();
    assert!(pods > 3, "the churn made only {pods} pods");
    assert_eq!(container_id(&tenant.get("pod/steady")), container_id(&steady));
    assert_eq!(tenant.shell("pod/steady", "cat /data/file").unwrap(), "steady");
    eprintln!("{pods} pods came and went");
}

/// Stops the tenant's control plane, lets `change` at its etcd's folder, and starts it again.
fn with_etcd_stopped(tenant: &Tenant, script: &str) {
    ["controller-manager", "scheduler", "apiserver", "etcd"].iter().for_each(|program| tenant.kill(program));
    let mut shell = Command::new("sh");
    assert!(shell.args(["-ec", script]).current_dir(tenant.kubeconfig.parent().unwrap()).status().unwrap().success());
    tenant.revive();
}

fn adopt(tenant: &Tenant, flags: &[&str]) -> String {
    let output =
        Command::new(env!("CARGO_BIN_EXE_podferry")).arg("adopt").args(flags).args(tenant.flags()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_restored_or_empty_tenant_loses_no_claim() {
    let tenant = Tenant::start("restore");
    let mut podferry = tenant.podferry(json!({}));
    let early = keep_data(&tenant, "early");
    with_etcd_stopped(&tenant, "cp -a etcd snapshot");
    keep_data(&tenant, "late");
    let backup = tenant.wait("pvc/late", |claim| claim["status"]["phase"] == "Bound");

    step("restored from an older snapshot: its pod runs on, the later pod goes, and the later claim is kept");
    with_etcd_stopped(&tenant, "rm -r etcd; mv snapshot etcd");
    wait_for_agreement(&tenant);
    assert_eq!(container_id(&tenant.get("pod/early")), container_id(&early));
    assert_eq!(tenant.copy("pod/late"), Value::Null);
    podferry.wait_for_log("it is kept");

    step("an empty tenant is another cluster, and nothing of the earlier one is deleted");
    let held = || {
        tenant.host.kubectl(&["get", "pods,secrets,pvc", "-ojsonpath={.items[*].metadata['uid', 'deletionTimestamp']}"])
    };
    let before = held();
    with_etcd_stopped(&tenant, "rm -r etcd");
    podferry.wait_for_log("podferry adopt");
    let metadata = json!({"metadata": {"uid": null, "resourceVersion": null, "finalizers": null}, "status": null});
    tenant.create(&merged(backup, metadata));
    let plan = adopt(&tenant, &["--dry-run"]);
    assert_contains(&plan, "is deleted, as the tenant has no Pod default/early");
    assert_contains(&plan, "gives its data to the new PersistentVolumeClaim default/late");
    assert_eq!(held(), before);

    step("adopt lets the orphans go, and gives the restored claim its data");
    adopt(&tenant, &[]);
    tenant.wait("pvc/late", |claim| claim["status"]["phase"] == "Bound");
    tenant.run(&with_claim("reader", "late"));
    assert_eq!(tenant.shell("pod/reader", "cat /data/file").unwrap(), "late");
    wait_for_agreement(&tenant);
    assert_eq!(tenant.copy("pvc/early")["metadata"]["deletionTimestamp"], Value::Null);
    assert!(exists(&tenant.copy("pvc/early")));
}
