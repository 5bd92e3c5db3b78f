//! JSON requests to an API server, and their errors.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use parking_lot::Mutex;
use podferry_model::kind::Resource;
use podferry_model::{Json, Key, Kind, Received, Side, to_text};
use serde_json::{Value, json};

use super::connect::Credentials;
use crate::environment::Environment;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
/// As JSON, with its escapes and `managedFields`, an object can be several times as large as in etcd.
pub(super) const MAX_OBJECT_BYTES: usize = 32 << 20;
/// A refusal may quote all that it refuses.
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Api {
    pub env: Arc<Environment>,
    pub side: Side,
    pub url: http::Uri,
    pub default_namespace: String,
    /// Whose requests these are in the metrics. Empty for what tenants share.
    tenant: String,
    credentials: Arc<Credentials>,
    discovered: Arc<Mutex<HashMap<Kind, Resource>>>,
}

pub enum Patch {
    Merge(Value),
    Strategic(Value),
}

impl Patch {
    pub(super) fn content_type(&self) -> &'static str {
        match self {
            Self::Merge(_) => "application/merge-patch+json",
            Self::Strategic(_) => "application/strategic-merge-patch+json",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the {side} answered: {message}")]
    Refused {
        side: Side,
        code: u16,
        reason: String,
        message: String,
        is_permanent: bool,
        retry_after: Option<Duration>,
    },
    /// The object is beyond podferry's limits.
    #[error("the {side}'s {cause}")]
    Unreadable { side: Side, cause: String },
    #[error("cannot reach the {side}'s API server: {cause}")]
    Unreachable { side: Side, cause: String },
}

impl ApiError {
    pub(super) fn from_status(side: Side, code: u16, status: &Value, retry_after: Option<Duration>) -> Self {
        let message = status["message"].as_str().map_or_else(|| format!("HTTP status {code}"), clip);
        let names_a_field = status["details"]["causes"].items().iter().any(|cause| cause["field"].is_string());
        // A webhook or a policy can answer with any code, but the API server then names it first.
        let is_permanent = match code {
            413 => message.starts_with("Request entity too large"),
            422 => names_a_field && !message.starts_with("admission webhook"),
            _ => false,
        };
        Self::Refused { side, code, reason: status["reason"].text().to_owned(), message, is_permanent, retry_after }
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == "AlreadyExists")
    }

    /// The API server itself refuses this content, as it will every time. An admission policy may change its mind.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Refused { is_permanent: true, .. })
    }

    /// Validation or admission refuses this content.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
    }

    /// The API server is down or overloaded, and has said nothing about the request itself.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { code: 429.., .. })
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl Api {
    pub(super) fn new(
        env: Arc<Environment>,
        side: Side,
        url: http::Uri,
        default_namespace: String,
        credentials: Credentials,
    ) -> Self {
        Self {
            env,
            side,
            url,
            default_namespace,
            tenant: String::new(),
            credentials: credentials.into(),
            discovered: Arc::default(),
        }
    }

    pub(super) fn on_behalf_of(&self, tenant: &str) -> Self {
        Self { tenant: tenant.to_owned(), ..self.clone() }
    }

    /// The namespace of the pod that podferry runs in, if it uses that pod's service account.
    pub fn own_namespace(&self) -> Option<String> {
        self.credentials.file.is_none().then(|| self.default_namespace.clone())
    }

    /// For the requests from now on. Watches that are open go on as they are.
    pub fn use_credentials(&self, config: kube::Config) -> anyhow::Result<()> {
        self.credentials.replace(config)
    }

    /// Whether this very server answers at another address too, as its certificate shows.
    pub async fn answers_at(&self, address: std::net::SocketAddr) -> bool {
        let (Some(client), Ok(request)) =
            (self.credentials.anonymous_at(address), Request::get("/livez").body(Body::empty()))
        else {
            return false;
        };
        matches!(tokio::time::timeout(Duration::from_secs(3), client.send(request)).await, Ok(Ok(_)))
    }

    /// Sends a request with podferry's credentials, and returns whatever comes back.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let method = request.method().clone();
        let answer = self.credentials.client().await.send(request).await;
        let code = answer.as_ref().map_or(0, |answer| answer.status().as_u16());
        self.env.telemetry.api_request(&self.tenant, &self.side.to_string(), method.as_str(), code);
        if matches!(code, 0 | 401) {
            self.credentials.note_refusal();
        }
        answer.map_err(|error| self.unreachable(&error))
    }

    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        self.parse(&self.fetch(method, path, "application/json", body).await?)
    }

    pub async fn patch(&self, path: &str, patch: &Patch) -> Result<Value, ApiError> {
        let (Patch::Merge(body) | Patch::Strategic(body)) = patch;
        self.parse(&self.fetch(Method::PATCH, path, patch.content_type(), Some(body)).await?)
    }

    pub async fn fetch(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Bytes, ApiError> {
        let exchange = async { self.collect(self.open(method, path, content_type, body).await?).await };
        self.within(REQUEST_TIMEOUT, exchange).await
    }

    /// Gives up on requests to this server that take longer, as on a server that cannot be reached.
    pub async fn within<T, E: From<ApiError>>(
        &self,
        limit: Duration,
        requests: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        tokio::time::timeout(limit, requests).await.map_err(|error| self.unreachable(&error))?
    }

    /// A tenant's server may pass on the answer of any server that the tenant runs.
    async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        let limit = if self.side == Side::Tenant { MAX_OBJECT_BYTES } else { usize::MAX };
        Ok(Limited::new(body, limit).collect().await.map_err(|error| self.unreachable(&*error))?.to_bytes())
    }

    /// The body of a successful answer, not yet read.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Body, ApiError> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, content_type).header(ACCEPT, "application/json");
        let body = body.map_or_else(Body::empty, |body| to_text(body).into_bytes().into());
        let (head, body) = self.send(request.body(body).map_err(|error| self.unreachable(&error))?).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status = self.collect(body).await.and_then(|text| self.parse(&text)).unwrap_or_default();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(ApiError::from_status(self.side, head.status.as_u16(), &status, seconds.map(Duration::from_secs)))
    }

    pub(super) fn decode<'a, T: serde::Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, ApiError> {
        serde_json::from_slice(bytes).map_err(|error| self.garbled(&error))
    }

    pub(super) fn receive<'a>(&self, bytes: &'a [u8]) -> Result<Received<'a>, ApiError> {
        let text = str::from_utf8(bytes).map_err(|error| self.garbled(&error))?;
        Received::read(text, self.side).map_err(|error| self.garbled(&error))
    }

    pub(super) fn whole(&self, object: Received) -> Result<Value, ApiError> {
        object.whole().map_err(|error| ApiError::Unreadable { side: self.side, cause: error.to_string() })
    }

    fn parse(&self, bytes: &[u8]) -> Result<Value, ApiError> {
        self.whole(self.receive(bytes)?)
    }

    fn garbled(&self, error: &dyn std::error::Error) -> ApiError {
        ApiError::Unreachable { side: self.side, cause: format!("its answer is no API's: {error}") }
    }

    pub(super) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        ApiError::Unreachable { side: self.side, cause: root.to_string() }
    }

    /// Fails as "not found" for a kind that this API server does not serve.
    pub async fn resource(&self, kind: &Kind) -> Result<Resource, ApiError> {
        if let Some(resource) = kind.known_resource().or_else(|| self.discovered.lock().get(kind).cloned()) {
            return Ok(resource);
        }
        let served = match self.request(Method::GET, &group_path(kind), None).await {
            Err(error) if error.is_not_found() => Value::Null,
            other => other?,
        };
        let is_it = |listed: &&Value| listed["kind"] == kind.name() && !listed["name"].text().contains('/');
        let Some(listed) = served["resources"].items().iter().find(is_it) else {
            let status = json!({"message": format!("{kind} is not served")});
            return Err(ApiError::from_status(self.side, 404, &status, None));
        };
        let resource =
            Resource { plural: listed["name"].text().to_owned().into(), namespaced: listed["namespaced"] == true };
        self.discovered.lock().insert(kind.clone(), resource.clone());
        Ok(resource)
    }

    /// With an empty namespace: the objects of all namespaces.
    pub async fn collection_path(&self, kind: &Kind, namespace: &str) -> Result<String, ApiError> {
        let Resource { plural, namespaced } = self.resource(kind).await?;
        let group = group_path(kind);
        if namespaced && !namespace.is_empty() {
            return Ok(format!("{group}/namespaces/{}/{plural}", escape(namespace)));
        }
        Ok(format!("{group}/{plural}"))
    }

    pub async fn object_path(&self, key: &Key, subresource: &str) -> Result<String, ApiError> {
        let slash = if subresource.is_empty() { "" } else { "/" };
        let collection = self.collection_path(&key.kind, &key.namespace).await?;
        Ok(format!("{collection}/{}{slash}{subresource}", escape(&key.name)))
    }

    /// Those of `verbs` that podferry may not use on a resource, written as `pods` or `pods/status`.
    pub async fn forbidden_verbs(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
        verbs: &[&'static str],
    ) -> Result<Vec<&'static str>, ApiError> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut forbidden = Vec::new();
        for &verb in verbs {
            let review = json!({"spec": {"resourceAttributes": {
                "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "verb": verb,
            }}});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            if self.request(Method::POST, path, Some(&review)).await?["status"]["allowed"] != true {
                forbidden.push(verb);
            }
        }
        Ok(forbidden)
    }
}

fn clip(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()
}

fn group_path(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version())
}

/// Makes any text one segment of a URL's path, or one value of its query.
pub(super) fn escape(text: &str) -> String {
    text.bytes().fold(String::with_capacity(text.len()), |mut escaped, byte| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
        escaped
    })
}
