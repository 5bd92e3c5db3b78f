//! A mutating webhook in the tenant: it runs the `admit` hook, and tells at once what the host would refuse.
//!
//! It is a courtesy and no safeguard. While it is off or down, objects are stored and dealt with later.

mod registration;
mod review;
mod trial;

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::Span;

pub use self::registration::{WebhookEndpoint, key as registration_key};
use podferry_model::{Size, Without, field_texts};
use podferry_pipeline::translate::generated_prefix;

use crate::quota::Ledger;
use crate::serving::Connection;
use crate::sync::Syncer;

/// A review holds an object twice, and an API server takes objects of up to 3 MiB.
const MAX_REVIEW_BYTES: u32 = 7 << 20;
/// The API server waits no longer.
const PATIENCE: Duration = Duration::from_secs(5);

const REQUEST: Without = Without(&[("object", Without::MANAGED_FIELDS), ("oldObject", Without::MANAGED_FIELDS)]);

#[derive(Clone)]
pub struct Admission {
    syncer: Syncer,
    /// API servers do not prove who they are to a webhook, so its path is a secret that only the registration has.
    path: String,
    /// Room for the requests that are being read or answered, in bytes.
    bodies: Arc<Semaphore>,
    ledger: Arc<Ledger>,
}

impl Admission {
    /// Replicas that share a `secret` share a path.
    pub fn new(syncer: Syncer, secret: &str) -> Self {
        let bodies = Arc::new(Semaphore::new(MAX_REVIEW_BYTES as usize));
        Self { syncer, bodies, ledger: Arc::default(), path: format!("/admit/{}", hex::encode(Sha256::digest(secret))) }
    }

    pub fn router(&self) -> Router {
        Router::new().route(&self.path, post(answer)).with_state(self.clone())
    }

    /// Keeps the webhook registered as configured, for ever. `endpoint` is asked anew each time.
    pub async fn register(&self, endpoint: impl Fn() -> Option<WebhookEndpoint>) {
        registration::keep(&self.syncer.reader, &self.syncer.tenant, &self.path, endpoint).await;
    }
}

/// A request that finds no room gets an error, and the API server stores its object as if podferry were down.
#[tracing::instrument(
    level = "trace",
    name = "admission",
    parent = None,
    skip_all,
    fields(otel.kind = "server", tenant = admission.syncer.identity.name, operation, kind, namespace, name, allowed)
)]
async fn answer(State(admission): State<Admission>, request: Request) -> Result<Json<Value>, (StatusCode, String)> {
    Connection::trust(request.extensions());
    let busy = || (StatusCode::TOO_MANY_REQUESTS, "too many large objects are under review".to_owned());
    let stated = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let length = stated.unwrap_or(MAX_REVIEW_BYTES).min(MAX_REVIEW_BYTES);
    let _room = timeout(PATIENCE, admission.bodies.acquire_many(length)).await.map_err(|_| busy())?;
    let body = timeout(PATIENCE, to_bytes(request.into_body(), length as usize))
        .await
        .map_err(bad_request)?
        .map_err(bad_request)?;

    let parts = field_texts(str::from_utf8(&body).map_err(bad_request)?);
    let request = parts.get("request").ok_or_else(|| bad_request("it is no AdmissionReview"))?.get();
    let fields = field_texts(request);
    let [new, old] = ["object", "oldObject"]
        .map(|field| fields.get(field).map(|text| Size::of_stored(text.get())).unwrap_or_default());
    let response = match (new.excess(), old.excess()) {
        (None, None) => {
            let _permit = admission.syncer.in_flight.try_enter([Size::of(request)]).ok_or_else(busy)?;
            review::respond(
                &admission.syncer.pinned(),
                &admission.ledger,
                REQUEST.parse(request.as_bytes()).map_err(bad_request)?,
            )
            .await
        }
        (new, old) => review::respond_unread(&admission.syncer, &fields, new.filter(|_| old.is_none())),
    };
    Span::current().record("allowed", response["allowed"].as_bool());
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}

/// Names an object after its `generateName`, which the API server would do only after admission.
pub(crate) fn generate_name(syncer: &Syncer, object: &mut Value) {
    if !generated_prefix(object).is_empty() {
        let mut random = syncer.reader.env().random();
        let letters = (0..5).filter_map(|_| random.choice(*b"bcdfghjklmnpqrstvwxz2456789"));
        let name = generated_prefix(object).chars().chain(letters.map(char::from)).collect::<String>();
        object["metadata"]["name"] = name.into();
    }
}

fn bad_request(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, cause.to_string())
}
