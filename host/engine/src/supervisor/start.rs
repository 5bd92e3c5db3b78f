//! What must hold before a tenant is served, with errors that say how to mend it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use podferry_model::{Key, Kind, Side, Uid, kind};
use podferry_pipeline::translate::Pipeline;
use tokio::time::sleep;

use super::rights::{self, MissingRight};
use super::{Mode, host_facts};
use crate::client::{ApiError, Cache, CacheState, Cluster, Writer};
use crate::health::{self, Problem, Subject};
use crate::sync::{Host, HostFacts, Identity, Reader, Syncer};

const POLL: Duration = Duration::from_millis(500);
const POLLS_BETWEEN_WARNINGS: u32 = 120;
/// What the life cycles read of the tenant, whether it is synced or not.
static ALWAYS_READ: [&Kind; 6] =
    [&kind::NAMESPACE, &kind::NODE, &kind::CLAIM, &kind::VOLUME, &kind::ENDPOINT_SLICE, &kind::STORAGE_CLASS];

/// The version of an API server that is ready. An error that waiting may cure has an `ApiError` as its cause.
pub async fn version(cluster: &Cluster) -> Result<String> {
    let (side, url) = (cluster.side(), cluster.url());
    match cluster.version().await {
        Ok(version) => Ok(version),
        Err(error) if error.code() == Some(401) => bail!("{url} rejects the credentials; check the {side} kubeconfig"),
        Err(error) if matches!(error.code(), Some(400 | 404)) => {
            bail!("{url} is no Kubernetes API server; check the {side} kubeconfig")
        }
        Err(ApiError::Untrusted { cause, .. }) => {
            bail!("TLS with {url} failed ({cause}); check the server and the authority in the {side} kubeconfig")
        }
        Err(error) => Err(error).with_context(|| format!("the {side}'s API server at {url} is not ready")),
    }
}

/// Waits until an API server answers, and returns its version. Credentials that it will never take are an error.
/// `report` is told each time why it does not.
pub async fn wait_for(cluster: &Cluster, report: impl Fn(&str)) -> Result<String> {
    let mut polls = 0;
    loop {
        let error = match version(cluster).await {
            Err(error) => error.downcast::<ApiError>()?,
            version => return version,
        };
        let text = format!("waiting for the {}'s API server at {}: {error}", cluster.side(), cluster.url());
        if polls % POLLS_BETWEEN_WARNINGS == 0 {
            tracing::warn!("{text}");
        }
        report(&text);
        polls += 1;
        sleep(POLL).await;
    }
}

/// The tenant as it is now, for a command. Waits for no API server, and writes nothing.
pub async fn observe(host: &Host, tenant: Writer, pipeline: Arc<Pipeline>) -> Result<(Syncer, Vec<MissingRight>)> {
    let host_version = version(&host.writer).await?;
    version(&tenant).await?;
    let (syncer, missing_rights) = open(host, host_version, tenant, pipeline).await?;
    // A command looks only once, so it waits for as long as a list takes.
    join_all(syncer.reader.caches().iter().map(|cache| cache.answered())).await;
    for cache in essential_caches(&syncer.reader) {
        cache.check().map_err(|why| anyhow::anyhow!("cannot list {}: {why}", cache.scope.kind))?;
    }
    Ok((syncer, missing_rights))
}

/// The tenant, once both API servers are up and have listed what no decision can do without.
pub(super) async fn open_when_up(host: &Host, tenant: Writer, mode: &Mode<'_>) -> Result<(Syncer, Vec<MissingRight>)> {
    let name = mode.pipelines.borrow().names.tenant.clone();
    let report = |text: &str| host.writer.env().telemetry.report(&name, Subject::Start, [Problem::failure(text)]);
    let host_version = wait_for(&host.writer.view(Some(&name)), report).await?;
    wait_for(&tenant, report).await?;
    let pipeline = mode.pipelines.borrow().clone();
    let (syncer, missing_rights) = Box::pin(open(host, host_version, tenant, pipeline)).await?;
    missing_rights.iter().for_each(|right| rights::log(mode, right));

    for cache in essential_caches(&syncer.reader) {
        if let CacheState::Failing(error) = cache.answered().await {
            report(&format!("waiting for the {} to list {}: {error}", cache.side, cache.scope.kind));
        }
        if let CacheState::Unavailable(why) = cache.settled().await {
            bail!("cannot list {}: {why}", cache.scope.kind);
        }
    }
    for kind in syncer.reader.kinds().iter() {
        if let Some(why) = Side::BOTH.iter().find_map(|side| syncer.reader.cache(*side, kind).check().err()) {
            tracing::warn!("{} objects are not synced until both clusters serve them: {why}", kind.name());
        }
    }
    Ok((syncer, missing_rights))
}

async fn open(
    host: &Host,
    version: String,
    tenant: Writer,
    pipeline: Arc<Pipeline>,
) -> Result<(Syncer, Vec<MissingRight>)> {
    let asking = host.writer.view(Some(&pipeline.names.tenant));
    let identity = Identity::new(pipeline.names.clone(), cluster_uid(&tenant, &asking).await?);
    let missing_rights = rights::check(&pipeline, &tenant, &asking).await?;
    let mut kinds = pipeline.kinds();
    kinds.retain(|kind| missing_rights.iter().all(|right| right.kind != *kind));

    let facts = HostFacts { version, user: None, service_ranges: None, node_ranges: None };
    let syncer = Syncer::new(identity, tenant, host, facts, pipeline.clone(), kinds.clone());
    futures::join!(await_first_lists(&syncer.reader, &pipeline, &kinds), host_facts::refresh(&syncer, true));
    Ok((syncer, missing_rights))
}

/// Starts the caches that a pipeline reads or syncs, and waits a moment for them.
pub(super) async fn await_first_lists(reader: &Reader, pipeline: &Pipeline, kinds: &BTreeSet<Kind>) {
    let mut caches = Vec::from(ALWAYS_READ.map(|kind| reader.cache(Side::Tenant, kind)));
    for side in Side::BOTH {
        let read = pipeline.chain.kinds(|manifest| manifest.reads(side));
        caches.extend(kinds.union(&read).map(|kind| reader.cache(side, kind)));
    }
    join_all(caches.iter().map(|cache| cache.first_attempt())).await;
}

fn essential_caches(reader: &Reader) -> Vec<Arc<Cache>> {
    let mut caches = reader.caches();
    caches.retain(|cache| health::is_essential(cache.side, &cache.scope.kind));
    caches
}

/// The UID of the tenant's `kube-system`.
async fn cluster_uid(tenant: &Cluster, host: &Cluster) -> Result<Uid> {
    let key = Key::global(&kind::NAMESPACE, "kube-system");
    let id = loop {
        match tenant.get(&key).await {
            Ok(Some(namespace)) => break Uid::of(&namespace),
            Err(error) if error.is_forbidden() => {
                bail!("{error}; bind podferry's user in the tenant to cluster-admin")
            }
            _ => sleep(POLL).await,
        }
    };
    // podferry would copy its own copies, without end.
    let is_host = host.get(&key).await.is_ok_and(|found| found.is_some_and(|namespace| id.is_of(&namespace)));
    ensure!(!is_host, "the tenant and the host are the same cluster; check the two kubeconfigs");
    Ok(id)
}
