//! A tenant that the last release served goes on under today's program.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const INSTANCE: &str = "app.kubernetes.io/instance";
/// Asks the Service five times a second, and notes each answer or its lack.
const ASK: &str = r#"trap 'exit 0' TERM
    while :; do timeout 10 wget -qO- "http://$WEB_SERVICE_HOST/" || echo unanswered; sleep 0.2; done >>/tmp/answers"#;

/// A pod of an instance of an app, which answers with its name and mounts the claim and the Secret.
fn server(name: &str, instance: &str) -> Value {
    let main = container(json!({
        "command": ["sh", "-c", format!("echo {name} >/tmp/index.html; httpd -p 8080 -h /tmp; {IDLE}")],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "record", "mountPath": "/record"}],
    }));
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "record", "secret": {"secretName": "record"}},
    ]);
    let labels = json!({"metadata": {"labels": {"app": "web", INSTANCE: instance}}});
    merged(pod(name, json!({"containers": [main], "volumes": volumes})), labels)
}

fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": "web", INSTANCE: "shop"}, "ports": [{"port": 80, "targetPort": 8080}]});
    object("v1", "Service", name, json!({"spec": spec}))
}

/// Waits until the host sends a Service's traffic to these pods and no others.
#[track_caller]
fn wait_for_members(tenant: &Tenant, service: &str, pods: &[&str]) {
    let on_host = tenant.on_host(service).replace("service/", "--selector=kubernetes.io/service-name=");
    let look = || {
        let names = tenant.host.kubectl(&["get", "endpointslices", &on_host, "-ojsonpath={..targetRef.name}"]);
        let mut names: Vec<_> = names.split_whitespace().map(|name| format!("pod/{name}")).collect();
        names.sort();
        json!(names)
    };
    let mut wanted: Vec<_> = pods.iter().map(|pod| tenant.on_host(pod)).collect();
    wanted.sort();
    until(&format!("the members of {service}"), look, |members| *members == json!(wanted));
}

fn lay_out_shop(tenant: &Tenant) {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", "data", json!({"spec": claim})));
    let metadata = json!({"labels": {"owner": "helm", "name": "blue"}, "annotations": {"example.com/replicate": "*"}});
    tenant.create(&object("v1", "Secret", "record", json!({"metadata": metadata, "stringData": {"key": "kept"}})));
    tenant.create(&service("web"));
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let rule = json!({"host": "shop.example.com", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    tenant.create(&object("networking.k8s.io/v1", "Ingress", "web", json!({"spec": {"rules": [rule]}})));
    tenant.run(&server("old", "shop"));
    tenant.run(&server("stranger", "other"));
    tenant.shell("pod/old", "echo precious >/data/file").unwrap();
    tenant.run(&pod("client", json!({"containers": [container(json!({"command": ["sh", "-c", ASK]}))]})));
}

#[test]
fn a_tenant_of_the_last_release_goes_on_and_nothing_is_restarted_or_taken_down() {
    let tenant = Tenant::start("released");
    let mut old = Podferry::spawn_command(Command::new(released("podferry")), tenant.port, &tenant.flags(), json!({}));
    old.wait_for_log("serving");
    tenant.wait_for_admission();
    lay_out_shop(&tenant);
    let answers = || tenant.shell("pod/client", "cat /tmp/answers").unwrap();
    until("the Service to answer", answers, |answers| answers.ends_with("old"));
    tenant.shell("pod/client", ": >/tmp/answers").unwrap();
    let objects = ["pod/old", "pod/stranger", "pod/client", "service/web", "pvc/data", "secret/record", "ingress/web"];
    let before = objects.map(|object| tenant.wait_for_copy(object, exists));
    assert_eq!(tenant.copy("secret/record")["metadata"]["labels"]["owner"], "helm");
    let volume = tenant.wait("pvc/data", |claim| claim["status"]["phase"] == "Bound")["spec"]["volumeName"].clone();

    step("today's program cleans the Secret's copy of the tenant's labels and annotations");
    assert!(old.terminate().success());
    let _podferry = tenant.podferry(json!({}));
    let cleaned = tenant.wait_for_copy("secret/record", |copy| copy["metadata"]["labels"]["owner"].is_null());
    assert_eq!(cleaned["metadata"]["labels"]["name"], Value::Null);
    assert_eq!(cleaned["metadata"]["annotations"]["example.com/replicate"], Value::Null);

    step("a new pod finds the data and the Secret, and its label no longer gives orders to the host's tools");
    tenant.run(&server("new", "shop"));
    assert_eq!(tenant.shell("pod/new", "cat /data/file /record/key").unwrap(), "precious\nkept");
    assert_eq!(tenant.copy("pod/new")["metadata"]["labels"][INSTANCE], Value::Null);

    step("the old Service and a new one match the old pod and the new one, and not the other instance");
    tenant.create(&service("later"));
    for service in ["service/web", "service/later"] {
        wait_for_members(&tenant, service, &["pod/old", "pod/new"]);
    }
    let is_shared = |answers: &String| answers.split_once("new").is_some_and(|(_, since)| since.contains("old"));
    let heard = until("both pods to answer", answers, is_shared);

    step("the Service answered throughout, no host object was made anew, and no container restarted");
    assert!(heard.lines().all(|answer| ["old", "new"].contains(&answer)), "{heard}");
    for (object, before) in objects.into_iter().zip(&before) {
        let after = tenant.copy(object);
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{object}");
        assert_eq!(after["metadata"]["deletionTimestamp"], Value::Null, "{object}");
        if object.starts_with("pod/") {
            assert_eq!([&after, &tenant.get(object)].map(container_id), [container_id(before); 2], "{object}");
        } else if object.starts_with("ingress/") {
            assert_eq!(after["spec"], before["spec"]);
        }
    }
    let claim = tenant.get("pvc/data");
    assert_eq!((text(&claim["status"]["phase"]), &claim["spec"]["volumeName"]), ("Bound", &volume));

    step("an old pod still follows its tenant: with another label it leaves the Service");
    tenant.patch("pod/old", &json!({"metadata": {"labels": {INSTANCE: "other"}}}));
    wait_for_members(&tenant, "service/web", &["pod/new"]);

    step("the old stand-in says Retain, so its data outlives the claim and comes back under the same name");
    tenant.kubectl(&["delete", "pod/old", "pod/new", "pod/stranger", "pvc/data"]);
    let stand_in = format!("pv/{}", text(&volume));
    tenant.wait(&stand_in, |volume| volume["status"]["phase"] == "Released");
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": null}}));
    tenant.create(&object("v1", "PersistentVolumeClaim", "data", json!({"spec": claim["spec"]})));
    tenant.run(&server("heir", "shop"));
    assert_eq!(tenant.shell("pod/heir", "cat /data/file").unwrap(), "precious");
}

#[test]
fn a_service_keeps_an_old_pod_that_the_host_does_not_yet_let_podferry_label() {
    let tenant = Tenant::start("released-held");
    let mut old = Podferry::spawn_command(Command::new(released("podferry")), tenant.port, &tenant.flags(), json!({}));
    old.wait_for_log("serving");
    let member = |name| merged(pod(name, json!({})), json!({"metadata": {"labels": {"app": "web", INSTANCE: "shop"}}}));
    tenant.create(&service("web"));
    tenant.run(&member("old"));
    wait_for_members(&tenant, "service/web", &["pod/old"]);
    assert!(old.terminate().success());

    let admission = |kind, spec| object("admissionregistration.k8s.io/v1", kind, &tenant.name, json!({"spec": spec}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]});
    let validation = json!({"expression": format!("request.namespace != '{}'", tenant.name)});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let _policy = tenant.host.create_until_dropped(&admission("ValidatingAdmissionPolicy", policy));
    let binding = json!({"policyName": tenant.name, "validationActions": ["Deny"]});
    let freeze = tenant.host.create_until_dropped(&admission("ValidatingAdmissionPolicyBinding", binding));
    let relabel = || tenant.host.try_kubectl(&["label", &tenant.on_host("pod/old"), "a=b", "--dry-run=server"]);
    until("the host to refuse", || relabel().is_err(), |is_refused| *is_refused);

    let _podferry = tenant.podferry(json!({}));
    tenant.run(&member("new"));
    tenant.wait_for_event("web", "SyncWaiting", "label the pods in default");
    assert_eq!(tenant.copy("service/web")["spec"]["selector"][INSTANCE], "shop");

    drop(freeze);
    wait_for_members(&tenant, "service/web", &["pod/old", "pod/new"]);
}
