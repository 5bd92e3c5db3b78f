//! A mutating webhook in the tenant: it runs the `admit` hook, and tells at once what the host would refuse.
//!
//! It is a courtesy and no safeguard. While it is off or down, objects are stored and dealt with later.

mod registration;
mod review;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::handler::Handler;
use axum::middleware::map_request;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::registration::key as registration_key;
use crate::model::{Json as _, Without};
use crate::server::Connection;
use crate::sync::Tenant;

/// A review holds an object twice, and an API server takes objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;

const REVIEW: Without =
    Without(&[("request", Without(&[("object", Without::MANAGED_FIELDS), ("oldObject", Without::MANAGED_FIELDS)]))]);

pub struct Admission {
    tenant: Arc<Tenant>,
    /// API servers do not prove who they are to a webhook, so its path is a secret that only the registration has.
    path: String,
}

impl Admission {
    /// Replicas that share a `secret` share a path.
    pub fn new(tenant: Arc<Tenant>, secret: &str) -> Self {
        Self { tenant, path: format!("/admit/{}", hex::encode(Sha256::digest(secret))) }
    }

    pub fn router(&self) -> Router {
        let knows_the_path = async |request: Request| {
            Connection::trust(request.extensions());
            request
        };
        let route = post(answer.layer(map_request(knows_the_path))).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
        Router::new().route(&self.path, route).with_state(self.tenant.clone())
    }

    /// Keeps the webhook registered as configured, for ever.
    pub async fn run(&self, address: SocketAddr, authority_pem: &str) {
        registration::keep(&self.tenant, &format!("https://{address}{}", self.path), authority_pem).await;
    }
}

async fn answer(State(tenant): State<Arc<Tenant>>, body: Bytes) -> Result<Json<Value>, (StatusCode, String)> {
    let mut review = REVIEW.parse(&body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let response = review::respond(&tenant, review.unset(&["request"]).unwrap_or_default()).await;
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}
