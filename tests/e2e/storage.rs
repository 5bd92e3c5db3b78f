//! Claims, and that no data is lost to a guess.

use serde_json::{Value, json};

use crate::harness::*;

fn claim(name: &str, spec: Value) -> Value {
    let base = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": merged(base, spec)}))
}

fn is_bound(claim: &Value) -> bool {
    claim["status"]["phase"] == "Bound"
}

#[test]
fn a_host_claim_goes_only_when_its_own_tenant_claim_is_deleted() {
    let tenant = Tenant::start("storage");
    let class = json!({"provisioner": "kubernetes.io/host-path", "allowVolumeExpansion": true});
    let class = tenant.host.create_until_dropped(&object("storage.k8s.io/v1", "StorageClass", &tenant.name, class));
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
    let spec = json!({
        "containers": [container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    tenant.run(&pod("user", spec));
    let bound = tenant.wait("pvc/data", is_bound);
    let stand_in = format!("pv/{}", text(&bound["spec"]["volumeName"]));
    assert_eq!(tenant.wait(&stand_in, is_bound)["spec"]["claimRef"]["uid"], bound["metadata"]["uid"]);

    growth_and_sources_go_down(&tenant);

    step("a deleted claim keeps its copy while a pod uses it, and then takes copy and stand-in along");
    tenant.delete("pvc/data");
    tenant.shell("pod/user", "echo still here >/data/file").unwrap();
    assert_eq!(tenant.copy("pvc/data")["metadata"]["deletionTimestamp"], Value::Null);
    tenant.delete("pod/user");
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

    step("a data source is renamed, and an empty class stays empty");
    let source = json!({"kind": "PersistentVolumeClaim", "name": "growing"});
    tenant.create(&claim("clone", json!({"storageClassName": "", "dataSource": source})));
    let spec = tenant.wait_for_copy("pvc/clone", exists)["spec"].clone();
    assert_eq!(spec["dataSource"]["name"], tenant.copy("pvc/growing")["metadata"]["name"]);
    assert_eq!(spec["storageClassName"], "");
}
