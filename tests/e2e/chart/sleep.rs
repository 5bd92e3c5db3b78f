//! A tenant that falls asleep by itself, and is woken by kubectl.

use std::process::Command;

use serde_json::{Value, json};

use super::{install_with, run, values};
use crate::harness::release::{PLANE_POD, Release};
use crate::harness::*;

const PLANE: &str = "statefulset/blue-control-plane";

fn sleep_state(plane: &Value) -> &Value {
    &plane["metadata"]["annotations"]["podferry.io/sleep"]
}

fn create_workloads(tenant: &Cluster) {
    let labels = json!({"app": "db"});
    let mounting = container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let db = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [mounting]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    tenant.create(&object("apps/v1", "StatefulSet", "db", json!({"spec": db})));
    tenant.create(&object("v1", "Service", "db", json!({"spec": {"selector": labels, "ports": [{"port": 80}]}})));
    // It fails when it is stopped, has a container that has ended, and asks the API server all the time.
    let script = "trap 'exit 1' TERM; until [ -e /tmp/end ]; do kubectl get --raw /version & wait; sleep 3; done";
    let work = json!({
        "restartPolicy": "Never",
        "initContainers": [container(json!({"name": "first", "command": ["true"]}))],
        "containers": [container(json!({"image": "localhost/kubectl:lab", "command": ["sh", "-c", script]}))],
    });
    tenant.create(&object("batch/v1", "Job", "work", json!({"spec": {"backoffLimit": 0, "template": {"spec": work}}})));
    run(tenant, "bare");
    tenant.wait("pod/db-0", is_ready);
    until(
        "the Job's request",
        || tenant.try_kubectl(&["logs", "job/work"]).unwrap_or_default(),
        |log| log.contains("gitVersion"),
    );
}

fn field_of_each(objects: &[Value], pointer: &str) -> Value {
    objects.iter().map(|object| (text(&object["metadata"]["name"]), object.pointer(pointer).cloned())).collect()
}

#[test]
fn an_idle_tenant_falls_asleep_and_one_request_wakes_it_with_its_data() {
    cluster_script(&["node"]).unwrap();
    let audited = merged(values(), json!({"audit": {"enabled": true, "level": "Request"}}));
    let release = install_with(&audited);
    let (host, tenant) = (&release.host, release.exposed());
    create_workloads(&tenant);
    eventually("a stream", || tenant.try_kubectl(&["exec", "db-0", "--", "sh", "-c", "echo kept >/data/note"]));
    let pods = field_of_each(&tenant.list("pods"), "/metadata/uid");
    let addresses = || field_of_each(&host.list("services"), "/spec/clusterIP");
    let before = addresses();

    step("the audit log names who made a Secret, and not what is in it");
    tenant.kubectl(&["create", "secret", "generic", "audited", "--from-literal=word=hush"]);
    let logged = |is_wanted: &dyn Fn(&Value) -> bool| {
        eventually("an audit event", || {
            let log = host.kubectl(&["logs", PLANE_POD, "--container=kube-apiserver"]);
            log.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_wanted).ok_or("none")
        })
    };
    let event = logged(&|event| event["objectRef"]["name"] == "audited" && event["verb"] == "create");
    assert_eq!([&event["user"]["username"], &event["level"]], ["admin", "Metadata"]);
    // This is how a stream is known to be open.
    let start = logged(&|event| event["objectRef"]["subresource"] == "exec" && event["stage"] == "ResponseStarted");
    logged(&|event| event["auditID"] == start["auditID"] && event["stage"] == "ResponseComplete");
    let pods_token =
        tenant.kubectl(&["create", "token", "default", "--bound-object-kind=Pod", "--bound-object-name=bare"]);

    step("a user's requests keep it awake");
    let drowsy = merged(audited.clone(), json!({"sleep": {"afterIdle": "30s"}}));
    let noted = |name: &str| host.get(PLANE)["metadata"]["annotations"][format!("podferry.io/{name}")].clone();
    writes_during(&tenant, || {
        release.apply(&drowsy);
        let last_use = || text(&noted("last-use")).parse::<jiff::Timestamp>().unwrap();
        let first = last_use();
        until("more than the idle time", last_use, |last| last.duration_since(first).as_secs() > 35);
    });
    assert_eq!(noted("sleep-changed"), Value::Null);

    step("it falls asleep by itself, though a pod keeps asking its API server");
    let plane = host.wait(PLANE, |plane| sleep_state(plane) == "asleep");
    assert!(plane["metadata"]["annotations"]["podferry.io/last-use"].is_string(), "{plane:#}");
    assert_eq!(host.kubectl(&["get", "pods", "-oname", "--selector=podferry.io/component!=syncer"]), "");
    assert_contains(&release.podferry(&["status"]).unwrap_err(), "the tenant is asleep");

    step("each replica has the series that keep the chart's alerts quiet");
    let quiet = [r#"asleep{tenant="blue"} 1"#, r#"tenant_problems{tenant="blue",severity="warning"} 0"#];
    eventually("the metrics of sleep", || {
        let names = "-ojsonpath={.items[*].metadata.name}";
        for name in host.kubectl(&["get", "pods", names, "--selector=podferry.io/component=syncer"]).split(' ') {
            let path = format!("/api/v1/namespaces/{}/pods/{name}:8080/proxy/metrics", host.namespace);
            let metrics = host.try_kubectl(&["get", "--raw", &path])?;
            if !quiet.iter().all(|series| metrics.contains(&format!("\npodferry_{series}\n"))) {
                return Err(metrics);
            }
        }
        Ok(())
    });

    step("no field that the chart renders has changed, and an upgrade leaves it asleep");
    let rendered = release.file("rendered.yaml", &release.helm(&["get", "manifest", "blue"]));
    let diff = Command::new("kubectl")
        .args(["diff", "--server-side", "--force-conflicts", "-f"])
        .arg(rendered)
        .output()
        .unwrap();
    assert!(diff.status.success(), "{}", String::from_utf8_lossy(&[diff.stdout, diff.stderr].concat()));
    release.apply(&audited);
    let is_settled = |syncers: &String| syncers.lines().count() == 2;
    until("the old replicas to go", || host.kubectl(&["get", "pods", "-oname"]), is_settled);

    step("neither a stranger nor a pod's token wakes it");
    let server = tenant.kubectl(&["config", "view", "-ojsonpath={.clusters[0].cluster.server}"]);
    let stranger = Cluster { kubeconfig: release.file("empty.kubeconfig", ""), ..tenant.clone() };
    for (token, answer) in [("guess", "Unauthorized"), (&pods_token, "the tenant is asleep")] {
        let request = ["--server", &server, "--insecure-skip-tls-verify", "--token", token, "get", "--raw=/api"];
        assert_contains(&stranger.try_kubectl(&request).unwrap_err(), answer);
    }
    assert_eq!(sleep_state(&host.get(PLANE)), "asleep");

    step("one request wakes it and is answered");
    assert_eq!(tenant.kubectl(&["get", "statefulsets", "-oname"]), "statefulset.apps/db");

    step("the same pods run again, with their data and addresses, and the Job counts no failure");
    assert_eq!(eventually("the data", || tenant.try_kubectl(&["exec", "db-0", "--", "cat", "/data/note"])), "kept");
    eventually("DNS", || {
        tenant.try_kubectl(&["exec", "bare", "--", "nslookup", "-type=a", "db.default.svc.cluster.local"])
    });
    until(
        "the Job's request",
        || tenant.try_kubectl(&["logs", "job/work"]).unwrap_or_default(),
        |log| log.contains("gitVersion"),
    );
    eventually("a stream", || tenant.try_kubectl(&["exec", "job/work", "--", "touch", "/tmp/end"]));
    let job = tenant.wait("job/work", |job| job["status"]["succeeded"] == 1);
    assert_eq!(job["status"]["failed"], Value::Null);
    assert_eq!(field_of_each(&tenant.list("pods"), "/metadata/uid"), pods);
    assert_eq!(tenant.kubectl(&["get", "pods", "-A", "-oname", "--field-selector=status.phase=Failed"]), "");
    assert_eq!(addresses(), before);

    step("the commands do the same");
    assert_eq!(release.run(&["sleep", "blue"]), (0, "blue is asleep\n".to_owned(), String::new()));
    assert_eq!(host.kubectl(&["get", "pods", "-oname", "--selector=podferry.io/component!=syncer"]), "");
    assert_eq!(release.run(&["wake", "blue"]), (0, "blue is awake\n".to_owned(), String::new()));
    assert!(is_ready(&host.get(PLANE_POD)));
    release.uninstall();
}

#[test]
fn the_chart_refuses_values_under_which_sleep_cannot_work() {
    let render = |values: Value| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, values.to_string()).unwrap();
        let output = Command::new("helm").args(["template", release::CHART, "-f"]).arg(file.path()).output().unwrap();
        String::from_utf8(if output.status.success() { output.stdout } else { output.stderr }).unwrap()
    };
    let flag = |flag: &str| json!({"controlPlane": {"apiServer": {"extraArgs": [flag]}}});
    for (values, absent) in [
        (flag("--audit-policy-file=/own"), "/audit/policy.yaml"),
        (flag("--audit-webhook-config-file=/own"), "--audit-webhook-batch"),
        (json!({"audit": {"enabled": true, "rules": [{"level": "None", "verbs": ["get"]}]}}), "--sleep-after-idle"),
    ] {
        let alone = render(values.clone());
        assert!(alone.contains("kind: StatefulSet") && !alone.contains(absent), "{alone}");
        assert_contains(&render(merged(values, json!({"sleep": {"afterIdle": "1h"}}))), "sleep.afterIdle ");
    }
    assert_contains(&render(json!({"fleet": {"join": "a/b"}, "sleep": {"afterIdle": "1h"}})), "sleep needs a release");
    let volatile = json!({"controlPlane": {"persistence": {"enabled": false}}, "sleep": {"afterIdle": "1h"}});
    assert_contains(&render(volatile), "sleep would lose the tenant");
}

#[test]
fn a_tenant_whose_etcd_has_no_claim_is_not_put_to_sleep() {
    // No node fits, so nothing starts.
    let volatile = json!({"controlPlane": {"persistence": {"enabled": false}}, "nodeSelector": {"no": "node"}});
    let release = Release::new();
    release.apply_with(release::CHART.as_ref(), &Release::values(volatile), &[]);
    let (code, _, said) = release.run(&["sleep", "blue"]);
    release.helm(&["uninstall", "blue", "--no-hooks"]);
    assert!(code == 1 && said.contains("sleep would lose blue"), "{said}");
}
