//! Chains other than the default, and policies that misbehave.

use serde_json::{Value, json};

use crate::{Folder, pod, probe, translate};

fn with_probe(settings: Value) -> Value {
    json!({"policies": [{"use": "builtin:defaults"}, {"use": probe::wasm(), "settings": settings}]})
}

fn ordering(order: &str) -> Value {
    let mut pod = pod(order, json!({}));
    pod["metadata"]["labels"] = json!({"probe": order});
    pod
}

fn without(policy: &str) -> Value {
    json!({"policies": [{"use": "builtin:defaults", "without": [policy]}]})
}

#[test]
fn without_field_paths_nothing_rewrites_them() {
    let variable = json!({"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let web = pod("web", json!({"containers": [{"name": "main", "image": "web", "env": [variable]}]}));
    let last = |config| translate(&config, &web).printed("Pod")[0]["spec"]["containers"][0]["env"][8].clone();
    assert_eq!(last(json!({})), json!({"name": "ME", "value": "web"}));
    assert_eq!(last(without("field-paths")), variable);
}

#[test]
fn without_references_the_guard_keeps_the_hosts_secrets() {
    let web = pod("web", json!({"volumes": [{"name": "a", "secret": {"secretName": "the-hosts"}}]}));
    translate(&without("references"), &web).assert_says(1, &["refused by the guard", "spec.volumes[0].secret"]);
}

#[test]
fn a_policy_that_misbehaves_fails_that_object_alone() {
    for (order, message) in [
        ("loop", "policy probe failed: it ran out of fuel"),
        ("eat", "policy probe failed: it needed more than 64 MiB"),
        ("panic", "policy probe failed: it panicked"),
        ("recurse", "policy probe failed: it overflowed its stack"),
        ("flood", "policy probe failed: it called podferry more than 20000 times"),
        ("huge", "policy probe failed: it needed more than 64 MiB"),
        ("garbage", "policy probe failed: it returned no JSON object"),
        ("bloat", "policy probe failed: it handed over more than 4 MiB"),
        ("misshape", "refused by the guard: spec.containers"),
        ("steal", "refused by the guard: spec.imagePullSecrets[0].name"),
        ("deny", "refused by policy probe: as ordered"),
    ] {
        let pods = json!({"apiVersion": "v1", "kind": "List", "items": [ordering(order), ordering("fine")]});
        let run = translate(&with_probe(json!({"greeting": "hello"})), &pods);
        run.assert_says(1, &[message]);
        assert!(run.stderr.len() < 32 << 10, "{order} flooded the log");
        let [fine] = &run.printed("Pod")[..] else { panic!("{order}: {}", run.stdout) };
        assert_eq!(fine["spec"]["containers"][0]["env"][8], json!({"name": "GREETING", "value": "hello"}));
    }
}

#[test]
fn settings_are_checked_when_a_policy_is_loaded() {
    let web = pod("web", json!({}));
    translate(&with_probe(json!({})), &web).assert_says(2, &["policies[1]", "greeting: required"]);
    translate(&with_probe(json!({"greeting": "", "greting": ""})), &web).assert_says(2, &["policies[1]", "greting"]);
}

#[test]
fn a_file_that_is_no_policy_is_refused_in_one_line() {
    let whole = std::fs::read(probe::wasm()).unwrap();
    for (content, message) in [
        (&b""[..], "is not WebAssembly"),
        (b"fn main() {}", "is not WebAssembly"),
        (b"\0asm\x01\0\0\0", "is not a policy"),
        (b"\0asm\x0d\0\x01\0", "is not a policy"),
        (&whole[..whole.len() / 2], "is not valid WebAssembly"),
    ] {
        let folder = Folder::new().with("config.yaml", "policies: [{use: ./it.wasm}]").with("it.wasm", content);
        let run =
            folder.with("in.json", pod("web", json!({})).to_string()).run("translate -f in.json --config config.yaml");
        run.assert_says(2, &["it.wasm", message]);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    }
}
