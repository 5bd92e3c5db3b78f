//! Reading the config again, while podferry runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use podferry_model::{Json, digest_json};
use serde_json::Value;

use super::{TenantConfig, typed};

/// The keys beside `policies` that shape a translation and can change at any time.
const TRANSLATING: [&str; 7] = ["labels", "guard", "serviceAccount", "helperImage", "dns", "apiServer", "bothWays"];
/// The other keys that take effect at once. The rest are built into running controllers.
const ALSO_LIVE: [&str; 4] = ["policies", "tokens", "admission", "show"];

/// What a running tenant takes from a changed file.
#[derive(Clone)]
pub struct Reread {
    pub config: TenantConfig,
    /// The keys that have changed, and keep their old values until a restart.
    pub needs_restart: Vec<String>,
}

impl TenantConfig {
    /// Changes when a setting does that policies or the guard read.
    pub fn translation_digest(&self) -> String {
        digest_json(&(TRANSLATING.map(|key| &self.document[key]), &self.document["nodes"]))
    }

    /// Changes with anything that is configured for this tenant.
    pub fn digest(&self) -> String {
        digest_json(&self.document)
    }

    /// What this tenant, which is served alone, would run with if its file held `text`.
    pub fn reread(&self, text: &[u8]) -> Result<Reread> {
        let whole = self.whole.with_text(text)?;
        let new = match &self.secret {
            Some(secret) => Some(whole.tenant_in(secret)?),
            None => whole.choose_listed()?.into_iter().find(|tenant| tenant.name == self.name),
        };
        let new = new.context("the config no longer lists this tenant, which is served until a restart")?;
        Ok(Reread { config: self.with_live_keys_of(&new)?, needs_restart: self.fixed_changes(&new) })
    }

    /// This config with those changes that running controllers can follow.
    pub fn with_live_keys_of(&self, new: &Self) -> Result<Self> {
        let mut config = self.clone();
        for key in self.changed_keys(new).filter(|key| is_live(key)) {
            match &new.document[key] {
                Value::Null => drop(config.document.unset(&[key])),
                value => config.document.set(&[key], value.clone()),
            }
        }
        config.settings = typed(config.document.clone(), "")?;
        config.whole = new.whole.clone();
        config.apply_flags();
        Ok(config)
    }

    /// Whether the running controllers cannot follow a change to `new`.
    pub fn needs_restart_for(&self, new: &Self) -> bool {
        !self.fixed_changes(new).is_empty()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.document == other.document && !self.needs_restart_for(other)
    }

    fn fixed_changes(&self, new: &Self) -> Vec<String> {
        let [inline, new_inline] = [self, new].map(|config| config.secret.as_ref().map(|secret| &secret.kubeconfig));
        let own = [
            ("kubeconfig", self.kubeconfig != new.kubeconfig || inline != new_inline),
            ("hostNamespace", self.host_namespace != new.host_namespace),
        ];
        let own = own.into_iter().filter_map(|(key, differs)| differs.then_some(key));
        self.changed_keys(new).filter(|key| !is_live(key)).chain(own).map(str::to_owned).collect()
    }

    fn changed_keys<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = &'a str> {
        let keys: BTreeSet<_> = self.document.fields().chain(new.document.fields()).map(|(key, _)| key).collect();
        keys.into_iter().filter(|key| self.document[key] != new.document[key]).map(String::as_str)
    }
}

fn is_live(key: &str) -> bool {
    TRANSLATING.contains(&key) || ALSO_LIVE.contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, NodeMode, Overrides};

    #[test]
    fn live_keys_are_taken_and_the_others_are_named_and_kept() {
        let flags = Overrides { helper_image: Some("flag".into()), ..Overrides::default() };
        let running = Config::read("config.yaml".as_ref(), b"serviceAccount: old", &flags).unwrap().unlisted().unwrap();

        let text = b"{labels: {team: a}, nodes: {mode: mirror}, helperImage: file}";
        let Reread { config, needs_restart } = running.reread(text).unwrap();
        assert_eq!(needs_restart, ["nodes"]);
        assert_eq!(config.settings.nodes.mode, NodeMode::Single);
        assert_eq!((&*config.settings.labels["team"], &*config.settings.service_account), ("a", "default"));
        assert_eq!(config.settings.helper_image, "flag");
        assert_ne!(config.translation_digest(), running.translation_digest());
    }

    #[test]
    fn a_text_that_sets_nothing_replaces_no_config_unless_it_asks_for_the_defaults() {
        let read = |text: &str| Config::read("config.yaml".as_ref(), text.as_bytes(), &Overrides::default()).unwrap();
        let single = read("guard: {podSecurity: restricted}").unlisted().unwrap();
        let member = read("tenants: [{name: blue}]").listed().unwrap().remove(0);
        let blanks: [&[u8]; _] = [
            b"",
            b" \r\n",
            b"# guard: {podSecurity: restricted}\n",
            b"---\n",
            b"---\n# later\n---\n...\n",
            b"null",
            b"~\n",
            b"\xEF\xBB\xBF",
            b"\xFF\xFE\n\0",
            b"apiVersion: podferry.io/v1\nkind: Config\n",
            b"guard:\n",
            b"guard:\n  podSecurity:",
            b"tenants:\n",
        ];
        for (blank, running) in blanks.into_iter().flat_map(|blank| [(blank, &single), (blank, &member)]) {
            let error = running.reread(blank).err().map(|error| format!("{error:#}"));
            let wanted = "config config.yaml: it sets nothing; write {} for the defaults";
            assert_eq!(error.as_deref(), Some(wanted), "{}", blank.escape_ascii());
        }
        let tightened = read("").unlisted().unwrap().reread(b"guard: {podSecurity: restricted}").unwrap().config;
        assert!(tightened.reread(b"").is_err(), "the last good config counts, and not the first");
        for explicit in ["{}", "# the defaults\n---\n{}\n", "guard: {}"] {
            let config = single.reread(explicit.as_bytes()).unwrap().config;
            assert!(config.document["guard"]["podSecurity"].is_null(), "{explicit}");
        }
    }
}
