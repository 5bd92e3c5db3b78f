//! The same previews for the objects of a live tenant. Nothing here writes.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use podferry_engine::client::{Entry, Scope};
use podferry_engine::sync::{Tenant, kubernetes_service};
use podferry_model::{Json, Key, Side, markers};
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::preview::{Comparison, Explanation};
use podferry_pipeline::translate::{Pipeline, Translation};
use serde_json::Value;

pub async fn explain(tenant: &Tenant, key: &Key) -> Result<Explanation> {
    let object = tenant.cluster.get(key).await?.with_context(|| format!("the tenant has no {key}"))?;
    await_reads(tenant, &tenant.pipeline()).await;
    Ok(Explanation::of(key, translate(tenant, &tenant.pipeline(), key, &object).await))
}

/// How many objects were looked at, and those that the tenant's pipeline would treat otherwise.
pub async fn diff(tenant: &Tenant, old: Option<Arc<Pipeline>>) -> Result<(usize, Vec<Comparison>)> {
    for pipeline in old.iter().chain([&tenant.pipeline()]) {
        await_reads(tenant, pipeline).await;
    }
    let mut originals: Vec<_> =
        tenant.kinds().iter().flat_map(|kind| tenant.cache(Side::Tenant, kind).list("")).collect();
    originals.retain(|original| is_meant_for_the_host(tenant, original));
    let compared = stream::iter(&originals).map(|original| compare(tenant, old.as_ref(), original));
    let compared: Vec<_> = compared.buffered(Runtime::CONCURRENT_CALLS).try_collect().await?;
    Ok((originals.len(), compared.into_iter().flatten().collect()))
}

/// A running podferry asks a policy again once what it reads has been listed. A command asks only once.
async fn await_reads(tenant: &Tenant, pipeline: &Pipeline) {
    for (side, cluster, namespace) in
        [(Side::Tenant, &tenant.cluster, ""), (Side::Host, &tenant.host.cluster, &tenant.host_namespace)]
    {
        for kind in pipeline.chain.kinds(|manifest| manifest.reads(side)) {
            cluster.cache(Scope::new(&kind, namespace).whole()).settled().await;
        }
    }
}

fn is_meant_for_the_host(tenant: &Tenant, original: &Entry) -> bool {
    let (pipeline, key, object) = (tenant.pipeline(), &original.key, original.value());
    let is_over = object.is_terminating() || object.is_finished();
    (tenant.copy_of(key).is_some() || !pipeline.settings.sync.is_on_demand(&key.kind))
        && pipeline.settings.sync.selects(&key.kind, &object)
        && !(is_over || markers::is_imported(&object) || *key == kubernetes_service())
}

async fn compare(tenant: &Tenant, old: Option<&Arc<Pipeline>>, original: &Entry) -> Result<Option<Comparison>> {
    let key = &original.key;
    let Some(object) = tenant.cluster.load(original).await? else { return Ok(None) };
    let copy = match tenant.copy_of(key) {
        Some(copy) => tenant.host.cluster.load(&copy).await?,
        None => None,
    };
    let old = match old {
        Some(old) => Some(translate(tenant, old, key, &object).await),
        None => None,
    };
    Ok(Comparison::of(key, copy.as_ref(), old, translate(tenant, &tenant.pipeline(), key, &object).await))
}

async fn translate(tenant: &Tenant, pipeline: &Arc<Pipeline>, key: &Key, object: &Value) -> Translation {
    let (pipeline, kind, object) = (pipeline.clone(), key.kind.clone(), object.clone());
    tenant.translate(None, move |_, around| pipeline.to_host(&kind, &object, around)).await
}
