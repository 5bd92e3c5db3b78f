//! Reloads on real threads and in real memory, and what `explain` and `diff` show of a live tenant.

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

/// Makes and deletes pods that never start until it is told to stop, and returns their copies.
fn churn(tenant: &Tenant, stop: &AtomicBool) -> Vec<Value> {
    let cycle = |index| {
        let name = format!("pending-{index}");
        tenant.create(&pod(&name, json!({"nodeSelector": {"no": "such"}})));
        let copy = tenant.wait_for_copy(&format!("pod/{name}"), exists);
        tenant.delete(&format!("pod/{name}"));
        copy
    };
    (0..500).take_while(|_| !stop.load(Ordering::Relaxed)).map(cycle).collect()
}

/// A podferry whose config and policy have been swapped fifty times under churn, every fifth time for broken ones.
struct Swapped {
    served: Served,
    copies: Vec<Value>,
    readings: Vec<(u64, usize)>,
}

impl Fixture for Swapped {
    fn report(&self) {
        self.served.report();
    }
}

static SWAPPED: Shared<Swapped> = Shared::new(swap);

fn swap() -> Swapped {
    let tenant = Tenant::start("swaps");
    let mut podferry = tenant.podferry(json!({}));
    let wasm = fs::read(probe::wasm()).unwrap();
    // A custom section makes it another module, which has to be compiled and later let go.
    let module = |number: usize| [&wasm[..], b"\0\x03\x01v", &[number as u8 / 5]].concat();
    podferry.logs_anew(RELOADED, |podferry| mount(podferry, 0, &numbered(0).to_string(), &module(0)));

    let stop = AtomicBool::new(false);
    let mut readings = Vec::new();
    let copies = thread::scope(|scope| {
        let pending = scope.spawn(|| churn(&tenant, &stop));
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
        pending.join().unwrap()
    });

    Swapped { served: Served { podferry, tenant }, copies, readings }
}

#[test]
fn each_pod_is_translated_by_one_whole_good_chain_which_its_marker_names() {
    let swapped = SWAPPED.join();
    let mut chains = BTreeMap::new();
    for copy in &swapped.copies {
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
}

#[test]
fn each_broken_swap_is_named_and_the_last_good_chain_still_serves() {
    let swapped = SWAPPED.join();
    let Served { podferry, tenant } = &swapped.served;
    tenant.run(&pod("last", json!({})));
    assert_eq!(tenant.shell("pod/last", "echo $GREETING").unwrap(), (SWAPS - 1).to_string());
    for reason in ["greting: unknown key", "is not valid WebAssembly", "config.json: line 1"] {
        assert_contains(&podferry.log(), reason);
    }
}

#[test]
fn memory_is_flat_over_fifty_swaps() {
    let swapped = SWAPPED.join();
    let readings = &swapped.readings;
    let least = |some: &[(u64, usize)]| {
        (some.iter().map(|one| one.0).min().unwrap(), some.iter().map(|one| one.1).min().unwrap())
    };
    let (early, late) = (least(&readings[10..20]), least(&readings[40..]));
    // The allocator's arenas take a few MiB to settle. A chain that stayed would show in the count of modules.
    assert!(late.0 < early.0 + early.0 / 2 && late.1 == early.1, "{readings:?}");
}

/// The pod `web` runs with the Secret `key`, and a disruption budget is not synced.
static LIVE: Shared<Served> = Shared::new(|| {
    let config = json!({"policies": [{"use": "builtin:defaults", "without": ["disruption-budgets"]}]});
    let served = Served::new(Tenant::start("preview"), config);
    let tenant = &served.tenant;
    tenant.create(&object("v1", "Secret", "key", json!({"stringData": {"key": "old"}})));
    let selector = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"a": "b"}}}});
    tenant.create(&object("policy/v1", "PodDisruptionBudget", "web", selector));
    tenant.run(&pod("web", json!({"volumes": [{"name": "key", "secret": {"secretName": "key"}}]})));
    served
});

fn after_defaults(entry: Value) -> Value {
    json!({"policies": [{"use": "builtin:defaults"}, entry]})
}

/// Runs a command against the live tenant, under `config`.
fn look(live: &Served, line: &str, config: &Value) -> (Option<i32>, Value) {
    let (Served { podferry, tenant }, file) = (live, tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_podferry"));
    command.args(line.split(' ')).args(["-ojson", "--config"]).arg(file.path()).args(tenant.flags());
    let output = command.current_dir(podferry.folder()).output().unwrap();
    let printed = serde_json::from_slice(&output.stdout);
    (output.status.code(), printed.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
}

#[test]
fn explain_shows_a_live_pods_way_by_either_of_its_names() {
    let live = LIVE.join();
    for name in ["pod/web".to_owned(), live.tenant.on_host("pod/web")] {
        let (_, explained) = look(&live, &format!("explain {name}"), &json!({}));
        assert_eq!(explained["objects"][0]["hostName"], live.tenant.copy("pod/web")["metadata"]["name"]);
    }
}

#[test]
fn diff_shows_what_would_change_with_and_without_the_old_config_hides_secrets_and_writes_nothing() {
    let live = LIVE.join();
    let jq = r#"if .kind == "Secret" then .data.key = "bmV3" elif .kind == "Pod" then .metadata.labels.team = "a" end"#;
    let new = after_defaults(rules("*", jq));
    let versions = || live.tenant.host.list("secrets,poddisruptionbudgets");
    let before = versions();
    for line in ["diff", "diff --from config.json"] {
        let (code, diff) = look(&live, line, &new);
        let brief = |one: &Value| json!([one["object"]["name"], one["effect"], one["changes"]]);
        let wanted = json!([
            ["web", "changedWhenRecreated", [{"path": "metadata.labels.team", "old": null, "new": "a"}]],
            ["key", "changed", [{"path": "data.key", "old": "(hidden)", "new": "(hidden)"}]],
            ["web", "created", []],
        ]);
        let found: BTreeSet<_> = items(&diff["objects"]).iter().map(|one| brief(one).to_string()).collect();
        assert_eq!((code, found), (Some(0), items(&wanted).iter().map(Value::to_string).collect()), "{line}");
    }
    assert_eq!(versions(), before);
}

#[test]
fn diff_fails_if_a_running_pod_would_be_refused() {
    let live = LIVE.join();
    let (code, diff) = look(&live, "diff", &after_defaults(rules("v1/Pod", "deny(\"no\")")));
    assert!(code == Some(1) && diff.to_string().contains("refusedWhenRecreated"), "{diff}");
}
