//! A real client inside a pod talks to the tenant's API server, as that pod's service account.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

const FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

/// Renews every seven seconds, as the usual token lives for an hour.
static HASTY: Shared<Served> =
    Shared::new(|| Served::new(Tenant::start("tokens"), json!({"tokens": {"renewAt": 0.002}})));

/// Runs the pod `client`, which may list pods.
fn run_client(tenant: &Tenant) -> Value {
    tenant.kubectl(&["create", "serviceaccount", "reader"]);
    tenant.kubectl(&["create", "role", "reader", "--verb=list", "--resource=pods"]);
    let subject = format!("--serviceaccount={}:reader", tenant.namespace);
    tenant.kubectl(&["create", "rolebinding", "reader", "--role=reader", &subject]);
    let main = container(json!({"image": "localhost/kubectl:lab"}));
    tenant.run(&pod("client", json!({"serviceAccountName": "reader", "containers": [main]})))
}

fn mounted(tenant: &Tenant) -> String {
    tenant.shell("pod/client", &format!("cat {FOLDER}/token")).unwrap()
}

#[test]
fn a_token_is_bound_to_the_tenants_pod_and_ends_with_it() {
    let tenant = PLAIN.guest();
    let started = run_client(&tenant);
    let token = mounted(&tenant);
    assert_eq!(claims(&token)["kubernetes.io"]["pod"]["uid"], started["metadata"]["uid"]);
    tenant.kubectl(&["delete", "pod/client"]);
    tenant.wait_for_copy("secret/client", Value::is_null);
    let review = object("authentication.k8s.io/v1", "TokenReview", "old", json!({"spec": {"token": token}}));
    until("the token's end", || tenant.create(&review)["status"].clone(), |status| status["authenticated"] != true);
}

#[test]
fn kubectl_finds_the_tenant_by_the_environment_and_by_name() {
    let tenant = PLAIN.guest();
    run_client(&tenant);
    assert_eq!(eventually("an answer", || tenant.shell("pod/client", "kubectl get pods -o name")), "pod/client");
    let by_name = "kubectl get pods -o name --server https://kubernetes.default.svc";
    let by_name = format!("{by_name} --certificate-authority {FOLDER}/ca.crt --token $(cat {FOLDER}/token)");
    assert_eq!(eventually("an answer", || tenant.shell("pod/client", &by_name)), "pod/client");
}

#[test]
fn a_pod_is_refused_what_its_role_lacks() {
    let tenant = PLAIN.guest();
    run_client(&tenant);
    eventually("an answer", || tenant.shell("pod/client", "kubectl get pods"));
    let refusal = tenant.shell("pod/client", "kubectl get secrets").unwrap_err();
    let user = format!("system:serviceaccount:{}:reader", tenant.namespace);
    assert_contains(&refusal, &format!(r#"User "{user}" cannot list resource "secrets""#));
}

#[test]
fn a_renewed_token_reaches_the_container_and_works() {
    let tenant = HASTY.guest();
    run_client(&tenant);
    let start = Timestamp::now().as_second();
    let look = || {
        // A change to the pod makes the kubelet refresh its volumes now, not within a minute.
        tenant.patch("pod/client", &json!({"metadata": {"annotations": {"poke": fastrand::u64(..).to_string()}}}));
        claims(&mounted(&tenant))
    };
    until("a new token in the pod", look, |claims| claims["iat"].as_i64() > Some(start));
    assert_eq!(tenant.shell("pod/client", "kubectl get pods -o name").unwrap(), "pod/client");
}
