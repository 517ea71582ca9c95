//! A pool's live leases, sorted so that the allocator never looks at a waiter that it cannot serve.
//!
//! Waiters that ask for the same form a *lane*: if its head does not fit, none of it does. Each key that is under
//! its own limit shows its first head, its *front*.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use super::{Lease, Tally};
use crate::{LeaseId, Name, lease::LeaseState, spec::LeaseAsk};

/// After this many, freed slots that a request can use are kept for it.
pub(crate) const MOST_OVERTAKES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    pub(crate) waiters: BTreeSet<Rank>,
    /// Waiters that may not be overtaken again.
    pub(crate) starved: BTreeSet<Rank>,
    /// Leases that have their slots, by arrival.
    pub(crate) served: BTreeSet<(u64, LeaseId)>,
    /// The requests of evicted holders, which are not in line yet.
    pub(crate) held_back: BTreeSet<LeaseId>,
    /// The other pools that waiters ask for.
    pub(crate) links: BTreeMap<Name, BTreeSet<LeaseId>>,
    pub(crate) stalled: u32,
    keys: BTreeMap<Name, KeyLine>,
    fronts: BTreeMap<Rank, Name>,
}

/// The lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(super) heir: Reverse<bool>,
    pub(super) priority: Reverse<i32>,
    pub(super) arrival: u64,
    pub(crate) lease: LeaseId,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct KeyLine {
    lanes: BTreeMap<u64, BTreeSet<Rank>>,
    heads: BTreeSet<Rank>,
    front: Option<Rank>,
}

impl Line {
    pub(crate) fn front_after(&self, rank: Bound<Rank>) -> Option<(Rank, &Name)> {
        self.fronts.range((rank, Bound::Unbounded)).next().map(|(rank, key)| (*rank, key))
    }

    pub(crate) fn head_after(&self, key: &Name, rank: Rank) -> Option<Rank> {
        self.keys.get(key)?.heads.range((Bound::Excluded(rank), Bound::Unbounded)).next().copied()
    }

    /// Those that have slots, then the line, then those held back.
    pub(crate) fn leases(&self) -> impl Iterator<Item = LeaseId> {
        let served = self.served.iter().map(|(_, id)| *id);
        served.chain(self.waiters.iter().map(|rank| rank.lease)).chain(self.held_back.iter().copied())
    }

    /// From 1. It counts from both ends, and gives up if neither is within `reach`.
    pub(crate) fn place(&self, rank: Rank, reach: usize) -> Option<usize> {
        let ends = self.waiters.iter().zip(self.waiters.iter().rev());
        ends.take(reach).enumerate().find_map(|(passed, (first, last))| match rank {
            _ if *first == rank => Some(passed + 1),
            _ if *last == rank => Some(self.waiters.len() - passed),
            _ => None,
        })
    }

    pub(super) fn keys(&self) -> Vec<Name> {
        self.keys.keys().cloned().collect()
    }

    /// `ask` is the lease's first of this pool. The caller then reviews its key.
    pub(super) fn tally(&mut self, lease: &Lease, ask: &LeaseAsk, tally: Tally) {
        if lease.state != LeaseState::Queued {
            return tally.list(&mut self.served, (lease.terms.arrival, lease.id()));
        }
        if lease.held_back {
            return tally.list(&mut self.held_back, lease.id());
        }
        let (rank, shape) = (lease.rank(), lease.shape());
        tally.list(&mut self.waiters, rank);
        tally.count(&mut self.stalled, lease.stalled);
        if lease.is_starved() {
            tally.list(&mut self.starved, rank);
        }
        for pool in lease.pools().filter(|pool| **pool != ask.pool) {
            tally.group(&mut self.links, pool, lease.id());
        }
        let key = self.keys.entry(ask.key.clone()).or_default();
        let lane = key.lanes.entry(shape).or_default();
        if let Some(head) = lane.first() {
            key.heads.remove(head);
        }
        tally.list(lane, rank);
        if let Some(head) = lane.first() {
            key.heads.insert(*head);
        } else {
            key.lanes.remove(&shape);
        }
    }

    pub(super) fn review(&mut self, name: &Name, has_room: bool) {
        let Some(key) = self.keys.get_mut(name) else { return };
        let front = key.heads.first().copied().filter(|_| has_room);
        if front != key.front {
            if let Some(earlier) = std::mem::replace(&mut key.front, front) {
                self.fronts.remove(&earlier);
            }
            self.fronts.extend(front.map(|rank| (rank, name.clone())));
        }
        if key.lanes.is_empty() {
            self.keys.remove(name);
        }
    }
}
