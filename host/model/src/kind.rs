//! Kinds of objects, written as an API version and a kind: `v1/Pod`, `apps/v1/Deployment`.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Kind(Cow<'static, str>);

/// Where a kind is served.
#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

macro_rules! known_kinds {
    ($($constant:ident $text:literal $plural:literal $namespaced:literal)*) => {
        $(pub static $constant: Kind = Kind(Cow::Borrowed($text));)*
        static KNOWN: &[(&Kind, &str, bool)] = &[$((&$constant, $plural, $namespaced)),*];
    };
}

known_kinds! {
    POD "v1/Pod" "pods" true
    CONFIG_MAP "v1/ConfigMap" "configmaps" true
    SECRET "v1/Secret" "secrets" true
    SERVICE "v1/Service" "services" true
    SERVICE_ACCOUNT "v1/ServiceAccount" "serviceaccounts" true
    CLAIM "v1/PersistentVolumeClaim" "persistentvolumeclaims" true
    EVENT "v1/Event" "events" true
    NAMESPACE "v1/Namespace" "namespaces" false
    QUOTA "v1/ResourceQuota" "resourcequotas" true
    NODE "v1/Node" "nodes" false
    VOLUME "v1/PersistentVolume" "persistentvolumes" false
    LEASE "coordination.k8s.io/v1/Lease" "leases" true
    ENDPOINT_SLICE "discovery.k8s.io/v1/EndpointSlice" "endpointslices" true
    INGRESS "networking.k8s.io/v1/Ingress" "ingresses" true
    INGRESS_CLASS "networking.k8s.io/v1/IngressClass" "ingressclasses" false
    NETWORK_POLICY "networking.k8s.io/v1/NetworkPolicy" "networkpolicies" true
    DISRUPTION_BUDGET "policy/v1/PodDisruptionBudget" "poddisruptionbudgets" true
    PRIORITY_CLASS "scheduling.k8s.io/v1/PriorityClass" "priorityclasses" false
    RUNTIME_CLASS "node.k8s.io/v1/RuntimeClass" "runtimeclasses" false
    STORAGE_CLASS "storage.k8s.io/v1/StorageClass" "storageclasses" false
    API_SERVICE "apiregistration.k8s.io/v1/APIService" "apiservices" false
    CLUSTER_ROLE "rbac.authorization.k8s.io/v1/ClusterRole" "clusterroles" false
    SIGNING_REQUEST "certificates.k8s.io/v1/CertificateSigningRequest" "certificatesigningrequests" false
    DEFINITION "apiextensions.k8s.io/v1/CustomResourceDefinition" "customresourcedefinitions" false
    WEBHOOKS "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration" "mutatingwebhookconfigurations" false
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a kind; write an API version and a kind, as in v1/Pod or apps/v1/Deployment")]
pub struct InvalidKind(String);

impl Kind {
    pub fn parse(text: &str) -> Result<Self, InvalidKind> {
        if let Some((known, ..)) = KNOWN.iter().find(|(known, ..)| known.0 == text) {
            return Ok((*known).clone());
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
        };
        let parts: Vec<&str> = text.split('/').collect();
        let valid = matches!(parts.len(), 2 | 3)
            && parts.iter().all(|part| is_word(part))
            && parts
                .last()
                .is_some_and(|name| name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains('.'))
            && !KNOWN.iter().any(|(known, ..)| known.0.eq_ignore_ascii_case(text));
        if valid { Ok(Self(text.to_owned().into())) } else { Err(InvalidKind(text.to_owned())) }
    }

    pub fn of(object: &Value) -> Result<Self, InvalidKind> {
        Self::parse(&format!("{}/{}", object["apiVersion"].text(), object["kind"].text()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn api_version(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(api_version, _)| api_version)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    /// The kind without its API version.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// None for a kind that only the API server's discovery knows.
    pub fn known_resource(&self) -> Option<Resource> {
        let &(_, plural, namespaced) = KNOWN.iter().find(|(known, ..)| *known == self)?;
        Some(Resource { plural: plural.into(), namespaced })
    }
}

impl TryFrom<String> for Kind {
    type Error = InvalidKind;

    fn try_from(text: String) -> Result<Self, InvalidKind> {
        Self::parse(&text)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_splits_into_group_version_and_name() {
        let kind = Kind::parse("cert-manager.io/v1/Certificate").unwrap();
        assert_eq!((kind.group(), kind.version(), kind.name()), ("cert-manager.io", "v1", "Certificate"));
        assert_eq!((POD.group(), POD.api_version(), POD.name()), ("", "v1", "Pod"));
    }

    #[test]
    fn text_that_could_leave_its_url_path_is_no_kind() {
        for text in ["Pod", "v1/pod", "../v1/Pod", "v1/Pod?watch", "a/b/c/D", "/Pod", ""] {
            assert!(Kind::parse(text).is_err(), "{text}");
        }
    }
}
