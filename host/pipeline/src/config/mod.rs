//! The config file, and the flags that describe one tenant.

mod document;
mod fleet;
mod kubelet;
mod policies;
mod replacement;
mod required;
mod reread;
mod schema;
mod settings;
mod show;
mod sync;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use document::Config;
pub use fleet::{FleetSettings, TenantSecret};
pub use kubelet::{AddressType, KubeletSettings, ServingCertificate};
pub use podferry_validation::check_label;
pub use policies::{Match, Mode, PolicyEntry};
pub use replacement::parse_replacement;
pub use reread::Reread;
pub use schema::schema;
pub use settings::{NodeMode, NodeSettings, RateLimit, Settings};
pub use show::Shown;

use podferry_model::{Json, manifests};

/// Everything that is configured for one tenant.
#[derive(Clone, Debug)]
pub struct TenantConfig {
    pub name: String,
    pub kubeconfig: Option<PathBuf>,
    /// For a tenant of a fleet that the file does not list.
    pub secret: Option<Arc<TenantSecret>>,
    pub host_namespace: Option<String>,
    pub settings: Settings,
    /// What relative paths in the settings start from.
    pub base_dir: PathBuf,
    /// The settings as they were written, after the tenant's entry was merged in.
    document: Value,
    pub whole: Arc<Config>,
}

/// What the command line says. It wins over the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub tenant_name: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub host_namespace: Option<String>,
    pub node_mode: Option<NodeMode>,
    pub helper_image: Option<String>,
}

pub fn parse(bytes: &[u8]) -> Result<Value> {
    let mut documents = manifests::parse_plain(bytes).map_err(anyhow::Error::msg)?;
    ensure!(documents.len() <= 1, "holds {} documents; a config is one", documents.len());
    let mut document = documents.pop().unwrap_or_else(|| json!({}));
    ensure!(document.is_object(), "must be a map of settings");
    for (key, wanted) in [("apiVersion", "podferry.io/v1"), ("kind", "Config")] {
        if let Some(found) = document.unset(&[key]) {
            ensure!(found == wanted, "{key} is {found}; it must be {wanted}");
        }
    }
    Ok(document)
}

/// The tenant that a document describes, which is in no file.
pub fn resolve(document: Value, base_dir: &Path, overrides: &Overrides) -> Result<Vec<TenantConfig>> {
    Config::of(document, base_dir, overrides, None)?.choose_listed()
}

impl TenantConfig {
    /// The entries of `policies` that are meant for this tenant, each with its place in that list.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &PolicyEntry)> {
        let entries = self.settings.policies.iter().enumerate();
        entries.filter(|(_, entry)| entry.scope.has_tenant(&self.name, &self.settings.labels))
    }

    fn apply_flags(&mut self) {
        let overrides = &self.whole.overrides;
        self.kubeconfig = overrides.kubeconfig.clone().or(self.kubeconfig.take());
        self.host_namespace = overrides.host_namespace.clone().or(self.host_namespace.take());
        self.settings.nodes.mode = overrides.node_mode.unwrap_or(self.settings.nodes.mode);
        if let Some(image) = &overrides.helper_image {
            self.settings.helper_image.clone_from(image);
        }
    }

    fn validate(&self) -> Result<()> {
        check_label("the tenant name", &self.name)?;
        if let Some(namespace) = &self.host_namespace {
            check_label("the host namespace", namespace)?;
        }
        let mut names = BTreeSet::new();
        for (index, name) in self.entries().filter_map(|(index, entry)| Some((index, entry.name.as_ref()?))) {
            check_label(&format!("policies[{index}].name:"), name)?;
            ensure!(names.insert(name), "policies[{index}].name: an earlier entry is named {name} too");
        }
        self.settings.validate()
    }
}

/// A key that was left without a value means the default, and must not erase one.
pub fn without_nulls(document: &Value) -> Value {
    let mut kept = json!({});
    json_patch::merge(&mut kept, document);
    kept
}

/// Deserialises, with the path of the key at fault at the start of an error.
pub fn typed<T: DeserializeOwned>(value: Value, parent: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{parent}.{}", error.path()).replace(".[", "[");
        anyhow!("{}: {}", path.trim_matches('.'), error.inner())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tenants(text: &str, overrides: &Overrides) -> Result<Vec<TenantConfig>> {
        resolve(parse(text.as_bytes())?, Path::new("/etc/podferry"), overrides)
    }

    const TWO: &str = "
        nodes: {mode: mirror, selector: pool=tenants}
        tenants:
          - {name: blue, kubeconfig: blue.yaml, hostNamespace: a}
          - {name: red, kubeconfig: /red.yaml, hostNamespace: b, nodes: {mode: single}}";

    #[test]
    fn an_entry_overrides_single_keys_and_paths_start_at_the_file() {
        let [blue, red] = &tenants(TWO, &Overrides::default()).unwrap()[..] else { panic!("two tenants") };
        assert_eq!((blue.settings.nodes.mode, red.settings.nodes.mode), (NodeMode::Mirror, NodeMode::Single));
        assert_eq!(red.settings.nodes.selector, blue.settings.nodes.selector);
        assert_eq!(blue.kubeconfig.as_deref(), Some(Path::new("/etc/podferry/blue.yaml")));
        assert_eq!(red.kubeconfig.as_deref(), Some(Path::new("/red.yaml")));
    }

    #[test]
    fn a_fleets_tenant_lets_go_of_the_list_and_one_that_is_served_alone_does_not() {
        for (tenant_name, is_kept) in [(None, false), (Some("red".to_owned()), true)] {
            let tenant = tenants(TWO, &Overrides { tenant_name, ..<_>::default() }).unwrap().swap_remove(0);
            let list = Arc::downgrade(&tenant.whole);
            let _tenant = tenant.detached();
            assert_eq!(list.upgrade().is_some(), is_kept);
        }
    }

    #[test]
    fn flags_pick_a_tenant_and_win_over_the_file() {
        let flags = Overrides { tenant_name: Some("red".into()), host_namespace: Some("c".into()), ..<_>::default() };
        let [red] = &tenants(TWO, &flags).unwrap()[..] else { panic!("one tenant") };
        assert_eq!((red.name.as_str(), red.host_namespace.as_deref()), ("red", Some("c")));
    }

    #[test]
    fn an_empty_file_and_keys_without_values_mean_the_defaults() {
        for text in ["", "# nothing\n", "---\nguard:\ntenants:\npolicies:\n"] {
            assert_eq!(tenants(text, &Overrides::default()).unwrap()[0].settings.policies.len(), 1, "{text:?}");
        }
    }

    #[test]
    fn an_error_names_the_key_at_fault() {
        for (text, wanted) in [
            ("polices: []", "polices: unknown field `polices`"),
            ("nodes: {mode: many}", "nodes.mode: unknown variant `many`"),
            ("nodes: {selector: 'a b'}", "nodes.selector: \"a b\" is not a label requirement"),
            ("tenants: [{name: a, gaurd: {}}]", "tenants[0].gaurd: unknown field"),
            ("tenants: [{kubeconfig: a}]", "tenants[0]: missing field `name`"),
            ("tenants: [{name: a}, {name: a}]", "a is listed twice"),
            ("tenants: [{name: Blue}]", "the tenant name \"Blue\""),
            ("tokens: {renewAt: 80}", "tokens.renewAt"),
            ("rateLimit: {perSecond: 0}", "rateLimit.perSecond"),
            ("fleet: {selector: {a: b}}", "fleet.selector"),
            ("tenants: [{name: a, fleet: {}}]", "tenants[0].fleet: unknown field"),
            ("policies: [{use: a, name: Team A}]", "policies[0].name: \"Team A\" must be"),
            ("policies: [{use: a, name: x}, {use: b, name: x}]", "policies[1].name: an earlier entry"),
            ("kind: Pod", "it must be Config"),
        ] {
            let error = tenants(text, &Overrides::default()).unwrap_err().to_string();
            assert!(error.contains(wanted), "{text}: {error}");
        }
    }

    #[test]
    fn aliases_in_the_shared_settings_are_not_multiplied_by_the_tenants() {
        let settings = format!("{{a: &a {}, b: [{}]}}", "x".repeat(10_000), "*a,".repeat(200));
        let with = |count| {
            let listed: String = (0..count).map(|index| format!("{{name: t{index}}},")).collect();
            let text = format!("policies: [{{use: a.wasm, settings: {settings}}}]\ntenants: [{listed}]");
            tenants(&text, &Overrides::default()).map(|all| all.len()).map_err(|error| error.to_string())
        };
        assert_eq!(with(2), Ok(2));
        assert_eq!(with(100).unwrap_err(), "tenants: the shared settings expand to too much for 100 tenants");
    }
}
