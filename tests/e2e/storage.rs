//! Claims, and that no data is lost to a guess.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

fn claim(name: &str, spec: Value) -> Value {
    let base = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": merged(base, spec)}))
}

fn is_bound(claim: &Value) -> bool {
    claim["status"]["phase"] == "Bound"
}

/// A pod with the claim at `/data`.
fn user(name: &str, claim: &str) -> Value {
    let main = container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    pod(
        name,
        json!({"containers": [main], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}),
    )
}

fn volume(name: &str, spec: Value) -> Value {
    let base = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}});
    object("v1", "PersistentVolume", name, json!({"spec": merged(base, spec)}))
}

/// Waits until a claim is bound, and returns its volume as `pv/NAME`.
fn volume_of(tenant: &Cluster, claim: &str) -> String {
    format!("pv/{}", text(&tenant.wait(claim, is_bound)["spec"]["volumeName"]))
}

fn reclaim_policy(policy: &str) -> Value {
    json!({"spec": {"persistentVolumeReclaimPolicy": policy}})
}

fn is_released(volume: &Value) -> bool {
    volume["status"]["phase"] == "Released"
}

/// A class of the host's that is named as the tenant.
fn host_class(tenant: &Tenant, fields: Value) -> Created {
    let fields = merged(json!({"provisioner": "kubernetes.io/host-path"}), fields);
    tenant.host.create_until_dropped(&object("storage.k8s.io/v1", "StorageClass", &tenant.name, fields))
}

fn admin(tenant: &Tenant, args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_podferry")).args(args).args(tenant.flags()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_host_claim_goes_only_when_its_own_tenant_claim_is_deleted() {
    let tenant = Tenant::start("storage");
    let class = host_class(&tenant, json!({"allowVolumeExpansion": true}));
    let podferry = tenant.podferry(json!({}));

    step("the host's classes are shown, read-only");
    let shown = tenant.wait("storageclass/standard", exists);
    assert_eq!(shown["volumeBindingMode"], "WaitForFirstConsumer");
    tenant.wait(&class.name, exists);
    tenant.patch(&class.name, &json!({"allowVolumeExpansion": false}));
    tenant.wait(&class.name, |class| class["allowVolumeExpansion"] == true);

    step("a claim waits for its first consumer, then is bound to a stand-in in both directions");
    tenant.create(&claim("data", json!({})));
    assert_eq!(tenant.wait_for_copy("pvc/data", exists)["status"]["phase"], "Pending");
    tenant.run(&user("user", "data"));
    let bound = tenant.wait("pvc/data", is_bound);
    let stand_in = format!("pv/{}", text(&bound["spec"]["volumeName"]));
    assert_eq!(tenant.wait(&stand_in, is_bound)["spec"]["claimRef"]["uid"], bound["metadata"]["uid"]);

    growth_and_sources_go_down(&tenant);

    step("a deleted claim keeps its copy while a pod uses it, and then takes copy and stand-in along");
    tenant.delete("pvc/data");
    tenant.shell("pod/user", "echo still here >/data/file").unwrap();
    assert_eq!(tenant.copy("pvc/data")["metadata"]["deletionTimestamp"], Value::Null);
    tenant.run(&user("late", "data"));
    tenant.kubectl(&["delete", "pod/user", "pod/late"]);
    for gone in ["pvc/data", &stand_in] {
        tenant.wait(gone, Value::is_null);
    }
    tenant.wait_for_copy("pvc/data", Value::is_null);

    let at_once = json!({"storageClassName": tenant.name});
    for name in ["missing", "deleted", "vanishes"] {
        tenant.create(&claim(name, at_once.clone()));
        tenant.wait(&format!("pvc/{name}"), is_bound);
    }
    let kept = tenant.copy("pvc/missing");

    step("after a restart a claim that was deleted goes, and one that is merely missing is kept");
    drop(podferry);
    tenant.delete("pvc/deleted");
    tenant.delete("pvc/missing");
    tenant.patch("pvc/missing", &json!({"metadata": {"finalizers": null}}));
    let mut podferry = tenant.podferry(json!({}));
    tenant.wait_for_copy("pvc/deleted", Value::is_null);
    podferry.wait_for_log("it is kept");

    step("a new claim of that name neither gets the data nor can delete it");
    tenant.create(&claim("missing", at_once));
    tenant.wait_for_event("missing", "SyncRefused", "earlier claim");
    tenant.kubectl(&["delete", "pvc/missing"]);

    step("a host claim that vanished is reported, and not replaced");
    tenant.host.kubectl(&["delete", &tenant.on_host("pvc/vanishes")]);
    tenant.wait_for_event("vanishes", "SyncRefused", "not replaced");
    assert_eq!((tenant.copy("pvc/vanishes"), tenant.copy("pvc/missing")), (Value::Null, kept));

    step("switching claims off releases the finalizer and deletes nothing");
    drop(podferry);
    let _podferry = tenant.podferry(json!({"sync": {"persistentVolumeClaims": {"enabled": false}}}));
    tenant.kubectl(&["delete", "pvc/growing", "--timeout=150s"]);
    assert!(is_bound(&tenant.copy("pvc/growing")));

    step("a class goes when the host's does");
    let name = class.name.clone();
    drop(class);
    tenant.wait(&name, Value::is_null);
}

fn growth_and_sources_go_down(tenant: &Tenant) {
    step("growth goes down and the new capacity comes up");
    tenant.create(&claim("growing", json!({"storageClassName": tenant.name})));
    let stand_in = format!("pv/{}", text(&tenant.wait("pvc/growing", is_bound)["spec"]["volumeName"]));
    tenant.patch("pvc/growing", &json!({"spec": {"resources": {"requests": {"storage": "2Mi"}}}}));
    tenant.wait_for_copy("pvc/growing", |copy| copy["spec"]["resources"]["requests"]["storage"] == "2Mi");
    // The test cluster's provisioner cannot expand, so the test reports what a resizer would.
    let grown = r#"{"status": {"capacity": {"storage": "2Mi"}}}"#;
    tenant.host.kubectl(&["patch", &tenant.on_host("pvc/growing"), "--subresource=status", "-p", grown]);
    tenant.wait("pvc/growing", |claim| claim["status"]["capacity"]["storage"] == "2Mi");
    tenant.wait(&stand_in, |volume| volume["spec"]["capacity"]["storage"] == "2Mi");

    step("a data source is renamed");
    let source = json!({"kind": "PersistentVolumeClaim", "name": "growing"});
    tenant.create(&claim("clone", json!({"dataSource": source})));
    let spec = tenant.wait_for_copy("pvc/clone", exists)["spec"].clone();
    assert_eq!(spec["dataSource"]["name"], tenant.copy("pvc/growing")["metadata"]["name"]);

    step("the empty class binds no volume of the host's");
    tenant.create(&claim("classless", json!({"storageClassName": ""})));
    tenant.wait_for_event("classless", "SyncWaiting", "the empty storage class");
    assert_eq!(tenant.copy("pvc/classless"), Value::Null);
}

#[test]
fn a_volume_that_says_retain_keeps_its_data_for_any_later_claim() {
    let tenant = Tenant::start("retain");
    let podferry = tenant.podferry(json!({}));
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("writer", "data"));
    tenant.shell("pod/writer", "echo precious >/data/file").unwrap();
    let (stand_in, on_host) = (volume_of(&tenant, "pvc/data"), tenant.on_host("pvc/data"));
    assert_eq!(tenant.get(&stand_in)["spec"]["persistentVolumeReclaimPolicy"], "Delete");

    step("the volume is released, and status says what the host keeps and how to let it go");
    tenant.patch(&stand_in, &reclaim_policy("Retain"));
    tenant.kubectl(&["delete", "pod/writer", "pvc/data"]);
    tenant.wait(&stand_in, is_released);
    let status = admin(&tenant, &["status"]);
    assert_contains(&status, "from default/data");
    assert_contains(&status, &format!("kubectl patch {}", stand_in.replace('/', " ")));

    step("a pod and a claim under the old name get nothing of that data");
    tenant.create(&user("namesake", "data"));
    tenant.wait_for_event("namesake", "MissingReference", "default/data");
    assert_eq!(tenant.copy("pod/namesake"), Value::Null);
    tenant.create(&claim("data", json!({})));
    tenant.wait("pod/namesake", is_ready);
    assert_eq!(tenant.shell("pod/namesake", "ls /data").unwrap(), "");

    step("a claim in another namespace gets it once the volume is free, though its pod came first");
    tenant.kubectl(&["create", "namespace", "other"]);
    let other = tenant.in_namespace("other");
    other.wait("serviceaccount/default", exists);
    other.create(&user("reader", "again"));
    other.create(&claim("again", json!({"volumeName": stand_in[3..]})));
    other.wait_for_event("again", "SyncWaiting", "is Released");
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": null}}));
    other.wait("pod/reader", is_ready);
    assert_eq!(tenant.shell("pod/other/reader", "cat /data/file").unwrap(), "precious");

    step("it is kept even if the claim goes unseen, and a claim of its class finds it without its name");
    drop(podferry);
    let reader = tenant.on_host("pod/other/reader");
    other.kubectl(&["delete", "pod/reader", "--force"]);
    tenant.host.kubectl(&["delete", &reader]);
    other.delete("pvc/again");
    other.patch("pvc/again", &json!({"metadata": {"finalizers": null}}));
    tenant.wait(&stand_in, is_released);
    let mut podferry = tenant.podferry(json!({}));
    podferry.wait_for_log("keeping the host's claim");
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": null}}));
    tenant.create(&claim("third", json!({})));
    tenant.run(&user("third", "third"));
    assert_eq!(tenant.shell("pod/third", "cat /data/file").unwrap(), "precious");

    step("Delete on the released volume lets the data go");
    tenant.kubectl(&["delete", "pod/third", "pvc/third"]);
    tenant.wait(&stand_in, is_released);
    assert!(is_bound(&tenant.host.get(&on_host)));
    tenant.patch(&stand_in, &reclaim_policy("Delete"));
    tenant.host.wait(&on_host, Value::is_null);
    tenant.wait(&stand_in, Value::is_null);
    assert_eq!(tenant.shell("pod/namesake", "echo ok >/data/file; cat /data/file").unwrap(), "ok");
}

#[test]
fn a_claim_gets_a_volume_made_in_the_tenant_only_if_its_source_is_listed() {
    let tenant = Tenant::start("own-volume");
    // No pod mounts it: the test cluster has no NFS server.
    let source = |path| json!({"server": "files.invalid", "path": path});
    let _podferry = tenant.podferry(json!({"guard": {"allow": {"volumes": [{"nfs": source("/blue/*")}]}}}));
    let make = |name, path| tenant.create(&volume(name, json!({"nfs": source(path), "storageClassName": name})));

    step("another source is refused, whether a claim names the volume or only its class");
    make("closed", "/red");
    let named = claim("named", json!({"storageClassName": "closed", "volumeName": "closed"}));
    // Admission knows of the volume a moment after it is stored.
    let dry_run =
        || String::from_utf8(tenant.output(&["create", "--dry-run=server", "-f-"], &named.to_string()).stderr);
    until("a refusal", || dry_run().unwrap(), |said| said.contains("guard.allow.volumes"));
    tenant.create(&claim("matched", json!({"storageClassName": "closed"})));
    tenant.wait_for_event("matched", "SyncRefused", "the volume closed");
    assert_eq!(tenant.copy("pvc/matched"), Value::Null);
    assert!(!is_bound(&tenant.get("pvc/matched")));

    step("a listed one reaches the host for this claim alone, even if the claim came first");
    tenant.create(&claim("data", json!({"storageClassName": "open"})));
    tenant.wait_for_copy("pvc/data", exists);
    make("open", "/blue/db");
    let copy = tenant.wait_for_copy("pvc/data", is_bound);
    let made = format!("pv/{}", text(&copy["spec"]["volumeName"]));
    let spec = tenant.host.get(&made)["spec"].clone();
    assert_eq!((&spec["nfs"], &spec["claimRef"]["uid"]), (&source("/blue/db"), &copy["metadata"]["uid"]));
    assert_eq!(spec["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(volume_of(&tenant, "pvc/data"), "pv/open");

    step("a volume that is forced away leaves its claim Lost, and one with another source is not taken for it");
    tenant.delete("pv/open");
    tenant.patch("pv/open", &json!({"metadata": {"finalizers": null}}));
    let lost = tenant.wait("pvc/data", |claim| claim["status"]["phase"] == "Lost");
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(tenant.get("pvc/data"), lost);
    make("open", "/blue/other");
    tenant.wait_for_event("data", "VolumeIgnored", "other storage");

    step("the host's volume goes with the claim, and the tenant's stays");
    tenant.kubectl(&["delete", "pvc/data"]);
    tenant.host.wait(&made, Value::is_null);
    tenant.wait("pv/open", is_released);

    step("an ephemeral volume does not take a claim that has its name");
    let spec = tenant.create(&claim("thief-v", json!({})))["spec"].clone();
    tenant.wait_for_copy("pvc/thief-v", exists);
    tenant.create(&pod(
        "thief",
        json!({"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]}),
    ));
    tenant.wait_for_event("thief", "SyncWaiting", "was not made for this pod");
    assert_eq!(tenant.copy("pod/thief"), Value::Null);
}

#[test]
fn a_tenant_that_is_shown_no_class_can_grow_its_claims_and_is_told_what_the_host_lacks() {
    let tenant = Tenant::start("classes");
    let _class = host_class(&tenant, json!({"allowVolumeExpansion": true}));
    let claims = json!({"use": "builtin:claims", "settings": {"classes": {"gp2": tenant.name}}});
    let policies = json!([{"use": "builtin:defaults", "without": ["claims"]}, claims]);
    let _podferry = tenant.podferry(json!({"sync": {"storageClasses": {"enabled": false}}, "policies": policies}));
    let grow = |claim| {
        let patch = r#"{"spec": {"resources": {"requests": {"storage": "2Mi"}}}}"#;
        eventually("the tenant to let it grow", || tenant.try_kubectl(&["patch", claim, "-p", patch]));
    };

    step("a mapped class is served by the host's, and grows");
    tenant.create(&claim("mapped", json!({"storageClassName": "gp2"})));
    assert_eq!(tenant.wait_for_copy("pvc/mapped", is_bound)["spec"]["storageClassName"], tenant.name);
    grow("pvc/mapped");
    tenant.wait_for_copy("pvc/mapped", |copy| copy["spec"]["resources"]["requests"]["storage"] == "2Mi");

    step("a claim without a class shows the host's default, and the host says if that cannot grow");
    tenant.create(&claim("plain", json!({})));
    tenant.run(&user("user", "plain"));
    assert_eq!(tenant.wait("pvc/plain", is_bound)["spec"]["storageClassName"], "standard");
    grow("pvc/plain");
    tenant.wait_for_event("plain", "SyncFailed", "resize");

    step("a class that only the tenant has is not said to be missing there");
    let own = json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    tenant.create(&object("storage.k8s.io/v1", "StorageClass", "own", own));
    tenant.create(&claim("unserved", json!({"storageClassName": "own"})));
    tenant.wait_for_event("unserved", "ProvisioningFailed", "on the host: ");

    step("a placeholder goes with the last claim of its class");
    tenant.kubectl(&["delete", "pvc/mapped"]);
    tenant.wait("storageclass/gp2", Value::is_null);
}

#[test]
fn in_mirror_mode_a_free_local_volume_draws_the_pod_to_its_node() {
    cluster_script(&["node"]).unwrap();
    let tenant = Tenant::start("local");
    let late = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    let _class = host_class(&tenant, late);
    let nodes = ["lab-node", "lab-node-2"];
    let _disks = nodes.map(|node| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("node"), node).unwrap();
        let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        let spec = json!({
            "storageClassName": tenant.name, "hostPath": {"path": folder.path()},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        });
        (tenant.host.create_until_dropped(&volume(&format!("{}-{node}", tenant.name), spec)), folder)
    });
    let _podferry = tenant.podferry(json!({"nodes": {"mode": "mirror"}}));

    step("a pod that asks for a node gets the volume there, and the next one goes where a volume is left");
    let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": nodes[0]}}});
    for (name, wish, node) in [("first", pinned, nodes[0]), ("second", json!({}), nodes[1])] {
        tenant.create(&claim(name, json!({"storageClassName": tenant.name})));
        assert_eq!(tenant.run(&merged(user(name, name), wish))["spec"]["nodeName"], node);
        assert_eq!(tenant.shell(&format!("pod/{name}"), "cat /data/node").unwrap(), node);
        let is_real = |volume: &Value| volume["metadata"]["annotations"]["podferry.io/host-volume"].is_string();
        let stand_in = tenant.wait(&volume_of(&tenant, &format!("pvc/{name}")), is_real);
        assert_eq!(stand_in["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    }
    assert_eq!(tenant.list("pv").len(), 2);
}

#[test]
fn without_a_default_class_a_claim_binds_only_a_volume_that_is_labelled_for_its_tenant() {
    // The shared host has a default class, so a bare control plane stands in for it.
    let (tenant, host) = (Tenant::start("classless"), Tenant::start("bare"));
    let mut flags = tenant.flags();
    flags.retain(|flag| !flag.starts_with("--host-"));
    flags.extend([format!("--host-kubeconfig={}", host.kubeconfig.display()), "--host-namespace=default".to_owned()]);
    let _podferry = Podferry::spawn(&tenant, &flags, json!({}));
    let disk =
        |name, size| volume(name, json!({"hostPath": {"path": "/never-mounted"}, "capacity": {"storage": size}}));
    host.create(&disk("admins", "1Mi"));
    host.create(&merged(disk("meant", "2Mi"), json!({"metadata": {"labels": {"podferry.io/tenant": tenant.name}}})));

    tenant.create(&claim("first", json!({})));
    tenant.wait("pvc/first", is_bound);
    assert!(is_bound(&host.get("pv/meant")));
    tenant.create(&claim("second", json!({})));
    tenant.wait_for_event("second", "UnknownClass", "no default storage class");
    assert_eq!(host.get("pv/admins")["spec"]["claimRef"], Value::Null);

    step("a default class that comes later serves the claim that waits");
    let default = json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class = json!({"metadata": default, "provisioner": "example.com/disks"});
    host.create(&object("storage.k8s.io/v1", "StorageClass", "later", class));
    let can_be_provisioned =
        |copy: &Value| copy["spec"]["storageClassName"] == "later" && copy["spec"]["selector"].is_null();
    until(
        "a copy without a selector",
        || json!(host.list("pvc")),
        |copies| items(copies).iter().any(can_be_provisioned),
    );
}

#[test]
fn a_class_that_says_retain_keeps_data_that_came_and_went_while_podferry_was_down() {
    let tenant = Tenant::start("unseen");
    let podferry = tenant.podferry(json!({}));
    let late = json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    let retains = merged(late, json!({"reclaimPolicy": "Retain"}));
    tenant.create(&object("storage.k8s.io/v1", "StorageClass", &tenant.name, retains));
    tenant.create(&claim("data", json!({"storageClassName": tenant.name})));
    tenant.wait_for_copy("pvc/data", exists);
    let on_host = tenant.on_host("pvc/data");
    drop(podferry);
    let _class = host_class(&tenant, json!({}));
    tenant.host.wait(&on_host, is_bound);
    tenant.delete("pvc/data");

    let _podferry = tenant.podferry(json!({}));
    tenant.wait("pvc/data", Value::is_null);
    until("a released volume", || json!(tenant.list("pv")), |volumes| is_released(&volumes[0]));
    assert_eq!(tenant.host.get(&on_host)["metadata"]["deletionTimestamp"], Value::Null);
    assert!(is_bound(&tenant.host.get(&on_host)));
}

#[test]
fn a_pod_that_waits_on_the_host_follows_its_claim_to_a_retained_volume() {
    let tenant = Tenant::start("stranded");
    let _podferry = tenant.podferry(json!({}));
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("writer", "data"));
    tenant.shell("pod/writer", "echo precious >/data/file").unwrap();
    let stand_in = volume_of(&tenant, "pvc/data");
    tenant.patch(&stand_in, &reclaim_policy("Retain"));
    tenant.kubectl(&["delete", "pod/writer", "pvc/data"]);
    tenant.wait(&stand_in, is_released);

    tenant.create(&claim("later", json!({"storageClassName": "unserved"})));
    tenant.create(&user("reader", "later"));
    tenant.wait_for_copy("pod/reader", exists);
    let named = json!({"name": "later", "uid": null, "resourceVersion": null});
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": named, "storageClassName": "unserved"}}));
    tenant.wait("pod/reader", is_ready);
    assert_eq!(tenant.shell("pod/reader", "cat /data/file").unwrap(), "precious");
}

#[test]
fn the_hosts_default_class_is_the_tenants_only_if_it_is_open_in_every_namespace() {
    let tenant = Tenant::start("default-class");
    let _class = host_class(&tenant, json!({}));
    let exception = json!({"names": ["monitoring"], "allow": {"storageClasses": ["standard"]}});
    let _podferry =
        tenant.podferry(json!({"guard": {"allow": {"storageClasses": [tenant.name]}, "namespaces": [exception]}}));
    tenant.wait("storageclass/standard", exists);
    tenant.create(&claim("data", json!({})));
    assert_eq!(tenant.wait_for_copy("pvc/data", is_bound)["spec"]["storageClassName"], tenant.name);
}
