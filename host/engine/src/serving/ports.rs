//! Each tenant and each node has a port of its own, counted up from `--listen`.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::net::UdpSocket;

use crate::client::bare_host;
use crate::environment::{Environment, Listener};

/// The kubelet's port.
const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 10250);
const RANGE: u16 = 1000;

pub struct Ports {
    env: Arc<Environment>,
    listen: SocketAddr,
    advertised: Option<Advertised>,
    /// The admin's own choice must not turn into another port in silence.
    must_get_first: Mutex<bool>,
}

pub struct Endpoint {
    pub listener: Box<dyn Listener>,
    /// Where the tenant's API server reaches the listener.
    pub address: SocketAddr,
}

/// An address, or a name that stands for one, with a port.
#[derive(Clone)]
pub struct Advertise(String);

impl std::str::FromStr for Advertise {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_port =
            text.parse::<http::uri::Authority>().is_ok_and(|it| it.port_u16().is_some() && !it.host().is_empty());
        has_port.then(|| Self(text.to_owned())).ok_or("write an address or a name, and a port: 10.0.0.5:10250")
    }
}

pub struct Advertised {
    address: SocketAddr,
    name: Option<String>,
}

impl Advertise {
    fn name(&self) -> Option<String> {
        let (host, _) = self.0.rsplit_once(':').filter(|_| self.0.parse::<SocketAddr>().is_err())?;
        Some(host.to_ascii_lowercase())
    }

    /// Waits for the name, as a Service made together with podferry's pod may not be in DNS yet.
    pub async fn resolve(self) -> Advertised {
        let mut warning = Some(format!("waiting for the name of --advertise {} to resolve", self.0));
        loop {
            if let Some(address) = tokio::net::lookup_host(&self.0).await.ok().and_then(Iterator::min) {
                return Advertised { address, name: self.name() };
            }
            warning.take().into_iter().for_each(|warning| tracing::warn!("{warning}"));
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }
}

impl Ports {
    pub fn new(env: Arc<Environment>, listen: Option<SocketAddr>, advertised: Option<Advertised>) -> Self {
        let must_get_first = Mutex::new(listen.is_some() || advertised.is_some());
        Self { env, listen: listen.unwrap_or(DEFAULT_LISTEN), advertised, must_get_first }
    }

    /// An endpoint's address as an ExternalName Service can hold it. An IPv4 address passes for a name there.
    pub fn external_name(&self, address: IpAddr) -> Option<String> {
        if address.is_ipv4() { Some(address.to_string()) } else { self.advertised.as_ref()?.name.clone() }
    }

    /// Listens on the lowest free port. `api_server` is who will call.
    pub async fn open(&self, api_server: &http::Uri) -> Result<Endpoint> {
        let must_get_first = std::mem::take(&mut *self.must_get_first.lock());
        for port in (0..RANGE).map_while(|offset| self.listen.port().checked_add(offset)) {
            let local = SocketAddr::new(self.listen.ip(), port);
            let listener = match self.env.network.listen(local) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && !must_get_first => continue,
                bound => bound.with_context(|| format!("cannot listen on {local}; choose another --listen"))?,
            };
            return self.endpoint(listener, port - self.listen.port(), api_server).await;
        }
        bail!("all {RANGE} ports from {} are in use", self.listen)
    }

    /// Listens again behind a port that was advertised before, if that is in the range and free.
    pub async fn reopen(&self, advertised: u16, api_server: &http::Uri) -> Option<Endpoint> {
        let first = self.advertised.as_ref().map_or(self.listen, |it| it.address).port();
        let offset = advertised.checked_sub(first).filter(|offset| *offset < RANGE)?;
        let listener =
            self.env.network.listen((self.listen.ip(), self.listen.port().checked_add(offset)?).into()).ok()?;
        self.endpoint(listener, offset, api_server).await.ok()
    }

    async fn endpoint(&self, listener: Box<dyn Listener>, offset: u16, api_server: &http::Uri) -> Result<Endpoint> {
        let local = listener.address();
        let address = match self.advertised.as_ref().map(|it| it.address) {
            Some(first) => SocketAddr::new(first.ip(), first.port().saturating_add(offset)),
            None if local.ip().is_unspecified() => SocketAddr::new(address_towards(api_server).await?, local.port()),
            None => local,
        };
        Ok(Endpoint { listener, address })
    }
}

/// The address that this machine has on its route to a server. No packet is sent.
async fn address_towards(server: &http::Uri) -> Result<IpAddr> {
    let find = async {
        let host = bare_host(server.host().unwrap_or_default());
        let peer = tokio::net::lookup_host((host, 443)).await?.min().context("it has no address")?;
        let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(peer).await?;
        anyhow::Ok(socket.local_addr()?.ip())
    };
    find.await.with_context(|| format!("cannot tell how {server} would reach podferry; pass --advertise"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_is_kept_as_one() {
        let name = |text: &str| text.parse::<Advertise>().unwrap().name();
        assert_eq!(["10.0.0.5:10250", "[fd00::5]:10250"].map(name), [None, None]);
        assert_eq!(name("Blue-syncer.blue.svc:10250").as_deref(), Some("blue-syncer.blue.svc"));
    }
}
