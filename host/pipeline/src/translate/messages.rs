//! The host's text, in the tenant's names.

use std::collections::BTreeMap;

use podferry_guard as guard;
use podferry_model::{HostKey, Json, Key, Names, kind};
use serde_json::Value;

use super::Need;

/// Far above what any object names, and few enough to search each message for.
const MAX_NAMES: usize = 2000;

/// Rewrites host text about `object` so that it names the object, and what that refers to, as the tenant does.
pub fn in_tenant_names(names: &Names, key: &Key, object: &Value, text: &str) -> String {
    HostNames::of(names, key, &names.copy(key), object).rewrite(text, &[])
}

/// The host names of one tenant object and of all that it names. A hash cannot be undone, so they are made again.
pub(super) struct HostNames {
    host_namespace: String,
    namespace: String,
    tenant_names: BTreeMap<String, String>,
}

impl HostNames {
    /// `place` is where the object's copy is.
    pub fn of(names: &Names, key: &Key, place: &HostKey, object: &Value) -> Self {
        let references = guard::references(key.kind.as_str(), object).into_iter().map(|reference| reference.name);
        let ephemeral = object["spec"]["volumes"].items().iter().filter_map(|volume| object.ephemeral_claim(volume));
        let mut named: Vec<_> = [key.name.clone()].into_iter().chain(references).chain(ephemeral).collect();
        if key.kind.known_resource().is_none() {
            let content = object.fields().filter(|(field, _)| !["metadata", "status"].contains(&field.as_str()));
            content.for_each(|(_, value)| add_words(value, &mut named));
        }
        // Host names are the same for all kinds, but for those that are shortened.
        let kinds = || names.max_lengths.keys().chain([&kind::SECRET]);
        let mut tenant_names = BTreeMap::from([(place.name().to_owned(), key.name.clone())]);
        for name in named.iter().take(MAX_NAMES) {
            let copies = kinds().map(|kind| names.copy(&Key::new(kind, &key.namespace, name)));
            tenant_names.extend(copies.map(|copy| (copy.name().to_owned(), name.clone())));
        }
        Self { host_namespace: names.host_namespace.clone(), namespace: key.namespace.clone(), tenant_names }
    }

    /// `asked` are further copies, whose names a policy has asked for.
    pub fn rewrite(&self, text: &str, asked: &[Need]) -> String {
        let Self { host_namespace, namespace, .. } = self;
        let mut text = self.with_quoted_namespaces(text, asked);
        let named = self.tenant_names.iter().map(|(host_name, name)| (host_name.as_str(), namespace, name));
        let asked = asked.iter().map(|Need { host, source }| (host.name(), &source.namespace, &source.name));
        for (host_name, namespace, name) in named.chain(asked) {
            if !text.contains(host_name) {
                continue;
            }
            let whole = text.replace(&format!("{host_namespace}/{host_name}"), &format!("{namespace}/{host_name}"));
            let mut parts = whole.split(host_name);
            text = parts.next().unwrap_or_default().to_owned();
            for rest in parts {
                text += name;
                text += &self.with_namespace(namespace, rest);
            }
        }
        text
    }

    /// For a kubelet's form, `"namespace"/"name"`.
    fn with_quoted_namespaces(&self, text: &str, asked: &[Need]) -> String {
        let quoted = format!("\"{}\"/", self.host_namespace);
        let mut parts = text.split(&quoted);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |text, rest| {
            let need = asked.iter().find(|need| rest.trim_start_matches('"').starts_with(need.host.name()));
            text + "\"" + need.map_or(&self.namespace, |need| &need.source.namespace) + "\"/" + rest
        })
    }

    /// For what follows a host name: a controller's suffix, and then perhaps the namespace, as in a DNS name.
    fn with_namespace(&self, namespace: &str, rest: &str) -> String {
        let is_of_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let after_suffix = rest.trim_start_matches(is_of_name);
        let end = after_suffix.strip_prefix(['.', '_']).and_then(|text| text.strip_prefix(&self.host_namespace));
        match end.filter(|end| !end.starts_with(is_of_name)) {
            Some(end) => [&rest[..=rest.len() - after_suffix.len()], namespace, end].concat(),
            None => rest.to_owned(),
        }
    }
}

/// Any text of a custom kind may be a name.
fn add_words(value: &Value, words: &mut Vec<String>) {
    match value {
        Value::String(text) if (1..=253).contains(&text.len()) && !text.contains(' ') => words.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| add_words(item, words)),
        Value::Object(fields) => fields.values().for_each(|field| add_words(field, words)),
        _ => {}
    }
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

    #[test]
    fn a_name_that_was_asked_for_comes_back_with_its_own_namespace() {
        let (names, key) = (Names::new("blue", "host"), Key::new(&POD, "shop", "web"));
        let source = Key::new(&kind::SERVICE, "data", "db");
        let need = Need { host: names.copy(&source), source };
        let text = format!(r#"host/{0} is "host"/"{0}" at {0}.host.svc"#, need.host.name());
        let host_names = HostNames::of(&names, &key, &names.copy(&key), &json!({}));
        assert_eq!(host_names.rewrite(&text, &[need]), r#"data/db is "data"/"db" at db.data.svc"#);
    }

    #[test]
    fn a_custom_kinds_text_loses_shortened_names_and_the_namespace_in_dns_names() {
        let kind = podferry_model::Kind::parse("example.com/v1/Database").unwrap();
        let names =
            Names { max_lengths: std::sync::Arc::new([(kind.clone(), 20)].into()), ..Names::new("blue", "host") };
        let key = Key::new(&kind, "shop", "orders");
        let [own, secret] = [&key, &Key::new(&POD, "shop", "login")].map(|key| names.copy(key).name().to_owned());
        let text = format!("{own}-rw.host:5432 {own}-r.host.svc {own}.hostile {secret} db.host");
        assert_eq!(
            in_tenant_names(&names, &key, &json!({"spec": {"users": [{"password": "login"}]}}), &text),
            "orders-rw.shop:5432 orders-r.shop.svc orders.hostile login db.host"
        );
    }
}
