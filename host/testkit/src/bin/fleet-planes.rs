//! A host and many tenants in memory, each on its own port of loopback, for the benchmark of a fleet.
//!
//! `fleet-planes TENANTS` prints one line of JSON with their ports and certificate. Then it answers each line of its
//! input with how many watches each connection to the host has, and ends with that input.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use http::{Method, Request};
use podferry_testkit::{Call, Clock, Rights, Server, Service, Socket, Status, Store, Tls};
use serde_json::{Value, json};
use tower::{BoxError, ServiceExt, service_fn};

fn main() -> Result<(), BoxError> {
    let count: usize = std::env::args().nth(1).ok_or("usage: fleet-planes TENANTS")?.parse()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let _entered = runtime.enter();
    let (tls, clock) = (Tls::new(Some(Tls::USUAL_STREAMS)), Clock::at(jiff::Timestamp::now()));
    let names: Vec<_> = (1..=count).map(|number| format!("tenant-{number}")).collect();
    let host = Socket::serve(host(&names, clock), &tls)?;
    let serve = |name: &String| Socket::serve(server(name, clock).service(&Rights::default()), &tls);
    let tenants = names.iter().map(serve).collect::<Result<Vec<_>, _>>()?;
    let ports: Vec<_> = tenants.iter().map(|tenant| tenant.address.port()).collect();
    println!("{}", json!({"certificate": tls.certificate, "host": host.address.port(), "tenants": ports}));
    std::io::stdin().lines().for_each(|_| println!("{:?}", host.watches()));
    Ok(())
}

/// Each tenant's namespace has a server of its own, since a server wakes all its watches at each change.
fn host(namespaces: &[String], clock: Clock) -> Service {
    let rest = server("host", clock);
    let shard = |namespace: &String| {
        let shard = server(&format!("host-{namespace}"), clock);
        shard.admit(start_pod);
        for server in [&shard, &rest] {
            let namespace = json!({"metadata": {"name": namespace}});
            server.request(&Method::POST, "/api/v1/namespaces", namespace).expect("a new name");
        }
        (namespace.clone(), shard.service(&Rights::default()))
    };
    let shards: Arc<HashMap<_, _>> = Arc::new(namespaces.iter().map(shard).collect());
    let rest = rest.service(&Rights::default());
    Service::new(service_fn(move |request: Request<Bytes>| {
        let namespace = Call::of(request.method(), request.uri()).namespace;
        shards.get(&namespace).unwrap_or(&rest).clone().oneshot(request)
    }))
}

fn server(name: &str, clock: Clock) -> Server {
    let server = Server::new(name, clock);
    server.admit(give_address);
    server
}

fn address(network: u32) -> String {
    static GIVEN: AtomicU32 = AtomicU32::new(1);
    std::net::Ipv4Addr::from(network + GIVEN.fetch_add(1, Ordering::Relaxed) % 0xffff).to_string()
}

fn give_address(call: &Call, service: &mut Value, _: &Store) -> Result<(), Status> {
    if call.is("create services") && service["spec"]["clusterIP"].is_null() {
        let address = address(0x0a60_0000);
        json_patch::merge(service, &json!({"spec": {"clusterIP": address, "clusterIPs": [address]}}));
    }
    Ok(())
}

/// In the place of a scheduler and a kubelet: a pod is Ready as it is stored.
fn start_pod(call: &Call, pod: &mut Value, _: &Store) -> Result<(), Status> {
    if !call.is("create pods") {
        return Ok(());
    }
    let (at, address) = (pod["metadata"]["creationTimestamp"].clone(), address(0x0af4_0000));
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": at});
    let running = |container: &Value| {
        let (name, image, state) = (&container["name"], &container["image"], json!({"running": {"startedAt": at}}));
        json!({"name": name, "image": image, "ready": true, "started": true, "restartCount": 0, "state": state})
    };
    let containers: Value = pod["spec"]["containers"].as_array().into_iter().flatten().map(running).collect();
    let conditions = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready", "PodScheduled"];
    let conditions = conditions.map(condition);
    pod["spec"]["nodeName"] = "syncbench".into();
    pod["status"] = json!({
        "phase": "Running", "startTime": at, "podIP": address, "podIPs": [{"ip": address}], "hostIP": "127.0.0.1",
        "conditions": conditions, "containerStatuses": containers,
    });
    Ok(())
}
