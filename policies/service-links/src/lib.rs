//! Gives pods the environment variables of the Services in their tenant namespace.
//!
//! Each namespace has one ConfigMap of them, which comes first in `envFrom`. So they lose to the pod's own variables,
//! as real links do, and a new Service rewrites one object rather than every pod.

mod service;

use podferry_sdk::{
    Json, Manifest, NoSettings, Outcome, Policy, Reference, Request, Side, Stop, Value, json, kind, manifest, pod,
};

use self::service::Service;

const COMPANION: &str = "service-links";
/// Of names and values together. The host refuses a ConfigMap that is much larger, and no pod could start without it.
const MAX_BYTES: usize = 1 << 20;

struct ServiceLinks;
podferry_sdk::export!(ServiceLinks);

impl Policy for ServiceLinks {
    type Settings = NoSettings;
    const IGNORES: &[&str] = &["metadata", "spec.volumes"];

    fn manifest() -> Manifest {
        manifest!("service-links")
            .to_host([kind::POD, kind::NAMESPACE])
            .reads(Side::Tenant, [kind::SERVICE])
            .emits([kind::CONFIG_MAP])
    }

    fn to_host(request: &Request, draft: &mut Value) -> Outcome {
        if request.kind() == kind::NAMESPACE {
            emit_links(request);
            return Err(Stop::skip("a namespace has no copy on the host"));
        }
        use_links(request, draft);
        Ok(())
    }
}

fn use_links(request: &Request, draft: &mut Value) {
    let is_wanted = draft.at("spec.enableServiceLinks") != false;
    // The host's links would name the copies of all the tenant's namespaces, and other tenants' too.
    draft.set("spec.enableServiceLinks", false);
    if is_wanted && request.facts().is_synced(kind::SERVICE) {
        let namespace = Reference::new(kind::NAMESPACE, request.namespace());
        let source = json!({"configMapRef": {"name": request.companion_name(namespace, kind::CONFIG_MAP, COMPANION)}});
        pod::containers_mut(draft).for_each(|container| container.prepend("envFrom", [source.clone()]));
    }
}

fn emit_links(request: &Request) {
    let namespace = request.name();
    let mut links = Vec::new();
    let mut bytes = 0;
    for service in request.list_as::<Service>(Side::Tenant, kind::SERVICE, Some(namespace)).flatten() {
        let name = &service.metadata.name;
        // Every pod gets the API server's variables, with links or without, so they are not this policy's to give.
        if (namespace, name.as_str()) == ("default", "kubernetes") {
            continue;
        }
        let own = service.links();
        bytes += own.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        if bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            request.warn(&format!("the links exceed {limit} MiB, so pods get none for the Services from {name} on"));
            break;
        }
        links.extend(own);
    }
    let mut config_map = json!({});
    config_map.set("data", links.into_iter().collect::<Value>());
    request.emit(kind::CONFIG_MAP, COMPANION, &config_map);
}

#[cfg(test)]
mod tests {
    use podferry_sdk::testing::{FakeHost, namespace, object, pod};

    use super::*;

    fn service(namespace: &str, name: &str, ip: &str) -> Value {
        let ports = json!([{"name": "sql-main", "port": 5432}, {"port": 53, "protocol": "UDP"}]);
        let metadata = json!({"namespace": namespace, "name": name});
        object(kind::SERVICE, json!({"metadata": metadata, "spec": {"clusterIP": ip, "ports": ports}}))
    }

    fn links(name: &str, services: impl IntoIterator<Item = Value>) -> Value {
        let host = services.into_iter().fold(FakeHost::new(), |host, service| host.object(Side::Tenant, service));
        let run = host.to_host::<ServiceLinks>(namespace(name, json!({})));
        assert!(matches!(run.outcome, Err(Stop::Skip(_))));
        run.emitted[0].1["data"].clone()
    }

    #[test]
    fn a_service_gets_the_variables_that_a_kubelet_would_give() {
        let expected = json!({
            "MY_DB_SERVICE_HOST": "10.0.0.5",
            "MY_DB_SERVICE_PORT": "5432",
            "MY_DB_SERVICE_PORT_SQL_MAIN": "5432",
            "MY_DB_PORT": "tcp://10.0.0.5:5432",
            "MY_DB_PORT_5432_TCP": "tcp://10.0.0.5:5432",
            "MY_DB_PORT_5432_TCP_PROTO": "tcp",
            "MY_DB_PORT_5432_TCP_PORT": "5432",
            "MY_DB_PORT_5432_TCP_ADDR": "10.0.0.5",
            "MY_DB_PORT_53_UDP": "udp://10.0.0.5:53",
            "MY_DB_PORT_53_UDP_PROTO": "udp",
            "MY_DB_PORT_53_UDP_PORT": "53",
            "MY_DB_PORT_53_UDP_ADDR": "10.0.0.5",
        });
        assert_eq!(links("shop", [service("shop", "my-db", "10.0.0.5")]), expected);
    }

    #[test]
    fn ipv6_is_bracketed_only_in_urls() {
        let links = links("shop", [service("shop", "db", "fd00::5")]);
        assert_eq!([&links["DB_PORT"], &links["DB_SERVICE_HOST"]], ["tcp://[fd00::5]:5432", "fd00::5"]);
    }

    #[test]
    fn headless_services_other_namespaces_and_the_api_server_get_none() {
        let services =
            [("default", "peers", "None"), ("shop", "db", "10.0.0.5"), ("default", "kubernetes", "10.0.0.1")];
        assert_eq!(links("default", services.map(|(namespace, name, ip)| service(namespace, name, ip))), json!({}));
    }

    #[test]
    fn links_come_before_the_pods_own_sources() {
        let own = json!({"secretRef": {"name": "own"}});
        let spec = json!({"containers": [{"envFrom": [own]}], "initContainers": [{}]});
        let copy = FakeHost::new().to_host::<ServiceLinks>(pod(spec)).passed();
        let links = json!({"configMapRef": {"name": "shop-service-links-companion"}});
        let expected = json!({
            "enableServiceLinks": false,
            "containers": [{"envFrom": [links, own]}],
            "initContainers": [{"envFrom": [links]}],
        });
        assert_eq!(copy["spec"], expected);
    }

    #[test]
    fn a_pod_has_no_links_at_all_if_it_declines_or_services_are_not_synced() {
        let bare = json!({"enableServiceLinks": false, "containers": [{}]});
        assert!(!FakeHost::new().to_host::<ServiceLinks>(pod(bare.clone())).changed);
        let host = FakeHost::new().fact("synced", [kind::POD]);
        assert_eq!(host.to_host::<ServiceLinks>(pod(json!({"containers": [{}]}))).passed()["spec"], bare);
    }
}
