//! Two replicas of podferry, which crash, are stopped, and are started again.

use fastrand::Rng;

use super::objects::LOCAL;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

pub struct Replicas {
    /// None for one that is down.
    processes: [Option<Podferry>; 2],
    config: Value,
    random: Rng,
}

impl Replicas {
    pub fn new(has_routes: bool, random: Rng) -> Self {
        let mut policies = vec![json!({"use": "builtin:defaults"})];
        if has_routes {
            let gateways = json!([{"namespace": "edge", "name": "public"}]);
            policies.push(json!({"use": "builtin:http-routes", "settings": {"gateways": gateways}}));
        }
        let sync = json!({"persistentVolumeClaims": {"selector": format!("!{LOCAL}")}});
        let config = json!({"policies": policies, "sync": sync, "guard": {"ingressDomains": ["blue.test"]}});
        Self { processes: [None, None], config, random }
    }

    /// Starts those that are down or have ended, as a kubelet does.
    pub fn start(&mut self, world: &World) {
        for (replica, process) in (0..).zip(&mut self.processes) {
            if process.as_ref().is_none_or(Podferry::has_ended) {
                *process = Some(world.spawn(self.config.clone(), replica));
            }
        }
    }

    /// Kills or stops one, the leader if there is one.
    pub fn disrupt(&mut self) {
        let victim = self.leaders().pop().unwrap_or_else(|| self.random.usize(..self.processes.len()));
        if self.random.bool() {
            self.processes[victim] = None;
        } else {
            self.processes[victim].iter().for_each(Podferry::terminate);
        }
    }

    pub fn stop_leader(&self) {
        for leader in self.leaders() {
            self.processes[leader].iter().for_each(Podferry::terminate);
        }
    }

    pub fn leaders(&self) -> Vec<usize> {
        let leads = |process: &Podferry| !process.has_ended() && process.leads(TENANT);
        (0..self.processes.len()).filter(|replica| self.processes[*replica].as_ref().is_some_and(leads)).collect()
    }

    pub fn check_leadership(&self) -> Result<(), Violation> {
        if self.leaders().len() > 1 { Err(Invariant::OneLeader.broken("both replicas lead")) } else { Ok(()) }
    }
}
