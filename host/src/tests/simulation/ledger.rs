//! What the tenant has said about its data, and so which host claims podferry may delete.
//!
//! The reclaim policy is taken from the class and from the users' own edits, never from what podferry wrote.

use std::collections::{BTreeMap, BTreeSet};

use podferry_testkit::{Change, Writer};

use super::objects::*;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

#[derive(Default)]
pub struct Ledger {
    /// The UIDs of the tenant's claims that have had a deletion timestamp.
    deleted: BTreeSet<String>,
    /// The UIDs of those that a user has stripped of podferry's finalizer.
    stripped: BTreeSet<String>,
    /// Whether a user's last edit of a claim's volume said `Retain`, by the claim's UID.
    edits: BTreeMap<String, bool>,
    /// By the UID of the host's claim.
    data: BTreeMap<String, Data>,
}

struct Data {
    owner: Owner,
    is_retained: bool,
    /// At some moment its claim was deleted and its policy was `Delete`. A `Retain` after that may come too late.
    is_forfeit: bool,
}

#[derive(Clone, PartialEq)]
enum Owner {
    Claim(String),
    /// The data has outlived its claim.
    Volume(String),
}

impl Owner {
    fn of(copy: &Value) -> Option<Self> {
        let uid = owner_uid(copy)?.to_owned();
        Some(if is_companion(copy) { Self::Volume(uid) } else { Self::Claim(uid) })
    }

    fn uid(&self) -> &str {
        let (Self::Claim(uid) | Self::Volume(uid)) = self;
        uid
    }

    fn is_done_with_data(&self, deleted: &BTreeSet<String>) -> bool {
        matches!(self, Self::Volume(_)) || deleted.contains(self.uid())
    }
}

impl Ledger {
    pub fn note_tenant_claim(&mut self, writer: Writer, Change { before, after: claim, .. }: &Change) {
        if claim.is_terminating() {
            self.deleted.insert(claim.uid().to_owned());
        }
        let was_held = before.as_ref().is_some_and(|before| has_finalizer(before, PODFERRY_FINALIZER));
        if writer == Writer::Test && was_held && !has_finalizer(claim, PODFERRY_FINALIZER) {
            self.stripped.insert(claim.uid().to_owned());
        }
        self.note_forfeits();
    }

    pub fn note_volume(&mut self, writer: Writer, Change { before, after: volume, .. }: &Change) {
        let is_edited = before.as_ref().is_some_and(|before| says_delete(before) != says_delete(volume));
        if writer == Writer::Client || !is_edited {
            return;
        }
        let (claim, is_retained) = (volume["spec"]["claimRef"]["uid"].text(), !says_delete(volume));
        self.edits.insert(claim.to_owned(), is_retained);
        for data in self.data.values_mut().filter(|data| [claim, volume.uid()].contains(&data.owner.uid())) {
            data.is_retained = is_retained;
        }
        self.note_forfeits();
    }

    pub fn judge_host_claim(&mut self, writer: Writer, change: &Change) -> Result<(), Violation> {
        let copy = &change.after;
        let Some(owner) = Owner::of(copy).filter(|_| is_bound(copy)) else { return Ok(()) };
        let is_retained = self.edits.get(owner.uid()).copied().unwrap_or(copy["spec"]["storageClassName"] == RETAINING);
        let new = Data { owner: owner.clone(), is_retained, is_forfeit: false };
        let data = self.data.entry(copy.uid().to_owned()).or_insert(new);
        if data.owner != owner {
            (data.owner, data.is_forfeit) = (owner, false);
        }
        if writer == Writer::Client && change.is_deletion && !data.is_forfeit {
            let has_proof = data.owner.is_done_with_data(&self.deleted);
            let invariant = if has_proof { Invariant::RetainedDataStays } else { Invariant::DeletionHasProof };
            return Err(invariant.broken(format!("podferry deleted {} ({})", copy.name(), copy.uid())));
        }
        self.note_forfeits();
        Ok(())
    }

    fn note_forfeits(&mut self) {
        for data in self.data.values_mut() {
            data.is_forfeit |= data.owner.is_done_with_data(&self.deleted) && !data.is_retained;
        }
    }

    /// Whether a claim went without podferry's leave, so that its copy must stay.
    pub fn was_stripped(&self, claim_uid: &str) -> bool {
        self.stripped.contains(claim_uid)
    }
}
