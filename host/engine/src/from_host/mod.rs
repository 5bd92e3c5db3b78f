//! What starts on the host and is shown in the tenant.

pub mod events;
pub(crate) mod imports;
pub mod shown;
