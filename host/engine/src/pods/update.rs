//! The patches that carry a tenant's changes to a running host pod.
//!
//! A field is sent only when the *tenant's* value differs from the one last seen. The host pod is never
//! compared with the translation, so what the host's webhooks made of it, and a changed policy, cause no write.

use podferry_model::patch::{Drift, compact_shape, fingerprint, three_way};
use podferry_model::{Applied, Json};
use serde_json::{Value, json};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
/// No container can have this name.
const WHOLE_POD: &str = "";
const KEPT_GENERATIONS: usize = 4;

/// Fingerprints of the mutable fields, for the `applied` marker.
pub fn asked(pod: &Value, desired: &Value) -> Value {
    let spec = &pod["spec"];
    let by_container = |field: &str| -> Value {
        let containers = CONTAINER_LISTS.iter().flat_map(|list| spec[list].items());
        containers.map(|container| (container["name"].text(), fingerprint(&container[field]))).collect()
    };
    let mut resources = by_container("resources");
    resources.set(&[WHOLE_POD], fingerprint(&spec["resources"]));
    json!({
        "metadata": compact_shape(&maps(desired)),
        "images": by_container("image"),
        "resources": resources,
        "deadline": fingerprint(&spec["activeDeadlineSeconds"]),
        "tolerations": fingerprint(&spec["tolerations"]),
    })
}

pub(crate) fn maps(object: &Value) -> Value {
    json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]})
}

/// Without a record of the earlier value nothing is known to have changed, and nothing may restart.
fn has_changed(asked: &Value, sent: &Value) -> bool {
    !sent.is_null() && asked != sent
}

/// Sets `field` in the patch for each container where the tenant changed it.
fn patch_containers(patch: &mut Value, desired: &Value, field: &str, asked: &Value, sent: &Value) {
    for list in CONTAINER_LISTS {
        let named = desired["spec"][list].items().iter().map(|container| (container["name"].text(), &container[field]));
        let changed = named.filter(|(name, _)| has_changed(&asked[name], &sent[name]));
        let changed: Vec<Value> = changed.map(|(name, value)| json!({"name": name, field: value})).collect();
        if !changed.is_empty() {
            patch.set(&["spec", list], changed);
        }
    }
}

/// The strategic merge patch for the pod itself; `{}` when there is nothing to send.
pub fn patch(desired: &Value, asked: &Value, sent: &Value, host: &Value) -> Value {
    let mut patch = json!({});
    if let Some(metadata) = three_way(&maps(desired), &sent["metadata"], &maps(host), Drift::Keep) {
        patch["metadata"] = metadata;
    }
    patch_containers(&mut patch, desired, "image", &asked["images"], &sent["images"]);

    // A deadline can only be shortened, and the host may have set a shorter one.
    let deadline = |pod: &Value| pod["spec"]["activeDeadlineSeconds"].as_i64().unwrap_or(i64::MAX);
    if has_changed(&asked["deadline"], &sent["deadline"]) && deadline(desired) < deadline(host) {
        patch.set(&["spec", "activeDeadlineSeconds"], deadline(desired));
    }
    if has_changed(&asked["tolerations"], &sent["tolerations"]) {
        let merged = merge_tolerations(&host["spec"]["tolerations"], &desired["spec"]["tolerations"]);
        if merged != host["spec"]["tolerations"].items() {
            patch.set(&["spec", "tolerations"], merged);
        }
    }
    patch
}

/// Tolerations can be added or given another duration, and never removed.
fn merge_tolerations(host: &Value, desired: &Value) -> Vec<Value> {
    let mut merged = host.items().to_vec();
    for wanted in desired.items().iter().filter(|wanted| !host.items().contains(wanted)) {
        let is_same = |had: &&mut Value| ["key", "operator", "value", "effect"].iter().all(|f| had[f] == wanted[f]);
        match merged.iter_mut().find(is_same) {
            Some(had) => had.clone_from(wanted),
            None => merged.push(wanted.clone()),
        }
    }
    merged
}

pub fn resize(desired: &Value, asked: &Value, sent: &Value) -> Option<Value> {
    let mut patch = Value::Null;
    patch_containers(&mut patch, desired, "resources", &asked["resources"], &sent["resources"]);
    if has_changed(&asked["resources"][WHOLE_POD], &sent["resources"][WHOLE_POD]) {
        patch.set(&["spec", "resources"], desired["spec"]["resources"].clone());
    }
    (!patch.is_null()).then_some(patch)
}

pub fn ephemeral_containers(desired: &Value, host: &Value) -> Option<Value> {
    let is_new =
        |container: &&Value| host["spec"]["ephemeralContainers"].find("name", container["name"].text()).is_none();
    let added: Vec<&Value> = desired["spec"]["ephemeralContainers"].items().iter().filter(is_new).collect();
    (!added.is_empty()).then(|| json!({"spec": {"ephemeralContainers": added}}))
}

/// Records which host generation carries out a tenant generation.
pub fn note_generation(applied: &mut Applied, tenant: i64, host: i64) {
    let pairs = &mut applied.generations;
    if pairs.last().is_none_or(|&(noted, _)| noted < tenant) {
        pairs.push((tenant, host));
        pairs.drain(..pairs.len().saturating_sub(KEPT_GENERATIONS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod() -> Value {
        json!({
            "metadata": {"labels": {"app": "web"}, "annotations": {"a": "1"}},
            "spec": {
                "containers": [{"name": "main", "image": "web:1", "resources": {"requests": {"cpu": "1"}}}],
                "tolerations": [{"key": "a", "tolerationSeconds": 300}],
            },
        })
    }

    /// The pod as a host's webhooks left it.
    fn host() -> Value {
        json!({
            "metadata": {"labels": {"app": "rewritten", "mesh": "on"}, "annotations": {"a": "1"}},
            "spec": {
                "containers": [{"name": "sidecar", "image": "proxy"}, {"name": "main", "image": "mirror/web:1"}],
                "tolerations": [{"key": "a", "tolerationSeconds": 300}, {"key": "host"}],
                "schedulingGates": [{"name": "example.com/queue"}],
            },
        })
    }

    fn patch_after(change: impl Fn(&mut Value)) -> Value {
        let mut changed = pod();
        change(&mut changed);
        patch(&changed, &asked(&changed, &changed), &asked(&pod(), &pod()), &host())
    }

    #[test]
    fn what_the_host_changed_causes_no_write() {
        assert_eq!(patch_after(|_| {}), json!({}));
    }

    #[test]
    fn a_policy_that_now_wants_another_image_restarts_nothing() {
        let mut desired = pod();
        desired["spec"]["containers"][0]["image"] = json!("other/web:1");
        assert_eq!(patch(&desired, &asked(&pod(), &desired), &asked(&pod(), &pod()), &host()), json!({}));
        assert_eq!(patch(&desired, &asked(&pod(), &desired), &Value::Null, &host()).get("spec"), None);
    }

    #[test]
    fn only_the_changed_field_is_sent() {
        assert_eq!(
            patch_after(|pod| pod["spec"]["containers"][0]["image"] = json!("web:2")),
            json!({"spec": {"containers": [{"name": "main", "image": "web:2"}]}})
        );
        assert_eq!(
            patch_after(|pod| pod["metadata"]["annotations"] = json!({"b": "2"})),
            json!({"metadata": {"annotations": {"a": null, "b": "2"}}})
        );
        assert_eq!(
            patch_after(|pod| pod["spec"]["activeDeadlineSeconds"] = json!(5)),
            json!({"spec": {"activeDeadlineSeconds": 5}})
        );
    }

    #[test]
    fn an_init_containers_image_is_matched_by_name() {
        let with = |image| json!({"spec": {"initContainers": [{"name": "setup", "image": image}]}});
        let (old, new) = (with("setup:1"), with("setup:2"));
        assert_eq!(patch(&new, &asked(&new, &new), &asked(&old, &old), &host()), new);
    }

    #[test]
    fn tolerations_are_added_to_the_hosts_own() {
        let patch =
            patch_after(|pod| pod["spec"]["tolerations"] = json!([{"key": "a", "tolerationSeconds": 9}, {"key": "b"}]));
        assert_eq!(
            patch["spec"]["tolerations"],
            json!([{"key": "a", "tolerationSeconds": 9}, {"key": "host"}, {"key": "b"}])
        );
    }

    #[test]
    fn a_resize_has_a_patch_of_its_own() {
        let grow = |pod: &mut Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("2");
        let (mut bigger, sent) = (pod(), asked(&pod(), &pod()));
        grow(&mut bigger);
        let wanted = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}});
        assert_eq!(resize(&bigger, &asked(&bigger, &bigger), &sent), Some(wanted));
        assert_eq!((resize(&pod(), &sent, &sent), patch_after(grow)), (None, json!({})));
    }

    #[test]
    fn every_ephemeral_container_that_the_host_lacks_is_added() {
        let with = |names: &[&str]| json!({"spec": {"ephemeralContainers": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()}});
        assert_eq!(ephemeral_containers(&with(&["a", "b", "c"]), &with(&["a", "host"])), Some(with(&["b", "c"])));
        assert_eq!(ephemeral_containers(&with(&["a"]), &with(&["a"])), None);
    }
}
