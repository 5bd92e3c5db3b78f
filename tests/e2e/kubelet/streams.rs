//! What streams carry, and what they leave behind.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::run_web;
use crate::harness::*;

#[test]
fn a_terminals_new_size_arrives_over_websocket_and_over_the_spdy_that_an_api_server_turns_that_into() {
    let tenant = PLAIN.guest();
    let namespace = &tenant.namespace;
    let (direct, through_api) = (run_web(&tenant), Https::admin(&tenant));
    let script = "tty=1&command=sh&command=-c&command=while+sleep+0.2%3B+do+stty+size%3B+done";
    for mut terminal in [
        direct.open(&format!("/exec/{namespace}/web/main?input=1&output=1&{script}")),
        through_api.open(&format!("/api/v1/namespaces/{namespace}/pods/web/exec?stdin=1&stdout=1&{script}")),
    ] {
        for (width, height) in [(80, 24), (111, 33)] {
            terminal.send(4, &json!({"Width": width, "Height": height}).to_string());
            terminal.expect(&format!("{height} {width}"));
        }
    }
}

#[test]
fn a_port_is_forwarded_over_a_plain_websocket_which_names_it_in_the_query() {
    let tenant = PLAIN.guest();
    let namespace = &tenant.namespace;
    run_web(&tenant);
    tenant.kubectl(&["exec", "web", "--", "sh", "-c", "echo page >/tmp/index.html; httpd -p 8080 -h /tmp"]);
    let mut forwarded =
        Https::admin(&tenant).open(&format!("/api/v1/namespaces/{namespace}/pods/web/portforward?ports=8080"));
    forwarded.send(0, "GET / HTTP/1.0\r\n\r\n");
    forwarded.expect("page");
}

#[test]
fn kubectl_debug_attaches_to_a_new_container() {
    let tenant = PLAIN.guest();
    run_web(&tenant);
    let debug = ["debug", "web", "-i", "-c", "debugger", "--profile=baseline", "--image", BUSYBOX, "--"];
    tenant.output(&[&debug[..], &["sh", "-c", "read line; echo got $line"]].concat(), "it\n");
    until("its output", || tenant.kubectl(&["logs", "web", "-c", "debugger"]), |logs| logs == "got it");
}

#[test]
fn two_hundred_streams_that_are_dropped_leave_no_task_and_no_descriptor() {
    let tenant = PLAIN.sole_guest();
    let (namespace, podferry) = (&tenant.namespace, &tenant.fixture.podferry);
    let direct = run_web(&tenant);
    // The first stream opens connections that stay.
    tenant.kubectl(&["exec", "web", "--", "true"]);
    let tasks =
        |count| until("the streams", || direct.get("/metrics").1, |text| text.ends_with(&format!(" {count}\n")));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", podferry.id())).unwrap().count();
    tasks(0);
    let before = descriptors();
    let upgraded = [
        (format!("/attach/{namespace}/web/main?output=1"), 90),
        (format!("/exec/{namespace}/web/main?input=1&output=1&command=cat"), 10),
    ];
    let upgraded: Vec<_> = upgraded.iter().flat_map(|(path, count)| (0..*count).map(|_| direct.open(path))).collect();
    let logs: Vec<_> =
        (0..100).map(|_| direct.send(&format!("/containerLogs/{namespace}/web/main?follow=true"), &[])).collect();
    tasks(100);
    assert!(descriptors() > before + 350, "each stream has two connections");
    drop((upgraded, logs));
    tasks(0);
    until("the descriptors to close", descriptors, |count| *count <= before);
}

#[test]
fn a_gibibyte_reaches_a_reader_that_keeps_stopping_intact_and_podferry_holds_none_of_it() {
    let tenant = PLAIN.sole_guest();
    let podferry = &tenant.fixture.podferry;
    run_web(&tenant);
    let block: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    let script = "cat >/tmp/block; for n in $(seq 1000 2023); do echo $n; cat /tmp/block; done";
    let mut kubectl = tenant.command(&["exec", "-i", "web", "-c", "main", "--", "sh", "-c", script]);
    let before = memory_kib(podferry);
    let mut kubectl = kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    kubectl.stdin.take().unwrap().write_all(&block).unwrap();
    let (mut output, mut received, mut peak) = (kubectl.stdout.take().unwrap(), vec![0; 5 + block.len()], before);
    for number in 1000..2024 {
        output.read_exact(&mut received).unwrap();
        assert!(received[..5] == *format!("{number}\n").as_bytes() && received[5..] == block, "block {number}");
        if number % 256 == 0 {
            sleep(Duration::from_secs(3));
        }
        peak = peak.max(memory_kib(podferry));
    }
    assert_eq!((output.read(&mut received).unwrap(), kubectl.wait().unwrap().code()), (0, Some(0)));
    eprintln!("podferry's memory: {before} KiB before, {peak} KiB at most");
    assert!(peak < before + 8 * 1024);
}

#[test]
fn a_stream_beyond_the_tenants_limit_is_refused_until_one_has_ended() {
    let tenant = BARE.unserved();
    let _podferry = tenant.podferry(json!({"kubelet": {"maxStreams": 1}}));
    let admin = run_web(&tenant);
    let hold = ["exec", "-i", "web", "--", "sh", "-c", "echo open; cat"];
    let mut open = eventually("a stream", || {
        let mut child = tenant.command(&hold).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let has_spoken = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().is_some();
        if has_spoken { Ok(child) } else { Err(child.wait().unwrap()) }
    });
    assert_contains(&tenant.try_kubectl(&["logs", "web"]).unwrap_err(), "ServiceUnavailable");
    // An API server passes on the code alone, which has other causes too.
    let (code, message) = admin.get(&format!("/containerLogs/{}/web/main", tenant.namespace));
    assert!(code == 503 && message.contains("kubelet.maxStreams"), "{code} {message}");
    drop(open.stdin.take());
    open.wait().unwrap();
    eventually("a free place", || tenant.try_kubectl(&["logs", "web"]));
}

fn memory_kib(podferry: &Podferry) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", podferry.id())).unwrap();
    status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
