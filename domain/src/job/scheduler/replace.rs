//! Bringing a group's allocations to the newest version: in place where that can be, and else a few at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::{leases, reconcile::Hindrance, waiters};
use crate::{
    AllocationId, Cell, IncarnationId, Name,
    cell::Step,
    job::{
        Job, JobCommand, StopReason,
        placement::{Obstacle, Placer},
        shape,
        step::run,
    },
    lease::{self, Prospect},
    spec::GroupSpec,
};

pub(super) fn replace(step: &mut Step, id: IncarnationId, group: &Name) -> Option<Hindrance> {
    let job = &step.cell.jobs[id];
    if job.is_singleton() || job.holds_back(group) {
        return None;
    }
    let current = job.current().number;
    let outdated = job.tally(group).live_before(current);
    let keeps_shape: BTreeMap<u32, bool> =
        outdated.map(|version| (version, shape::is_same(job.spec_at(version), job.spec(), group))).collect();
    if keeps_shape.is_empty() {
        return None;
    }
    let placer = Placer::new(step.cell, job, current, group);
    let mut allowed = allowance(step, id, group);
    let (is_stationed, updates_in_place) = (job.spec().kind.runs_on_every_node(), keeps_shape.values().any(|it| *it));
    let most = if updates_in_place || (is_stationed && allowed > 0) { usize::MAX } else { allowed as usize };
    let mut cramped = BTreeSet::new();
    for allocation in weakest_first(job, group, most.min(step.room())) {
        let (cell, job) = (&*step.cell, &step.cell.jobs[id]);
        let old = &job.allocations[&allocation];
        let node = cell.nodes.get(old.node());
        if step.room() == 0 {
            break;
        }
        if keeps_shape[&old.placement.version] && node.is_some_and(|node| placer.suits(cell, node)) {
            allowed = allowed.saturating_sub(u32::from(!old.is_sound()));
            run(step, id, JobCommand::Update { allocation, now: step.now });
            continue;
        }
        if allowed == 0 {
            continue;
        }
        // What runs is not stopped for a successor that has nowhere to go.
        let obstacle = node.map_or(Some(Obstacle::Down), |node| placer.obstacle(cell, node, Some(old)));
        let (asks, stays) = (&placer.group().leases, obstacle.is_none());
        if let Some(obstacle) = obstacle.filter(|_| is_stationed) {
            cramped.extend(obstacle.is_shortage().then(|| old.node().clone()));
            continue;
        }
        if !stays && placer.choose(cell, &[], &mut step.ids).is_none() {
            return Some(Hindrance::Room(Box::new(placer)));
        }
        let is_at_stake = !asks.is_empty() && old.is_ready();
        match if is_at_stake { lease::prospect(cell, id, old, asks, stays) } else { Prospect::Inherits } {
            Prospect::Inherits => allowed -= 1,
            // The successor of one that is stopping may count on the same slots.
            Prospect::Free if job.tally(group).stopping > 0 => return None,
            Prospect::Free => allowed = 0,
            Prospect::Unsettled => {
                step.cell.scratch.scheduler.unsettled.insert(id);
                return None;
            }
            Prospect::Hindered(cause) => {
                leases::look_on(step, id, asks);
                waiters::add(step, id, &placer, true);
                let cause = format!("the old allocations stay, since a new one would get no lease: {cause}");
                return Some(Hindrance::Lease(cause));
            }
        }
        run(step, id, JobCommand::Evict { allocation, reason: StopReason::Outdated });
    }
    let hindrance = (!cramped.is_empty()).then(|| Hindrance::Room(Box::new(placer)));
    step.cell.scratch.scheduler.covers.entry(id).and_modify(|cover| cover.cramped.append(&mut cramped));
    hindrance
}

/// Of the groups that are about to ask for canaries, those that must move to other nodes.
pub(super) fn moving_groups(cell: &Cell, job: &Job) -> Vec<Name> {
    let must_move = |group: &&GroupSpec| {
        let (current, name) = (job.current().number, &group.name);
        let placer = Placer::new(cell, job, current, name);
        let outdated = job.tally(name).before(current).flat_map(|(_, cohort)| &cohort.live);
        outdated.filter_map(|id| cell.nodes.get(job.allocations[id].node())).any(|node| !placer.suits(cell, node))
    };
    let asks = |group: &&GroupSpec| job.renewed && group.update.as_ref().is_some_and(|policy| policy.canary > 0);
    job.spec().groups.iter().filter(asks).filter(must_move).map(|group| group.name.clone()).collect()
}

/// The group's outdated allocations. What an earlier rollout has broken goes before what still serves.
fn weakest_first(job: &Job, group: &Name, most: usize) -> Vec<AllocationId> {
    let cohorts = || job.tally(group).before(job.current().number).map(|(_, cohort)| cohort);
    let doubtful = cohorts().filter(|cohort| (cohort.sound as usize) < cohort.live.len());
    let doubtful = doubtful.flat_map(|cohort| &cohort.live).map(|id| &job.allocations[id]);
    let unready = doubtful.clone().filter(|it| !it.is_ready());
    let unproved = doubtful.filter(|it| it.is_ready() && !it.is_sound());
    let sound = cohorts().flat_map(|cohort| &cohort.live).map(|id| &job.allocations[id]).filter(|it| it.is_sound());
    unready.chain(unproved).chain(sound).take(most).map(|it| it.id()).collect()
}

/// How many more may be replaced before those that are on their way have proved healthy.
fn allowance(step: &Step, id: IncarnationId, name: &Name) -> u32 {
    let job = &step.cell.jobs[id];
    let (group, tally) = (job.spec().group(name).expect("it is one of its groups"), job.tally(name));
    let Some(policy) = group.update.as_ref().filter(|_| job.running_deployment().is_some()) else { return u32::MAX };
    let unproved = tally.cohorts.get(&job.current().number).map_or(0, |cohort| cohort.len() - cohort.healthy);
    let missing = match step.cell.scratch.scheduler.covers.get(&id) {
        Some(cover) => tally.stopping + cover.short_of(name) as u32,
        None => job.vacancies(group),
    };
    policy.max_parallel.saturating_sub(unproved + missing)
}
