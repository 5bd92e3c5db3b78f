//! Whole applications: a Helm chart, and operators that the tenant's API server calls.

use std::process::Command;
use std::sync::Once;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/shop");
const COPIED_KINDS: &str = "pods,services,endpointslices,configmaps,secrets,ingresses,pvc,pdb,networkpolicies";

static APPS: Shared<Served> = Shared::new(|| {
    let config = json!({"guard": {"ingressDomains": ["*"], "allow": {"ingressClasses": ["edge"]}}});
    Served::new(Tenant::start("apps"), config)
});

#[track_caller]
fn helm(tenant: &Tenant, args: &[&str]) {
    let mut command = Command::new("helm");
    command.arg("--kubeconfig").arg(&tenant.kubeconfig).args(args).args([
        "--namespace=shop",
        "--wait",
        "--timeout=150s",
    ]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "helm {args:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// What the host holds for the tenant's namespace `shop`.
fn on_host(tenant: &Tenant) -> String {
    let columns = r#"-ojsonpath={range .items[*]}{.kind}/{.metadata.annotations.podferry\.io/name} {end}"#;
    tenant.host.kubectl(&["get", COPIED_KINDS, "--selector=podferry.io/namespace=shop", columns])
}

#[test]
fn a_chart_is_installed_upgraded_and_uninstalled_unchanged() {
    let tenant = APPS.guest();
    cluster_script(&["dns", tenant.kubeconfig.to_str().unwrap()]).unwrap();
    tenant.wait("storageclass/standard", exists);

    step("helm installs it: the hook reaches each member of the StatefulSet by name");
    helm(&tenant, &["install", "shop", CHART, "--create-namespace", "--set=round=1"]);
    for copy in ["Ingress/shop", "Service/db", "Pod/db-1", "ConfigMap/settings"] {
        assert_contains(&on_host(&tenant), copy);
    }

    step("helm upgrades it: the hook finds what the earlier pods wrote to their claims");
    helm(&tenant, &["upgrade", "shop", CHART, "--set=round=2"]);
    assert_eq!(tenant.shell("pod/shop/db-0", "cat /data/index.html").unwrap(), "db-0 1\ndb-0 2");

    step("helm uninstalls it: nothing is left on the host but the claims that Kubernetes keeps");
    helm(&tenant, &["uninstall", "shop"]);
    let claims = "PersistentVolumeClaim/data-db-0 PersistentVolumeClaim/data-db-1";
    until("the host to empty", || on_host(&tenant), |left| left == claims);

    step("deleting the namespace finishes, and takes those too");
    tenant.kubectl(&["delete", "namespace", "shop", "--timeout=150s"]);
    until("the claims to go", || on_host(&tenant), String::is_empty);
}

/// Runs an operator, and returns how the API server is to reach it.
fn run_operator(tenant: &Tenant) -> Value {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| drop(cluster_script(&["image", "localhost/socat:lab", "socat"]).unwrap()));
    let identity = rcgen::generate_simple_self_signed([format!("operator.{}.svc", tenant.namespace)]).unwrap();
    let files = json!({
        "tls.pem": identity.cert.pem() + &identity.signing_key.serialize_pem(),
        "answer": include_str!("operator.sh"),
    });
    tenant.create(&object("v1", "Secret", "operator", json!({"stringData": files})));
    let main = json!({
        "image": "localhost/socat:lab",
        "command": ["socat", "OPENSSL-LISTEN:8443,fork,reuseaddr,verify=0,cert=/operator/tls.pem", "EXEC:sh /operator/answer"],
        "volumeMounts": [{"name": "files", "mountPath": "/operator"}],
    });
    let spec =
        json!({"containers": [container(main)], "volumes": [{"name": "files", "secret": {"secretName": "operator"}}]});
    tenant.run(&merged(pod("operator", spec), json!({"metadata": {"labels": {"app": "operator"}}})));
    let spec = json!({"selector": {"app": "operator"}, "ports": [{"port": 443, "targetPort": 8443}]});
    tenant.create(&object("v1", "Service", "operator", json!({"spec": spec})));
    json!({
        "service": {"namespace": tenant.namespace, "name": "operator"},
        "caBundle": BASE64_STANDARD.encode(identity.cert.pem()),
    })
}

#[test]
fn the_api_server_calls_an_admission_webhook_in_a_tenant_pod() {
    let tenant = APPS.guest();
    let endpoint = run_operator(&tenant);
    let webhook = json!({
        "name": "operator.example.com", "clientConfig": endpoint, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["podtemplates"]}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let _webhook = tenant.create_until_dropped(&object(version, kind, "operator", json!({"webhooks": [webhook]})));
    let template = object("v1", "PodTemplate", "knock", json!({"template": {"spec": pod("", json!({}))["spec"]}}));
    let answer =
        || String::from_utf8(tenant.output(&["create", "--dry-run=server", "-f-"], &template.to_string()).stderr);
    until("the webhook's answer", || answer().unwrap(), |said| said.contains("the operator says no"));
}

#[test]
fn the_api_server_serves_an_aggregated_api_from_a_tenant_pod() {
    // While an aggregated API does not answer, Helm fails and no namespace is deleted.
    let tenant = APPS.sole_guest();
    let endpoint = run_operator(&tenant);
    let spec =
        json!({"group": "things.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1});
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.things.example.com",
        json!({"spec": merged(spec, endpoint)}),
    );
    let _api = tenant.create_until_dropped(&api);
    let things = eventually("the aggregated API", || {
        tenant.try_kubectl(&["get", "--raw", "/apis/things.example.com/v1/things"])
    });
    assert_eq!(serde_json::from_str::<Value>(&things).unwrap()["items"][0]["metadata"]["name"], "from-the-pod");
}
