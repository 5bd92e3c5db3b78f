//! `podferry adopt`.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

#[test]
fn adopt_refuses_while_another_cluster_is_alive_under_the_name() {
    const ALIVE: &str = "another cluster is alive under this tenant's name";
    const ADVICE: &str = "gone for good, run podferry adopt";
    let (first, second) = (Tenant::start("first"), Tenant::start("second"));
    let mut flags = first.flags();
    flags.retain(|flag| !flag.starts_with("--tenant-kubeconfig"));
    flags.push(format!("--tenant-kubeconfig={}", second.kubeconfig.display()));
    let adopt = || Command::new(env!("CARGO_BIN_EXE_podferry")).arg("adopt").args(&flags).output().unwrap();
    let assert_refused = || {
        let output = adopt();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(&String::from_utf8_lossy(&output.stderr), ALIVE);
    };
    let owner = || first.copy("pvc/data")["metadata"]["annotations"]["podferry.io/uid"].clone();
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let claims =
        [&first, &second].map(|tenant| tenant.create(&object("v1", "PersistentVolumeClaim", "data", claim.clone())));
    let rightful = first.podferry(json!({}));
    first.wait_for_copy("pvc/data", exists);

    step("while the first cluster's podferry leads, the second's log names the conflict and adopt refuses");
    let mut newcomer = Podferry::spawn(&second, &flags, json!({}));
    newcomer.wait_for_log(ALIVE);
    assert!(!newcomer.log().contains("adopt"));
    assert_refused();

    step("so it does when a restart has left the first one standing by");
    assert!(rightful.terminate().success());
    newcomer.wait_for_log("leading");
    let mut rightful = first.podferry(json!({}));
    rightful.wait_for_log("standing by");
    first.host.wait(&format!("lease/podferry-{}", first.name), |lease| lease.to_string().contains("contested-by"));
    assert_refused();
    assert_eq!(owner(), claims[0]["metadata"]["uid"]);

    step("once the first is dead, the log advises adopt, which hands the claim over");
    until("the conflict to be the last word", || newcomer.log(), |log| log.rfind(ALIVE) > log.rfind(ADVICE));
    newcomer.logs_anew(ADVICE, |_| drop(rightful));
    assert!(adopt().status.success());
    assert_eq!(owner(), claims[1]["metadata"]["uid"]);
}
