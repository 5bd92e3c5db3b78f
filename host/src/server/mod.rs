//! What podferry serves: ports, certificates and connections.

mod certificate;
mod ports;
mod tcp;
mod tls;

pub use certificate::SelfSigned;
pub use ports::{Advertise, Endpoint, Ports};
pub use tcp::Tcp;
pub use tls::{ClientChain, config as tls_config, crypto};
