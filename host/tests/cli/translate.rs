//! What `podferry translate` makes of manifests with the default chain.

use std::fs::File;

use serde_json::{Value, json};

use crate::{Folder, pod, translate};

const APP: &str = include_str!("../../../tests/demo/app.yaml");

fn copy_of(object: &Value) -> Value {
    let run = translate(&json!({}), object);
    run.assert_says(0, &[]);
    run.printed("Pod").remove(0)
}

#[test]
fn a_workload_gives_one_pod_and_the_copies_that_it_names() {
    let run =
        Folder::new().with("app.yaml", APP).run("translate -f app.yaml --tenant-name blue --host-namespace ns -o json");
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    let [pod] = &run.printed("Pod")[..] else { panic!("{}", run.stdout) };
    assert_eq!([&pod["metadata"]["namespace"], &pod["metadata"]["labels"]["podferry.io/tenant"]], ["ns", "blue"]);

    let env = pod["spec"]["containers"][0]["env"].as_array().unwrap();
    let greeting = env.iter().find(|variable| variable["name"] == "GREETING").unwrap();
    let name = &greeting["valueFrom"]["configMapKeyRef"]["name"];
    let copy = run.printed("ConfigMap").into_iter().find(|copy| copy["metadata"]["name"] == *name).unwrap();
    assert_eq!(copy["metadata"]["annotations"]["podferry.io/name"], "hello");
}

#[test]
fn every_spelling_of_the_same_input_gives_the_same_bytes() {
    let utf16 = format!("\u{feff}{APP}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let folder = Folder::new()
        .with("plain", APP)
        .with("windows", format!("\u{feff}{}", APP.replace('\n', "\r\n")))
        .with("powershell", utf16)
        .with("padded", format!("---\n# nothing\n---\n{APP}---\n"))
        .with("app.yml", APP);
    let plain = folder.run("translate -f plain").stdout;
    assert!(plain.contains("kind: Pod"), "{plain}");
    for input in ["plain", "windows", "powershell", "padded", "."] {
        assert_eq!(folder.run(&format!("translate -f {input}")).stdout, plain, "{input}");
    }
    let piped = folder.command("translate -f -").stdin(File::open(folder.0.path().join("plain")).unwrap()).output();
    assert_eq!(piped.unwrap().stdout, plain.as_bytes());
}

#[test]
fn the_pods_of_a_list_stay_apart_even_without_names() {
    let mut nameless = pod("", json!({}));
    nameless["metadata"] = json!({"generateName": "web-"});
    let pods = translate(&json!({}), &json!({"apiVersion": "v1", "kind": "List", "items": [nameless, nameless]}));
    let [one, other] = &pods.printed("Pod")[..] else { panic!("{}", pods.stdout) };
    assert_ne!(one["metadata"]["name"], other["metadata"]["name"]);
    assert_eq!(one["metadata"]["labels"]["podferry.io/namespace"], "default");
}

#[test]
fn unknown_fields_survive() {
    let main = json!({"name": "main", "image": "web", "newer": [1.5, null]});
    let copy = copy_of(&pod("web", json!({"newest": {"a": "b"}, "containers": [main]})));
    assert_eq!(copy["spec"]["newest"], json!({"a": "b"}));
    assert_eq!(copy["spec"]["containers"][0]["newer"], main["newer"]);
}

#[test]
fn what_belongs_to_the_tenants_cluster_stays_there_and_markers_cannot_be_forged() {
    let mut web = pod("web", json!({}));
    web["status"] = json!({"phase": "Running"});
    web["metadata"] = json!({
        "name": "web", "generateName": "w", "uid": "real", "resourceVersion": "7", "finalizers": ["a/b"],
        "ownerReferences": [{"name": "set"}], "managedFields": [{}], "deletionGracePeriodSeconds": 3,
        "labels": {"podferry.io/tenant": "forged"}, "annotations": {"podferry.io/uid": "forged"},
    });
    let copy = copy_of(&web);
    let fields: Vec<_> = copy["metadata"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["annotations", "labels", "name", "namespace"]);
    assert_eq!(copy["metadata"]["annotations"]["podferry.io/uid"], "real");
    assert!(copy["status"].is_null() && !copy.to_string().contains("forged"), "{copy}");
}

#[test]
fn a_reference_that_the_input_lacks_is_a_warning() {
    let web = pod("web", json!({"volumes": [{"name": "a", "secret": {"secretName": "elsewhere"}}]}));
    translate(&json!({}), &web).assert_says(0, &["elsewhere", "which the input lacks"]);
}

#[test]
fn a_refusal_names_the_file_the_field_and_the_remedy() {
    let web = pod("web", json!({"runtimeClassName": "nvidia"}));
    translate(&json!({}), &web).assert_says(1, &["in.json:1", "spec.runtimeClassName", "guard.allow.runtimeClasses"]);
    translate(&json!({"guard": {"allow": {"runtimeClasses": ["nvidia"]}}}), &web).assert_says(0, &[]);
}

#[test]
fn tolerations_that_the_guard_would_refuse_are_dropped_unless_allowed() {
    let keys = ["", "node-role.kubernetes.io/control-plane", "dedicated", "node.kubernetes.io/not-ready"];
    let tolerations = keys.map(|key| json!({"key": key, "operator": "Exists"}));
    let web = pod("web", json!({"tolerations": tolerations}));

    let run = translate(&json!({}), &web);
    run.assert_says(0, &["spec.tolerations", "dedicated", "guard.allow.tolerations"]);
    assert_eq!(run.printed("Pod")[0]["spec"]["tolerations"], json!(tolerations[3..]));

    let run = translate(&json!({"guard": {"allow": {"tolerations": ["node-role.*", "dedicated"]}}}), &web);
    assert_eq!(run.printed("Pod")[0]["spec"]["tolerations"], json!(tolerations[1..]));
}
