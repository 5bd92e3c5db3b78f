//! What k3k's own kubelet leaves behind.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::layout::{K3k, host_name, on_host};
use super::{NODES, speaker};
use crate::harness::*;

pub const OLD_PODS: [&str; 2] = ["pod/old-a", "pod/old-b"];
pub const TOKENS: [&str; 2] = ["k3k-default-token", "k3k-default-vault-600-token"];

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

/// What k3k's own kubelet has made, and both of its Leases. Returns the running host pods.
pub fn lay_out_workloads(k3k: &K3k) -> [Value; 2] {
    let (tenant, host) = (&k3k.tenant, &k3k.tenant.host);
    k3k.copy(&config_map("orphan", json!({})));
    let forerunner = k3k.copy(&merged(pod("again", json!({})), json!({"metadata": {"finalizers": ["test.io/hold"]}})));
    let lease = json!({"spec": {"holderIdentity": "k3k", "leaseDurationSeconds": 3600}});
    for cluster in [host, &tenant.in_namespace("kube-system")] {
        cluster.create(&object("coordination.k8s.io/v1", "Lease", "c1", lease.clone()));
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
