//! Rules written in jq, for changes that are not worth a compiler.

mod program;

use podferry_sdk::{Json, Manifest, Outcome, Policy, Request, Side, Value, json, kind, manifest};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::program::Program;

const MAPS: [&str; 2] = ["metadata.labels", "metadata.annotations"];

#[derive(Deserialize, JsonSchema)]
struct Settings {
    /// They run in order, each on the result of the last.
    rules: Vec<Rule>,
}

#[derive(Deserialize, JsonSchema)]
struct Rule {
    /// Names the rule in refusals and errors.
    name: String,
    /// The kinds that it runs on, or `*`. Pods by default.
    #[serde(default = "pods")]
    kinds: Vec<String>,
    /// A program that takes the draft and gives the new one.
    jq: String,
    /// Anything, for the program to read as `$params`.
    #[serde(default)]
    params: Value,
}

fn pods() -> Vec<String> {
    vec![kind::POD.to_owned()]
}

struct Rules;
podferry_sdk::export!(Rules);

impl Policy for Rules {
    type Settings = Settings;

    fn manifest() -> Manifest {
        manifest!("rules").to_host([kind::ANY]).reads(Side::Tenant, [kind::NAMESPACE])
    }

    fn check(settings: &Settings) -> Result<(), String> {
        for (index, rule) in settings.rules.iter().enumerate() {
            if let Some(odd) = rule.kinds.iter().find(|listed| *listed != kind::ANY && !is_kind(listed)) {
                return Err(format!("rules[{index}].kinds: {odd:?} is not a kind; write it as in v1/Pod"));
            }
            Program::compile(&rule.jq).map_err(|why| format!("rules[{index}].jq: {why}"))?;
        }
        Ok(())
    }

    fn to_host(request: &Request<Settings>, draft: &mut Value) -> Outcome {
        let applies = |rule: &&Rule| rule.kinds.iter().any(|listed| listed == kind::ANY || listed == request.kind());
        for rule in request.settings().rules.iter().filter(applies) {
            // jaq cannot assign below a missing field, as jq can, and these two are what rules most often write to.
            let lent: Vec<_> = MAPS.into_iter().filter(|map| draft.at(map).is_null()).collect();
            lent.iter().for_each(|map| draft.set(map, json!({})));
            *draft = Program::compile(&rule.jq).expect("programs are checked at load").run(rule, request, draft)?;
            for map in lent {
                if *draft.at(map) == json!({}) {
                    draft.remove(map);
                }
            }
        }
        Ok(())
    }
}

fn is_kind(text: &str) -> bool {
    text.rsplit_once('/').is_some_and(|(_, name)| name.starts_with(|c: char| c.is_ascii_uppercase()))
}
