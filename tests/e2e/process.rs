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

/// A kubeconfig for a new service account that has no rights yet.
fn account(cluster: &Cluster, name: &str) -> NamedTempFile {
    cluster.kubectl(&["create", "serviceaccount", name]);
    changed(cluster, "/users/0/user", json!({"token": cluster.kubectl(&["create", "token", name])}))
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

const OF_TENANT: &str = "--tenant-kubeconfig";
const OF_HOST: &str = "--host-kubeconfig";

#[test]
fn credentials_that_are_rejected_end_it_with_the_cause_and_the_mend() {
    let tenant = BARE.unserved();
    let stale = changed(&tenant, "/users/0/user", json!({"token": "stale"}));
    assert_fails(spawn_with(&tenant, OF_TENANT, &stale), "rejects the credentials", "check the tenant kubeconfig");
}

#[test]
fn a_server_of_another_authority_ends_it_with_the_cause_and_the_mend() {
    let tenant = BARE.unserved();
    let authority = "/clusters/0/cluster/certificate-authority-data";
    let mistrusting = changed(&tenant, authority, kubeconfig(&tenant.host).pointer(authority).unwrap().clone());
    assert_fails(spawn_with(&tenant, OF_TENANT, &mistrusting), "TLS with", "the authority in the tenant kubeconfig");
}

#[test]
fn a_wrong_cluster_or_namespace_ends_it_with_the_cause_and_the_mend() {
    let tenant = BARE.unserved();
    assert_fails(spawn_with(&tenant, OF_TENANT, &tenant.host.kubeconfig), "the same cluster", "two kubeconfigs");
    assert_fails(spawn_with(&tenant, "--host-namespace", "absent"), "no namespace absent", "kubectl create namespace");
}

#[test]
fn a_missing_right_on_either_side_ends_it_with_the_cause_and_the_mend() {
    let tenant = BARE.unserved();
    let (in_tenant, on_host) = (account(&tenant, "powerless"), account(&tenant.host, "powerless"));
    assert_fails(spawn_with(&tenant, OF_TENANT, &in_tenant), "cannot get", "cluster-admin");
    assert_fails(spawn_with(&tenant, OF_HOST, &on_host), "may not get, list, watch", "grant that with a Role");
}

#[test]
fn sigterm_ends_the_wait_for_an_api_server() {
    let tenant = BARE.unserved();
    let absent =
        changed(&tenant, "/clusters/0/cluster/server", json!(format!("https://127.0.0.1:{}", tenant.port + 19)));
    let mut impatient = spawn_with(&tenant, OF_TENANT, &absent);
    impatient.wait_for_log("waiting for the tenant's API server at https://");
    assert_eq!(impatient.terminate().code(), Some(0));
}

#[test]
fn an_api_server_that_is_not_up_is_waited_for_and_rights_in_one_host_namespace_are_enough() {
    let tenant = Tenant::start("startup");
    tenant.kill("apiserver");
    let on_host = account(&tenant.host, "ferry");
    let subject = format!("--serviceaccount={}:ferry", tenant.host.namespace);
    tenant.host.kubectl(&["create", "role", "ferry", "--verb=*", "--resource=*,*.discovery.k8s.io"]);
    tenant.host.kubectl(&["create", "rolebinding", "ferry", "--role=ferry", &subject]);
    let mut podferry = spawn_with(&tenant, OF_HOST, &on_host);
    podferry.wait_for_log("waiting for the tenant's API server");
    tenant.revive();
    tenant.run(&pod("web", json!({})));
}

#[test]
fn credentials_that_rotate_in_both_kubeconfigs_are_taken_without_a_restart() {
    let tenant = BARE.unserved();
    let grant = |cluster: &Cluster, binding, name| {
        let subject = format!("--serviceaccount={}:{name}", cluster.namespace);
        cluster.kubectl(&["create", binding, name, "--clusterrole=cluster-admin", &subject]);
        account(cluster, name)
    };
    let sides: [(&Cluster, _); 2] = [(&tenant, "clusterrolebinding"), (&tenant.host, "rolebinding")];
    let files = sides.map(|(cluster, binding)| grant(cluster, binding, "old"));
    let mut flags = tenant.flags();
    flags.retain(|flag| !flag.contains("-kubeconfig="));
    flags.extend(
        [OF_TENANT, OF_HOST].iter().zip(&files).map(|(flag, file)| format!("{flag}={}", file.path().display())),
    );
    let mut podferry = Podferry::spawn(&tenant, &flags, json!({}));
    podferry.wait_for_log("serving");

    let revoked = sides.iter().zip(&files).map(|((cluster, binding), file)| {
        let new = grant(cluster, binding, "new");
        let old = NamedTempFile::new().unwrap();
        fs::copy(file, &old).unwrap();
        new.persist(file).unwrap();
        cluster.kubectl(&["delete", "serviceaccount/old"]);
        old
    });
    for old in revoked.collect::<Vec<_>>() {
        let stale = Cluster { kubeconfig: old.path().into(), namespace: "default".to_owned() };
        let answer = || stale.try_kubectl(&["get", "--raw=/api"]).err().unwrap_or_default();
        until("the old token's end", answer, |refusal| refusal.contains("logged in"));
    }
    tenant.run(&pod("web", json!({})));
}
