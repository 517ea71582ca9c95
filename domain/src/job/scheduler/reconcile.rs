//! One look at one job.

use std::sync::Arc;

use super::{JobTopic, cover, fill, launch, leases, replace, revisit, waiters};
use crate::{
    IncarnationId, Name, Timestamp,
    cell::{Step, Topic},
    job::{
        Job, JobCommand,
        placement::Placer,
        step::{purge, run},
    },
    operation,
};

/// Ended allocations that a job keeps beyond its count.
const ENDED_KEPT: usize = 50;
/// Up to this many nodes, the reason for a wait is worded anew at each look. `why` always words it anew.
pub(super) const FEW_NODES: usize = 16;

/// Why something that is owed was not done.
pub(super) enum Hindrance {
    Room(Box<Placer>),
    Lease(String),
}

pub(super) fn reconcile(step: &mut Step, id: IncarnationId) {
    if step.cell.jobs.get(id).is_none() {
        return;
    }
    step.revisit_at(Topic::Job(JobTopic::Job(id)), None);
    step.cell.scratch.scheduler.waiters.remove(id);
    while step.room() > 0 {
        let moving = replace::moving_groups(step.cell, &step.cell.jobs[id]);
        let advance = JobCommand::Advance { deployment: step.ids.fresh(), moving, room: step.room(), now: step.now };
        if !run(step, id, advance) {
            break;
        }
    }
    leases::review(step, id);
    let spec = Arc::clone(step.cell.jobs[id].spec());
    if step.cell.jobs[id].should_run() {
        spec.groups.iter().for_each(|group| staff(step, id, &group.name));
    }
    launch::keep_schedule(step, id);
    if step.room() == 0 {
        return revisit(step, JobTopic::Job(id));
    }
    let is_covered = cover::is_complete(step, id);
    if run(step, id, JobCommand::Conclude { is_covered, now: step.now }) {
        return;
    }
    for node in step.cell.scratch.scheduler.drains.remove(&id).into_iter().flatten() {
        revisit(step, JobTopic::Node(node));
    }
    sweep(step, id);
    let next = step.cell.jobs.get(id).and_then(|job| next_look(job, step.now));
    step.revisit_at(Topic::Job(JobTopic::Job(id)), next);
}

fn staff(step: &mut Step, id: IncarnationId, group: &Name) {
    let is_stationed = step.cell.jobs[id].spec().kind.runs_on_every_node();
    let mut hindrances =
        if is_stationed { Vec::from_iter(cover::cover(step, id, group)) } else { fill::fill(step, id, group) };
    hindrances.extend(replace::replace(step, id, group));
    if step.room() == 0 {
        return;
    }
    let mut reason = None;
    for hindrance in hindrances {
        let placer = match hindrance {
            Hindrance::Room(placer) => placer,
            Hindrance::Lease(cause) => {
                reason.get_or_insert(cause);
                continue;
            }
        };
        // With leases, the reason that is known may be of another kind.
        let is_kept = step.cell.nodes.iter().len() > FEW_NODES && placer.group().leases.is_empty();
        let known = step.cell.jobs[id].blocked.get(group).filter(|_| is_kept).cloned();
        let (cause, awaits_room) = known.map(|cause| (cause, true)).unwrap_or_else(|| {
            let survey = placer.survey(step.cell);
            (survey.reason, survey.awaits_room)
        });
        reason.get_or_insert(cause);
        waiters::add(step, id, &placer, awaits_room);
    }
    if step.cell.jobs[id].blocked.get(group) != reason.as_ref() {
        run(step, id, JobCommand::Block { group: group.clone(), reason });
    }
}

fn sweep(step: &mut Step, id: IncarnationId) {
    let collect_until = step.cell.scratch.scheduler.collecting.get(&JobTopic::Job(id)).copied();
    let job = &step.cell.jobs[id];
    let is_expired = job.expiry().is_some_and(|expiry| expiry <= step.now || Some(job.since) <= collect_until);
    // Purging one that others name would stop them, or leave them without it.
    if is_expired
        && !operation::has_work(step.cell, id)
        && (job.parent.is_some() || !operation::is_linked(step.cell, &job.name))
    {
        return purge(step, id);
    }
    if job.purged {
        let children: Vec<_> =
            step.cell.jobs.children(id).take(step.room().div_ceil(4)).map(|child| child.incarnation).collect();
        if !children.is_empty() {
            children.into_iter().for_each(|child| purge(step, child));
            return revisit(step, JobTopic::Job(id));
        }
    }
    let width = if job.spec().kind.runs_on_every_node() { step.cell.nodes.iter().len() } else { 1 };
    let keep = ENDED_KEPT + width * job.spec().groups.iter().map(|group| group.count as usize).sum::<usize>();
    while step.cell.jobs.get(id).is_some() && run(step, id, JobCommand::Sweep { keep, collect_until, now: step.now }) {
        if step.room() == 0 && step.cell.jobs.get(id).is_some() {
            return;
        }
    }
    let scheduler = &mut step.cell.scratch.scheduler;
    scheduler.collecting.remove(&JobTopic::Job(id));
    if step.cell.jobs.get(id).is_none() {
        scheduler.covers.remove(&id);
        scheduler.unleased.remove(&id);
        scheduler.onlookers.retain(|_, jobs| !(jobs.remove(&id) && jobs.is_empty()));
    }
}

/// A time that has passed is left out: what was due then waits for room, not for a timer.
fn next_look(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let later = (now + crate::Span(1), crate::AllocationId(0));
    let tallies = job.index.groups.values().flat_map(|tally| [&tally.retries, &tally.verdicts]);
    let own = tallies.chain([&job.index.expiries]).filter_map(|times| Some(times.range(later..).next()?.0));
    let groups = job.running_deployment().into_iter().flat_map(|deployment| &deployment.groups);
    let others = groups.filter_map(|progress| progress.deadline).chain(job.next_launch).chain(job.expiry());
    own.chain(others.filter(|time| *time > now)).min()
}
