//! How the process starts, and what it makes of clusters that are wrong, late or away.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::*;

fn kubeconfig(cluster: &Cluster) -> Value {
    serde_json::from_str(&cluster.kubectl(&["config", "view", "--raw", "-ojson"])).unwrap()
}

/// The cluster's kubeconfig, with one part replaced.
fn changed(cluster: &Cluster, pointer: &str, value: Value) -> NamedTempFile {
    let (mut config, file) = (kubeconfig(cluster), NamedTempFile::new().unwrap());
    *config.pointer_mut(pointer).unwrap() = value;
    fs::write(&file, config.to_string()).unwrap();
    file
}

/// A kubeconfig for a new service account named `ferry`, which has no rights yet.
fn account(cluster: &Cluster) -> NamedTempFile {
    cluster.kubectl(&["create", "serviceaccount", "ferry"]);
    changed(cluster, "/users/0/user", json!({"token": cluster.kubectl(&["create", "token", "ferry"])}))
}

/// Starts podferry with another value for one of the tenant's flags.
fn spawn_with(tenant: &Tenant, flag: &str, value: impl AsRef<std::path::Path>) -> Podferry {
    let mut flags = tenant.flags();
    flags.retain(|other| !other.starts_with(flag));
    flags.push(format!("{flag}={}", value.as_ref().display()));
    Podferry::spawn(tenant, &flags, json!({}))
}

#[track_caller]
fn assert_fails(mut podferry: Podferry, cause: &str, mend: &str) {
    assert_eq!(podferry.wait_for_exit().code(), Some(1));
    let log = podferry.log();
    let last = log.lines().last().unwrap_or_default();
    assert!(last.starts_with("error: ") && last.contains(cause) && last.contains(mend), "{log}");
}

#[test]
fn a_wrong_cluster_is_an_error_and_an_absent_one_is_waited_for() {
    let tenant = Tenant::start("startup");
    let (of_tenant, of_host) = ("--tenant-kubeconfig", "--host-kubeconfig");

    step("credentials that can never work end it with the cause and the mend");
    let stale = changed(&tenant, "/users/0/user", json!({"token": "stale"}));
    assert_fails(spawn_with(&tenant, of_tenant, &stale), "rejects the credentials", "check the tenant kubeconfig");
    let authority = "/clusters/0/cluster/certificate-authority-data";
    let mistrusting = changed(&tenant, authority, kubeconfig(&tenant.host).pointer(authority).unwrap().clone());
    assert_fails(spawn_with(&tenant, of_tenant, &mistrusting), "TLS with", "the authority in the tenant kubeconfig");
    assert_fails(spawn_with(&tenant, of_tenant, &tenant.host.kubeconfig), "the same cluster", "two kubeconfigs");
    assert_fails(spawn_with(&tenant, "--host-namespace", "absent"), "no namespace absent", "kubectl create namespace");

    step("so does a missing right, on either side");
    let (in_tenant, on_host) = (account(&tenant), account(&tenant.host));
    assert_fails(spawn_with(&tenant, of_tenant, &in_tenant), "cannot get", "cluster-admin");
    assert_fails(spawn_with(&tenant, of_host, &on_host), "may not get, list, watch", "grant that with a Role");

    step("an API server that is not up is waited for, and SIGTERM ends the wait");
    tenant.kill("apiserver");
    let mut impatient = Podferry::spawn(&tenant, &tenant.flags(), json!({}));
    impatient.wait_for_log("waiting for the tenant's API server at https://");
    assert_eq!(impatient.terminate().code(), Some(0));

    step("once it is up, rights in one host namespace are enough to run a pod");
    let subject = format!("--serviceaccount={}:ferry", tenant.host.namespace);
    tenant.host.kubectl(&["create", "role", "ferry", "--verb=*", "--resource=*,*.discovery.k8s.io"]);
    tenant.host.kubectl(&["create", "rolebinding", "ferry", "--role=ferry", &subject]);
    let mut podferry = spawn_with(&tenant, of_host, &on_host);
    podferry.wait_for_log("waiting for the tenant's API server");
    tenant.revive();
    let started = tenant.run(&pod("web", json!({})));

    step("an outage of the tenant deletes nothing, and work goes on after it");
    tenant.kill("apiserver");
    podferry.wait_for_log("cannot watch");
    tenant.revive();
    tenant.run(&pod("later", json!({})));
    let copy = tenant.copy("pod/web");
    assert!(copy["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(container_id(&copy), container_id(&started));
}
