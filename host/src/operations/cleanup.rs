//! `podferry cleanup`: removes a tenant's objects from the host, and podferry's own from the tenant.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use http::Method;
use podferry_engine::claims;
use podferry_engine::client::{ApiError, Cluster, Deletion, Patch};
use podferry_engine::serving::{admission, kubelet};
use podferry_model::{Json, Key, Kind, Names, Owner, kind, markers};
use serde_json::{Value, json};
use tokio::time::{Duration, Instant, sleep};

use crate::daemon::election;

/// Users before what they use.
static BUILT_IN: [&Kind; 10] = [
    &kind::POD,
    &kind::INGRESS,
    &kind::DISRUPTION_BUDGET,
    &kind::NETWORK_POLICY,
    &kind::ENDPOINT_SLICE,
    &kind::SERVICE,
    &kind::CONFIG_MAP,
    &kind::SECRET,
    &kind::PRIORITY_CLASS,
    &kind::CLAIM,
];

/// Well within the five minutes that Helm gives a hook.
const PODS_GONE_WITHIN: Duration = Duration::from_secs(120);

pub struct Cleanup<'a> {
    pub names: &'a Names,
    pub with_claims: bool,
    pub is_dry_run: bool,
    /// Gets a line for each object.
    pub report: &'a dyn Fn(&str),
}

impl Cleanup<'_> {
    /// `kinds` are looked for beside the built-in ones.
    pub async fn host(&self, host: &Cluster, kinds: &BTreeSet<Kind>) -> Result<()> {
        let lease = self.await_no_leader(host).await?;
        for kind in kinds.iter().filter(|kind| !BUILT_IN.contains(kind)).chain(BUILT_IN) {
            let objects = match self.list(host, kind, &self.names.host_namespace).await {
                // What podferry may not list, it could not have made with these rights.
                Err(error) if *kind != kind::POD && matches!(error.code(), Some(403 | 404)) => {
                    tracing::info!("{} objects are passed over: {error}", kind.name());
                    continue;
                }
                listed => listed?,
            };
            for object in objects.iter().filter(|object| self.owns(kind, object)) {
                if *kind == kind::CLAIM && !self.with_claims {
                    (self.report)(&format!("kept {}; --claims deletes it with its data", Key::of(kind, object)));
                } else {
                    self.delete_source(host, object).await?;
                    self.delete(host, kind, object).await?;
                }
            }
        }
        if let Some(lease) = lease {
            self.delete(host, &kind::LEASE, &lease).await?;
        }
        Ok(())
    }

    /// Removes the NetworkPolicies that Helm has kept of a release, unless pods that they fence remain.
    pub async fn fence(&self, host: &Cluster, release: &str) -> Result<()> {
        let namespace = &self.names.host_namespace;
        let path = host.api.collection_path(&kind::NETWORK_POLICY, namespace).await?;
        let mut fence = match host.api.request(Method::GET, &path, None).await {
            // A release without this right had no fence.
            Err(error) if error.code() == Some(403) => return Ok(()),
            listed => listed?["items"].items().to_vec(),
        };
        fence.retain(|policy| policy.label("podferry.io/release") == Some(release));
        let deadline = Instant::now() + PODS_GONE_WITHIN;
        while !self.is_dry_run && !fence.is_empty() && !self.list(host, &kind::POD, namespace).await?.is_empty() {
            if Instant::now() > deadline {
                (self.report)("kept the network fence, since pods remain; run this again when they have gone");
                return Ok(());
            }
            sleep(Duration::from_secs(1)).await;
        }
        for policy in &fence {
            self.delete(host, &kind::NETWORK_POLICY, policy).await?;
        }
        Ok(())
    }

    /// Takes away what would hold up a tenant that lives on without podferry.
    pub async fn tenant(&self, tenant: &Cluster) -> Result<()> {
        if let Some(webhook) = tenant.get(&admission::registration_key()).await? {
            self.delete(tenant, &kind::WEBHOOKS, &webhook).await?;
        }
        if let Some(metrics) = kubelet::registered_metrics_api(tenant).await? {
            self.delete(tenant, &kind::API_SERVICE, &metrics).await?;
        }
        for node in self.list(tenant, &kind::NODE, "").await? {
            self.delete(tenant, &kind::NODE, &node).await?;
        }
        let mut claims = Vec::new();
        tenant.api.list(&kind::CLAIM, "", "", |claim| claims.push(claim.fields)).await?;
        for claim in &claims {
            let (key, finalizers) = (Key::of(&kind::CLAIM, claim), claim["metadata"]["finalizers"].items());
            let others: Vec<_> = finalizers.iter().filter(|finalizer| *finalizer != claims::FINALIZER).collect();
            if others.len() < finalizers.len() {
                if !self.is_dry_run {
                    let metadata =
                        json!({"finalizers": others, "resourceVersion": claim["metadata"]["resourceVersion"]});
                    tenant.patch(&key, claim.uid(), "", Patch::Merge(json!({"metadata": metadata}))).await?;
                }
                (self.report)(&format!("{} the finalizer of the tenant's {key}", self.verb()));
            }
        }
        Ok(())
    }

    /// The host's volume for one that the tenant made. It says `Retain`, so the data stays at its source.
    async fn delete_source(&self, host: &Cluster, claim: &Value) -> Result<(), ApiError> {
        match claims::source_of(host, self.names, claim).await? {
            Some(volume) => self.delete(host, &kind::VOLUME, &volume).await,
            None => Ok(()),
        }
    }

    /// A running podferry would put everything back, or fail the tenant's pods.
    async fn await_no_leader(&self, host: &Cluster) -> Result<Option<Value>> {
        let (key, start) = (election::lease_key(self.names), Instant::now());
        let mut since = start;
        let mut lease = match host.get(&key).await {
            Err(error) if error.code() == Some(403) => None,
            lease => lease?,
        };
        while let Some(held) = lease.clone().filter(|lease| !self.is_dry_run && !election::holder(lease).is_empty()) {
            if since.elapsed() > election::DURATION {
                break;
            }
            sleep(Duration::from_secs(1)).await;
            lease = host.get(&key).await?;
            if lease.as_ref() != Some(&held) {
                since = Instant::now();
                // One that is just stopping may renew once more.
                ensure!(
                    start.elapsed() < election::DURATION / 2,
                    "{} still serves this tenant; stop it first",
                    election::holder(&held)
                );
            }
        }
        Ok(lease)
    }

    async fn list(&self, cluster: &Cluster, kind: &Kind, namespace: &str) -> Result<Vec<Value>, ApiError> {
        let (selector, mut listed) = (format!("{}={}", markers::TENANT, self.names.tenant), Vec::new());
        cluster.api.list(kind, namespace, &selector, |object| listed.extend(object.whole())).await?;
        Ok(listed)
    }

    fn owns(&self, kind: &Kind, object: &Value) -> bool {
        let has_place_marker = object.annotation(markers::PLACE).is_some();
        Owner::read(kind, object).is_some_and(|owner| self.names.owns(&owner, &Key::of(kind, object), has_place_marker))
    }

    async fn delete(&self, cluster: &Cluster, kind: &Kind, object: &Value) -> Result<(), ApiError> {
        let key = Key::of(kind, object);
        if !self.is_dry_run {
            cluster.delete(&key, Deletion::of(object.uid())).await?;
        }
        (self.report)(&format!("{} the {}'s {key}", self.verb(), cluster.api.side));
        Ok(())
    }

    fn verb(&self) -> &'static str {
        if self.is_dry_run { "would remove" } else { "removed" }
    }
}
