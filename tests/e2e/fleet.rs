//! Replicas that share real tenants, each of which reaches its replica's ports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;
use crate::probe;

fn host_flag(tenant: &Tenant) -> String {
    format!("--host-kubeconfig={}", tenant.host.kubeconfig.display())
}

fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"metadata": {"labels": {"podferry.io/fleet": "default"}}, "stringData": data}))
}

fn kubeconfig(tenant: &Tenant) -> String {
    tenant.kubectl(&["config", "view", "--flatten"])
}

fn leader(tenant: &Tenant) -> String {
    text(&tenant.host.get(&format!("lease/podferry-{}", tenant.name))["spec"]["holderIdentity"]).to_owned()
}

#[test]
fn replicas_share_the_tenants_of_secrets_and_take_over_from_one_that_dies() {
    let tenants @ [blue, red] = &[Tenant::start("blue"), Tenant::start("red")];
    let secrets = &blue.host;
    let config = json!({"fleet": {"namespace": secrets.namespace}});
    let (metrics, page) = (format!("127.0.0.1:{}", blue.port + 19), |path: &str| page(blue.port + 19, path));
    let mut first = Podferry::spawn(blue, &[host_flag(blue), format!("--metrics-listen={metrics}")], config.clone());
    first.wait_for_log("joined the fleet");

    step("Secrets add tenants, which the metrics and status know");
    secrets.create(&secret(&blue.name, json!({"kubeconfig": kubeconfig(blue)})));
    secrets.create(&secret(&red.name, json!({"kubeconfig": kubeconfig(red)})));
    let running = tenants.each_ref().map(|tenant| container_id(&tenant.run(&pod("web", json!({})))).clone());
    for tenant in tenants {
        assert_contains(&page("/metrics"), &format!("api_requests_total{{tenant=\"{}\",cluster=\"host\"", tenant.name));
    }
    let mut status = std::process::Command::new(env!("CARGO_BIN_EXE_podferry"));
    status.args(["status", "--config=config.json", "--tenant-name", &red.name, &host_flag(red)]);
    assert_contains(
        str::from_utf8(&status.current_dir(first.folder()).output().unwrap().stdout).unwrap(),
        &leader(red),
    );

    step("a second replica is given one of the two, and answers for it");
    let leaders = || tenants.iter().map(leader).filter(|leader| !leader.is_empty()).collect::<BTreeSet<_>>();
    let survivor = leader(blue);
    let mut second = Podferry::spawn(red, &[host_flag(red)], config);
    second.wait_for_log("leading");
    assert_eq!(leaders().len(), 2);
    let work = |name: &str| {
        for tenant in tenants {
            tenant.run(&pod(name, json!({})));
            eventually("exec", || tenant.try_kubectl(&["exec", "web", "--", "true"]));
        }
    };
    work("shared");

    step("when it dies, the first takes that tenant back, and no pod has noticed");
    drop(second);
    work("alone");
    assert_eq!(leaders(), [survivor].into());
    assert_eq!(tenants.each_ref().map(|tenant| container_id(&tenant.get("pod/web")).clone()), running);
    assert_eq!(page("/readyz"), "ok\n");
    assert_eq!(first.terminate().code(), Some(0));
}

#[test]
fn a_tenant_that_the_file_lists_runs_its_policy_from_a_config_map() {
    let tenant = BARE.unserved();
    let file = format!("--from-file=probe.wasm={}", probe::wasm().display());
    tenant.host.kubectl(&["create", "configmap", "policies", &file]);
    let policy = json!({"use": "configmap://policies/probe.wasm", "settings": {"greeting": "mapped"}});
    let entry = json!({
        "name": tenant.name, "kubeconfig": tenant.kubeconfig, "hostNamespace": tenant.host.namespace,
        "policies": [{"use": "builtin:defaults"}, policy],
    });
    let mut podferry = Podferry::spawn(&tenant, &[host_flag(&tenant)], json!({"tenants": [entry]}));
    podferry.wait_for_log("leading");
    tenant.run(&pod("mapped", json!({})));
    assert_eq!(tenant.shell("pod/mapped", "echo $GREETING").unwrap(), "mapped");
    assert!(podferry.terminate().success());
}

#[test]
fn a_registry_that_never_answers_holds_up_no_other_tenant() {
    let tenant = BARE.unserved();
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let entry =
        |name: &str| json!({"name": name, "kubeconfig": tenant.kubeconfig, "hostNamespace": tenant.host.namespace});
    let policy = json!({"use": format!("oci://{}/policy:1", registry.local_addr().unwrap())});
    let stuck = merged(entry("stuck"), json!({"policies": [policy]}));
    let mut podferry = Podferry::spawn(&tenant, &[host_flag(&tenant)], json!({"tenants": [stuck]}));
    let _request = registry.accept().unwrap();

    let both = json!({"tenants": [stuck, entry(&tenant.name)]});
    std::fs::write(podferry.folder().join("config.json"), both.to_string()).unwrap();
    podferry.wait_for_log("leading");
    assert!(!podferry.log().contains("oci://"), "it waited for the registry to fail");
    assert!(podferry.terminate().success());
}

#[test]
fn check_fails_for_a_tenant_whose_secret_has_a_typo() {
    let tenant = BARE.unserved();
    tenant.host.create(&secret("misspelt", json!({"kubeconfig": kubeconfig(&tenant), "tenant.yaml": "gaurd: {}"})));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, json!({"fleet": {"namespace": tenant.host.namespace}}).to_string()).unwrap();
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_podferry"));
    let output = check.args(["check", &host_flag(&tenant), "--config"]).arg(config.path()).output().unwrap();
    tenant.host.delete("secret/misspelt");
    assert_eq!(output.status.code(), Some(1));
    assert_contains(
        &String::from_utf8_lossy(&output.stdout),
        "Tenant misspelt\n  FAIL  Secret misspelt: tenant.yaml.gaurd",
    );
}
