//! The kubelet API of one node.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde_json::json;

use super::refusal::Refusal;
use super::route::Route;
use super::stats::{Detail, exposition, summary};
use super::{Kubelet, pods, streams};
use crate::model::{Key, Side, kind};

pub fn router(kubelet: Arc<Kubelet>, node: &str) -> Router {
    let node: Arc<str> = node.into();
    // One handler for all paths, so that none can be added outside the checks.
    Router::new().fallback(move |request: Request| async move { answer(&kubelet, &node, request).await })
}

async fn answer(kubelet: &Kubelet, node: &str, request: Request) -> Result<Response, Refusal> {
    let (Kubelet { tenant, access, stats, .. }, (request, _)) = (kubelet, request.into_parts());
    let user = access.authenticate(&request).await?;
    let route = Route::parse(&request.method, request.uri.path())?;
    access.authorize(&user, route.rights(node)).await?;

    let summary = async |detail| {
        let pods = stats.of(&pods::on_node(tenant, node), detail).await?;
        let object = tenant.cached(Side::Tenant, &Key::global(&kind::NODE, node)).map(|entry| entry.value());
        Ok::<_, Refusal>(summary::of_node(&object.unwrap_or_default(), pods, Timestamp::now()))
    };
    let metrics = |text: String| ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response();
    Ok(match route {
        Route::Health => "ok".into_response(),
        Route::Pods { running_only } => {
            let pods = pods::bound_to(tenant, node).into_iter().map(|entry| entry.value());
            let items: Vec<_> = pods.filter(|pod| !running_only || pod["status"]["phase"] == "Running").collect();
            Json(json!({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": items})).into_response()
        }
        Route::Summary => {
            Json(summary(Detail::asked_by(request.uri.query().unwrap_or_default())).await?).into_response()
        }
        Route::OwnMetrics => metrics(exposition::own(kubelet.streams.len())),
        Route::ResourceMetrics => metrics(exposition::resources(&summary(Detail::CpuAndMemory).await?)),
        Route::ContainerMetrics => metrics(stats.cadvisor(&pods::on_node(tenant, node)).await?),
        Route::Stream(stream, target) => {
            let pod = pods::find(tenant, node, &target)?;
            streams::forward(kubelet, stream, &pod, target.container, &request).await?
        }
    })
}
