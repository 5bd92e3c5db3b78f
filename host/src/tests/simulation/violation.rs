//! What must hold in every history.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Invariant {
    /// A tenant pod has at most one host pod.
    OneHostPod,
    /// A pod never runs again once the tenant has recorded its start.
    RunsOnce,
    /// A running host pod is deleted only if its tenant pod is deleted or has finished.
    LivePodsStay,
    /// What somebody else made on the host is never changed or deleted.
    ForeignUntouched,
    /// A host claim with data is deleted only if the tenant deleted its claim, or let its volume go.
    DeletionHasProof,
    /// Data whose volume says `Retain` is never deleted.
    RetainedDataStays,
    /// At most one replica leads.
    OneLeader,
    NoPanic,
    /// Once the faults stop, both clusters come to agree.
    Agreement,
    /// They do so long before the periodic sweep.
    NoLostWakeUp,
    /// Then nothing is written, even by a new leader.
    WritesStop,
    /// And requests of any kind are few.
    BoundedRequests,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub invariant: Invariant,
    evidence: String,
}

impl Invariant {
    pub fn broken(self, evidence: impl Into<String>) -> Violation {
        Violation { invariant: self, evidence: evidence.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} is violated: {}", self.invariant, self.evidence)
    }
}
