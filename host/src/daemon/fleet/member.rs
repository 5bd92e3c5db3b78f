//! What a replica knows of one tenant of the fleet, whoever serves it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use podferry_engine::client::{Cluster, Scope, State};
use podferry_model::{Key, Names, kind};
use podferry_pipeline::config::TenantConfig;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::share::{Here, Seat};
use super::term::Term;
use crate::daemon::election::{self, Sighting};
use crate::daemon::{Plan, host_namespace};

pub struct Member {
    pub config: TenantConfig,
    pub plan: Option<Arc<Plan>>,
    /// Ends the term that is under way.
    pub term: Option<CancellationToken>,
    /// It is dropped when its term has ended.
    pub is_leaving: bool,
    /// Terms in a row that ended with an error.
    pub failures: u32,
    paused_until: Instant,
    /// Keeps the watch of its Lease alive.
    leases: Cluster,
    key: Key,
    sighting: Sighting,
    state: State,
}

impl Member {
    pub fn new(config: TenantConfig, host: &Cluster) -> Result<Self> {
        let key = lease_key(&config, host)?;
        Ok(Self {
            leases: host.view(&config.name, None),
            config,
            plan: None,
            term: None,
            is_leaving: false,
            failures: 0,
            paused_until: Instant::now(),
            key,
            sighting: Sighting::default(),
            state: State::Loading,
        })
    }

    /// Takes a changed entry, and ends a term that could not follow it.
    pub fn update(&mut self, config: TenantConfig, host: &Cluster) {
        self.is_leaving |= lease_key(&config, host).ok().as_ref() != Some(&self.key);
        if self.config.needs_restart_for(&config) {
            self.end_term();
        }
        if !self.config.is_same_as(&config) {
            (self.paused_until, self.failures) = (Instant::now(), 0);
        }
        self.config = config;
    }

    pub fn end_term(&self) {
        self.term.iter().for_each(CancellationToken::cancel);
    }

    /// Looks at the Lease. Returns a new reason why that cannot be done.
    pub fn look(&mut self) -> Option<String> {
        let cache = self.leases.cache(Scope::new(&kind::LEASE, &self.key.namespace));
        let earlier = std::mem::replace(&mut self.state, cache.state());
        self.sighting.note(cache.get(&self.key));
        match &self.state {
            State::Unavailable(why) if self.state != earlier => Some(why.clone()),
            _ => None,
        }
    }

    pub fn seat(&self) -> Seat<'_> {
        let free_for = self.sighting.free_for();
        let here = match &self.term {
            Some(stop) if !stop.is_cancelled() => Here::Serving,
            Some(_) => Here::Unavailable,
            None if self.state != State::Ready || Instant::now() < self.paused_until => Here::Unavailable,
            None if self.failures > 0 => Here::Doubtful,
            None => Here::Idle,
        };
        let lease = self.sighting.lease();
        let holder = if free_for.is_some() { "" } else { election::holder(lease) };
        Seat {
            tenant: &self.config.name,
            holder,
            heir: election::heir(lease),
            free_for: free_for.unwrap_or_default(),
            here,
        }
    }

    /// The Lease as it is now, or null.
    pub fn lease(&self) -> Value {
        self.sighting.current()
    }

    pub fn begin_term(&mut self, shared: &Arc<Shared>, stop: CancellationToken) -> Term {
        self.term = Some(stop.clone());
        Term {
            shared: shared.clone(),
            config: self.config.clone(),
            lease: self.key.clone(),
            plan: self.plan.clone(),
            stop,
        }
    }

    pub fn pause(&mut self, length: Duration) {
        self.paused_until = Instant::now() + length;
    }
}

fn lease_key(config: &TenantConfig, host: &Cluster) -> Result<Key> {
    Ok(election::lease_key(&Names::new(&config.name, &host_namespace(config, host)?)))
}
