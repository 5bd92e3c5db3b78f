//! What k3k's Role does not allow is off, and one message says so.

use std::collections::BTreeSet;

use anyhow::Result;
use podferry_engine::client::{ApiError, Cluster};
use podferry_model::{Kind, kind};
use podferry_pipeline::translate::Pipeline;

use super::agent::{Agent, patiently};
use crate::daemon::preflight;

const GATES: &str = "pods/status";
/// A feature, and a right that it needs: a group, a resource and a verb.
const OPTIONAL: [(&str, &str, &str, &str); 6] = [
    ("port-forward", "", "pods/portforward", "create"),
    ("readiness gates on the host", "", GATES, "patch"),
    ("resizing in place", "", "pods/resize", "patch"),
    ("hand-written endpoints", "discovery.k8s.io", "endpointslices", "create"),
    ("NetworkPolicies", "networking.k8s.io", "networkpolicies", "create"),
    ("disruption budgets", "policy", "poddisruptionbudgets", "create"),
];
static ANNOUNCED: [&Kind; 3] = [&kind::ENDPOINT_SLICE, &kind::NETWORK_POLICY, &kind::DISRUPTION_BUDGET];

/// Says what is off, and returns whether readiness gates are on.
pub async fn announce(agent: &Agent) -> Result<bool> {
    let (mut off, mut may_open_gates) = (Vec::new(), true);
    for (feature, group, resource, verb) in OPTIONAL {
        let (api, namespace) = (&agent.host.cluster.api, &agent.launch.cluster_namespace);
        if !api.forbidden_verbs(group, resource, namespace, &[verb]).await?.is_empty() {
            off.push(format!("{feature} ({resource})"));
            may_open_gates &= resource != GATES;
        }
    }
    if !off.is_empty() {
        tracing::warn!(
            "off, as k3k's Role does not allow them: {}; deploy/k3k-extra-role.yaml and a restart turn them on",
            off.join(", ")
        );
    }
    Ok(may_open_gates)
}

/// The kinds that the host lets podferry write. Any other that `announce` has not named gets a warning.
pub async fn permitted_kinds(pipeline: &Pipeline, tenant: &Cluster, host: &Cluster) -> Result<BTreeSet<Kind>> {
    let ask = async || match preflight::permitted_kinds(pipeline, tenant, host).await {
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_outage) => Err(error),
        answer => Ok(answer),
    };
    let (kinds, warnings) = patiently("both API servers", ask).await?;
    let is_news = |warning: &&String| !ANNOUNCED.iter().any(|kind| warning.starts_with(kind.name()));
    warnings.iter().filter(is_news).for_each(|warning| tracing::warn!("{warning}"));
    Ok(kinds)
}
