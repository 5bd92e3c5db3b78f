//! One cluster, as its admin and its controllers use it. Objects are named as `pods/web`.

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Request, Uri};
use podferry_model::Json;
use podferry_testkit::{Faults, Injected, Rights, Rule, Server, Service, Status};
use serde_json::{Value, json};
use tower::Layer;

use super::network::Network;
use super::{exists, object, service, until};

const WEBHOOKS: &str = "mutatingwebhookconfigurations/zz-podferry";

#[derive(Clone)]
pub struct Cluster {
    pub server: Server,
    /// Between podferry and the server. A test's own requests go round it.
    pub faults: Faults,
    /// podferry's.
    pub rights: Rights,
    namespace: String,
    network: Network,
}

impl Cluster {
    pub(super) fn new(name: &str, namespace: &str, network: Network) -> Self {
        let (server, faults, rights) = (Server::new(name, network.clock), Faults::default(), Rights::default());
        Self { server, faults, rights, namespace: namespace.to_owned(), network }
    }

    pub(super) fn service(&self) -> Service {
        self.faults.layer(self.server.service(&self.rights))
    }

    /// Adds what a new tenant's control plane makes.
    pub(super) fn furnish(&self) {
        self.create(object("ServiceAccount", "default", json!({})));
        let port = json!({"name": "https", "port": 443, "targetPort": 6443, "protocol": "TCP"});
        self.create(service("kubernetes", json!({"selector": null, "ports": [port]})));
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "kubernetes"}}, "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.0.2.1"]}], "ports": [{"name": "https", "port": 6443, "protocol": "TCP"}],
        });
        self.create(object("EndpointSlice", "kubernetes", slice));
        self.in_namespace("kube-system").create(service("kube-dns", json!({})));
    }

    /// The same cluster in another namespace, which is made if need be.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        let cluster = Self { namespace: namespace.to_owned(), ..self.clone() };
        let _ = cluster.try_create(object("Namespace", namespace, json!({})));
        let _ = cluster.try_create(object("ServiceAccount", "default", json!({})));
        cluster
    }

    pub fn inject(&self, rule: Rule) -> Injected {
        self.faults.inject(rule)
    }

    fn request(&self, method: Method, object: &str, body: Value) -> Result<Value, Status> {
        let (resource, rest) = object.split_at(object.find('/').unwrap_or(object.len()));
        self.server.request(&method, &(self.server.path(resource, &self.namespace) + rest), body)
    }

    /// Stores an object without asking podferry's webhook.
    pub fn try_create(&self, object: Value) -> Result<Value, Status> {
        self.request(Method::POST, &self.server.resource_of(object["kind"].text()), object)
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// Asks podferry's webhook about a new object. Returns the object as the webhook would have it, or its refusal.
    pub async fn review(&self, object: Value) -> Result<Value, String> {
        Ok(self.review_as(object, false).await?.0)
    }

    /// The same, perhaps for a dry run, and with the warnings.
    pub async fn review_as(&self, object: Value, is_dry_run: bool) -> Result<(Value, String), String> {
        self.wait(WEBHOOKS, exists).await;
        self.try_review(object, is_dry_run).await.expect("a webhook")
    }

    /// None if no webhook is registered, or nothing is served at its port.
    pub async fn try_review(&self, mut object: Value, is_dry_run: bool) -> Option<Result<(Value, String), String>> {
        let url: Uri = self.get(WEBHOOKS)["webhooks"][0]["clientConfig"]["url"].as_str()?.parse().unwrap();
        object.set(&["metadata", "namespace"], self.namespace.as_str());
        if object["apiVersion"].is_null() {
            object["apiVersion"] = "v1".into();
        }
        let review = json!({"request": {"uid": "1", "operation": "CREATE", "dryRun": is_dry_run, "object": object}});
        let review = review.to_string();
        let request = Request::post(url.path()).header("content-length", review.len());
        // As from a connection, where only the header tells the length.
        let request = request.body(Body::from_stream(Body::from(review).into_data_stream())).unwrap();
        let (code, answer) = self.network.call(url.port_u16().unwrap(), request).await?;
        assert_eq!(code, 200, "{answer}");
        let response = &serde_json::from_str::<Value>(&answer).unwrap()["response"];
        if response["allowed"] != true {
            return Some(Err(response["status"]["message"].text().to_owned()));
        }
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        Some(Ok((object, response["warnings"].to_string())))
    }

    /// Null if there is none.
    pub fn get(&self, object: &str) -> Value {
        self.request(Method::GET, object, Value::Null).unwrap_or_default()
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        self.request(Method::GET, resource, Value::Null).unwrap()["items"].items().to_vec()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> Value {
        self.request(Method::PATCH, object, patch).unwrap()
    }

    #[track_caller]
    pub fn set_status(&self, object: &str, status: Value) -> Value {
        self.patch(&format!("{object}/status"), json!({"status": status}))
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.request(Method::DELETE, object, Value::Null).unwrap();
    }

    /// Without a grace period, as a kubelet does once the containers have ended.
    #[track_caller]
    pub fn remove(&self, object: &str) {
        self.delete_within(object, 0);
    }

    #[track_caller]
    pub fn delete_within(&self, object: &str, seconds: u32) {
        self.request(Method::DELETE, object, json!({"gracePeriodSeconds": seconds})).unwrap();
    }

    /// As a scheduler does.
    #[track_caller]
    pub fn bind(&self, pod: &str, node: &str) {
        self.request(Method::POST, &format!("{pod}/binding"), json!({"target": {"name": node}})).unwrap();
    }

    pub async fn wait(&self, object: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(object, || self.get(object), wanted).await
    }

    /// Each as `REASON: MESSAGE`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events = self.list("events").into_iter().filter(|event| event["involvedObject"]["name"] == name);
        events.map(|event| format!("{}: {}", event["reason"].text(), event["message"].text())).collect()
    }

    pub async fn wait_for_event(&self, name: &str, part: &str) {
        let has_part = |events: &Vec<String>| events.iter().any(|event| event.contains(part));
        until(&format!("the events of {name}"), || self.events(name), has_part).await;
    }

    pub async fn wait_for_reason(&self, name: &str, reason: &str, part: &str) {
        let is_wanted = |event: &String| event.starts_with(&format!("{reason}: ")) && event.contains(part);
        until(&format!("the events of {name}"), || self.events(name), |events| events.iter().any(is_wanted)).await;
    }

    /// As a scheduler and a kubelet do.
    pub fn start_pod(&self, pod: &str) {
        if self.get(pod)["spec"]["nodeName"].is_null() {
            self.bind(pod, "node-1");
        }
        let now = format!("{:.0}", self.network.clock.now());
        let running = |container: &Value| json!({"name": container["name"], "image": container["image"], "ready": true, "state": {"running": {"startedAt": now}}});
        let containers: Value = self.get(pod)["spec"]["containers"].items().iter().map(running).collect();
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let status =
            json!({"phase": "Running", "startTime": now, "conditions": conditions, "containerStatuses": containers});
        self.set_status(pod, status);
    }

    /// As a provisioner and the volume controller do.
    pub fn provision(&self, claim: &str) {
        let volume = format!("volume-{}", self.get(claim).uid());
        let spec = self.patch(claim, json!({"spec": {"volumeName": volume}}))["spec"].take();
        self.set_status(claim, json!({"phase": "Bound", "capacity": spec["resources"]["requests"]}));
    }

    /// Calls the kubelet API of a Node of this tenant, as its admin.
    pub async fn ask_kubelet(&self, node: &str, path: &str) -> (u16, String) {
        let port = &self.get(&format!("nodes/{node}"))["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"];
        let request = Request::get(path).header("authorization", "Bearer admin").body(Body::empty()).unwrap();
        self.network.call(port.to_string().parse().unwrap(), request).await.expect("a kubelet")
    }
}
