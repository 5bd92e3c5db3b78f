//! What podferry serves: ports, certificates and connections.

mod certificate;
mod connections;
mod ports;
mod requests;
mod tcp;
#[cfg(test)]
mod tests;
mod tls;

pub use certificate::SelfSigned;
pub use connections::Connection;
pub use ports::{Advertise, Endpoint, Ports};
pub use tcp::Tcp;
pub use tls::{ClientChain, config as tls_config, crypto};
