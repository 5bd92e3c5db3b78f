//! How watches share connections, over real sockets and in real time.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use podferry_engine::client::{Cache, Scope, Writer, config_in, connect_inline};
use podferry_engine::environment::Environment;
use podferry_model::{Key, Side, kind};
use podferry_testkit::{Clock, Fault, Faults, Rights, Server, Socket, Tls};
use serde_json::json;
use tokio::time;
use tower::Layer;

use super::harness::until;

struct Watched {
    server: Server,
    faults: Faults,
    socket: Socket,
    kubeconfig: String,
    client: Writer,
    caches: Vec<Arc<Cache>>,
}

impl Watched {
    /// With a watch of ConfigMaps in each of so many namespaces.
    async fn new(streams: Option<u32>, watches: usize) -> Self {
        let (server, tls) = (Server::new("host", Clock::start()), Tls::new(streams));
        let faults = Faults::default();
        let socket = Socket::serve(faults.layer(server.service(&Rights::default())), &tls).unwrap();
        let authority = BASE64_STANDARD.encode(&tls.certificate);
        let cluster = json!({"server": format!("https://{}", socket.address), "certificate-authority-data": authority});
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
        })
        .to_string();
        let client = connect_inline(&Environment::system(), Side::Host, &kubeconfig).await.unwrap();
        let watch = |number| {
            let namespace = format!("n{number}");
            server.request(&Method::POST, "/api/v1/namespaces", json!({"metadata": {"name": namespace}})).unwrap();
            client.cache(Scope::new(&kind::CONFIG_MAP, &namespace))
        };
        Self { caches: (0..watches).map(watch).collect(), server, faults, socket, kubeconfig, client }
    }

    async fn wait_for_connections(&self, wanted: &[usize]) {
        let sorted = || {
            let mut watches = self.socket.watches();
            watches.sort();
            watches
        };
        until("the watches on each connection", sorted, |watches| watches == wanted).await;
    }

    async fn wait_for_all_to_see(&self, name: &str) {
        for cache in &self.caches {
            let path = self.server.path("configmaps", &cache.scope.namespace);
            self.server.request(&Method::POST, &path, json!({"metadata": {"name": name}})).unwrap();
        }
        let sees =
            |cache: &&Arc<Cache>| cache.get(&Key::new(&kind::CONFIG_MAP, &cache.scope.namespace, name)).is_some();
        until("every cache", || self.caches.iter().filter(sees).count(), |count| *count == self.caches.len()).await;
    }
}

#[tokio::test]
async fn watches_share_connections_within_what_the_server_allows() {
    for (streams, watches, connections) in
        [(Some(Tls::USUAL_STREAMS), 170, &[10, 80, 80][..]), (Some(3), 7, &[1, 3, 3]), (None, 3, &[1, 1, 1])]
    {
        let watched = Watched::new(streams, watches).await;
        watched.wait_for_connections(connections).await;
        watched.wait_for_all_to_see("news").await;
    }
}

#[tokio::test]
async fn watches_come_back_together_after_their_connection_broke() {
    let watched = Watched::new(Some(Tls::USUAL_STREAMS), 5).await;
    watched.wait_for_connections(&[5]).await;
    assert_eq!(watched.socket.accepted(), 1, "their lists share it too");
    watched.socket.break_connections();
    watched.wait_for_all_to_see("during").await;
    watched.wait_for_connections(&[5]).await;
    watched.wait_for_all_to_see("after").await;
}

#[tokio::test]
async fn open_watches_outlive_their_credentials_and_end_with_their_last_user() {
    let watched = Watched::new(Some(Tls::USUAL_STREAMS), 2).await;
    watched.wait_for_connections(&[2]).await;
    watched.client.use_credentials(config_in(&watched.kubeconfig).await.unwrap()).unwrap();
    time::sleep(Duration::from_millis(100)).await;
    watched.client.cache(Scope::new(&kind::SECRET, "n0"));
    watched.wait_for_all_to_see("news").await;
    watched.wait_for_connections(&[1, 2]).await;

    drop(watched.client);
    until("the watches to end", || watched.socket.watches(), Vec::is_empty).await;
}

#[tokio::test]
async fn a_watch_that_went_silent_comes_back_on_another_connection() {
    let watched = Watched::new(Some(Tls::USUAL_STREAMS), 3).await;
    watched.wait_for_connections(&[3]).await;
    let silence =
        watched.faults.inject(Fault::Silence.when(|call| call.verb == "watch" && call.namespace == "n0").times(1));
    // In steps, between which pings are answered. The other two leave the connection only when they next end.
    for _ in 0..50 {
        time::pause();
        time::advance(Duration::from_secs(2)).await;
        time::resume();
        time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(silence.hits(), 1);
    watched.wait_for_connections(&[1, 2]).await;
    watched.wait_for_all_to_see("news").await;
}

#[tokio::test]
async fn a_watch_that_finds_its_connection_draining_takes_a_new_one_without_another_list() {
    let watched = Watched::new(Some(Tls::USUAL_STREAMS), 2).await;
    watched.wait_for_connections(&[2]).await;
    watched.socket.drain_connections();
    // In steps, so that the GOAWAY is sent and read even if this process is held up meanwhile.
    for _ in 0..20 {
        time::sleep(Duration::from_millis(25)).await;
    }
    watched.client.cache(Scope::new(&kind::SECRET, "n0"));
    watched.wait_for_connections(&[1, 2]).await;
    watched.wait_for_all_to_see("news").await;
    assert_eq!(["list secrets", "list configmaps"].map(|it| watched.faults.count(it)), [1, 2]);
}
