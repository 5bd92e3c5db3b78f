//! Who gets in, and to which pods.

use serde_json::{Value, json};

use super::{kubelet, printing, run_web};
use crate::harness::*;

/// This API server checks the certificates of its kubelets.
static STRICT: Shared<Served> = Shared::new(|| {
    let tenant = Tenant::start_with("access", &["--kubelet-certificate-authority=ca.crt"]);
    Served::new(tenant, json!({"kubelet": {"certificate": "csr"}}))
});

/// The paths of the logs of `web`, and of a command in it.
fn paths(tenant: &Tenant) -> [String; 2] {
    let container = format!("{}/web/main", tenant.namespace);
    [format!("/containerLogs/{container}"), format!("/exec/{container}?output=1&command=true")]
}

/// A user of the tenant who has no rights yet.
fn new_reader(tenant: &Tenant) -> Https {
    tenant.kubectl(&["create", "serviceaccount", "reader"]);
    kubelet(tenant).with_token(Some(&tenant.kubectl(&["create", "token", "reader"])))
}

fn allow_reading(tenant: &Tenant) {
    let name = &tenant.namespace;
    tenant.kubectl(&["create", "clusterrole", name, "--verb=get", "--resource=nodes/proxy"]);
    let subject = format!("--serviceaccount={name}:reader");
    tenant.kubectl(&["create", "clusterrolebinding", name, "--clusterrole", name, &subject]);
}

/// Runs a pod of the host's own under the host name of the tenant's pod `taken`. Returns that name and the tenant's pod.
fn take_host_name(tenant: &Tenant) -> (String, Value) {
    tenant.create(&printing("taken", "ours"));
    let host_name = tenant.on_host("pod/taken").replace("pod/", "");
    tenant.kubectl(&["delete", "pod/taken"]);
    tenant.host.create(&printing(&host_name, "secret"));
    tenant.host.wait(&format!("pod/{host_name}"), is_ready);
    (host_name, tenant.create(&printing("taken", "ours")))
}

#[test]
fn a_certificate_that_the_tenant_signed_satisfies_its_api_server() {
    let tenant = STRICT.guest();
    run_web(&tenant);
    tenant.wait_for_log("web", "hello");
}

#[test]
fn without_credentials_that_the_tenant_knows_every_path_is_401() {
    let tenant = STRICT.guest();
    let admin = run_web(&tenant);
    let [logs, exec] = paths(&tenant);
    let hosts_admin = Https::admin(&tenant.host).at(&tenant.get("node/podferry"));
    for stranger in [admin.with_token(None), admin.with_token(Some("made-up")), hosts_admin] {
        for path in ["/healthz", "/pods", "/stats/summary", &logs, &exec, "/nothing"] {
            assert_eq!(stranger.get(path).0, 401, "{path}");
        }
    }
}

#[test]
fn a_user_without_the_right_is_403_and_the_right_to_read_is_none_to_exec() {
    let tenant = STRICT.guest();
    run_web(&tenant);
    let (reader, [logs, exec]) = (new_reader(&tenant), paths(&tenant));
    assert_eq!(reader.get(&logs).0, 403);
    allow_reading(&tenant);
    until("the right to count", || reader.get(&logs).1, |logs| logs == "hello\n");
    assert_eq!([reader.get(&exec).0, reader.get("/stats/summary").0, reader.get("/healthz").0], [403, 403, 200]);
}

#[test]
fn the_metrics_api_takes_a_users_name_from_the_aggregator_alone() {
    let tenant = STRICT.guest();
    let (admin, reader) = (kubelet(&tenant), new_reader(&tenant));
    allow_reading(&tenant);
    let mut first_port = tenant.get("node/podferry");
    first_port["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"] = json!(tenant.port);
    let claim = [("x-remote-user", "admin"), ("x-remote-group", "system:masters")];
    let code = |caller: Https| caller.at(&first_port).get_with("/apis/metrics.k8s.io/v1beta1/pods", &claim).0;
    assert_eq!([code(admin.with_token(None)), code(reader)], [401, 403]);
}

#[test]
fn the_hosts_own_pod_and_a_neighbours_stay_hidden_even_under_the_host_name_of_a_tenants_pod() {
    let tenant = STRICT.guest();
    let namespace = &tenant.namespace;
    let (admin, (host_name, taken)) = (kubelet(&tenant), take_host_name(&tenant));
    let assert_hidden = || {
        for path in [
            format!("/containerLogs/{namespace}/taken/main"),
            format!("/exec/{namespace}/taken/main?output=1&command=true"),
        ] {
            let (code, message) = admin.get(&path);
            assert!(code == 400 && message.starts_with("pod \"taken\" is waiting to start"), "{code} {message}");
        }
        assert_eq!(admin.get(&format!("/containerLogs/{}/{host_name}/main", tenant.host.namespace)).0, 404);
    };
    assert_hidden();
    let markers = json!({"metadata": {
        "labels": {"podferry.io/tenant": "neighbour", "podferry.io/namespace": namespace},
        "annotations": {"podferry.io/name": "taken", "podferry.io/uid": taken["metadata"]["uid"]},
    }});
    tenant.host.patch(&format!("pod/{host_name}"), &markers);
    assert_hidden();
}

#[test]
fn a_stale_uid_and_a_container_that_the_pod_does_not_have_are_404() {
    let tenant = STRICT.guest();
    let namespace = &tenant.namespace;
    let (admin, web) = (run_web(&tenant), tenant.get("pod/web"));
    admin
        .open(&format!("/exec/{namespace}/web/{}/main?output=1&command=echo&command=in", text(&web["metadata"]["uid"])))
        .expect("in");
    assert_eq!(admin.get(&format!("/exec/{namespace}/web/stale/main?output=1&command=true")).0, 404);
    assert_eq!(admin.get(&format!("/containerLogs/{namespace}/web/other")).0, 404);
}

#[test]
fn a_hosts_error_keeps_its_code_and_loses_its_names() {
    let tenant = STRICT.guest();
    let namespace = &tenant.namespace;
    let admin = run_web(&tenant);
    let (code, message) = admin.get(&format!("/containerLogs/{namespace}/web/main?previous=true"));
    assert_eq!((code, message.as_str()), (400, r#"previous terminated container "main" in pod "web" not found"#));
}

#[test]
fn stats_and_metrics_hold_the_tenants_pods_alone() {
    let tenant = STRICT.guest();
    tenant.run(&printing("measured", "hello"));
    let (admin, (host_name, _)) = (kubelet(&tenant), take_host_name(&tenant));
    let copy = tenant.on_host("pod/measured").replace("pod/", "");
    assert!(copy.starts_with("measured-test"), "{copy}");
    for path in ["/pods", "/runningpods/", "/stats/summary", "/metrics/resource", "/metrics/cadvisor"] {
        let body = until(path, || admin.get(path).1, |body| body.contains(r#""measured""#));
        assert!(!body.contains(&host_name) && !body.contains("measured-test") && !body.contains("coredns"), "{body}");
    }
}
