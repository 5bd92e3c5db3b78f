//! One API server: requests to it, and caches that follow it.
//!
//! A [`Cluster`] changes nothing that is stored. That takes a [`Writer`].

mod budget;
mod cache;
mod connect;
mod dial;
mod entry;
mod error;
mod kubeconfig;
mod list;
mod queries;
mod ranges;
mod rules;
mod throttle;
mod transport;
mod watch;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use podferry_model::kind::Resource;
use podferry_model::{Json, Key, Kind, Received, Side, Uid};
use serde_json::Value;

pub use budget::{Budget, OverBudget};
pub use cache::{Cache, CacheState, Change, Listener, Scope};
pub use connect::{connect, connect_inline, connect_with};
pub use dial::{bare_host, dial};
pub use entry::{Entry, Tag};
pub use error::ApiError;
pub use kubeconfig::{brief, from_file as config_at, from_text as config_in, resolve as config_of};
pub use list::Filter;
pub use queries::{DryRun, Review};
pub use rules::Rules;
pub use writer::{Deletion, Patch, Writer};

use self::transport::Transport;
use self::watch::{Watched, Watches};
use crate::environment::Environment;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Whatever a request returns is put in the caches at once, so they are never older than podferry's own writes.
#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    /// Those that this handle and its clones have used. A watch ends with its last user.
    caches: Arc<Mutex<BTreeMap<Scope, Arc<Watched>>>>,
    watches: Arc<Watches>,
}

impl Cluster {
    fn new(transport: Transport, budget: Option<Arc<Budget>>) -> Self {
        let transport = Arc::new(transport);
        Self { watches: Arc::new(Watches::new(transport.clone(), budget)), caches: Arc::default(), transport }
    }

    /// The same connections and watches, with the requests counted as a tenant's, or as nobody's.
    pub fn view(&self, tenant: Option<&str>) -> Self {
        let transport = Arc::new(self.transport.on_behalf_of(tenant));
        Self { transport, caches: Arc::default(), watches: self.watches.clone() }
    }

    pub fn env(&self) -> &Arc<Environment> {
        self.transport.env()
    }

    pub fn side(&self) -> Side {
        self.transport.side
    }

    pub fn url(&self) -> &http::Uri {
        &self.transport.connection.url
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.transport.connection.default_namespace
    }

    /// The namespace of the pod that podferry runs in, if it uses that pod's service account.
    pub fn own_namespace(&self) -> Option<String> {
        self.transport.connection.file.is_none().then(|| self.default_namespace().to_owned())
    }

    /// Gives up on requests to this server that take longer, as on a server that cannot be reached.
    pub async fn within<T, E: From<ApiError>>(
        &self,
        limit: Duration,
        requests: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.transport.within(limit, requests).await
    }

    /// Fails as "not found" for a kind that this API server does not serve.
    pub async fn resource(&self, kind: &Kind) -> Result<Resource, ApiError> {
        self.transport.resource(kind).await
    }

    /// The cache of a scope. The first call starts its watch, which all later callers share.
    pub fn cache(&self, scope: Scope) -> Arc<Cache> {
        self.caches.lock().entry(scope).or_insert_with_key(|scope| self.watches.join(scope)).cache.clone()
    }

    /// Asks the API server itself.
    pub async fn get(&self, key: &Key) -> Result<Option<Value>, ApiError> {
        let path = self.transport.object_path(key, None).await?;
        match self.transport.fetch(Method::GET, &path, JSON, None).await {
            Ok(answer) => self.remember(&key.kind, &answer).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The same for an object's UID alone, which even an unreadable one has.
    pub async fn uid_of(&self, key: &Key) -> Result<Option<Uid>, ApiError> {
        let answer =
            match self.transport.fetch(Method::GET, &self.transport.object_path(key, None).await?, JSON, None).await {
                Err(error) if error.is_not_found() => return Ok(None),
                answer => answer?,
            };
        let object = self.transport.receive(&answer)?;
        self.put_ahead(&key.kind, &object);
        Ok(Some(Uid::of(&object.fields)))
    }

    /// The whole object, which for a Secret or a ConfigMap takes a request.
    pub async fn load(&self, entry: &Entry) -> Result<Option<Value>, ApiError> {
        if entry.is_redacted { self.get(&entry.key).await } else { Ok(Some(entry.value())) }
    }

    fn remember(&self, kind: &Kind, answer: &[u8]) -> Result<Value, ApiError> {
        let object = self.transport.receive(answer)?;
        self.put_ahead(kind, &object);
        self.transport.whole(object)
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
