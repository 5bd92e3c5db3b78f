//! Brings host objects whose labels have no aliases up to date, before anything else is written.
//!
//! Running pods get the aliases beside the labels that they have, and only then do selectors move to them. So every
//! selector matches old and new pods at each instant, wherever this is interrupted.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Tenant;
use super::patch::{Drift, fingerprint, shape, three_way};
use crate::cluster::{ApiError, Entry, Patch};
use crate::model::{Json, Kind, Side, kind};
use crate::translate::{Applied, labels};

const AT_ONCE: usize = 12;
/// For a write that the host refuses. An outage is waited out.
const TRIES: u32 = 3;
const RETRY: Duration = Duration::from_secs(1);

pub async fn alias_labels(tenant: &Tenant) {
    if tenant.pipeline().names.scheme.keeps_labels() {
        return;
    }
    for kind in [&kind::POD, &kind::SERVICE, &kind::NETWORK_POLICY, &kind::DISRUPTION_BUDGET] {
        if tenant.syncs(kind) {
            let copies = stream::iter(tenant.cache(Side::Host, kind).list(""));
            copies.for_each_concurrent(AT_ONCE, |copy| migrate(tenant, copy)).await;
        }
    }
}

async fn migrate(tenant: &Tenant, copy: Arc<Entry>) {
    let owner = tenant.owner_of(&copy).filter(|owner| !owner.is_companion);
    let Some(original) = owner.and_then(|owner| tenant.cached(Side::Tenant, &owner.key)) else { return };
    let Some(patch) = patch_for(&copy.key.kind, &original.outline(), &copy.outline()) else { return };
    if let Err(error) = write(tenant, &copy, &patch).await {
        tracing::warn!("cannot move {} to the aliases of its labels: {error}", copy.key);
    }
}

async fn write(tenant: &Tenant, copy: &Entry, patch: &Value) -> Result<(), ApiError> {
    let mut refusals = 0;
    loop {
        match tenant.host.cluster.patch(&copy.key, &copy.uid, "", Patch::Merge(patch.clone())).await {
            Err(error) if error.is_outage() => {}
            Err(error) if error.is_not_found() => return Ok(()),
            Err(_) if refusals + 1 < TRIES => refusals += 1,
            written => return written.map(drop),
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn patch_for(kind: &Kind, original: &Value, copy: &Value) -> Option<Value> {
    if *kind != kind::POD {
        let mut moved = copy.clone();
        labels::follow_aliases(kind, original, &mut moved);
        let spec = three_way(&moved["spec"], &shape(&copy["spec"]), &copy["spec"], Drift::Keep)?;
        return Some(json!({"spec": spec}));
    }
    let aliases = labels::missing_aliases(original, copy);
    if aliases.is_empty() {
        return None;
    }
    let (mut patch, mut applied) = (json!({}), Applied::read(copy));
    for (alias, value) in aliases {
        // As sent, so that it goes when the tenant removes its label.
        applied.sent.set(&["metadata", "labels", &alias], fingerprint(&json!(value)));
        patch.set(&["metadata", "labels", &alias], value);
    }
    applied.write_to(&mut patch);
    Some(patch)
}

#[cfg(test)]
mod tests {
    use podferry_sdk::marker::label_alias;

    use super::*;

    const KEY: &str = "app.kubernetes.io/instance";

    fn migrated(kind: &Kind, original: &Value, mut copy: Value) -> Value {
        let patch = patch_for(kind, original, &copy).unwrap();
        json_patch::merge(&mut copy, &patch);
        assert_eq!(patch_for(kind, original, &copy), None, "a second start writes again");
        copy
    }

    #[test]
    fn a_running_pod_gains_aliases_for_its_tenants_labels_and_loses_nothing() {
        let original = json!({"metadata": {"labels": {"app": "web", KEY: "shop"}}});
        let copy = json!({"metadata": {"labels": {"app": "web", KEY: "shop", "host.example/zone": "a"}}});
        let (pod, alias) = (migrated(&kind::POD, &original, copy), label_alias(KEY).unwrap());
        assert_eq!(
            pod["metadata"]["labels"],
            json!({"app": "web", KEY: "shop", "host.example/zone": "a", &alias: "shop"})
        );
        assert!(Applied::read(&pod).sent["metadata"]["labels"][&alias].is_string());
    }

    #[test]
    fn a_selector_moves_to_the_aliases_but_for_the_keys_that_a_policy_added() {
        let original = json!({"spec": {"selector": {KEY: "shop"}}});
        let copy = json!({"spec": {"clusterIP": "10.0.0.1", "selector": {KEY: "shop", "host.example/ok": "yes"}}});
        let selector = json!({label_alias(KEY).unwrap(): "shop", "host.example/ok": "yes"});
        assert_eq!(
            migrated(&kind::SERVICE, &original, copy)["spec"],
            json!({"clusterIP": "10.0.0.1", "selector": selector})
        );
    }
}
