//! The variables that a kubelet gives for one Service.

use podferry_sdk::Value;
use serde::Deserialize;

/// Only the fields that links are made of. Parsing thousands of whole Services would use up a call's fuel.
#[derive(Deserialize)]
pub struct Service {
    pub metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
struct Port {
    name: Option<String>,
    #[serde(default)]
    port: Value,
    protocol: Option<String>,
}

impl Service {
    pub fn links(&self) -> Vec<(String, String)> {
        let Some(ip) = set(&self.spec.cluster_ip).filter(|ip| *ip != "None") else { return Vec::new() };
        let host = if ip.contains(':') { format!("[{ip}]") } else { ip.into() };
        let prefix = variable(&self.metadata.name);
        let mut links = Vec::new();
        let mut link =
            |middle: &str, end: &str, value: &str| links.push(([&prefix, middle, end].concat(), value.into()));

        link("_SERVICE_HOST", "", ip);
        for (index, port) in self.spec.ports.iter().flatten().enumerate() {
            let number = port.port.to_string();
            let protocol = set(&port.protocol).unwrap_or("TCP").to_ascii_lowercase();
            let url = [&protocol, "://", &host, ":", &number].concat();
            if index == 0 {
                link("_SERVICE_PORT", "", &number);
                link("_PORT", "", &url);
            }
            if let Some(name) = set(&port.name) {
                link("_SERVICE_PORT_", &variable(name), &number);
            }
            let of_port = ["_PORT_", &number, "_", &variable(&protocol)].concat();
            for (end, value) in [("", url.as_str()), ("_PROTO", &protocol), ("_PORT", &number), ("_ADDR", ip)] {
                link(&of_port, end, value);
            }
        }
        links
    }
}

fn set(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn variable(name: &str) -> String {
    name.to_ascii_uppercase().replace('-', "_")
}
