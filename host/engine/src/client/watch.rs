//! Lists and watches one scope for its cache.
//!
//! kube's `watcher` is not used because it hides the resource version of a list, which the cache
//! needs to order a list against podferry's own writes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use podferry_model::{Json, kind};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::api::MAX_OBJECT_BYTES;
use super::{Api, ApiError, Cache, JSON, Scope};

/// An API server sends a bookmark every minute, so a longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(90);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    verb: &'a str,
    object: &'a RawValue,
}

/// Runs for ever. After any error it lists again, which is right even if the cluster was restored meanwhile.
pub(super) async fn follow(api: Arc<Api>, cache: Arc<Cache>) {
    let mut pause = MIN_PAUSE;
    loop {
        let started = Instant::now();
        let Err(error) = list_and_watch(&api, &cache).await;
        if started.elapsed() > MAX_PAUSE {
            pause = MIN_PAUSE;
        }
        let kind = &cache.scope.kind;
        match error.code() {
            Some(403 | 404) if !cache.is_ready() => cache.set_unavailable(error.to_string()),
            Some(410) => tracing::debug!(%kind, "the watch fell behind: {error}"),
            // Not for a hiccup, and for an outage once, which every kind would otherwise report.
            _ if pause == MIN_PAUSE * 8 && (*kind == kind::POD || !error.is_outage()) => {
                tracing::warn!(%kind, "cannot watch: {error}")
            }
            _ => tracing::debug!(%kind, "cannot watch: {error}"),
        }
        sleep(error.retry_after().unwrap_or_default().max(pause.mul_f64(1.0 + api.env.random().f64() / 4.0))).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

async fn list_and_watch(api: &Api, cache: &Cache) -> Result<std::convert::Infallible, ApiError> {
    let path = api.collection_path(&cache.scope.kind, &cache.scope.namespace).await?;
    let mut version = list(api, cache).await?;
    loop {
        let not_before = Instant::now() + MIN_PAUSE;
        watch(api, cache, &path, &mut version).await?;
        sleep_until(not_before).await;
    }
}

async fn list(api: &Api, cache: &Cache) -> Result<u64, ApiError> {
    cache.begin_list();
    let (Scope { kind, namespace, .. }, mut entries) = (&cache.scope, Vec::new());
    let version = api.list(kind, namespace, "", |object| entries.extend(cache.entry(object))).await?;
    cache.finish_list(entries, version);
    Ok(version)
}

/// Follows one connection until it ends or goes silent.
async fn watch(api: &Api, cache: &Cache, path: &str, since: &mut u64) -> Result<(), ApiError> {
    let seconds = api.env.random().u32(300..600);
    let path = format!("{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={since}");
    let Ok(body) = timeout(SILENCE, api.open(Method::GET, &path, JSON, None)).await else { return Ok(()) };
    let bytes = StreamReader::new(body?.into_data_stream().map_err(io::Error::other));
    let mut lines = FramedRead::with_capacity(bytes, LinesCodec::new_with_max_length(MAX_OBJECT_BYTES), 1024);
    while let Ok(Some(line)) = timeout(SILENCE, lines.next()).await {
        let line = line.map_err(|error| api.unreachable(&error))?;
        let Event { verb, object } = api.decode(line.as_bytes())?;
        let object = api.receive(object.get().as_bytes())?;
        if verb == "ERROR" {
            let code = object.fields["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(ApiError::from_status(api.side, code, &object.fields, None));
        }
        *since = object.fields.version().unwrap_or_default();
        match verb {
            "ADDED" | "MODIFIED" => cache.put_watched(object),
            "DELETED" => cache.remove_watched(object),
            _ => {}
        }
    }
    Ok(())
}
