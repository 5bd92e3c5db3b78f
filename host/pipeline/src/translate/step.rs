//! One call of one policy, and what is kept of it for `explain`, tests and shadow mode.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use podferry_model::{Key, Side, Without, kind};
use serde::de::IgnoredAny;
use serde_json::Value;
use tracing::field::Empty;
use tracing::trace_span;

use super::recorder::Recorder;
use super::{FieldChange, Halt, changed_paths, changes};
use crate::config::Mode;
use crate::policy::{Call, Hook, Link, Manifest, Verdict};

#[derive(Debug)]
pub struct Step {
    pub manifest: Arc<Manifest>,
    /// The place of the policy's entry in the config.
    pub entry: Option<usize>,
    /// Whether the policy is the admin's, and not one of the defaults.
    pub is_custom: bool,
    pub hook: Hook,
    pub mode: Mode,
    pub before: Arc<str>,
    /// The new draft, if the policy made one.
    pub outcome: Result<Option<Arc<str>>, Halt>,
    /// An empty name stands for a list.
    pub reads: BTreeSet<(Side, Key)>,
    /// As the policy wrote them.
    pub warnings: Vec<String>,
    /// Only ever shown: no result depends on it.
    pub time: Duration,
}

impl Step {
    pub(super) fn take(link: &Link, call: &Call, recorder: &Arc<Recorder>) -> Self {
        // What a shadow asks for goes to a record that is thrown away.
        let recorder = if link.mode == Mode::Shadow { Arc::new(recorder.for_shadow()) } else { recorder.clone() };
        let (policy, hook) = (&link.manifest.name, call.hook.name());
        let span = trace_span!("policy", otel.name = format!("policy {policy}"), hook, verdict = Empty).entered();
        let start = Instant::now();
        let outcome = call_policy(
            link,
            Call { settings: link.settings.clone(), services: recorder.clone(), ..call.clone() },
            &recorder,
        );
        let mut record = recorder.record.lock();
        let step = Self {
            manifest: link.manifest.clone(),
            entry: link.entry,
            is_custom: link.is_custom,
            hook: call.hook,
            mode: link.mode,
            before: call.draft.clone(),
            outcome,
            reads: std::mem::take(&mut record.reads),
            warnings: std::mem::take(&mut record.step_warnings),
            time: start.elapsed(),
        };
        span.record("verdict", (!span.is_disabled()).then(|| step.verdict()));
        step
    }

    /// What the call came to, as a label of metrics.
    pub fn verdict(&self) -> String {
        let verdict = match &self.outcome {
            Ok(None) => "unchanged",
            Ok(Some(_)) => "changed",
            Err(Halt::Skip(_)) => "skip",
            Err(Halt::Wait(_)) => "wait",
            Err(Halt::Deny(_)) => "deny",
            Err(Halt::Fault(_)) => "failed",
        };
        if self.mode == Mode::Shadow { format!("shadow-{verdict}") } else { verdict.to_owned() }
    }

    /// The draft before and after the call, if the policy made a new one.
    pub fn drafts(&self) -> Option<[Value; 2]> {
        let after = self.outcome.as_ref().ok()?.as_ref()?;
        Some([&self.before, after].map(|draft| serde_json::from_str(draft).unwrap_or_default()))
    }

    pub fn changes(&self) -> Vec<FieldChange> {
        self.drafts().map(|[before, after]| changes(&before, &after)).unwrap_or_default()
    }

    pub fn has_read_a_secret(&self) -> bool {
        self.reads.iter().any(|(_, key)| key.kind == kind::SECRET)
    }

    /// What a policy in shadow mode would have done, if anything. It names fields and no values.
    pub fn shadow_report(&self) -> Option<String> {
        let action = match &self.outcome {
            _ if self.mode != Mode::Shadow => return None,
            Ok(_) => format!("change {}", changed_paths(&self.changes())?),
            Err(halt) => format!("stop it: {halt}"),
        };
        Some(format!("shadow policy {} would {action}", self.manifest.name))
    }
}

fn call_policy(link: &Link, call: Call, recorder: &Recorder) -> Result<Option<Arc<str>>, Halt> {
    let name = &link.manifest.name;
    let verdict = link.policy.call(&link.manifest, call);
    if let Some(why) = recorder.record.lock().not_ready.take() {
        return Err(Halt::Wait(format!("policy {name} waits: {why}")));
    }
    match verdict.map_err(|error| Halt::Fault(format!("policy {name} failed: {error:#}")))? {
        Verdict::Unchanged => Ok(None),
        // Checked here, so that the next policy is not blamed for it.
        Verdict::Changed(draft) if draft.trim_start().starts_with('{') => {
            serde_json::from_str::<IgnoredAny>(&draft).map_err(|error| invalid_json(link, &error))?;
            Ok(Some(draft.into()))
        }
        Verdict::Changed(_) => Err(Halt::Fault(format!("policy {name} failed: it returned no JSON object"))),
        Verdict::Skip(why) => Err(Halt::Skip(format!("skipped by policy {name}: {}", clip(&why)))),
        Verdict::Wait(why) => Err(Halt::Wait(format!("policy {name} waits: {}", clip(&why)))),
        Verdict::Deny(why) => Err(Halt::Deny(format!("refused by policy {name}: {}", clip(&why)))),
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(1000)]
}

pub(super) fn parse(link: &Link, draft: &str, without: Without) -> Result<Value, Halt> {
    without.parse(draft.as_bytes()).map_err(|error| invalid_json(link, &error))
}

fn invalid_json(link: &Link, error: &serde_json::Error) -> Halt {
    Halt::Fault(format!("policy {} failed: invalid JSON: {error}", link.manifest.name))
}
