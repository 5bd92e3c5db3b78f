//! k3k's names and markers. Its controller, NetworkPolicy and DNS Service depend on them.

use jiff::Timestamp;
use podferry_model::{Json, Key, Kind, Names, Owner, Scheme, kind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const API_VERSION: &str = "k3k.io/v1beta1";
/// On a host pod: its tenant pod's node.
pub const AGENT: &str = "k3k.io/agentName";
const CLUSTER: &str = "k3k.io/clusterName";
const NAME: &str = "k3k.io/name";
const NAMESPACE: &str = "k3k.io/namespace";

#[derive(Debug)]
pub struct K3kScheme {
    pub cluster_name: String,
    pub cluster_uid: String,
}

/// The name of one of k3k's own objects for a cluster.
pub fn prefixed(cluster: &str, purpose: &str) -> String {
    shorten(format!("k3k-{cluster}-{purpose}"))
}

fn shorten(name: String) -> String {
    if name.len() <= 63 {
        return name;
    }
    let kept = if matches!(name.as_bytes()[56], b'a'..=b'z' | b'0'..=b'9') { 57 } else { 56 };
    format!("{}-{}", &name[..name.floor_char_boundary(kept)], &hex::encode(Sha256::digest(&name))[..62 - kept])
}

impl K3kScheme {
    fn host_name(&self, namespace: &str, name: &str) -> String {
        let parts: Vec<_> = [name, namespace, &self.cluster_name].into_iter().filter(|part| !part.is_empty()).collect();
        shorten(format!("{}-{}", parts.join("-"), hex::encode(parts.join("+"))))
    }

    /// The tenant object that a host object copies, if its name, label and annotations agree on one.
    pub fn source_of(&self, kind: &Kind, host: &Value) -> Option<Key> {
        let source = Key::new(kind, host.annotation(NAMESPACE).unwrap_or_default(), host.annotation(NAME)?);
        let agrees = host.label(CLUSTER) == Some(&self.cluster_name)
            && host.name() == self.host_name(&source.namespace, &source.name)
            && host.namespace().is_empty() == source.namespace.is_empty();
        agrees.then_some(source)
    }
}

impl Scheme for K3kScheme {
    fn copy_name(&self, _: &Names, key: &Key) -> String {
        self.host_name(&key.namespace, &key.name)
    }

    fn mark(&self, owner: &Owner, original: &Value, object: &mut Value) {
        object.set(&["metadata", "labels", CLUSTER], self.cluster_name.as_str());
        object.set(&["metadata", "annotations", NAME], owner.key.name.as_str());
        object.set(&["metadata", "annotations", NAMESPACE], owner.namespace().unwrap_or_default());
        let mut cluster =
            json!({"apiVersion": API_VERSION, "kind": "Cluster", "name": self.cluster_name, "uid": self.cluster_uid});
        if owner.key.kind == kind::POD && !owner.is_companion {
            cluster["controller"] = json!(true);
            object.set(&["metadata", "labels", AGENT], original["spec"]["nodeName"].text());
        }
        // An object without a namespace cannot be owned by one that has one.
        if !object.namespace().is_empty() {
            object.set(&["metadata", "ownerReferences"], [cluster]);
        }
    }

    /// k3k's own DNS Service and running pods select by them.
    fn keeps_labels(&self) -> bool {
        true
    }

    /// k3k records no UID, so only its age tells a copy from that of a forerunner.
    fn is_inherited(&self, original: &Value, host: &Value) -> bool {
        let created = |object: &Value| object["metadata"]["creationTimestamp"].text().parse::<Timestamp>().ok();
        let is_source = |kind: Kind| self.source_of(&kind, host) == Some(Key::of(&kind, original));
        Kind::of(host).is_ok_and(is_source) && created(host) >= created(original)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn scheme(cluster: &str) -> K3kScheme {
        K3kScheme { cluster_name: cluster.into(), cluster_uid: "c-uid".into() }
    }

    fn stamped(key: &Key, original: &Value) -> Value {
        let names = Names { scheme: Arc::new(scheme("c1")), ..Names::new("c1", "ns") };
        let (tenant, cluster, uid) = ("c1".into(), Some("id".into()), Some("u".into()));
        let owner = Owner { tenant, cluster, key: key.clone(), uid, is_companion: false };
        names.stamp(&owner, original, json!({"metadata": {"labels": {CLUSTER: "forged"}}}), &names.copy(key))
    }

    #[test]
    fn host_names_are_those_of_k3k() {
        for (cluster, namespace, name, wanted) in [
            ("c1", "default", "web", "web-default-c1-7765622b64656661756c742b6331"),
            ("c1", "", "high", "high-c1-686967682b6331"),
            (
                "mycluster",
                "default",
                "kube-root-ca.crt",
                "kube-root-ca.crt-default-mycluster-6b7562652d726f6f742d63-3d047",
            ),
            (
                "mycluster",
                "monitoring",
                "prometheus-node-exporter-textfile-x",
                "prometheus-node-exporter-textfile-x-monitoring-mycluster-e2cbab",
            ),
            (
                "k3kcluster",
                "kube-system",
                "coredns-5c6b6c5476-8jjth",
                "coredns-5c6b6c5476-8jjth-kube-system-k3kcluster-636f72656-c8abc",
            ),
        ] {
            assert_eq!(scheme(cluster).host_name(namespace, name), wanted);
        }
    }

    #[test]
    fn k3ks_own_names_are_shortened_from_64_bytes_on() {
        assert_eq!(prefixed(&"c".repeat(51), "kubelet"), format!("k3k-{}-kubelet", "c".repeat(51)));
        let long = prefixed(&"c".repeat(52), "kubelet");
        assert!(long.len() == 63 && !long.contains("kubelet"), "{long}");
    }

    #[test]
    fn the_cluster_controls_pods_and_owns_whatever_else_has_a_namespace() {
        let pod = stamped(&Key::new(&kind::POD, "shop", "web"), &json!({"spec": {"nodeName": "n1"}}));
        assert_eq!([pod.label(CLUSTER), pod.label(AGENT)], [Some("c1"), Some("n1")]);
        assert_eq!(pod["metadata"]["ownerReferences"][0]["controller"], true);

        let owners = &stamped(&Key::new(&kind::SERVICE, "shop", "web"), &json!({}))["metadata"]["ownerReferences"];
        assert_eq!((&owners[0]["uid"], &owners[0]["controller"]), (&json!("c-uid"), &Value::Null));
        let class = stamped(&Key::global(&kind::PRIORITY_CLASS, "high"), &json!({}));
        assert_eq!(class["metadata"]["ownerReferences"], Value::Null);
    }

    #[test]
    fn a_copy_is_inherited_if_its_marks_agree_and_it_is_not_older() {
        let at = |second: u8| format!("2026-01-01T00:00:0{second}Z");
        let original = json!({"metadata": {"namespace": "shop", "name": "web", "creationTimestamp": at(5)}});
        let inherits = |path: &[&str], value: &str| {
            let mut host = stamped(&Key::of(&kind::POD, &original), &original);
            host.set(&["metadata", "creationTimestamp"], at(5));
            host.set(&[&["metadata"], path].concat(), value);
            scheme("c1").is_inherited(&original, &host)
        };
        assert!(inherits(&["creationTimestamp"], &at(5)) && inherits(&["creationTimestamp"], &at(6)));
        assert!(!inherits(&["creationTimestamp"], &at(4)));
        assert!(!inherits(&["labels", CLUSTER], "c2"));
        assert!(!inherits(&["annotations", NAMESPACE], "other"));
        assert!(!inherits(&["name"], "web"));
    }
}
