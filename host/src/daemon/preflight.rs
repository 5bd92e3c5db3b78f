//! What must hold before a tenant is served, with errors that say how to mend it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use ipnet::IpNet;
use podferry_engine::client::{ApiError, Cluster, State};
use podferry_engine::sync::Tenant;
use podferry_model::{Json, Key, Kind, Side, kind};
use podferry_pipeline::translate::Pipeline;
use serde_json::Value;

const POLL: Duration = Duration::from_millis(500);
const POLLS_BETWEEN_WARNINGS: u32 = 120;
const WRITE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
static ESSENTIAL: [&Kind; 3] = [&kind::POD, &kind::CONFIG_MAP, &kind::SECRET];

/// What podferry cannot do without in the tenant: a group, a resource and its verbs.
const TENANT_RIGHTS: &[(&str, &str, &[&str])] = &[
    ("", "pods", &["get", "list", "watch", "delete"]),
    ("", "pods/status", &["update"]),
    ("", "pods/binding", &["create"]),
    ("", "serviceaccounts/token", &["create"]),
    ("", "nodes", &["list", "watch", "create", "patch"]),
    ("", "nodes/status", &["patch"]),
    ("", "events", &["create"]),
    ("coordination.k8s.io", "leases", &["create", "patch"]),
];

/// The version of an API server that is ready. An error that waiting may cure has an `ApiError` as its cause.
pub async fn version(cluster: &Cluster) -> Result<String> {
    let (side, url) = (cluster.api.side, &cluster.api.url);
    let ask = async {
        cluster.api.fetch(Method::GET, "/readyz", "text/plain", None).await?;
        cluster.api.request(Method::GET, "/version", None).await
    };
    match ask.await {
        Ok(version) => Ok(version["gitVersion"].text().to_owned()),
        Err(ApiError::Refused { code: 401, .. }) => bail!("{url} rejects the credentials; check the {side} kubeconfig"),
        Err(ApiError::Refused { code: 400 | 404, .. }) => {
            bail!("{url} is no Kubernetes API server; check the {side} kubeconfig")
        }
        Err(ApiError::Unreachable { cause, .. }) if cause.contains("certificate") => {
            bail!("TLS with {url} failed ({cause}); check the server and the authority in the {side} kubeconfig")
        }
        Err(error) => Err(error).with_context(|| format!("the {side}'s API server at {url} is not ready")),
    }
}

/// Waits until an API server answers, and returns its version. Credentials that it will never take are an error.
pub async fn wait_for(cluster: &Cluster) -> Result<String> {
    let mut polls = 0;
    loop {
        let error = match version(cluster).await {
            Err(error) => error.downcast::<ApiError>()?,
            version => return version,
        };
        if polls % POLLS_BETWEEN_WARNINGS == 0 {
            tracing::warn!("waiting for the {}'s API server at {}: {error}", cluster.api.side, cluster.api.url);
        }
        polls += 1;
        tokio::time::sleep(POLL).await;
    }
}

/// The UID of the tenant's `kube-system`.
pub async fn identity(tenant: &Cluster, host: &Cluster) -> Result<String> {
    let key = Key::global(&kind::NAMESPACE, "kube-system");
    let id = loop {
        match tenant.get(&key).await {
            Ok(Some(namespace)) => break namespace.uid().to_owned(),
            Err(error) if error.code() == Some(403) => {
                bail!("{error}; bind podferry's user in the tenant to cluster-admin")
            }
            _ => tokio::time::sleep(POLL).await,
        }
    };
    // podferry would copy its own copies, without end.
    let is_host = host.get(&key).await.is_ok_and(|found| found.is_some_and(|namespace| namespace.uid() == id));
    ensure!(!is_host, "the tenant and the host are the same cluster; check the two kubeconfigs");
    Ok(id)
}

/// The configured kinds that the host lets podferry write. With them, one warning for each of the others.
pub async fn permitted_kinds(
    pipeline: &Pipeline,
    tenant: &Cluster,
    host: &Cluster,
) -> Result<(BTreeSet<Kind>, Vec<String>)> {
    for (group, resource, verbs) in TENANT_RIGHTS {
        let missing = tenant.api.forbidden_verbs(group, resource, "", verbs).await?.join(", ");
        ensure!(
            missing.is_empty(),
            "podferry may not {missing} {resource} in the tenant; bind its user there to cluster-admin"
        );
    }
    let namespace = &pipeline.names.host_namespace;
    let is_missing = host.get(&Key::global(&kind::NAMESPACE, namespace)).await.is_ok_and(|found| found.is_none());
    ensure!(!is_missing, "the host has no namespace {namespace}; create it with: kubectl create namespace {namespace}");

    let (mut kinds, mut warnings) = (BTreeSet::new(), Vec::new());
    for kind in pipeline.kinds() {
        // A kind that is not served yet is checked by its watch instead.
        if let Ok(resource) = host.api.resource(&kind).await {
            let scope = if resource.namespaced { namespace } else { "" };
            let missing = host.api.forbidden_verbs(kind.group(), &resource.plural, scope, WRITE).await?.join(", ");
            if !missing.is_empty() {
                let (place, grant) = match resource.namespaced {
                    true => (format!("the host's namespace {namespace}"), "Role"),
                    false => ("the host".to_owned(), "ClusterRole"),
                };
                let problem =
                    format!("podferry may not {missing} {} in {place}; grant that with a {grant}", resource.plural);
                ensure!(!ESSENTIAL.contains(&&kind), problem);
                warnings.push(format!("{} objects are not synced: {problem}", kind.name()));
                continue;
            }
        }
        kinds.insert(kind);
    }
    Ok((kinds, warnings))
}

/// Nothing is decided until both sides have listed.
pub async fn fill_caches(tenant: &Tenant) -> Result<()> {
    let read =
        [&kind::NAMESPACE, &kind::NODE, &kind::CLAIM, &kind::VOLUME, &kind::ENDPOINT_SLICE, &kind::STORAGE_CLASS];
    let chain = &tenant.pipeline().chain;
    let mut caches = Vec::from(read.map(|kind| tenant.cache(Side::Tenant, kind)));
    for side in [Side::Tenant, Side::Host] {
        caches.extend(tenant.kinds().iter().map(|kind| tenant.cache(side, kind)));
        caches.extend(chain.kinds(|manifest| manifest.reads(side)).iter().map(|kind| tenant.cache(side, kind)));
    }
    let mut warned = BTreeSet::new();
    for cache in caches {
        let kind = &cache.scope.kind;
        if let State::Unavailable(why) = cache.settled().await {
            ensure!(!ESSENTIAL.contains(&kind) && !read[..2].contains(&kind), "cannot list {kind}: {why}");
            if tenant.kinds().contains(kind) && warned.insert(kind.clone()) {
                tracing::warn!("{} objects are not synced until both clusters serve them: {why}", kind.name());
            }
        }
    }
    Ok(())
}

/// The pod ranges and the addresses of the host's nodes, if podferry may read them.
pub async fn node_ranges(host: &Cluster) -> Vec<IpNet> {
    let nodes = host.api.request(Method::GET, "/api/v1/nodes", None).await.unwrap_or_default();
    let listed = nodes["items"].items().iter().flat_map(|node| {
        let addresses = node["status"]["addresses"].items().iter().map(|entry| &entry["address"]);
        node["spec"]["podCIDRs"].items().iter().chain(addresses)
    });
    let parse = |text: &Value| text.text().parse().ok().or_else(|| text.text().parse::<IpAddr>().ok().map(IpNet::from));
    listed.filter_map(parse).collect()
}

/// Says so if the host gives out Service addresses that the tenant could not store.
pub async fn uncovered_range(tenant: &Cluster, host_ranges: &[IpNet]) -> Option<String> {
    let ranges = tenant.service_ranges("default").await.ok()?;
    let same_family = |host: &IpNet| {
        ranges.iter().filter(|range| range.addr().is_ipv4() == host.addr().is_ipv4()).collect::<Vec<_>>()
    };
    host_ranges.iter().find_map(|host| {
        let own = same_family(host);
        let first = own.first().filter(|_| !own.iter().any(|range| range.contains(host)))?;
        Some(format!("the tenant's Service range {first} does not cover the host's {host}; set its --service-cluster-ip-range to that"))
    })
}
