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

/// The host has a class of the tenant's name that binds at once and can grow. One NFS export is open.
struct Stocked {
    served: Served,
    _class: Created,
}

impl Fixture for Stocked {
    fn report(&self) {
        self.served.report();
    }
}

static STOCKED: Shared<Stocked> = Shared::new(|| {
    let tenant = Tenant::start("storage");
    let _class = host_class(&tenant, json!({"allowVolumeExpansion": true}));
    Stocked {
        served: Served::new(tenant, json!({"guard": {"allow": {"volumes": [{"nfs": export("/blue/*")}]}}})),
        _class,
    }
});

fn guest(turn: Turn<Stocked>) -> Guest<Stocked> {
    Guest::new(turn, |stocked| &stocked.served.tenant)
}

/// No pod mounts it: the test cluster has no NFS server.
fn export(path: &str) -> Value {
    json!({"server": "files.invalid", "path": path})
}

/// Makes a volume, of a class that has its name.
fn make_volume(tenant: &Tenant, name: &str, path: &str) {
    tenant.create(&volume(name, json!({"nfs": export(path), "storageClassName": name})));
}

/// Writes to the claim `data`, and deletes it while its volume says `Retain`. Returns that volume, and the host's claim.
fn retain_data(tenant: &Tenant) -> (String, String) {
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("writer", "data"));
    tenant.shell("pod/writer", "echo precious >/data/file").unwrap();
    let (stand_in, on_host) = (volume_of(tenant, "pvc/data"), tenant.on_host("pvc/data"));
    assert_eq!(tenant.get(&stand_in)["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    tenant.patch(&stand_in, &reclaim_policy("Retain"));
    tenant.kubectl(&["delete", "pod/writer", "pvc/data"]);
    tenant.wait(&stand_in, is_released);
    (stand_in, on_host)
}

#[test]
fn a_claim_waits_for_its_first_consumer_and_is_then_bound_to_a_stand_in_in_both_directions() {
    let tenant = guest(STOCKED.join());
    let shown = tenant.wait("storageclass/standard", exists);
    assert_eq!(shown["volumeBindingMode"], "WaitForFirstConsumer");
    tenant.create(&claim("data", json!({})));
    assert_eq!(tenant.wait_for_copy("pvc/data", exists)["status"]["phase"], "Pending");
    tenant.run(&user("user", "data"));
    let bound = tenant.wait("pvc/data", is_bound);
    let stand_in = format!("pv/{}", text(&bound["spec"]["volumeName"]));
    assert_eq!(tenant.wait(&stand_in, is_bound)["spec"]["claimRef"]["uid"], bound["metadata"]["uid"]);
}

#[test]
fn a_deleted_claim_keeps_its_copy_while_a_pod_uses_it_and_then_takes_copy_and_stand_in_along() {
    let tenant = guest(STOCKED.join());
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("user", "data"));
    let stand_in = volume_of(&tenant, "pvc/data");
    tenant.delete("pvc/data");
    tenant.shell("pod/user", "echo still here >/data/file").unwrap();
    assert_eq!(tenant.copy("pvc/data")["metadata"]["deletionTimestamp"], Value::Null);
    tenant.run(&user("late", "data"));
    tenant.kubectl(&["delete", "pod/user", "pod/late"]);
    for gone in ["pvc/data", &stand_in] {
        tenant.wait(gone, Value::is_null);
    }
    tenant.wait_for_copy("pvc/data", Value::is_null);
}

#[test]
fn growth_goes_down_and_the_new_capacity_comes_up() {
    let tenant = guest(STOCKED.join());
    tenant.wait(&format!("storageclass/{}", tenant.name), exists);
    tenant.create(&claim("growing", json!({"storageClassName": tenant.name})));
    let stand_in = format!("pv/{}", text(&tenant.wait("pvc/growing", is_bound)["spec"]["volumeName"]));
    tenant.patch("pvc/growing", &json!({"spec": {"resources": {"requests": {"storage": "2Mi"}}}}));
    tenant.wait_for_copy("pvc/growing", |copy| copy["spec"]["resources"]["requests"]["storage"] == "2Mi");
    // The test cluster's provisioner cannot expand, so the test reports what a resizer would.
    let grown = r#"{"status": {"capacity": {"storage": "2Mi"}}}"#;
    tenant.host.kubectl(&["patch", &tenant.on_host("pvc/growing"), "--subresource=status", "-p", grown]);
    tenant.wait("pvc/growing", |claim| claim["status"]["capacity"]["storage"] == "2Mi");
    tenant.wait(&stand_in, |volume| volume["spec"]["capacity"]["storage"] == "2Mi");
}

#[test]
fn status_says_what_the_host_keeps_and_delete_on_the_released_volume_lets_it_go() {
    let tenant = guest(STOCKED.join());
    let (stand_in, on_host) = retain_data(&tenant);
    let status = admin(&tenant, &["status"]);
    assert_contains(&status, &format!("from {}/data", tenant.namespace));
    assert_contains(&status, &format!("kubectl patch {}", stand_in.replace('/', " ")));
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("namesake", "data"));
    assert_eq!(tenant.shell("pod/namesake", "ls /data").unwrap(), "");
    assert!(is_bound(&tenant.host.get(&on_host)));
    tenant.patch(&stand_in, &reclaim_policy("Delete"));
    tenant.host.wait(&on_host, Value::is_null);
    tenant.wait(&stand_in, Value::is_null);
    assert_eq!(tenant.shell("pod/namesake", "echo ok >/data/file; cat /data/file").unwrap(), "ok");
}

#[test]
fn a_claim_in_another_namespace_gets_retained_data_once_the_volume_is_free_though_its_pod_came_first() {
    let tenant = guest(STOCKED.alone());
    let (stand_in, _) = retain_data(&tenant);
    tenant.kubectl(&["create", "namespace", "other"]);
    let other = tenant.in_namespace("other");
    other.wait("serviceaccount/default", exists);
    other.create(&user("reader", "again"));
    other.create(&claim("again", json!({"volumeName": stand_in[3..]})));
    other.wait_for_event("again", "SyncWaiting", "is Released");
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": null}}));
    other.wait("pod/reader", is_ready);
    assert_eq!(tenant.shell("pod/other/reader", "cat /data/file").unwrap(), "precious");
}

#[test]
fn retained_data_is_kept_though_its_claim_goes_unseen_and_a_claim_of_its_class_finds_it() {
    let tenant = BARE.unserved();
    let podferry = tenant.podferry(json!({}));
    tenant.create(&claim("data", json!({})));
    tenant.run(&user("writer", "data"));
    tenant.shell("pod/writer", "echo precious >/data/file").unwrap();
    let stand_in = volume_of(&tenant, "pvc/data");
    tenant.patch(&stand_in, &reclaim_policy("Retain"));
    drop(podferry);
    let writer = tenant.on_host("pod/writer");
    tenant.kubectl(&["delete", "pod/writer", "--force"]);
    tenant.host.kubectl(&["delete", &writer]);
    tenant.delete("pvc/data");
    tenant.patch("pvc/data", &json!({"metadata": {"finalizers": null}}));
    tenant.wait(&stand_in, is_released);
    let mut podferry = tenant.podferry(json!({}));
    podferry.wait_for_log("keeping the host's claim");
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": null}}));
    tenant.create(&claim("third", json!({})));
    tenant.run(&user("third", "third"));
    assert_eq!(tenant.shell("pod/third", "cat /data/file").unwrap(), "precious");
}

#[test]
fn a_pod_that_waits_on_the_host_follows_its_claim_to_a_retained_volume() {
    let tenant = guest(STOCKED.join());
    let (stand_in, _) = retain_data(&tenant);
    tenant.create(&claim("later", json!({"storageClassName": "unserved"})));
    tenant.create(&user("reader", "later"));
    tenant.wait_for_copy("pod/reader", exists);
    let named = json!({"name": "later", "uid": null, "resourceVersion": null});
    tenant.patch(&stand_in, &json!({"spec": {"claimRef": named, "storageClassName": "unserved"}}));
    tenant.wait("pod/reader", is_ready);
    assert_eq!(tenant.shell("pod/reader", "cat /data/file").unwrap(), "precious");
}

#[test]
fn a_source_that_is_not_listed_is_refused_whether_a_claim_names_the_volume_or_only_its_class() {
    let tenant = guest(STOCKED.join());
    make_volume(&tenant, "closed", "/red");
    let named = claim("named", json!({"storageClassName": "closed", "volumeName": "closed"}));
    // Admission knows of the volume a moment after it is stored.
    let dry_run =
        || String::from_utf8(tenant.output(&["create", "--dry-run=server", "-f-"], &named.to_string()).stderr);
    until("a refusal", || dry_run().unwrap(), |said| said.contains("guard.allow.volumes"));
    tenant.create(&claim("matched", json!({"storageClassName": "closed"})));
    tenant.wait_for_event("matched", "SyncRefused", "the volume closed");
    assert_eq!(tenant.copy("pvc/matched"), Value::Null);
    assert!(!is_bound(&tenant.get("pvc/matched")));
}

#[test]
fn a_listed_source_reaches_the_host_for_one_claim_even_if_that_came_first_and_goes_with_it() {
    let tenant = guest(STOCKED.join());
    tenant.create(&claim("data", json!({"storageClassName": "open"})));
    tenant.wait_for_copy("pvc/data", exists);
    make_volume(&tenant, "open", "/blue/db");
    let copy = tenant.wait_for_copy("pvc/data", is_bound);
    let made = format!("pv/{}", text(&copy["spec"]["volumeName"]));
    let spec = tenant.host.get(&made)["spec"].clone();
    assert_eq!((&spec["nfs"], &spec["claimRef"]["uid"]), (&export("/blue/db"), &copy["metadata"]["uid"]));
    assert_eq!(spec["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(volume_of(&tenant, "pvc/data"), "pv/open");

    tenant.kubectl(&["delete", "pvc/data"]);
    tenant.host.wait(&made, Value::is_null);
    tenant.wait("pv/open", is_released);
}

#[test]
fn a_volume_that_is_forced_away_leaves_its_claim_lost_and_one_with_another_source_is_not_taken_for_it() {
    let tenant = guest(STOCKED.join());
    make_volume(&tenant, "forced", "/blue/forced");
    tenant.create(&claim("data", json!({"storageClassName": "forced"})));
    tenant.wait_for_copy("pvc/data", is_bound);
    assert_eq!(volume_of(&tenant, "pvc/data"), "pv/forced");
    let made = format!("pv/{}", text(&tenant.copy("pvc/data")["spec"]["volumeName"]));
    tenant.delete("pv/forced");
    tenant.patch("pv/forced", &json!({"metadata": {"finalizers": null}}));
    let lost = tenant.wait("pvc/data", |claim| claim["status"]["phase"] == "Lost");
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(tenant.get("pvc/data"), lost);
    make_volume(&tenant, "forced", "/blue/other");
    tenant.wait_for_event("data", "VolumeIgnored", "other storage");
    tenant.kubectl(&["delete", "pvc/data"]);
    tenant.host.wait(&made, Value::is_null);
}

/// The tenant is shown no class, and `gp2` stands for the host's class that can grow.
static BLIND: Shared<Stocked> = Shared::new(|| {
    let tenant = Tenant::start("classes");
    let _class = host_class(&tenant, json!({"allowVolumeExpansion": true}));
    let claims = json!({"use": "builtin:claims", "settings": {"classes": {"gp2": tenant.name}}});
    let policies = json!([{"use": "builtin:defaults", "without": ["claims"]}, claims]);
    let config = json!({"sync": {"storageClasses": {"enabled": false}}, "policies": policies});
    Stocked { served: Served::new(tenant, config), _class }
});

fn grow(tenant: &Tenant, claim: &str) {
    let patch = r#"{"spec": {"resources": {"requests": {"storage": "2Mi"}}}}"#;
    eventually("the tenant to let it grow", || tenant.try_kubectl(&["patch", claim, "-p", patch]));
}

#[test]
fn a_mapped_class_is_served_by_the_hosts_and_grows_by_a_placeholder_that_goes_with_its_last_claim() {
    let tenant = guest(BLIND.join());
    tenant.create(&claim("mapped", json!({"storageClassName": "gp2"})));
    assert_eq!(tenant.wait_for_copy("pvc/mapped", is_bound)["spec"]["storageClassName"], tenant.name);
    grow(&tenant, "pvc/mapped");
    tenant.wait_for_copy("pvc/mapped", |copy| copy["spec"]["resources"]["requests"]["storage"] == "2Mi");
    tenant.kubectl(&["delete", "pvc/mapped"]);
    tenant.wait("storageclass/gp2", Value::is_null);
}

#[test]
fn a_claim_without_a_class_shows_the_hosts_default_and_the_host_says_if_that_cannot_grow() {
    let tenant = guest(BLIND.join());
    tenant.create(&claim("plain", json!({})));
    tenant.run(&user("user", "plain"));
    assert_eq!(tenant.wait("pvc/plain", is_bound)["spec"]["storageClassName"], "standard");
    grow(&tenant, "pvc/plain");
    tenant.wait_for_event("plain", "SyncFailed", "resize");
}

#[test]
fn a_class_that_only_the_tenant_has_is_not_said_to_be_missing_there() {
    let tenant = guest(BLIND.join());
    let own = json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    tenant.create(&object("storage.k8s.io/v1", "StorageClass", "own", own));
    tenant.create(&claim("unserved", json!({"storageClassName": "own"})));
    tenant.wait_for_event("unserved", "ProvisioningFailed", "on the host: ");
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

    // The first asks for a node. The second goes where a volume is left.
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
fn without_a_default_class_a_claim_binds_only_a_volume_that_is_labelled_for_its_tenant_until_one_comes() {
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
