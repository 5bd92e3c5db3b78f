//! The webhook's entry in the tenant.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use podferry_model::patch::covers;
use podferry_model::{Json, Key, Kind, Side, kind};
use podferry_pipeline::policy::Hook;
use podferry_pipeline::translate::workloads::WORKLOADS;
use serde_json::{Value, json};

use crate::client::{ApiError, Deletion};
use crate::sync::Tenant;

/// Webhooks run in the order of their names, and this one should see what the others made of an object.
const NAME: &str = "zz-podferry";
const CHECK_EVERY: Duration = Duration::from_secs(5);

pub fn key() -> Key {
    Key::global(&kind::WEBHOOKS, NAME)
}

pub async fn keep(tenant: &Tenant, url: &str, authority_pem: &str) {
    tenant.cache(Side::Tenant, &kind::WEBHOOKS).settled().await;
    let mut last_error = None;
    loop {
        let error = register(tenant, url, authority_pem).await.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!("cannot register the admission webhook, so refusals will show only as events: {error}");
        }
        last_error = error;
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

async fn register(tenant: &Tenant, url: &str, authority_pem: &str) -> Result<(), ApiError> {
    let key = key();
    let existing = tenant.cached(Side::Tenant, &key);
    if !tenant.pipeline().settings.admission.enabled {
        let Some(stale) = existing else { return Ok(()) };
        return tenant.cluster.delete(&key, Deletion::of(&stale.uid)).await;
    }

    let mut desired = json!({"webhooks": [{
        "name": "admit.podferry.io",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority_pem)},
        "rules": rules(tenant).await,
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": 5,
        "admissionReviewVersions": ["v1"],
    }]});
    key.write_to(&mut desired);
    match existing {
        Some(existing) if covers(&existing.value(), &desired) => Ok(()),
        Some(existing) => {
            desired.set(&["metadata", "resourceVersion"], existing.version.to_string());
            tenant.cluster.replace(&kind::WEBHOOKS, "", &desired).await.map(drop)
        }
        None => tenant.cluster.create(&kind::WEBHOOKS, &desired).await.map(drop),
    }
}

async fn rules(tenant: &Tenant) -> Vec<Value> {
    let rule = |kind: &Kind, resources: &[&str]| {
        let (groups, versions, operations) = ([kind.group()], [kind.version()], ["CREATE", "UPDATE"]);
        json!({"apiGroups": groups, "apiVersions": versions, "resources": resources, "operations": operations})
    };
    // Most objects of these kinds never go to the host, and some are written all day.
    let is_quiet = |kind: &&Kind| ![&kind::CONFIG_MAP, &kind::SECRET, &kind::ENDPOINT_SLICE].contains(kind);
    let mut kinds = tenant.pipeline().chain.kinds(|manifest| manifest.kinds(Hook::Admit));
    kinds.extend(tenant.kinds().iter().filter(is_quiet).filter(|kind| tenant.syncs(kind)).cloned());

    let mut rules = vec![rule(&kind::POD, &["pods/ephemeralcontainers"])];
    for kind in &kinds {
        if let Ok(resource) = tenant.cluster.api.resource(kind).await {
            rules.push(rule(kind, &[&resource.plural]));
        }
    }
    rules.extend(WORKLOADS.iter().filter_map(|(kind, plural, _)| Some(rule(&Kind::parse(kind).ok()?, &[plural]))));
    rules
}
