//! Which tenants there are: those that the config file lists, and those of the labelled Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use podferry_engine::client::{self, Cache, CacheState, Cluster, Entry, Scope};
use podferry_engine::health::{Problem, STALE_AFTER};
use podferry_engine::panic;
use podferry_model::{Json, Side, kind, markers};
use podferry_pipeline::config::{Config, FleetSettings, TenantConfig, TenantSecret};
use tokio::sync::watch;

use crate::modes::reload::REJECTED;

/// A file counts once two polls agree, so that one half written does not.
const POLL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Tenants {
    pub configs: BTreeMap<String, Arc<TenantConfig>>,
    /// What is wrong with each tenant's entry. One that has no good entry is here alone.
    pub problems: BTreeMap<String, Vec<Problem>>,
}

pub struct Roster {
    host: Cluster,
    config: Arc<Config>,
    /// Those of the file. Like those of the Secrets they are kept, so that an edit of one reads no other again.
    listed: Vec<Arc<TenantConfig>>,
    /// The file at the last poll, and when it was last judged.
    seen: Vec<u8>,
    judged: Vec<u8>,
    secrets: BTreeMap<String, SecretState>,
    /// Why the file as it is now is not in use.
    rejection: Option<String>,
    /// Why changes of the Secrets are not seen.
    blindness: Option<String>,
    /// What has been logged and still holds.
    logged: BTreeSet<String>,
}

#[derive(Default)]
struct SecretState {
    version: u64,
    /// None for a Secret that is no part of the fleet.
    created: Option<String>,
    /// The last content that was good. A bad edit does not end a tenant.
    good: Option<Arc<TenantConfig>>,
    problem: Option<String>,
    /// The tenant that it seems to be meant for, even if it is faulty.
    tenant: String,
}

impl Roster {
    /// Fails if the Secrets cannot be listed.
    pub async fn open(config: &Arc<Config>, host: &Cluster) -> Result<Self> {
        let text = config.origin.as_ref().map(|origin| origin.text.clone()).unwrap_or_default();
        let (host, config, seen, judged) = (host.view(None), config.clone(), text.clone(), text);
        let mut roster = Self {
            host,
            listed: listed(&config),
            config,
            seen,
            judged,
            secrets: BTreeMap::new(),
            rejection: None,
            blindness: None,
            logged: BTreeSet::new(),
        };
        roster.read_secrets().await?;
        Ok(roster)
    }

    /// Publishes every change, for ever.
    pub async fn follow(mut self, tenants: watch::Sender<Tenants>) {
        loop {
            tokio::time::sleep(POLL).await;
            let has_new_file = self.read_file();
            let read = panic::catch(self.read_secrets()).await.unwrap_or_else(|panic| Err(panic.into()));
            let read = read.map_err(|error| format!("{error:#}"));
            if let Some(error) = read.as_ref().err().filter(|error| self.blindness.as_ref() != Some(*error)) {
                tracing::error!("{error}; the tenants stay as they are");
            }
            let earlier = std::mem::replace(&mut self.blindness, read.as_ref().err().cloned());
            if has_new_file || read == Ok(true) || earlier != self.blindness {
                tenants.send_replace(self.tenants());
            }
        }
    }

    /// Of two that claim a name, the file's entry has it, or else the older Secret.
    pub fn tenants(&mut self) -> Tenants {
        let mut tenants = Tenants::default();
        tenants.configs.extend(self.listed.iter().map(|tenant| (tenant.name.clone(), tenant.clone())));
        let mut secrets: Vec<_> = self.secrets.iter().collect();
        secrets.sort_by_key(|(_, found)| &found.created);
        let mut faults = Vec::new();
        for (name, found) in secrets {
            let fault = match &found.good {
                Some(tenant) if tenants.configs.contains_key(&tenant.name) => {
                    Some((format!("there is a tenant {} already", tenant.name), tenant.name.clone()))
                }
                Some(tenant) => {
                    let name = tenant.name.clone();
                    tenants.configs.insert(name.clone(), tenant.clone());
                    found
                        .problem
                        .as_ref()
                        .map(|problem| (format!("{problem}; its last good content stays in use"), name))
                }
                None => found.problem.clone().map(|problem| (problem, found.tenant.clone())),
            };
            faults.extend(fault.map(|(fault, tenant)| (tenant, format!("Secret {name}: {fault}"))));
        }

        let texts: BTreeSet<_> = faults.iter().map(|(_, text)| text.clone()).collect();
        texts.difference(&self.logged).for_each(|text| tracing::error!("{text:?}"));
        self.logged = texts;
        if let Some(why) = &self.rejection {
            faults.extend(tenants.configs.keys().map(|tenant| (tenant.clone(), format!("{REJECTED}: {why}"))));
        }
        for (tenant, text) in faults {
            let is_served = tenants.configs.contains_key(&tenant);
            let problem = if is_served { Problem::rejection(text) } else { Problem::failure(text) };
            tenants.problems.entry(tenant).or_default().push(problem);
        }
        if let Some(why) = &self.blindness {
            for tenant in tenants.configs.keys() {
                tenants.problems.entry(tenant.clone()).or_default().push(Problem::warning(why));
            }
        }
        tenants
    }

    /// Whether the file has changed, for better or worse.
    fn read_file(&mut self) -> bool {
        let origin = self.config.origin.as_ref().filter(|origin| origin.can_be_read_again());
        let Some(text) = origin.and_then(|origin| std::fs::read(&origin.file).ok()) else { return false };
        let is_still = text == self.seen;
        self.seen = text;
        if !is_still || self.seen == self.judged {
            return false;
        }
        self.judged.clone_from(&self.seen);
        let taken = self.config.with_text(&self.seen).and_then(|config| self.take(config));
        self.rejection = taken.err().map(|error| format!("{error:#}"));
        self.rejection.iter().for_each(|why| tracing::error!("{REJECTED}: {why:?}"));
        true
    }

    /// Takes all of it or nothing: a change of the shared keys must not cost a tenant its place.
    fn take(&mut self, config: Arc<Config>) -> Result<()> {
        let derive = |found: &SecretState| {
            let secret = found.good.as_ref()?.secret.as_ref()?;
            Some(
                config.tenant_in(secret).map(TenantConfig::detached).with_context(|| format!("Secret {}", secret.name)),
            )
        };
        let derived: Vec<_> = self.secrets.values().map(|found| derive(found).transpose()).collect::<Result<_>>()?;
        for (found, good) in self.secrets.values_mut().zip(derived) {
            found.good = good;
            if config.fleet != self.config.fleet {
                found.version = 0;
            }
        }
        (self.listed, self.config) = (listed(&config), config);
        Ok(())
    }

    /// Whether any has changed.
    async fn read_secrets(&mut self) -> Result<bool> {
        let config = self.config.clone();
        let Some(settings) = &config.fleet else { return Ok(!std::mem::take(&mut self.secrets).is_empty()) };
        let entries = self.cache(settings).await?.list("");
        let names: BTreeSet<_> = entries.iter().map(|entry| &entry.key.name).collect();
        let mut has_changed = false;
        for (_, gone) in self.secrets.extract_if(.., |name, _| !names.contains(name)) {
            has_changed |= gone.created.is_some();
        }
        for entry in &entries {
            let known = self.secrets.get(&entry.key.name);
            if known.is_some_and(|known| known.version == entry.version) {
                continue;
            }
            let found = match self.read_secret(entry, settings, known.and_then(|known| known.good.clone())).await {
                Ok(found) => found,
                // What has been read is published first. This one is tried again at the next poll.
                Err(_) if has_changed => break,
                Err(error) => return Err(error),
            };
            has_changed |= found.created.is_some() || known.is_some_and(|known| known.created.is_some());
            self.secrets.insert(entry.key.name.clone(), found);
        }
        Ok(has_changed)
    }

    async fn cache(&self, settings: &FleetSettings) -> Result<Arc<Cache>> {
        let namespace = settings.namespace.clone().or_else(|| self.host.own_namespace());
        let namespace = namespace.context("outside a pod, fleet.namespace must say where the Secrets are")?;
        let cache = self.host.cache(Scope::new(&kind::SECRET, &namespace));
        if let CacheState::Unavailable(why) = cache.settled().await {
            bail!("cannot list the fleet's Secrets in {namespace}: {why}");
        }
        if let Some(error) = cache.outage(STALE_AFTER) {
            bail!("changes of the fleet's Secrets are not seen: {error}");
        }
        Ok(cache)
    }

    async fn read_secret(
        &self,
        entry: &Entry,
        settings: &FleetSettings,
        earlier: Option<Arc<TenantConfig>>,
    ) -> Result<SecretState> {
        let (mut found, outline) = (SecretState { version: entry.version, ..SecretState::default() }, entry.value());
        // A tenant must not add a tenant by way of a Secret that podferry copied for it.
        if !settings.selector.matches(&outline["metadata"]["labels"]) || outline.label(markers::TENANT).is_some() {
            return Ok(found);
        }
        let Some(secret) = self.host.load(entry).await? else { return Ok(found) };
        found.created = Some(secret["metadata"]["creationTimestamp"].text().to_owned());
        found.tenant = TenantSecret::meant_for(&secret);
        let read = async {
            let in_use = earlier.as_ref().and_then(|tenant| tenant.secret.as_deref());
            let secret = Arc::new(TenantSecret::read(&secret, settings, in_use)?);
            let tenant = self.config.tenant_in(&secret)?;
            client::connect_inline(self.host.env(), Side::Tenant, &secret.kubeconfig).await?;
            anyhow::Ok(tenant.detached())
        };
        (found.good, found.problem) = match read.await {
            Ok(tenant) => (Some(tenant), None),
            Err(error) => (earlier, Some(format!("{error:#}"))),
        };
        Ok(found)
    }
}

fn listed(config: &Arc<Config>) -> Vec<Arc<TenantConfig>> {
    config.listed().unwrap_or_default().into_iter().map(TenantConfig::detached).collect()
}
