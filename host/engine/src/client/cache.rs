//! The objects of one kind, as a watch and podferry's own requests last saw them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use podferry_guard as guard;
use podferry_model::{Json, Key, Kind, Received, Side};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{ApiError, Budget, Entry, Tag};
use crate::panic;

const FIRST_ATTEMPT: Duration = Duration::from_secs(5);

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub kind: Kind,
    /// Empty for all namespaces. A kind without namespaces ignores it.
    pub namespace: String,
    /// Whether Secrets and ConfigMaps keep their values.
    with_data: bool,
}

impl Scope {
    pub fn new(kind: &Kind, namespace: &str) -> Self {
        let global = kind.known_resource().is_some_and(|resource| !resource.namespaced);
        Self { kind: kind.clone(), namespace: if global { "" } else { namespace }.to_owned(), with_data: false }
    }

    /// For a reader of whole objects. Only for Secrets and ConfigMaps does that take a watch of its own.
    pub fn whole(self) -> Self {
        Self { with_data: guard::holds_data(self.kind.as_str()), ..self }
    }

    pub(super) fn redacts(&self) -> bool {
        guard::holds_data(self.kind.as_str()) && !self.with_data
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CacheState {
    Loading,
    /// The cache has listed. It stays so through an outage, holding what it last saw.
    Ready,
    /// The kind is not served or may not be read. The watch keeps trying.
    Unavailable(ApiError),
    /// No list has succeeded yet, for a cause that says nothing of what there is. The watch keeps trying.
    Failing(ApiError),
}

impl CacheState {
    /// Whether there may be objects that the cache will show later.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Loading | Self::Failing(_))
    }
}

pub enum Change<'a> {
    /// The first list is complete, or has been refused. Its objects are not announced one by one.
    Listed,
    /// For a deletion, `old` is the object's last state.
    Object { old: Option<&'a Arc<Entry>>, new: Option<&'a Arc<Entry>> },
}

/// Called on the watch's task with no lock held. It must not block.
pub type Listener = Arc<dyn Fn(&Change) + Send + Sync>;
type WeakListener = Weak<dyn Fn(&Change) + Send + Sync>;

pub struct Cache {
    pub side: Side,
    pub scope: Scope,
    /// Keyed at random, so that nobody can make two tags collide.
    pub(super) hasher: RandomState,
    pub(super) budget: Option<Arc<Budget>>,
    content: RwLock<Content>,
    state: Mutex<CacheState>,
    /// Since when the watch has failed, and its last error.
    outage: Mutex<Option<(Instant, ApiError)>>,
    /// Not a `watch` channel, which wakes its receivers in a random order.
    state_changed: Notify,
    listeners: Mutex<Vec<WeakListener>>,
}

#[derive(Default)]
struct Content {
    entries: BTreeMap<Key, Arc<Entry>>,
    /// By tag, and then by the entry's address.
    index: BTreeMap<(u64, usize), Arc<Entry>>,
    /// The watch has delivered everything up to this resource version.
    watched: u64,
    /// Entries that came from podferry's own requests since the latest list began.
    ahead: HashSet<Key>,
    /// The highest resource version among them, also of those that the watch has confirmed.
    answered: u64,
    changes: u64,
}

impl Cache {
    pub(super) fn new(side: Side, scope: Scope, budget: Option<Arc<Budget>>) -> Self {
        Self {
            side,
            scope,
            budget,
            hasher: RandomState::new(),
            content: RwLock::default(),
            state: Mutex::new(CacheState::Loading),
            outage: Mutex::default(),
            state_changed: Notify::new(),
            listeners: Mutex::default(),
        }
    }

    pub fn state(&self) -> CacheState {
        self.state.lock().clone()
    }

    pub fn is_ready(&self) -> bool {
        *self.state.lock() == CacheState::Ready
    }

    /// Why it cannot be read.
    pub fn check(&self) -> Result<(), String> {
        match self.state() {
            CacheState::Ready => Ok(()),
            CacheState::Loading => Err(format!("{} is being listed in the {}", self.scope.kind, self.side)),
            CacheState::Unavailable(error) | CacheState::Failing(error) => Err(error.to_string()),
        }
    }

    /// The last error of a watch that has had nothing but errors for this long.
    pub fn outage(&self, at_least: Duration) -> Option<ApiError> {
        let (since, error) = self.outage.lock().clone()?;
        (since.elapsed() >= at_least).then_some(error)
    }

    /// Waits, through any outage, until the cache is ready or known to be unavailable.
    pub async fn settled(&self) -> CacheState {
        self.until(|state| !state.is_pending()).await
    }

    /// Waits until the first list has succeeded or failed.
    pub async fn answered(&self) -> CacheState {
        self.until(|state| *state != CacheState::Loading).await
    }

    /// The same, but only briefly, so that a kind that cannot be listed holds nothing else up.
    pub async fn first_attempt(&self) -> CacheState {
        timeout(FIRST_ATTEMPT, self.answered()).await.unwrap_or(CacheState::Loading)
    }

    pub async fn ready(&self) {
        self.until(|state| *state == CacheState::Ready).await;
    }

    async fn until(&self, is_wanted: impl Fn(&CacheState) -> bool) -> CacheState {
        loop {
            let changed = self.state_changed.notified();
            let state = self.state();
            if is_wanted(&state) {
                return state;
            }
            changed.await;
        }
    }

    /// The listener is called for as long as the returned handle lives.
    #[must_use]
    pub fn listen(&self, listener: impl Fn(&Change) + Send + Sync + 'static) -> Listener {
        let listener: Listener = Arc::new(listener);
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        listener
    }

    /// Wakes `changed` at each change, for as long as the returned handle lives.
    #[must_use]
    pub fn notify(&self, changed: &Arc<Notify>) -> Listener {
        let changed = changed.clone();
        self.listen(move |_| changed.notify_one())
    }

    /// Grows whenever an entry comes or goes.
    pub fn changes(&self) -> u64 {
        self.content.read().changes
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        self.content.read().entries.get(key).cloned()
    }

    /// Sorted by namespace and name. With an empty namespace: all of them.
    pub fn list(&self, namespace: &str) -> Vec<Arc<Entry>> {
        let content = self.content.read();
        let from = content.entries.range(Key::new(&self.scope.kind, namespace, "")..).map(|(_, entry)| entry);
        from.take_while(|entry| namespace.is_empty() || entry.key.namespace == namespace).cloned().collect()
    }

    /// Sorted by namespace and name.
    pub fn find(&self, tag: &Tag) -> Vec<Arc<Entry>> {
        let mut found: Vec<_> = self.content.read().tagged(self.hasher.hash_one(tag)).cloned().collect();
        found.sort_by(|one, other| one.key.cmp(&other.key));
        found
    }

    pub fn has(&self, tag: &Tag) -> bool {
        self.content.read().tagged(self.hasher.hash_one(tag)).next().is_some()
    }

    /// Takes the answer to a request, unless the watch is already past it: the object may be gone by now.
    pub(super) fn put_ahead(&self, object: Received) {
        let Some(entry) = self.entry(object) else { return };
        self.change(|content| {
            let version = entry.version;
            let change = if version > content.watched { content.put(entry)? } else { return None };
            content.answered = content.answered.max(version);
            content.ahead.extend(change.1.iter().map(|entry| entry.key.clone()));
            Some(change)
        });
    }

    pub(super) fn put_watched(&self, object: Received) {
        let (key, version) = (Key::of(&self.scope.kind, &object.fields), object.fields.version().unwrap_or_default());
        // The echo of podferry's own write is the usual case, and needs no new entry.
        let is_known = self.get(&key).is_some_and(|known| known.version >= version);
        let entry = (!is_known).then(|| self.entry(object)).flatten();
        self.change(|content| {
            content.watched = version;
            content.ahead.remove(&key);
            content.put(entry?)
        });
    }

    pub(super) fn remove_watched(&self, object: Received) {
        let Some(last) = self.entry(object) else { return };
        self.change(|content| {
            content.watched = last.version;
            if content.entries.get(&last.key)?.version > last.version {
                return None;
            }
            content.remove(&last.key);
            Some((Some(last), None))
        });
    }

    pub(super) fn begin_list(&self) {
        let mut content = self.content.write();
        content.ahead.clear();
        content.answered = 0;
    }

    /// Whether it holds the answer to a request that the watch has not reached.
    pub(super) fn is_ahead(&self) -> bool {
        let content = self.content.read();
        content.answered > content.watched
    }

    /// None for an object whose spec cannot be parsed.
    pub(super) fn entry(&self, object: Received) -> Option<Arc<Entry>> {
        let known = self.get(&Key::of(&self.scope.kind, &object.fields));
        let entry = Entry::new(self, object, known.as_deref());
        let entry = entry.inspect_err(|error| tracing::warn!("an object is ignored: {error}")).ok()?;
        // A relist then holds no second copy of what has not changed.
        Some(known.filter(|known| known.has_content_of(&entry)).unwrap_or_else(|| Arc::new(entry)))
    }

    /// Replaces the content with a complete list, and announces what the watch had missed.
    pub(super) fn finish_list(&self, listed: Vec<Arc<Entry>>, version: u64) {
        let mut listed: BTreeMap<Key, Arc<Entry>> =
            listed.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
        let mut changes = Vec::new();
        let mut content = self.content.write();
        content.watched = version;
        for key in content.entries.keys().chain(listed.keys()).cloned().collect::<BTreeSet<_>>() {
            let (old, new) = (content.entries.get(&key).cloned(), listed.remove(&key));
            let is_newer = content.ahead.contains(&key) && old.as_ref().is_some_and(|old| old.version > version);
            if is_newer || old.as_ref().map(Arc::as_ptr) == new.as_ref().map(Arc::as_ptr) {
                continue;
            }
            // Not by version: those of a restored cluster go backwards.
            content.remove(&key);
            new.iter().for_each(|new| content.insert(new));
            changes.push((old, new));
        }
        drop(content);
        self.end_outage();

        if self.settle(CacheState::Ready) == CacheState::Ready {
            changes
                .iter()
                .for_each(|(old, new)| self.announce(&Change::Object { old: old.as_ref(), new: new.as_ref() }));
        } else {
            self.announce(&Change::Listed);
        }
    }

    pub(super) fn end_outage(&self) {
        *self.outage.lock() = None;
    }

    /// A cache that has listed keeps its content: losing a right does not mean that the objects are gone.
    pub(super) fn note_error(&self, error: ApiError) {
        let mut outage = self.outage.lock();
        let since = outage.take().map_or_else(Instant::now, |(since, _)| since);
        *outage = Some((since, error.clone()));
        drop(outage);
        if self.is_ready() {
            return;
        }
        let is_definite = error.is_forbidden() || error.is_not_found();
        let earlier =
            self.settle(if is_definite { CacheState::Unavailable(error) } else { CacheState::Failing(error) });
        if is_definite && earlier.is_pending() {
            self.announce(&Change::Listed);
        }
    }

    /// Returns the earlier state.
    fn settle(&self, state: CacheState) -> CacheState {
        let earlier = std::mem::replace(&mut *self.state.lock(), state);
        self.state_changed.notify_waiters();
        earlier
    }

    fn change(&self, apply: impl FnOnce(&mut Content) -> Option<Difference>) {
        let changed = apply(&mut self.content.write());
        if let Some((old, new)) = changed {
            self.announce(&Change::Object { old: old.as_ref(), new: new.as_ref() });
        }
    }

    fn announce(&self, change: &Change) {
        let listeners: Vec<Listener> = self.listeners.lock().iter().filter_map(Weak::upgrade).collect();
        for listener in listeners {
            // Tenants share the host's caches.
            if let Err(panic) = panic::catch_now(|| listener(change)) {
                tracing::error!(kind = %self.scope.kind, "a change was missed: {panic}");
            }
        }
    }
}

/// An entry before and after.
type Difference = (Option<Arc<Entry>>, Option<Arc<Entry>>);

impl Content {
    fn tagged(&self, id: u64) -> impl Iterator<Item = &Arc<Entry>> {
        self.index.range((id, 0)..=(id, usize::MAX)).map(|(_, entry)| entry)
    }

    fn put(&mut self, entry: Arc<Entry>) -> Option<Difference> {
        if self.entries.get(&entry.key).is_some_and(|known| known.version >= entry.version) {
            return None;
        }
        let old = self.remove(&entry.key);
        self.insert(&entry);
        Some((old, Some(entry)))
    }

    fn insert(&mut self, entry: &Arc<Entry>) {
        for tag in &entry.tags {
            self.index.insert((*tag, Arc::as_ptr(entry).addr()), entry.clone());
        }
        self.entries.insert(entry.key.clone(), entry.clone());
        self.changes += 1;
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<Entry>> {
        let entry = self.entries.remove(key)?;
        self.ahead.remove(key);
        self.changes += 1;
        for tag in &entry.tags {
            self.index.remove(&(*tag, Arc::as_ptr(&entry).addr()));
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use podferry_model::kind::{POD, SECRET};
    use serde_json::json;

    use super::*;

    fn pod(name: &str, version: u64) -> Received<'static> {
        let fields = json!({"metadata": {"namespace": "n", "name": name, "resourceVersion": version.to_string()}});
        Received { fields, ..Received::default() }
    }

    fn listed(pods: &[(&str, u64)], version: u64) -> Cache {
        let cache = Cache::new(Side::Tenant, Scope::new(&POD, ""), None);
        relist(&cache, pods, version);
        cache
    }

    fn relist(cache: &Cache, pods: &[(&str, u64)], version: u64) {
        cache
            .finish_list(pods.iter().filter_map(|&(name, version)| cache.entry(pod(name, version))).collect(), version);
    }

    fn content(cache: &Cache) -> String {
        cache.list("").iter().map(|entry| format!("{}@{}", entry.key.name, entry.version)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let cache = listed(&[("a", 1)], 1);
        cache.put_ahead(pod("a", 9));
        cache.put_watched(pod("a", 5));
        cache.remove_watched(pod("a", 6));
        assert_eq!(content(&cache), "a@9");
    }

    #[test]
    fn a_late_answer_does_not_revive_a_deleted_object() {
        let cache = listed(&[("a", 1)], 1);
        cache.remove_watched(pod("a", 6));
        cache.put_ahead(pod("a", 5));
        assert_eq!(content(&cache), "");
    }

    #[test]
    fn a_relist_announces_missed_changes_and_keeps_writes_made_during_it() {
        let cache = listed(&[("changed", 1), ("gone", 2), ("same", 3)], 3);
        cache.begin_list();
        cache.put_ahead(pod("new", 11));
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let _listener = cache.listen(move |change| {
            if let Change::Object { old: Some(old), new } = change {
                log.lock().push((old.key.name.clone(), new.is_some()));
            }
        });
        relist(&cache, &[("changed", 8), ("same", 3)], 10);
        assert_eq!(content(&cache), "changed@8 new@11 same@3");
        assert_eq!(*seen.lock(), [("changed".to_owned(), true), ("gone".to_owned(), false)]);
    }

    #[test]
    fn a_restored_cluster_takes_the_cache_back_with_it() {
        let cache = listed(&[("a", 50)], 50);
        cache.put_ahead(pod("b", 60));
        cache.begin_list();
        relist(&cache, &[("a", 7)], 7);
        assert_eq!(content(&cache), "a@7");
        assert_eq!(cache.find(&Tag::OnNode("")).len(), 1);
    }

    #[test]
    fn a_pods_entry_follows_its_status_spec_and_markers_whichever_changes() {
        let cache = Cache::new(Side::Host, Scope::new(&POD, "n"), None);
        let volume = |name| json!([{"name": "v", "secret": {"secretName": name}}]);
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"volumes": volume("one")}});
        let marks = json!({"labels": {"podferry.io/tenant": "t"}, "annotations": {"podferry.io/name": "a"}});
        let applied = json!({"podferry.io/applied": r#"{"needs": [["v1/Secret", "hidden"]]}"#});
        for (version, (change, names)) in (1..).zip([
            (json!({"metadata": {"namespace": "n", "name": "a"}}), ""),
            (json!({"metadata": marks}), "one"),
            (json!({"status": {"phase": "Running"}}), "one"),
            (json!({"spec": {"volumes": volume("two")}}), "two"),
            (json!({"metadata": {"annotations": applied}}), "hidden two"),
        ]) {
            json_patch::merge(&mut pod, &change);
            pod["metadata"]["resourceVersion"] = format!("{version}").into();
            cache.put_ahead(Received::read(&format!("{pod:#}"), Side::Host).unwrap());
            let entry = cache.list("").remove(0);
            assert_eq!((&*entry.text(), entry.value()), (&*pod.to_string(), pod.clone()));
            assert_eq!(entry.names.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(" "), names);
        }
    }

    #[test]
    fn a_secrets_values_are_not_kept() {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
        let secret = json!({"metadata": {"annotations": annotations}, "data": {"password": "hunter2"}});
        let kept_on = |side| {
            let cache = Cache::new(side, Scope::new(&SECRET, ""), None);
            cache.entry(Received { fields: secret.clone(), ..Received::default() }).unwrap()
        };
        for entry in [kept_on(Side::Tenant), kept_on(Side::Host)] {
            assert!(entry.is_redacted && !entry.text().contains("hunter2"));
        }
        assert!(kept_on(Side::Host).text().contains("password"));
    }
}
