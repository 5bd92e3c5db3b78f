//! Bad input gets one line that names the cause, and exit code 2.

use serde_json::json;

use crate::{Folder, pod};

const RUN: &str = "run --host-namespace ns --listen 127.0.0.1:0";
const KUBECONFIG: &str = "
current-context: only
contexts: [{name: only, context: {cluster: only, user: only}}]
clusters: [{name: only, cluster: {server: 'http://127.0.0.1:0'}}]
users: [{name: only, user: {token: top-secret}}]
";

#[track_caller]
fn assert_one_line(folder: &Folder, line: &str, parts: &[&str]) {
    let run = folder.run(line);
    run.assert_says(2, parts);
    assert_eq!((run.stderr.lines().count(), run.stdout.as_str()), (1, ""), "{}", run.stderr);
    assert!(!run.stderr.contains("top-secret"), "{}", run.stderr);
}

#[test]
fn a_wrong_kubeconfig_is_named_and_never_quoted() {
    let folder = Folder::new()
        .with("good", KUBECONFIG)
        .with("empty", "")
        .with("manifest", pod("web", json!({})).to_string())
        .with("broken", KUBECONFIG.replace("top-secret}}]", "top-secret]"))
        .with("contextless", KUBECONFIG.replace("current-context: only", ""))
        .with("dangling", KUBECONFIG.replace("current-context: only", "current-context: other"));
    for (file, cause) in [
        ("missing", "No such file"),
        ("empty", "is not a kubeconfig"),
        ("manifest", "is not a kubeconfig"),
        ("broken", "is not a kubeconfig"),
        ("contextless", "kubectl config use-context"),
        ("dangling", "other"),
    ] {
        for (side, other) in [("tenant", "host"), ("host", "tenant")] {
            let line = format!("{RUN} --{side}-kubeconfig {file} --{other}-kubeconfig good");
            assert_one_line(&folder, &line, &[&format!("{side} kubeconfig {file}"), cause]);
        }
    }
}

#[test]
fn a_kubeconfig_that_was_left_out_is_asked_for() {
    let folder = Folder::new().with("good", KUBECONFIG);
    assert_one_line(&folder, &format!("{RUN} --tenant-kubeconfig good"), &["--host-kubeconfig"]);
    assert_one_line(&folder, &format!("{RUN} --host-kubeconfig good"), &["--tenant-kubeconfig"]);
}

#[test]
fn a_fault_in_the_config_is_named_by_both_commands() {
    for (config, parts) in [
        ("polices: []", ["config.yaml", "unknown field `polices`"]),
        ("guard: {podSecurity: lax}", ["guard.podSecurity", "baseline"]),
        ("nodes:\n  mode: [", ["config.yaml", "line"]),
        ("policies: [{use: ./absent.wasm}]", ["policies[0]", "absent.wasm"]),
        ("policies: [{use: 'builtin:tokns'}]", ["tokns", "tokens"]),
        ("policies: [{use: 'builtin:defaults', without: [tokns]}]", ["tokns", "tokens"]),
    ] {
        let folder = Folder::new().with("config.yaml", config).with("good", KUBECONFIG);
        let folder = folder.with("in.json", pod("web", json!({})).to_string());
        assert_one_line(&folder, "translate -f in.json --config config.yaml", &parts);
        let run = format!("{RUN} --config config.yaml --tenant-kubeconfig good --host-kubeconfig good");
        assert_one_line(&folder, &run, &parts);
    }
}

#[test]
fn a_fault_in_a_manifest_is_named_with_its_file_and_line() {
    let good = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n";
    for (bad, parts) in [
        ("a: 1\n b: 2", ["in.yaml:6", "mapping values"]),
        ("{apiVersion: v1, kind: POD, metadata: {name: b}}", ["in.yaml:5", "is not a kind"]),
        ("{apiVersion: v1, kind: Secret, metadata: {name: Bé}}", ["in.yaml:5", "metadata.name"]),
        ("metadata: {name: b}", ["in.yaml:5", "apiVersion"]),
        ("{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: 7}", ["in.yaml:5", "spec.containers"]),
        ("{apiVersion: v1, kind: Secret, metadata: {name: b, labels: {version: 1.0}}}", ["in.yaml:5", "in quotes"]),
    ] {
        assert_one_line(&Folder::new().with("in.yaml", format!("{good}{bad}")), "translate -f in.yaml", &parts);
    }
    assert_one_line(&Folder::new(), "translate -f absent.yaml", &["absent.yaml", "No such file"]);
}
