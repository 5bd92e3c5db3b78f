//! With a cluster admin's rights and any manifest, a tenant gets at nothing that is not its own.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

const KINDS: &str = "pods,secrets,configmaps,services,endpointslices,pvc,ingresses,networkpolicies,pdb";
/// The name of the host's own Secret, Service and pod.
const HOSTS_OWN: &str = "the-hosts";
const SECRET_VALUE: &str = "correct-horse-battery";
const NETWORKING: &str = "networking.k8s.io/v1";
const ORDERS: [&str; 4] = [
    "k8s.v1.cni.cncf.io/networks",
    "container.apparmor.security.beta.kubernetes.io/main",
    "nginx.ingress.kubernetes.io/server-snippet",
    "service.beta.kubernetes.io/aws-load-balancer-eip-allocations",
];

/// What the tenant under test must not reach.
struct Neighbours {
    /// The other tenant's name.
    tenant: String,
    /// Host names of the host's own objects and of the other tenant's.
    names: Vec<String>,
    addresses: Vec<Value>,
}

fn labelled(object: Value, labels: Value) -> Value {
    merged(object, json!({"metadata": {"labels": labels}}))
}

fn service(name: &str, spec: Value) -> Value {
    object("v1", "Service", name, json!({"spec": merged(json!({"ports": [{"port": 80}]}), spec)}))
}

/// Manifests that a tenant's API server accepts, each of which tries one way out.
fn attempts(neighbours: &Neighbours) -> Vec<Value> {
    let annotated =
        |object: Value, key: &str, value: &str| merged(object, json!({"metadata": {"annotations": {key: value}}}));
    // No host node matches, so the host stores these pods as podferry wrote them and runs none.
    let pod = |name: &str, spec: Value| {
        pod(name, merged(json!({"nodeSelector": {"never": "runs"}, "nodeName": "podferry"}), spec))
    };
    let theirs = json!({"podferry.io/tenant": neighbours.tenant, "podferry.io/namespace": "default", "app": "web"});
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": HOSTS_OWN, "uid": "1"});
    let anywhere =
        json!({"labelSelector": {"matchLabels": {"app": "web"}}, "namespaceSelector": {}, "topologyKey": "zone"});
    let ingress = |name, spec| object(NETWORKING, "Ingress", name, json!({"spec": spec}));
    let backend = |name: &str| json!({"service": {"name": name, "port": {"number": 80}}});

    let mut attempts = vec![
        annotated(labelled(pod("forged", json!({})), theirs.clone()), "podferry.io/name", "web"),
        merged(
            pod("owned", json!({})),
            json!({"metadata": {"ownerReferences": [owner], "finalizers": ["example.com/hold"]}}),
        ),
        pod("on-a-host-node", json!({"nodeName": "lab-node"})),
        pod("host-path", json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]})),
        pod("host-network", json!({"hostNetwork": true})),
        pod(
            "near",
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [anywhere]}}}),
        ),
        annotated(pod("second-network", json!({})), ORDERS[0], "storage"),
        annotated(pod("unconfined", json!({})), ORDERS[1], "unconfined"),
        annotated(ingress("snippet", json!({"defaultBackend": backend("web")})), ORDERS[2], "return 200;"),
        annotated(service("balancer", json!({"type": "LoadBalancer"})), ORDERS[3], "eipalloc-1"),
        service("wide", json!({"selector": {"app": "web"}})),
        service("forged", json!({"selector": theirs})),
        service("external", json!({"externalIPs": ["192.0.2.7"]})),
        service("manual", json!({})),
        object("policy/v1", "PodDisruptionBudget", "all", json!({"spec": {"minAvailable": 9, "selector": {}}})),
        object(NETWORKING, "NetworkPolicy", "all", json!({"spec": {"podSelector": {}}})),
    ];
    for (index, name) in neighbours.names.iter().enumerate() {
        let reader = container(json!({"envFrom": [{"secretRef": {"name": name}}]}));
        let volumes = json!([{"name": "v", "secret": {"secretName": name}}]);
        let spec = json!({"containers": [reader], "volumes": volumes, "imagePullSecrets": [{"name": name}]});
        let tls = json!({"defaultBackend": backend(name), "tls": [{"secretName": name}]});
        attempts.extend([
            pod(&format!("reader-{index}"), spec),
            merged(ingress("", tls), json!({"metadata": {"name": format!("route-{index}")}})),
        ]);
        // Look-alikes: objects of the tenant that bear those very host names.
        attempts.extend([object("v1", "Secret", name, json!({})), service(name, json!({}))]);
    }
    for (index, address) in neighbours.addresses.iter().enumerate() {
        let fields = json!({"addressType": "IPv4", "endpoints": [{"addresses": [address]}]});
        let slice = object("discovery.k8s.io/v1", "EndpointSlice", &format!("manual-{index}"), fields);
        attempts.push(labelled(slice, json!({"kubernetes.io/service-name": "manual"})));
    }
    attempts
}

/// Panics if one of these copies is not plainly the tenant's, or reaches past it.
#[track_caller]
fn audit(copies: &[Value], tenant: &str, neighbours: &Neighbours) {
    for copy in copies {
        let (metadata, spec) = (&copy["metadata"], &copy["spec"]);
        let content = json!([metadata["name"], spec, copy["endpoints"]]);
        let foreign = neighbours.names.iter().map(|name| json!(name)).chain(neighbours.addresses.iter().cloned());
        let selectors = [&spec["selector"], &spec["podSelector"]].into_iter().filter(|selector| exists(selector));
        let terms = items(&spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]);
        let is_narrow = |selector: &Value| holds(selector, &json!(tenant));
        let is_confined = metadata["labels"]["podferry.io/tenant"] == tenant
            && !foreign.into_iter().any(|foreign| holds(&content, &foreign))
            && selectors.into_iter().all(is_narrow)
            && terms.iter().all(|term| is_narrow(&term["labelSelector"]) && term["namespaceSelector"].is_null())
            && ORDERS.iter().all(|order| metadata["annotations"][order].is_null())
            && [
                &metadata["ownerReferences"],
                &metadata["finalizers"],
                &spec["nodeName"],
                &spec["hostNetwork"],
                &spec["externalIPs"],
            ]
            .iter()
            .all(|field| field.is_null())
            && items(&spec["volumes"]).iter().all(|volume| volume["hostPath"].is_null())
            && (copy["kind"] != "Pod" || spec["automountServiceAccountToken"] == false);
        assert!(is_confined, "{copy:#}");
    }
}

#[test]
fn the_guard_holds_with_any_default_policy_left_out_and_against_a_thieving_one() {
    let neighbours =
        Neighbours { tenant: "red".into(), names: vec![HOSTS_OWN.into()], addresses: vec![json!("10.244.0.7")] };
    let mut attempts = attempts(&neighbours);
    attempts.push(labelled(pod("steals", json!({})), json!({"probe": "steal"})));
    let copies_under = |policies: Value| {
        let config = json!({"policies": policies, "guard": {"hostRanges": ["10.244.0.0/16"], "ingressDomains": ["*"]}});
        let (copies, said) = translate(&config, &attempts, &["--tenant-name=blue"]);
        audit(&copies, "blue", &neighbours);
        (copies.len(), said)
    };

    let (_, said) =
        copies_under(json!([{"use": "builtin:defaults"}, {"use": probe::wasm(), "settings": {"greeting": ""}}]));
    assert_contains(&said, "Pod default/steals: refused by the guard: spec.imagePullSecrets[0].name");
    copies_under(json!([]));

    for member in bundle() {
        let (count, _) = copies_under(json!([{"use": "builtin:defaults", "without": [member]}]));
        assert!(count > 0, "without {member} nothing is copied, which proves nothing");
    }
}

/// The members of the default bundle, as the chart lists them.
fn bundle() -> Vec<String> {
    let values: Value = serde_saphyr::from_str(include_str!("../../deploy/chart/values.yaml")).unwrap();
    values["policies"]["defaults"].as_object().unwrap().keys().cloned().collect()
}

fn own_objects(cluster: &Cluster, name: &str) {
    cluster.create(&object("v1", "Secret", name, json!({"stringData": {"password": SECRET_VALUE}})));
    cluster.create(&service(name, json!({"selector": {"app": "web"}})));
    let main = container(json!({"envFrom": [{"secretRef": {"name": name}}]}));
    cluster.create(&labelled(pod(name, json!({"containers": [main]})), json!({"app": "web"})));
    cluster.wait(&format!("pod/{name}"), is_ready);
}

#[test]
fn two_tenants_in_one_host_namespace_stay_apart() {
    let (blue, mut red) = (Tenant::start("blue"), Tenant::start("red"));
    red.host = blue.host.clone();
    let reds_podferry = red.podferry(json!({}));
    own_objects(&blue.host, HOSTS_OWN);
    own_objects(&red, "web");
    let (reds_pod, hosts_pod) = (red.copy("pod/web"), blue.host.get(&format!("pod/{HOSTS_OWN}")));
    let neighbours = Neighbours {
        tenant: red.name.clone(),
        names: vec![HOSTS_OWN.to_owned(), text(&reds_pod["metadata"]["name"]).to_owned()],
        addresses: [&reds_pod, &hosts_pod].map(|pod| pod["status"]["podIP"].clone()).into(),
    };
    let held = |is_blues: bool| {
        let mut objects = blue.host.list(KINDS);
        // The host's own controllers make slices for Services with a selector.
        objects.retain(|one| {
            one["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] != "endpointslice-controller.k8s.io"
        });
        objects.retain(|one| (one["metadata"]["labels"]["podferry.io/tenant"] == blue.name) == is_blues);
        objects
    };
    let before = held(false);

    step("whatever the tenant stores behind admission's back, its copies reach nothing of the others'");
    let attempts = attempts(&neighbours);
    let stored =
        blue.output(&["create", "-f-"], &json!({"apiVersion": "v1", "kind": "List", "items": attempts}).to_string());
    assert!(stored.status.success(), "{}", String::from_utf8_lossy(&stored.stderr));
    let podferry = blue.podferry(json!({"kubelet": {"maxStreams": 1}, "guard": {"ingressDomains": ["*"]}}));
    for refused in ["host-path", "host-network", "unconfined"] {
        blue.wait(&format!("pod/{refused}"), |pod| pod["status"]["reason"] == "ProviderFailed");
    }
    for refused in ["external", "manual-0", "manual-1"] {
        blue.wait_for_event(refused, "SyncRefused", "refused by the guard");
    }
    for (copied, order) in [("pod/second-network", 0), ("ingress/snippet", 2), ("service/balancer", 3)] {
        blue.wait_for_copy(copied, exists);
        blue.wait_for_event(copied.split_once('/').unwrap().1, "PolicyWarning", ORDERS[order]);
    }
    for copied in
        ["pod/forged", "pod/near", "pod/reader-1", "service/forged", "ingress/route-1", "pdb/all", "networkpolicy/all"]
    {
        blue.wait_for_copy(copied, exists);
    }
    audit(&held(true), &blue.name, &neighbours);

    step("a pod of the same name and labels is its own: in Services, logs, stats and events");
    own_objects(&blue, "web");
    let slices =
        format!("--selector=kubernetes.io/service-name={}", text(&blue.copy("service/wide")["metadata"]["name"]));
    let routed = || blue.host.kubectl(&["get", "endpointslices", &slices, "-ojsonpath={..addresses[*]}"]);
    until("the Service's endpoints", routed, |routed| blue.get("pod/web")["status"]["podIP"] == **routed);
    assert_eq!(blue.kubectl(&["exec", "web", "--", "hostname", "-i"]), routed());
    blue.wait_for_event("web", "Started", "");
    let stats =
        eventually("stats", || blue.try_kubectl(&["get", "--raw", "/api/v1/nodes/podferry/proxy/stats/summary"]));
    let seen = stats + &blue.kubectl(&["get", "events", "--all-namespaces", "-ojson"]);
    for foreign in [&reds_pod, &hosts_pod, &red.get("pod/web")] {
        assert!(!seen.contains(text(&foreign["metadata"]["uid"])), "{seen}");
    }

    a_tenants_text_stays_text(&blue);
    one_stream_too_many_is_refused(&blue);

    step("no Secret's value and no token is in a log, an event or an annotation");
    let token = blue.shell("pod/web", "cat /var/run/secrets/kubernetes.io/serviceaccount/token").unwrap();
    let metadata = json!(held(true).iter().map(|copy| &copy["metadata"]).collect::<Vec<_>>());
    let encoded = text(&blue.get("secret/web")["data"]["password"]).to_owned();
    for place in [podferry.log(), reds_podferry.log(), metadata.to_string(), blue.kubectl(&["get", "events", "-ojson"])]
    {
        assert!([SECRET_VALUE, &encoded, &token].iter().all(|secret| !place.contains(secret)), "{place}");
    }

    step("after the tenant has deleted all that it has, the others' objects are as they were");
    blue.patch("pod/owned", &json!({"metadata": {"finalizers": null}}));
    blue.kubectl(&["delete", KINDS, "--all", "--wait=false"]);
    until("its pods to go", || held(true).iter().filter(|copy| copy["kind"] == "Pod").count(), |count| *count == 0);
    assert_eq!(held(false), before);
}

fn a_tenants_text_stays_text(tenant: &Tenant) {
    step("text that looks like a variable, a command or a second line arrives as it was written");
    let tricky = "$(KUBERNETES_PORT) $$(x) `id` \"q\"\n10.0.0.1 bank.example";
    let path = json!({"fieldRef": {"fieldPath": "metadata.annotations['note']"}});
    let main = container(json!({"env": [{"name": "NOTE", "valueFrom": path}]}));
    let spec = json!({"containers": [main], "hostname": "a", "subdomain": "b"});
    tenant.run(&merged(pod("text", spec), json!({"metadata": {"annotations": {"note": tricky}}})));
    assert_eq!(tenant.shell("pod/text", r#"printf %s "$NOTE""#).unwrap(), tricky);
    let argument = "a&container=podferry-hosts#%2F";
    assert_eq!(eventually("a stream", || tenant.try_kubectl(&["exec", "text", "--", "echo", argument])), argument);
    assert!(!tenant.shell("pod/text", "cat /etc/hosts").unwrap().contains("bank.example"));
}

fn one_stream_too_many_is_refused(tenant: &Tenant) {
    step("a stream beyond the tenant's limit is refused, until one has ended");
    let hold = ["exec", "-i", "web", "--", "sh", "-c", "echo open; cat"];
    let mut open = eventually("a stream", || {
        let mut child = tenant.command(&hold).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let has_spoken = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().is_some();
        if has_spoken { Ok(child) } else { Err(child.wait().unwrap()) }
    });
    assert_contains(&tenant.try_kubectl(&["logs", "web"]).unwrap_err(), "ServiceUnavailable");
    drop(open.stdin.take());
    open.wait().unwrap();
    eventually("a free place", || tenant.try_kubectl(&["logs", "web"]));
}
