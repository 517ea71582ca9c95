//! A holder: an allocation or a named script, which holds leases and waits.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Tally;
use crate::{
    IncarnationId, LeaseId, Name, Timestamp,
    lease::{HolderState, LeaseState, event::Finish},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub(crate) name: Name,
    pub(crate) owner: Name,
    pub(crate) job: Option<IncarnationId>,
    /// It has the name of its lease, since the request gave none.
    pub(crate) anonymous: bool,
    pub(crate) state: HolderState,
    pub(crate) since: Timestamp,
    /// The arrival of this life's first request.
    pub(crate) born: u64,
    /// The live ones, and how many of them are queued, held and being revoked.
    pub(crate) leases: BTreeSet<LeaseId>,
    pub(crate) queued: u32,
    pub(crate) held: u32,
    pub(crate) revoking: u32,
    /// The outer lease that ended last, and whether any failed.
    pub(crate) last: Option<LeaseId>,
    pub(crate) failed: bool,
    /// A wait that is over keeps its answer until the holder asks, so that it binds the life that it began with.
    pub(crate) waits: BTreeMap<Name, Option<Finish>>,
    pub(crate) evictions: u32,
    /// The chain of a deadlock that is only reported.
    pub(crate) deadlocked: Option<String>,
    /// The chain that it was evicted for, until it runs again.
    pub(crate) evicted: Option<String>,
}

impl Holder {
    pub(crate) fn has_finished(&self) -> bool {
        matches!(self.state, HolderState::Finished | HolderState::Failed)
    }

    pub(crate) fn open_waits(&self) -> impl Iterator<Item = &Name> {
        self.waits.iter().filter(|(_, finish)| finish.is_none()).map(|(target, _)| target)
    }

    /// Whether it has something to lose by silence that no lease's TTL covers.
    pub(crate) fn is_timed(&self) -> bool {
        if self.state == HolderState::HeldBack { self.leases.is_empty() } else { !self.waits.is_empty() }
    }

    pub(crate) fn chain(&self) -> Option<&String> {
        self.deadlocked.as_ref().or(self.evicted.as_ref())
    }

    pub(super) fn finish(&mut self, at: Timestamp) {
        self.state = if self.failed { HolderState::Failed } else { HolderState::Finished };
        (self.since, self.deadlocked) = (at, None);
        self.waits.clear();
    }

    pub(super) fn tally(&mut self, lease: LeaseId, state: LeaseState, tally: Tally) {
        tally.count(&mut self.queued, state == LeaseState::Queued);
        tally.count(&mut self.held, state == LeaseState::Held);
        tally.count(&mut self.revoking, state == LeaseState::Revoking);
        if state != LeaseState::Ended {
            tally.list(&mut self.leases, lease);
        }
    }
}
