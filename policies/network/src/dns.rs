//! Spells out the resolver configuration that the tenant's own kubelet would have written.

use podferry_sdk::facts::Dns;
use podferry_sdk::{Json, Outcome, Request, Stop, Value, json};

// Beyond these, a kubelet drops entries and an API server refuses the pod.
const MAX_SERVERS: usize = 3;
const MAX_SEARCHES: usize = 32;
const MAX_SEARCH_LINE: usize = 2048;

pub fn translate(request: &Request, pod: &mut Value) -> Outcome {
    let uses_cluster_dns = match pod.text("spec.dnsPolicy").unwrap_or("ClusterFirst") {
        "ClusterFirst" => pod.at("spec.hostNetwork") != true,
        policy => policy == "ClusterFirstWithHostNet",
    };
    if !uses_cluster_dns {
        return Ok(());
    }
    match request.facts().dns() {
        Dns::Ready(address) => {
            let mut config = pod.remove("spec.dnsConfig").unwrap_or_default();
            merge(&mut config, address, request.namespace(), request.facts().dns_domain());
            pod.set("spec.dnsConfig", config);
            pod.set("spec.dnsPolicy", "None");
        }
        Dns::Absent => {
            request
                .warn("the cluster has no DNS Service, so this pod uses the node's resolver and cannot find Services");
            pod.set("spec.dnsPolicy", "Default");
        }
        _ => return Err(Stop::wait("the cluster's DNS Service has no address on the host yet")),
    }
    Ok(())
}

/// Puts the cluster's settings beneath the pod's own.
fn merge(config: &mut Value, address: &str, namespace: &str, domain: &str) {
    config.prepend("nameservers", [address.into()]);
    keep_first_distinct(config, "nameservers", MAX_SERVERS);

    let searches = [format!("{namespace}.svc.{domain}"), format!("svc.{domain}"), domain.into()];
    config.prepend("searches", searches.map(Value::from));
    keep_first_distinct(config, "searches", MAX_SEARCHES);
    let mut length = 0;
    config.retain("searches", |search| {
        length += search.as_str().map_or(0, str::len) + " ".len();
        length <= MAX_SEARCH_LINE + " ".len()
    });

    if !config.items("options").iter().any(|option| option["name"] == "ndots") {
        config.prepend("options", [json!({"name": "ndots", "value": "5"})]);
    }
}

fn keep_first_distinct(config: &mut Value, list: &str, most: usize) {
    let mut kept = Vec::new();
    for item in config.remove_items(list) {
        if kept.len() < most && !kept.contains(&item) {
            kept.push(item);
        }
    }
    config.set(list, kept);
}

#[cfg(test)]
mod tests {
    use podferry_sdk::testing::{FakeHost, pod};

    use super::*;
    use crate::Network;

    fn config(own: Value) -> Value {
        FakeHost::new().to_host::<Network>(pod(json!({"dnsConfig": own}))).passed().at("spec.dnsConfig").clone()
    }

    #[test]
    fn cluster_first_means_the_tenants_dns() {
        let expected = json!({
            "nameservers": ["10.96.0.10"],
            "searches": ["shop.svc.cluster.local", "svc.cluster.local", "cluster.local"],
            "options": [{"name": "ndots", "value": "5"}],
        });
        for spec in [json!({}), json!({"dnsPolicy": "ClusterFirstWithHostNet", "hostNetwork": true})] {
            let copy = FakeHost::new().to_host::<Network>(pod(spec)).passed();
            assert_eq!((copy.text("spec.dnsPolicy"), copy.at("spec.dnsConfig")), (Some("None"), &expected));
        }
    }

    #[test]
    fn the_pods_own_config_merges_on_top() {
        let options = json!([{"name": "edns0"}, {"name": "ndots", "value": "2"}]);
        let merged = config(json!({
            "nameservers": ["192.0.2.1", "192.0.2.2", "192.0.2.3"],
            "searches": ["cluster.local", "corp.example"],
            "options": options,
        }));
        assert_eq!(merged.texts("nameservers"), ["10.96.0.10", "192.0.2.1", "192.0.2.2"]);
        assert_eq!(merged.texts("searches")[2..], ["cluster.local", "corp.example"]);
        assert_eq!(merged["options"], options);
    }

    #[test]
    fn searches_are_cut_to_what_the_host_accepts() {
        let searches = |width: usize| Vec::from_iter((0..32).map(|n| format!("{n:0width$}")));
        assert_eq!(config(json!({"searches": searches(2)})).items("searches").len(), MAX_SEARCHES);
        assert_eq!(config(json!({"searches": searches(200)})).items("searches").len(), 3 + 9);
    }

    #[test]
    fn other_policies_pass_through_and_never_wait() {
        let host = FakeHost::new().fact("dns.state", "pending");
        for (policy, host_network) in [("Default", false), ("None", false), ("ClusterFirst", true)] {
            let copy = host.to_host::<Network>(pod(json!({"dnsPolicy": policy, "hostNetwork": host_network}))).passed();
            assert_eq!((copy.text("spec.dnsPolicy"), copy.at("spec.dnsConfig")), (Some(policy), &Value::Null));
        }
    }

    #[test]
    fn a_pod_waits_for_a_dns_service_that_is_on_its_way() {
        let run = FakeHost::new().fact("dns.state", "pending").to_host::<Network>(pod(json!({})));
        assert!(matches!(run.outcome, Err(Stop::Wait(_))));
    }

    #[test]
    fn without_a_dns_service_a_pod_gets_the_nodes_resolver_and_one_warning() {
        let run = FakeHost::new().fact("dns.state", "absent").to_host::<Network>(pod(json!({})));
        assert_eq!((run.draft.text("spec.dnsPolicy"), run.warnings.len()), (Some("Default"), 1));
    }
}
