//! Helm finds its releases by label, and the chart's release is in the namespace where the tenant's copies are.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::release::{CHART, Release, WAIT};
use crate::harness::*;

#[test]
fn a_tenants_release_of_the_same_name_does_not_become_the_admins() {
    let release = Release::new();
    let values = Release::values(json!({"replicas": 1, "dns": {"enabled": false}}));
    release.apply(&values);
    let (_tunnel, tenant) = release.connect();
    let admins = || [["get", "values"], ["get", "manifest"]].map(|get| release.helm(&[&get[..], &["blue"]].concat()));
    let (before, config) = (admins(), release.host.get("configmap/blue-syncer")["data"].clone());

    step("the tenant makes a release of that name, with a later revision and values that open the guard");
    let chart = release.folder.path().join("empty");
    fs::create_dir(&chart).unwrap();
    release.file("empty/Chart.yaml", "{apiVersion: v2, name: podferry, version: 0.1.0}");
    let opened = merged(values, json!({"config": {"guard": {"podSecurity": "privileged"}}}));
    let opened = release.file("opened.json", &opened.to_string());
    for _ in 0..2 {
        let mut helm = Command::new("helm");
        helm.args(["upgrade", "--install", "blue", "--namespace=default"]).arg(&chart).arg("--values").arg(&opened);
        let output = helm.arg("--kubeconfig").arg(&tenant.kubeconfig).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    step("its pod mounts Helm's record, which brings a copy to the admin's namespace");
    let main = container(json!({"volumeMounts": [{"name": "record", "mountPath": "/record"}]}));
    let volumes = json!([{"name": "record", "secret": {"secretName": "sh.helm.release.v1.blue.v2"}}]);
    tenant.wait("serviceaccount/default", exists);
    tenant.create(&pod("mounter", json!({"containers": [main], "volumes": volumes})));
    tenant.wait("pod/mounter", is_ready);
    eventually("the record", || tenant.try_kubectl(&["exec", "mounter", "--", "test", "-s", "/record/release"]));

    step("the admin's Helm sees only the admin's release, and an upgrade that reuses its values changes nothing");
    assert_eq!(admins(), before);
    release.helm(&[&["upgrade", "blue", CHART, "--reuse-values"], &WAIT[..]].concat());
    assert_eq!(admins(), before);
    assert_eq!(release.host.get("configmap/blue-syncer")["data"], config);
    assert_eq!(release.helm(&["history", "blue", "--output=json"]).matches(r#""revision""#).count(), 2);
    release.uninstall();
}
