//! The pods of one name. The requests for each action are those of `pods/{mod,up,down}.rs`.

use std::collections::VecDeque;

use fastrand::Rng;
use podferry_engine::nodes::Placement;
use podferry_engine::pods::decide::{Action, Pod, decide};

use podferry_model::Uid;

use super::store::Store;
use super::{Fate, Violation, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    NamesEachTryAnew,
    RecreatesLostPods,
    ForgetsDepartedPods,
    TrustsInheritedCache,
    DeletesByName,
    LeavesOrphans,
    AlwaysWritesStatus,
}

/// A pod of either side. One that has no tenant UID is somebody else's.
#[derive(Clone, Debug, PartialEq)]
struct Stored {
    uid: usize,
    is_bound: bool,
    state: Pod,
}

impl Stored {
    fn is_foreign(&self) -> bool {
        self.state.tenant_uid.is_none()
    }

    /// As an API server deletes: at once without a grace period, and otherwise never later than before.
    fn deleted(mut self, grace: i64) -> Option<Self> {
        self.state.deleting = Some(self.state.deleting.map_or(grace, |earlier| earlier.min(grace)));
        (grace > 0 && self.is_bound && !self.state.finished).then_some(self)
    }
}

#[derive(Debug)]
pub enum Request {
    Bind,
    /// Stops the pass unless the tenant's pod is as it was read.
    CheckTenantPod,
    ConfirmOrphan,
    ConfirmNoHostPod,
    Create,
    WriteStatus {
        started: bool,
        finished: bool,
    },
    DeleteHost(i64),
    DeleteTenant(i64),
}

#[derive(Debug)]
pub struct Pods {
    bug: Option<Bug>,
    tenant: Store<Stored>,
    host: Store<Stored>,
    /// Host pods under other names, which only a bug makes.
    strays: Vec<Stored>,
    /// The tenant pods that have ever shown a start.
    recorded_starts: Vec<Option<Uid>>,
    /// The tenant's version when this process began to lead.
    inherited: usize,
    /// The two pods as the present pass sees them, and the tenant's version.
    seen: (Option<Stored>, Option<Stored>, usize),
    pass: VecDeque<Request>,
    writes: u32,
}

impl Pods {
    pub fn new(bug: Option<Bug>) -> Self {
        let (strays, recorded_starts, seen, pass) = Default::default();
        let (tenant, host) = (Store::new(), Store::new());
        Self { bug, tenant, host, strays, recorded_starts, inherited: 0, seen, pass, writes: 0 }
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn create(&mut self, uid: Option<Uid>, fate: Fate) -> Result<bool, Violation> {
        let state = Pod { tenant_uid: uid.clone(), grace: 30, ..Pod::default() };
        let pod = Stored { uid: self.host.version(), is_bound: true, state };
        match self.host.live() {
            _ if fate == Fate::Dropped => return Ok(false),
            Some(_) if self.has(Bug::NamesEachTryAnew) => self.strays.push(pod),
            // The name is taken, and the object that has it is read into the cache.
            Some(_) => drop(self.host.read(fate)),
            None if self.recorded_starts.contains(&uid) => return Err(Violation::RanAgain),
            None => drop(self.write_host(Some(pod), fate)),
        }
        let copies = self.strays.iter().chain(self.host.live()).filter(|pod| pod.state.tenant_uid == uid);
        if copies.count() > 1 { Err(Violation::TwoHostPods) } else { Ok(false) }
    }

    fn write_tenant(&mut self, state: Option<Stored>, fate: Fate) -> bool {
        self.writes += 1;
        let is_answered = self.tenant.write(state.clone(), fate);
        (self.seen.0, self.seen.2) = (state, self.tenant.version());
        is_answered
    }

    fn write_host(&mut self, state: Option<Stored>, fate: Fate) -> bool {
        self.writes += 1;
        self.host.write(state, fate)
    }

    fn start_on_host(&mut self) {
        let waits = |pod: &Stored| !pod.state.started && pod.state.deleting.is_none();
        self.host.change(waits, |pod| Some(Stored { state: Pod { started: true, ..pod.state }, ..pod }));
    }
}

impl World for Pods {
    type Request = Request;

    fn begin_pass(&mut self) {
        let (version, tenant) = self.tenant.cached();
        let host = self.host.cached().1.filter(|host| !host.is_foreign());
        let departed =
            self.host.departed.iter().rfind(|last| !last.is_foreign() && !self.has(Bug::ForgetsDepartedPods));
        let known = tenant.as_ref().map(|pod| pod.state.clone().with_start_of(departed.map(|last| &last.state)));
        let is_unbound = tenant.as_ref().is_some_and(|pod| !pod.is_bound);
        let placement = if is_unbound { Placement::Bind(String::new()) } else { Placement::Placed };

        for action in decide(known.as_ref(), host.as_ref().map(|host| &host.state), &placement) {
            let ended = Request::WriteStatus { started: known.as_ref().is_some_and(|pod| pod.started), finished: true };
            let requests =
                match action {
                    Action::Bind(_) => vec![Request::Bind],
                    Action::MarkLost if self.has(Bug::RecreatesLostPods) => vec![Request::Create],
                    Action::Create if version <= self.inherited && !self.has(Bug::TrustsInheritedCache) => {
                        vec![Request::CheckTenantPod, Request::Create]
                    }
                    Action::Create => vec![Request::Create],
                    Action::MirrorStatus => Vec::from_iter(host.as_ref().map(|host| Request::WriteStatus {
                        started: host.state.started,
                        finished: host.state.finished,
                    })),
                    Action::DeleteHost { grace } => vec![Request::DeleteHost(grace)],
                    Action::DeleteTenant { grace } => vec![Request::DeleteTenant(grace)],
                    Action::DeleteOrphan { .. } if self.has(Bug::LeavesOrphans) => vec![],
                    Action::DeleteOrphan { grace } => vec![Request::ConfirmOrphan, Request::DeleteHost(grace)],
                    Action::MarkLost => vec![Request::ConfirmNoHostPod, ended],
                    Action::Release => vec![Request::ConfirmNoHostPod, ended, Request::DeleteTenant(0)],
                    Action::AwaitNode(_) | Action::Update | Action::RenewTokens | Action::CleanUp => vec![],
                };
            self.pass.extend(requests);
        }
        self.seen = (tenant, host, version);
    }

    fn send(&mut self, request: Request, fate: Fate) -> Result<bool, Violation> {
        let (pod, host, version) = self.seen.clone();
        let uid = pod.as_ref().map(|pod| pod.state.tenant_uid.clone()).unwrap_or_default();
        let live_pod = self.tenant.live().filter(|live| live.state.tenant_uid == uid).cloned();
        Ok(match request {
            Request::CheckTenantPod => self.tenant.read(fate).is_some() && self.tenant.version() == version,
            Request::ConfirmOrphan => {
                let owner = host.map(|host| host.state.tenant_uid);
                self.tenant.read(fate).is_some_and(|live| live.map(|live| live.state.tenant_uid) != owner)
            }
            Request::ConfirmNoHostPod => {
                self.host.read(fate).is_some_and(|live| live.is_none_or(|live| live.state.tenant_uid != uid))
            }
            Request::Bind => match live_pod.filter(|live| !live.is_bound) {
                Some(live) => self.write_tenant(Some(Stored { is_bound: true, ..live }), fate),
                None => false,
            },
            Request::Create => self.create(uid, fate)?,
            Request::WriteStatus { started, finished } => match pod {
                Some(pod)
                    if !self.has(Bug::AlwaysWritesStatus)
                        && (pod.state.finished || (pod.state.started, pod.state.finished) == (started, finished)) =>
                {
                    true
                }
                Some(mut pod) if self.tenant.version() == version => {
                    (pod.state.started, pod.state.finished) = (started, finished);
                    if started && fate != Fate::Dropped {
                        self.recorded_starts.push(uid);
                    }
                    self.write_tenant(Some(pod), fate)
                }
                _ => false,
            },
            Request::DeleteTenant(grace) => live_pod.is_none_or(|live| self.write_tenant(live.deleted(grace), fate)),
            Request::DeleteHost(grace) => {
                let is_meant = |live: &&Stored| {
                    self.has(Bug::DeletesByName) || Some(live.uid) == host.as_ref().map(|host| host.uid)
                };
                match self.host.live().filter(is_meant).cloned() {
                    Some(live) if live.is_foreign() => return Err(Violation::TouchedForeign),
                    Some(live) => self.write_host(live.deleted(grace), fate),
                    None => true,
                }
            }
        })
    }

    fn pass(&mut self) -> &mut VecDeque<Request> {
        &mut self.pass
    }

    fn deliver(&mut self, to_tenant_cache: bool) -> bool {
        if to_tenant_cache { self.tenant.deliver() } else { self.host.deliver() }
    }

    fn disturb(&mut self, random: &mut Rng) {
        let grace = [0, 5, 30][random.usize(..3)];
        match random.u8(..16) {
            0..4 if self.tenant.live().is_none() => {
                let uid = self.tenant.version();
                let state = Pod { tenant_uid: Uid::read(&format!("pod-{uid}")), grace: 30, ..Pod::default() };
                self.tenant.set(Some(Stored { uid, is_bound: random.bool(), state }));
            }
            4..6 => self.tenant.change(|_| true, |pod| pod.deleted(grace)),
            6..10 => self.start_on_host(),
            10 => self.host.change(
                |pod| pod.state.started,
                |pod| Some(Stored { state: Pod { finished: true, ..pod.state }, ..pod }),
            ),
            11..13 => self.host.change(|pod| pod.state.deleting.is_some() || pod.is_foreign(), |_| None),
            // An eviction, or with no grace period a lost node.
            13..15 => self.host.change(|_| true, |pod| pod.deleted(grace)),
            15 if self.host.live().is_none() => {
                self.host.set(Some(Stored { uid: self.host.version(), is_bound: true, state: Pod::default() }));
            }
            _ => {}
        }
    }

    fn progress(&mut self) {
        self.host.change(|pod| pod.state.deleting.is_some() || pod.is_foreign(), |_| None);
        self.start_on_host();
    }

    fn crash(&mut self, [tenant_lag, host_lag]: [usize; 2]) {
        self.tenant.hand_over(tenant_lag);
        self.host.hand_over(host_lag);
        self.inherited = self.tenant.version();
    }

    fn agrees(&self) -> bool {
        match (self.tenant.live(), self.host.live()) {
            (Some(tenant), Some(host)) => tenant.state == host.state && tenant.state.deleting.is_none(),
            (Some(tenant), None) => tenant.state.finished && tenant.state.deleting.is_none(),
            (None, host) => host.is_none(),
        }
    }

    fn writes(&self) -> u32 {
        self.writes
    }
}
