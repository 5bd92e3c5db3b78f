//! The answer to one admission request.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use podferry_model::{Json, Key, Kind, kind, light_fields, markers};
use podferry_pipeline::translate::{Halt, Translation, fill_placeholders, workloads};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tracing::Span;

use super::generate_name;
use super::trial::Trial;
use crate::quota::{self, Ledger};
use crate::services;
use crate::serving::kubelet;
use crate::sync::Syncer;
use crate::telemetry::attribute;

struct Review<'a> {
    syncer: &'a Syncer,
    ledger: &'a Ledger,
    request: &'a Value,
    warnings: Vec<String>,
}

pub async fn respond(syncer: &Syncer, ledger: &Ledger, mut request: Value) -> Value {
    let object = Arc::new(request.unset(&["object"]).unwrap_or_default());
    for (field, source) in [("operation", &request), ("kind", &object), ("namespace", &request), ("name", &request)] {
        Span::current().record(field, source[field].as_str().map(attribute));
    }
    let mut review = Review { syncer, ledger, request: &request, warnings: Vec::new() };
    let outcome = review.judge(&object).await;
    review.warnings.dedup();
    let mut response = json!({"uid": request["uid"], "allowed": outcome.is_ok(), "warnings": review.warnings});
    match outcome {
        Ok(admitted) if admitted == object => {}
        Ok(admitted) => {
            let patch = json!(json_patch::diff(&object, &admitted)).to_string();
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(BASE64_STANDARD.encode(patch));
        }
        Err(message) => response["status"] = forbidden(&message),
    }
    response
}

/// The answer for an object that is, or was, too large to parse. `excess` is a limit that it newly exceeds: what was
/// refused before may still be edited.
pub fn respond_unread(syncer: &Syncer, request: &BTreeMap<String, &RawValue>, excess: Option<String>) -> Value {
    let uid = request.get("uid").and_then(|uid| serde_json::from_str::<String>(uid.get()).ok());
    let identity = request.get("object").map(|object| light_fields(object.get())).unwrap_or_default();
    let is_synced = Kind::of(&identity).is_ok_and(|kind| syncer.reader.syncs(&kind));
    match excess.map(|why| Halt::too_large(&why).to_string()) {
        Some(why) if is_synced && !identity.is_terminating() => {
            json!({"uid": uid, "allowed": false, "status": forbidden(&why)})
        }
        _ => json!({"uid": uid, "allowed": true}),
    }
}

fn forbidden(message: &str) -> Value {
    json!({"code": 403, "reason": "Forbidden", "message": message})
}

impl Review<'_> {
    /// The object to store, or why not.
    async fn judge(&mut self, object: &Arc<Value>) -> Result<Arc<Value>, String> {
        let old = &self.request["oldObject"];
        // An object on its way out only loses finalizers, and nothing may stand in the way of that.
        let Some(kind) = Kind::of(object).ok().filter(|_| !object.is_terminating()) else {
            return Ok(object.clone());
        };
        if let Some(mended) = self.mend_own(&kind, object) {
            return Ok(mended.into());
        }
        let mut admitted = self.admit(&kind, object).await?;
        let trial = old.is_null().then(|| Trial::of(self.syncer, &kind, &admitted)).flatten();
        if trial.is_some() && admitted.name().is_empty() {
            generate_name(self.syncer, Arc::make_mut(&mut admitted));
        }
        let is_shown = markers::is_only_shown(&kind, object);
        let complete = with_placeholders(&admitted);

        if let Some(pod) = workloads::pod_of(&kind, &complete) {
            let is_unchanged = workloads::pod_of(&kind, old).is_some_and(|before| before == pod);
            if !is_unchanged && let Some(why) = self.refusal(&kind::POD, with_placeholders(&pod)).await {
                self.warnings.push(format!("its pods would be {why}"));
            }
        } else if !is_shown
            && self.syncer.reader.syncs(&kind)
            && self.syncer.reader.pipeline().settings.sync.selects(&kind, &admitted)
        {
            let (key, is_dry_run) = (Key::of(&kind, &complete), self.request["dryRun"] == true);
            let copy = self.translate(&kind, complete).await;
            if let Err(Halt::Deny(why) | Halt::Fault(why)) = copy {
                // What was refused before may still be edited, or it could never be mended or removed.
                if old.is_null() || self.refusal(&kind, with_placeholders(old)).await.is_none() {
                    return Err(why);
                }
            } else if kind == kind::SERVICE && old.is_null() && !is_dry_run {
                return services::reserve(self.syncer, Arc::unwrap_or_clone(admitted)).await.map(Arc::new);
            } else if let (Some(trial), Ok(copy)) = (trial, &copy)
                // The API server refuses a name that is taken, and that error is the one that `apply` needs.
                && self.syncer.reader.in_tenant(&key).is_none()
            {
                trial.run(self.ledger, &key, &admitted, copy, is_dry_run).await?;
            }
        }
        Ok(admitted)
    }

    /// Another's write to an object that podferry keeps in the tenant.
    fn mend_own(&self, kind: &Kind, object: &Value) -> Option<Value> {
        let (old, mut mended) = (&self.request["oldObject"], None);
        if *kind == kind::API_SERVICE {
            kubelet::hand_over_metrics_api(mended.insert(object.clone()), old);
        } else if *kind == kind::QUOTA && self.request["subResource"] == "status" {
            quota::shown::keep_usage(mended.insert(object.clone()), old, self.request["userInfo"]["username"].text());
        }
        // Unless it has asked for the kind, no policy is to see what podferry's own webhooks bring.
        let is_asked_for = || {
            self.request["subResource"] != "status"
                && self.syncer.reader.pipeline().chain.admitted_kinds().contains(kind)
        };
        mended.filter(|mended| mended != object || !is_asked_for())
    }

    async fn admit(&mut self, kind: &Kind, object: &Arc<Value>) -> Result<Arc<Value>, String> {
        let fields = ["operation", "oldObject", "userInfo", "dryRun"];
        let admission: Value = fields.into_iter().map(|field| (field, self.request[field].clone())).collect();
        let (kind, input) = (kind.clone(), object.clone());
        let run =
            self.syncer.translator.preview(move |pipeline, context| pipeline.admit(&kind, &input, &admission, context));
        match self.note(run.await) {
            Ok(admitted) => Ok(admitted.into()),
            Err(Halt::Skip(_) | Halt::Wait(_)) => Ok(object.clone()),
            Err(Halt::Deny(why) | Halt::Fault(why)) => Err(why),
        }
    }

    /// Why the object would not get to the host, if that is certain.
    async fn refusal(&mut self, kind: &Kind, input: Value) -> Option<String> {
        match self.translate(kind, input).await {
            Err(Halt::Deny(why) | Halt::Fault(why)) => Some(why),
            _ => None,
        }
    }

    async fn translate(&mut self, kind: &Kind, input: Value) -> Result<Value, Halt> {
        let kind = kind.clone();
        let run = self.syncer.translator.preview(move |pipeline, context| pipeline.to_host(&kind, &input, context));
        self.note(run.await)
    }

    fn note(&mut self, translation: Translation) -> Result<Value, Halt> {
        self.warnings.extend(translation.record.warnings);
        translation.object
    }
}

fn with_placeholders(object: &Value) -> Value {
    let mut object = object.clone();
    fill_placeholders(&mut object);
    object
}
