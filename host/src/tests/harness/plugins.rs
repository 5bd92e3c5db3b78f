//! The least of an API server's defaults and allocation that a life cycle needs. What they really do, and how they
//! refuse, is tested on real servers.

use podferry_model::Json;
use podferry_testkit::{Call, Status, Store};
use serde_json::{Value, json};

pub const SERVICE_RANGE: &str = "10.96.0.0/16";

pub fn set_defaults(call: &Call, object: &mut Value, _: &Store) -> Result<(), Status> {
    let mut defaults = match call.resource.as_str() {
        _ if call.verb != "create" || !call.subresource.is_empty() => return Ok(()),
        "pods" => json!({
            "spec": {"serviceAccountName": "default", "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "enableServiceLinks": true},
            "status": {"phase": "Pending"},
        }),
        "persistentvolumeclaims" => json!({"status": {"phase": "Pending"}}),
        "services" => json!({"spec": {"type": "ClusterIP"}, "status": {"loadBalancer": {}}}),
        _ => return Ok(()),
    };
    json_patch::merge(&mut defaults, object);
    *object = defaults;
    Ok(())
}

pub fn mount_token(call: &Call, pod: &mut Value, _: &Store) -> Result<(), Status> {
    if call.is("create pods") && pod["spec"]["automountServiceAccountToken"] != false {
        let source = json!({"serviceAccountToken": {"path": "token", "expirationSeconds": 600}});
        let volume = json!({"name": "kube-api-access", "projected": {"sources": [source]}});
        pod["spec"]["volumes"] = pod["spec"]["volumes"].items().iter().cloned().chain([volume]).collect();
    }
    Ok(())
}

pub fn trust_callers(call: &Call, review: &mut Value, _: &Store) -> Result<(), Status> {
    if call.resource.ends_with("reviews") {
        review["status"] = json!({"authenticated": true, "user": {"username": "admin"}, "allowed": true});
    }
    Ok(())
}

/// Each cluster gives out the addresses and ports of its own `block`, and accepts any that are free.
pub fn allocate(block: u16) -> impl Fn(&Call, &mut Value, &Store) -> Result<(), Status> {
    move |call, service, store| {
        if call.resource != "services" || service["spec"]["type"] == "ExternalName" {
            return Ok(());
        }
        let (own, others): (Vec<_>, Vec<_>) = store.list("services").partition(|it| it.uid() == service.uid());
        let before = own.first().map_or(&Value::Null, |stored| &stored["spec"]);
        // An API server picks at random, so what a Service has just given up does not come back to it.
        let skipped = own.first().filter(|_| before["type"] == "ExternalName").and_then(|stored| stored.version());
        let addresses = (1..=u16::MAX).skip(skipped.unwrap_or(0) as usize % 200).map(|n| address(block, n));
        let spec = &mut service["spec"];
        if spec["clusterIP"] != "None" {
            let taken: Vec<_> = others.iter().map(|other| other["spec"]["clusterIP"].clone()).collect();
            choose(&mut spec["clusterIP"], "spec.clusterIPs", &taken, addresses)?;
        }
        (spec["clusterIPs"], spec["ipFamilies"]) = (json!([spec["clusterIP"]]), json!(["IPv4"]));

        let ports = others.iter().flat_map(|other| other["spec"]["ports"].items());
        let mut taken: Vec<_> = ports.map(|port| port["nodePort"].clone()).collect();
        let has_node_ports = matches!(spec["type"].text(), "NodePort" | "LoadBalancer");
        for port in spec.items_mut("/ports") {
            // As an API server takes them from a Service that turns into another type.
            if !has_node_ports {
                port.unset(&["nodePort"]);
                continue;
            }
            let name = port["name"].clone();
            // A port keeps its number by its name. The others are freed only after the write.
            let is_leaving = |number: &Value| {
                before["ports"].items().iter().any(|old| old["nodePort"] == *number && old["name"] != name)
            };
            let numbers = (30_000 + block * 100..).map(Value::from).filter(|number| !is_leaving(number));
            choose(&mut port["nodePort"], "spec.ports[0].nodePort", &taken, numbers)?;
            taken.push(port["nodePort"].clone());
        }
        Ok(())
    }
}

fn address(block: u16, number: u16) -> Value {
    format!("10.96.{}.{}", block * 10 + number / 250, number % 250).into()
}

fn choose(slot: &mut Value, field: &str, taken: &[Value], mut free: impl Iterator<Item = Value>) -> Result<(), Status> {
    if slot.is_null() {
        *slot = free.find(|candidate| !taken.contains(candidate)).unwrap();
    }
    if taken.contains(slot) { Err(Status::invalid(field, "is already allocated")) } else { Ok(()) }
}
