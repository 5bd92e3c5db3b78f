//! Creating, changing and deleting objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::resources::Resource;
use super::{Plugin, Store, text};
use crate::{Call, Status};

/// What a client cannot change in an object's metadata.
const SERVERS_OWN: [&str; 7] = [
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

pub struct Write<'a> {
    pub store: &'a mut Store,
    pub resource: Resource,
    pub call: &'a Call,
    pub plugins: &'a [Plugin],
    pub now: Timestamp,
}

impl Write<'_> {
    pub fn apply(mut self, mut body: Value) -> Result<Value, Status> {
        if self.resource.is_review {
            return self.admit(&mut body).map(|()| body);
        }
        if self.call.verb == "create" && self.call.name.is_empty() {
            return self.create(body);
        }
        let old = self.store.get(self.call)?;
        match (self.call.verb, self.call.subresource.as_str()) {
            ("create", "binding") => self.bind(&old, &body),
            ("create", "token") => self.issue_token(body),
            ("update", "" | "status") => self.update(&old, body),
            ("patch", "" | "status") => self.patch(&old, &body),
            ("delete", "") => self.delete(&old, &body),
            (_, subresource) => Err(Status::unsupported(subresource)),
        }
    }

    fn create(&mut self, mut object: Value) -> Result<Value, Status> {
        let Call { namespace, resource, .. } = self.call;
        let metadata = &mut object["metadata"];
        if metadata["name"].is_null() {
            metadata["name"] = format!("{}{:05}", text(&metadata["generateName"]), self.store.revision()).into();
        }
        if self.resource.is_namespaced {
            self.store.find("namespaces", "", namespace)?;
            metadata["namespace"] = namespace.as_str().into();
        }
        metadata["uid"] = self.store.new_uid().into();
        metadata["creationTimestamp"] = format!("{:.0}", self.now).into();
        if self.resource.has_status {
            metadata["generation"] = 1.into();
            put(&mut object, "status", &Value::Null);
        }
        self.admit(&mut object)?;
        let name = text(&object["metadata"]["name"]);
        if self.store.find(resource, namespace, name).is_ok() {
            let conflict = Status::new(409, format!("{resource} {name:?} already exists"));
            return Err(Status { reason: "AlreadyExists", ..conflict });
        }
        if resource == "customresourcedefinitions" {
            self.store.resources.push(Resource::defined_by(&object));
        }
        Ok(self.commit(object, false))
    }

    fn patch(&mut self, old: &Value, patch: &Value) -> Result<Value, Status> {
        let mut patched = old.clone();
        json_patch::merge(&mut patched, patch);
        if patched["metadata"]["uid"] != old["metadata"]["uid"] {
            return Err(Status::invalid("metadata.uid", "field is immutable"));
        }
        self.update(old, patched)
    }

    fn update(&mut self, old: &Value, sent: Value) -> Result<Value, Status> {
        check_preconditions(old, &sent["metadata"])?;
        let mut new = self.accepted(old, sent);
        self.admit(&mut new)?;
        if new == *old {
            return Ok(new);
        }
        if new["spec"] != old["spec"] {
            next_generation(&mut new);
        }
        let is_released = new["metadata"]["deletionGracePeriodSeconds"] == 0 && !has_finalizers(&new);
        Ok(self.commit(new, is_released))
    }

    /// An object and its status are written apart. Kubernetes' own kinds take metadata with either.
    fn accepted(&self, old: &Value, mut sent: Value) -> Value {
        for field in SERVERS_OWN {
            put(&mut sent["metadata"], field, &old["metadata"][field]);
        }
        if self.call.subresource == "status" {
            let mut new = old.clone();
            put(&mut new, "status", &sent["status"]);
            if !self.resource.is_custom {
                put(&mut new, "metadata", &sent["metadata"]);
            }
            return new;
        }
        if self.resource.has_status {
            put(&mut sent, "status", &old["status"]);
        }
        sent
    }

    fn delete(&mut self, old: &Value, options: &Value) -> Result<Value, Status> {
        check_preconditions(old, &options["preconditions"])?;
        let grace = self.grace_seconds(old, options);
        if grace == 0 && !has_finalizers(old) {
            return Ok(self.commit(old.clone(), true));
        }
        let given = old["metadata"]["deletionGracePeriodSeconds"].as_i64();
        if given.is_some_and(|given| given <= grace) {
            return Ok(old.clone());
        }
        let mut new = old.clone();
        new["metadata"]["deletionTimestamp"] = format!("{:.0}", self.now + SignedDuration::from_secs(grace)).into();
        new["metadata"]["deletionGracePeriodSeconds"] = grace.into();
        if given.is_none() {
            next_generation(&mut new);
        }
        Ok(self.commit(new, false))
    }

    /// Only a pod that a kubelet still has to stop gets any time.
    fn grace_seconds(&self, object: &Value, options: &Value) -> i64 {
        let has_ended = matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
        if self.call.resource != "pods" || object["spec"]["nodeName"].is_null() || has_ended {
            return 0;
        }
        let asked = options["gracePeriodSeconds"].as_i64();
        asked.or(object["spec"]["terminationGracePeriodSeconds"].as_i64()).unwrap_or(30)
    }

    fn bind(&mut self, pod: &Value, binding: &Value) -> Result<Value, Status> {
        check_preconditions(pod, &binding["metadata"])?;
        if !pod["spec"]["nodeName"].is_null() || !pod["metadata"]["deletionTimestamp"].is_null() {
            return Err(Status::new(409, "the pod is assigned to a node already, or is being deleted"));
        }
        let mut bound = pod.clone();
        bound["spec"]["nodeName"] = binding["target"]["name"].clone();
        self.commit(bound, false);
        Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
    }

    fn issue_token(&self, mut request: Value) -> Result<Value, Status> {
        request["status"] = json!({"token": format!("{} at {:.0}", self.call.name, self.now)});
        self.admit(&mut request).map(|()| request)
    }

    fn admit(&self, object: &mut Value) -> Result<(), Status> {
        object["apiVersion"] = self.resource.api_version.as_str().into();
        object["kind"] = self.resource.kind.as_str().into();
        if self.call.resource == "secrets" {
            encode_string_data(object);
        }
        if !self.resource.is_custom {
            drop_nulls(object);
        }
        self.plugins.iter().try_for_each(|plugin| plugin(self.call, object, self.store))
    }

    fn commit(&mut self, object: Value, is_deletion: bool) -> Value {
        if self.call.is_dry_run() { object } else { self.store.commit(self.call, object, is_deletion) }
    }
}

fn check_preconditions(object: &Value, asked: &Value) -> Result<(), Status> {
    let fails = |field: &&str| !text(&asked[field]).is_empty() && asked[field] != object["metadata"][field];
    match ["uid", "resourceVersion"].into_iter().find(fails) {
        Some(field) => Err(Status::new(409, format!("the object has another {field} by now"))),
        None => Ok(()),
    }
}

fn has_finalizers(object: &Value) -> bool {
    !object["metadata"]["finalizers"][0].is_null()
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

/// Sets a field, or with null removes it.
fn put(object: &mut Value, field: &str, value: &Value) {
    match object.as_object_mut() {
        Some(fields) if value.is_null() => drop(fields.remove(field)),
        _ => object[field] = value.clone(),
    }
}

fn encode_string_data(secret: &mut Value) {
    let plain = secret["stringData"].take();
    for (key, value) in plain.as_object().into_iter().flatten() {
        secret["data"][key] = BASE64_STANDARD.encode(text(value)).into();
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
