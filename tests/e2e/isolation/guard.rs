//! The guard holds when a policy is wrong or missing.

use serde_json::{Value, json};

use super::attempts::{HOSTS_OWN, Neighbours, attempts, audit, labelled};
use crate::harness::*;
use crate::probe;

/// Translates every attempt and audits the copies. Returns their number, and what podferry said.
fn copies_under(policies: Value) -> (usize, String) {
    let neighbours =
        Neighbours { tenant: "red".into(), names: vec![HOSTS_OWN.into()], addresses: vec![json!("10.244.0.7")] };
    let mut attempts = attempts(&neighbours);
    attempts.push(labelled(pod("steals", json!({})), json!({"probe": "steal"})));
    let config = json!({"policies": policies, "guard": {"hostRanges": ["10.244.0.0/16"], "ingressDomains": ["*"]}});
    let (copies, said) = translate(&config, &attempts, &["--tenant-name=blue"]);
    audit(&copies, "blue", &neighbours);
    (copies.len(), said)
}

#[test]
fn the_guard_holds_against_a_thieving_policy() {
    let (_, said) =
        copies_under(json!([{"use": "builtin:defaults"}, {"use": probe::wasm(), "settings": {"greeting": ""}}]));
    assert_contains(&said, "Pod default/steals: refused by the guard: spec.imagePullSecrets[0].name");
}

#[test]
fn the_guard_holds_with_no_policy_at_all() {
    copies_under(json!([]));
}

#[test]
fn the_guard_holds_with_any_default_policy_left_out() {
    for member in bundle() {
        let (count, _) = copies_under(json!([{"use": "builtin:defaults", "without": [member]}]));
        assert!(count > 0, "without {member} nothing is copied, which proves nothing");
    }
}

/// The members of the default bundle, as the chart lists them.
fn bundle() -> Vec<String> {
    let values: Value = serde_saphyr::from_str(include_str!("../../../deploy/chart/values.yaml")).unwrap();
    values["policies"]["defaults"].as_object().unwrap().keys().cloned().collect()
}
