//! Logs, exec, attach and port-forward: the request goes to the host's API server, and its bytes come back unread.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use podferry_model::{Key, kind};
use podferry_pipeline::translate::in_tenant_names;
use serde_json::Value;

use super::KubeletApi;
use super::pods::Pair;
use super::refusal::Refusal;
use super::route::Stream;
use super::splice::splice;
use crate::serving::Connection;

/// All that crosses, in either direction. So no credentials reach the host, and none of its identifiers the tenant.
const HEADERS: [&str; 10] = [
    "connection",
    "upgrade",
    "content-type",
    "x-stream-protocol-version",
    "x-accepted-stream-protocol-versions",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
];
/// An API server reads a token from this WebSocket subprotocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";
const ERROR_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn forward(
    kubelet: &KubeletApi,
    stream: Stream,
    pod: &Pair,
    container: Option<&str>,
    request: &Parts,
) -> Result<Response, Refusal> {
    let (host, names) = (&kubelet.reader.host, &kubelet.reader.identity.names);
    let refusal = |code, text: &str| {
        Refusal::new(code, in_tenant_names(names, &Key::of(&kind::POD, &pod.tenant), &pod.tenant, text))
    };
    let unreachable = |error: crate::client::ApiError| refusal(StatusCode::BAD_GATEWAY, &error.to_string());

    let place = kubelet.stream_places.clone().try_acquire_owned().map_err(|_| {
        // Not 429, which clients answer by trying again in silence.
        refusal(StatusCode::SERVICE_UNAVAILABLE, "the tenant has as many open streams as kubelet.maxStreams allows")
    })?;
    let place = (place, Connection::spare(&request.extensions));
    let query = stream.host_query(request.uri.query().unwrap_or_default(), container);
    let caller = request.extensions.get::<OnUpgrade>().cloned().filter(|_| stream != Stream::Logs);
    let headers = if caller.is_some() { crossing(&request.headers) } else { HeaderMap::new() };
    let copy = Key::of(&kind::POD, &pod.host);

    let opened = host.open_stream(&request.method, &copy, stream.subresource(), &query, headers);
    let mut answer = opened.await.map_err(unreachable)?;
    let (code, headers) = (answer.status(), crossing(answer.headers()));
    let body = match caller {
        Some(caller) if code == StatusCode::SWITCHING_PROTOCOLS => {
            let host = hyper::upgrade::on(&mut answer);
            kubelet.streams.spawn(kubelet.stopped.clone().run_until_cancelled_owned(async {
                let _place = place;
                if let Ok((caller, host)) = tokio::try_join!(caller, host) {
                    splice(TokioIo::new(caller), TokioIo::new(host)).await;
                }
            }));
            Body::empty()
        }
        _ if code.is_success() => Body::new(answer.into_body().map_frame(move |frame| {
            let _held_by_the_body = &place;
            frame
        })),
        _ => {
            let body = tokio::time::timeout(ERROR_TIMEOUT, answer.into_body().collect_bytes()).await;
            return Err(refusal(code, &explain(stream, code, &body.ok().and_then(Result::ok).unwrap_or_default())));
        }
    };
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (code, headers);
    Ok(response)
}

fn crossing(headers: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for (name, value) in headers.iter().filter(|(name, _)| HEADERS.contains(&name.as_str())) {
        let Ok(text) = value.to_str() else { continue };
        let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.starts_with(TOKEN_PROTOCOL)).collect();
        if let Some(value) = items.join(", ").parse().ok().filter(|_| !items.is_empty()) {
            kept.append(name, value);
        }
    }
    kept
}

/// The host's refusal of podferry would name its account, and read as if the caller lacked a right.
fn explain(stream: Stream, code: StatusCode, body: &[u8]) -> String {
    if matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return format!("the host does not let podferry use pods/{}", stream.subresource());
    }
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    status["message"].as_str().map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn the_callers_credentials_stay_behind_and_the_protocols_cross_in_order() {
        let versions = [("x-stream-protocol-version", "v5"), ("x-stream-protocol-version", "v4")];
        let secrets = [
            ("authorization", "Bearer t"),
            ("impersonate-user", "root"),
            ("cookie", "c"),
            ("sec-websocket-protocol", "base64url.bearer.authorization.k8s.io.dA, v5.channel.k8s.io"),
        ];
        let wanted = headers(&[&versions[..], &[("sec-websocket-protocol", "v5.channel.k8s.io")]].concat());
        assert_eq!(crossing(&headers(&[&versions[..], &secrets].concat())), wanted);
    }

    #[test]
    fn a_host_error_keeps_its_message_unless_it_is_about_podferrys_rights() {
        let status = br#"{"message": "as the host put it"}"#;
        assert_eq!(explain(Stream::Logs, StatusCode::BAD_REQUEST, status), "as the host put it");
        assert_eq!(explain(Stream::Logs, StatusCode::BAD_GATEWAY, b"plain"), "plain");
        assert_eq!(
            explain(Stream::Exec, StatusCode::FORBIDDEN, status),
            "the host does not let podferry use pods/exec"
        );
    }
}
