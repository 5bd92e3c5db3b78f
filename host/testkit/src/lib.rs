//! An API server in memory, and faults to put in front of any API server. Each is a tower service.
//!
//! The server knows how objects are stored and watched, and nothing of what they mean: it has no defaults, validation,
//! address allocation or strategic merge. `tests/e2e/contract.rs` holds it to a real one's answers.

mod call;
mod clock;
mod faults;
mod server;
mod socket;
mod status;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tower::BoxError;
use tower::util::BoxCloneSyncService;

pub use call::Call;
pub use clock::Clock;
pub use faults::{Fault, Faults, Injected, Logged, Rule};
pub use server::{Change, Rights, Server, Store, Writer};
pub use socket::{Socket, Tls};
pub use status::Status;

pub type Body = UnsyncBoxBody<Bytes, BoxError>;
/// An API server, as a client sees it.
pub type Service = BoxCloneSyncService<Request<Bytes>, Response<Body>, BoxError>;

fn response(code: u16, content: &Value) -> Response<Body> {
    let body = Full::new(Bytes::from(content.to_string())).map_err(BoxError::from).boxed_unsync();
    let response = Response::builder().status(code).header("content-type", "application/json");
    response.body(body).expect("a valid status code")
}
