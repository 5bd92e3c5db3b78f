//! Many tenants in one process, and many such processes.
//!
//! The roster says which tenants there are, and their Leases who serves each. A replica opens only the tenants whose
//! Lease it holds, so the others cost it one watch each.

mod member;
mod roster;
mod share;
mod term;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::member::Member;
pub use self::roster::Roster;
use podferry_engine::client::{Cluster, OverBudget};
use podferry_engine::serving::Ports;
use podferry_engine::sync::Host;
use podferry_engine::telemetry::Telemetry;
use podferry_pipeline::config::Config;
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;

use self::roster::Tenants;
use self::share::Move;
use self::term::Term;
use super::serve::Ended;
use super::{Plan, election, pause_after, preflight, reload, span};

/// A replica makes one move at each tick, so a start asks little of the host at once.
const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this long, a tenant that cannot be served no longer holds up a rollout.
const READY_WITHIN: Duration = Duration::from_secs(30);

/// A fleet whose config has been checked.
pub struct Fleet {
    runtime: Runtime,
    config: Arc<Config>,
    host: Cluster,
    /// Keeps the shared policies compiled, also while no tenant uses them.
    _policies: Pipeline,
}

struct Shared {
    runtime: Runtime,
    host: Host,
    ports: Arc<Ports>,
    identity: String,
}

struct Replica {
    shared: Arc<Shared>,
    members: BTreeMap<String, Member>,
    terms: JoinSet<(Term, Result<Ended>)>,
    telemetry: Arc<Telemetry>,
    stop: CancellationToken,
}

impl Fleet {
    /// An error here is one of usage. A fault in a Secret is not one: it concerns that tenant alone.
    pub async fn prepare(runtime: &Runtime, config: Arc<Config>, host: Cluster) -> Result<Self> {
        let mut shared = config.unlisted()?;
        // These are read from each tenant's own host namespace.
        shared.settings.policies.retain(|entry| !entry.source.starts_with("configmap://"));
        let policies = reload::load(runtime, &shared, &host, "default").await?.0;
        for tenant in config.listed()? {
            Plan::load(runtime, tenant, &host).await?;
        }
        Ok(Self { runtime: runtime.clone(), config, host, _policies: policies })
    }

    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(self, ports: Ports, stop: CancellationToken) -> Result<()> {
        let start = async {
            let version = preflight::wait_for(&self.host).await?;
            let mut roster = Roster::open(&self.config, &self.host).await?;
            let tenants = roster.tenants();
            anyhow::Ok((super::share(self.host.view("", None), version).await, roster, tenants))
        };
        let Some((host, roster, tenants)) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
        let (sender, mut tenants) = watch::channel(tenants);
        let _roster = AbortOnDropHandle::new(tokio::spawn(roster.follow(sender)));
        tenants.mark_changed();

        let identity = election::fleet_identity(self.host.env());
        tracing::info!(replica = identity, "joined the fleet");
        let shared = Arc::new(Shared { runtime: self.runtime.clone(), host, ports: Arc::new(ports), identity });
        let telemetry = self.host.env().telemetry.clone();
        let mut replica = Replica { shared, telemetry, members: BTreeMap::new(), terms: JoinSet::new(), stop };
        let outcome = replica.run(tenants).await;
        replica.stop.cancel();
        while replica.terms.join_next().await.is_some() {}
        outcome
    }
}

impl Replica {
    async fn run(&mut self, mut tenants: watch::Receiver<Tenants>) -> Result<()> {
        let (mut tick, began) = (tokio::time::interval(TICK), Instant::now());
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return Ok(()),
                changed = tenants.changed() => {
                    changed.context("the roster died")?;
                    self.enrol(&tenants.borrow_and_update());
                    self.telemetry.tenants_are_known();
                }
                Some(ended) = self.terms.join_next() => {
                    let (term, outcome) = ended.context("a controller died")?;
                    if self.conclude(term, outcome)? {
                        self.enrol(&tenants.borrow());
                    }
                }
                _ = tick.tick() => {
                    self.play();
                    if began.elapsed() >= READY_WITHIN {
                        self.telemetry.ready_despite_tenants();
                    }
                }
            }
        }
    }

    /// Makes the members those of the roster.
    fn enrol(&mut self, tenants: &Tenants) {
        let host = &self.shared.host.cluster;
        self.members.retain(|name, member| {
            match tenants.get(name) {
                Some(config) => member.update(config.clone(), host),
                None => member.is_leaving = true,
            }
            if member.is_leaving {
                member.end_term();
            }
            let is_gone = member.is_leaving && member.term.is_none();
            if is_gone {
                span(name).in_scope(|| tracing::info!("left the fleet; its host objects stay"));
                self.telemetry.forget(name);
            }
            !is_gone
        });
        for (name, config) in tenants {
            if !self.members.contains_key(name) {
                match Member::new(config.clone(), host) {
                    Ok(member) => drop(self.members.insert(name.clone(), member)),
                    Err(error) => tracing::error!("{error:#}"),
                }
                self.telemetry.starting(name);
                self.telemetry.leading(name, false);
            }
        }
    }

    /// Looks at all Leases, and makes the next move.
    fn play(&mut self) {
        let me = &self.shared.identity;
        for (name, member) in &mut self.members {
            if let Some(why) = member.look() {
                span(name).in_scope(|| tracing::error!("waiting for the right to Leases in its host namespace: {why}"));
            }
            if member.term.is_none() && !["", me].contains(&member.seat().holder) {
                self.telemetry.started(name);
            }
        }
        let seats: Vec<_> = self.members.values().map(Member::seat).collect();
        let Some(step) = share::next_move(me, &seats) else { return };
        let (name, act): (_, fn(&mut Self, &str)) = match step {
            Move::Take(name) => (name.to_owned(), Self::take),
            Move::Ask(name) => (name.to_owned(), Self::ask),
            Move::Yield(name) => (name.to_owned(), Self::hand_over),
        };
        span(&name).in_scope(|| act(self, &name));
    }

    fn take(&mut self, name: &str) {
        let Some(member) = self.members.get_mut(name) else { return };
        let (lease, mut term) = (member.lease(), member.begin_term(&self.shared, self.stop.child_token()));
        self.telemetry.starting(name);
        let run = async move {
            let outcome = term.run(lease).await;
            (term, outcome)
        };
        self.terms.spawn(run.in_current_span());
    }

    fn ask(&mut self, name: &str) {
        let Some(member) = self.members.get_mut(name) else { return };
        member.pause(TICK * 2);
        let (shared, lease) = (self.shared.clone(), member.lease());
        tokio::spawn(async move { election::ask_for(&shared.host.cluster, lease, &shared.identity).await });
    }

    fn hand_over(&mut self, name: &str) {
        let Some(member) = self.members.get(name) else { return };
        tracing::info!(to = member.seat().heir, "handing over");
        member.end_term();
    }

    /// Notes the end of a term. Returns whether its tenant was only waiting for that to leave.
    fn conclude(&mut self, term: Term, outcome: Result<Ended>) -> Result<bool> {
        let name = &term.config.name;
        let is_alone = self.members.len() == 1 && term.config.whole.fleet.is_none();
        let Some(member) = self.members.get_mut(name) else { return Ok(false) };
        self.telemetry.leading(name, false);
        let failures = std::mem::take(&mut member.failures);
        let pause = match span(name).in_scope(|| pause_after(outcome)) {
            Ok(pause) => pause,
            Err(error) if is_alone && !member.is_leaving && !error.is::<OverBudget>() => return Err(error),
            // One tenant's trouble is no reason to abandon the others.
            Err(error) => {
                span(name).in_scope(|| tracing::error!("{error:#}; trying again soon"));
                self.telemetry.readiness(name, "", Some(format!("{error:#}")));
                member.failures = failures + 1;
                LONGEST_PAUSE.min(Duration::from_secs(2u64.saturating_pow(member.failures)))
            }
        };
        // At least until the watch shows the Lease as it was left.
        member.pause(pause.max(TICK * 2));
        (member.term, member.plan) = (None, term.plan);
        Ok(member.is_leaving)
    }
}
