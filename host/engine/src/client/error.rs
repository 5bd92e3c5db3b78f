//! Why a request to an API server failed.

use std::time::Duration;

use kube::core::Status;
use podferry_model::Side;

/// A refusal may quote all that it refuses.
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("the {side} answered: {}", status.message)]
    Refused { side: Side, status: Box<Status>, retry_after: Option<Duration> },
    /// The object is beyond podferry's limits.
    #[error("the {side}'s {cause}")]
    Unreadable { side: Side, cause: String },
    #[error("cannot reach the {side}'s API server: {cause}")]
    Unreachable { side: Side, cause: String },
    /// One side does not accept the other's certificate.
    #[error("cannot reach the {side}'s API server: {cause}")]
    Untrusted { side: Side, cause: String },
}

impl ApiError {
    pub(crate) fn refused(side: Side, code: u16, mut status: Status, retry_after: Option<Duration>) -> Self {
        status.code = code;
        if status.message.is_empty() {
            status.message = format!("HTTP status {code}");
        }
        status.message = status.message[..status.message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned();
        if let Some(details) = &mut status.details {
            details.causes.iter_mut().for_each(|cause| cause.message = String::new());
        }
        Self::Refused { side, status: Box::new(status), retry_after }
    }

    pub(super) fn unreachable(side: Side, error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let cause = causes().last().unwrap_or(error).to_string();
        if causes().any(is_about_certificate) {
            Self::Untrusted { side, cause }
        } else {
            Self::Unreachable { side, cause }
        }
    }

    fn status(&self) -> Option<&Status> {
        if let Self::Refused { status, .. } = self { Some(status) } else { None }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Only for what no code, reason or cause tells.
    pub fn message_contains(&self, text: &str) -> bool {
        self.status().is_some_and(|status| status.message.contains(text))
    }

    /// The fields that the API server's own validation finds fault with.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let causes = self.status().and_then(|status| status.details.as_ref()).into_iter().flat_map(|it| &it.causes);
        causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty())
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// The API server itself refuses this content, as it will every time. An admission policy may change its mind.
    pub fn is_permanent(&self) -> bool {
        // A webhook can answer with any code and cause. Only the API server's text tells that it was one.
        self.status().is_some_and(|status| match status.code {
            413 => status.message.starts_with("Request entity too large"),
            422 => self.fields().next().is_some() && !status.message.starts_with("admission webhook"),
            _ => false,
        })
    }

    /// Validation or admission refuses this content.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
    }

    /// A field may not change. No code or reason tells that from other faults of a field.
    pub fn is_immutable(&self) -> bool {
        self.is_invalid() && self.message_contains("immutable")
    }

    /// The API server is down or overloaded, and has said nothing about the request itself.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Untrusted { .. }) || matches!(self.code(), Some(429..))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }
}

/// An I/O error does not give what it wraps as its source.
fn is_about_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    match error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()) {
        Some(inner) => is_about_certificate(inner),
        None => matches!(
            error.downcast_ref(),
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented)
        ),
    }
}
