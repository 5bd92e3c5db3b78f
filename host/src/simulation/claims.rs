//! The claims of one name. The requests for each step are those of `objects/claims.rs`.

use std::collections::VecDeque;

use fastrand::Rng;

use super::store::Store;
use super::{Fate, Violation, World};
use crate::objects::claims::{Claim, Step, decide};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    SweepsOrphans,
}

#[derive(Debug)]
pub enum Request {
    SetFinalizer(bool),
    Create,
    Bind,
    ReadHost,
    /// Deletes the cached host claim if it copies this tenant claim.
    DeleteCopyOf(String),
}

#[derive(Debug)]
pub struct Claims {
    bug: Option<Bug>,
    tenant: Store<Claim>,
    /// The UID in the host claim's marker. Somebody else's claim has none.
    host: Store<String>,
    /// The claims that the tenant has deleted.
    proofs: Vec<String>,
    /// The tenant's claim as the present pass sees it, and its version.
    seen: (usize, Option<Claim>),
    pass: VecDeque<Request>,
    writes: u32,
}

/// An API server drops a terminating claim with its last finalizer.
fn stored(claim: Claim) -> Option<Claim> {
    (!claim.is_terminating || claim.has_finalizer || claim.is_in_use).then_some(claim)
}

impl Claims {
    pub fn new(bug: Option<Bug>) -> Self {
        let (proofs, seen, pass) = Default::default();
        Self { bug, tenant: Store::new(), host: Store::new(), proofs, seen, pass, writes: 0 }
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
        let (claim, copy) = (self.seen.1.as_ref(), self.host.cached().1.filter(|uid| !uid.is_empty()));
        let uid = claim.map(|claim| claim.uid.clone()).unwrap_or_default();
        self.pass.extend(match decide(claim, copy.as_deref()) {
            Step::AddFinalizer => vec![Request::SetFinalizer(true)],
            Step::LetGo => vec![Request::SetFinalizer(false)],
            Step::Sync if copy.is_none() => vec![Request::Create],
            Step::Sync if claim.is_some_and(|claim| !claim.has_stand_in) => vec![Request::Bind],
            Step::Delete => vec![Request::ReadHost, Request::DeleteCopyOf(uid), Request::SetFinalizer(false)],
            Step::ReportKept if self.bug == Some(Bug::SweepsOrphans) => {
                vec![Request::DeleteCopyOf(copy.unwrap_or_default())]
            }
            Step::Sync | Step::Nothing | Step::ReportKept | Step::ReportLost => vec![],
        });
    }

    fn send(&mut self, request: Request, fate: Fate) -> Result<bool, Violation> {
        let claim = self.seen.1.clone().unwrap_or_default();
        Ok(match request {
            Request::SetFinalizer(has_finalizer) => self.patch(Claim { has_finalizer, ..claim }, fate),
            Request::Bind => self.patch(Claim { has_stand_in: true, ..claim }, fate),
            Request::Create if self.host.live().is_none() => {
                self.writes += 1;
                self.host.write(Some(claim.uid), fate)
            }
            Request::Create | Request::ReadHost => self.host.read(fate).is_some(),
            Request::DeleteCopyOf(uid) => match self.host.cached() {
                (_, copy) if copy.as_ref() != Some(&uid) || self.host.live().is_none() => true,
                // The preconditions fail.
                (version, _) if version != self.host.version() => false,
                _ if !self.proofs.contains(&uid) => return Err(Violation::DeletedWithoutProof),
                _ => {
                    self.writes += 1;
                    self.host.write(None, fate)
                }
            },
        })
    }

    fn pass(&mut self) -> &mut VecDeque<Request> {
        &mut self.pass
    }

    fn deliver(&mut self, to_tenant_cache: bool) -> bool {
        if to_tenant_cache { self.tenant.deliver() } else { self.host.deliver() }
    }

    fn disturb(&mut self, random: &mut Rng) {
        match random.u8(..14) {
            0..4 if self.tenant.live().is_none() => {
                let uid = format!("claim-{}", self.tenant.version());
                self.tenant.set(Some(Claim { uid, is_selected: true, ..Claim::default() }));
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
            13 if self.host.live().is_none() => self.host.set(Some(String::new())),
            _ => {}
        }
    }

    fn progress(&mut self) {
        self.tenant.change(|claim| claim.is_in_use, |claim| stored(Claim { is_in_use: false, ..claim }));
        self.host.change(String::is_empty, |_| None);
    }

    fn crash(&mut self, [tenant_lag, host_lag]: [usize; 2]) {
        self.tenant.hand_over(tenant_lag);
        self.host.hand_over(host_lag);
    }

    /// No deletion hangs, and a claim has its copy unless that is reported as lost, or the name as held by kept data.
    fn agrees(&self) -> bool {
        self.tenant.live().is_none_or(|claim| {
            let is_served = match self.host.live() {
                Some(uid) if *uid == claim.uid => claim.has_finalizer && claim.has_stand_in,
                Some(_) => true,
                None => claim.has_stand_in,
            };
            !claim.is_terminating && (is_served || !claim.is_selected)
        })
    }

    fn writes(&self) -> u32 {
        self.writes
    }
}
