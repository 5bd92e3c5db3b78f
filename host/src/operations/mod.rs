//! What an admin does beside `run`: look at a tenant, check it, reach it and remove it.

pub mod check;
pub mod cleanup;
pub mod connect;
pub mod status;
