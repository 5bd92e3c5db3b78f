//! Runs a case through the pipeline that a cluster would use.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use podferry_model::{Json, Key, Kind, manifests};
use podferry_pipeline::config::{self, Overrides, PolicyEntry};
use podferry_pipeline::policy::{DEFAULTS, Manifest, Runtime};
use podferry_pipeline::translate::offline::{self, Offline};
use podferry_pipeline::translate::{Halt, Pipeline, Translation, changes};
use serde_json::{Value, json};

use super::cases::{Case, Outcome};
use crate::sources;

const HOST_NAMESPACE: &str = "podferry";

pub struct CaseRunner {
    runtime: Runtime,
    /// For the cases that name none.
    policy: String,
    /// The last case's, which keeps its policies loaded for the next.
    last: Option<Pipeline>,
}

impl CaseRunner {
    pub fn new(runtime: Runtime, policy: &str) -> Self {
        Self { runtime, policy: policy.to_owned(), last: None }
    }

    pub fn run(&mut self, case: &Case, folder: &Path) -> Result<Outcome> {
        ensure!(!case.config.contains_key("policies"), "config.policies: a case names one policy, with policy");
        let (source, base_dir) = case.policy.as_ref().map_or((&self.policy, Path::new("")), |named| (named, folder));
        let member = source.strip_prefix("builtin:").filter(|name| DEFAULTS.contains(name));
        let mut document = Value::Object(case.config.clone());
        document.set(&["policies"], chain(case, source, member));
        // Without domains an Ingress stays in the tenant, whatever the policy makes of it.
        if document["guard"]["ingressDomains"].is_null() {
            document.set(&["guard", "ingressDomains"], ["*"]);
        }
        let config = config::resolve(document, base_dir, &Overrides::default())?.swap_remove(0);
        let pipeline = &*self.last.insert(sources::load_offline(&self.runtime, &config, HOST_NAMESPACE)?);
        ensure!(
            member.is_some() || pipeline.chain.links.len() == DEFAULTS.len() + 1,
            "{source} is a bundle; test one policy"
        );
        let mut links = pipeline.chain.links.iter();
        let tested = match member {
            Some(member) => links.find(|link| link.policy.name() == member),
            None if case.before_defaults => links.next(),
            None => links.next_back(),
        };

        let mut documents = Vec::new();
        for (part, object) in case.tenant.iter().map(|object| ("tenant", object)).chain([("input", &case.input)]) {
            documents.extend(manifests::parse(part, object.to_string().as_bytes())?);
        }
        let inputs = offline::inputs(documents)?;
        let input =
            inputs.iter().rfind(|input| input.label.starts_with("input")).context("input: must be an object")?;
        let on_host = case.host.iter().map(|object| Ok((host_key(object).context("host")?, object.clone())));
        let offline = Offline::with_host(pipeline, &inputs, on_host.collect::<Result<_>>()?);
        let translation = match &case.counterpart {
            Some(copy) => offline.bring_back(&input.key.kind, &input.object, copy),
            None => offline.translate(&input.key.kind, &input.object),
        };
        Ok(outcome(&tested.context("the policy is not in the chain")?.policy.manifest, translation))
    }
}

fn chain(case: &Case, source: &str, member: Option<&str>) -> Value {
    let defaults = json!({"use": PolicyEntry::DEFAULTS});
    let entry = json!({"use": source, "settings": case.settings, "allow": case.allow});
    match member {
        Some(member) => {
            json!([{"use": PolicyEntry::DEFAULTS, "settings": {member: case.settings}, "allow": case.allow}])
        }
        None if case.before_defaults => json!([entry, defaults]),
        None => json!([defaults, entry]),
    }
}

fn host_key(object: &Value) -> Result<Key> {
    let kind = Kind::of(object)?;
    let is_global = kind.known_resource().is_some_and(|resource| !resource.namespaced);
    Ok(Key::new(&kind, if is_global { "" } else { HOST_NAMESPACE }, object.name()))
}

/// What the tested policy did, and the verdict of the whole chain and the guard.
fn outcome(tested: &Arc<Manifest>, Translation { object, record }: Translation) -> Outcome {
    let mut outcome = Outcome::default();
    let steps: Vec<_> = record.steps.iter().filter(|step| Arc::ptr_eq(&step.manifest, tested)).collect();
    outcome.warnings = steps.iter().flat_map(|step| step.warnings.clone()).collect();
    for (place, mut companion) in record.companions.into_iter().filter(|(place, _)| tested.emits.contains(place.kind()))
    {
        for field in ["apiVersion", "kind", "metadata"] {
            companion.unset(&[field]);
        }
        let fields: BTreeMap<_, _> =
            changes(&json!({}), &companion).into_iter().map(|change| (change.path, change.new)).collect();
        outcome.companions.insert(place.name().to_owned(), json!(fields));
    }
    match object {
        Ok(_) => {
            outcome.changes =
                steps.iter().flat_map(|step| step.changes()).map(|change| (change.path, change.new)).collect();
        }
        Err(Halt::Skip(why)) => outcome.skipped = Some(why),
        Err(Halt::Wait(why)) => outcome.waits = Some(why),
        Err(Halt::Deny(why)) => outcome.refused = Some(why),
        Err(Halt::Fault(why)) => outcome.failed = Some(why),
    }
    outcome
}
