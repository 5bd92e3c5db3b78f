//! Many tenants in one process, and many such processes.
//!
//! The roster says which tenants there are, and their Leases who serves each. A replica opens only the tenants whose
//! Lease it holds, so the others cost it one watch each.

mod balance;
mod member;
mod pace;
mod roster;
mod term;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use podferry_engine::client::{CacheState, OverBudget, Writer};
use podferry_engine::health::{Problem, Subject};
use podferry_engine::panic;
use podferry_engine::serving::Ports;
use podferry_engine::supervisor::election::{self, Candidate};
use podferry_engine::supervisor::{pause_after, start};
use podferry_engine::sync::Host;
use podferry_engine::telemetry::Telemetry;
use podferry_model::Names;
use podferry_pipeline::config::Config;
use podferry_pipeline::policy::Runtime;
use podferry_pipeline::translate::Pipeline;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::balance::Move;
use self::member::Member;
use self::pace::Pace;
use self::term::{Term, TermEnd};
use super::span;
use crate::sources::{self, Source};

pub use self::roster::{Roster, Tenants};

/// A replica makes at most one move at each tick, so a start asks little of the host at once.
const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this long, a tenant that cannot be served no longer holds up a rollout.
const READY_WITHIN: Duration = Duration::from_secs(30);
const AFTER_LOST_LEASE: Duration = Duration::from_secs(1);
/// A replica that stops would otherwise open a connection for each Lease, and run out of time for many.
const RESIGNING_AT_ONCE: usize = 16;

/// A fleet whose config has been checked.
pub struct Fleet {
    runtime: Runtime,
    config: Arc<Config>,
    host: Writer,
    /// Keeps the shared local policies compiled, also while no tenant uses them.
    _policies: Pipeline,
}

struct Shared {
    runtime: Runtime,
    host: Host,
    ports: Arc<Ports>,
    candidate: Candidate,
    pace: Mutex<Pace>,
    resigning: Semaphore,
}

struct Replica {
    shared: Arc<Shared>,
    members: BTreeMap<String, Member>,
    /// The tenants that the roster has found fault with.
    faulty: BTreeSet<String>,
    terms: JoinSet<(Term, Result<TermEnd>)>,
    telemetry: Arc<Telemetry>,
    stop: CancellationToken,
}

impl Fleet {
    /// An error here is one of usage, in what all tenants share. What is wrong with one concerns that tenant alone.
    pub async fn prepare(runtime: &Runtime, config: Arc<Config>, host: Writer) -> Result<Self> {
        let mut shared = config.unlisted()?;
        let is_remote = |source: &str| Source::parse(source, &shared.base_dir).is_ok_and(|source| source.is_remote());
        shared.settings.policies.retain(|entry| !is_remote(&entry.source));
        let policies = sources::load(runtime, &shared, &host, &Names::new(&shared.name, "default")).await?;
        Ok(Self { runtime: runtime.clone(), config, host, _policies: policies })
    }

    /// Returns when it has been stopped, or when it cannot go on.
    pub async fn run(self, ports: Ports, stop: CancellationToken) -> Result<()> {
        let start = async {
            start::wait_for(&self.host, |_| {}).await?;
            Roster::open(&self.config, &self.host).await
        };
        let Some(mut roster) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
        let (sender, mut tenants) = watch::channel(roster.tenants());
        let _roster = AbortOnDropHandle::new(tokio::spawn(roster.follow(sender)));
        tenants.mark_changed();

        let candidate = Candidate::new(self.host.env(), None);
        tracing::info!(replica = candidate.identity, "joined the fleet");
        let host = Host::new(self.host.clone());
        let mut replica = Replica {
            shared: Arc::new(Shared {
                runtime: self.runtime.clone(),
                host,
                ports: Arc::new(ports),
                candidate,
                pace: Mutex::default(),
                resigning: Semaphore::new(RESIGNING_AT_ONCE),
            }),
            telemetry: self.host.env().telemetry.clone(),
            members: BTreeMap::new(),
            faulty: BTreeSet::new(),
            terms: JoinSet::new(),
            stop,
        };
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
        let host = &self.shared.host.writer;
        for (name, member) in &mut self.members {
            match tenants.configs.get(name) {
                Some(config) => member.update(config, host),
                None => member.is_leaving = true,
            }
            if member.is_leaving {
                member.end_term();
            }
        }
        for (name, _) in self.members.extract_if(.., |_, member| member.is_leaving && member.term.is_none()) {
            span(&name).in_scope(|| tracing::info!("left the fleet; its host objects stay"));
            self.telemetry.forget(&name);
        }

        let mut problems = tenants.problems.clone();
        for (name, config) in &tenants.configs {
            if self.members.contains_key(name) {
                continue;
            }
            match Member::new(config.clone(), host) {
                Ok(member) => {
                    self.members.insert(name.clone(), member);
                    self.telemetry.starting(name);
                    self.telemetry.leading(name, false);
                }
                Err(error) => {
                    tracing::error!("{error:#}");
                    problems.entry(name.clone()).or_default().push(Problem::failure(error));
                }
            }
        }
        self.report_entries(problems);
    }

    /// A tenant that has nothing but a faulty entry has its metrics too, so that an alert finds it.
    fn report_entries(&mut self, problems: BTreeMap<String, Vec<Problem>>) {
        for name in std::mem::take(&mut self.faulty) {
            match self.members.contains_key(&name) {
                true => self.telemetry.report(&name, Subject::Entry, None),
                false => self.telemetry.forget(&name),
            }
        }
        for (name, problems) in problems {
            self.telemetry.report(&name, Subject::Entry, problems);
            if !self.members.contains_key(&name) {
                self.telemetry.leading(&name, false);
            }
            self.faulty.insert(name);
        }
    }

    /// Looks at all Leases, and makes the next move.
    fn play(&mut self) {
        let me = &self.shared.candidate.identity;
        for (name, member) in &mut self.members {
            match member.look() {
                Some(CacheState::Unavailable(why)) => {
                    let text = format!("waiting for the right to Leases in its host namespace: {why}");
                    span(name).in_scope(|| tracing::error!("{text}"));
                    self.telemetry.report(name, Subject::Start, [Problem::failure(text)]);
                }
                Some(CacheState::Failing(why)) => {
                    let text = format!("waiting for the host to list its Lease: {why}");
                    self.telemetry.report(name, Subject::Start, [Problem::failure(text)]);
                }
                _ => {}
            }
            if member.term.is_none() && member.assignment().holder.is_some_and(|holder| holder != me) {
                self.telemetry.served_elsewhere(name);
            }
        }
        let assignments: Vec<_> = self.members.values().map(Member::assignment).collect();
        let Some(step) = balance::next_move(me, &assignments) else { return };
        let (name, act): (_, fn(&mut Self, &str)) = match step {
            Move::Take(_) | Move::Ask(_) if !self.shared.pace.lock().is_due(Instant::now()) => return,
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
        let began = Instant::now();
        self.shared.pace.lock().begin(began);
        let run = async move {
            let outcome =
                panic::catch(Box::pin(term.run(lease, began))).await.unwrap_or_else(|panic| Err(panic.into()));
            (term, outcome)
        };
        self.terms.spawn(run.in_current_span());
    }

    fn ask(&mut self, name: &str) {
        let Some(member) = self.members.get_mut(name) else { return };
        member.pause(TICK * 2);
        let (shared, lease) = (self.shared.clone(), member.lease());
        tokio::spawn(async move { election::ask_for(&shared.host.writer, lease, &shared.candidate.identity).await });
    }

    fn hand_over(&mut self, name: &str) {
        let Some(member) = self.members.get(name) else { return };
        tracing::info!(to = member.assignment().heir, "handing over");
        member.end_term();
    }

    /// Notes the end of a term. Returns whether its tenant was only waiting for that to leave.
    fn conclude(&mut self, term: Term, outcome: Result<TermEnd>) -> Result<bool> {
        let name = &term.names.tenant;
        let is_alone = self.members.len() == 1 && term.entry.latest().whole.fleet.is_none();
        let Some(member) = self.members.get_mut(name) else { return Ok(false) };
        self.telemetry.leading(name, false);
        self.telemetry.starting(name);
        let failures = std::mem::take(&mut member.failures);
        let pause = match span(name).in_scope(|| pause_after_term(outcome)) {
            Ok(pause) => pause,
            Err(error) if is_alone && !member.is_leaving && !error.is::<OverBudget>() => return Err(error),
            // One tenant's trouble is no reason to abandon the others.
            Err(error) => {
                span(name).in_scope(|| tracing::error!("{error:#}; trying again soon"));
                self.telemetry.report(name, Subject::Start, [Problem::failure(error)]);
                member.failures = failures + 1;
                LONGEST_PAUSE.min(Duration::from_secs(2u64.saturating_pow(member.failures)))
            }
        };
        // At least until the watch shows the Lease as it was left.
        member.pause(pause.max(TICK * 2));
        member.term = None;
        member.reloader = term.reloader;
        Ok(member.is_leaving)
    }
}

fn pause_after_term(outcome: Result<TermEnd>) -> Result<Duration> {
    match outcome {
        Ok(TermEnd::Outbid) => Ok(Duration::ZERO),
        Ok(TermEnd::LeaseLost) => {
            tracing::warn!("lost the Lease, and stopped writing");
            Ok(AFTER_LOST_LEASE)
        }
        Ok(TermEnd::Served(ended)) => pause_after(Ok(ended)),
        Err(error) => pause_after(Err(error)),
    }
}
