//! A whole config, and the tenants that follow from it and the flags.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use podferry_model::{Json, manifests};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FleetSettings, Overrides, TenantConfig, TenantSecret, check_label, parse, required, typed, without_nulls};

const DEFAULT_TENANT: &str = "default";
/// Each tenant has a copy of the shared settings, which aliases can make large in a small file.
const MAX_COPIED_BYTES: usize = 128 << 20;

#[derive(Debug)]
pub struct Config {
    pub origin: Option<Origin>,
    pub fleet: Option<FleetSettings>,
    pub(super) overrides: Overrides,
    base_dir: PathBuf,
    shared: Value,
    listed: Option<Vec<TenantEntry>>,
}

/// What a config was read from.
#[derive(Debug)]
pub struct Origin {
    pub file: PathBuf,
    pub text: Vec<u8>,
}

impl Origin {
    /// A pipe can be read only once. A file that is missing may come back.
    pub fn can_be_read_again(&self) -> bool {
        self.file.metadata().ok().is_none_or(|found| found.is_file())
    }
}

/// The keys that only an entry of `tenants` has. Its other keys override the settings.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TenantEntry {
    name: String,
    kubeconfig: Option<PathBuf>,
    host_namespace: Option<String>,
    #[serde(flatten)]
    settings: Value,
}

impl TenantConfig {
    /// Each tenant of a fleet would otherwise keep the whole list alive, as it was when that tenant joined. Only one
    /// that is served alone reads its file again.
    pub fn detached(mut self) -> Arc<Self> {
        if self.whole.is_fleet() {
            let Config { fleet, overrides, base_dir, .. } = &*self.whole;
            let (fleet, overrides, base_dir) = (fleet.clone(), overrides.clone(), base_dir.clone());
            self.whole = Arc::new(Config { origin: None, fleet, overrides, base_dir, shared: json!({}), listed: None });
        }
        Arc::new(self)
    }
}

impl Config {
    pub fn load(file: Option<&Path>, overrides: &Overrides) -> Result<Arc<Self>> {
        let Some(file) = file else { return Self::of(json!({}), Path::new(""), overrides, None) };
        Self::read(file, &std::fs::read(file).with_context(|| format!("config {}", file.display()))?, overrides)
    }

    /// The config as it would be if its file held `text`.
    pub fn with_text(&self, text: &[u8]) -> Result<Arc<Self>> {
        let Origin { file, text: in_use } = self.origin.as_ref().context("there is no config file")?;
        super::parse_replacement(text, &parse(in_use)?).with_context(|| format!("config {}", file.display()))?;
        Self::read(file, text, &self.overrides)
    }

    pub(super) fn read(file: &Path, text: &[u8], overrides: &Overrides) -> Result<Arc<Self>> {
        let (origin, base_dir) = (Origin { file: file.to_owned(), text: text.to_vec() }, file.parent());
        let read = |document| Self::of(document, base_dir.unwrap_or(Path::new("")), overrides, Some(origin));
        parse(text).and_then(read).with_context(|| format!("config {}", file.display()))
    }

    pub(super) fn of(
        mut shared: Value,
        base_dir: &Path,
        overrides: &Overrides,
        origin: Option<Origin>,
    ) -> Result<Arc<Self>> {
        let listed: Option<Vec<TenantEntry>> = typed(shared.unset(&["tenants"]).unwrap_or_default(), "tenants")?;
        let fleet = shared.unset(&["fleet"]).map(|fleet| without_nulls(&fleet)).unwrap_or_default();
        let fleet: Option<FleetSettings> = typed(fleet, "fleet")?;
        if let Some(namespace) = fleet.as_ref().and_then(|fleet| fleet.namespace.as_ref()) {
            check_label("fleet.namespace:", namespace)?;
        }
        let mut names = BTreeSet::new();
        if let Some(twin) = listed.iter().flatten().find(|entry| !names.insert(&entry.name)) {
            bail!("tenants: {} is listed twice", twin.name);
        }
        ensure!(
            manifests::weight(&shared).saturating_mul(names.len()) <= MAX_COPIED_BYTES,
            "tenants: the shared settings expand to too much for {} tenants",
            names.len()
        );
        let (overrides, base_dir, shared) = (overrides.clone(), base_dir.to_owned(), without_nulls(&shared));
        let config = Arc::new(Self { origin, fleet, overrides, base_dir, shared, listed });
        config.unlisted()?;
        config.listed()?;
        Ok(config)
    }

    /// Whether `run` serves a set of tenants that can change, and not the one that the flags describe.
    pub fn is_fleet(&self) -> bool {
        (self.listed.is_some() || self.fleet.is_some())
            && self.overrides.tenant_name.is_none()
            && self.overrides.kubeconfig.is_none()
    }

    /// Whether a tenant that the flags mean may be one that only a Secret describes.
    pub fn looks_in_secrets(&self) -> bool {
        let is_listed = |name: &String| self.listed.iter().flatten().any(|entry| entry.name == *name);
        self.fleet.is_some()
            && self.overrides.kubeconfig.is_none()
            && !self.overrides.tenant_name.as_ref().is_some_and(is_listed)
    }

    /// The tenants under `tenants`.
    pub fn listed(self: &Arc<Self>) -> Result<Vec<TenantConfig>> {
        let entries = self.listed.iter().flatten().enumerate();
        entries.map(|(index, entry)| self.tenant(entry, &format!("tenants[{index}]"))).collect()
    }

    /// The tenant with the shared settings alone.
    pub fn unlisted(self: &Arc<Self>) -> Result<TenantConfig> {
        let name = self.overrides.tenant_name.clone().unwrap_or_else(|| DEFAULT_TENANT.to_owned());
        self.tenant(&TenantEntry { name, kubeconfig: None, host_namespace: None, settings: json!({}) }, "")
    }

    /// The listed tenant of this name, or else one with the shared settings. Only the sole listed one needs no name.
    pub fn tenant_named(self: &Arc<Self>, name: Option<&str>) -> Result<TenantConfig> {
        let entries = self.listed.as_deref().unwrap_or_default();
        let found = entries.iter().position(|entry| name.map_or(entries.len() == 1, |name| entry.name == name));
        if let Some(index) = found {
            return self.tenant(&entries[index], &format!("tenants[{index}]"));
        }
        let listed = || entries.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>().join(", ");
        ensure!(entries.is_empty() || self.fleet.is_some(), "name one of the config's tenants: {}", listed());
        let name = name.unwrap_or(DEFAULT_TENANT).to_owned();
        self.tenant(&TenantEntry { name, kubeconfig: None, host_namespace: None, settings: json!({}) }, "")
    }

    pub fn tenant_in(self: &Arc<Self>, secret: &Arc<TenantSecret>) -> Result<TenantConfig> {
        let tenant = self.tenant(&typed(secret.entry.clone(), "tenant.yaml")?, "tenant.yaml")?;
        Ok(TenantConfig { secret: Some(secret.clone()), ..tenant })
    }

    /// Those of `known` that the flags mean, or else the one that they describe. Never empty.
    pub fn choose(self: &Arc<Self>, mut known: Vec<TenantConfig>) -> Result<Vec<TenantConfig>> {
        let names = known.iter().map(|tenant| tenant.name.as_str()).collect::<Vec<_>>().join(", ");
        let has_kubeconfig = self.overrides.kubeconfig.is_some();
        if let Some(name) = self.overrides.tenant_name.as_ref().filter(|_| !known.is_empty()) {
            known.retain(|tenant| tenant.name == *name);
            // One whose Secret has gone can still be cleaned up.
            let is_described = has_kubeconfig || self.fleet.is_some() && self.overrides.host_namespace.is_some();
            ensure!(is_described || !known.is_empty(), "the config has no tenant {name}; it lists {names}");
        }
        ensure!(
            known.len() <= 1 || !has_kubeconfig,
            "the config lists several tenants ({names}); say with --tenant-name whose kubeconfig that is"
        );
        Ok(if known.is_empty() { vec![self.unlisted()?] } else { known })
    }

    /// The same among the tenants under `tenants`.
    pub fn choose_listed(self: &Arc<Self>) -> Result<Vec<TenantConfig>> {
        self.choose(self.listed()?)
    }

    fn tenant(self: &Arc<Self>, entry: &TenantEntry, path: &str) -> Result<TenantConfig> {
        let mut document = self.shared.clone();
        json_patch::merge(&mut document, &entry.settings);
        let mut settings = typed(document.clone(), path)?;
        if let Some(own) = entry.settings.get("policies") {
            let chain = required::keep(&self.shared["policies"], own).with_context(|| format!("{path}.policies"))?;
            document.set(&["policies"], chain);
            settings = typed(document.clone(), path)?;
        }
        let mut tenant = TenantConfig {
            name: entry.name.clone(),
            kubeconfig: entry.kubeconfig.as_ref().map(|path| self.base_dir.join(path)),
            secret: None,
            host_namespace: entry.host_namespace.clone(),
            settings,
            base_dir: self.base_dir.clone(),
            document,
            whole: self.clone(),
        };
        tenant.apply_flags();
        tenant.validate()?;
        Ok(tenant)
    }
}
