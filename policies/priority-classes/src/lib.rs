//! Syncs PriorityClasses, so that a tenant can rank its own pods and never outrank the host's.

use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Stop, Value, kind, manifest};

struct PriorityClasses;
podferry_sdk::export!(PriorityClasses);

impl Policy for PriorityClasses {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("priority-classes").to_host([kind::PRIORITY_CLASS])
    }

    fn to_host(request: &Request, class: &mut Value) -> Outcome {
        if request.name().starts_with("system-") {
            return Err(Stop::skip("the host has its own system classes"));
        }
        // The tenant's admission has already given its default to its pods. On the host it would be everyone's.
        class.remove("globalDefault");
        let value = class["value"].as_i64().unwrap_or_default();
        class.set("value", value.min(request.facts().max_priority()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use podferry_sdk::json;
    use podferry_sdk::testing::{FakeHost, Run, object};

    use super::*;

    fn translate(name: &str, value: i64) -> Run {
        let body = json!({"metadata": {"name": name, "namespace": ""}, "value": value, "globalDefault": true});
        FakeHost::new().fact("maxPriority", 100).to_host::<PriorityClasses>(object(kind::PRIORITY_CLASS, body))
    }

    #[test]
    fn the_value_is_capped() {
        assert_eq!([-5, 100, 5000].map(|value| translate("c", value).passed()["value"].clone()), [-5, 100, 100]);
    }

    #[test]
    fn a_class_is_never_the_hosts_default() {
        assert!(translate("c", 1).passed()["globalDefault"].is_null());
    }

    #[test]
    fn system_classes_are_not_copied() {
        assert!(matches!(translate("system-node-critical", 2_000_001_000).outcome, Err(Stop::Skip(_))));
    }
}
