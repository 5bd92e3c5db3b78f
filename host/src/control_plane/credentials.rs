//! The certificates and kubeconfigs that follow from a control plane's keys.

use std::time::SystemTime;

use anyhow::Result;
use ipnet::IpNet;
use podferry_engine::client::bare_host;
use podferry_model::Json;
use serde_json::{Value, json};

use super::Options;
use super::keys::Keys;
use super::publish::Server;

pub const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
pub const ADMIN: &str = "admin.pem";
pub const API_SERVER: &str = "api-server.pem";
pub const TRUSTED: &str = "ca.crt";
pub const ENCRYPTION: &str = "encryption.json";
/// The folder that etcd mounts.
pub const ETCD: &str = "etcd";
pub const MASTERS: Option<&str> = Some("system:masters");

/// Who reaches the API server, and by which names.
#[derive(PartialEq)]
pub struct ServerAddresses {
    pub names: Vec<String>,
    pub server: Server,
}

impl ServerAddresses {
    /// `service` is the host's Service in front of the API server, and `own` the tenant's `kubernetes`.
    pub fn new(options: &Options, keys: &Keys, service: &Value, own: &Value) -> Self {
        let internal = format!("{}.{}.svc", service.name(), service.namespace());
        let balancers = service["status"]["loadBalancer"]["ingress"].items().iter();
        let balancers: Vec<&str> =
            balancers.filter_map(|entry| entry["hostname"].as_str().or(entry["ip"].as_str())).collect();
        let external_url = options.external_url.clone().or_else(|| {
            balancers
                .first()
                .map(|host| if host.contains(':') { format!("https://[{host}]") } else { format!("https://{host}") })
        });
        let external_host =
            external_url.as_ref().and_then(|url| url.parse::<http::Uri>().ok()?.host().map(str::to_owned));
        let first_addresses = keys.service_range.split(',').filter_map(|range| {
            let range = range.parse::<IpNet>().ok()?;
            range.hosts().find(|address| *address != range.network())
        });

        let fixed = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost", "127.0.0.1", &internal];
        let cluster_ips = [service, own].into_iter().flat_map(|service| service["spec"]["clusterIPs"].items());
        let of_service = cluster_ips.map(Json::text).filter(|ip| *ip != "None").chain(balancers);
        let mut names: Vec<String> = fixed.into_iter().chain(of_service).map(str::to_owned).collect();
        names.push(format!("kubernetes.default.svc.{}", options.domain));
        names.extend(first_addresses.chain([options.pod_ip]).map(|address| address.to_string()));
        names.extend(options.extra_name.iter().cloned());
        names.extend(external_host.map(|host| bare_host(&host).to_owned()));
        names.sort();
        names.dedup();
        let cluster = format!("{}.{}", options.name, service.namespace());
        Self { names, server: Server { cluster, internal_url: format!("https://{internal}"), external_url } }
    }
}

/// The files of the control plane's own programs, but for [`API_SERVER`], which depends on addresses.
pub fn issue(keys: &Keys, now: SystemTime) -> Result<Vec<(&'static str, String)>> {
    let Keys { cluster, front_proxy, account_key, .. } = keys;
    Ok(vec![
        ("signer.pem", cluster.identity.bundle()),
        ("front-proxy-ca.crt", front_proxy.identity.certificate.clone()),
        ("service-account.key", account_key.clone()),
        ("service-account.pub", rcgen::KeyPair::from_pem(account_key)?.public_key_pem()),
        ("kubelet-client.pem", cluster.client("kube-apiserver", MASTERS, now)?.bundle()),
        ("front-proxy-client.pem", front_proxy.client("front-proxy-client", None, now)?.bundle()),
        ("controller-manager.pem", cluster.client("system:kube-controller-manager", None, now)?.bundle()),
        ("scheduler.pem", cluster.client("system:kube-scheduler", None, now)?.bundle()),
        ("controller-manager.kubeconfig", local_kubeconfig("controller-manager.pem")),
        ("scheduler.kubeconfig", local_kubeconfig("scheduler.pem")),
        (ADMIN_KUBECONFIG, local_kubeconfig(ADMIN)),
        // These two are last, as they tell whether all are current.
        (TRUSTED, keys.trusted()),
        (ADMIN, cluster.client("admin", MASTERS, now)?.bundle()),
    ])
}

/// It names the certificate's file, which Kubernetes' programs then read again as it is renewed.
fn local_kubeconfig(bundle: &str) -> String {
    let cluster = json!({"server": "https://127.0.0.1:6443", "certificate-authority": "ca.crt"});
    kubeconfig("local", cluster, json!({"client-certificate": bundle, "client-key": bundle}))
}

pub fn kubeconfig(name: &str, cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    });
    format!("{config:#}\n")
}
