//! JSON requests to an API server. It is private to the client, so that all URLs are made here.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::core::Status;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use podferry_model::kind::Resource;
use podferry_model::{Json, Key, Kind, Received, Side, to_text};
use serde_json::Value;
use tracing::Instrument;
use tracing::field::Empty;

use super::connect::Connection;
use super::{ApiError, JSON};
use crate::environment::Environment;
use crate::telemetry::attribute;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
/// As JSON, with its escapes and `managedFields`, an object can be several times as large as in etcd.
pub(super) const MAX_OBJECT_BYTES: usize = 32 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) struct Transport {
    pub side: Side,
    pub connection: Arc<Connection>,
    /// Whose requests these are in the metrics. None for what tenants share.
    tenant: Option<String>,
    discovered: Arc<Mutex<HashMap<Kind, Resource>>>,
    /// How many writes were answered with 403.
    pub forbidden_writes: AtomicU64,
}

impl Transport {
    pub fn new(side: Side, connection: Connection) -> Self {
        Self {
            side,
            connection: connection.into(),
            tenant: None,
            discovered: Arc::default(),
            forbidden_writes: 0.into(),
        }
    }

    pub fn on_behalf_of(&self, tenant: Option<&str>) -> Self {
        Self {
            side: self.side,
            connection: self.connection.clone(),
            tenant: tenant.map(str::to_owned),
            discovered: self.discovered.clone(),
            forbidden_writes: 0.into(),
        }
    }

    pub fn env(&self) -> &Arc<Environment> {
        &self.connection.env
    }

    /// Sends a request with podferry's credentials, and returns whatever comes back.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, ApiError> {
        // An API server names the writer of each field after it.
        request.headers_mut().insert(http::header::USER_AGENT, http::HeaderValue::from_static(podferry_model::MANAGER));
        let method = request.method().clone();
        let span = tracing::trace_span!(
            "request",
            otel.name = format!("{} {method}", self.side),
            otel.kind = "client",
            otel.status_code = Empty,
            http.request.method = method.as_str(),
            http.response.status_code = Empty,
            url.path = attribute(request.uri().path()),
        );
        let answer = async { self.connection.client().await.send(request).await };
        // On the heap, or each watch and controller of each tenant would keep room for a request while it idles.
        let answer = Box::pin(answer.instrument(span.clone())).await;
        let code = answer.as_ref().map_or(0, |answer| answer.status().as_u16());
        span.record("http.response.status_code", answer.is_ok().then_some(i64::from(code)));
        span.record("otel.status_code", matches!(code, 0 | 400..).then_some("error"));
        let tenant = self.tenant.as_deref().unwrap_or_default();
        self.env().telemetry.api_request(tenant, &self.side.to_string(), method.as_str(), code);
        match code {
            0 | 401 => self.connection.note_refusal(),
            403 if method != Method::GET => drop(self.forbidden_writes.fetch_add(1, Ordering::Relaxed)),
            _ => {}
        }
        answer.map_err(|error| self.unreachable(&error))
    }

    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        self.parse(&self.fetch(method, path, JSON, body).await?)
    }

    pub async fn fetch(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Bytes, ApiError> {
        let exchange = async { self.collect(self.open(method, path, content_type, body).await?).await };
        self.within(REQUEST_TIMEOUT, Box::pin(exchange)).await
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
    pub async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        let limit = if self.side == Side::Tenant { MAX_OBJECT_BYTES } else { usize::MAX };
        Ok(Limited::new(body, limit).collect().await.map_err(|error| self.unreachable(&*error))?.to_bytes())
    }

    /// The body of a successful answer, not yet read.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Body, ApiError> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, content_type).header(ACCEPT, JSON);
        let body = body.map_or_else(Body::empty, |body| to_text(body).into_bytes().into());
        self.successful(self.send(request.body(body).map_err(|error| self.unreachable(&error))?).await?).await
    }

    pub async fn successful(&self, answer: Response<Body>) -> Result<Body, ApiError> {
        let (head, body) = answer.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status = self.collect(body).await.and_then(|text| self.parse(&text)).unwrap_or_default();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(self.refused(head.status.as_u16(), status, seconds.map(Duration::from_secs)))
    }

    pub fn decode<'a, T: serde::Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, ApiError> {
        serde_json::from_slice(bytes).map_err(|error| self.garbled(&error))
    }

    pub fn receive<'a>(&self, bytes: &'a [u8]) -> Result<Received<'a>, ApiError> {
        let text = str::from_utf8(bytes).map_err(|error| self.garbled(&error))?;
        Received::read(text, self.side).map_err(|error| self.garbled(&error))
    }

    pub fn whole(&self, object: Received) -> Result<Value, ApiError> {
        object.whole().map_err(|error| ApiError::Unreadable { side: self.side, cause: error.to_string() })
    }

    pub fn parse(&self, bytes: &[u8]) -> Result<Value, ApiError> {
        self.whole(self.receive(bytes)?)
    }

    fn garbled(&self, error: &dyn std::error::Error) -> ApiError {
        ApiError::Unreachable { side: self.side, cause: format!("its answer is no API's: {error}") }
    }

    pub fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        ApiError::unreachable(self.side, error)
    }

    pub fn refused(&self, code: u16, status: Value, retry_after: Option<Duration>) -> ApiError {
        ApiError::refused(self.side, code, serde_json::from_value(status).unwrap_or_default(), retry_after)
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
            let status = Status::failure(&format!("{kind} is not served"), "NotFound");
            return Err(ApiError::refused(self.side, 404, status, None));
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

    pub async fn object_path(&self, key: &Key, subresource: Option<&str>) -> Result<String, ApiError> {
        let collection = self.collection_path(&key.kind, &key.namespace).await?;
        let name = escape(&key.name);
        Ok(match subresource {
            Some(subresource) => format!("{collection}/{name}/{subresource}"),
            None => format!("{collection}/{name}"),
        })
    }
}

fn group_path(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version())
}

/// Makes any text one segment of a URL's path, or one value of its query.
pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}
