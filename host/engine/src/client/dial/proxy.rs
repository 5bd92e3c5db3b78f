//! Whether a proxy stands before an API server, by kubectl's rules, and the way through it.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use super::bare_host;

const KEEPALIVE: Duration = Duration::from_secs(30);

/// The proxy that the environment names for a server whose kubeconfig names none.
pub fn from_variables(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let set = |name: &str| variable(name).filter(|value| !value.is_empty());
    let either_case = |name: &str| set(name).or_else(|| set(&name.to_ascii_lowercase()));
    let is_plain = server.scheme_str() == Some("http");
    let host = bare_host(server.host()?).to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    let is_direct = host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        // A proxy that a pod is given for the internet knows no Service.
        || (host.ends_with(".svc") && set("KUBERNETES_SERVICE_HOST").is_some())
        || either_case("NO_PROXY").is_some_and(|list| list.split(',').any(|entry| exempts(entry, &host, port)));
    either_case(if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" }).filter(|_| !is_direct)
}

/// One entry of `NO_PROXY`: a range, or an address or a domain with an optional port. A leading dot means subdomains alone.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let (entry, address) = (entry.trim().to_ascii_lowercase(), host.parse::<IpAddr>().ok());
    if let Ok(range) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| range.contains(&address));
    }
    let name = bare_host(entry.strip_suffix(&format!(":{port}")).unwrap_or(&entry));
    match (address, name.trim_start_matches('*').strip_prefix('.')) {
        _ if entry == "*" => true,
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[derive(Clone)]
pub(super) enum Route {
    Direct(HttpConnector),
    Http(Uri, Tunnel<HttpsConnector<HttpConnector>>),
    Socks(Uri, SocksV5<HttpConnector>),
}

impl Route {
    /// As with kubectl, the server's authority must have signed an `https` proxy's certificate too.
    pub fn new(proxy: Option<&Uri>, tls: ClientConfig) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let Some(proxy) = proxy else { return Ok(Self::Direct(tcp)) };
        // Only the last `@` ends the password.
        let url = proxy.to_string();
        let url = url.replacen('@', "%40", url.matches('@').count().saturating_sub(1));
        let parsed = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://any"));
        let parsed = parsed.filter(|parsed| !matches!(parsed.uri().scheme_str(), Some("socks4" | "socks4a")));
        let parsed = parsed.context("its proxy must begin with http://, https:// or socks5://")?;
        // This one has no password, so errors may show it.
        let proxy = parsed.uri().clone();
        if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = parsed.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Ok(Self::Socks(proxy, socks));
        }
        let secure = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let tunnel = Tunnel::new(proxy.clone(), secure.wrap_connector(tcp));
        Ok(Self::Http(proxy, parsed.basic_auth().into_iter().cloned().fold(tunnel, Tunnel::with_auth)))
    }

    pub async fn connect(self, server: Uri) -> Result<MaybeHttpsStream<TokioIo<TcpStream>>, BoxError> {
        match self {
            Self::Direct(tcp) => Ok(tcp.oneshot(server).await?.into()),
            Self::Http(proxy, tunnel) => tunnel.oneshot(server).await.map_err(|error| blame(&proxy, &error)),
            Self::Socks(proxy, socks) => Ok(socks.oneshot(server).await.map_err(|error| blame(&proxy, &error))?.into()),
        }
    }
}

/// Without the proxy's name, the failure would pass for the API server's.
fn blame(proxy: &Uri, error: &(dyn Error + 'static)) -> BoxError {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    format!("the proxy {proxy} fails: {cause}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        from_variables(&server.parse().unwrap(), variable)
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, list, is_direct) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", ",,", false),
            ("https://api.example.com", "other, Example.COM ,", true),
            ("https://api.example.com", "ample.com", false),
            ("https://api.example.com", "*.example.com", true),
            ("https://example.com", ".example.com", false),
            ("https://example.com", "not a name,*", true),
            ("https://example.com", "example.com:443", true),
            ("https://example.com:6443", "example.com:443", false),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://10.1.2.3", "10.1.2.4,2.3", false),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://[fd00::443]", "fd00:0::443", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]", "fd00::/8", true),
            ("https://127.0.0.2", "", true),
            ("https://[::1]", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let chosen = proxy(server, &[("HTTPS_PROXY", "p:1"), ("no_proxy", list)]);
            assert_eq!(chosen.is_none(), is_direct, "{server} with {list:?}");
        }
    }

    #[test]
    fn each_scheme_has_its_variable_and_a_pod_reaches_a_service_directly() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "secure"), ("HTTP_PROXY", "plain")];
        assert_eq!(["https://a.b.svc", "http://a"].map(|url| proxy(url, &variables).unwrap()), ["secure", "plain"]);
        assert_eq!(proxy("https://a.b.svc", &[variables[1], ("KUBERNETES_SERVICE_HOST", "10.0.0.1")]), None);
    }
}
