//! Bringing a group's allocations to the newest version: in place where that can be, and else a few at a time.

use super::reconcile::Hindrance;
use crate::{
    IncarnationId, Name,
    cell::Step,
    job::{JobCommand, StopReason, placement::Placer, shape, step::run},
};

pub(super) fn replace(step: &mut Step, id: IncarnationId, group: &Name) -> Option<Hindrance> {
    let job = &step.cell.jobs[id];
    let (current, tally) = (job.current().number, job.tally(group));
    let outdated: Vec<_> =
        tally.before(current).filter(|(_, cohort)| !cohort.live.is_empty()).map(|(version, _)| version).collect();
    if outdated.is_empty() || job.is_singleton() || job.holds_back(group) {
        return None;
    }
    let placer = Placer::new(step.cell, job, current, group);
    let mut allowed = allowance(step, id, group);
    for version in outdated {
        let job = &step.cell.jobs[id];
        let keeps_shape = shape::is_same(job.spec_at(version), job.spec(), group);
        while step.room() > 0 {
            let (cell, job) = (&*step.cell, &step.cell.jobs[id]);
            let Some(next) = job.tally(group).cohorts.get(&version).and_then(|cohort| cohort.live.first()) else {
                break;
            };
            let (allocation, old) = (*next, &job.allocations[next]);
            let node = cell.nodes.get(old.node());
            if keeps_shape && node.is_some_and(|node| placer.suits(cell, node)) {
                run(step, id, JobCommand::Update { allocation, now: step.now });
                continue;
            }
            if allowed == 0 {
                break;
            }
            // What runs is not stopped for a successor that has nowhere to go.
            let may_go = job.spec().kind.runs_on_every_node()
                || node.is_some_and(|node| placer.obstacle(cell, node, Some(old)).is_none())
                || placer.choose(cell, &[], &mut step.ids).is_some();
            if !may_go {
                return Some(Hindrance::Room(Box::new(placer)));
            }
            allowed -= 1;
            run(step, id, JobCommand::Evict { allocation, reason: StopReason::Outdated });
        }
    }
    None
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
