//! The Helm chart on the real node: from nothing to a tenant, through an upgrade, and back to nothing.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::release::{PLANE_POD, Release, SYNCER};
use crate::harness::*;
use crate::probe;

#[test]
fn one_helm_install_gives_a_tenant_and_uninstall_leaves_only_claims() {
    let release = Release::new();
    let host = &release.host;
    let values = Release::values(json!({
        "rbac": {"nodeStats": true},
        "expose": {"type": "NodePort", "extraNames": [ADDRESS]},
        "kubeconfigSecret": {"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "quota": {"pods": 30, "services": 30},
        "networkPolicy": {"enabled": true},
    }));

    step("helm installs a tenant from nothing, with the host's Service range");
    release.apply(&values);
    let (_tunnel, tenant) = release.connect();
    let ranges = |cluster: &Cluster| cluster.get("servicecidr/kubernetes")["spec"]["cidrs"].clone();
    assert_eq!(ranges(&tenant), ranges(host));
    tenant.in_namespace("kube-system").wait("deployment/coredns", |dns| dns["status"]["readyReplicas"] == 1);

    step("a pod runs, finds its API server by DNS, and cannot pass for one of the chart's");
    tenant.wait("serviceaccount/default", exists);
    let labels = json!({"metadata": {"labels": host.get(PLANE_POD)["metadata"]["labels"]}});
    tenant.create(&merged(pod("first", json!({})), labels));
    let first = tenant.wait("pod/first", is_ready);
    eventually("DNS", || {
        tenant.try_kubectl(&["exec", "first", "--", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local"])
    });
    assert_eq!(host.kubectl(&["get", "pods", "-oname", "--selector=podferry.io/component=control-plane"]), PLANE_POD);

    step("the API is exposed, and its kubeconfig Secret has the admin's labels");
    let server = format!("--server=https://{ADDRESS}:{}", host.get("service/blue-api")["spec"]["ports"][0]["nodePort"]);
    assert_eq!(tenant.kubectl(&[&server, "get", "nodes", "-oname"]), "node/podferry");
    assert_eq!(host.get("secret/blue-kubeconfig")["metadata"]["labels"]["argocd.argoproj.io/secret-type"], "cluster");

    step("under the chart's rights, check finds only that this host enforces no fence, and status sees the pod");
    let findings = eventually("check to pass", || release.podferry(&["check"]));
    let warnings: Vec<_> = findings.lines().filter(|line| line.contains("warn")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("no network plugin that enforces")), "{findings}");
    assert_contains(&findings, "reaches podferry");
    assert_contains(&release.podferry(&["status", "pod/first"]).unwrap(), "State:   synced");
    run_fidelity_suite(&tenant);

    step("a backup brings back a tenant whose etcd and keys were lost, with the data in its claims");
    a_backup_restores_the_tenant(&release, &tenant);

    step("an upgrade adds a policy, which a new pod shows and the running one does not feel");
    let keys = host.get("secret/blue-keys")["data"].clone();
    let policies = json!({
        "files": {"probe": BASE64_STANDARD.encode(fs::read(probe::wasm()).unwrap())},
        "after": [{"use": "probe.wasm", "settings": {"greeting": "upgraded"}}],
    });
    release.apply(&merged(values, json!({"policies": policies, "quota": {"pods": 3}})));
    until(
        "the old replicas to go",
        || host.kubectl(&["get", "pods", "-oname", "--selector=podferry.io/component=syncer"]),
        |pods| pods.lines().count() == 2,
    );
    tenant.create(&pod("second", json!({})));
    tenant.wait("pod/second", is_ready);
    assert_eq!(tenant.kubectl(&["exec", "second", "--", "sh", "-c", "echo $GREETING"]), "upgraded");

    step("a tenant that has filled its quota does not keep its control plane from restarting");
    tenant.create(&pod("too-many", json!({})));
    tenant.wait("pod/too-many", |pod| text(&pod["status"]["message"]).contains("exceeded quota"));
    host.kubectl(&["delete", PLANE_POD]);
    host.wait(PLANE_POD, is_ready);
    eventually("the tenant", || tenant.try_kubectl(&["exec", "first", "--", "true"]));
    assert_eq!(host.get("secret/blue-keys")["data"], keys);

    step("with podferry down, nothing judges the tenant's pods by their node");
    host.kubectl(&["scale", SYNCER, "--replicas=0"]);
    host.wait(SYNCER, |syncer| syncer["status"]["replicas"].is_null());
    // What a silent node comes to after a minute. A node-lifecycle controller would act on it within 5 s.
    let dead = r#"{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}"#;
    eventually("the node to stay dead", || {
        tenant.kubectl(&["patch", "node/podferry", "--subresource=status", "-p", dead]);
        std::thread::sleep(std::time::Duration::from_secs(10));
        if is_ready(&tenant.get("node/podferry")) { Err("podferry still runs") } else { Ok(()) }
    });
    assert_eq!(tenant.get("node/podferry")["spec"]["taints"], Value::Null);
    let after = tenant.get("pod/first");
    assert!(is_ready(&after) && container_id(&after) == container_id(&first), "{after:#}");

    step("uninstall leaves only claims");
    host.kubectl(&["scale", SYNCER, "--replicas=1"]);
    release.uninstall();
    let kinds =
        "all,configmaps,secrets,serviceaccounts,roles,rolebindings,leases,endpointslices,pvc,networkpolicies,pdb,quota";
    let expected =
        "configmap/kube-root-ca.crt\nserviceaccount/default\npersistentvolumeclaim/data-blue-control-plane-0";
    until("the namespace to empty", || host.kubectl(&["get", kinds, "-oname"]), |left| left == expected);
    let global = host.kubectl(&["get", "clusterroles,clusterrolebindings,priorityclasses", "-oname"]);
    assert!(!global.contains(&host.namespace), "{global}");
}

fn a_backup_restores_the_tenant(release: &Release, tenant: &Cluster) {
    let (host, file) = (&release.host, release.folder.path().join("backup.tar.gz"));
    let backup = |action: &str| {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/backup.sh"));
        assert!(
            script
                .args([action, "blue", &host.namespace])
                .arg(&file)
                .env("BUSYBOX_IMAGE", BUSYBOX)
                .status()
                .unwrap()
                .success()
        );
    };
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec})));
    let run = |name: &str, script: &str| {
        let main = container(
            json!({"command": ["sh", "-c", script], "volumeMounts": [{"name": "data", "mountPath": "/data"}]}),
        );
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        eventually("the tenant", || {
            tenant.try_create(&pod(name, json!({"restartPolicy": "Never", "containers": [main], "volumes": volumes})))
        });
        tenant.wait(&format!("pod/{name}"), |pod| pod["status"]["phase"] == "Succeeded");
    };
    run("writer", "echo precious >/data/file");
    backup("save");

    // A control plane that runs would fill its Secret again.
    host.kubectl(&["scale", "statefulset/blue-control-plane", "--replicas=0"]);
    host.kubectl(&["delete", "pvc/data-blue-control-plane-0"]);
    host.kubectl(&["patch", "secret/blue-keys", "--type=merge", "-p", r#"{"data": null}"#]);
    host.kubectl(&["scale", "statefulset/blue-control-plane", "--replicas=1"]);
    host.wait(PLANE_POD, is_ready);
    assert_contains(&tenant.try_kubectl(&["get", "pods"]).unwrap_err(), "certificate");
    backup("restore");
    release.podferry(&["adopt"]).unwrap();
    run("reader", "cat /data/file");
    assert_eq!(eventually("the log", || tenant.try_kubectl(&["logs", "reader"])), "precious");
    tenant.kubectl(&["delete", "pod/writer", "pod/reader", "pvc/data"]);
}

fn run_fidelity_suite(tenant: &Cluster) {
    let mut suite = Command::new("python3");
    suite.args(["-B", "-m", "fidelity", "--image", BUSYBOX, "--patience=150", "--only=^(core|kubelet|dns)/"]);
    suite
        .arg("--kubeconfig")
        .arg(&tenant.kubeconfig)
        .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../tests"));
    let output = suite.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
