//! Keeping a system job on every node that suits it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    fill::{self, Opening},
    reconcile::Hindrance,
};
use crate::{
    AllocationId, IncarnationId, Name,
    cell::Step,
    job::{JobCommand, Placement, StopReason, placement::Placer, step::run, tally::Tally},
};

/// For each group, the nodes that are still to be looked at, and those that lack room for it.
#[derive(Clone, Debug, Default)]
pub(super) struct Cover {
    unseen: BTreeMap<Name, BTreeSet<Name>>,
    short: BTreeMap<Name, BTreeSet<Name>>,
    /// Where an older version runs on, since the newest would not fit.
    pub(super) cramped: BTreeSet<Name>,
}

impl Cover {
    pub(super) fn is_short_on(&self, node: &Name) -> bool {
        self.cramped.contains(node) || self.short.values().any(|nodes| nodes.contains(node))
    }

    pub(super) fn short_of(&self, group: &Name) -> usize {
        self.short.get(group).map_or(0, BTreeSet::len)
    }
}

pub(super) fn everywhere(step: &mut Step, id: IncarnationId) {
    let (job, covers) = (&step.cell.jobs[id], &mut step.cell.scratch.scheduler.covers);
    if !(job.should_run() && job.spec().kind.runs_on_every_node()) {
        covers.remove(&id);
        return;
    }
    let nodes: BTreeSet<_> = step.cell.nodes.iter().map(|node| node.name.clone()).collect();
    let groups = job.spec().groups.iter().filter(|group| group.count > 0);
    covers.insert(
        id,
        Cover { unseen: groups.map(|group| (group.name.clone(), nodes.clone())).collect(), ..Cover::default() },
    );
}

pub(super) fn at(step: &mut Step, id: IncarnationId, node: &Name) {
    let groups =
        step.cell.scratch.scheduler.covers.get_mut(&id).into_iter().flat_map(|cover| cover.unseen.values_mut());
    groups.for_each(|nodes| _ = nodes.insert(node.clone()));
}

/// Whether each node that is to have the newest version has it. Also true of a job that has a count.
pub(super) fn is_complete(step: &Step, id: IncarnationId) -> bool {
    let (Some(cover), job) = (step.cell.scratch.scheduler.covers.get(&id), &step.cell.jobs[id]) else { return true };
    // A node that takes no new work keeps the version that it has.
    let is_spared =
        |id: &AllocationId| step.cell.nodes.get(job.allocations[id].node()).is_some_and(|node| !node.takes_work());
    let is_replaced = |tally: &Tally| {
        tally.stopping == 0 && tally.before(job.current().number).flat_map(|(_, cohort)| &cohort.live).all(is_spared)
    };
    cover.unseen.values().chain(cover.short.values()).all(BTreeSet::is_empty)
        && job.spec().groups.iter().all(|group| is_replaced(job.tally(&group.name)))
}

pub(super) fn cover(step: &mut Step, id: IncarnationId, group: &Name) -> Option<Hindrance> {
    let job = &step.cell.jobs[id];
    let version =
        if job.holds_back(group) { fill::trusted_version(job, job.spec().group(group)?) } else { job.current().number };
    let mut placer = Placer::new(step.cell, job, version, group);
    while step.room() > 0 {
        let Some(node) = step.cell.scratch.scheduler.covers.get_mut(&id)?.unseen.get_mut(group)?.pop_first() else {
            break;
        };
        let is_short = !station(step, id, &mut placer, &node);
        let short = step.cell.scratch.scheduler.covers.get_mut(&id)?.short.entry(group.clone()).or_default();
        if is_short {
            short.insert(node)
        } else {
            short.remove(&node)
        };
    }
    placer.only_on(None);
    let is_nowhere =
        step.cell.jobs[id].index.groups.values().all(|tally| tally.stations.is_empty() && tally.stopping == 0);
    (is_nowhere || step.cell.scratch.scheduler.covers.get(&id)?.short_of(group) > 0)
        .then(|| Hindrance::Room(Box::new(placer)))
}

/// False if the node should have an allocation, and lacks the room.
fn station(step: &mut Step, id: IncarnationId, placer: &mut Placer, name: &Name) -> bool {
    let (cell, group) = (&*step.cell, &placer.group().name);
    let Some(node) = cell.nodes.get(name) else { return true };
    if let Some(allocation) = cell.jobs[id].tally(group).stations.get(name).copied() {
        if placer.mismatch(node).is_some() {
            run(step, id, JobCommand::Evict { allocation, reason: StopReason::Misplaced });
        }
        return true;
    }
    // The next comes only once the last has exited, and its end brings the node up again.
    if cell.jobs.on_node(name).any(|(job, other)| job.incarnation == id && other.placement.group == *group) {
        return true;
    }
    placer.only_on(Some(name.clone()));
    match placer.obstacle(cell, node, None) {
        Some(obstacle) => !obstacle.is_shortage(),
        None => {
            let opening = Opening { index: 0, canary: false, version: placer.version(), replaces: None };
            fill::place(step, id, placer, opening, Placement::default())
        }
    }
}
