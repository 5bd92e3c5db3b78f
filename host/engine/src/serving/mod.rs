//! What podferry serves: admission and the kubelet API, and the ports, certificates and connections beneath them.

pub mod admission;
mod certificate;
mod connections;
pub mod kubelet;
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
pub use tls::{ClientChain, config as tls_config, crypto, install_crypto};
