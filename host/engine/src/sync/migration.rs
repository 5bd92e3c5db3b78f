//! Brings host objects whose labels have no aliases up to date.
//!
//! Running pods get the aliases beside the labels that they have, and only then do selectors move to them. So every
//! selector matches old and new pods at each instant, wherever this is interrupted.

use std::collections::BTreeSet;
use std::future::ready;

use futures::{StreamExt, stream};
use podferry_model::patch::{Drift, fingerprint, shape, three_way};
use podferry_model::{Applied, Json, Kind, Side, kind};
use podferry_pipeline::translate::labels;
use serde_json::{Value, json};

use super::{Failure, Syncer};
use crate::client::{Entry, Patch};

static SELECTING: [&Kind; 3] = [&kind::SERVICE, &kind::NETWORK_POLICY, &kind::DISRUPTION_BUDGET];
const AT_ONCE: usize = 12;
/// For each kind, so that a host that is down or whose webhook hangs does not hold up the start.
const MAX_FAILURES: usize = 12;

/// Runs before any pod is made that has only aliases. What fails here is left to each object's own passes.
pub async fn alias_all(syncer: &Syncer) {
    alias_kind(syncer, &kind::POD, &BTreeSet::new()).await;
    let behind = namespaces_behind(syncer);
    for kind in SELECTING {
        alias_kind(syncer, kind, &behind).await;
    }
}

/// Moves the selectors of one copy, once the pods that they could match have their aliases.
pub async fn alias_selectors(syncer: &Syncer, copy: &Entry) -> Result<(), Failure> {
    if !SELECTING.contains(&&copy.key.kind) || pending(syncer, copy).is_none() {
        return Ok(());
    }
    alias(syncer, copy, &namespaces_behind(syncer)).await
}

/// The patch that a copy still needs.
pub fn pending(syncer: &Syncer, copy: &Entry) -> Option<Value> {
    let keeps_labels = syncer.identity.names.scheme.keeps_labels();
    let owner = syncer.identity.owner_of(copy).filter(|owner| !owner.is_companion && !keeps_labels)?;
    let original = syncer.reader.in_tenant(&owner.key)?.outline();
    patch_for(&copy.key.kind, original.without_containers(), copy.outline().without_containers())
}

async fn alias_kind(syncer: &Syncer, kind: &Kind, behind: &BTreeSet<String>) {
    if !syncer.reader.syncs(kind) {
        return;
    }
    let copies = stream::iter(syncer.reader.cache(Side::Host, kind).list(""));
    let outcomes = copies.map(|copy| async move { alias(syncer, &copy, behind).await }).buffer_unordered(AT_ONCE);
    let failures = outcomes.filter_map(|outcome| ready(outcome.err().filter(|failure| !failure.is_fleeting())));
    if let [first, ..] = &failures.take(MAX_FAILURES).collect::<Vec<_>>().await[..] {
        tracing::warn!("not every {} has moved to the aliases of its labels yet: {first}", kind.name());
    }
}

async fn alias(syncer: &Syncer, copy: &Entry, behind: &BTreeSet<String>) -> Result<(), Failure> {
    let (Some(patch), Some(owner)) = (pending(syncer, copy), &copy.owner) else { return Ok(()) };
    // The peers of a NetworkPolicy can be in any namespace.
    let is_selected = |namespace: &&String| copy.key.kind == kind::NETWORK_POLICY || **namespace == owner.key.namespace;
    if let Some(namespace) = behind.iter().find(is_selected) {
        return Err(Failure::Waiting(format!("waiting for the host to let podferry label the pods in {namespace}")));
    }
    syncer.host.patch(&copy.key, &copy.uid, None, Patch::Merge(patch)).await?;
    Ok(())
}

/// The tenant's namespaces in which a pod that serves lacks aliases.
fn namespaces_behind(syncer: &Syncer) -> BTreeSet<String> {
    let serves = |pod: &Value| !pod.is_terminating() && !pod.is_finished();
    let pods = syncer.reader.cache(Side::Host, &kind::POD).list("");
    let behind = pods.iter().filter(|pod| pending(syncer, pod).is_some() && serves(pod.outline().without_containers()));
    behind.filter_map(|pod| Some(pod.owner.as_ref()?.key.namespace.clone())).collect()
}

fn patch_for(kind: &Kind, original: &Value, copy: &Value) -> Option<Value> {
    if *kind != kind::POD {
        let mut moved = copy.clone();
        labels::follow_aliases((kind, original), kind, &mut moved);
        let spec = three_way(&moved["spec"], &shape(&copy["spec"]), &copy["spec"], Drift::Keep)?;
        return Some(json!({"spec": spec}));
    }
    let aliases = labels::missing_aliases(original, copy);
    if aliases.is_empty() {
        return None;
    }
    let mut patch = json!({});
    let mut applied = Applied::read(copy);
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
