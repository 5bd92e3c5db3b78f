//! Reaches an API server as kubectl does, which kube's own client does not for proxies, token files and old certificates.

mod credentials;
pub(super) mod multiplex;
pub(super) mod proxy;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Request, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use self::credentials::{TokenFile, explain, take_certificate};
use self::multiplex::Multiplexer;
use self::proxy::Route;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A start or a burst opens many connections. The renewals of Leases keep one open beyond this.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// It has no retries, which belong to the queue, and no time limit, as streams may be silent for as long as they like.
pub fn dial(mut config: kube::Config) -> Result<kube::Client> {
    let (certificate, token_file) = (take_certificate(&mut config.auth_info)?, TokenFile::take(&mut config.auth_info)?);
    let authorization = config.auth_layer().map_err(|error| explain(&error, &config.auth_info))?;
    let mut tls = config.rustls_client_config().map_err(|error| explain(&error, &config.auth_info))?;
    let route = Route::new(config.proxy_url.as_ref(), tls.clone())?;
    if let Some(certificate) = certificate {
        tls.client_auth_cert_resolver = Arc::new(certificate);
    }

    let name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
    let name = name.context("its tls-server-name is neither a DNS name nor an address")?;
    let secure = || {
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        match name.clone() {
            Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
            None => builder,
        }
    };
    let tcp = service_fn(move |server| route.clone().connect(server));
    let watches = Arc::new(Multiplexer::new(secure().enable_all_versions().wrap_connector(tcp.clone())));
    let http1 = secure().enable_http1().wrap_connector(tcp);
    let connector = service_fn(move |server: Uri| {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, http1.clone().oneshot(server));
        Box::pin(async { connecting.await? })
    });
    let others = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build::<_, Body>(connector);
    let send = service_fn(move |request| {
        let (watches, others) = (watches.clone(), others.clone());
        async move {
            match watches.send(request).await? {
                Ok(answer) => Ok::<_, BoxError>(answer),
                Err(request) => Ok(others.request(request).await?),
            }
        }
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authorization)
        .layer(config.extra_headers_layer()?)
        .map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(token_file.as_deref().map(TokenFile::header));
            request
        })
        .service(send);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// A URL's host as certificates and resolvers take it, which is without the brackets of an IPv6 address.
pub fn bare_host(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}
