//! The items of `show`.

use anyhow::{Result, anyhow, bail, ensure};
use podferry_guard::listed;
use podferry_model::{Json, Key, Kind, Selector, kind, markers};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::check_label;
use podferry_validation::check_subdomain;

/// Each has a life cycle that a read-only object would break.
static NEVER_SHOWN: [&Kind; 10] = [
    &kind::POD,
    &kind::NODE,
    &kind::NAMESPACE,
    &kind::EVENT,
    &kind::CLAIM,
    &kind::VOLUME,
    &kind::DEFINITION,
    &kind::STORAGE_CLASS,
    &kind::RUNTIME_CLASS,
    &kind::INGRESS_CLASS,
];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Shown {
    /// Such as `v1/Secret`.
    pub kind: Kind,
    /// Its name on the host. A trailing `*` matches any ending.
    name: Option<String>,
    /// Only objects with these labels.
    #[serde(default)]
    selector: Selector,
    /// Its namespace on the host; by default the tenant's.
    pub namespace: Option<String>,
    /// Where the tenant sees it, as NAMESPACE/NAME, or as NAMESPACE/* under its own name. By default it keeps its
    /// name, in `namespace` or else in `default`.
    #[serde(rename = "as")]
    target: Option<String>,
}

impl Shown {
    /// An error starts with the key at fault.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            !NEVER_SHOWN.contains(&&self.kind),
            "kind: podferry itself decides which {} objects there are",
            self.kind
        );
        ensure!(self.name.is_some() || !self.selector.is_empty(), "name: give a name or a selector; \"*\" is all");
        let start = self.name.as_deref().map(|name| name.strip_suffix('*').unwrap_or(name));
        ensure!(start.is_none_or(|start| !start.contains('*')), "name: a * can stand only at the end");
        let is_plural = |known: &&Kind| self.kind.as_str().strip_suffix('s') == Some(known.as_str());
        if let Some(meant) = kind::rows().map(|(known, _)| known).find(is_plural) {
            bail!("kind: write {meant}");
        }
        let is_global = self.kind.known_resource().is_some_and(|resource| !resource.namespaced);
        ensure!(!is_global || self.namespace.is_none(), "namespace: a {} has none", self.kind.name());
        let Some(target) = &self.target else { return Ok(()) };
        ensure!(!is_global, "as: a {} keeps its name; leave this out", self.kind.name());
        let parts = target.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains('/'));
        let (namespace, name) = parts.ok_or_else(|| anyhow!("as: write NAMESPACE/NAME"))?;
        check_label("as: the namespace", namespace)?;
        let is_one = self.only_name().is_some() && !name.contains('*');
        ensure!(is_one || name == "*", "as: several objects cannot share a name; write {namespace}/*");
        // Only RBAC's names have more than a DNS name may.
        if is_one && self.kind.group() != "rbac.authorization.k8s.io" {
            check_subdomain("as: the name", name)?;
        }
        Ok(())
    }

    /// Whether one of these names or prefixes could match an object that is shown.
    pub fn could_name(&self, patterns: &[String]) -> bool {
        let own = self.name.as_deref().unwrap_or("*");
        listed(patterns, own.trim_end_matches('*'))
            || patterns.iter().any(|it| listed(&[own], it.trim_end_matches('*')))
    }

    /// None if it may stand for several objects.
    fn only_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.ends_with('*'))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|pattern| listed(&[pattern], name))
    }

    /// Tenants choose the names and labels of their copies, and the chart's objects hold its keys. So only a whole name
    /// reaches an object that has a label of podferry's.
    pub fn selects(&self, name: &str, labels: impl FnOnce() -> Value) -> bool {
        self.has_name(name) && {
            let labels = labels();
            let is_marked = labels.fields().any(|(key, _)| markers::is_reserved(key));
            self.selector.matches(&labels) && (self.only_name().is_some() || !is_marked)
        }
    }

    /// Where the tenant sees a host object.
    pub fn target(&self, source: &Key) -> Key {
        let chosen = self.target.as_ref().and_then(|target| target.split_once('/'));
        let (namespace, name) = chosen.unwrap_or((self.namespace.as_deref().unwrap_or("default"), "*"));
        let namespace = if source.namespace.is_empty() { "" } else { namespace };
        Key::new(&self.kind, namespace, if name == "*" { &source.name } else { name })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn item(mut fields: Value) -> Shown {
        if fields["kind"].is_null() {
            fields["kind"] = json!("v1/Secret");
        }
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn an_item_that_can_never_work_is_refused_with_its_key() {
        for (fields, wanted) in [
            (json!({"kind": "v1/Pod", "name": "a"}), "kind: "),
            (json!({"kind": "v1/Secrets", "name": "a"}), "kind: write v1/Secret"),
            (json!({"name": "a", "as": "shop/Not_Valid"}), "as: the name"),
            (json!({"as": "shop/*"}), "name: give"),
            (json!({"name": "*-tls"}), "name: a *"),
            (json!({"name": "a", "as": "b"}), "as: write"),
            (json!({"name": "a", "as": "Shop/b"}), "as: the namespace"),
            (json!({"name": "a*", "as": "shop/b"}), "as: several"),
            (json!({"selector": "a", "as": "shop/b"}), "as: several"),
            (json!({"kind": kind::PRIORITY_CLASS, "name": "a", "as": "shop/b"}), "as: a PriorityClass keeps"),
        ] {
            let error = item(fields).validate().unwrap_err().to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }

    #[test]
    fn only_a_whole_name_reaches_a_tenants_copy() {
        let labels = || json!({"share": "yes", markers::TENANT: "red"});
        let selects = |fields| item(fields).selects("pull", labels);
        assert!(selects(json!({"name": "pull"})));
        assert!(!selects(json!({"name": "p*"})) && !selects(json!({"selector": "share=yes"})));
    }
}
