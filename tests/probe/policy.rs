//! A policy as a user would write one, which also misbehaves on request. `mod.rs` builds it.

use std::hint::black_box;

use podferry_sdk::{Json, Manifest, Outcome, Policy, Request, Stop, Value, json, kind};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// The value of `GREETING` in every container.
    greeting: String,
    /// The value of the label `team`.
    team: Option<String>,
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

struct Probe;
podferry_sdk::export!(Probe);

impl Policy for Probe {
    type Settings = Settings;

    fn manifest() -> Manifest {
        Manifest::new("probe").to_host([kind::POD])
    }

    fn to_host(request: &Request<Settings>, draft: &mut Value) -> Outcome {
        let order = draft["metadata"]["labels"]["probe"].as_str().unwrap_or_default().to_owned();
        match order.as_str() {
            "loop" => while black_box(true) {},
            "eat" => drop(black_box(vec![1_u8; 1 << 30])),
            "panic" => panic!("as ordered"),
            "recurse" => draft.set("spec.priority", recurse(0)),
            "flood" => loop {
                podferry_sdk::log(podferry_sdk::Level::Error, &"x".repeat(1000));
            },
            "huge" => draft.set("spec.hostname", "x".repeat(100 << 20)),
            "garbage" => *draft = json!(42),
            "misshape" => draft.set("spec.containers", "none"),
            "bloat" => draft.set("spec.hostname", "x".repeat(5 << 20)),
            "steal" => draft.set("spec.imagePullSecrets", json!([{"name": "the-hosts"}])),
            "wait" => return Err(Stop::wait("as ordered")),
            "deny" => return Err(Stop::deny("as ordered")),
            _ => {
                let greeting = json!({"name": "GREETING", "value": request.settings().greeting});
                podferry_sdk::pod::containers_mut(draft).for_each(|one| one.append("env", [greeting.clone()]));
                if let Some(team) = &request.settings().team {
                    draft.set("metadata.labels.team", team.as_str());
                }
            }
        }
        Ok(())
    }
}
