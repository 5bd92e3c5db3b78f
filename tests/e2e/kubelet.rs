//! The kubelet API: who gets in, and what streams carry and leave behind.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

const EXEC: &str = "/exec/default/web/main?output=1&command=true";

fn kubelet(tenant: &Tenant) -> Https {
    Https::admin(tenant).at(&tenant.wait("node/podferry", is_ready))
}

fn printing(name: &str, words: &str) -> Value {
    pod(name, json!({"containers": [container(json!({"command": ["sh", "-c", format!("echo {words}; {IDLE}")]}))]}))
}

#[test]
fn only_callers_with_the_right_get_in_and_only_to_the_tenants_own_pods() {
    // This API server checks the certificates of its kubelets.
    let tenant = Tenant::start_with("access", &["--kubelet-certificate-authority=ca.crt"]);
    let _podferry = tenant.podferry(json!({"kubelet": {"certificate": "csr"}}));
    tenant.create(&printing("taken", "ours"));
    let web = tenant.run(&printing("web", "hello"));
    let admin = kubelet(&tenant);

    step("a certificate that the tenant signed satisfies its API server");
    assert_eq!(eventually("logs", || tenant.try_kubectl(&["logs", "web"])), "hello");

    step("without credentials that the tenant knows, every path is 401");
    let hosts_admin = Https::admin(&tenant.host).at(&tenant.get("node/podferry"));
    for stranger in [admin.with_token(None), admin.with_token(Some("made-up")), hosts_admin] {
        for path in ["/healthz", "/pods", "/stats/summary", "/containerLogs/default/web/main", EXEC, "/nothing"] {
            assert_eq!(stranger.get(path).0, 401, "{path}");
        }
    }

    step("a user of the tenant without the right is 403, and the right to read is none to exec");
    tenant.kubectl(&["create", "serviceaccount", "reader"]);
    let reader = admin.with_token(Some(&tenant.kubectl(&["create", "token", "reader"])));
    assert_eq!(reader.get("/containerLogs/default/web/main").0, 403);
    tenant.kubectl(&["create", "clusterrole", "reader", "--verb=get", "--resource=nodes/proxy"]);
    tenant.kubectl(&[
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--serviceaccount=default:reader",
    ]);
    until("the right to count", || reader.get("/containerLogs/default/web/main").1, |logs| logs == "hello\n");
    assert_eq!([reader.get(EXEC).0, reader.get("/stats/summary").0, reader.get("/healthz").0], [403, 403, 200]);

    step("the metrics API takes a user's name from the aggregator alone");
    let mut first_port = tenant.get("node/podferry");
    first_port["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"] = json!(tenant.port);
    let claim = [("x-remote-user", "admin"), ("x-remote-group", "system:masters")];
    let code = |caller: Https| caller.at(&first_port).get_with("/apis/metrics.k8s.io/v1beta1/pods", &claim).0;
    assert_eq!([code(admin.with_token(None)), code(reader)], [401, 403]);

    step("the host's own pod and a neighbour's are 404, even under the host name of a tenant's pod");
    let host_name = tenant.on_host("pod/taken").replace("pod/", "");
    tenant.kubectl(&["delete", "pod/taken"]);
    tenant.host.create(&printing(&host_name, "secret"));
    tenant.host.wait(&format!("pod/{host_name}"), is_ready);
    let taken = tenant.create(&printing("taken", "ours"));
    let assert_hidden = || {
        assert_eq!(admin.get("/containerLogs/default/taken/main").0, 404);
        assert_eq!(admin.get(&format!("/containerLogs/{}/{host_name}/main", tenant.host.namespace)).0, 404);
        assert_eq!(admin.get("/exec/default/taken/main?output=1&command=true").0, 404);
    };
    assert_hidden();
    let markers = json!({"metadata": {
        "labels": {"podferry.io/tenant": "neighbour", "podferry.io/namespace": "default"},
        "annotations": {"podferry.io/name": "taken", "podferry.io/uid": taken["metadata"]["uid"]},
    }});
    tenant.host.patch(&format!("pod/{host_name}"), &markers);
    assert_hidden();

    step("so are a stale UID and a container that the pod does not have");
    admin
        .open(&format!("/exec/default/web/{}/main?output=1&command=echo&command=in", text(&web["metadata"]["uid"])))
        .expect("in");
    assert_eq!(admin.get("/exec/default/web/stale/main?output=1&command=true").0, 404);
    assert_eq!(admin.get("/containerLogs/default/web/other").0, 404);

    step("a host's error keeps its code and loses its names");
    let (code, message) = admin.get("/containerLogs/default/web/main?previous=true");
    assert_eq!((code, message.as_str()), (400, r#"previous terminated container "main" in pod "web" not found"#));

    step("stats and metrics hold the tenant's pods alone");
    for path in ["/pods", "/runningpods/", "/stats/summary", "/metrics/resource", "/metrics/cadvisor"] {
        let body = until(path, || admin.get(path).1, |body| body.contains(r#""web""#));
        assert!(!body.contains(&host_name) && !body.contains("web-default") && !body.contains("coredns"), "{body}");
    }
}

#[test]
fn streams_carry_everything_and_leave_nothing_behind() {
    let tenant = Tenant::start("streams");
    let podferry = tenant.podferry(json!({}));
    tenant.run(&printing("web", "hello"));
    let (direct, through_api) = (kubelet(&tenant), Https::admin(&tenant));

    step("a terminal's new size arrives over WebSocket, and over the SPDY that an API server turns that into");
    let script = "tty=1&command=sh&command=-c&command=while+sleep+0.2%3B+do+stty+size%3B+done";
    for mut terminal in [
        direct.open(&format!("/exec/default/web/main?input=1&output=1&{script}")),
        through_api.open(&format!("/api/v1/namespaces/default/pods/web/exec?stdin=1&stdout=1&{script}")),
    ] {
        for (width, height) in [(80, 24), (111, 33)] {
            terminal.send(4, &json!({"Width": width, "Height": height}).to_string());
            terminal.expect(&format!("{height} {width}"));
        }
    }

    step("a port is forwarded over a plain WebSocket, which names it in the query");
    tenant.kubectl(&["exec", "web", "--", "sh", "-c", "echo page >/tmp/index.html; httpd -p 8080 -h /tmp"]);
    let mut forwarded = through_api.open("/api/v1/namespaces/default/pods/web/portforward?ports=8080");
    forwarded.send(0, "GET / HTTP/1.0\r\n\r\n");
    forwarded.expect("page");
    drop(forwarded);

    step("kubectl debug attaches to a new container");
    let debug = ["debug", "web", "-i", "-c", "debugger", "--profile=baseline", "--image", BUSYBOX, "--"];
    tenant.output(&[&debug[..], &["sh", "-c", "read line; echo got $line"]].concat(), "it\n");
    until("its output", || tenant.kubectl(&["logs", "web", "-c", "debugger"]), |logs| logs == "got it");

    step("200 streams that are dropped leave no task and no descriptor");
    let tasks =
        |count| until("the streams", || direct.get("/metrics").1, |text| text.ends_with(&format!(" {count}\n")));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", podferry.id())).unwrap().count();
    tasks(0);
    let before = descriptors();
    let upgraded =
        [("/attach/default/web/main?output=1", 90), ("/exec/default/web/main?input=1&output=1&command=cat", 10)];
    let upgraded: Vec<_> = upgraded.iter().flat_map(|(path, count)| (0..*count).map(|_| direct.open(path))).collect();
    let logs: Vec<_> = (0..100).map(|_| direct.send("/containerLogs/default/web/main?follow=true", &[])).collect();
    tasks(100);
    assert!(descriptors() > before + 350, "each stream has two connections");
    drop((upgraded, logs));
    tasks(0);
    until("the descriptors to close", descriptors, |count| *count <= before);

    step("1 GiB reaches a reader that keeps stopping, intact, and podferry holds none of it");
    let block: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    let script = "cat >/tmp/block; for n in $(seq 1000 2023); do echo $n; cat /tmp/block; done";
    let mut kubectl = tenant.command(&["exec", "-i", "web", "-c", "main", "--", "sh", "-c", script]);
    let before = memory_kib(&podferry);
    let mut kubectl = kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    kubectl.stdin.take().unwrap().write_all(&block).unwrap();
    let (mut output, mut received, mut peak) = (kubectl.stdout.take().unwrap(), vec![0; 5 + block.len()], before);
    for number in 1000..2024 {
        output.read_exact(&mut received).unwrap();
        assert!(received[..5] == *format!("{number}\n").as_bytes() && received[5..] == block, "block {number}");
        if number % 256 == 0 {
            sleep(Duration::from_secs(3));
        }
        peak = peak.max(memory_kib(&podferry));
    }
    assert_eq!((output.read(&mut received).unwrap(), kubectl.wait().unwrap().code()), (0, Some(0)));
    eprintln!("podferry's memory: {before} KiB before, {peak} KiB at most");
    assert!(peak < before + 8 * 1024);
}

fn memory_kib(podferry: &Podferry) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", podferry.id())).unwrap();
    status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
