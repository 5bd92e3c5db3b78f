use std::path::Path;

use podferry_model::Selector;
use podferry_pipeline::config::{Overrides, parse, parse_replacement, resolve};
use serde_json::{Value, json};

use super::random::Random;

fn config() -> Value {
    let policies = json!([{"use": "builtin:defaults", "required": true}, {"use": "a.wasm", "settings": {"a": 1}}]);
    json!({
        "labels": {"tier": "gold"},
        "nodes": {"mode": "mirror", "selector": "pool in (a, b), !gpu"},
        "guard": {"podSecurity": "restricted", "ingressDomains": ["a.test"], "allow": {"endpointCidrs": ["10.0.0.0/8"]}},
        "sync": {"services": {"selector": "a=b"}},
        "tokens": {"renewAt": 0.5},
        "rateLimit": {"perSecond": 10},
        "kubelet": {"maxStreams": 10},
        "fleet": {"namespace": "fleet"},
        "policies": policies,
        "tenants": [{"name": "blue", "hostNamespace": "a", "policies": policies}, {"name": "red", "nodes": {"mode": "single"}}],
    })
}

/// What each tenant's translation depends on, or why the config is refused.
fn meaning(text: &[u8]) -> Result<Vec<String>, String> {
    let tenants = parse(text).and_then(|document| resolve(document, Path::new(""), &Overrides::default()));
    Ok(tenants.map_err(|error| error.to_string())?.iter().map(|tenant| tenant.translation_digest()).collect())
}

#[test]
fn a_config_of_any_shape_means_the_same_in_yaml_and_in_json() {
    let good = config();
    meaning(good.to_string().as_bytes()).unwrap();
    Random::rounds(600, |random| {
        let mut config = good.clone();
        random.distort(&mut config);
        if config.is_object() {
            let json = config.to_string();
            let yaml = serde_saphyr::to_string(&config).unwrap();
            assert_eq!(meaning(yaml.as_bytes()), meaning(json.as_bytes()), "{config}");
            drop(parse_replacement(json.as_bytes(), &good));
        }
    });
}

#[test]
fn a_damaged_config_is_read_or_refused() {
    let good = config();
    let text = serde_saphyr::to_string(&good).unwrap();
    Random::rounds(600, |random| {
        let damaged = random.damage(&text);
        drop((meaning(&damaged), parse_replacement(&damaged, &good)));
    });
}

#[test]
fn any_text_is_a_selector_or_refused() {
    Random::rounds(3000, |random| {
        let text = String::from_utf8_lossy(&random.damage("a in (b,c),d!=e")).into_owned();
        drop(Selector::try_from(text).map(|selector| selector.matches(&random.value(1))));
    });
}
