//! The config file, and the flags that describe one tenant.

mod kubelet;
mod policies;
mod reread;
mod schema;
mod settings;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use kubelet::{KubeletSettings, ServingCertificate};
pub use policies::{Match, Mode, PolicyEntry};
pub use reread::Reread;
pub use schema::schema;
pub use settings::{NodeMode, NodeSettings, Settings, Shown};

use crate::manifests;
use crate::model::Json;

/// Everything that is configured for one tenant.
#[derive(Clone, Debug)]
pub struct TenantConfig {
    pub name: String,
    pub kubeconfig: Option<PathBuf>,
    pub host_namespace: Option<String>,
    pub settings: Settings,
    /// What relative paths in the settings start from.
    pub base_dir: PathBuf,
    /// The settings as they were written, after the tenant's entry was merged in.
    document: Value,
    pub origin: Option<Arc<Origin>>,
}

/// What it takes to read a config again.
#[derive(Debug)]
pub struct Origin {
    pub file: PathBuf,
    pub text: Vec<u8>,
    overrides: Overrides,
    tenants: BTreeSet<String>,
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

/// The keys that only an entry of `tenants` has. Its other keys override the settings.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TenantEntry {
    name: String,
    kubeconfig: Option<PathBuf>,
    host_namespace: Option<String>,
    #[serde(flatten)]
    settings: Value,
}

const DEFAULT_TENANT: &str = "default";

/// The tenants to serve: those of the file, or the one that the flags name or describe. Never empty.
pub fn load(file: Option<&Path>, overrides: &Overrides) -> Result<Vec<TenantConfig>> {
    let Some(file) = file else {
        return resolve(json!({}), Path::new(""), overrides);
    };
    read(file, &std::fs::read(file).with_context(|| format!("config {}", file.display()))?, overrides)
}

fn read(file: &Path, text: &[u8], overrides: &Overrides) -> Result<Vec<TenantConfig>> {
    let tenants = parse(text).and_then(|document| resolve(document, file.parent().unwrap_or(Path::new("")), overrides));
    let mut tenants = tenants.with_context(|| format!("config {}", file.display()))?;
    let names = tenants.iter().map(|tenant| tenant.name.clone()).collect();
    let origin =
        Arc::new(Origin { file: file.to_owned(), text: text.to_vec(), overrides: overrides.clone(), tenants: names });
    tenants.iter_mut().for_each(|tenant| tenant.origin = Some(origin.clone()));
    Ok(tenants)
}

fn parse(bytes: &[u8]) -> Result<Value> {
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

/// The same for a document that is not in a file.
pub fn resolve(mut shared: Value, base_dir: &Path, overrides: &Overrides) -> Result<Vec<TenantConfig>> {
    let listed = shared.unset(&["tenants"]).filter(|tenants| !tenants.is_null());
    let entries: Vec<TenantEntry> = typed(listed.unwrap_or_else(|| json!([])), "tenants")?;
    let tenant = |entry: TenantEntry, path: &str| -> Result<TenantConfig> {
        // Merging also drops the keys that were left without a value.
        let mut settings = json!({});
        json_patch::merge(&mut settings, &shared);
        json_patch::merge(&mut settings, &entry.settings);
        Ok(TenantConfig {
            name: entry.name,
            kubeconfig: entry.kubeconfig.map(|path| base_dir.join(path)),
            host_namespace: entry.host_namespace,
            settings: typed(settings.clone(), path)?,
            base_dir: base_dir.to_owned(),
            document: settings,
            origin: None,
        })
    };

    let name = overrides.tenant_name.clone().unwrap_or_else(|| DEFAULT_TENANT.to_owned());
    let unlisted = tenant(TenantEntry { name, kubeconfig: None, host_namespace: None, settings: json!({}) }, "")?;
    let listed = entries.into_iter().enumerate().map(|(index, entry)| tenant(entry, &format!("tenants[{index}]")));
    let mut tenants = choose(listed.collect::<Result<_>>()?, unlisted, overrides)?;
    for tenant in &mut tenants {
        tenant.apply(overrides);
        tenant.validate()?;
    }
    Ok(tenants)
}

fn choose(mut listed: Vec<TenantConfig>, unlisted: TenantConfig, overrides: &Overrides) -> Result<Vec<TenantConfig>> {
    let mut names = BTreeSet::new();
    if let Some(twin) = listed.iter().find(|tenant| !names.insert(tenant.name.clone())) {
        bail!("tenants: {} is listed twice", twin.name);
    }
    let names = || names.iter().cloned().collect::<Vec<_>>().join(", ");
    match &overrides.tenant_name {
        _ if listed.is_empty() => listed.push(unlisted),
        Some(name) => {
            listed.retain(|tenant| tenant.name == *name);
            if listed.is_empty() {
                ensure!(overrides.kubeconfig.is_some(), "has no tenant {name}; it lists {}", names());
                listed.push(unlisted);
            }
        }
        None => ensure!(
            listed.len() == 1 || overrides.kubeconfig.is_none(),
            "lists several tenants ({}); say with --tenant-name whose kubeconfig that is",
            names()
        ),
    }
    Ok(listed)
}

impl TenantConfig {
    /// The entries of `policies` that are meant for this tenant, each with its place in that list.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &PolicyEntry)> {
        let entries = self.settings.policies.iter().enumerate();
        entries.filter(|(_, entry)| entry.scope.has_tenant(&self.name, &self.settings.labels))
    }

    fn apply(&mut self, overrides: &Overrides) {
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
        self.settings.validate()
    }
}

pub fn check_label(what: &str, text: &str) -> Result<()> {
    let valid = (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-');
    ensure!(valid, "{what} {text:?} must be 1 to 63 of a-z, 0-9 and inner dashes");
    Ok(())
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
            ("kind: Pod", "it must be Config"),
        ] {
            let error = tenants(text, &Overrides::default()).unwrap_err().to_string();
            assert!(error.contains(wanted), "{text}: {error}");
        }
    }
}
