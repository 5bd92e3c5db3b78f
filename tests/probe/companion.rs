//! A policy that gives each pod and each Service a companion, which a pod mounts.

use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Request, Value, json, kind};

struct Companion;
podferry_sdk::export!(Companion);

impl Policy for Companion {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        Manifest::new("companion").to_host([kind::POD, kind::SERVICE]).emits([kind::CONFIG_MAP])
    }

    fn to_host(request: &Request, draft: &mut Value) -> Outcome {
        let name = request.emit(kind::CONFIG_MAP, "notes", &json!({"data": {"for": request.name()}}));
        if request.kind() == kind::POD {
            draft.append("spec.volumes", [json!({"name": "notes", "configMap": {"name": name}})]);
        }
        Ok(())
    }
}
