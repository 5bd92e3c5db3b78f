//! The tenant's API server tells at once what podferry would refuse, and does without podferry when it must.

use serde_json::{Value, json};

use crate::harness::*;

const REASON: &str = "spec.hostNetwork";

fn forbidden(name: &str) -> Value {
    pod(name, json!({"hostNetwork": true}))
}

#[test]
fn refusals_come_at_once_and_admission_is_never_a_must() {
    let tenant = Tenant::start("admission");
    let podferry = tenant.podferry(json!({}));
    let dry_run = |object: &Value| tenant.output(&["create", "--dry-run=server", "-f-"], &object.to_string());
    let complaints = |object: &Value| String::from_utf8(dry_run(object).stderr).unwrap();

    step("the guard's and a policy's refusals are the answer to the request, and to a dry run");
    assert_contains(&complaints(&forbidden("bad")), REASON);
    assert_contains(&tenant.try_create(&forbidden("bad")).unwrap_err(), "refused by the guard");
    let volume = json!({"name": "disk", "azureFile": {"secretName": "key", "shareName": "share"}});
    let refusal = tenant.try_create(&pod("bad", json!({"volumes": [volume]}))).unwrap_err();
    assert_contains(&refusal, "refused by policy references: spec.volumes[0].azureFile");

    step("a dry run of a good pod leaves nothing behind");
    tenant.kubectl(&["create", "configmap", "settings"]);
    let volumes = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    assert!(dry_run(&pod("trial", volumes)).status.success());

    step("a pod is pinned as it is stored, even without a name, and keeps its own spec");
    let main = container(json!({"env": [{"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}));
    let nameless = json!({"metadata": {"name": null, "generateName": "web-"}});
    let stored = tenant.create(&merged(pod("", json!({"containers": [main]})), nameless));
    assert_eq!(stored["spec"]["nodeName"], "podferry");
    assert_eq!(stored["spec"]["containers"][0]["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "metadata.name");
    tenant.wait(&format!("pod/{}", text(&stored["metadata"]["name"])), is_ready);
    assert!(!exists(&tenant.copy("configmap/settings")) && !exists(&tenant.copy("secret/trial")));

    step("a workload whose pods would be refused is accepted with a warning");
    let job = |pod: Value| {
        let spec = merged(pod["spec"].clone(), json!({"restartPolicy": "Never"}));
        object("batch/v1", "Job", "batch", json!({"spec": {"template": {"spec": spec}}}))
    };
    assert!(dry_run(&job(forbidden(""))).status.success());
    assert_contains(&complaints(&job(forbidden(""))), REASON);
    assert!(!complaints(&job(pod("", json!({})))).contains("refused"));

    step("with podferry down, pods are accepted and judged later");
    drop(podferry);
    tenant.create(&pod("good", json!({})));
    tenant.create(&merged(forbidden("bad"), json!({"spec": {"restartPolicy": "Never"}})));
    let podferry = tenant.podferry(json!({}));
    tenant.wait("pod/good", is_ready);
    let status = &tenant.wait("pod/bad", |pod| pod["status"]["phase"] == "Failed")["status"];
    assert_eq!(status["reason"], "ProviderFailed");
    assert_contains(text(&status["message"]), REASON);
    tenant.kubectl(&["delete", "pod/bad"]);

    step("a new process, with a new certificate, answers in its turn");
    assert_contains(&tenant.try_create(&forbidden("bad")).unwrap_err(), REASON);

    step("with admission off, the webhook is withdrawn and pods are handled all the same");
    drop(podferry);
    let _podferry = tenant.podferry(json!({"admission": {"enabled": false}}));
    until("no webhook", || json!(tenant.list("mutatingwebhookconfigurations")), |left| *left == json!([]));
    tenant.create(&forbidden("bad"));
    tenant.wait_for_event("bad", "ProviderFailed", REASON);
    tenant.run(&pod("later", json!({})));
}
