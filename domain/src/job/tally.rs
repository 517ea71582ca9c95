//! A job's indexes. They follow from its allocations alone, so that a step costs what it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use super::{Allocation, AllocationStatus};
use crate::{AllocationId, Name, Timestamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Index {
    pub(super) groups: BTreeMap<Name, Box<Tally>>,
    /// How many allocations are of each version.
    pub(super) versions: BTreeMap<u32, u32>,
    /// Those that have ended and retired, by when they are dropped.
    pub(super) expiries: BTreeSet<(Timestamp, AllocationId)>,
}

/// An allocation fills a place from when it is placed until its job has no more use for it, or another replaces it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) counts: Counts,
    /// The places: by number, and for a system job by node.
    pub(super) members: BTreeMap<u32, AllocationId>,
    pub(super) canaries: BTreeMap<u32, AllocationId>,
    pub(super) stations: BTreeMap<Name, AllocationId>,
    /// Members and stations, by version.
    pub(super) cohorts: BTreeMap<u32, Box<Cohort>>,
    /// How many wanted allocations each node has.
    pub(super) on_node: BTreeMap<Name, u32>,
    pub(super) retries: BTreeSet<(Timestamp, AllocationId)>,
    pub(super) verdicts: BTreeSet<(Timestamp, AllocationId)>,
    pub(super) ready: u32,
    /// Members that are ready, and not on trial.
    pub(super) settled: u32,
    pub(super) healthy_canaries: u32,
    pub(super) stopping: u32,
    /// Those that failed, and are not to be replaced.
    pub(super) given_up: BTreeSet<AllocationId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cohort {
    pub(super) live: BTreeSet<AllocationId>,
    pub(super) complete: BTreeSet<AllocationId>,
    /// Failed or lost.
    pub(super) fallen: BTreeSet<AllocationId>,
    /// Of the live ones.
    pub(super) healthy: u32,
    pub(super) sound: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub pending: u32,
    pub running: u32,
    pub complete: u32,
    pub failed: u32,
    pub lost: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    Add,
    Remove,
}

impl Index {
    pub(super) fn enter(&mut self, entry: Entry, allocation: &Allocation, is_stationed: bool) {
        let placement = &allocation.placement;
        entry.count_in(&mut self.versions, &placement.version);
        if let Some(outcome) = allocation.outcome.as_ref().filter(|_| allocation.retired) {
            entry.list(&mut self.expiries, (outcome.kept_until, placement.id));
        }
        self.groups.entry(placement.group.clone()).or_default().enter(entry, allocation, is_stationed);
    }

    /// Separate from [`Self::enter`], so that a change does not free and rebuild a group's tally.
    pub(super) fn tidy(&mut self) {
        self.groups.retain(|_, tally| tally.counts != Counts::default());
    }
}

impl Tally {
    pub(super) fn empty() -> &'static Self {
        static EMPTY: LazyLock<Tally> = LazyLock::new(Tally::default);
        &EMPTY
    }

    /// Every allocation that fills a place.
    pub(super) fn placed(&self) -> impl Iterator<Item = AllocationId> {
        self.canaries.values().chain(self.members.values()).chain(self.stations.values()).copied()
    }

    /// The cohorts of versions before this one.
    pub(super) fn before(&self, version: u32) -> impl DoubleEndedIterator<Item = (u32, &Cohort)> + Clone {
        self.cohorts.range(..version).map(|(version, cohort)| (*version, cohort.as_ref()))
    }

    /// The versions before this one that still have live allocations.
    pub(super) fn live_before(&self, version: u32) -> impl Iterator<Item = u32> {
        self.before(version).filter(|(_, cohort)| !cohort.live.is_empty()).map(|(version, _)| version)
    }

    fn enter(&mut self, entry: Entry, allocation: &Allocation, is_stationed: bool) {
        let (placement, id, status) = (&allocation.placement, allocation.id(), allocation.status());
        entry.count(self.counts.of(status), true);
        entry.count(&mut self.stopping, allocation.is_live() && !allocation.is_wanted());
        if allocation.retired {
            return;
        }
        entry.count(&mut self.ready, allocation.is_ready());
        match &allocation.outcome {
            None => entry.count_in(&mut self.on_node, &placement.node),
            Some(outcome) => match outcome.retry_at {
                Some(time) => entry.list(&mut self.retries, (time, id)),
                None if status != AllocationStatus::Complete => entry.list(&mut self.given_up, id),
                None => {}
            },
        }
        if let Some((time, _)) = allocation.verdict() {
            entry.list(&mut self.verdicts, (time, id));
        }
        let is_healthy = allocation.is_live() && allocation.healthy == Some(true);
        if placement.canary {
            entry.count(&mut self.healthy_canaries, is_healthy);
            return entry.map(&mut self.canaries, &placement.index, id);
        }
        if is_stationed {
            entry.map(&mut self.stations, &placement.node, id);
        } else {
            entry.map(&mut self.members, &placement.index, id);
        }
        entry.count(&mut self.settled, allocation.is_ready() && allocation.open_trial().is_none());
        let cohort = self.cohorts.entry(placement.version).or_default();
        entry.count(&mut cohort.healthy, is_healthy);
        entry.count(&mut cohort.sound, allocation.is_sound());
        match status {
            AllocationStatus::Pending | AllocationStatus::Running => entry.list(&mut cohort.live, id),
            AllocationStatus::Complete => entry.list(&mut cohort.complete, id),
            AllocationStatus::Failed | AllocationStatus::Lost => entry.list(&mut cohort.fallen, id),
        }
        if cohort.len() == 0 {
            self.cohorts.remove(&placement.version);
        }
    }
}

impl Cohort {
    pub(super) fn len(&self) -> u32 {
        (self.live.len() + self.complete.len() + self.fallen.len()) as u32
    }
}

impl Counts {
    pub fn live(&self) -> u32 {
        self.pending + self.running
    }

    fn of(&mut self, status: AllocationStatus) -> &mut u32 {
        match status {
            AllocationStatus::Pending => &mut self.pending,
            AllocationStatus::Running => &mut self.running,
            AllocationStatus::Complete => &mut self.complete,
            AllocationStatus::Failed => &mut self.failed,
            AllocationStatus::Lost => &mut self.lost,
        }
    }
}

impl Entry {
    fn count(self, count: &mut u32, applies: bool) {
        match self {
            Self::Add => *count += u32::from(applies),
            Self::Remove => *count -= u32::from(applies),
        }
    }

    fn count_in<K: Ord + Clone>(self, counts: &mut BTreeMap<K, u32>, key: &K) {
        let count = counts.entry(key.clone()).or_default();
        self.count(count, true);
        if *count == 0 {
            counts.remove(key);
        }
    }

    pub(super) fn list<T: Ord>(self, set: &mut BTreeSet<T>, item: T) {
        match self {
            Self::Add => set.insert(item),
            Self::Remove => set.remove(&item),
        };
    }

    fn map<K: Ord + Clone>(self, map: &mut BTreeMap<K, AllocationId>, key: &K, id: AllocationId) {
        match self {
            Self::Add => map.insert(key.clone(), id),
            Self::Remove => map.remove(key),
        };
    }
}
