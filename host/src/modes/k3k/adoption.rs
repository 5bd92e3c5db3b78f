//! Puts podferry's markers on the copies that k3k made. From then on they are synced like any other.

use std::sync::Arc;

use podferry_engine::client::{Change, Entry, Patch};
use podferry_engine::pods;
use podferry_engine::sync::{Failure, Lane, Syncer};
use podferry_guard as guard;
use podferry_model::patch::shape;
use podferry_model::{Applied, Json, Key, Kind, Scheme, Side, kind, markers};
use podferry_pipeline::translate::PLACEHOLDER_UID;
use serde_json::{Value, json};

use super::leftovers::FINALIZER_ENDING;
use super::scheme::{AGENT, K3kScheme};

/// What k3k's kubelet copies.
static KINDS: [&Kind; 7] =
    [&kind::POD, &kind::CONFIG_MAP, &kind::SECRET, &kind::SERVICE, &kind::CLAIM, &kind::INGRESS, &kind::PRIORITY_CLASS];

/// Queues what bears k3k's traces whenever it changes, which the engine would take for a stranger's.
pub async fn follow(syncer: &Syncer, scheme: &Arc<K3kScheme>) {
    let listen = |side, kind| {
        let (syncer, scheme) = (syncer.clone(), scheme.clone());
        syncer.reader.cache(side, kind).listen(move |change| match *change {
            Change::Object { old, new } => {
                new.or(old).into_iter().for_each(|entry| notice(&syncer, &scheme, side, entry))
            }
            Change::Listed => revisit(&syncer, &scheme),
        })
    };
    let _listeners: Vec<_> = KINDS.iter().flat_map(|kind| Side::BOTH.map(|side| listen(side, kind))).collect();
    revisit(syncer, scheme);
    std::future::pending().await
}

pub fn revisit(syncer: &Syncer, scheme: &K3kScheme) {
    for (side, kind) in KINDS.iter().flat_map(|kind| [(Side::Tenant, kind), (Side::Host, kind)]) {
        syncer.reader.cache(side, kind).list("").iter().for_each(|entry| notice(syncer, scheme, side, entry));
    }
}

fn notice(syncer: &Syncer, scheme: &K3kScheme, side: Side, entry: &Entry) {
    let key = match side {
        Side::Tenant => entry.mentions(FINALIZER_ENDING).then(|| entry.key.clone()),
        Side::Host => unmarked_source(scheme, entry),
    };
    key.iter().for_each(|key| syncer.queue.add(key, Lane::Bulk));
}

/// The tenant object that k3k copied here, while the copy lacks podferry's markers.
pub fn unmarked_source(scheme: &K3kScheme, copy: &Entry) -> Option<Key> {
    copy.owner.is_none().then(|| scheme.source_of(&copy.key.kind, &copy.value())).flatten()
}

/// Marks k3k's copy of a tenant object. That of a forerunner, or of nothing, gets a UID that no object has,
/// and so the fate of any orphan.
pub async fn adopt(syncer: &Syncer, scheme: &K3kScheme, key: &Key) -> Result<(), Failure> {
    let place = syncer.identity.names.copy(key);
    let is_k3ks = |copy: &Arc<Entry>| unmarked_source(scheme, copy).as_ref() == Some(key);
    let Some(copy) = syncer.reader.on_host(&place).filter(is_k3ks) else { return Ok(()) };
    if key.kind == kind::SERVICE {
        check_pods_are_labelled(syncer, scheme, &key.namespace)?;
    }
    // Not from the cache: a wrong verdict here would delete a running pod.
    let host = copy.value();
    let original = syncer.tenant.get(key).await?.filter(|original| scheme.is_inherited(original, &host));
    // Clusters of one name in different namespaces share these names, so it may be a namesake's.
    if original.is_none() && key.namespace.is_empty() {
        return Ok(());
    }

    let uid = original.as_ref().map_or(PLACEHOLDER_UID, Json::uid);
    let owner = syncer.identity.copy_owner(key.clone(), Some(uid.into()));
    let mut patch = owner.stamp(json!({}), &place);
    if let Some(pod) = original.as_ref().filter(|_| key.kind == kind::POD) {
        json_patch::merge(&mut patch, &pod_marks(syncer, pod, &host).await);
    }
    if let Some(original) = original.as_ref().filter(|_| guard::holds_data(key.kind.as_str())) {
        copied_marker(original, &host).write_to(&mut patch);
    }
    patch.set(&["metadata", "resourceVersion"], copy.version.to_string());
    syncer.host.patch(place.as_key(), &copy.uid, None, Patch::Merge(patch)).await?;
    match original {
        Some(_) => tracing::info!(uid, host = place.name(), "adopted"),
        None => tracing::info!(host = place.name(), "found a copy whose tenant object is gone"),
    }
    Ok(())
}

/// Counts the labels and annotations that k3k copied as sent, so that those which may not cross are taken off.
fn copied_marker(original: &Value, host: &Value) -> Applied {
    let mut sent = json!({});
    for map in ["labels", "annotations"] {
        for (key, _) in original["metadata"][map].fields() {
            sent.set(&["metadata", map, key], host["metadata"][map][key].clone());
        }
    }
    Applied { sent: shape(&sent), ..Applied::default() }
}

/// A Service's selector is about to be narrowed to labels that k3k's pods lack.
fn check_pods_are_labelled(syncer: &Syncer, scheme: &K3kScheme, namespace: &str) -> Result<(), Failure> {
    let pods = syncer.reader.cache(Side::Host, &kind::POD).list("");
    let mut sources = pods.iter().filter_map(|pod| unmarked_source(scheme, pod));
    match sources.find(|pod| pod.namespace == namespace) {
        Some(pod) => Err(Failure::Waiting(format!("waiting for {pod} to be adopted"))),
        None => Ok(()),
    }
}

/// The labels that selectors need, and the marker that keeps the pod as it is.
async fn pod_marks(syncer: &Syncer, pod: &Value, host: &Value) -> Value {
    let input = pod.clone();
    let translation = syncer.translator.preview(move |pipeline, context| pipeline.to_host(&kind::POD, &input, context));
    // A pod that would be refused today keeps running all the same.
    let desired = translation.await.object.unwrap_or_default();
    let (mut marks, mut sent) = (json!({}), pod.clone());
    for (key, value) in desired["metadata"]["labels"].fields() {
        if markers::is_reserved(key) || pod.label(key).is_some() {
            marks.set(&["metadata", "labels", key], value.clone());
            sent.set(&["metadata", "labels", key], value.clone());
        }
    }
    marks.set(&["metadata", "labels", AGENT], pod["spec"]["nodeName"].text());
    pods::inherited_marker(&syncer.reader, pod, &sent, host).write_to(&mut marks);
    marks
}
