//! A real client inside a pod talks to the tenant's API server, as that pod's service account.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

const FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

#[test]
fn a_pods_token_is_the_tenants_and_outlives_rotations_and_restarts() {
    let tenant = Tenant::start("tokens");
    // Every seven seconds, as the usual token lives for an hour.
    let config = json!({"tokens": {"renewAt": 0.002}});
    let podferry = tenant.podferry(config.clone());
    tenant.kubectl(&["create", "serviceaccount", "reader"]);
    tenant.kubectl(&["create", "role", "reader", "--verb=list", "--resource=pods"]);
    tenant.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--serviceaccount=default:reader"]);
    let main = container(json!({"image": "localhost/kubectl:lab"}));
    let started = tenant.run(&pod("client", json!({"serviceAccountName": "reader", "containers": [main]})));
    let inside = |script: &str| tenant.shell("pod/client", script);
    let mounted = || inside(&format!("cat {FOLDER}/token")).unwrap();

    step("the token is bound to the tenant's pod");
    assert_eq!(claims(&mounted())["kubernetes.io"]["pod"]["uid"], started["metadata"]["uid"]);

    step("kubectl finds the tenant by the environment, and by name");
    assert_eq!(eventually("an answer", || inside("kubectl get pods -o name")), "pod/client");
    let by_name = "kubectl get pods -o name --server https://kubernetes.default.svc";
    let by_name = format!("{by_name} --certificate-authority {FOLDER}/ca.crt --token $(cat {FOLDER}/token)");
    assert_eq!(inside(&by_name).unwrap(), "pod/client");

    step("it is refused what its Role lacks");
    let refusal = inside("kubectl get secrets").unwrap_err();
    assert_contains(&refusal, r#"User "system:serviceaccount:default:reader" cannot list resource "secrets""#);

    let await_rotation = || {
        let start = Timestamp::now().as_second();
        let look = || {
            // A change to the pod makes the kubelet refresh its volumes now, not within a minute.
            tenant.patch("pod/client", &json!({"metadata": {"annotations": {"poke": fastrand::u64(..).to_string()}}}));
            claims(&mounted())
        };
        until("a new token in the pod", look, |claims| claims["iat"].as_i64() > Some(start));
        assert_eq!(inside("kubectl get pods -o name").unwrap(), "pod/client");
    };
    step("it goes on working after a rotation");
    await_rotation();

    step("the token is in no spec, annotation, event or log");
    let token = mounted();
    let visible = json!([tenant.host.list("pods,configmaps,events"), tenant.list("pods,events"), podferry.log()]);
    assert!(!visible.to_string().contains(&token));

    step("rotation goes on after a restart");
    drop(podferry);
    let _podferry = tenant.podferry(config);
    await_rotation();
    assert_eq!(container_id(&tenant.get("pod/client")), container_id(&started));

    step("the token ends with the pod");
    tenant.kubectl(&["delete", "pod/client"]);
    tenant.wait_for_copy("secret/client", Value::is_null);
    let review = object("authentication.k8s.io/v1", "TokenReview", "old", json!({"spec": {"token": token}}));
    until("the token's end", || tenant.create(&review)["status"].clone(), |status| status["authenticated"] != true);
}
