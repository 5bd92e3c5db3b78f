//! `match`, shadow mode, directories of policies, `explain`, and the recipes in the docs.

use std::fs;

use serde_json::{Value, json};

use crate::{Folder, Run, pod, probe, translate};

fn rule(jq: &str, mut entry: Value) -> Value {
    entry["use"] = json!("builtin:rules");
    entry["settings"] = json!({"rules": [{"name": "it", "kinds": ["*"], "jq": jq}]});
    json!({"labels": {"tier": "gold"}, "policies": [{"use": "builtin:defaults"}, entry]})
}

fn explain(config: &Value, object: &Value, flags: &str) -> Run {
    let folder = Folder::new().with("config.json", config.to_string()).with("in.json", object.to_string());
    folder.run(&format!("explain -f in.json --config config.json{flags}"))
}

#[test]
fn match_limits_a_policy() {
    let mut web = pod("web", json!({}));
    web["metadata"] = json!({"name": "web", "namespace": "shop-1", "labels": {"app": "web"}});
    let all = json!({
        "kinds": ["v1/Pod"], "namespaces": ["shop-*"], "labels": "app=web", "tenants": ["default"], "tenantLabels": "tier=gold",
    });
    translate(&rule("deny(\"hit\")", json!({"match": all})), &web).assert_says(1, &["rule it: hit"]);
    for miss in [
        json!({"kinds": ["v1/Service"]}),
        json!({"namespaces": ["shop"]}),
        json!({"labels": "app!=web"}),
        json!({"tenants": ["red"]}),
        json!({"tenantLabels": "tier=tin"}),
    ] {
        translate(&rule("deny(\"hit\")", json!({"match": miss})), &web).assert_says(0, &[]);
    }
}

#[test]
fn match_makes_rules_sync_a_custom_kind() {
    let kettle =
        json!({"apiVersion": "a.example/v1", "kind": "Kettle", "metadata": {"name": "k"}, "spec": {"tea": "s"}});
    let config = rule(".spec.tea |= host_name(\"v1/Secret\")", json!({"match": {"kinds": ["a.example/v1/Kettle"]}}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let run = translate(&config, &json!({"apiVersion": "v1", "kind": "List", "items": [kettle, secret]}));
    assert_eq!(run.printed("Kettle")[0]["spec"]["tea"], run.printed("Secret")[0]["metadata"]["name"]);
}

#[test]
fn a_shadow_is_reported_and_has_no_effect() {
    let web = pod("web", json!({}));
    let plain = translate(&json!({}), &web).stdout;
    for (jq, report) in
        [(".spec.x = 1 | warn(\"loud\")", "would change spec.x"), ("deny(\"no\")", "would stop it: refused")]
    {
        let run = translate(&rule(jq, json!({"mode": "shadow"})), &web);
        run.assert_says(0, &["shadow policy rules", report]);
        assert!(run.stdout == plain && !run.stderr.contains("loud"), "{}", run.stderr);
    }
}

#[test]
fn a_bad_entry_is_refused_at_load_with_its_path() {
    let only = |entry: Value| json!({"policies": [entry]});
    for (config, message) in [
        (rule(".spec |", json!({})), "policies[1] (builtin:rules): settings: rules[0].jq: expected"),
        (rule("nonsense", json!({})), "rules[0].jq: there is no filter nonsense"),
        (rule(".", json!({"match": {"kinds": ["Pod"]}})), "policies[1].match.kinds[0]"),
        (rule(".", json!({"publicKey": "cosign.pub"})), "only an oci:// policy has a signature"),
        (only(json!({"use": "configmap://a/b.wasm"})), "reads no cluster"),
        (only(json!({"use": "."})), "holds no .wasm file"),
        (only(json!({"use": "/dev/zero"})), "is larger than 64 MiB"),
    ] {
        translate(&config, &pod("web", json!({}))).assert_says(2, &[message]);
    }
}

#[test]
fn a_directory_is_a_bundle_in_the_order_of_its_names() {
    let settings = json!({"a": {"greeting": "first"}, "b": {"greeting": "second"}});
    let config =
        json!({"policies": [{"use": "builtin:defaults"}, {"use": ".", "settings": settings, "without": ["c"]}]});
    let wasm = fs::read(probe::wasm()).unwrap();
    let folder = Folder::new().with("b.wasm", &wasm).with("a.wasm", &wasm).with("c.wasm", "broken");
    let folder = folder.with("config.json", config.to_string()).with("in.json", pod("web", json!({})).to_string());
    let env = folder.run("translate -f in.json --config config.json -o json").printed("Pod")[0]["spec"]["containers"]
        [0]["env"]
        .clone();
    assert_eq!([&env[8]["value"], &env[9]["value"]], ["first", "second"]);
}

#[test]
fn explain_names_the_writer_of_each_field_what_it_read_and_the_guards_verdict() {
    let config = rule(".spec.containers[0].image = $namespace.metadata.name | .spec.hostPID = true", json!({}));
    let run = explain(&config, &pod("web", json!({})), " -o json");
    assert_eq!(run.code, Some(1), "{}", run.stderr);
    let object = &serde_json::from_str::<Value>(&run.stdout).unwrap()["objects"][0];
    let step = object["steps"].as_array().unwrap().last().unwrap();
    assert_eq!([&step["policy"], &step["reads"][0]["kind"], &object["guard"]], ["rules", "v1/Namespace", "refused"]);
    assert_eq!(step["changes"][0], json!({"path": "spec.containers[main].image", "old": "web", "new": "default"}));
    assert!(step["microseconds"].is_u64());

    let text = explain(&config, &pod("web", json!({})), "").stdout;
    assert!(text.contains(r#"~ spec.containers[main].image: "web" -> "default""#) && !text.contains('\x1b'), "{text}");
    let folder = Folder::new().with("in.json", pod("web", json!({})).to_string());
    let coloured = folder.command("explain -f in.json").env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output();
    assert!(coloured.unwrap().stdout.contains(&0x1b));
}

#[test]
fn explain_hides_a_secrets_values() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"key": "b2xk"}});
    for flags in ["", " -o json"] {
        let said =
            explain(&rule(".metadata.annotations.copy = .data.key | .data.key = \"bmV3\"", json!({})), &secret, flags)
                .stdout;
        assert!(said.contains("data.key") && !said.contains("b2xk") && !said.contains("bmV3"), "{said}");
    }
}

/// Translates a pod under the config below a heading of the recipes.
fn recipe(heading: &str, spec: Value) -> Run {
    let (_, section) = include_str!("../../../docs/recipes.md").split_once(&format!("## {heading}\n")).unwrap();
    let config = section.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    let folder = Folder::new().with("config.yaml", config).with("in.json", pod("web", spec).to_string());
    folder.run("translate -f in.json --config config.yaml -o json")
}

#[test]
fn the_recipes_do_what_they_say() {
    let copy = |heading, spec| recipe(heading, spec).printed("Pod").remove(0);
    let one =
        |image: &str, resources| json!({"containers": [{"name": "main", "image": image, "resources": resources}]});

    let sidecar = &copy("A sidecar", json!({}))["spec"]["initContainers"][0];
    assert_eq!([&sidecar["name"], &sidecar["restartPolicy"]], ["log-shipper", "Always"]);

    let requests = |resources| {
        copy("Resource defaults", one("web", resources))["spec"]["containers"][0]["resources"]["requests"].clone()
    };
    assert_eq!(requests(json!({"requests": {"cpu": "2"}})), json!({"cpu": "2", "memory": "128Mi"}));
    assert_eq!(copy("Resource defaults", json!({}))["spec"]["containers"][0]["resources"]["requests"]["cpu"], "100m");
    assert_eq!(requests(json!({"limits": {"memory": "64Mi"}})), json!({"cpu": "100m"}));

    recipe("An image allow-list", one("registry.example.com/web", json!({}))).assert_says(0, &[]);
    recipe("An image allow-list", one("registry.example.com.evil/web", json!({}))).assert_says(1, &["is not from"]);

    assert_eq!(copy("Cost labels", json!({}))["metadata"]["labels"]["cost.example.com/team"], "payments");

    let gpus = |count: u8| one("web", json!({"limits": {"nvidia.com/gpu": count}}));
    let spec = &copy("GPU pods", gpus(2))["spec"];
    assert_eq!([&spec["runtimeClassName"], &spec["tolerations"][0]["key"]], ["nvidia", "nvidia.com/gpu"]);
    assert!(copy("GPU pods", gpus(0))["spec"]["runtimeClassName"].is_null());
    recipe("GPU pods", gpus(3)).assert_says(1, &["at most 2"]);
    recipe("GPU pods", json!({"runtimeClassName": "nvidia"})).assert_says(1, &["refused by the guard"]);
}
