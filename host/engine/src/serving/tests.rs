//! The limits of a port, on loopback.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::routing::{get, post};
use futures::stream;
use http::StatusCode;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::net::TcpStream;

use super::connections::MAX_STRANGERS;
use super::requests::{BODY_TIMEOUT, IDLE_TIMEOUT, MAX_HEAD_BYTES, STRANGER_TIMEOUT};
use super::{Connection, Tcp};
use crate::environment::Network;

const HALF_SENT: &str = "GET /open HTTP/1.1\r\nx: ";

fn serve(network: &Tcp) -> SocketAddr {
    let known = async |request: Request| Connection::trust(request.extensions());
    let upload = async |request: Request| {
        Connection::trust(request.extensions());
        to_bytes(request.into_body(), usize::MAX).await.map_or(StatusCode::BAD_REQUEST, |_| StatusCode::OK)
    };
    let follow = async |request: Request| {
        Connection::trust(request.extensions());
        Body::from_stream(stream::once(async {
            tokio::time::sleep(2 * IDLE_TIMEOUT).await;
            std::io::Result::Ok("a late line\r\n\r\n")
        }))
    };
    let echo = async |request: Request| {
        Connection::trust(request.extensions());
        tokio::spawn(async {
            let (mut input, mut output) = split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
            copy(&mut input, &mut output).await
        });
        StatusCode::SWITCHING_PROTOCOLS
    };
    let router = Router::new().route("/open", get("")).route("/known", get(known)).route("/upload", post(upload));
    let listener = network.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.address();
    tokio::spawn(listener.serve(None, router.route("/follow", get(follow)).route("/echo", get(echo))));
    address
}

struct Client(TcpStream);

impl Client {
    async fn sending(address: SocketAddr, text: &str) -> Self {
        let mut client = Self(TcpStream::connect(address).await.unwrap());
        client.send(text).await;
        client
    }

    async fn send(&mut self, text: &str) {
        // The server may have closed, which the next read tells.
        let _ = self.0.write_all(text.as_bytes()).await;
    }

    /// Up to an empty line. Nothing if the server has closed.
    async fn read(&mut self) -> String {
        let mut text = String::new();
        while !text.ends_with("\r\n\r\n") {
            let read = tokio::time::timeout(Duration::from_secs(5), self.0.read_u8()).await;
            let Ok(byte) = read.expect("the server neither answers nor closes") else { break };
            text.push(byte.into());
        }
        text
    }

    async fn get(address: SocketAddr, path: &str) -> (Self, String) {
        let mut client = Self::sending(address, &format!("GET {path} HTTP/1.1\r\nupgrade: echo\r\n\r\n")).await;
        let head = client.read().await;
        (client, head)
    }
}

/// A whole exchange comes first, so that the server has read all that was sent before.
async fn let_pass(address: SocketAddr, time: Duration) {
    Client::get(address, "/open").await;
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_head_has_room_for_a_long_command_and_little_more() {
    let address = serve(&Tcp::default());
    assert!(Client::get(address, &format!("/open?{}", "a".repeat(65_000))).await.1.contains("200 OK"));
    let mut client = Client::sending(address, &format!("{HALF_SENT}{}", "a".repeat(MAX_HEAD_BYTES))).await;
    assert!(client.read().await.contains(" 431 "));
}

#[tokio::test]
async fn a_stranger_has_one_request_and_little_time() {
    let address = serve(&Tcp::default());
    let (mut answered, head) = Client::get(address, "/open").await;
    assert!(head.contains("connection: close"), "{head}");
    assert_eq!(answered.read().await, "");

    let waiting = [Client::sending(address, "").await, Client::sending(address, HALF_SENT).await];
    let_pass(address, STRANGER_TIMEOUT).await;
    for mut client in waiting {
        assert_eq!(client.read().await, "");
    }
}

#[tokio::test]
async fn a_flood_on_one_port_loses_its_oldest_and_keeps_nobody_from_any_port() {
    let network = Tcp::default();
    let (flooded, other) = (serve(&network), serve(&network));
    let (mut known, _) = Client::get(flooded, "/known").await;
    let mut oldest = Client::sending(other, HALF_SENT).await;
    let_pass(other, Duration::ZERO).await;
    let mut flood = Vec::new();
    for _ in 0..MAX_STRANGERS {
        flood.push(Client::sending(flooded, HALF_SENT).await);
    }
    assert_eq!(oldest.read().await, "");
    for address in [flooded, other] {
        assert!(Client::get(address, "/open").await.1.contains("200 OK"));
    }
    known.send("GET /known HTTP/1.1\r\n\r\n").await;
    assert!(known.read().await.contains("200 OK"));
}

#[tokio::test]
async fn silent_streams_outlast_an_idle_connection() {
    let address = serve(&Tcp::default());
    let (mut idle, _) = Client::get(address, "/known").await;
    let (mut log, _) = Client::get(address, "/follow").await;
    let (mut exec, _) = Client::get(address, "/echo").await;
    let_pass(address, 2 * IDLE_TIMEOUT).await;
    assert_eq!(idle.read().await, "");
    assert!(log.read().await.contains("a late line"));
    exec.send("typed\r\n\r\n").await;
    assert_eq!(exec.read().await, "typed\r\n\r\n");
}

#[tokio::test]
async fn a_large_body_may_be_slow_but_not_endless() {
    let (address, half) = (serve(&Tcp::default()), "a".repeat(3 << 20));
    let start = format!("POST /upload HTTP/1.1\r\ncontent-length: {}\r\n\r\n{half}", 2 * half.len());
    let (mut slow, mut endless) = (Client::sending(address, &start).await, Client::sending(address, &start).await);
    let_pass(address, BODY_TIMEOUT / 2).await;
    slow.send(&half).await;
    assert!(slow.read().await.contains("200 OK"));
    endless.send("a").await;
    let_pass(address, BODY_TIMEOUT / 2).await;
    assert!(endless.read().await.contains(" 400 "));
}
