//! Which policy did what to one object.

use podferry_model::{HostKey, Json, Key, Side};
use serde::Serialize;

use super::{hide, verdict};
use crate::config::Mode;
use crate::policy::Hook;
use crate::translate::{FieldChange, Halt, Translation};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub object: Key,
    pub steps: Vec<PolicyStep>,
    /// The paths of the tenant's labels and annotations that stay off the host.
    pub withheld: Vec<String>,
    pub guard: Guard,
    /// `synced`, `skipped`, `waits`, `refused` or `failed`.
    pub verdict: &'static str,
    pub message: Option<String>,
    pub host_name: Option<String>,
    /// The tenant objects that it names, and that are copied for it.
    pub needs: Vec<Key>,
    pub companions: Vec<HostKey>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub is_refused: bool,
}

/// What one policy did.
#[derive(Serialize)]
pub struct PolicyStep {
    pub policy: String,
    pub hook: Hook,
    pub shadow: bool,
    pub microseconds: u128,
    pub reads: Vec<Read>,
    pub changes: Vec<FieldChange>,
    pub stop: Option<String>,
}

/// An empty name stands for a list.
#[derive(Serialize)]
pub struct Read {
    pub side: Side,
    #[serde(flatten)]
    pub key: Key,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Guard {
    Passed,
    Refused,
    NotReached,
}

impl Explanation {
    pub fn of(key: &Key, Translation { object, record }: Translation) -> Self {
        let mut is_tainted = false;
        let mut steps = Vec::new();
        for step in &record.steps {
            is_tainted |= step.has_read_a_secret();
            steps.push(PolicyStep {
                policy: step.manifest.name.clone(),
                hook: step.hook,
                shadow: step.mode == Mode::Shadow,
                microseconds: step.time.as_micros(),
                reads: step.reads.iter().map(|(side, key)| Read { side: *side, key: key.clone() }).collect(),
                changes: hide(step.changes(), &key.kind, is_tainted),
                stop: step.outcome.as_ref().err().map(Halt::to_string),
            });
        }
        let halt = object.as_ref().err();
        let is_halted_by_policy =
            record.steps.iter().any(|step| step.mode == Mode::Enforce && step.outcome.as_ref().err() == halt);
        Self {
            object: key.clone(),
            steps,
            withheld: record.withheld,
            guard: match halt {
                None => Guard::Passed,
                Some(Halt::Deny(_)) if !is_halted_by_policy => Guard::Refused,
                Some(_) => Guard::NotReached,
            },
            verdict: halt.map_or("synced", verdict),
            message: halt.map(Halt::to_string),
            host_name: object.as_ref().ok().map(|copy| copy.name().to_owned()),
            needs: record.needs.into_iter().map(|need| need.source).collect(),
            companions: record.companions.into_iter().map(|(place, _)| place).collect(),
            warnings: record.warnings,
            is_refused: matches!(halt, Some(Halt::Deny(_) | Halt::Fault(_))),
        }
    }
}
