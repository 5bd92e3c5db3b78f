//! The labels and annotations by which podferry knows its host objects. They are all that it remembers.

pub use podferry_sdk::marker::{IMPORTED_FOR, NAMESPACE, TENANT, is_reserved};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TokenSpec;
use crate::{Created, HostKey, Json, Key, Kind, Uid, kind};

pub const NAME: &str = "podferry.io/name";
pub const UID: &str = "podferry.io/uid";
pub const CLUSTER: &str = "podferry.io/cluster";
/// On a companion: the kind of the tenant object that the other markers name.
pub const OWNER_KIND: &str = "podferry.io/owner-kind";
pub const APPLIED: &str = "podferry.io/applied";
/// On a Service that was made ahead of the tenant's: when to give up waiting for that.
pub const RESERVED_UNTIL: &str = "podferry.io/reserved-until";
/// The host object's own kind and name, which one that merely inherits its markers does not have.
pub const PLACE: &str = "podferry.io/place";
/// On a claim: the volume, made in the tenant, whose source it is bound to.
pub const SOURCE: &str = "podferry.io/source";

/// On a copy or a companion for which a policy has read a Secret, so that previews hide its values.
pub const FROM_SECRET: &str = "podferry.io/from-secret";

/// On the copy of a Service or an Ingress that the host has served, though a controller in the tenant lays claim to it.
pub const SERVED: &str = "podferry.io/served";

/// On the tenant's `kube-system`, with the value `off`: podferry is not to register `metrics.k8s.io`.
pub const METRICS_API: &str = "podferry.io/metrics-api";

/// On the chart's own objects: the name of the release, and the part of it.
pub const RELEASE: &str = "podferry.io/release";
pub const COMPONENT: &str = "podferry.io/component";
pub const CONTROL_PLANE: &str = "control-plane";

/// On a host pod that is removed so that its tenant can sleep. Its tenant pod runs again on waking.
pub const PUT_TO_SLEEP: &str = "podferry.io/put-to-sleep";
/// On a finished host pod of a tenant that can sleep, once the tenant knows of its end. Sleep removes no other.
pub const END_SEEN: &str = "podferry.io/end-seen";
/// On the control plane's StatefulSet, unless the tenant is awake.
pub const SLEEP: &str = "podferry.io/sleep";
/// On the same: a pod that started before this time and has no host pod is run again, and is not lost.
pub const RESUME_BEFORE: &str = "podferry.io/resume-before";

/// Whether a tenant object shows a host object.
pub fn is_imported(object: &Value) -> bool {
    object.annotation(IMPORTED_FOR).is_some()
}

/// Whether a tenant object shows a host object, and gets no copy. A ConfigMap or a Secret does, for pods to mount.
pub fn is_only_shown(kind: &Kind, object: &Value) -> bool {
    ![&kind::CONFIG_MAP, &kind::SECRET, &kind::POD, &kind::CLAIM].contains(&kind) && is_imported(object)
}

/// The tenant object that a host object exists for.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub tenant: String,
    /// The UID of the tenant's `kube-system`, which tells a rebuilt tenant from the one before it.
    pub cluster: Option<Uid>,
    pub key: Key,
    /// None on a Service that was made ahead of the tenant's, and on a claim that is kept for an unknown volume.
    pub uid: Option<Uid>,
    /// A companion serves the tenant object; anything else is its copy.
    pub is_companion: bool,
}

impl Owner {
    /// Without [`PLACE`], an object is the owner's only if its name fits too: see [`Names::owns`](super::Names::owns).
    pub fn read(kind: &Kind, object: &Value) -> Option<Self> {
        let is_inherited = match object.annotation(PLACE) {
            Some(marked) => marked != place_marker(kind, object.name()),
            // Host names are the same for all kinds, and operators name what they make after its owner.
            None => object["metadata"]["ownerReferences"].find("name", object.name()).is_some(),
        };
        if is_inherited {
            return None;
        }
        let owner_kind = object.annotation(OWNER_KIND).map(Kind::parse).transpose().ok()?;
        let is_companion = owner_kind.is_some();
        let kind = owner_kind.as_ref().unwrap_or(kind);
        let namespace = object.label(NAMESPACE).filter(|_| *kind != kind::NAMESPACE).unwrap_or_default();
        Some(Self {
            tenant: object.label(TENANT)?.to_owned(),
            cluster: object.annotation(CLUSTER).and_then(Uid::read),
            key: Key::new(kind, namespace, object.annotation(NAME)?),
            uid: object.annotation(UID).and_then(Uid::read),
            is_companion,
        })
    }

    pub fn has_uid(&self, uid: &Uid) -> bool {
        self.uid.as_ref() == Some(uid)
    }

    /// Whether the markers have the UID of this tenant object.
    pub fn is(&self, object: &Value) -> bool {
        Uid::text_or_empty(self.uid.as_ref()) == object.uid()
    }

    /// The tenant namespace that the host object belongs to, if any.
    pub fn namespace(&self) -> Option<&str> {
        let namespace = if self.key.kind == kind::NAMESPACE { &self.key.name } else { &self.key.namespace };
        (!namespace.is_empty()).then_some(namespace)
    }

    /// Makes a draft into the host object at `place`, with no metadata but labels, annotations and markers.
    pub fn stamp(&self, mut draft: Value, place: &HostKey) -> Value {
        let mut metadata = draft.unset(&["metadata"]).unwrap_or_default();
        for map in ["labels", "annotations"] {
            draft.set(&["metadata", map], metadata.unset(&[map]).unwrap_or_else(|| json!({})));
        }
        draft.unset(&["status"]);
        place.as_key().write_to(&mut draft);

        let own_place = place_marker(place.kind(), place.name());
        let markers = [
            ("annotations", PLACE, Some(own_place.as_str())),
            ("labels", TENANT, Some(self.tenant.as_str())),
            ("labels", NAMESPACE, self.namespace()),
            ("annotations", NAME, Some(&self.key.name)),
            ("annotations", UID, Some(Uid::text_or_empty(self.uid.as_ref()))),
            ("annotations", CLUSTER, Some(Uid::text_or_empty(self.cluster.as_ref()))),
            ("annotations", OWNER_KIND, self.is_companion.then(|| self.key.kind.as_str())),
        ];
        for (map, marker, value) in markers {
            if let Some(value) = value {
                draft.set(&["metadata", map, marker], value);
            }
        }
        draft
    }
}

/// As kubectl takes it, such as `Secret/name` or `Widget.example.com/name`. It stays the same from version to version.
fn place_marker(kind: &Kind, name: &str) -> String {
    let dot = if kind.group().is_empty() { "" } else { "." };
    format!("{}{dot}{}/{name}", kind.name(), kind.group())
}

/// What podferry last sent for a host object. Fields may be added, but never change their meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    pub v: u32,
    /// The fields sent, with a fingerprint in place of each value.
    pub sent: Value,
    /// Host objects that this one names where the guard cannot see it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<(Kind, String)>,
    /// For a pod: the digest of the chain that translated it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub chain: String,
    /// For a pod: the digest of what its tenant had asked for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<TokenSpec>,
    /// For a pod: recent pairs of a tenant generation and the host generation that carries it out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub generations: Vec<(i64, i64)>,
    /// For a pod: the labels and resources of the tenant's Nodes that it asks for, and its copy does not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<String>,
    /// For a pod, unless it was adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Created>,
}

impl Default for Applied {
    fn default() -> Self {
        Self {
            v: 1,
            sent: Value::Null,
            needs: vec![],
            chain: String::new(),
            source: String::new(),
            tokens: vec![],
            generations: vec![],
            settled: vec![],
            created: None,
        }
    }
}

impl Applied {
    /// A missing or damaged marker reads as "nothing was sent".
    pub fn read(object: &Value) -> Self {
        object.annotation(APPLIED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn write_to(&self, object: &mut Value) {
        object.set(&["metadata", "annotations", APPLIED], json!(self).to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_name_the_owner_again() {
        let owners = [(Key::new(&kind::SECRET, "shop", "db"), false), (Key::global(&kind::NAMESPACE, "shop"), true)];
        for (key, is_companion) in owners {
            let owner =
                Owner { tenant: "blue".into(), cluster: Some("c".into()), key, uid: Some("u".into()), is_companion };
            let stamped = owner.stamp(json!({"metadata": {"uid": "x"}}), &HostKey::new(&kind::SECRET, "host", "copy"));
            assert_eq!(Owner::read(&kind::SECRET, &stamped), Some(owner));
            assert_eq!((stamped.label(NAMESPACE), stamped.uid()), (Some("shop"), ""));
        }
    }

    #[test]
    fn an_absent_uid_is_written_as_empty_text_and_read_as_none() {
        let key = Key::new(&kind::SECRET, "shop", "db");
        let owner = Owner { tenant: "blue".into(), cluster: None, key, uid: None, is_companion: false };
        let mut stamped = owner.stamp(json!({}), &HostKey::new(&kind::SECRET, "host", "copy"));
        for marker in [UID, CLUSTER] {
            assert_eq!(Owner::read(&kind::SECRET, &stamped).as_ref(), Some(&owner));
            assert_eq!(stamped.unset(&["metadata", "annotations", marker]), Some(json!("")));
        }
        assert_eq!(Owner::read(&kind::SECRET, &stamped), Some(owner));
    }

    #[test]
    fn the_first_version_of_the_applied_marker_stays_readable() {
        let text = r#"{"v":1,"sent":{"a":"b"},"needs":[["v1/Secret","s"]],"chain":"c","source":"d",
            "tokens":[{"audience":"vault","seconds":600}],"generations":[[2,1]],"later":true}"#;
        let applied = Applied::read(&json!({"metadata": {"annotations": {APPLIED: text}}}));
        assert_eq!((applied.sent, applied.generations), (json!({"a": "b"}), vec![(2, 1)]));
        assert_eq!(applied.needs, [(kind::SECRET.clone(), "s".to_owned())]);
        assert_eq!(applied.tokens, [TokenSpec { audience: Some("vault".into()), seconds: 600 }]);
        assert_eq!((applied.chain.as_str(), applied.source.as_str()), ("c", "d"));
    }
}
