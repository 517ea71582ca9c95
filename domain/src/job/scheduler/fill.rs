//! Placing what a group with a count lacks.

use std::collections::BTreeMap;

use super::{leases, reconcile::Hindrance};
use crate::{
    AllocationId, IncarnationId, Name, Timestamp,
    cell::Step,
    job::{Job, JobCommand, Placement, placement::Placer, reschedule, step::run},
    spec::GroupSpec,
};

/// A place that is owed an allocation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opening {
    pub(super) index: u32,
    pub(super) canary: bool,
    pub(super) version: u32,
    pub(super) replaces: Option<AllocationId>,
}

pub(super) fn fill(step: &mut Step, id: IncarnationId, group: &Name) -> Vec<Hindrance> {
    let (mut hindrances, mut stuck, mut batch) = (Vec::new(), Vec::new(), 1);
    // The batches grow, so that a look at a large group that has no room stays cheap.
    loop {
        let job = &step.cell.jobs[id];
        let spec = job.spec().group(group).expect("it is one of its groups");
        let mut open = openings(job, spec, step.now, &stuck).peekable();
        let Some(version) = open.peek().map(|first| first.version).filter(|_| step.room() > 0) else {
            return hindrances;
        };
        if job.spec_at(version).group(group).is_some_and(|it| !it.leases.is_empty()) {
            let wanted: Vec<_> = open.filter(|opening| opening.version == version).collect();
            hindrances.extend(leases::fill(step, id, group, &wanted));
            stuck.push(version);
            continue;
        }
        let next: Vec<_> = open.take_while(|opening| opening.version == version).take(batch.min(step.room())).collect();
        let mut placer = Placer::new(step.cell, job, version, group);
        for opening in next {
            if !place(step, id, &mut placer, opening, Placement::default()) {
                hindrances.push(Hindrance::Room(Box::new(placer)));
                stuck.push(version);
                break;
            }
        }
        batch = batch.saturating_mul(16);
    }
}

/// Those of the `stuck` versions are left out.
pub(super) fn openings<'a>(
    job: &'a Job,
    group: &'a GroupSpec,
    now: Timestamp,
    stuck: &'a [u32],
) -> impl Iterator<Item = Opening> {
    let (tally, current) = (job.tally(&group.name), job.current().number);
    let holds_back = job.holds_back(&group.name);
    let version = if holds_back { trusted_version(job, group) } else { current };
    let retry = move |(_, id): &(Timestamp, AllocationId)| {
        let Placement { index, canary, version: own, .. } = job.allocations[id].placement;
        let keeps_its_own = holds_back && (own == current || !is_discredited(job, group, own));
        Opening { index, canary, version: if keeps_its_own { own } else { version }, replaces: Some(*id) }
    };
    let retries = tally.retries.iter().take_while(move |(time, _)| *time <= now).map(retry);
    let count = if job.is_singleton() && job.live() > 0 || stuck.contains(&version) { 0 } else { group.count };
    let vacant =
        gaps(&tally.members, count).map(move |index| Opening { index, canary: false, version, replaces: None });
    let progress = job.running_deployment().and_then(|deployment| deployment.progress(&group.name));
    let canaries = progress
        .filter(|progress| progress.awaits_promotion() && !stuck.contains(&current))
        .map_or(0, |it| it.canaries);
    let canaries = gaps(&tally.canaries, canaries).map(move |index| Opening {
        index,
        canary: true,
        version: current,
        replaces: None,
    });
    retries.filter(move |opening| !stuck.contains(&opening.version)).chain(vacant).chain(canaries)
}

/// What a vacancy gets while the newest version has not proved itself.
pub(super) fn trusted_version(job: &Job, group: &GroupSpec) -> u32 {
    let current = job.current().number;
    let mut placed = job.tally(&group.name).before(current).map(|(version, _)| version);
    let running = placed.clone().rfind(|version| !is_discredited(job, group, *version));
    let stable = || job.versions().iter().rfind(|version| version.stable && version.spec.group(&group.name).is_some());
    running.or_else(|| stable().map(|version| version.number)).or_else(|| placed.next_back()).unwrap_or(current)
}

/// Its rollout did not succeed, and nothing of it works.
fn is_discredited(job: &Job, group: &GroupSpec, version: u32) -> bool {
    job.deployments().iter().any(|deployment| deployment.version == version)
        && job.version(version).is_some_and(|version| !version.stable)
        && job.tally(&group.name).cohorts.get(&version).is_none_or(|cohort| cohort.sound == 0)
}

/// The numbers below `count` that are not taken.
fn gaps(taken: &BTreeMap<u32, AllocationId>, count: u32) -> impl Iterator<Item = u32> {
    let is_dense = taken.last_key_value().is_none_or(|(last, _)| *last as usize + 1 == taken.len());
    let first = if is_dense { taken.len() as u32 } else { 0 };
    let mut taken = taken.range(first..).map(|(index, _)| *index).peekable();
    (first..count).filter(move |index| taken.next_if_eq(index).is_none())
}

/// Returns whether a node was found. `given` has what a lease has settled: the id, the lease and its variables.
pub(super) fn place(
    step: &mut Step,
    id: IncarnationId,
    placer: &mut Placer,
    opening: Opening,
    given: Placement,
) -> bool {
    let mut placement = unplaced(step, id, &placer.group().name, opening, given);
    let Some(node) = placer.choose(step.cell, &placement.history.failed_on, &mut step.ids) else { return false };
    (placement.node, placement.reserved) = (node.name.clone(), placer.need_on(node));
    placement.ports = placer.seat(step.cell, node, &mut step.ids);
    run(step, id, JobCommand::Place(Box::new(placement)))
}

pub(super) fn unplaced(
    step: &mut Step,
    id: IncarnationId,
    group: &Name,
    opening: Opening,
    given: Placement,
) -> Placement {
    let (job, Opening { index, canary, version, replaces }) = (&step.cell.jobs[id], opening);
    let policy = job.spec().group(group).and_then(|group| group.reschedule.as_ref());
    let history = replaces.map(|ended| reschedule::history_after(policy, &job.allocations[&ended], step.now));
    Placement {
        id: if given.lease.is_some() { given.id } else { step.ids.fresh() },
        group: group.clone(),
        index,
        version,
        canary,
        replaces,
        history: history.unwrap_or_default(),
        trial: job.trial(group, version, step.now),
        at: step.now,
        ..given
    }
}
