//! Two tenants and the host's own objects in one namespace. It is one story, since its last steps judge all before.

use serde_json::json;

use super::attempts::{HOSTS_OWN, Neighbours, ORDERS, attempts, audit, labelled, service};
use crate::harness::*;

const KINDS: &str = "pods,secrets,configmaps,services,endpointslices,pvc,ingresses,networkpolicies,pdb";
const SECRET_VALUE: &str = "correct-horse-battery";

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
    let podferry = blue.podferry(json!({"guard": {"ingressDomains": ["*"]}}));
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
