//! Which kinds the host lets podferry write. A right that comes later is used, and one that goes is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use podferry_model::{Json, Key, Kind, kind};
use podferry_pipeline::translate::Pipeline;
use tokio::time::{Instant, sleep};

use super::{Mode, start};
use crate::client::{ApiError, Cluster, Rules, Writer};
use crate::health::{Problem, Subject};
use crate::sync::Syncer;

const ASK_EVERY: Duration = Duration::from_secs(20);
/// A 403 may as well be a quota's, which comes again and again.
const ASK_ALL_EVERY: Duration = Duration::from_secs(5 * 60);
/// A kind's discovery may be another server's to answer.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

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

#[derive(Clone, PartialEq)]
pub struct MissingRight {
    pub kind: Kind,
    resource: String,
    /// None for a kind that has no namespaces.
    namespace: Option<String>,
    verbs: Vec<&'static str>,
}

impl fmt::Display for MissingRight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "podferry may not {} {} in ", self.verbs.join(", "), self.resource)?;
        match &self.namespace {
            Some(namespace) => write!(f, "the host's namespace {namespace}; grant that with a Role"),
            None => write!(f, "the host; grant that with a ClusterRole"),
        }
    }
}

impl MissingRight {
    pub fn problem(&self) -> Problem {
        let text = format!("{} objects are not synced: {self}", self.kind.name());
        if self.kind.row().is_essential { Problem::failure(text) } else { Problem::warning(text) }
    }

    /// In one request.
    async fn is_still_missing(&self, host: &Cluster) -> Result<bool, ApiError> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        Ok(!host.forbidden_verbs(self.kind.group(), &self.resource, namespace, &self.verbs[..1]).await?.is_empty())
    }
}

/// Fails for a right that podferry cannot do without, and returns the others that it lacks.
pub async fn check(pipeline: &Pipeline, tenant: &Cluster, host: &Cluster) -> Result<Vec<MissingRight>> {
    // The rules show that no other authorizer has a say, and the review that they hold in every namespace.
    let is_admin = tenant.rules_in("default").await.allow("*", "*", "*")
        && tenant.forbidden_verbs("*", "*", "", &["*"]).await?.is_empty();
    if !is_admin && let Some(why) = missing_in_tenant(tenant).await? {
        bail!(why);
    }
    let namespace = &pipeline.names.host_namespace;
    // podferry need not have the right to read it.
    if let Ok(found) = host.get(&Key::global(&kind::NAMESPACE, namespace)).await {
        ensure!(
            found.is_some(),
            "the host has no namespace {namespace}; create it with: kubectl create namespace {namespace}"
        );
        ensure!(
            !found.is_some_and(|found| found.is_terminating()),
            "the host's namespace {namespace} is being deleted"
        );
    }
    let (rules, mut missing) = (host.rules_in(namespace).await, Vec::new());
    for kind in pipeline.kinds() {
        if let Some(right) = missing_for(host, &kind, namespace, &rules).await? {
            ensure!(!kind.row().is_essential, "{right}");
            missing.push(right);
        }
    }
    Ok(missing)
}

async fn missing_in_tenant(tenant: &Cluster) -> Result<Option<String>, ApiError> {
    for (group, resource, verbs) in TENANT_RIGHTS {
        let missing = tenant.forbidden_verbs(group, resource, "", verbs).await?.join(", ");
        if !missing.is_empty() {
            return Ok(Some(format!(
                "podferry may not {missing} {resource} in the tenant; bind its user there to cluster-admin"
            )));
        }
    }
    Ok(None)
}

/// Reports a right that the tenant has taken away. Runs for ever.
pub(super) async fn watch_tenants(tenant: &Writer, name: &str) {
    let mut forbidden_writes = tenant.forbidden_writes();
    let mut missing = None;
    loop {
        sleep(ASK_EVERY).await;
        if missing.is_none() && tenant.forbidden_writes() == forbidden_writes {
            continue;
        }
        forbidden_writes = tenant.forbidden_writes();
        missing = missing_in_tenant(tenant).await.unwrap_or(missing);
        tenant.env().telemetry.report(name, Subject::TenantRights, missing.iter().map(Problem::failure));
        if missing.is_none() {
            sleep(ASK_ALL_EVERY).await;
        }
    }
}

/// Asks for each verb that `rules` do not allow.
async fn missing_for(
    host: &Cluster,
    kind: &Kind,
    namespace: &str,
    rules: &Rules,
) -> Result<Option<MissingRight>, ApiError> {
    // A kind that is not served yet is checked by its watch instead.
    let Ok(resource) = host.within(DISCOVERY_TIMEOUT, host.resource(kind)).await else { return Ok(None) };
    let namespace = resource.namespaced.then(|| namespace.to_owned());
    let is_allowed = |verb: &&str| resource.namespaced && rules.allow(kind.group(), &resource.plural, verb);
    let doubtful: Vec<_> = WRITE.iter().copied().filter(|verb| !is_allowed(verb)).collect();
    let verbs = host
        .forbidden_verbs(kind.group(), &resource.plural, namespace.as_deref().unwrap_or_default(), &doubtful)
        .await?;
    Ok((!verbs.is_empty()).then(|| MissingRight {
        kind: kind.clone(),
        resource: resource.plural.into(),
        namespace,
        verbs,
    }))
}

/// Puts each new pipeline to use, with the kinds that the host allows. Runs for ever.
pub(super) async fn keep(syncer: &Syncer, mode: &Mode<'_>, at_start: &[MissingRight]) {
    let mut pipelines = mode.pipelines.clone();
    let mut missing: BTreeMap<_, _> = at_start.iter().map(|right| (right.kind.clone(), right.clone())).collect();
    let mut forbidden_writes = syncer.host.forbidden_writes();
    let mut asked_all: Option<Instant> = None;
    let announce = |pipeline: &Pipeline| {
        syncer.reader.env().telemetry.runs_chain(&syncer.identity.name, super::lease::Chain::of(pipeline));
    };
    announce(&syncer.reader.pipeline());
    loop {
        let problems = missing.values().map(MissingRight::problem);
        syncer.reader.env().telemetry.report(&syncer.identity.name, Subject::Rights, problems);
        let is_reload = tokio::select! {
            biased;
            Ok(()) = pipelines.changed() => true,
            () = sleep(ASK_EVERY) => false,
        };
        let (pipeline, in_use) = (pipelines.borrow_and_update().clone(), syncer.reader.snapshot());
        let configured = pipeline.kinds();
        missing.retain(|kind, _| configured.contains(kind));

        let may_ask_all = !is_reload && asked_all.is_none_or(|at| at.elapsed() >= ASK_ALL_EVERY);
        let was_forbidden = may_ask_all && syncer.host.forbidden_writes() != forbidden_writes;
        if was_forbidden {
            forbidden_writes = syncer.host.forbidden_writes();
            asked_all = Some(Instant::now());
        }
        // A kind stays once it has been allowed: without Services, say, new pods would do without DNS.
        let mut kinds: BTreeSet<_> = configured.intersection(&in_use.kinds).cloned().collect();
        for kind in configured {
            let is_doubtful = was_forbidden || !kinds.contains(&kind) || missing.contains_key(&kind);
            let is_due = if is_reload { !in_use.configured.contains(&kind) } else { is_doubtful };
            if is_due && let Ok(right) = ask_again(syncer, &kind, missing.get(&kind)).await {
                note(mode, &mut missing, &kind, right);
                kinds.extend((!missing.contains_key(&kind)).then_some(kind));
            }
        }

        let is_new = !Arc::ptr_eq(&pipeline, &in_use.pipeline);
        if is_new || kinds != *in_use.kinds {
            start::await_first_lists(&syncer.reader, &pipeline, &kinds).await;
            syncer.replace_snapshot(pipeline.clone(), kinds);
        }
        if is_new {
            announce(&pipeline);
            tracing::info!(chain = pipeline.chain.digest, "reloaded");
        }
    }
}

async fn ask_again(
    syncer: &Syncer,
    kind: &Kind,
    known: Option<&MissingRight>,
) -> Result<Option<MissingRight>, ApiError> {
    match known {
        Some(right) if right.is_still_missing(&syncer.host).await? => Ok(Some(right.clone())),
        _ => missing_for(&syncer.host, kind, syncer.identity.host_namespace(), &Rules::default()).await,
    }
}

fn note(mode: &Mode, missing: &mut BTreeMap<Kind, MissingRight>, kind: &Kind, now: Option<MissingRight>) {
    let earlier = missing.remove(kind);
    match &now {
        Some(right) if now != earlier => log(mode, right),
        None if earlier.is_some() => tracing::info!("the host now lets podferry sync {} objects", kind.name()),
        _ => {}
    }
    missing.extend(now.map(|right| (kind.clone(), right)));
}

pub(super) fn log(mode: &Mode, right: &MissingRight) {
    if !mode.explained_kinds.contains(&&right.kind) {
        tracing::warn!("{}", right.problem().text);
    }
}
