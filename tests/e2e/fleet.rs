//! Many tenants in one process, and replicas that share them.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

fn host_flag(tenant: &Tenant) -> String {
    format!("--host-kubeconfig={}", tenant.host.kubeconfig.display())
}

fn entry(tenant: &Tenant) -> Value {
    json!({"name": tenant.name, "kubeconfig": tenant.kubeconfig, "hostNamespace": tenant.host.namespace})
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
fn one_process_serves_the_tenants_that_its_file_lists() {
    let (blue, mut red) = (Tenant::start("blue"), Tenant::start("red"));
    red.host = blue.host.clone();
    let both = json!([entry(&blue), merged(entry(&red), json!({"nodes": {"name": "crimson"}}))]);
    let mut podferry = Podferry::spawn(&blue, &[host_flag(&blue)], json!({"tenants": [entry(&blue)]}));
    let list = |podferry: &Podferry, tenants: Value| {
        fs::write(podferry.folder().join("config.json"), json!({"tenants": tenants}).to_string()).unwrap();
    };
    podferry.wait_for_log("serving");

    step("a tenant joins without a restart");
    podferry.logs_anew("serving", |podferry| list(podferry, both));

    step("in one host namespace, the same names mean each tenant's own objects, under its own settings");
    for tenant in [&blue, &red] {
        tenant.create(&object("v1", "ConfigMap", "who", json!({"data": {"WHO": tenant.name}})));
        let main = container(json!({"envFrom": [{"configMapRef": {"name": "who"}}]}));
        tenant.create(&pod("web", json!({"containers": [main]})));
    }
    for (tenant, node) in [(&blue, "podferry"), (&red, "crimson")] {
        assert_eq!(tenant.wait("pod/web", is_ready)["spec"]["nodeName"], node);
        assert_eq!(tenant.shell("pod/web", "echo $WHO").unwrap(), tenant.name);
    }

    step("one tenant's deletions and outage leave the other alone");
    blue.kubectl(&["delete", "pod/web"]);
    blue.wait_for_copy("configmap/who", Value::is_null);
    blue.kill("apiserver");
    red.run(&pod("later", json!({})));
    assert!(is_ready(&red.copy("pod/web")) && exists(&red.copy("configmap/who")));

    step("a bad file costs no tenant its place, and the watches that one shared outlive it");
    podferry.logs_anew("rejected the new config", |podferry| list(podferry, json!([{"nmae": "red"}])));
    podferry.logs_anew("it sets nothing", |podferry| list(podferry, Value::Null));
    let only_red = json!([merged(entry(&red), json!({"nodes": {"name": "crimson"}}))]);
    podferry.logs_anew("left the fleet", |podferry| list(podferry, only_red));
    assert_eq!(leader(&blue), "");
    red.run(&pod("last", json!({})));
    assert_eq!(podferry.log().matches("serving").count(), 2, "no tenant was started again");
    assert_eq!(podferry.terminate().code(), Some(0));
}

#[test]
fn replicas_share_the_tenants_of_secrets_and_take_over_from_one_that_dies() {
    let tenants @ [blue, red] = &[Tenant::start("blue"), Tenant::start("red")];
    let secrets = &blue.host;
    let stamp = json!({"use": "builtin:rules", "required": true, "settings": {"rules": [
        {"name": "stamp", "jq": ".metadata.labels.stamped = \"yes\""},
    ]}});
    let config = json!({"fleet": {"namespace": secrets.namespace}, "policies": [{"use": "builtin:defaults"}, stamp]});
    let (metrics, page) = (format!("127.0.0.1:{}", blue.port + 19), |path: &str| page(blue.port + 19, path));
    let mut first = Podferry::spawn(blue, &[host_flag(blue), format!("--metrics-listen={metrics}")], config.clone());
    first.wait_for_log("joined the fleet");

    step("a faulty Secret is named with its fault, and one that a tenant wrote is no tenant");
    let with_file = kubeconfig(blue).replace("client-key-data:", "tokenFile: absent\n    client-key-data:");
    let copied = json!({"metadata": {"labels": {"podferry.io/tenant": "another"}}});
    secrets.create(&merged(secret("intruder", json!({"kubeconfig": kubeconfig(red)})), copied));
    secrets.create(&secret("keyless", json!({"config": ""})));
    secrets.create(&secret("reaching", json!({"kubeconfig": with_file})));
    secrets.create(&secret("misspelt", json!({"kubeconfig": kubeconfig(blue), "tenant.yaml": "gaurd: {}"})));
    for fault in
        ["keyless: has no key kubeconfig", "reaching: tenant kubeconfig: has tokenFile", "misspelt: tenant.yaml.gaurd"]
    {
        first.wait_for_log(fault);
    }

    step("Secrets add tenants, whose own lists cannot drop a required policy");
    secrets.create(&secret(&blue.name, json!({"kubeconfig": kubeconfig(blue)})));
    let own = format!("\u{feff}name: {}\r\npolicies: [{{use: builtin:defaults}}]\r\n", red.name);
    secrets.create(&secret("red.kubeconfig", json!({"kubeconfig": kubeconfig(red), "tenant.yaml": own})));
    let running = tenants.each_ref().map(|tenant| container_id(&tenant.run(&pod("web", json!({})))).clone());
    for tenant in tenants {
        assert_eq!(tenant.copy("pod/web")["metadata"]["labels"]["stamped"], "yes");
        assert_contains(&page("/metrics"), &format!("api_requests_total{{tenant=\"{}\",cluster=\"host\"", tenant.name));
    }
    assert!(!first.log().contains("intruder"));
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

    step("a bad edit of a Secret ends nothing, and a good one takes effect");
    let edit =
        |entry: String| drop(secrets.patch("secret/red.kubeconfig", &json!({"stringData": {"tenant.yaml": entry}})));
    first.logs_anew("last good content stays in use", |_| edit("[".into()));
    assert_ne!(leader(red), "");
    first.logs_anew("leading", |_| edit(format!("{{name: {}, serviceAccount: absent}}", red.name)));
    red.create(&pod("edited", json!({})));
    until("the host's refusal", || red.get("events"), |events| events.to_string().contains("absent"));

    step("deleting a Secret ends its tenant, with its Lease and metrics, and leaves its pods running");
    first.logs_anew("left the fleet", |_| secrets.delete("secret/red.kubeconfig"));
    assert_eq!(leader(red), "");
    until("the metrics to go", || page("/metrics"), |page| !page.contains(&red.name));
    assert!(is_ready(&red.copy("pod/web")));
    assert_eq!(page("/readyz"), "ok\n");
    assert_eq!(first.terminate().code(), Some(0));
}
