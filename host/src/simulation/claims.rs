//! The claims of one name. The requests for each step are those of `objects/claims/`.

use std::collections::VecDeque;

use fastrand::Rng;
use podferry_engine::claims::decide::{Binding, Claim, Copy, Reclaim, Step, decide, reclaim};
use podferry_model::Uid;
use serde_json::json;

use super::store::Store;
use super::{Fate, Violation, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    SweepsOrphans,
    IgnoresRetain,
}

#[derive(Debug)]
pub enum Request {
    SetFinalizer(bool),
    Create,
    Bind,
    ReadHost,
    /// Deletes the cached host claim if it copies this tenant claim.
    DeleteCopyOf(Uid),
    /// The same, unless the claim's volume says to keep it.
    Reclaim,
    /// Ends the pass unless the tenant's claim is still as it was seen.
    ReadTenant,
    /// Of the host claim at this version.
    TakeOver(usize),
}

/// What a host claim's markers name.
#[derive(Clone, Debug, PartialEq)]
enum Held {
    CopyOf(Uid),
    Kept,
    Foreign,
}

#[derive(Debug)]
pub struct Claims {
    bug: Option<Bug>,
    tenant: Store<Claim>,
    host: Store<Held>,
    /// The claims whose volume says `Retain`.
    retaining: Vec<Uid>,
    /// The claims that the tenant has deleted.
    proofs: Vec<Uid>,
    /// The tenant's claim as the present pass sees it, and its version.
    seen: (usize, Option<Claim>),
    pass: VecDeque<Request>,
    writes: u32,
}

fn new_claim(uid: &str, binding: Binding) -> Claim {
    Claim { uid: uid.into(), is_selected: true, has_finalizer: false, is_terminating: false, is_in_use: false, binding }
}

/// An API server drops a terminating claim with its last finalizer.
fn stored(claim: Claim) -> Option<Claim> {
    (!claim.is_terminating || claim.has_finalizer || claim.is_in_use).then_some(claim)
}

impl Claims {
    pub fn new(bug: Option<Bug>) -> Self {
        let (retaining, proofs, seen, pass) = Default::default();
        Self { bug, tenant: Store::new(), host: Store::new(), retaining, proofs, seen, pass, writes: 0 }
    }

    fn write_host(&mut self, version: usize, state: Option<Held>, fate: Fate) -> bool {
        self.writes += 1;
        version == self.host.version() && self.host.write(state, fate)
    }

    fn says_keep(&self, claim: &Claim) -> bool {
        let retains = self.retaining.contains(&claim.uid) && self.bug != Some(Bug::IgnoresRetain);
        let policy = if retains { "Retain" } else { "Delete" };
        let volume = json!({"spec": {"claimRef": {"uid": claim.uid}, "persistentVolumeReclaimPolicy": policy}});
        let bound = json!({"metadata": {"uid": claim.uid}, "spec": {"volumeName": "v"}});
        reclaim(&bound, Some(&volume), &bound) != Reclaim::Delete
    }

    fn patch(&mut self, claim: Claim, fate: Fate) -> bool {
        self.writes += 1;
        self.seen.0 == self.tenant.version() && self.tenant.write(stored(claim), fate)
    }
}

impl World for Claims {
    type Request = Request;

    fn begin_pass(&mut self) {
        self.seen = self.tenant.cached();
        let (version, held) = self.host.cached();
        let copy = match held.clone() {
            Some(Held::CopyOf(of)) => Some(Copy { of: Some(of), has_volume: true }),
            _ => None,
        };
        let claim = self.seen.1.clone().map(|claim| match (claim.binding, &held) {
            (Binding::StandIn, Some(Held::Kept)) => Claim { binding: Binding::Kept, ..claim },
            _ => claim,
        });
        self.pass.extend(match decide(claim.as_ref(), copy.as_ref()) {
            Step::AddFinalizer => vec![Request::SetFinalizer(true)],
            Step::RemoveFinalizer => vec![Request::SetFinalizer(false)],
            Step::Sync if copy.is_none() => vec![Request::Create],
            Step::Sync if claim.is_some_and(|claim| claim.binding == Binding::Open) => vec![Request::Bind],
            Step::TakeOver => vec![Request::ReadTenant, Request::TakeOver(version)],
            Step::Reclaim => vec![Request::ReadHost, Request::Reclaim, Request::SetFinalizer(false)],
            Step::ReportKept if self.bug != Some(Bug::SweepsOrphans) => vec![],
            Step::ReportKept | Step::Discard => {
                Vec::from_iter(copy.and_then(|copy| copy.of).map(Request::DeleteCopyOf))
            }
            Step::Sync | Step::Nothing | Step::AwaitVolume | Step::ReportLost => vec![],
        });
    }

    fn send(&mut self, request: Request, fate: Fate) -> Result<bool, Violation> {
        let claim = self.seen.1.clone().unwrap_or_else(|| new_claim("", Binding::Open));
        let (version, held) = self.host.cached();
        Ok(match request {
            Request::SetFinalizer(has_finalizer) => self.patch(Claim { has_finalizer, ..claim }, fate),
            Request::Bind => self.patch(Claim { binding: Binding::StandIn, ..claim }, fate),
            Request::Create if self.host.live().is_none() => {
                self.write_host(self.host.version(), Some(Held::CopyOf(claim.uid)), fate)
            }
            Request::Create | Request::ReadHost => self.host.read(fate).is_some(),
            Request::ReadTenant => self.tenant.read(fate).is_some() && self.seen.0 == self.tenant.version(),
            Request::TakeOver(version) => self.write_host(version, Some(Held::CopyOf(claim.uid)), fate),
            Request::Reclaim if held == Some(Held::CopyOf(claim.uid.clone())) && self.says_keep(&claim) => {
                self.write_host(version, Some(Held::Kept), fate)
            }
            Request::Reclaim => self.send(Request::DeleteCopyOf(claim.uid), fate)?,
            Request::DeleteCopyOf(uid) if held != Some(Held::CopyOf(uid.clone())) || self.host.live().is_none() => true,
            // The preconditions fail.
            Request::DeleteCopyOf(_) if version != self.host.version() => false,
            Request::DeleteCopyOf(uid) if !self.proofs.contains(&uid) => return Err(Violation::DeletedWithoutProof),
            Request::DeleteCopyOf(uid) if self.retaining.contains(&uid) => return Err(Violation::DeletedRetained),
            Request::DeleteCopyOf(_) => self.write_host(version, None, fate),
        })
    }

    fn pass(&mut self) -> &mut VecDeque<Request> {
        &mut self.pass
    }

    fn deliver(&mut self, to_tenant_cache: bool) -> bool {
        if to_tenant_cache { self.tenant.deliver() } else { self.host.deliver() }
    }

    fn disturb(&mut self, random: &mut Rng) {
        match random.u8(..17) {
            0..4 if self.tenant.live().is_none() => {
                let uid = format!("claim-{}", self.tenant.version());
                // One that leaves kept data alone gets another host name, and so is not of this model.
                let binding = if self.host.live() == Some(&Held::Kept) { Binding::StandIn } else { Binding::Open };
                self.tenant.set(Some(new_claim(&uid, binding)));
            }
            4..7 => {
                self.proofs.extend(self.tenant.live().map(|claim| claim.uid.clone()));
                self.tenant.change(|_| true, |claim| stored(Claim { is_terminating: true, ..claim }));
            }
            7..9 => self.tenant.change(|_| true, |claim| stored(Claim { is_in_use: !claim.is_in_use, ..claim })),
            9 => self.tenant.change(|_| true, |claim| Some(Claim { is_selected: !claim.is_selected, ..claim })),
            // The tenant is restored from before the claim, or is another cluster altogether.
            10 => self.tenant.change(|_| true, |_| None),
            11..13 => self.host.change(|_| true, |_| None),
            13 if self.host.live().is_none() => self.host.set(Some(Held::Foreign)),
            14..17 => self.retaining.extend(self.tenant.live().map(|claim| claim.uid.clone())),
            _ => {}
        }
    }

    fn progress(&mut self) {
        self.tenant.change(|claim| claim.is_in_use, |claim| stored(Claim { is_in_use: false, ..claim }));
        self.host.change(|held| *held == Held::Foreign, |_| None);
    }

    fn crash(&mut self, [tenant_lag, host_lag]: [usize; 2]) {
        self.tenant.hand_over(tenant_lag);
        self.host.hand_over(host_lag);
    }

    /// No deletion hangs, and a claim has its copy unless that is reported as lost, or the name as held by kept data.
    fn agrees(&self) -> bool {
        self.tenant.live().is_none_or(|claim| {
            let has_stand_in = claim.binding == Binding::StandIn;
            let is_served = match self.host.live() {
                Some(Held::CopyOf(uid)) if *uid == claim.uid => claim.has_finalizer && has_stand_in,
                Some(Held::Kept) => !has_stand_in,
                Some(_) => true,
                None => has_stand_in,
            };
            !claim.is_terminating && (is_served || !claim.is_selected)
        })
    }

    fn writes(&self) -> u32 {
        self.writes
    }
}
