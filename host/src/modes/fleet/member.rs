//! What a replica knows of one tenant of the fleet, whoever serves it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use podferry_engine::client::{Cache, CacheState, Cluster, Scope};
use podferry_engine::supervisor::election::Sighting;
use podferry_engine::supervisor::lease;
use podferry_model::{Key, Names, kind};
use podferry_pipeline::config::TenantConfig;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::balance::{Assignment, LocalState};
use super::term::{RosterEntry, Term};
use crate::modes::host_namespace;
use crate::modes::reload::Reloader;

pub struct Member {
    pub entry: Arc<RosterEntry>,
    pub reloader: Option<Arc<Reloader>>,
    /// Ends the term that is under way.
    pub term: Option<CancellationToken>,
    /// It is dropped when its term has ended.
    pub is_leaving: bool,
    /// Terms in a row that ended with an error.
    pub failures: u32,
    names: Names,
    paused_until: Instant,
    tried: Option<Instant>,
    /// Keeps the watch of its Lease alive.
    _view: Cluster,
    leases: Arc<Cache>,
    key: Key,
    sighting: Sighting,
    lease_cache: CacheState,
}

impl Member {
    pub fn new(config: Arc<TenantConfig>, host: &Cluster) -> Result<Self> {
        let names = Names::new(&config.name, &host_namespace(&config, host)?);
        let (view, key) = (host.view(Some(&config.name)), lease::key(&names));
        Ok(Self {
            leases: view.cache(Scope::new(&kind::LEASE, &key.namespace)),
            _view: view,
            entry: RosterEntry::new(config).into(),
            reloader: None,
            term: None,
            is_leaving: false,
            failures: 0,
            paused_until: Instant::now(),
            tried: None,
            key,
            names,
            sighting: Sighting::default(),
            lease_cache: CacheState::Loading,
        })
    }

    /// Takes a changed entry, and ends a term that could not follow it.
    pub fn update(&mut self, config: &Arc<TenantConfig>, host: &Cluster) {
        let earlier = self.entry.latest();
        if Arc::ptr_eq(&earlier, config) || earlier.is_same_as(config) {
            return;
        }
        self.is_leaving |= host_namespace(config, host).ok().as_ref() != Some(&self.names.host_namespace);
        if earlier.needs_restart_for(config) {
            self.end_term();
        }
        self.paused_until = Instant::now();
        self.failures = 0;
        self.entry.replace(config.clone());
    }

    pub fn end_term(&self) {
        self.term.iter().for_each(CancellationToken::cancel);
    }

    /// Looks at the Lease. Returns the state of its cache, if that has changed.
    pub fn look(&mut self) -> Option<&CacheState> {
        let earlier = std::mem::replace(&mut self.lease_cache, self.leases.state());
        self.sighting.note(self.leases.get(&self.key));
        (self.lease_cache != earlier).then_some(&self.lease_cache)
    }

    pub fn assignment(&self) -> Assignment<'_> {
        let local = match &self.term {
            Some(stop) if !stop.is_cancelled() => LocalState::Serving,
            Some(_) => LocalState::Unavailable,
            None if self.lease_cache != CacheState::Ready || Instant::now() < self.paused_until => {
                LocalState::Unavailable
            }
            None if self.failures > 0 => LocalState::Doubtful,
            None => LocalState::Idle,
        };
        let free_for = self.sighting.free_for();
        Assignment {
            tenant: &self.names.tenant,
            holder: self.sighting.holder().filter(|_| free_for.is_none()),
            heir: self.sighting.heir(),
            free_for: free_for.unwrap_or_default(),
            local,
            tried: self.tried,
        }
    }

    /// The Lease as it is now, or null.
    pub fn lease(&self) -> Value {
        self.sighting.current()
    }

    pub fn begin_term(&mut self, shared: &Arc<Shared>, stop: CancellationToken) -> Term {
        (self.term, self.tried) = (Some(stop.clone()), Some(Instant::now()));
        Term {
            shared: shared.clone(),
            entry: self.entry.clone(),
            names: self.names.clone(),
            reloader: self.reloader.clone(),
            stop,
        }
    }

    pub fn pause(&mut self, length: Duration) {
        self.paused_until = Instant::now() + length;
    }
}
