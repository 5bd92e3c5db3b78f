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

#[test]
fn the_tenants_changes_go_down_and_the_hosts_start_no_fight() {
    let tenant = Tenant::start("updates");
    let webhook = HostWebhook::start(&tenant, inject);
    let settings = json!({"metadata": {"fromHost": ["cost.example.com/"]}});
    let guard = json!({"allow": {"annotations": ["b"], "tolerations": ["example.com/spot"]}});
    let _podferry =
        tenant.podferry(json!({"guard": guard, "policies": [{"use": "builtin:defaults", "settings": settings}]}));

    step("a sidecar that the host adds is hidden from the tenant");
    let main = container(merged(sized("10m"), json!({"image": "registry.invalid/busybox:lab"})));
    let started = tenant.run(&pod("web", json!({"containers": [main]})));
    let place = tenant.on_host("pod/web");
    assert_eq!(names(&tenant.host.get(&place)["spec"]["containers"]), ["proxy", "main"]);
    assert_eq!(names(&started["status"]["containerStatuses"]), ["main"]);

    step("labels, annotations, tolerations and a deadline go down, and the host's own stay");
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

    step("only host keys under the configured prefix come up");
    let keys = json!({"cost.example.com/rate": "3", "private": "1"});
    tenant.host.patch(&place, &json!({"metadata": {"labels": keys, "annotations": keys}}));
    let metadata = &tenant.wait("pod/web", |pod| exists(&pod["metadata"]["labels"]))["metadata"];
    assert_eq!(metadata["labels"], json!({"cost.example.com/rate": "3"}));
    assert_eq!(metadata["annotations"], json!({"cost.example.com/rate": "3", "b": "1"}));

    step("the labels of its namespace follow, and other edits there cause no write");
    tenant.kubectl(&["label", "namespace/default", "team=payments"]);
    let has_team =
        |copy: &Value| copy["metadata"]["labels"].as_object().unwrap().values().any(|value| value == "payments");
    tenant.host.wait(&place, has_team);
    assert_no_writes(&tenant, &webhook, || tenant.kubectl(&["annotate", "namespace/default", "note=1"]));

    step("a resize and two ephemeral containers each take their subresource");
    let resize = |cpu| {
        let patch = json!({"spec": {"containers": [merged(sized(cpu), json!({"name": "main"}))]}});
        tenant.kubectl(&["patch", "pod/web", "--subresource=resize", "-p", &patch.to_string()]);
    };
    let has_cpu = |pod: &Value, cpu| pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == cpu;
    resize("20m");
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
    assert_eq!(container_id(&pod), container_id(&started), "nothing so far restarts the container");

    step("a resize that the host refuses is told on the pod, and the rest keeps syncing");
    let limits = json!({"limits": [{"type": "Pod", "min": {"cpu": "15m"}}]});
    tenant.host.create(&object("v1", "LimitRange", "floor", json!({"spec": limits})));
    resize("5m");
    tenant.wait_for_event("web", "SyncFailed", "cannot resize the pod");
    tenant.patch("pod/web", &json!({"metadata": {"labels": {"c": "1"}}}));
    tenant.host.wait(&place, |copy| copy["metadata"]["labels"]["c"] == "1");
    assert_eq!(tenant.get("pod/web")["status"]["phase"], "Running");
    tenant.host.delete("limitrange/floor");
    tenant.wait("pod/web", |pod| has_cpu(pod, "5m"));

    step("a new image restarts that container alone, and then all is quiet");
    tenant.kubectl(&["set", "image", "pod/web", "main=registry.invalid/kubectl:lab"]);
    tenant.wait("pod/web", |pod| is_ready(pod) && container_id(pod) != container_id(&started));
    assert_no_writes(&tenant, &webhook, || {});
    let statuses = &tenant.host.get(&place)["status"]["containerStatuses"];
    assert_eq!(names(statuses), ["main", "proxy"]);
    assert_eq!([&statuses[0]["restartCount"], &statuses[1]["restartCount"]], [1, 0]);
    assert_eq!(tenant.get("pod/web")["spec"]["containers"][0]["image"], "registry.invalid/kubectl:lab");
}
