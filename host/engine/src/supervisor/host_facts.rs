//! Keeps what is known of the host current: its version, its address ranges and the users that it admits.

use std::time::Duration;

use podferry_model::{Key, Side, kind};
use tokio::time::{Instant, sleep};

use crate::client::{ApiError, Cluster};
use crate::health::{Problem, Subject};
use crate::services::address_problem;
use crate::sync::{HostFacts, Syncer, admitted_users};

const RETRY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// For what takes a request, once the host has told it.
const ASK_EVERY: Duration = Duration::from_secs(10 * 60);
/// Only hand-written endpoints wait for the ranges, so a start does not for long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn keep(syncer: &Syncer) {
    let reader = &syncer.reader;
    let mut asked = Instant::now();
    let mut has_asked = true;
    let mut uncovered = None;
    loop {
        let facts = reader.host_facts();
        if has_asked {
            let latest = address_problem(&reader.tenant, facts.service_ranges.as_deref().unwrap_or_default()).await;
            let latest = latest.map(|problem| problem.text);
            if let Some(problem) = latest.as_ref().filter(|_| latest != uncovered) {
                tracing::warn!("{problem}");
            }
            uncovered = latest;
        }
        let is_known = facts.ranges().is_some();
        let unknown =
            (!is_known).then(|| "hand-written endpoints wait, as the host has not told its address ranges".to_owned());
        let problems = unknown.into_iter().chain(uncovered.clone()).map(Problem::warning);
        reader.env().telemetry.report(&reader.identity.name, Subject::HostFacts, problems);

        sleep(if is_known { LOOK_EVERY } else { RETRY }).await;
        has_asked = facts.service_ranges.is_none_or(|ranges| ranges.is_empty()) || asked.elapsed() >= ASK_EVERY;
        if has_asked {
            asked = Instant::now();
        }
        refresh(syncer, has_asked).await;
    }
}

/// What the host does not tell now stays as it was.
pub(super) async fn refresh(syncer: &Syncer, asks: bool) {
    let reader = &syncer.reader;
    let nodes = reader.cache(Side::Host, &kind::NODE);
    let mut facts = reader.host_facts();
    if asks
        && let Err(error) =
            reader.host.within(PATIENCE, ask(&reader.host, reader.identity.host_namespace(), &mut facts)).await
    {
        tracing::debug!("cannot ask the host for its version, ranges and users: {error}");
    }
    nodes.first_attempt().await;
    let node_ranges = (!nodes.state().is_pending()).then(|| reader.host_nodes().ranges());
    syncer.replace_host_facts(HostFacts { node_ranges, ..facts });
}

async fn ask(host: &Cluster, namespace: &str, facts: &mut HostFacts) -> Result<(), ApiError> {
    // In the tenant's namespace, as it may take a right that podferry has only there.
    let told = async {
        if let Some(all) = host.listed_service_ranges().await? {
            return Ok(all);
        }
        // A host with several ranges names another one each time.
        let (mut known, mut named) =
            (facts.service_ranges.as_deref().unwrap_or_default().to_vec(), host.probe_service_ranges(namespace).await?);
        named.retain(|range| !known.contains(range));
        known.extend(named);
        Ok::<_, ApiError>(known)
    };
    match told.await {
        Ok(ranges) if !ranges.is_empty() => facts.service_ranges = Some(ranges.into()),
        Err(error) if error.is_outage() || error.code() == Some(401) => return Err(error),
        // The host will not say. What it has said before still holds.
        _ => drop(facts.service_ranges.get_or_insert_default()),
    }
    facts.version = host.version().await?;
    if let Some(namespace) = host.get(&Key::global(&kind::NAMESPACE, namespace)).await? {
        facts.user = admitted_users(&namespace).map(|users| *users.start()).filter(|user| *user != 0);
    }
    Ok(())
}
