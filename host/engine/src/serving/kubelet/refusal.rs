//! An answer that is not the one asked for.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub code: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized")
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// As an API server would put it.
    pub fn into_status(self) -> Response {
        let Self { code, message } = self;
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message,
            "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""),
        });
        (code, axum::Json(status)).into_response()
    }
}

/// Plain text, like a kubelet's. But kubectl drops the text of a 503 that is not a Status.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self.code {
            StatusCode::SERVICE_UNAVAILABLE => self.into_status(),
            code => (code, self.message).into_response(),
        }
    }
}
