//! A running pod is changed only by what its tenant changed.

use serde_json::{Value, json};

use crate::harness::*;

/// As a service mesh and a registry mirror would. The tenant's images exist only under the rewritten names.
fn inject(operation: &str, pod: &mut Value) {
    let containers = pod["spec"]["containers"].as_array_mut().unwrap();
    for container in containers.iter_mut() {
        container["image"] = json!(text(&container["image"]).replace("registry.invalid/", "localhost/"));
    }
    if operation == "CREATE" {
        containers.insert(0, container(json!({"name": "proxy"})));
        pod["metadata"]["labels"]["mesh"] = json!("on");
    }
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

fn sized(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

struct Meshed {
    webhook: HostWebhook,
    served: Served,
}

impl Fixture for Meshed {
    fn report(&self) {
        self.served.report();
    }
}

static MESHED: Shared<Meshed> = Shared::new(|| {
    let tenant = Tenant::start("updates");
    let guard = json!({"allow": {"annotations": ["b"], "tolerations": ["example.com/spot"]}});
    Meshed { webhook: HostWebhook::start(&tenant, inject), served: Served::new(tenant, json!({"guard": guard})) }
});

/// A namespace in which the pod `web` runs, that pod, and its place on the host.
fn running(turn: Turn<Meshed>) -> (Guest<Meshed>, Value, String) {
    let tenant = Guest::new(turn, |meshed| &meshed.served.tenant);
    let main = container(merged(sized("10m"), json!({"image": "registry.invalid/busybox:lab"})));
    let started = tenant.run(&pod("web", json!({"containers": [main]})));
    let place = tenant.on_host("pod/web");
    (tenant, started, place)
}

fn resize(tenant: &Tenant, cpu: &str) {
    let patch = json!({"spec": {"containers": [merged(sized(cpu), json!({"name": "main"}))]}});
    tenant.kubectl(&["patch", "pod/web", "--subresource=resize", "-p", &patch.to_string()]);
}

fn has_cpu(pod: &Value, cpu: &str) -> bool {
    pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == cpu
}

#[test]
fn a_sidecar_that_the_host_adds_is_hidden_from_the_tenant() {
    let (tenant, started, place) = running(MESHED.join());
    assert_eq!(names(&tenant.host.get(&place)["spec"]["containers"]), ["proxy", "main"]);
    assert_eq!(names(&started["status"]["containerStatuses"]), ["main"]);
}

#[test]
fn labels_annotations_tolerations_and_a_deadline_go_down_and_the_hosts_own_stay() {
    let (tenant, started, place) = running(MESHED.join());
    let mut tolerations = items(&started["spec"]["tolerations"]).to_vec();
    tolerations.push(json!({"key": "example.com/spot", "operator": "Exists"}));
    let spec = json!({"tolerations": tolerations, "activeDeadlineSeconds": 3000});
    tenant.patch("pod/web", &json!({"metadata": {"labels": {"a": "1"}, "annotations": {"b": "1"}}, "spec": spec}));
    let copy = tenant.host.wait(&place, |copy| copy["spec"]["activeDeadlineSeconds"] == 3000);
    assert_eq!(copy["spec"]["tolerations"], spec["tolerations"]);
    assert_eq!([&copy["metadata"]["labels"]["a"], &copy["metadata"]["annotations"]["b"]], ["1", "1"]);
    tenant.patch("pod/web", &json!({"metadata": {"labels": {"a": null}}}));
    let copy = tenant.host.wait(&place, |copy| copy["metadata"]["labels"]["a"].is_null());
    assert_eq!(copy["metadata"]["labels"]["mesh"], "on");
    assert_eq!(container_id(&tenant.get("pod/web")), container_id(&started));
}

#[test]
fn a_resize_and_two_ephemeral_containers_each_take_their_subresource() {
    let (tenant, started, _) = running(MESHED.join());
    resize(&tenant, "20m");
    for name in ["first", "second"] {
        let debugger = container(json!({"name": name, "targetContainerName": "main"}));
        let patch = json!({"spec": {"ephemeralContainers": [debugger]}});
        tenant.kubectl(&["patch", "pod/web", "--subresource=ephemeralcontainers", "-p", &patch.to_string()]);
    }
    let pod = tenant.wait("pod/web", |pod| {
        has_cpu(pod, "20m")
            && names(&pod["status"]["ephemeralContainerStatuses"]) == ["first", "second"]
            && pod["status"]["observedGeneration"] == pod["metadata"]["generation"]
    });
    assert_eq!(container_id(&pod), container_id(&started));
}

#[test]
fn a_resize_that_the_host_refuses_is_told_on_the_pod_and_the_rest_keeps_syncing() {
    let (tenant, _, place) = running(MESHED.alone());
    let limits = json!({"limits": [{"type": "Pod", "min": {"cpu": "15m"}}]});
    tenant.host.create(&object("v1", "LimitRange", "floor", json!({"spec": limits})));
    resize(&tenant, "5m");
    tenant.wait_for_event("web", "SyncFailed", "cannot resize the pod");
    tenant.patch("pod/web", &json!({"metadata": {"labels": {"c": "1"}}}));
    tenant.host.wait(&place, |copy| copy["metadata"]["labels"]["c"] == "1");
    assert_eq!(tenant.get("pod/web")["status"]["phase"], "Running");
    tenant.host.delete("limitrange/floor");
    tenant.wait("pod/web", |pod| has_cpu(pod, "5m"));
}

#[test]
fn a_new_image_restarts_that_container_alone_and_then_all_is_quiet() {
    let (tenant, started, place) = running(MESHED.alone());
    tenant.kubectl(&["set", "image", "pod/web", "main=registry.invalid/kubectl:lab"]);
    tenant.wait("pod/web", |pod| is_ready(pod) && container_id(pod) != container_id(&started));
    assert_no_writes(&tenant, &tenant.fixture.webhook, || {});
    let statuses = &tenant.host.get(&place)["status"]["containerStatuses"];
    assert_eq!(names(statuses), ["main", "proxy"]);
    assert_eq!([&statuses[0]["restartCount"], &statuses[1]["restartCount"]], [1, 0]);
    assert_eq!(tenant.get("pod/web")["spec"]["containers"][0]["image"], "registry.invalid/kubectl:lab");
}
