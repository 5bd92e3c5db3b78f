//! podferry's config for a k3k cluster: the admin's own, with what the `Cluster` resource decides on top.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use podferry_model::Json;
use podferry_pipeline::config::{PolicyEntry, without_nulls};
use serde_json::{Value, json};

/// The kinds under a Cluster's `sync` that stay watched when they are off, so that deletions still reach
/// the host. With each, whether it is on by default.
const ALWAYS_WATCHED: [(&str, bool); 5] = [
    ("configMaps", true),
    ("secrets", true),
    ("services", true),
    ("persistentVolumeClaims", true),
    ("ingresses", false),
];
const NOTHING: &str = "off,!off";
/// The keys that are k3k's to decide, beside those of `ALWAYS_WATCHED`.
const NOT_THE_ADMINS: [&[&str]; 9] = [
    &["tenants"],
    &["fleet"],
    &["nodes", "mode"],
    &["nodes", "name"],
    &["kubelet", "certificate"],
    &["kubelet", "clientCaFile"],
    &["kubelet", "metricsApi"],
    &["sync", "priorityClasses"],
    &["sync", "storageClasses"],
];

/// What the host says about the cluster.
#[derive(Clone, PartialEq)]
pub struct ClusterState {
    pub node_selector: Value,
    pub priority_class: Option<String>,
    pub sync: Value,
    pub server_ip: IpAddr,
    pub dns_ip: IpAddr,
    pub may_open_gates: bool,
}

impl ClusterState {
    /// What a VirtualClusterPolicy has put in the status wins over the spec.
    pub fn new(cluster: &Value, server_ip: IpAddr, dns_ip: IpAddr, may_open_gates: bool) -> Self {
        let of = |key: &str| {
            let enforced = &cluster["status"]["policy"][key];
            if enforced.is_null() || *enforced == json!({}) { &cluster["spec"][key] } else { enforced }.clone()
        };
        let priority_class = of("priorityClass").as_str().filter(|name| !name.is_empty()).map(str::to_owned);
        Self { node_selector: of("nodeSelector"), priority_class, sync: of("sync"), server_ip, dns_ip, may_open_gates }
    }
}

pub fn check_own(own: &Value) -> Result<()> {
    let synced = ALWAYS_WATCHED.map(|(kind, _)| ["sync", kind]);
    for path in NOT_THE_ADMINS.into_iter().chain(synced.iter().map(|path| &path[..])) {
        let is_set = !path.iter().fold(own, |value, step| &value[step]).is_null();
        ensure!(!is_set, "{}: k3k decides this; remove the key", path.join("."));
    }
    Ok(())
}

pub fn document(own: &Value, state: &ClusterState) -> Value {
    let mut document = json!({
        "apiServer": {"host": state.server_ip},
        "dns": {"address": state.dns_ip},
        // The Cluster has opened the host's controllers already, and closing them would end its Ingresses.
        "guard": {"allow": {"ingressClasses": ["*"]}, "ingressDomains": ["*"]},
        "sync": {"ingressClasses": {"enabled": false}},
    });
    json_patch::merge(&mut document, &without_nulls(own));
    let is_on = |kind: &str, default: bool| state.sync[kind]["enabled"].as_bool().unwrap_or(default);
    let mut decided = json!({
        // The tenant's scheduler places pods.
        "nodes": {"mode": "mirror", "selector": selector(&state.node_selector, own["nodes"]["selector"].as_str())},
        "sync": {
            "priorityClasses": {
                "enabled": is_on("priorityClasses", false),
                "selector": selector(&state.sync["priorityClasses"]["selector"], None),
            },
            // k3k's controller shows these.
            "storageClasses": {"enabled": false},
            // The leader cannot know what the pods of other processes are about to need.
            "configMaps": {"all": true},
            "secrets": {"all": true},
        },
    });
    for (kind, default) in ALWAYS_WATCHED {
        let chosen =
            if is_on(kind, default) { selector(&state.sync[kind]["selector"], None) } else { Some(NOTHING.into()) };
        decided.set(&["sync", kind, "selector"], chosen);
    }
    let chain = own["policies"].as_array().cloned().unwrap_or_else(|| vec![json!({"use": PolicyEntry::DEFAULTS})]);
    decided["policies"] = chain.into_iter().chain([last_policy(state)]).collect();
    json_patch::merge(&mut document, &decided);
    document
}

fn last_policy(state: &ClusterState) -> Value {
    let keeps_tls_names = state.sync["ingresses"]["disableTLSSecretTranslation"] == true;
    json!({
        "use": "builtin:k3k",
        "settings": {
            "nodeSelector": Value::Object(state.node_selector.as_object().cloned().unwrap_or_default()),
            "priorityClass": state.priority_class,
            "keepTlsSecretNames": keeps_tls_names,
            "dropReadinessGates": !state.may_open_gates,
        },
        "allow": {
            "priorityClasses": Vec::from_iter(&state.priority_class),
            "secrets": Vec::from_iter(keeps_tls_names.then_some("*")),
        },
    })
}

fn selector(labels: &Value, more: Option<&str>) -> Option<String> {
    let terms = labels.fields().map(|(key, value)| format!("{key}={}", value.text()));
    Some(terms.chain(more.map(str::to_owned)).collect::<Vec<_>>().join(",")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use podferry_model::kind;
    use podferry_pipeline::config::{Settings, typed};

    use super::*;

    fn settings(own: Value, cluster: Value) -> Settings {
        let state = ClusterState::new(&cluster, [10, 0, 0, 1].into(), [10, 0, 0, 2].into(), false);
        typed(document(&own, &state), "").unwrap()
    }

    #[test]
    fn by_default_ingresses_and_classes_are_off_and_the_rest_is_on() {
        let Settings { sync, api_server, dns, .. } = settings(json!({"dns": null}), json!({}));
        let object = json!({"metadata": {"labels": {"off": ""}}});
        for kind in [&kind::CONFIG_MAP, &kind::SECRET, &kind::SERVICE, &kind::CLAIM] {
            assert!(sync.selects(kind, &object) && !sync.is_on_demand(kind), "{kind}");
        }
        assert!(!sync.selects(&kind::INGRESS, &object) && !sync.selects(&kind::INGRESS, &json!({})));
        assert!(!sync.is_enabled(&kind::PRIORITY_CLASS) && !sync.is_enabled(&kind::STORAGE_CLASS));
        assert_eq!((api_server.host.as_deref(), dns.address), (Some("10.0.0.1"), Some([10, 0, 0, 2].into())));
    }

    #[test]
    fn a_selector_narrows_a_kind_and_off_spares_the_root_certificate() {
        let sync = json!({"secrets": {"enabled": true, "selector": {"a": "1"}}, "configMaps": {"enabled": false}});
        let sync = settings(json!({}), json!({"spec": {"sync": sync}})).sync;
        let object = |name: &str, a: &str| json!({"metadata": {"name": name, "labels": {"a": a}}});
        assert!(sync.selects(&kind::SECRET, &object("s", "1")) && !sync.selects(&kind::SECRET, &object("s", "2")));
        assert!(!sync.selects(&kind::CONFIG_MAP, &object("c", "1")));
        assert!(sync.selects(&kind::CONFIG_MAP, &object("kube-root-ca.crt", "1")));
    }

    #[test]
    fn what_a_policy_sets_wins_over_the_spec() {
        let spec =
            json!({"nodeSelector": {"pool": "a"}, "priorityClass": "low", "sync": {"ingresses": {"enabled": true}}});
        let state = |policy: Value| {
            let any = IpAddr::from([10, 0, 0, 1]);
            let state = ClusterState::new(&json!({"spec": spec, "status": {"policy": policy}}), any, any, true);
            json!([state.node_selector["pool"], state.priority_class, state.sync["ingresses"]["enabled"]])
        };
        assert_eq!(state(json!({"name": "p", "nodeSelector": {}})), json!(["a", "low", true]));
        let policy =
            json!({"nodeSelector": {"pool": "b"}, "priorityClass": "", "sync": {"ingresses": {"enabled": false}}});
        assert_eq!(state(policy), json!(["b", null, false]));
    }

    #[test]
    fn the_admins_selector_and_chain_are_kept_beside_k3ks() {
        let own = json!({"nodes": {"selector": "zone=x"}, "policies": [{"use": "builtin:metadata"}]});
        let Settings { nodes, policies, .. } = settings(own, json!({"spec": {"nodeSelector": {"pool": "a"}}}));
        assert!(nodes.selector.matches(&json!({"zone": "x", "pool": "a"})));
        assert!(!nodes.selector.matches(&json!({"zone": "x"})) && !nodes.selector.matches(&json!({"pool": "a"})));
        assert_eq!(policies.iter().map(|entry| &entry.source).collect::<Vec<_>>(), ["builtin:metadata", "builtin:k3k"]);
    }

    #[test]
    fn every_ingress_class_is_open_unless_the_admin_lists_some() {
        let classes = |own| settings(own, json!({})).guard.allow.ingress_classes;
        assert_eq!(classes(json!({"guard": {"podSecurity": "restricted"}})), ["*"]);
        assert_eq!(classes(json!({"guard": {"allow": {"ingressClasses": ["nginx"]}}})), ["nginx"]);
    }

    #[test]
    fn a_key_that_k3k_decides_is_refused_by_name() {
        let error = check_own(&json!({"sync": {"services": {"enabled": false}}})).unwrap_err();
        assert!(error.to_string().starts_with("sync.services: k3k decides"), "{error}");
        assert!(check_own(&json!({"sync": {"events": {"enabled": false}}})).is_ok());
    }
}
