//! Each tenant has a port of its own, counted up from `--listen`.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::net::{TcpListener, UdpSocket};

/// The kubelet's port.
const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 10250);
const RANGE: u16 = 1000;

pub struct Ports {
    listen: SocketAddr,
    advertise: Option<SocketAddr>,
    /// The admin's own choice must not turn into another port in silence.
    must_get_first: Mutex<bool>,
}

pub struct Endpoint {
    pub listener: TcpListener,
    /// Where the tenant's API server reaches the listener.
    pub address: SocketAddr,
}

impl Ports {
    pub fn new(listen: Option<SocketAddr>, advertise: Option<SocketAddr>) -> Self {
        let must_get_first = Mutex::new(listen.or(advertise).is_some());
        Self { listen: listen.unwrap_or(DEFAULT_LISTEN), advertise, must_get_first }
    }

    /// Listens on the lowest free port. `api_server` is who will call.
    pub async fn open(&self, api_server: &http::Uri) -> Result<Endpoint> {
        let must_get_first = std::mem::take(&mut *self.must_get_first.lock());
        for offset in 0..RANGE {
            let local = SocketAddr::new(self.listen.ip(), self.listen.port().saturating_add(offset));
            let listener = match TcpListener::bind(local).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse && !must_get_first => continue,
                bound => bound.with_context(|| format!("cannot listen on {local}; choose another --listen"))?,
            };
            let port = listener.local_addr()?.port();
            let address = match self.advertise {
                Some(first) => SocketAddr::new(first.ip(), first.port().saturating_add(offset)),
                None if local.ip().is_unspecified() => SocketAddr::new(address_towards(api_server).await?, port),
                None => SocketAddr::new(local.ip(), port),
            };
            return Ok(Endpoint { listener, address });
        }
        bail!("all {RANGE} ports from {} are in use", self.listen)
    }
}

/// The address that this machine has on its route to a server. No packet is sent.
async fn address_towards(server: &http::Uri) -> Result<IpAddr> {
    let find = async {
        let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
        let peer = tokio::net::lookup_host((host, 443)).await?.min().context("it has no address")?;
        let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(peer).await?;
        anyhow::Ok(socket.local_addr()?.ip())
    };
    find.await.with_context(|| format!("cannot tell how {server} would reach podferry; pass --advertise"))
}
