//! One API server: requests to it, and caches that follow it.

mod api;
mod budget;
mod cache;
mod connect;
mod entry;
mod list;
mod ranges;
mod throttle;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub use api::{Api, ApiError, Patch};
pub use budget::{Budget, OverBudget};
pub use cache::{Cache, Change, Listener, Scope, State};
pub use connect::{brief, connect, connect_inline, connect_with, from_file as config_at, from_text as config_in};
pub use entry::{Entry, Tag};

use podferry_model::{Json, Key, Kind, Received, kind};
use podferry_pipeline::config::RateLimit;

use self::throttle::Throttle;
use crate::environment::Environment;

const JSON: &str = "application/json";

/// Whatever a request returns is put in the caches at once, so they are never older than podferry's own writes.
pub struct Cluster {
    pub api: Arc<Api>,
    throttle: Option<Throttle>,
    caches: Mutex<BTreeMap<Scope, Arc<Watched>>>,
    watches: Arc<Watches>,
}

/// The watches of all views of a cluster. Each lasts as long as a view that has used it.
struct Watches {
    api: Arc<Api>,
    budget: Option<Arc<Budget>>,
    running: Mutex<BTreeMap<Scope, Weak<Watched>>>,
}

struct Watched {
    cache: Arc<Cache>,
    _watch: AbortOnDropHandle<()>,
}

/// How to delete an object. There is no way to leave out the UID.
pub struct Deletion<'a> {
    pub uid: &'a str,
    /// Only if the object is still at this resource version.
    pub version: Option<u64>,
    pub grace_seconds: Option<i64>,
}

impl<'a> Deletion<'a> {
    pub fn of(uid: &'a str) -> Self {
        Self { uid, version: None, grace_seconds: None }
    }
}

impl Cluster {
    fn new(api: Api, budget: Option<Arc<Budget>>) -> Self {
        let api = Arc::new(api);
        let watches = Arc::new(Watches { api: api.clone(), budget, running: Mutex::default() });
        Self { api, throttle: None, caches: Mutex::default(), watches }
    }

    pub fn env(&self) -> &Arc<Environment> {
        &self.api.env
    }

    /// A cluster that is one tenant's alone: the metrics count its watches as that tenant's too.
    pub fn owned_by(self, tenant: &str) -> Self {
        Self::new(self.api.on_behalf_of(tenant), None)
    }

    /// A cluster whose caches count against a budget.
    pub fn with_budget(self, budget: Arc<Budget>) -> Self {
        Self::new(Api::clone(&self.api), Some(budget))
    }

    /// The same connections and watches, with a tenant's own metrics and limit on writes.
    pub fn view(&self, tenant: &str, limit: Option<RateLimit>) -> Self {
        let (api, watches) = (Arc::new(self.api.on_behalf_of(tenant)), self.watches.clone());
        Self { api, throttle: limit.map(Throttle::new), caches: Mutex::default(), watches }
    }

    /// The cache of a scope. The first call starts its watch, which all later callers share.
    pub fn cache(&self, scope: Scope) -> Arc<Cache> {
        self.caches.lock().entry(scope).or_insert_with_key(|scope| self.watches.join(scope)).cache.clone()
    }

    /// Asks the API server itself.
    pub async fn get(&self, key: &Key) -> Result<Option<Value>, ApiError> {
        let path = self.api.object_path(key, "").await?;
        match self.api.fetch(Method::GET, &path, JSON, None).await {
            Ok(answer) => self.remember(&key.kind, &answer).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The same for an object's UID alone, which even an unreadable one has.
    pub async fn uid_of(&self, key: &Key) -> Result<Option<String>, ApiError> {
        let answer = match self.api.fetch(Method::GET, &self.api.object_path(key, "").await?, JSON, None).await {
            Err(error) if error.is_not_found() => return Ok(None),
            answer => answer?,
        };
        let object = self.api.receive(&answer)?;
        self.put_ahead(&key.kind, &object);
        Ok(Some(object.fields.uid().to_owned()))
    }

    /// The whole object, which for a Secret or a ConfigMap takes a request.
    pub async fn load(&self, entry: &Entry) -> Result<Option<Value>, ApiError> {
        if entry.is_redacted { self.get(&entry.key).await } else { Ok(Some(entry.value())) }
    }

    pub async fn create(&self, kind: &Kind, object: &Value) -> Result<Value, ApiError> {
        let path = self.api.collection_path(kind, object.namespace()).await?;
        self.remember(kind, &self.write(Method::POST, &path, JSON, object).await?)
    }

    /// Writes an object or a subresource of it, if its resource version is still the latest.
    pub async fn replace(&self, kind: &Kind, subresource: &str, object: &Value) -> Result<Value, ApiError> {
        let path = self.api.object_path(&Key::of(kind, object), subresource).await?;
        self.remember(kind, &self.write(Method::PUT, &path, JSON, object).await?)
    }

    /// The same for a pod's status. The API server keeps the spec that it has, so none is sent, and none returned.
    pub async fn replace_pod_status(&self, mut pod: Value) -> Result<Value, ApiError> {
        pod.unset(&["spec"]);
        let path = self.api.object_path(&Key::of(&kind::POD, &pod), "status").await?;
        let answer = self.write(Method::PUT, &path, JSON, &pod).await?;
        let stored = self.api.receive(&answer)?;
        self.put_ahead(&kind::POD, &stored);
        Ok(stored.fields)
    }

    /// Patches the object with this UID, and no successor of it.
    pub async fn patch(&self, key: &Key, uid: &str, subresource: &str, patch: Patch) -> Result<Value, ApiError> {
        let (content_type, Patch::Merge(mut body) | Patch::Strategic(mut body)) = (patch.content_type(), patch);
        body.set(&["metadata", "uid"], uid);
        let path = self.api.object_path(key, subresource).await?;
        self.remember(&key.kind, &self.write(Method::PATCH, &path, content_type, &body).await?)
    }

    /// Posts to a subresource that acts and stores nothing of its own, such as `binding` or `token`.
    pub async fn post(&self, key: &Key, subresource: &str, body: &Value) -> Result<Value, ApiError> {
        self.api.request(Method::POST, &self.api.object_path(key, subresource).await?, Some(body)).await
    }

    /// An object that is already gone is a success.
    pub async fn delete(&self, key: &Key, deletion: Deletion<'_>) -> Result<(), ApiError> {
        let version = deletion.version.map(|version| version.to_string());
        let options = json!({
            "preconditions": {"uid": deletion.uid, "resourceVersion": version},
            "gracePeriodSeconds": deletion.grace_seconds,
        });
        match self.write(Method::DELETE, &self.api.object_path(key, "").await?, JSON, &options).await {
            // A graceful deletion answers with the object, and the others with a Status or its last state.
            Ok(answer) if deletion.grace_seconds != Some(0) => {
                let object = self.api.receive(&answer)?;
                if object.fields.is_terminating() {
                    self.put_ahead(&key.kind, &object);
                }
                Ok(())
            }
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Bytes, ApiError> {
        if let Some(throttle) = &self.throttle {
            throttle.turn().await;
        }
        self.api.fetch(method, path, content_type, Some(body)).await
    }

    fn remember(&self, kind: &Kind, answer: &[u8]) -> Result<Value, ApiError> {
        let object = self.api.receive(answer)?;
        self.put_ahead(kind, &object);
        self.api.whole(object)
    }

    fn put_ahead(&self, kind: &Kind, object: &Received) {
        let namespace = object.fields.namespace();
        let covers = |scope: &Scope| {
            scope.kind == *kind && (scope.namespace.is_empty() || namespace.is_empty() || scope.namespace == namespace)
        };
        let caches: Vec<_> =
            self.caches.lock().iter().filter(|(scope, _)| covers(scope)).map(|(_, to)| to.cache.clone()).collect();
        caches.iter().for_each(|cache| cache.put_ahead(object.clone()));
    }
}

impl Watches {
    fn join(&self, scope: &Scope) -> Arc<Watched> {
        let mut running = self.running.lock();
        running.get(scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let cache = Arc::new(Cache::new(self.api.side, scope.clone(), self.budget.clone()));
            let watch = AbortOnDropHandle::new(tokio::spawn(watch::follow(self.api.clone(), cache.clone())));
            let watched = Arc::new(Watched { cache, _watch: watch });
            running.retain(|_, watched| watched.strong_count() > 0);
            running.insert(scope.clone(), Arc::downgrade(&watched));
            watched
        })
    }
}
