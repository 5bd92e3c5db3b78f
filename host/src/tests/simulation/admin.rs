//! What befalls podferry's objects on the host: its admin, evictions, lost nodes and containers that end.

use fastrand::Rng;
use podferry_model::markers;

use super::chance::Chance;
use super::objects::*;
use crate::tests::harness::*;

pub struct Admin {
    tenant: Cluster,
    host: Cluster,
    random: Rng,
}

impl Admin {
    pub fn new(world: &World, random: Rng) -> Self {
        Self { tenant: world.tenant.clone(), host: world.host.clone(), random }
    }

    pub fn act(&mut self, resource: &str) {
        let Some(copy) = self.random.choice(all(&self.host, resource)) else {
            return self.remove_foreign(resource);
        };
        let path = path(resource, &copy);
        let name = copy.annotation(markers::NAME).unwrap_or_default();
        match (resource, self.random.u8(..8)) {
            (_, 0) => self.replace_with_foreign(resource, &copy),
            (_, 1) => self.host.remove(&path),
            (PODS, 2) => self.host.remove(&path),
            // Its name is taken just as podferry is about to delete it.
            (PODS, 5..) if find(&self.tenant, PODS, name).is_none_or(|pod| pod.is_terminating()) => {
                self.replace_with_foreign(resource, &copy);
            }
            (PODS, 3) => self.host.delete_within(&path, self.random.pick(&[5, 30])),
            (PODS, 4) if is_running(&copy) => drop(self.host.set_status(&path, json!({"phase": "Succeeded"}))),
            (PODS, _) if is_running(&copy) => self.flip_readiness(&copy),
            (CONFIG_MAPS | SECRETS, 2 | 3) if !is_companion(&copy) => {
                self.host.patch(&path, json!({"data": {"key": "edit"}}));
            }
            _ => self.remove_foreign(resource),
        }
    }

    fn flip_readiness(&self, pod: &Value) {
        let status = if readiness(pod) == Some("True") { "False" } else { "True" };
        self.host.set_status(&path(PODS, pod), json!({"conditions": [{"type": "Ready", "status": status}]}));
    }

    /// Somebody else takes a copy's name, and a Service's address with it.
    fn replace_with_foreign(&self, resource: &str, copy: &Value) {
        self.host.remove(&path(resource, copy));
        let fields = json!({"metadata": {"labels": {FOREIGN: "true"}}, "spec": copy["spec"]});
        self.host.create(object(copy["kind"].text(), copy.name(), fields));
    }

    pub fn remove_foreign(&self, resource: &str) {
        for foreign in self.host.server.objects(resource).iter().filter(|object| is_foreign(object)) {
            self.host.remove(&path(resource, foreign));
        }
    }
}
