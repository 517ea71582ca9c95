//! From an event to the work that it may have made possible.

use super::{QueueScratch, QueueTopic, Task, schedule};
use crate::{
    Event, IncarnationId,
    cell::{Step, Topic},
    operation::{Duty, JobQueue, OperationQueue, QueueEvent, links::Link},
};

/// Adds events that the queue has applied to the step.
pub(in crate::operation) fn record(step: &mut Step, events: Vec<QueueEvent>) {
    let mut jobs = Vec::new();
    for event in &events {
        let first = jobs.len();
        event.each_job(&mut |job| jobs.push(job));
        // An operation that is new, gone or of another kind is no longer held up where it was.
        let blocked_at = &mut step.cell.scratch.queue.blocked_at;
        if !blocked_at.is_empty() {
            jobs[first..].iter().for_each(|job| drop(blocked_at.remove(job)));
        }
        follow_up(&mut step.cell.scratch.queue, event);
    }
    let (position, weight) = (step.cell.position(), &mut step.cell.scratch.queue.weight);
    *weight = (position, jobs.len() + if weight.0 == position { weight.1 } else { 0 });
    step.record(events.into_iter().map(Event::Queue));
    jobs.dedup();
    jobs.into_iter().for_each(|job| wake(step, job));
    schedule(step);
}

/// Lists what must come before the rest. A failure fails other starts, then stops bound jobs, and raises its own
/// alarm last, so that a handler which needs one of those jobs wins.
fn follow_up(scratch: &mut QueueScratch, event: &QueueEvent) {
    match event {
        // What was in its way may have left with this member, or the transaction itself.
        QueueEvent::Cancelled { operations, .. } => {
            operations.iter().for_each(|(_, id)| scratch.add(Task::Release(*id)))
        }
        QueueEvent::Abandoned { jobs } => jobs.iter().for_each(|(job, _)| scratch.add(Task::Duty(*job, Duty::Alarm))),
        QueueEvent::BindingLost { jobs, .. } => jobs.iter().for_each(|job| scratch.add(Task::Duty(*job, Duty::Follow))),
        QueueEvent::Requeued { job, .. } => scratch.run_next(*job),
        _ => {}
    }
}

/// Lists all that may now be done for the job, or because of it.
pub(super) fn wake(step: &mut Step, incarnation: IncarnationId) {
    let (queue, scratch) = (&step.cell.queue, &mut step.cell.scratch.queue);
    let Some(job) = queue.job(incarnation) else { return };
    if job.waiting().is_some() {
        scratch.add(Task::Run(incarnation));
    }
    job.parked.iter().for_each(|parked| scratch.add(Task::Release(parked.id)));
    let noted = [
        (Duty::Follow, job.stop_owed_to.is_some()),
        (Duty::Alarm, job.alarm_owed),
        (Duty::Restart, job.restart_due.is_some()),
        (Duty::Return, job.taken_down_by.is_some()),
    ];
    noted
        .into_iter()
        .filter(|(_, is_noted)| *is_noted)
        .for_each(|(duty, _)| scratch.add(Task::Duty(incarnation, duty)));
    queue.taken_down_by(incarnation).for_each(|taken| scratch.add(Task::Duty(taken, Duty::Return)));
    if queue.links.involve(&job.name) {
        for (refused, duty) in std::mem::take(&mut scratch.refused) {
            scratch.add(Task::Duty(refused, duty));
        }
        for (link, name) in queue.links.all(&job.name) {
            task_over(*link, job, queue.named(name)).into_iter().for_each(|task| scratch.add(task));
        }
    }
    if job.supervision.is_some() {
        let due = job.restart_due.filter(|due| *due > step.now);
        step.revisit_at(Topic::Queue(QueueTopic::Later(incarnation, Duty::Restart)), due);
    }
}

fn task_over(link: Link, job: &JobQueue, other: Option<&JobQueue>) -> Option<Task> {
    match link {
        Link::After | Link::Before => {
            other.filter(|other| other.waiting().is_some()).map(|other| Task::Run(other.incarnation))
        }
        _ if !job.is_idle() => None,
        Link::BindsTo if job.is_active() => Some(Task::Duty(job.incarnation, Duty::Unbind)),
        Link::BoundBy if job.is_down() => Some(Task::Duty(other?.incarnation, Duty::Unbind)),
        Link::Upholds if job.is_active() => Some(Task::Duty(other?.incarnation, Duty::Uphold)),
        Link::UpheldBy if job.is_down() => Some(Task::Duty(job.incarnation, Duty::Uphold)),
        _ => None,
    }
}

/// Wakes the jobs that an earlier version named, whose links to it may be gone.
pub(in crate::operation) fn wake_named_by(step: &mut Step, earlier: &JobQueue) {
    for dependency in earlier.dependencies() {
        let name = dependency.job.strip_suffix(".service").unwrap_or(&dependency.job);
        if let Some(job) = step.cell.queue.named(name) {
            wake(step, job.incarnation);
        }
    }
    schedule(step);
}

/// The jobs to wake once this one is forgotten.
pub(in crate::operation) fn neighbours(queue: &OperationQueue, job: &JobQueue) -> Vec<IncarnationId> {
    let linked = queue.links.all(&job.name).filter_map(|(_, name)| queue.named(name));
    linked.map(|other| other.incarnation).chain(queue.taken_down_by(job.incarnation)).collect()
}

pub(in crate::operation) fn forget(step: &mut Step, job: IncarnationId, neighbours: Vec<IncarnationId>) {
    for &duty in Duty::ALL {
        step.revisit_at(Topic::Queue(QueueTopic::Later(job, duty)), None);
        step.cell.scratch.queue.firings.remove(&(job, duty));
        step.cell.scratch.queue.refused.remove(&(job, duty));
    }
    neighbours.into_iter().for_each(|neighbour| wake(step, neighbour));
    schedule(step);
}
