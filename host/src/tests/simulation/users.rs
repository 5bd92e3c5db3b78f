//! What the tenant's users do. They have few names, so that objects often follow a namesake.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::timeout;

use super::chance::Chance;
use super::objects::*;
use crate::tests::harness::*;

const NAMES: [&str; 2] = ["a", "b"];
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Users {
    tenant: Cluster,
    random: Rng,
    names: &'static [&'static str],
    /// The resources of this history.
    resources: Vec<&'static str>,
}

impl Users {
    pub fn new(tenant: &Cluster, resources: &[&'static str], mut random: Rng) -> Self {
        let names = &NAMES[..random.usize(1..=NAMES.len())];
        Self { tenant: tenant.clone(), random, names, resources: resources.to_vec() }
    }

    /// Creates, changes or deletes one object.
    pub async fn act(&mut self, resource: &str) {
        if resource == CLAIMS && self.random.one_in(3) {
            return self.change_volume();
        }
        let name = self.random.pick(self.names);
        match find(&self.tenant, resource, name) {
            None => self.create(resource, name).await,
            Some(object) if self.random.one_in(3) || object.is_finished() => self.delete(resource, &object),
            Some(object) => self.change(resource, &object),
        }
    }

    async fn create(&mut self, resource: &str, name: &str) {
        let new = match resource {
            PODS => self.new_pod(name),
            SERVICES => return self.create_service(name).await,
            CLAIMS => self.new_claim(name),
            CONFIG_MAPS => object("ConfigMap", name, json!({"data": {"key": "0000"}})),
            SECRETS => object("Secret", name, json!({"data": {"key": "0000"}})),
            _ => route(name, 80),
        };
        self.tenant.create(new);
    }

    fn new_pod(&mut self, name: &str) -> Value {
        let mut volumes = Vec::new();
        for resource in &self.resources {
            let source = self.random.pick(self.names);
            let volume = match *resource {
                CLAIMS => json!({"name": "data", "persistentVolumeClaim": {"claimName": source}}),
                CONFIG_MAPS => json!({"name": "settings", "configMap": {"name": source}}),
                SECRETS => json!({"name": "keys", "secret": {"secretName": source}}),
                _ => continue,
            };
            if !self.random.one_in(3) {
                volumes.push(volume);
            }
        }
        // As if the webhook had pinned it. Otherwise podferry binds it.
        let nodes = self.tenant.server.objects("nodes");
        let node = nodes.first().filter(|_| self.random.bool()).map(|node| node.name());
        // Not all have a token, whose renewal would make up for a lost wake-up.
        let has_token = self.random.one_in(3);
        pod(name, json!({"volumes": volumes, "nodeName": node, "automountServiceAccountToken": has_token}))
    }

    fn new_claim(&mut self, name: &str) -> Value {
        let class = self.random.pick(&[DELETING, RETAINING]);
        let protected = json!({"metadata": {"finalizers": [PROTECTION_FINALIZER]}});
        merged(claim(name, json!({"storageClassName": class})), protected)
    }

    async fn create_service(&mut self, name: &str) {
        let spec = self.random.pick(&[json!({}), json!({"type": "NodePort"}), json!({"clusterIP": "None"})]);
        let new = service(name, spec);
        let admitted = match timeout(WEBHOOK_TIMEOUT, self.tenant.try_review(new.clone(), false)).await {
            Ok(Some(Ok((admitted, _)))) => admitted,
            Ok(Some(Err(_))) => return,
            Ok(None) | Err(_) => new,
        };
        // A later webhook refuses some, and the API server one whose address is taken.
        if !self.random.one_in(8) {
            let _ = self.tenant.try_create(admitted);
        }
    }

    fn change(&mut self, resource: &str, object: &Value) {
        let number = self.random.u16(1000..10_000);
        let patch = match resource {
            CONFIG_MAPS | SECRETS => json!({"data": {"key": number.to_string()}}),
            ROUTES => route(object.name(), number),
            CLAIMS if object.label(LOCAL).is_some() => labels(json!({LOCAL: null})),
            CLAIMS if self.random.one_in(6) => labels(json!({LOCAL: "true"})),
            _ => labels(json!({"revision": number.to_string()})),
        };
        self.tenant.patch(&path(resource, object), patch);
    }

    fn delete(&mut self, resource: &str, object: &Value) {
        let path = path(resource, object);
        // It goes without a deletion timestamp, as in a restore from before it was made.
        if resource == CLAIMS && !object.is_terminating() && self.random.one_in(6) {
            self.tenant.patch(&path, json!({"metadata": {"finalizers": null}}));
        }
        self.tenant.delete_within(&path, self.random.pick(&[0, 5, 30]));
    }

    /// Changes what becomes of a volume's data, or frees a retained volume for the next claim.
    fn change_volume(&mut self) {
        let Some(volume) = self.random.choice(all(&self.tenant, VOLUMES)) else { return };
        let spec = if says_delete(&volume) {
            json!({"persistentVolumeReclaimPolicy": "Retain"})
        } else if volume["status"]["phase"] == "Released" && self.random.bool() {
            json!({"claimRef": null})
        } else {
            json!({"persistentVolumeReclaimPolicy": "Delete"})
        };
        self.tenant.patch(&path(VOLUMES, &volume), json!({"spec": spec}));
    }
}
