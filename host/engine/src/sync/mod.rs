//! What all controllers of a tenant share: its queue, its view of both clusters, and writes to the host.

mod copies;
mod events;
mod failure;
mod in_flight;
mod memo;
pub mod migration;
mod needs;
mod places;
mod queue;
mod routing;
mod tenant;
mod view;

pub use failure::{Failure, PROVIDER_FAILED};
pub use in_flight::InFlight;
pub use memo::Reader;
pub use needs::{IN_USE, unseen_by_guard};
pub use queue::{Lane, Queue};
pub use tenant::{Host, Tenant};
pub use view::{api_endpoints, kubernetes_service};
