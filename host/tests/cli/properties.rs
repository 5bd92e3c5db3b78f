//! What holds for any object, tried on seeded random ones, and the limits of what podferry takes.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{pod, translate};

/// JSON that no version of Kubernetes knows, with text that a careless translation would trip over.
fn unknown(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(random.i64(..)),
        1 => json!(random.bool()),
        2 => json!(["", "$(HOME)", "a\"b\\c\n", "名前", "\u{0}", "007", "null"][random.usize(..7)]),
        3 => json!(f64::from(random.i32(..)) / 8.0),
        4 => (0..random.u8(..3)).map(|_| unknown(random, depth - 1)).collect(),
        _ => (0..random.u8(..3)).map(|index| (format!("field{index}"), unknown(random, depth - 1))).collect(),
    }
}

fn random_pod(random: &mut Rng, index: usize) -> Value {
    let sources = [
        json!({"fieldRef": {"fieldPath": "metadata.name"}}),
        json!({"fieldRef": {"fieldPath": "status.podIP"}}),
        json!({"secretKeyRef": {"name": "s", "key": "k", "optional": true}}),
    ];
    let env: Vec<_> = (0..random.u8(..4))
        .map(|n| json!({"name": format!("V{n}"), "valueFrom": sources[random.usize(..3)]}))
        .collect();
    let volume = json!({"name": "v", "configMap": {"name": "c", "optional": true, "future": unknown(random, 2)}});
    let main = json!({"name": "main", "image": "web", "env": env, "future": unknown(random, 3)});
    let subdomain = random.bool().then_some("peers");
    let mut pod = pod(&format!("p{index}"), json!({"containers": [main], "volumes": [volume], "subdomain": subdomain}));
    pod["spec"]["future"] = unknown(random, 3);
    pod["future"] = unknown(random, 1);
    pod
}

#[test]
fn a_translation_is_the_same_each_time_and_keeps_what_it_does_not_know() {
    let mut random = Rng::with_seed(1);
    let pods: Vec<_> = (0..200).map(|index| random_pod(&mut random, index)).collect();
    let input = json!({"apiVersion": "v1", "kind": "List", "items": pods});
    let [first, second] = [(); 2].map(|()| translate(&json!({}), &input));
    assert_eq!(first.stdout, second.stdout);

    let copies = first.printed("Pod");
    assert_eq!(copies.len(), pods.len());
    for (pod, copy) in pods.iter().zip(&copies) {
        for place in ["/future", "/spec/future", "/spec/containers/0/future", "/spec/volumes/0/configMap/future"] {
            assert_eq!(copy.pointer(place), pod.pointer(place), "{place} of {pod}");
        }
    }
}

#[test]
fn an_object_beyond_the_limits_is_refused_with_the_limit() {
    let secrets: Vec<_> = (0..2001).map(|index| json!({"name": format!("s{index}")})).collect();
    translate(&json!({}), &pod("many", json!({"imagePullSecrets": secrets})))
        .assert_says(1, &["more than 2000 others"]);
    translate(&json!({}), &pod("large", json!({"future": "x".repeat(4 << 20)}))).assert_says(1, &["larger than 3 MiB"]);
    let deep = (0..101).fold(json!(1), |inner, _| json!([inner]));
    translate(&json!({}), &pod("deep", json!({"future": deep}))).assert_says(1, &["nested more than 100 deep"]);
}
