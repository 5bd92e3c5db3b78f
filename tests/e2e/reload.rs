//! A running podferry follows its config and its policies, and `explain` and `diff` show what they do.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

const RELOADED: &str = "reloaded";
const REJECTED: &str = "rejected the new config";
const SWAPS: usize = 50;

fn rules(kind: &str, jq: &str) -> Value {
    json!({"use": "builtin:rules", "settings": {"rules": [{"name": "it", "kinds": [kind], "jq": jq}]}})
}

/// A chain that writes its number at both of its ends.
fn numbered(number: usize) -> Value {
    json!({"policies": [
        rules("v1/Pod", &format!(".metadata.labels.first = \"{number}\"")),
        {"use": "builtin:defaults"},
        {"use": "./data/probe.wasm", "settings": {"greeting": number.to_string()}},
    ]})
}

/// Replaces the config and the policy at once, as a kubelet does in a mounted ConfigMap.
fn mount(podferry: &Podferry, number: usize, config: &str, wasm: &[u8]) {
    let (folder, version) = (podferry.folder(), format!("version-{number}"));
    fs::create_dir(folder.join(&version)).unwrap();
    fs::write(folder.join(&version).join("config.json"), config).unwrap();
    fs::write(folder.join(&version).join("probe.wasm"), wasm).unwrap();
    for (target, link) in [(version.as_str(), "data"), ("data/config.json", "config.json")] {
        symlink(target, folder.join("next")).unwrap();
        fs::rename(folder.join("next"), folder.join(link)).unwrap();
    }
}

/// The memory that the process holds, in KiB, and how many files of compiled code it has mapped.
fn memory(podferry: &Podferry) -> (u64, usize) {
    let read = |file| fs::read_to_string(format!("/proc/{}/{file}", podferry.id())).unwrap();
    let held = read("status").split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    (held, read("maps").lines().filter(|line| line.contains(" r-xp ")).count())
}

/// Makes and deletes pods until it is told to stop, and returns their copies.
fn churn(tenant: &Tenant, prefix: &str, spec: Value, wanted: fn(&Value) -> bool, stop: &AtomicBool) -> Vec<Value> {
    let cycle = |index| {
        let name = format!("{prefix}-{index}");
        tenant.create(&pod(&name, spec.clone()));
        let copy = tenant.wait_for_copy(&format!("pod/{name}"), wanted);
        tenant.delete(&format!("pod/{name}"));
        copy
    };
    (0..500).take_while(|_| !stop.load(Ordering::Relaxed)).map(cycle).collect()
}

#[test]
fn fifty_swaps_under_churn_lose_restart_and_mix_nothing() {
    let tenant = Tenant::start("swaps");
    let mut podferry = tenant.podferry(json!({}));
    let wasm = fs::read(probe::wasm()).unwrap();
    // A custom section makes it another module, which has to be compiled and later let go.
    let module = |number: usize| [&wasm[..], b"\0\x03\x01v", &[number as u8 / 5]].concat();
    podferry.logs_anew(RELOADED, |podferry| mount(podferry, 0, &numbered(0).to_string(), &module(0)));
    let steady = tenant.run(&pod("steady", json!({})));
    let steady_copy = tenant.copy("pod/steady");

    let stop = AtomicBool::new(false);
    let mut readings = Vec::new();
    let copies = thread::scope(|scope| {
        let running = scope.spawn(|| churn(&tenant, "running", json!({}), is_ready, &stop));
        // These never start, so there can be many more of them.
        let pending = scope.spawn(|| churn(&tenant, "pending", json!({"nodeSelector": {"no": "such"}}), exists, &stop));
        for number in 1..=SWAPS {
            let (config, module) = (numbered(number).to_string(), module(number));
            let (said, config, module) = match (number % 5, number % 3) {
                (1.., _) => (RELOADED, config, &module[..]),
                (_, 0) => (REJECTED, config.replace("greeting", "greting"), &module[..]),
                (_, 1) => (REJECTED, config[..config.len() / 2].to_owned(), &module[..]),
                (_, _) => (REJECTED, config, &module[..module.len() / 2]),
            };
            podferry.logs_anew(said, |podferry| mount(podferry, number, &config, module));
            readings.push(memory(&podferry));
        }
        stop.store(true, Ordering::Relaxed);
        [running.join().unwrap(), pending.join().unwrap()].concat()
    });

    step("each pod was translated by one whole chain, a good one, and its marker names that chain");
    let mut chains = BTreeMap::new();
    for copy in &copies {
        let first = text(&copy["metadata"]["labels"]["first"]);
        assert_eq!(items(&copy["spec"]["containers"][0]["env"]).last().unwrap()["value"], first);
        assert!(first == "0" || first.parse::<usize>().unwrap() % 5 != 0, "the broken chain {first} ran");
        let applied: Value =
            serde_json::from_str(text(&copy["metadata"]["annotations"]["podferry.io/applied"])).unwrap();
        let chain = text(&applied["chain"]).to_owned();
        assert_eq!(*chains.entry(first).or_insert(chain.clone()), chain);
    }
    assert_eq!(chains.values().collect::<BTreeSet<_>>().len(), chains.len());
    assert!(chains.len() > 1, "the churn met only one chain");

    step("the pod that ran throughout was not touched, and the last good chain still serves");
    assert_eq!(container_id(&tenant.get("pod/steady")), container_id(&steady));
    assert_eq!(tenant.copy("pod/steady")["metadata"]["resourceVersion"], steady_copy["metadata"]["resourceVersion"]);
    tenant.run(&pod("last", json!({})));
    assert_eq!(tenant.shell("pod/last", "echo $GREETING").unwrap(), (SWAPS - 1).to_string());
    for reason in ["greting: unknown key", "is not valid WebAssembly", "config.json: line 1"] {
        assert_contains(&podferry.log(), reason);
    }

    step("memory is flat");
    let least = |some: &[(u64, usize)]| {
        (some.iter().map(|one| one.0).min().unwrap(), some.iter().map(|one| one.1).min().unwrap())
    };
    let (early, late) = (least(&readings[10..20]), least(&readings[40..]));
    eprintln!(
        "{} pods met {} chains; KiB and mapped modules went from {early:?} to {late:?}",
        copies.len(),
        chains.len()
    );
    // The allocator's arenas take a few MiB to settle. A chain that stayed would show in the count of modules.
    assert!(late.0 < early.0 + early.0 / 2 && late.1 == early.1, "{readings:?}");
}

/// Runs a command against the live tenant, with `new.json` holding `config`.
fn look(tenant: &Tenant, podferry: &Podferry, line: &str, config: &Value) -> (Option<i32>, Value) {
    fs::write(podferry.folder().join("new.json"), config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_podferry"));
    command.args(line.split(' ')).args(["--config=new.json", "-ojson"]).args(tenant.flags());
    let output = command.current_dir(podferry.folder()).output().unwrap();
    let printed = serde_json::from_slice(&output.stdout);
    (output.status.code(), printed.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
}

#[test]
fn a_change_is_previewed_and_then_takes_effect() {
    let tenant = Tenant::start("preview");
    let mut podferry =
        tenant.podferry(json!({"policies": [{"use": "builtin:defaults", "without": ["disruption-budgets"]}]}));
    let configure = |podferry: &mut Podferry, said, config: &Value| {
        podferry
            .logs_anew(said, |podferry| fs::write(podferry.folder().join("config.json"), config.to_string()).unwrap());
    };
    let after_defaults = |entry: Value| json!({"policies": [{"use": "builtin:defaults"}, entry]});
    tenant.create(&object("v1", "Secret", "key", json!({"stringData": {"key": "old"}})));
    let selector = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"a": "b"}}}});
    tenant.create(&object("policy/v1", "PodDisruptionBudget", "web", selector));
    let web = tenant.run(&pod("web", json!({"volumes": [{"name": "key", "secret": {"secretName": "key"}}]})));

    step("explain shows a live pod's way, by either of its names");
    for name in ["pod/web".to_owned(), tenant.on_host("pod/web")] {
        let (_, explained) = look(&tenant, &podferry, &format!("explain {name}"), &json!({}));
        assert_eq!(explained["objects"][0]["hostName"], tenant.copy("pod/web")["metadata"]["name"]);
    }

    step("diff shows what would change, with and without the old config, hides Secrets and writes nothing");
    let jq = r#"if .kind == "Secret" then .data.key = "bmV3" elif .kind == "Pod" then .metadata.labels.team = "a" end"#;
    let new = after_defaults(rules("*", jq));
    let versions = || tenant.host.list("secrets,poddisruptionbudgets");
    let before = versions();
    for line in ["diff", "diff --from config.json"] {
        let (code, diff) = look(&tenant, &podferry, line, &new);
        let brief = |one: &Value| json!([one["object"]["name"], one["effect"], one["changes"]]);
        let wanted = json!([
            ["web", "changedWhenRecreated", [{"path": "metadata.labels.team", "old": null, "new": "a"}]],
            ["key", "changed", [{"path": "data.key", "old": "(hidden)", "new": "(hidden)"}]],
            ["web", "created", []],
        ]);
        let found: BTreeSet<_> = items(&diff["objects"]).iter().map(|one| brief(one).to_string()).collect();
        assert_eq!((code, found), (Some(0), items(&wanted).iter().map(Value::to_string).collect()), "{line}");
    }
    let (code, diff) = look(&tenant, &podferry, "diff", &after_defaults(rules("v1/Pod", "deny(\"no\")")));
    assert!(code == Some(1) && diff.to_string().contains("refusedWhenRecreated"), "{diff}");
    assert_eq!(versions(), before);

    step("a reload does what diff said, starts to sync a new kind, and names what needs a restart");
    configure(&mut podferry, "only after a restart: nodes", &merged(new, json!({"nodes": {"name": "other"}})));
    tenant.wait_for_copy("secret/key", |copy| copy["data"]["key"] == "bmV3");
    tenant.wait_for_copy("poddisruptionbudget/web", exists);

    step("a file that goes blank or missing leaves that config in use");
    let file = podferry.folder().join("config.json");
    podferry.logs_anew("it sets nothing", |_| fs::write(&file, "# soon\n").unwrap());
    podferry.logs_anew("No such file", |_| fs::remove_file(&file).unwrap());
    assert_eq!(tenant.copy("secret/key")["data"]["key"], "bmV3");

    step("a shadow only reports");
    configure(
        &mut podferry,
        RELOADED,
        &after_defaults(merged(rules("v1/Pod", "deny(\"no\")"), json!({"mode": "shadow"}))),
    );
    tenant.run(&pod("shadowed", json!({})));
    podferry.wait_for_log("shadow policy rules would stop it");

    step("a policy loads from a ConfigMap once that exists, but never from a tenant's copy");
    let from = |name: &str| {
        after_defaults(json!({"use": format!("configmap://{name}/p.wasm"), "settings": {"greeting": "mapped"}}))
    };
    configure(
        &mut podferry,
        "a tenant must not choose a policy",
        &from(text(&tenant.copy("configmap/kube-root-ca.crt")["metadata"]["name"])),
    );
    configure(&mut podferry, "the host has no ConfigMap", &from("policies"));
    let file = format!("--from-file=p.wasm={}", probe::wasm().display());
    podferry.logs_anew(RELOADED, |_| drop(tenant.host.kubectl(&["create", "configmap", "policies", &file])));
    tenant.run(&pod("mapped", json!({})));
    assert_eq!(tenant.shell("pod/mapped", "echo $GREETING").unwrap(), "mapped");

    step("through all of it, the first pod ran on as it was");
    assert_eq!(container_id(&tenant.get("pod/web")), container_id(&web));
    assert!(tenant.copy("pod/web")["metadata"]["labels"]["team"].is_null());
}
