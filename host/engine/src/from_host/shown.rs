//! What the config has the tenant see of the host: classes, named objects, and the definitions of synced kinds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use podferry_model::{Json, Key, Kind, Side, kind, markers};
use podferry_pipeline::config::{Settings, Shown};
use podferry_pipeline::translate::DEFAULT_MARKS;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::imports::{hide, mirror_of, show};
use crate::client::{Cache, CacheState, Change, Scope, Tag, Writer};
use crate::sync::{Failure, Reader};

const FOR_CONFIG: &str = "config";
/// Definitions are large and many, so they are not watched.
const DEFINITION_POLL: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(5);
const SETTLE: Duration = Duration::from_millis(200);
static CLASSES: [&Kind; 3] = [&kind::STORAGE_CLASS, &kind::RUNTIME_CLASS, &kind::INGRESS_CLASS];
static NAMED: [&Kind; 3] = [&kind::CONFIG_MAP, &kind::SECRET, &kind::SERVICE];

/// Runs for ever.
pub async fn keep(reader: &Reader, tenant: &Writer) {
    futures::join!(keep_objects(reader, tenant), keep_definitions(reader, tenant));
}

async fn keep_objects(reader: &Reader, tenant: &Writer) {
    let (pipeline, changed) = (reader.pipeline(), Arc::new(Notify::new()));
    let settings = &pipeline.settings;
    let listen = |cache: Arc<Cache>, matters: Box<dyn Fn(&crate::client::Entry) -> bool + Send + Sync>| {
        let changed = changed.clone();
        cache.listen(move |change| match *change {
            Change::Object { old, new } if !old.into_iter().chain(new).any(|entry| matters(entry)) => {}
            _ => changed.notify_one(),
        })
    };
    let mut listeners = Vec::new();
    for kind in CLASSES.into_iter().filter(|kind| has_classes(settings, kind)) {
        let classes = reader.cache(Side::Host, kind);
        if let CacheState::Unavailable(why) = classes.first_attempt().await {
            tracing::warn!("the host's {} objects are not shown: {why}", kind.name());
        }
        listeners.push(listen(classes, Box::new(|_| true)));
    }
    for shown in &settings.show {
        let (source, cache) = source_of(reader, shown);
        listeners.push(listen(cache, Box::new(move |entry| entry.key == source)));
    }
    for kind in CLASSES.into_iter().chain(NAMED) {
        reader.cache(Side::Tenant, kind).first_attempt().await;
        listeners
            .push(listen(reader.cache(Side::Tenant, kind), Box::new(|entry| entry.mentions(markers::IMPORTED_FOR))));
    }

    on_each_change(&changed, || refresh(reader, tenant, settings)).await;
}

/// Runs a pass now and after each change in these caches, for ever.
pub(crate) async fn repeat<F: Future<Output = Vec<Failure>>>(caches: &[Arc<Cache>], pass: impl Fn() -> F) {
    let changed = Arc::new(Notify::new());
    let _listeners: Vec<_> = caches.iter().map(|cache| cache.notify(&changed)).collect();
    let is_news = |failure: &&Failure| !failure.is_fleeting();
    on_each_change(&changed, || {
        pass().map(|failures| failures.iter().filter(is_news).map(Failure::to_string).collect())
    })
    .await;
}

/// A pass returns what went wrong, which is logged once and tried again.
async fn on_each_change<F: Future<Output = BTreeSet<String>>>(changed: &Notify, pass: impl Fn() -> F) {
    let mut logged = BTreeSet::new();
    loop {
        let failures = pass().await;
        failures.difference(&logged).for_each(|failure| tracing::warn!("{failure}"));
        logged = failures;
        if logged.is_empty() {
            changed.notified().await;
        } else {
            let _ = tokio::time::timeout(RETRY, changed.notified()).await;
        }
        tokio::time::sleep(SETTLE).await;
    }
}

/// Whether any class of this kind could be shown.
fn has_classes(settings: &Settings, kind: &Kind) -> bool {
    settings.sync.is_enabled(kind) && settings.guard.allow_anywhere().has_class(kind.as_str(), None)
}

pub(crate) fn is_shown(settings: &Settings, kind: &Kind, class: &Value) -> bool {
    settings.sync.selects(kind, class) && settings.guard.allow_anywhere().has_class(kind.as_str(), Some(class.name()))
}

fn source_of(reader: &Reader, shown: &Shown) -> (Key, Arc<Cache>) {
    let namespace = shown.namespace.as_deref().unwrap_or(reader.identity.host_namespace());
    (Key::new(&shown.kind, namespace, &shown.name), reader.host.cache(Scope::new(&shown.kind, namespace)))
}

/// Returns what went wrong.
async fn refresh(reader: &Reader, tenant: &Writer, settings: &Settings) -> BTreeSet<String> {
    // No value means that the host's word is not to be had now, and that what is shown stays.
    let mut wanted: BTreeMap<Key, Option<Value>> = BTreeMap::new();
    let mut failures = BTreeSet::new();
    for kind in CLASSES.into_iter().filter(|kind| has_classes(settings, kind)) {
        let classes = reader.cache(Side::Host, kind);
        if !classes.is_ready() {
            wanted.extend(reader.cache(Side::Tenant, kind).list("").iter().map(|entry| (entry.key.clone(), None)));
        }
        for (key, mut class) in classes.list("").iter().map(|entry| (entry.key.clone(), entry.value())) {
            if is_shown(settings, kind, &class) {
                // The tenant's API server would fill it in where the guard refuses it.
                if !settings.guard.allow_in(None).has_class(kind.as_str(), Some(&key.name)) {
                    DEFAULT_MARKS.iter().for_each(|mark| drop(class.unset(&["metadata", "annotations", mark])));
                }
                // The host applies these itself, and they name what only the host has.
                ["scheduling", "parameters"].iter().for_each(|field| drop(class.unset(&[field])));
                class.unset(&["spec", "parameters"]);
                wanted.insert(key, Some(class));
            }
        }
    }
    for shown in &settings.show {
        let (namespace, name) = shown.target.split_once('/').unwrap_or_default();
        let target = Key::new(&shown.kind, namespace, name);
        match named(reader, shown).await {
            Ok(None) => {}
            Ok(source) => drop(wanted.insert(target, source)),
            Err(failure) => {
                failures.insert(format!("cannot show {target}: {failure}"));
                wanted.insert(target, None);
            }
        }
    }

    for (target, source) in wanted.iter().filter_map(|(target, source)| Some((target, source.as_ref()?))) {
        if let Err(failure) = show(tenant, target, mirror_of(source, target, FOR_CONFIG)).await {
            failures.insert(format!("cannot show {target}: {failure}"));
        }
    }
    for kind in CLASSES.into_iter().chain(NAMED) {
        let shown = reader.cache(Side::Tenant, kind).find(&Tag::ImportedFor(FOR_CONFIG));
        for entry in shown.iter().filter(|entry| !wanted.contains_key(&entry.key)) {
            failures.extend(
                hide(tenant, entry).await.err().map(|failure| format!("cannot remove {}: {failure}", entry.key)),
            );
        }
    }
    failures
}

async fn named(reader: &Reader, shown: &Shown) -> Result<Option<Value>, Failure> {
    let (key, cache) = source_of(reader, shown);
    cache.first_attempt().await;
    cache.check().map_err(Failure::Failed)?;
    let Some(entry) = cache.get(&key) else { return Ok(None) };
    let Some(mut source) = reader.host.load(&entry).await? else { return Ok(None) };
    if key.kind == kind::SERVICE {
        source["spec"] = reachable_spec(&source["spec"])?;
    }
    Ok(Some(source))
}

/// The host routes its own addresses for the tenant's pods too, so the address and the ports are all it takes.
fn reachable_spec(spec: &Value) -> Result<Value, Failure> {
    if spec["type"] == "ExternalName" {
        return Ok(json!({"type": "ExternalName", "externalName": spec["externalName"]}));
    }
    if spec["clusterIP"] == "None" {
        return Err(Failure::Failed("a headless Service has no address to show".to_owned()));
    }
    let port = |port: &Value| json!({"name": port["name"], "port": port["port"], "protocol": port["protocol"]});
    Ok(json!({"clusterIP": spec["clusterIP"], "ports": spec["ports"].items().iter().map(port).collect::<Vec<_>>()}))
}

async fn keep_definitions(reader: &Reader, tenant: &Writer) {
    let mut logged = BTreeMap::new();
    loop {
        for kind in reader.kinds().iter().filter(|kind| kind.known_resource().is_none()) {
            let failure = copy_definition(reader, tenant, kind).await.err().map(|failure| failure.to_string());
            if let Some(why) = failure.as_ref().filter(|_| logged.get(kind) != Some(&failure)) {
                tracing::warn!("cannot copy the definition of {kind} to the tenant: {why}");
            }
            logged.insert(kind.clone(), failure);
        }
        let is_missing = |kind: &Kind| !reader.cache(Side::Tenant, kind).is_ready();
        tokio::time::sleep(if reader.kinds().iter().any(is_missing) { RETRY } else { DEFINITION_POLL }).await;
    }
}

async fn copy_definition(reader: &Reader, tenant: &Writer, kind: &Kind) -> Result<(), Failure> {
    let resource = reader.host.resource(kind).await?;
    let key = Key::global(&kind::DEFINITION, &format!("{}.{}", resource.plural, kind.group()));
    if reader.tenant.get(&key).await?.is_some_and(|own| !markers::is_imported(&own)) {
        return Ok(());
    }
    let Some(mut definition) = reader.host.get(&key).await? else { return Ok(()) };
    // One version alone, since the host's conversion webhook is not the tenant's to call.
    let mut version = definition["spec"]["versions"].find("name", kind.version()).cloned().unwrap_or_default();
    version.set(&["storage"], true);
    definition.set(&["spec", "versions"], [version]);
    definition.set(&["spec", "conversion"], json!({"strategy": "None"}));
    show(tenant, &key, mirror_of(&definition, &key, FOR_CONFIG)).await
}
