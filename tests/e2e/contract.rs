//! One script of requests gets the same answers from the API server in memory as from a real one.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use podferry_testkit::{Body, Clock, Fault, Faults, Rights, Server, Service, Status};
use serde_json::{Value, json};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::harness::*;

const MAPS: &str = "/api/v1/namespaces/contract/configmaps";
const PODS: &str = "/api/v1/namespaces/contract/pods";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/contract/widgets";
const READER: &str = "reader";

/// The parts of an answer that are compared. The rest is defaults, or differs between any two servers.
const COMPARED: &str = "/kind /reason /metadata/name /metadata/labels/a /metadata/finalizers \
    /metadata/deletionGracePeriodSeconds /data /stringData /spec/size /spec/nodeName /spec/activeDeadlineSeconds \
    /status/size /status/message /status/allowed";

/// A real API server as a tower service.
pub async fn real_service(kubeconfig: &Path, user: Option<&str>) -> Service {
    let file = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(file, &<_>::default()).await.unwrap();
    (config.default_retry, config.read_timeout) = (false, None);
    config.auth_info.impersonate = user.map(str::to_owned);
    let client = kube::Client::try_from(config).unwrap();
    Service::new(service_fn(move |request: Request<Bytes>| {
        let client = client.clone();
        async move {
            let response = client.send(request.map(Into::into)).await?;
            Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
        }
    }))
}

struct Script {
    admin: Service,
    /// May get and list ConfigMaps.
    reader: Service,
    transcript: Vec<String>,
}

async fn open(server: &Service, method: &str, path: &str, body: &Value) -> Result<(u16, Body), BoxError> {
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
    let request = Request::builder().method(method).uri(path).header("content-type", content_type).body(body)?;
    let response = server.clone().oneshot(request).await?;
    Ok((response.status().as_u16(), response.into_body()))
}

async fn send(server: &Service, method: &str, path: &str, body: &Value) -> (u16, Value) {
    let (code, body) = open(server, method, path, body).await.unwrap();
    (code, serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
}

async fn events(watch: Body) -> Vec<Value> {
    let lines = watch.collect().await.unwrap().to_bytes();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

fn gist(answer: &Value) -> Value {
    let parts = COMPARED.split(' ').filter_map(|path| Some((path.to_owned(), answer.pointer(path)?.clone())));
    let mut gist: Value = parts.collect();
    gist["isTerminating"] = answer["metadata"]["deletionTimestamp"].is_string().into();
    gist["hasMore"] = (!text(&answer["metadata"]["continue"]).is_empty()).into();
    gist["items"] = items(&answer["items"]).iter().map(self::gist).collect();
    gist
}

fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

fn map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"metadata": {"labels": {"a": value}}, "data": {"key": value}}))
}

impl Script {
    async fn ask(&mut self, what: &str, method: &str, path: &str, body: Value) -> Value {
        let (code, answer) = send(&self.admin, method, path, &body).await;
        self.note(what, format!("{code} {}", gist(&answer)));
        answer
    }

    /// An object that is removed at once is answered with a Status or with its last state, by its kind.
    async fn remove(&mut self, what: &str, path: &str, options: Value) {
        let (code, _) = send(&self.admin, "DELETE", path, &options).await;
        self.note(what, code);
        self.ask(what, "GET", path, Value::Null).await;
    }

    fn note(&mut self, what: &str, outcome: impl std::fmt::Display) {
        self.transcript.push(format!("{what}: {outcome}"));
    }

    async fn run(mut self, compact: impl AsyncFn()) -> Vec<String> {
        self.versions_and_preconditions().await;
        self.finalizers().await;
        self.pods().await;
        self.custom_kinds().await;
        self.rights().await;
        self.lists_and_watches(compact).await;
        self.transcript
    }

    async fn versions_and_preconditions(&mut self) {
        let path = format!("{MAPS}/one");
        self.ask("create in no namespace", "POST", MAPS, map("one", "1")).await;
        self.ask("create a namespace", "POST", "/api/v1/namespaces", object("v1", "Namespace", "contract", json!({})))
            .await;
        self.ask("dry run", "POST", &format!("{MAPS}?dryRun=All"), map("one", "1")).await;
        let first = self.ask("create", "POST", MAPS, map("one", "1")).await;
        self.ask("create again", "POST", MAPS, map("one", "1")).await;
        let same = self.ask("update nothing", "PUT", &path, first.clone()).await;
        let second = self.ask("update", "PUT", &path, merged(first.clone(), map("one", "2"))).await;
        self.note("versions", json!([&same, &second].map(|later| version(later) == version(&first))));
        self.ask("update an old version", "PUT", &path, first.clone()).await;
        self.ask("update what is missing", "PUT", &format!("{MAPS}/none"), map("none", "1")).await;
        self.ask("patch", "PATCH", &path, json!({"data": {"key": null, "other": "3"}})).await;
        for (field, value) in [("resourceVersion", version(&first)), ("uid", "another")] {
            self.ask(field, "PATCH", &path, json!({"metadata": {field: value}})).await;
            self.remove(field, &path, json!({"preconditions": {field: value}})).await;
        }
        self.remove("delete", &path, json!({"preconditions": {"uid": first["metadata"]["uid"]}})).await;
        self.remove("delete again", &path, Value::Null).await;
        let secret = object("v1", "Secret", "one", json!({"stringData": {"key": "plain"}}));
        self.ask("a Secret", "POST", "/api/v1/namespaces/contract/secrets", secret).await;
    }

    async fn finalizers(&mut self) {
        let (path, held) = (format!("{MAPS}/held"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
        self.ask("create with a finalizer", "POST", MAPS, merged(map("held", "1"), held)).await;
        self.ask("delete with a finalizer", "DELETE", &path, Value::Null).await;
        self.ask("patch while terminating", "PATCH", &path, map("held", "2")).await;
        send(&self.admin, "PATCH", &path, &json!({"metadata": {"finalizers": null}})).await;
        self.ask("after the last finalizer", "GET", &path, Value::Null).await;
    }

    async fn pods(&mut self) {
        let (path, accounts) = (format!("{PODS}/web"), "/api/v1/namespaces/contract/serviceaccounts");
        self.ask("create an account", "POST", accounts, object("v1", "ServiceAccount", "web", json!({}))).await;
        let request = json!({"spec": {"expirationSeconds": 600}});
        let (code, token) = send(&self.admin, "POST", &format!("{accounts}/web/token"), &request).await;
        self.note("token", json!([code, token["spec"]["expirationSeconds"], token["status"]["token"].is_string()]));
        self.ask("token of no account", "POST", &format!("{accounts}/none/token"), request).await;

        let web = pod("web", json!({"serviceAccountName": "web", "schedulerName": "none"}));
        self.ask("create a pod", "POST", PODS, web.clone()).await;
        self.remove("delete an unbound pod", &path, Value::Null).await;
        let status = json!({"status": {"message": "hello"}});
        self.ask("create with a status", "POST", PODS, merged(web, status.clone())).await;
        let binding = json!({"metadata": {"name": "web"}, "target": {"name": "node"}});
        for what in ["bind", "bind again"] {
            self.ask(what, "POST", &format!("{path}/binding"), binding.clone()).await;
        }
        let both = merged(status, json!({"metadata": {"labels": {"a": "1"}}, "spec": {"activeDeadlineSeconds": 9}}));
        let mut patched = self.ask("patch the status", "PATCH", &format!("{path}/status"), both).await;
        (patched["spec"], patched["status"]["message"]) = (Value::Null, "again".into());
        self.ask("update the status without a spec", "PUT", &format!("{path}/status"), patched).await;
        self.ask("patch the status in vain", "PATCH", &path, json!({"status": {"message": "lost"}})).await;
        for grace in [Value::Null, 40.into(), 20.into()] {
            self.ask("delete gracefully", "DELETE", &path, json!({"gracePeriodSeconds": grace})).await;
        }
        self.remove("delete at once", &path, json!({"gracePeriodSeconds": 0})).await;
    }

    async fn custom_kinds(&mut self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let names = json!({"kind": "Widget", "plural": "widgets"});
        let spec =
            json!({"spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}});
        let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec);
        self.ask("define", "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        for _ in 0..100 {
            if open(&self.admin, "GET", WIDGETS, &Value::Null).await.unwrap().0 == 200 {
                break;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let sized = |size| json!({"metadata": {"labels": {"a": format!("{size}")}}, "spec": {"size": size}, "status": {"size": size}});
        self.ask("create a widget", "POST", WIDGETS, object("example.com/v1", "Widget", "one", sized(1))).await;
        for (subresource, size) in [("/status", 2), ("", 3)] {
            let widget = self.ask("patch a widget", "PATCH", &format!("{WIDGETS}/one{subresource}"), sized(size)).await;
            self.note("its generation", &widget["metadata"]["generation"]);
        }
        self.ask("list widgets", "GET", WIDGETS, Value::Null).await;
    }

    async fn rights(&mut self) {
        for (method, verb, body) in [("GET", "list", Value::Null), ("POST", "create", map("theirs", "1"))] {
            let (code, answer) = send(&self.reader, method, MAPS, &body).await;
            self.note(verb, json!([code, answer["reason"]]));
            let review = json!({"spec": {"resourceAttributes": {"verb": verb, "resource": "configmaps"}}});
            let (code, answer) =
                send(&self.reader, "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await;
            self.note(verb, json!([code, answer["status"]["allowed"]]));

            let review = json!({"spec": {"namespace": "default"}});
            let (code, answer) =
                send(&self.reader, "POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review).await;
            let has = |rule: &Value, list: &str, wanted| rule[list].as_array().unwrap().iter().any(|it| it == wanted);
            let mut rules = answer["status"]["resourceRules"].as_array().unwrap().iter();
            let is_listed = rules.any(|rule| has(rule, "resources", "configmaps") && has(rule, "verbs", verb));
            self.note(verb, json!([code, answer["status"]["incomplete"], is_listed]));
        }
        let everything = json!({"spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}});
        for client in [self.reader.clone(), self.admin.clone()] {
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            self.note("everything", &send(&client, "POST", path, &everything).await.1["status"]["allowed"]);
        }
    }

    async fn lists_and_watches(&mut self, compact: impl AsyncFn()) {
        for name in ["c", "a", "b"] {
            self.ask("create", "POST", MAPS, map(name, "1")).await;
        }
        let listed = format!("{MAPS}?labelSelector=a");
        let page = self.ask("first page", "GET", &format!("{listed}&limit=2"), Value::Null).await;
        self.ask("create meanwhile", "POST", MAPS, map("d", "1")).await;
        self.ask("patch meanwhile", "PATCH", &format!("{MAPS}/c"), map("c", "2")).await;
        self.remove("delete meanwhile", &format!("{MAPS}/a"), Value::Null).await;
        let token: String = form_urlencoded::byte_serialize(text(&page["metadata"]["continue"]).as_bytes()).collect();
        let next = format!("{listed}&limit=2&continue={token}");
        let last = self.ask("second page", "GET", &next, Value::Null).await;
        self.note("pages of one version", version(&last) == version(&page));
        self.ask("by label", "GET", &format!("{listed}%3D2"), Value::Null).await;
        self.ask("by field", "GET", &format!("{MAPS}?fieldSelector=metadata.name%3Db"), Value::Null).await;

        for selector in ["", "%3D1"] {
            let watch = self.watch(&format!("{listed}{selector}"), version(&page)).await;
            self.note_events("watch", &events(watch).await);
        }
        self.repeats(&listed, version(&page)).await;
        let (bookmark, unseen) = self.bookmark(&listed, version(&page)).await;
        let [marked, written] = [&bookmark, &unseen].map(|object| version(object).parse::<u64>().unwrap());
        self.note("a bookmark passes what the watch does not show", marked >= written);

        compact().await;
        let watch = self.watch(&format!("{WIDGETS}?labelSelector=a"), "1").await;
        self.note_events("watch from too long ago", &events(watch).await);
    }

    /// A broken watch goes on only where this holds.
    async fn repeats(&self, listed: &str, since: &str) {
        let lines = async |since: &str| {
            let text = self.watch(listed, since).await.collect().await.unwrap().to_bytes();
            str::from_utf8(&text).unwrap().lines().filter(|it| !it.contains("BOOKMARK")).map(str::to_owned).collect()
        };
        let repeat = async |line: &String| {
            let event: Value = serde_json::from_str(line).unwrap();
            let again: Vec<_> = lines(&(version(&event["object"]).parse::<u64>().unwrap() - 1).to_string()).await;
            json!([event["type"], again.first() == Some(line)])
        };
        let repeats = futures::future::join_all(lines(since).await.iter().map(repeat)).await;
        assert_eq!(json!(repeats), json!([["ADDED", true], ["MODIFIED", true], ["DELETED", true]]));
    }

    async fn watch(&self, listed: &str, since: &str) -> Body {
        let path = format!("{listed}&watch=true&allowWatchBookmarks=true&timeoutSeconds=4&resourceVersion={since}");
        let (code, body) = open(&self.admin, "GET", &path, &Value::Null).await.unwrap();
        assert_eq!(code, 200);
        body
    }

    /// Returns it with an object that was made during the watch. A server tries to send one at the end, but owes none.
    async fn bookmark(&self, listed: &str, since: &str) -> (Value, Value) {
        for round in 0..10 {
            let watch = self.watch(listed, since).await;
            let unseen = object("v1", "ConfigMap", &format!("unseen-{round}"), json!({}));
            let (_, unseen) = send(&self.admin, "POST", MAPS, &unseen).await;
            if let Some(mut last) = events(watch).await.pop().filter(|last| last["type"] == "BOOKMARK") {
                return (last["object"].take(), unseen);
            }
        }
        panic!("no bookmark came")
    }

    fn note_events(&mut self, what: &str, events: &[Value]) {
        for event in events.iter().filter(|event| event["type"] != "BOOKMARK") {
            let object = &event["object"];
            self.note(what, json!([event["type"], object["metadata"]["name"], object["code"], object["reason"]]));
        }
    }
}

#[tokio::test]
async fn the_server_in_memory_answers_as_a_real_one() {
    let tenant = Tenant::start("contract");
    tenant.kubectl(&["create", "clusterrole", READER, "--verb=get,list", "--resource=configmaps"]);
    tenant.kubectl(&["create", "clusterrolebinding", READER, "--clusterrole", READER, "--user", READER]);
    let (admin, reader) = (real_service(&tenant.kubeconfig, None), real_service(&tenant.kubeconfig, Some(READER)));
    // It knows no version of a kind from before that kind was defined.
    let real = Script { admin: admin.await, reader: reader.await, transcript: Vec::new() }.run(async || {}).await;

    let (server, rights) = (Server::new("memory", Clock::start()), Rights::default());
    rights.forbid("create configmaps");
    let script =
        Script { admin: server.service(&Rights::default()), reader: server.service(&rights), transcript: Vec::new() };
    let in_memory = script.run(async || server.compact()).await;

    let differences: Vec<_> = real.iter().zip(&in_memory).filter(|(real, in_memory)| real != in_memory).collect();
    assert!(differences.is_empty() && real.len() == in_memory.len(), "{differences:#?}");
}

#[tokio::test]
async fn the_faults_hit_a_real_server_as_they_say() {
    let host = std::env::var_os("KUBECONFIG").expect("run these tests with `make e2e`");
    let faults = Faults::default();
    let server = faults.layer(real_service(host.as_ref(), None).await);
    let path = "/api/v1/namespaces/default/configmaps";
    for (fault, code, is_stored) in [
        (Fault::Drop, None, false),
        (Fault::DropAnswer, None, true),
        (Fault::Refuse(Status::new(429, "later")), Some(429), false),
        (Fault::Silence, None, false),
        (Fault::Delay(Duration::from_millis(10)), Some(201), true),
    ] {
        let (name, _injected) = (format!("fault-{}", fastrand::u32(..)), faults.inject(fault.clone().on("create *")));
        let patience = Duration::from_secs(if fault == Fault::Silence { 1 } else { 60 });
        let answer = tokio::time::timeout(patience, open(&server, "POST", path, &map(&name, "1"))).await;
        assert_eq!(answer.ok().and_then(Result::ok).map(|(code, _)| code), code, "{fault:?}");
        let (deleted, _) = send(&server, "DELETE", &format!("{path}/{name}"), &Value::Null).await;
        assert_eq!(deleted == 200, is_stored, "{fault:?}");
    }
}
