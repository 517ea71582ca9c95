//! Groups that wait for room, and handing it to them in the step that frees it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    mem,
};

use foldhash::HashMap;

use super::{
    JobTopic, cover,
    reconcile::{FEW_NODES, reconcile},
    revisit,
};
use crate::{
    Cell, IncarnationId, Name, Timestamp,
    cell::Step,
    job::{Job, Reservation, placement::Placer},
};

/// The higher priority first, and then the job that has waited longer.
type Rank = (Reverse<u8>, Timestamp);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Waiter {
    rank: Rank,
    job: IncarnationId,
    group: Name,
    version: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Waiters {
    /// By what they need, so that an end looks only at those that its room could serve. None: no node suits them.
    lines: BTreeMap<Option<Reservation>, BTreeSet<Waiter>>,
    of_job: HashMap<IncarnationId, Vec<(Option<Reservation>, Waiter)>>,
    /// The nodes with new room, and whether the node itself has changed.
    freed: BTreeMap<Name, bool>,
    /// Jobs that stopped an allocation to replace it. The room is theirs first.
    heirs: BTreeSet<IncarnationId>,
}

impl Waiters {
    pub(super) fn remove(&mut self, job: IncarnationId) {
        for (need, waiter) in self.of_job.remove(&job).into_iter().flatten() {
            if self.lines.get_mut(&need).is_some_and(|line| line.remove(&waiter) && line.is_empty()) {
                self.lines.remove(&need);
            }
        }
    }
}

pub(super) fn rank(job: &Job) -> Rank {
    (Reverse(job.spec().priority), job.current().submitted_at)
}

pub(super) fn add(step: &mut Step, id: IncarnationId, placer: &Placer, awaits_room: bool) {
    let (job, waiters) = (&step.cell.jobs[id], &mut step.cell.scratch.scheduler.waiters);
    if !job.spec().kind.runs_on_every_node() {
        let need = awaits_room.then(|| placer.need());
        let waiter = Waiter { rank: rank(job), job: id, group: placer.group().name.clone(), version: placer.version() };
        waiters.lines.entry(need).or_default().insert(waiter.clone());
        waiters.of_job.entry(id).or_insert_with(|| Vec::with_capacity(1)).push((need, waiter));
    }
}

pub(super) fn free(step: &mut Step, node: &Name, heir: Option<IncarnationId>) {
    let waiters = &mut step.cell.scratch.scheduler.waiters;
    waiters.freed.entry(node.clone()).or_default();
    waiters.heirs.extend(heir.filter(|heir| waiters.of_job.contains_key(heir)));
    revisit(step, JobTopic::Room);
}

pub(super) fn node_changed(step: &mut Step, node: &Name) {
    let waiters = &mut step.cell.scratch.scheduler.waiters;
    waiters.freed.insert(node.clone(), true);
    // Its reason may be another now, and what its home or its lease bound to this node may be free to go elsewhere.
    let is_concerned = |job: &IncarnationId| {
        step.cell.nodes.iter().len() <= FEW_NODES
            || step.cell.jobs.get(*job).is_some_and(|job| job.home.as_ref() == Some(node) || !job.claims.is_empty())
    };
    let mut concerned: Vec<_> = waiters.lines.values().flatten().filter(|waiter| is_concerned(&waiter.job)).collect();
    concerned.sort_unstable();
    let concerned: Vec<_> = concerned.into_iter().map(|waiter| waiter.job).collect();
    revisit(step, JobTopic::Room);
    concerned.into_iter().for_each(|job| revisit(step, JobTopic::Job(job)));
}

pub(super) fn hand_out(step: &mut Step) {
    for heir in mem::take(&mut step.cell.scratch.scheduler.waiters.heirs) {
        reconcile(step, heir);
    }
    while let Some((node, has_changed)) = step.cell.scratch.scheduler.waiters.freed.pop_first() {
        let short = step.cell.scratch.scheduler.covers.iter().filter(|(_, cover)| cover.is_short_on(&node));
        for job in short.map(|(job, _)| *job).collect::<Vec<_>>() {
            cover::at(step, job, &node);
            reconcile(step, job);
        }
        let mut served = None;
        while step.room() > 0
            && let Some(next) = next_served(step.cell, &node, has_changed, served.as_ref())
        {
            reconcile(step, next.job);
            served = Some(next);
        }
        if step.room() == 0 {
            *step.cell.scratch.scheduler.waiters.freed.entry(node).or_default() |= has_changed;
            return revisit(step, JobTopic::Room);
        }
    }
}

/// The first waiter, of those behind `after`, for which the node may have room.
fn next_served(cell: &Cell, name: &Name, has_changed: bool, after: Option<&Waiter>) -> Option<Waiter> {
    let scheduler = &cell.scratch.scheduler;
    let (free, node) = (scheduler.floor.free(name)?, cell.nodes.get(name)?);
    let fits = |need: &Reservation| need.cpu <= free.cpu && need.memory <= free.memory && need.disk <= free.disk;
    let lines = scheduler.waiters.lines.iter().filter(|(need, _)| need.as_ref().map_or(has_changed, fits));
    let is_served = |waiter: &&Waiter| {
        // One whose version has gone is on the agenda anyway.
        let job = cell.jobs.get(waiter.job).filter(|job| job.version(waiter.version).is_some());
        job.is_some_and(|job| Placer::rules(job, waiter.version, &waiter.group).mismatch(node).is_none())
    };
    let behind = (after.map_or(std::ops::Bound::Unbounded, std::ops::Bound::Excluded), std::ops::Bound::Unbounded);
    lines.filter_map(|(_, line)| line.range::<Waiter, _>(behind).find(is_served)).min().cloned()
}
