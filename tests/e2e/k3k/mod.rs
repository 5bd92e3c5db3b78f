//! podferry in the place of k3k's kubelet. k3k itself does not run: the test lays out its objects.

mod layout;
mod supervisor;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::layout::{K3k, KUBELET, host_name, on_host};
use crate::harness::*;
use crate::probe;

/// The second is no host node, so its pods run elsewhere than the tenant shows.
const NODES: [&str; 2] = ["lab-node", "other"];
const OLD_PODS: [&str; 2] = ["pod/old-a", "pod/old-b"];
const TOKENS: [&str; 2] = ["k3k-default-token", "k3k-default-vault-600-token"];

/// A pod that says its name, and is selected by the Service.
fn speaker(name: &str, spec: Value) -> Value {
    let main = container(json!({"command": ["sh", "-c", format!("echo I am {name}; {IDLE}")]}));
    merged(pod(name, merged(json!({"containers": [main]}), spec)), json!({"metadata": {"labels": {"app": "web"}}}))
}

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn own_config(greeting: &str) -> Value {
    let probe = json!({"use": "configmap://podferry/probe.wasm", "settings": {"greeting": greeting}});
    json!({"config.yaml": json!({"policies": [{"use": "builtin:defaults"}, probe]}).to_string()})
}

fn greets(pod: &Value, greeting: &str) -> bool {
    holds(pod, &json!({"name": "GREETING", "value": greeting}))
}

/// What k3k's own kubelet has made, and both of its Leases. Returns the running host pods.
fn lay_out_workloads(k3k: &K3k) -> [Value; 2] {
    let (tenant, host) = (&k3k.tenant, &k3k.tenant.host);
    k3k.copy(&config_map("orphan", json!({})));
    let forerunner = k3k.copy(&merged(pod("again", json!({})), json!({"metadata": {"finalizers": ["test.io/hold"]}})));
    let lease = json!({"spec": {"holderIdentity": "k3k", "leaseDurationSeconds": 3600}});
    for cluster in [host, &tenant.in_namespace("kube-system")] {
        cluster.create(&object("coordination.k8s.io/v1", "Lease", "c1", lease.clone()));
    }
    for node in NODES {
        tenant.create(&object("v1", "Node", node, json!({"metadata": {"labels": {"mine": "kept"}}})));
    }

    let labels = json!({"metadata": {"labels": {"owner": "helm", "name": "c1"}}});
    let settings = merged(config_map("settings", json!({"colour": "red"})), labels);
    k3k.guarded("configmap", &settings);
    k3k.copy(&settings);
    k3k.copy(&config_map("kube-root-ca.crt", tenant.get("configmap/kube-root-ca.crt")["data"].clone()));
    let account = json!({"annotations": {"kubernetes.io/service-account.name": "default"}});
    let long_lived = json!({"metadata": account, "type": "kubernetes.io/service-account-token"});
    k3k.guarded("secret", &object("v1", "Secret", TOKENS[0], long_lived));

    // Both clusters allocate from one range, and only the host's has other tests' Services in it.
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let probe = host.create(&object("v1", "Service", "probe", json!({"spec": spec})));
    let spec = merged(spec, json!({"clusterIP": probe["spec"]["clusterIP"]}));
    let service = object("v1", "Service", "web", json!({"spec": spec}));
    k3k.guarded("service", &service);
    host.kubectl(&["delete", "service/probe"]);
    k3k.copy(&service);

    let size = json!({"storage": "1Mi"});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}));
    let bound = k3k.guarded("pvc", &merged(claim.clone(), json!({"spec": {"volumeName": "data"}})));
    k3k.copy(&claim);
    let volume = json!({
        "metadata": {"labels": {"pod.k3k.io/pseudoPV": "true"}},
        "spec": {
            "persistentVolumeReclaimPolicy": "Delete",
            "flexVolume": {"driver": "pseudopv"}, "capacity": size, "accessModes": ["ReadWriteOnce"],
            "claimRef": {"namespace": "default", "name": "data", "uid": bound["metadata"]["uid"]},
        },
    });
    tenant.create(&object("v1", "PersistentVolume", "data", volume.clone()));

    let lost = json!({"metadata": {"name": "lost"}, "spec": {"volumeName": "lost"}});
    let lost = k3k.guarded("pvc", &merged(claim, lost));
    let named = json!({"spec": {"claimRef": {"name": "lost", "uid": lost["metadata"]["uid"]}}});
    tenant.create(&object("v1", "PersistentVolume", "lost", merged(volume, named)));
    let usual = json!({"value": 0, "globalDefault": true});
    k3k.guarded("priorityclass", &object("scheduling.k8s.io/v1", "PriorityClass", "usual", usual));
    let of_earlier_life = json!({"metadata": {
        "labels": {"podferry.io/tenant": "c1", "podferry.io/namespace": "default"},
        "annotations": {"podferry.io/name": "earlier", "podferry.io/uid": "1", "podferry.io/cluster": "2"},
    }});
    k3k.copy(&merged(config_map("earlier", json!({})), of_earlier_life));

    let volumes = |name: fn(&str) -> String| {
        vec![
            json!({"name": "settings", "configMap": {"name": name("settings")}}),
            json!({"name": "data", "persistentVolumeClaim": {"claimName": name("data")}}),
        ]
    };
    tenant.create(&speaker("old-a", json!({"nodeName": NODES[0], "volumes": volumes(str::to_owned)})));
    // The guard would refuse this one today.
    tenant.create(&speaker("old-b", json!({"nodeName": NODES[1], "hostPID": true})));
    let mut volumes = volumes(host_name);
    for (token, volume) in TOKENS.into_iter().zip(["k3k-kube-api-access", "vault"]) {
        k3k.copy(&object("v1", "Secret", token, json!({"stringData": {"token": "old"}})));
        volumes.push(json!({"name": volume, "secret": {"secretName": host_name(token)}}));
    }
    let named = json!({"metadata": {"labels": {"k3k.io/agentName": NODES[0]}}});
    k3k.copy(&merged(speaker("old-a", json!({"volumes": volumes})), named));
    k3k.copy(&speaker("old-b", json!({})));
    for pod in OLD_PODS {
        tenant.kubectl(&["patch", pod, "--subresource=status", "-p", r#"{"status": {"phase": "Running"}}"#]);
    }
    let made: Timestamp = text(&forerunner["metadata"]["creationTimestamp"]).parse().unwrap();
    until("a later second", || Timestamp::now().as_second(), |now| *now > made.as_second());
    tenant.create(&pod("again", json!({"nodeName": NODES[0]})));
    OLD_PODS.map(|pod| host.wait(&on_host(pod), is_ready))
}

#[track_caller]
fn assert_answers(tenant: &Cluster, name: &str) {
    assert_eq!(eventually("logs", || tenant.try_kubectl(&["logs", name])), format!("I am {name}"));
    assert_eq!(eventually("exec", || tenant.try_kubectl(&["exec", name, "--", "echo", "inside"])), "inside");
}

#[track_caller]
fn assert_untouched(k3k: &K3k, before: &[Value]) {
    for (pod, before) in OLD_PODS.into_iter().zip(before) {
        let now = k3k.tenant.host.get(&on_host(pod));
        let identity = |pod: &Value| json!([pod["metadata"]["uid"], pod["spec"], container_id(pod)]);
        assert_eq!(identity(&now), identity(before));
        assert_eq!(container_id(&k3k.tenant.wait(pod, is_ready)), container_id(before));
    }
}

fn leader(cluster: &Cluster) -> String {
    text(&cluster.get("lease/c1")["spec"]["holderIdentity"]).trim_end_matches("_podferry").to_owned()
}

#[test]
fn two_processes_take_over_from_k3ks_kubelet_with_the_workloads_running() {
    let k3k = K3k::start();
    let (tenant, host, system) = (&k3k.tenant, &k3k.tenant.host, &k3k.tenant.in_namespace("kube-system"));
    host.kubectl(&["create", "configmap", "podferry", &format!("--from-file=probe.wasm={}", probe::wasm().display())]);
    host.patch("configmap/podferry", &json!({"data": own_config("blue")}));
    let before = lay_out_workloads(&k3k);
    let old_service = host.get(&on_host("service/web"));

    step("both wait for the kubeconfig and for k3s, and say once what the Role turns off");
    NODES.iter().for_each(|node| k3k.start_agent(node, &[], json!({})));
    k3k.wait_for_log(NODES[0], "no Secret");
    k3k.issue_kubeconfig("first");
    k3k.wait_for_log(NODES[0], "status 503");
    k3k.supervisor.bring_up();
    for node in NODES {
        k3k.wait_for_log(node, "got a serving certificate");
        let log = k3k.log(node);
        assert_eq!(["pods/portforward", "endpointslices"].map(|right| log.matches(right).count()), [1, 1], "{log}");
    }

    step("each keeps its Node in k3k's shape");
    for name in NODES {
        let node = tenant.wait(&format!("node/{name}"), |node| is_ready(node) && !exists(&node["spec"]["taints"]));
        assert_eq!(node["status"]["addresses"], json!([{"type": "InternalIP", "address": k3k.address_of(KUBELET)}]));
        assert_eq!((kubelet_port(&node), text(&node["status"]["nodeInfo"]["kubeletVersion"])), (10250, "v1.34.0-k3s1"));
        let labels = ["type", "kubernetes.io/hostname", "mine"].map(|key| &node["metadata"]["labels"][key]);
        assert_eq!(labels, ["virtual-kubelet", name, "kept"]);
    }
    let real = host.get("node/lab-node");
    assert_eq!(tenant.get("node/lab-node")["status"]["capacity"]["cpu"], real["status"]["allocatable"]["cpu"]);
    host.create(&object("v1", "ResourceQuota", "quota", json!({"spec": {"hard": {"pods": 40}}})));

    step("while k3k's image holds the Leases, pods are adopted and run, and nothing else is synced");
    assert_untouched(&k3k, &before);
    let from_settings = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let mut new = speaker("new", json!({"nodeName": NODES[1]}));
    new["spec"]["containers"][0] = merged(new["spec"]["containers"][0].clone(), from_settings);
    tenant.run(&new);
    ["old-a", "old-b", "new"].iter().for_each(|name| assert_answers(tenant, name));
    assert_eq!(tenant.kubectl(&["exec", "new", "--", "sh", "-c", "echo $colour"]), "red");
    assert_eq!(host.get(&on_host("service/web")), old_service);

    step("a host pod that is older than the tenant's is replaced, out of the sight of k3k's controller");
    let forerunner = host.wait(&on_host("pod/again"), |pod| exists(&pod["metadata"]["deletionTimestamp"]));
    assert_eq!(forerunner["metadata"]["ownerReferences"][0]["controller"], false);
    host.patch(&on_host("pod/again"), &json!({"metadata": {"finalizers": null}}));
    tenant.wait("pod/again", is_ready);

    step("a new pod has k3k's name, markers and addresses, and the admin's policy");
    let copy = host.get(&on_host("pod/new"));
    let (metadata, spec) = (&copy["metadata"], &copy["spec"]);
    assert_eq!(["k3k.io/clusterName", "k3k.io/agentName"].map(|key| &metadata["labels"][key]), ["c1", "other"]);
    assert_eq!(["k3k.io/name", "k3k.io/namespace"].map(|key| &metadata["annotations"][key]), ["new", "default"]);
    assert_eq!(
        [&metadata["ownerReferences"][0]["uid"], &metadata["ownerReferences"][0]["controller"]],
        [&k3k.cluster_uid, &json!(true)]
    );
    assert!(greets(&copy, "blue"));
    assert_eq!(spec["dnsConfig"]["nameservers"], json!([k3k.address_of("k3k-c1-kube-dns")]));
    assert!(holds(spec, &json!({"name": "KUBERNETES_SERVICE_HOST", "value": k3k.address_of("k3k-c1-service")})));

    step("either process answers for any pod, and only to a caller that it knows");
    for node in NODES {
        let address = host.get(&format!("pod/agent-{node}"))["status"]["podIP"].clone();
        let at = merged(tenant.get("node/other"), json!({"status": {"addresses": [{"address": address}]}}));
        let admin = Https::admin(tenant).at(&at);
        for name in ["old-a", "old-b"] {
            assert_eq!(admin.get(&format!("/containerLogs/default/{name}/main")), (200, format!("I am {name}\n")));
        }
        assert_eq!(admin.with_token(None).get("/pods").0, 401);
    }

    step("one Lease is not enough; with both, the rest is adopted and the finalizers are released");
    let free = json!({"spec": {"holderIdentity": ""}});
    host.patch("lease/c1", &free);
    let first = until("a holder", || leader(host), |name| !name.is_empty());
    let renewed = host.get("lease/c1")["spec"]["renewTime"].clone();
    host.wait("lease/c1", |lease| lease["spec"]["renewTime"] != renewed);
    assert_eq!(host.get(&on_host("service/web")), old_service);
    system.patch("lease/c1", &free);
    let service =
        host.wait(&on_host("service/web"), |service| service["spec"]["selector"]["podferry.io/tenant"] == "c1");
    assert_eq!((leader(system), &service["metadata"]["uid"]), (first.clone(), &old_service["metadata"]["uid"]));
    let selector =
        service["spec"]["selector"].as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", text(value)));
    let selected = host.kubectl(&["get", "pods", "-oname", "-l", &selector.collect::<Vec<_>>().join(",")]);
    assert_eq!(selected.lines().count(), 3, "{selected}");
    for object in ["configmap/settings", "service/web", "pvc/data", "pvc/lost", "secret/k3k-default-token", "pc/usual"]
    {
        tenant.wait(object, |object| !object["metadata"]["finalizers"].to_string().contains("k3k.io"));
    }
    for orphan in ["configmap/orphan", "configmap/earlier"] {
        host.wait(&on_host(orphan), |copy| !exists(copy));
    }
    tenant.wait_for_event("lost", "SyncRefused", "not replaced by an empty one");
    assert!(!exists(&host.get(&on_host("pvc/lost"))));
    tenant.patch("configmap/settings", &json!({"data": {"colour": "green"}}));
    let settings = host.wait(&on_host("configmap/settings"), |copy| copy["data"]["colour"] == "green");
    assert_eq!(["owner", "name"].map(|key| settings["metadata"]["labels"][key].as_str()), [None, Some("c1")]);

    step("admission refuses at once what the guard would");
    let intruder = pod("intruder", json!({"hostPID": true})).to_string();
    let answer = || String::from_utf8(tenant.output(&["create", "--dry-run=server", "-f-"], &intruder).stderr).unwrap();
    until("a refusal", answer, |said| said.contains("refused by the guard"));

    step("the Cluster, the admin's config and the kubeconfig are followed without a restart");
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let backend = json!({"spec": {"ingressClassName": "nginx", "defaultBackend": backend}});
    tenant.create(&object("networking.k8s.io/v1", "Ingress", "front", backend));
    let class =
        host.create_until_dropped(&object("scheduling.k8s.io/v1", "PriorityClass", &tenant.name, json!({"value": 0})));
    k3k.issue_kubeconfig("second");
    NODES.iter().for_each(|node| k3k.wait_for_log(node, "took the tenant's new credentials"));
    tenant.delete("clusterrolebinding/first");
    host.patch("configmap/podferry", &json!({"data": own_config("green")}));
    NODES.iter().for_each(|node| k3k.wait_for_log(node, "reloaded"));
    host.patch("configmap/podferry", &json!({"data": {"config.yaml": "# policies:\n"}}));
    NODES.iter().for_each(|node| k3k.wait_for_log(node, "it sets nothing"));
    host.patch("configmap/podferry", &json!({"data": {"config.yaml": "polices: []"}}));
    NODES.iter().for_each(|node| k3k.wait_for_log(node, "unknown field `polices`"));
    assert!(!exists(&host.get(&on_host("ingress/front"))));
    let selector = json!({"kubernetes.io/hostname": "lab-node"});
    let spec =
        json!({"nodeSelector": {"no": "node"}, "priorityClass": tenant.name, "sync": {"ingresses": {"enabled": true}}});
    host.patch("clusters.k3k.io/c1", &json!({"spec": spec, "status": {"policy": {"nodeSelector": selector}}}));
    host.wait(&on_host("ingress/front"), exists);
    let follower = NODES.into_iter().find(|node| *node != first).unwrap();
    until("a second reload", || k3k.log(follower).matches("reloaded").count(), |count| *count == 2);
    tenant.create(&object("v1", "Secret", "fresh", json!({"stringData": {"a": "b"}})));
    tenant.run(&speaker(
        "later",
        json!({"nodeName": follower, "volumes": [{"name": "a", "secret": {"secretName": "fresh"}}]}),
    ));
    let copy = host.get(&on_host("pod/later"));
    assert_eq!((&copy["spec"]["nodeSelector"], greets(&copy, "green")), (&selector, true));
    assert_eq!(format!("PriorityClass/{}", text(&copy["spec"]["priorityClassName"])), class.name);
    host.patch("configmap/podferry", &json!({"data": own_config("green")}));

    step("a restart of the leader writes to no copy, and the extra Role turns the rest on");
    let versions = || -> Vec<Value> {
        let copies = host.list("pods,services,configmaps,secrets,pvc").into_iter();
        let copies = copies.filter(|copy| copy["metadata"]["labels"]["k3k.io/clusterName"] == "c1");
        copies.map(|copy| json!([copy["metadata"]["name"], copy["metadata"]["resourceVersion"]])).collect()
    };
    let settled = versions();
    k3k.apply_extra_role();
    host.kubectl(&["delete", &format!("pod/agent-{first}")]);
    k3k.wait_for_log(follower, "leading");
    k3k.start_agent(&first, &[], json!({}));
    k3k.wait_for_log(&first, "standing by");
    assert!(!k3k.log(&first).contains("does not allow") && !k3k.log(&first).contains("not synced"));
    ["old-a", "new"].iter().for_each(|name| assert_answers(tenant, name));
    assert_untouched(&k3k, &before);
    assert_eq!(versions(), settled);

    step("an adopted pod takes its tenant's changes");
    tenant.kubectl(&["label", "pod/old-a", "stage=two"]);
    host.wait(&on_host("pod/old-a"), |pod| pod["metadata"]["labels"]["stage"] == "two");

    step("token Secrets stay while they are mounted, and a claim takes its copy and its pseudo volume with it");
    let tokens = TOKENS.map(|token| on_host(&format!("secret/{token}")));
    assert!(tokens.iter().all(|token| exists(&host.get(token))));
    tenant.kubectl(&["delete", "pod/old-a", "pvc/data", "service/web"]);
    tenant.wait("pv/data", |volume| !exists(volume));
    for gone in ["pod/old-a", "pvc/data", "service/web"].map(on_host).iter().chain(&tokens) {
        host.wait(gone, |object| !exists(object));
    }

    step("a PriorityClass is copied once the Cluster says so, and a new claim gets a volume");
    host.patch("clusters.k3k.io/c1", &json!({"spec": {"sync": {"priorityClasses": {"enabled": true}}}}));
    let class = format!("pc/usual-c1-{}", hex::encode("usual+c1"));
    assert_eq!(host.wait(&class, exists)["metadata"]["annotations"]["priorityclass.k3k.io/globalDefault"], "true");
    tenant.delete("pc/usual");
    host.wait(&class, |class| !exists(class));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    tenant.create(&object("v1", "PersistentVolumeClaim", "disk", json!({"spec": spec})));
    tenant.run(&pod("scheduled", json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "disk"}}]})));

    step("the quota has capped the Node, and the certificate has been renewed");
    tenant.wait("node/lab-node", |node| node["status"]["capacity"]["pods"] == "40");
    until("a renewal", || k3k.log(follower).matches("got a serving certificate").count(), |count| *count > 1);

    step("mirrorHostNodes copies the host's Node, with another port");
    host.kubectl(&["delete", "pod/agent-lab-node"]);
    let port = tenant.port.to_string();
    let on_host_network = json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"});
    k3k.start_agent(NODES[0], &[("MIRROR_HOST_NODES", "true"), ("KUBELET_PORT", &port)], on_host_network);
    let node = tenant.wait("node/lab-node", |node| kubelet_port(node) == u64::from(tenant.port));
    for field in ["addresses", "nodeInfo", "capacity"] {
        assert_eq!(node["status"][field], real["status"][field]);
    }
    tenant.run(&speaker("mirrored", json!({"nodeName": NODES[0]})));
    assert_answers(tenant, "mirrored");
}
