//! The host's messages, in the tenant's names.

use podferry_guard as guard;
use podferry_model::{Json, Key, Names};
use serde_json::Value;

/// Rewrites host text about `object` so that it names the object, and what that refers to, as the tenant does.
pub fn in_tenant_names(names: &Names, key: &Key, object: &Value, text: &str) -> String {
    let host_namespace = &names.host_namespace;
    let copy = names.copy(key).name().to_owned();
    let Key { namespace, name, .. } = key;
    let mut text = text
        .replace(&format!("{copy}_{host_namespace}"), &format!("{name}_{namespace}"))
        .replace(&format!("\"{host_namespace}\"/"), &format!("\"{namespace}\"/"));

    let referenced = guard::references(key.kind.as_str(), object).into_iter().map(|reference| reference.name);
    let volumes = object["spec"]["volumes"].items().iter().filter(|volume| volume["ephemeral"].is_object());
    let ephemeral_claims = volumes.map(|volume| format!("{name}-{}", volume["name"].text()));
    for name in referenced.chain(ephemeral_claims).chain([name.clone()]) {
        let copy = names.copy(&Key::new(&key.kind, namespace, &name)).name().to_owned();
        text = text.replace(&format!("{host_namespace}/{copy}"), &format!("{namespace}/{name}"));
        text = text.replace(&copy, &name);
    }
    text
}

#[cfg(test)]
mod tests {
    use podferry_model::kind::POD;
    use serde_json::json;

    use super::*;

    #[test]
    fn host_text_is_told_in_tenant_names() {
        let names = Names::new("blue", "host");
        let pod = json!({"spec": {"volumes": [{"name": "v", "secret": {"secretName": "db"}}]}});
        let [web, db] = ["web", "db"].map(|name| names.copy(&Key::new(&POD, "shop", name)).name().to_owned());
        let text = format!("host/{web}: secret \"{db}\" not found on this host for {web}_host(1)");
        assert_eq!(
            in_tenant_names(&names, &Key::new(&POD, "shop", "web"), &pod, &text),
            "shop/web: secret \"db\" not found on this host for web_shop(1)"
        );
    }
}
