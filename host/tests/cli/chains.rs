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
fn a_shadow_knows_the_names_that_earlier_policies_asked_for() {
    let mut config = rule(r#".metadata.annotations.x = ("s" | host_name("v1/Secret"))"#, json!({}));
    let mut shadow =
        rule(r#"deny("of " + (.metadata.annotations.x | in_tenant_names) + "!")"#, json!({"mode": "shadow"}));
    config["policies"].as_array_mut().unwrap().push(shadow["policies"][1].take());
    let run = explain(&config, &pod("web", json!({})), "");
    assert!(run.stdout.contains("of s!"), "{}{}", run.stdout, run.stderr);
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

/// The config below a heading of the recipes.
fn recipe_config(heading: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/how-to/recipes.md").split_once(&format!("## {heading}\n")).unwrap();
    section.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap()
}

/// Translates a pod under a recipe.
fn recipe(heading: &str, spec: Value) -> Run {
    let folder =
        Folder::new().with("config.yaml", recipe_config(heading)).with("in.json", pod("web", spec).to_string());
    folder.run("translate -f in.json --config config.yaml -o json")
}

/// Loads a recipe, and runs a case of `policy test` on its rules.
#[track_caller]
fn recipe_case(heading: &str, mut case: Value) {
    recipe(heading, json!({})).assert_says(0, &[]);
    let config: Value = serde_saphyr::from_str(recipe_config(heading)).unwrap();
    (case["name"], case["policy"]) = (json!(heading), json!("builtin:rules"));
    case["settings"] = config["policies"][1]["settings"].clone();
    let run = Folder::new().with("case.yaml", case.to_string()).run("policy test case.yaml");
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}

/// Explains an object under a recipe, with these objects on the host.
fn recipe_with_host(heading: &str, object: &Value, on_host: &[Value]) -> Run {
    let on_host: Vec<_> = on_host.iter().map(Value::to_string).collect();
    let folder = Folder::new().with("config.yaml", recipe_config(heading)).with("in.json", object.to_string());
    folder.with("host.yaml", on_host.join("\n---\n")).run("explain -f in.json --on-host host.yaml --config config.yaml")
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

#[test]
fn the_recipes_hold_on_a_pod_with_its_own_resources_or_the_sidecars_name() {
    let spec = |heading, spec| recipe(heading, spec).printed("Pod")[0]["spec"].take();
    let named = |name| json!([{"name": name, "image": "web"}]);
    let taken =
        spec("A sidecar", json!({"containers": named("log-shipper"), "initContainers": named("log-shipper-x")}));
    let names =
        [&taken["initContainers"][0], &taken["initContainers"][1], &taken["containers"][0]].map(|it| &it["name"]);
    assert_eq!(names, ["log-shipper-x-x", "log-shipper-x", "log-shipper"]);
    assert_eq!(taken["initContainers"][0]["image"], "registry.example.com/shipper:2");

    for bound in ["requests", "limits"] {
        let small = json!({"resources": {bound: {"cpu": "50m"}}});
        let defaulted = spec("Resource defaults", small.clone());
        assert_eq!(defaulted["containers"][0]["resources"], json!({"requests": {"memory": "128Mi"}}));
        assert!(spec("A sidecar", small)["initContainers"][0]["resources"].is_null());
    }
    let greedy = json!([{"name": "main", "image": "web", "resources": {"limits": {"nvidia.com/gpu": 3}}}]);
    recipe("GPU pods", json!({"resources": {"limits": {"cpu": "1"}}, "containers": greedy}))
        .assert_says(1, &["at most 2"]);
}

#[test]
fn the_budget_counts_the_tenants_other_pods_that_have_not_finished() {
    let spec = |gpus: u8| json!({"containers": [{"name": "main", "image": "web", "resources": {"limits": {"nvidia.com/gpu": gpus}}}]});
    let own = recipe("A GPU budget", spec(2)).printed("Pod").remove(0);
    let other = |name: &str, gpus, phase: &str| {
        let mut other = pod(name, spec(gpus));
        (other["metadata"]["labels"], other["status"]) = (own["metadata"]["labels"].clone(), json!({"phase": phase}));
        other
    };
    let waits = |gpus, on_host: &[Value]| {
        let run = recipe_with_host("A GPU budget", &pod("web", spec(gpus)), on_host);
        assert!(run.stdout.contains("rules"), "{}", run.stderr);
        run.stdout.contains("of 2 GPUs are in use")
    };
    assert!(waits(2, &[other("a", 1, "Running")]));
    assert!(waits(1, &[other("a", 1, "Running"), other("b", 1, "Pending")]));
    assert!(!waits(1, &[other("a", 1, "Running"), other("b", 2, "Succeeded"), other("c", 2, "Failed")]));
    assert!(!waits(2, &[pod("strangers", spec(2))]));
    let mut copy = other(own["metadata"]["name"].as_str().unwrap(), 2, "Running");
    copy["metadata"]["labels"] = json!({"policy.podferry.io/gpu-budget": "default"});
    assert!(!waits(2, &[copy]));
}

#[test]
fn the_recipes_shape_what_comes_from_the_host() {
    let node = |labels| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "labels": labels}});
    let changes = json!({r#"metadata.labels["cost.example.com/price"]"#: null});
    let labelled = node(json!({"zone": "a", "cost.example.com/price": "3"}));
    recipe_case("Hiding a node's labels", json!({"fromHost": true, "input": labelled, "expect": {"changes": changes}}));
    recipe_case("Hiding a node's labels", json!({"fromHost": true, "input": node(json!({})), "expect": {}}));

    for (reason, expect) in [("Pulled", json!({"skipped": "the host's registry"})), ("Started", json!({}))] {
        let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "reason": reason});
        let case = json!({"fromHost": true, "input": event, "counterpart": pod("web", json!({})), "expect": expect});
        recipe_case("Filtering events", case);
    }
}

#[test]
fn the_status_recipe_brings_back_a_status_in_tenant_names_and_a_secret() {
    let database = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "db"}, "spec": {}});
    let config = serde_saphyr::from_str(recipe_config("A status brought back")).unwrap();
    let name = translate(&config, &database).printed("Database")[0]["metadata"]["name"].take();
    let mut copy = database.clone();
    copy["metadata"]["name"] = name.clone();
    copy["status"] = json!({"conditions": [{"message": format!("{} is up", name.as_str().unwrap())}]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"key": "aw=="}});
    let said = recipe_with_host("A status brought back", &database, &[copy, secret]).stdout;
    assert!(said.contains("\"db is up\"") && said.contains("in the tenant: Secret default/db"), "{said}");
}

#[test]
fn debug_prints_but_never_a_secrets_values() {
    let said = translate(&rule("debug(.kind) | .spec.containers[]? |= debug", json!({})), &pod("web", json!({})));
    said.assert_says(0, &[r#"rule it, v1/Pod default/web: \"Pod\""#, r#"\"image\":\"web\""#]);

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"key": "b2xk"}});
    let mut config = rule(r#"debug("here") | debug | debug({(.data.key): 1}, "is \(.data.key)")"#, json!({}));
    config["sync"] = json!({"secrets": {"all": true}});
    let said = translate(&config, &secret);
    said.assert_says(0, &["here", "data:{key:<string>}"]);
    assert!(!said.stderr.contains("b2xk"), "{}", said.stderr);
}

#[test]
fn deep_recursion_fails_in_the_rules_name_before_the_sandbox_runs_out_of_stack() {
    for step in [
        "[f]",
        "{a: f}",
        ".a |= f",
        "try f",
        "first(f)",
        "ltrimstr(f)",
        "setpath(f; 1)",
        "reduce 1 as [$x] ?// $x (.; f)",
        r#""a" | sub("a"; f)"#,
    ] {
        let config = rule(&format!(r#"select(.kind == "Pod") | def f: {step}; f"#), json!({}));
        translate(&config, &pod("web", json!({}))).assert_says(1, &["rule it failed at 1:", "nested too deeply"]);
    }
}
