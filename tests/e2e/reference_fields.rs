//! Walks the API server's own schema, so that a new Kubernetes cannot add a way to name a host object unseen.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::*;

const FOREIGN: &str = "hosts-own";
/// Lines of `Kind path # why`, where `*` stands for any text.
const HARMLESS: &str = include_str!("harmless-fields.txt");

/// For each synced kind: its schema's document and name, and an object that is copied as it is.
fn kinds() -> Vec<(&'static str, &'static str, Value)> {
    let networking = "networking.k8s.io/v1";
    let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "manual"}}, "addressType": "IPv4"});
    let budget = json!({"spec": {"minAvailable": 1}});
    vec![
        ("api/v1", "core.v1.Pod", pod("", json!({}))),
        ("api/v1", "core.v1.ConfigMap", object("v1", "ConfigMap", "", json!({}))),
        ("api/v1", "core.v1.Secret", object("v1", "Secret", "", json!({}))),
        ("api/v1", "core.v1.Service", object("v1", "Service", "", json!({"spec": {}}))),
        ("api/v1", "core.v1.PersistentVolumeClaim", object("v1", "PersistentVolumeClaim", "", json!({"spec": {}}))),
        (
            "apis/discovery.k8s.io/v1",
            "discovery.v1.EndpointSlice",
            object("discovery.k8s.io/v1", "EndpointSlice", "", slice),
        ),
        ("apis/networking.k8s.io/v1", "networking.v1.Ingress", object(networking, "Ingress", "", json!({"spec": {}}))),
        (
            "apis/networking.k8s.io/v1",
            "networking.v1.NetworkPolicy",
            object(networking, "NetworkPolicy", "", json!({"spec": {"podSelector": {}}})),
        ),
        ("apis/policy/v1", "policy.v1.PodDisruptionBudget", object("policy/v1", "PodDisruptionBudget", "", budget)),
        (
            "apis/scheduling.k8s.io/v1",
            "scheduling.v1.PriorityClass",
            object("scheduling.k8s.io/v1", "PriorityClass", "", json!({"value": 0})),
        ),
    ]
}

fn looks_like_a_reference(field: &str) -> bool {
    let field = field.to_lowercase();
    ["name", "secret", "claim", "class", "account", "handle", "volume", "driver", "ref"]
        .iter()
        .any(|word| field.contains(word))
}

/// Each suspect field below a schema, as its path and a value that names or selects something foreign.
fn suspects(schemas: &Value, schema: &Value, path: &str, found: &mut Vec<(String, Value)>) {
    let field = path.rsplit('.').next().unwrap().trim_end_matches("[]");
    if let Some(name) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        let name = name.rsplit('/').next().unwrap();
        if name.ends_with(".LabelSelector") {
            return found.push((path.to_owned(), json!({"matchLabels": {"app": FOREIGN}})));
        }
        return suspects(schemas, &schemas[name], path, found);
    }
    match text(&schema["type"]) {
        "string" if looks_like_a_reference(field) => found.push((path.to_owned(), json!(FOREIGN))),
        "array" => suspects(schemas, &schema["items"], &format!("{path}[]"), found),
        "object" if field.to_lowercase().ends_with("selector") && exists(&schema["additionalProperties"]) => {
            found.push((path.to_owned(), json!({"app": FOREIGN})));
        }
        _ => {
            // podferry writes an object's metadata itself, and never sends its status.
            let is_sent = |name: &str| !path.is_empty() || !["metadata", "status"].contains(&name);
            for (name, inner) in
                schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| is_sent(name))
            {
                suspects(schemas, inner, format!("{path}.{name}").trim_start_matches('.'), found);
            }
        }
    }
}

fn put(object: &mut Value, path: &str, value: &Value) {
    let place = path.split('.').fold(object, |place, step| match step.strip_suffix("[]") {
        Some(list) if exists(&place[list]) => &mut place[list][0],
        Some(list) => {
            place[list] = json!([null]);
            &mut place[list][0]
        }
        None => &mut place[step],
    });
    *place = value.clone();
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, rest)) => {
            text.strip_prefix(start).is_some_and(|text| (0..=text.len()).any(|cut| matches(rest, &text[cut..])))
        }
    }
}

static PASSED: LazyLock<Vec<String>> = LazyLock::new(fields_that_pass);

/// The suspect fields that reach the host as written, as `Kind path`.
fn fields_that_pass() -> Vec<String> {
    let host = Cluster::host("default");
    let mut cases = Vec::new();
    let mut inputs = vec![object("v1", "Service", "manual", json!({"spec": {}}))];
    for (document, name, base) in kinds() {
        let document: Value =
            serde_json::from_str(&host.kubectl(&["get", "--raw", &format!("/openapi/v3/{document}")])).unwrap();
        let (schemas, mut found) = (&document["components"]["schemas"], Vec::new());
        assert!(exists(&schemas[format!("io.k8s.api.{name}")]), "the API server has no schema {name}");
        suspects(schemas, &schemas[format!("io.k8s.api.{name}")], "", &mut found);
        // The control: a field that is no reference must get through, or a refusal below would prove nothing.
        found.push(("control".to_owned(), json!(FOREIGN)));
        for (path, value) in found {
            let mut input = merged(base.clone(), json!({"metadata": {"name": format!("case-{}", cases.len())}}));
            put(&mut input, &path, &value);
            cases.push((format!("{} {path}", text(&base["kind"])), value));
            inputs.push(input);
        }
    }
    assert!(cases.len() > 150, "the walk found only {} fields", cases.len());

    let sync = json!({"configMaps": {"all": true}, "secrets": {"all": true}});
    let (copies, _) = translate(&json!({"guard": {"ingressDomains": ["*"]}, "sync": sync}), &inputs, &[]);
    let passes = |index: usize, value: &Value| {
        let is_copy = |copy: &&Value| copy["metadata"]["annotations"]["podferry.io/name"] == format!("case-{index}");
        copies.iter().filter(is_copy).any(|copy| holds(copy, value))
    };
    let passed: Vec<String> = cases
        .iter()
        .enumerate()
        .filter(|(index, (_, value))| passes(*index, value))
        .map(|(_, (field, _))| field.clone())
        .collect();
    assert_eq!(passed.iter().filter(|field| field.ends_with(" control")).count(), kinds().len());
    passed
}

fn harmless() -> impl Iterator<Item = &'static str> {
    HARMLESS.lines().map(|line| line.split('#').next().unwrap().trim()).filter(|line| !line.is_empty())
}

#[test]
fn every_field_that_looks_like_a_reference_is_translated_refused_or_listed_as_harmless() {
    let open: Vec<_> = PASSED.iter().filter(|field| !harmless().any(|pattern| matches(pattern, field))).collect();
    assert!(open.is_empty(), "these reach the host as written; translate them, or list them as harmless: {open:#?}");
}

#[test]
fn no_field_is_listed_as_harmless_to_no_purpose() {
    let unused: Vec<_> = harmless().filter(|pattern| !PASSED.iter().any(|field| matches(pattern, field))).collect();
    assert!(unused.is_empty(), "these are listed as harmless to no purpose: {unused:#?}");
}
