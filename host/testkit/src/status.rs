//! An API server's refusal.

use http::Response;
use serde_json::{Value, json};

use crate::Body;

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
    /// The field that validation found fault with.
    pub field: Option<String>,
    pub retry_after_seconds: Option<u32>,
}

impl Status {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            403 => "Forbidden",
            404 => "NotFound",
            409 => "Conflict",
            410 => "Expired",
            422 => "Invalid",
            429 => "TooManyRequests",
            _ => "InternalError",
        };
        Self { code, reason, message: message.into(), field: None, retry_after_seconds: None }
    }

    /// As validation refuses, and unlike an admission policy.
    pub fn invalid(field: &str, problem: &str) -> Self {
        Self { field: Some(field.to_owned()), ..Self::new(422, format!("{field}: {problem}")) }
    }

    /// For what the server in memory does not do.
    pub(crate) fn unsupported(what: &str) -> Self {
        Self::new(501, format!("only a real API server knows {what}"))
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self { code, reason, message, field, .. } = self;
        let causes: Vec<_> = field.iter().map(|field| json!({"reason": "FieldValueInvalid", "field": field})).collect();
        json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code, "reason": reason, "message": message, "details": {"causes": causes},
        })
    }

    pub(crate) fn to_response(&self) -> Response<Body> {
        let mut response = crate::response(self.code, &self.to_json());
        response
            .headers_mut()
            .extend(self.retry_after_seconds.map(|seconds| (http::header::RETRY_AFTER, seconds.into())));
        response
    }
}
