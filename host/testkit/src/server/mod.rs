//! An API server in memory.

mod read;
mod resources;
mod rights;
mod store;
mod write;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::service_fn;

pub use self::rights::Rights;
pub use self::store::{Change, Store};
use self::write::Write;
use crate::{Body, Call, Clock, Service, Status};

type Plugin = Arc<dyn Fn(&Call, &mut Value, &Store) -> Result<(), Status> + Send + Sync>;
type Observer = Box<dyn Fn(Writer, &Change) + Send + Sync>;

/// Who has changed an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// Through [`Server::request`].
    Test,
    /// Through [`Server::service`].
    Client,
}

#[derive(Clone)]
pub struct Server {
    store: Arc<Mutex<Store>>,
    plugins: Arc<Mutex<Vec<Plugin>>>,
    observers: Arc<Mutex<Vec<Observer>>>,
    clock: Clock,
}

impl Server {
    /// Its UIDs start with `name`, so that two servers share none.
    pub fn new(name: &str, clock: Clock) -> Self {
        let store = Arc::new(Mutex::new(Store::new(name)));
        let server = Self { store, plugins: Arc::default(), observers: Arc::default(), clock };
        for namespace in ["default", "kube-node-lease", "kube-system"] {
            let namespace = json!({"metadata": {"name": namespace}});
            server.request(&Method::POST, "/api/v1/namespaces", namespace).expect("an empty store");
        }
        server
    }

    /// The server for a client with these rights.
    pub fn service(&self, rights: &Rights) -> Service {
        let (server, rights) = (self.clone(), rights.clone());
        Service::new(service_fn(move |request| {
            let (server, rights) = (server.clone(), rights.clone());
            async move { Ok(server.serve(&request, &rights).unwrap_or_else(|status| status.to_response())) }
        }))
    }

    /// A request with every right. A patch is a merge patch.
    pub fn request(&self, method: &Method, path: &str, body: Value) -> Result<Value, Status> {
        self.answer(Writer::Test, &Call::of(method, &path.parse().expect("a path")), body)
    }

    /// Adds an admission plugin, which may change or refuse each object that is about to be stored, and answers reviews.
    pub fn admit(&self, plugin: impl Fn(&Call, &mut Value, &Store) -> Result<(), Status> + Send + Sync + 'static) {
        self.plugins.lock().push(Arc::new(plugin));
    }

    /// Shows `observer` each change as it is stored. It must make no request.
    pub fn observe(&self, observer: impl Fn(Writer, &Change) + Send + Sync + 'static) {
        self.observers.lock().push(Box::new(observer));
    }

    /// The objects of a resource such as `pods`, in all namespaces. Unlike a list, this copies nothing.
    pub fn objects(&self, resource: &str) -> Vec<Arc<Value>> {
        self.store.lock().shared(resource)
    }

    /// Forgets the past: a paged list that would go on from there gets 410, and so does a watch that would miss a change.
    pub fn compact(&self) {
        self.store.lock().compact();
    }

    /// Returns what takes the server back to this moment, as a restore of its etcd does. Open watches are not told.
    pub fn back_up(&self) -> impl FnOnce() + use<> {
        let (store, revision) = (self.store.clone(), self.store.lock().revision());
        move || store.lock().rewind(revision)
    }

    /// The path of a resource such as `pods`. With an empty namespace, that of all namespaces.
    pub fn path(&self, resource: &str, namespace: &str) -> String {
        self.store.lock().resources.iter().find(|it| it.plural == resource).expect("a served resource").path(namespace)
    }

    /// The resource of a kind such as `Pod`.
    pub fn resource_of(&self, kind: &str) -> String {
        self.store.lock().resources.iter().find(|it| it.kind == kind).expect("a served kind").plural.clone()
    }

    fn serve(&self, request: &Request<Bytes>, rights: &Rights) -> Result<Response<Body>, Status> {
        let call = Call::of(request.method(), request.uri());
        let mut body = match &request.body()[..] {
            [] => Value::Null,
            bytes => serde_json::from_slice(bytes).map_err(|error| Status::new(400, error.to_string()))?,
        };
        if call.is("create selfsubjectaccessreviews") {
            body["status"] = json!({"allowed": rights.review(&body["spec"]["resourceAttributes"])});
            return Ok(crate::response(201, &body));
        }
        if call.is("create selfsubjectrulesreviews") {
            body["status"] = rights.rules(&self.store.lock().resources);
            return Ok(crate::response(201, &body));
        }
        rights.check(&call)?;
        if call.verb == "watch" {
            return read::watch(self.store.clone(), &call);
        }
        let content_type = request.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        if call.verb == "patch" && content_type != Some(b"application/merge-patch+json") && merges_lists(&body) {
            return Err(Status::unsupported("how to merge lists"));
        }
        Ok(crate::response(if call.verb == "create" { 201 } else { 200 }, &self.answer(Writer::Client, &call, body)?))
    }

    fn answer(&self, writer: Writer, call: &Call, body: Value) -> Result<Value, Status> {
        let store = &mut *self.store.lock();
        match call.path.as_str() {
            "/readyz" => return Ok(json!("ok")),
            "/version" => return Ok(json!({"gitVersion": "v1.34.0"})),
            "/apis" => return Ok(resources::groups(&store.resources)),
            _ if call.resource.is_empty() => return resources::discovery(&store.resources, &call.api_version),
            _ => {}
        }
        let resource = store.resource(call)?;
        match call.verb {
            "get" => Ok(Value::clone(&*store.get(call)?)),
            "list" => read::list(store, &resource, call),
            _ => {
                let revision = store.revision();
                let write = Write { store, resource, call, plugins: &self.plugins.lock(), now: self.clock.now() };
                let stored = write.apply(body)?;
                for change in store.changes_after(revision)? {
                    self.observers.lock().iter().for_each(|observer| observer(writer, change));
                }
                Ok(stored)
            }
        }
    }
}

/// Without a list, or with one that is replaced whole, a strategic merge patch is a merge patch.
fn merges_lists(patch: &Value) -> bool {
    let mut fields = patch.as_object().into_iter().flatten();
    fields.any(|(field, value)| (value.is_array() && field != "tolerations") || merges_lists(value))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
