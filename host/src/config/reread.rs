//! Reading the config again, while podferry runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{TenantConfig, read, typed};
use crate::model::{Json, digest_json};

/// The keys beside `policies` that shape a translation and can change at any time.
const TRANSLATING: [&str; 6] = ["labels", "guard", "serviceAccount", "helperImage", "dns", "apiServer"];
/// The other keys that take effect at once. The rest are built into running controllers.
const ALSO_LIVE: [&str; 3] = ["policies", "tokens", "admission"];

/// What a running tenant takes from a changed file.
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

    /// What this tenant would run with if its file held `text`.
    pub fn reread(&self, text: &[u8]) -> Result<Reread> {
        let origin = self.origin.as_ref().context("there is no config file")?;
        let tenants = read(&origin.file, text, &origin.overrides)?;
        let has_same_tenants =
            tenants.iter().map(|tenant| &tenant.name).collect::<BTreeSet<_>>().into_iter().eq(&origin.tenants);
        let new = tenants.into_iter().find(|tenant| tenant.name == self.name);
        let new = new.context("the config no longer lists this tenant, which is served until a restart")?;

        let mut config = self.clone();
        let mut needs_restart = Vec::new();
        let keys: BTreeSet<_> = self.document.fields().chain(new.document.fields()).map(|(key, _)| key).collect();
        for key in keys.into_iter().filter(|key| self.document[key] != new.document[key]) {
            match &new.document[key] {
                _ if !TRANSLATING.iter().chain(&ALSO_LIVE).any(|live| live == key) => needs_restart.push(key.clone()),
                Value::Null => drop(config.document.unset(&[key])),
                value => config.document.set(&[key], value.clone()),
            }
        }
        let fixed = [
            ("kubeconfig", self.kubeconfig != new.kubeconfig),
            ("hostNamespace", self.host_namespace != new.host_namespace),
            ("the list of tenants", !has_same_tenants),
        ];
        needs_restart.extend(fixed.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what.to_owned()));
        config.settings = typed(config.document.clone(), "")?;
        config.apply(&origin.overrides);
        Ok(Reread { config, needs_restart })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{NodeMode, Overrides};

    #[test]
    fn live_keys_are_taken_and_the_others_are_named_and_kept() {
        let flags = Overrides { helper_image: Some("flag".into()), ..Overrides::default() };
        let running = read("config.yaml".as_ref(), b"serviceAccount: old", &flags).unwrap().remove(0);

        let text = b"{labels: {team: a}, nodes: {mode: mirror}, helperImage: file}";
        let Reread { config, needs_restart } = running.reread(text).unwrap();
        assert_eq!(needs_restart, ["nodes"]);
        assert_eq!(config.settings.nodes.mode, NodeMode::Single);
        assert_eq!((&*config.settings.labels["team"], &*config.settings.service_account), ("a", "default"));
        assert_eq!(config.settings.helper_image, "flag");
        assert_ne!(config.translation_digest(), running.translation_digest());
    }
}
