//! What the controllers of a tenant work with, apart by power.
//!
//! | Type | May |
//! |---|---|
//! | [`Identity`] | Tell the tenant's host objects from any other |
//! | [`Reader`] | Read both clusters, and the pipeline that is in use |
//! | [`Translator`] | Run the policies |
//! | [`HostWriter`] | Write the tenant's objects on the host |
//! | [`Writer`](crate::client::Writer) | Write in the tenant |
//! | [`References`] | Have what an object names copied |
//! | [`Events`] | Put a warning on a tenant object |
//!
//! A controller is given those that it needs. Only a life cycle gets them all, as a [`Syncer`].

mod addresses;
mod derived;
mod events;
mod exclusion;
mod failure;
mod fights;
mod finalizer;
mod host_facts;
mod host_writer;
mod identity;
mod in_flight;
mod memo;
pub mod migration;
mod places;
mod queue;
mod reader;
mod references;
mod routing;
mod syncer;
mod traces;
mod translator;

pub use addresses::{api_endpoints, api_front, api_slice, can_front_api, kubernetes_service};
pub use derived::Derived;
pub use events::{Events, event_on};
pub use failure::{Failure, PROVIDER_FAILED};
pub use finalizer::Finalizer;
pub use host_facts::{HostFacts, admitted_users};
pub use host_writer::{HostWriter, pending_update};
pub use identity::Identity;
pub use in_flight::InFlight;
pub use memo::TranslationId;
pub use queue::{Lane, Queue};
pub use reader::{Reader, Snapshot};
pub use references::{IN_USE, References, unseen_by_guard};
pub use syncer::{Host, Obstacles, PodHistory, Syncer};
pub use translator::Translator;
