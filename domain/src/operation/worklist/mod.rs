//! What the writer has yet to look at in the queue. It is not state: [`resume`] finds all of it again.

mod perform;
mod wake;

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

pub(super) use wake::{forget, neighbours, record, wake_named_by};

use super::{Duty, Window, links::End};
use crate::{
    IncarnationId, OperationId, Position, Span,
    cell::{Step, Topic},
};

/// Once a step's events have named this many jobs, the rest waits for the next record.
const JOBS_IN_A_RECORD: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum QueueTopic {
    Work,
    /// A duty that is not yet due, or is held back by the rate limit.
    Later(IncarnationId, Duty),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct QueueScratch {
    /// What an event sets off at once.
    triggers: VecDeque<Task>,
    /// What follows from a state.
    rules: VecDeque<Task>,
    runs: VecDeque<Task>,
    listed: HashSet<Task>,
    /// Operations that are ready together all begin before the next rule is looked at.
    amid_runs: bool,
    /// Where each waiting operation was last held up. The next look begins there, so all looks are one pass.
    blocked_at: HashMap<IncarnationId, End>,
    held_at: HashMap<OperationId, usize>,
    /// Operations that have begun to wait, and so may have closed a cycle.
    suspects: Vec<IncarnationId>,
    /// Duties that the queue stood against. They are tried again when it changes.
    refused: BTreeSet<(IncarnationId, Duty)>,
    firings: HashMap<(IncarnationId, Duty), Window>,
    /// How many jobs the events after this position have named.
    weight: (Position, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Task {
    Duty(IncarnationId, Duty),
    Release(OperationId),
    Run(IncarnationId),
}

impl QueueScratch {
    fn add(&mut self, task: Task) {
        if self.listed.insert(task) {
            match task {
                Task::Duty(_, Duty::Follow | Duty::Alarm) => self.triggers.push_back(task),
                // A job that is about to be stopped upholds others until then.
                Task::Duty(_, Duty::Uphold) => self.rules.push_front(task),
                Task::Duty(..) | Task::Release(_) => self.rules.push_back(task),
                Task::Run(_) => self.runs.push_back(task),
            }
        }
    }

    /// If it is listed further back too, that look finds nothing to do.
    fn run_next(&mut self, job: IncarnationId) {
        self.listed.insert(Task::Run(job));
        self.runs.push_front(Task::Run(job));
    }

    fn take(&mut self) -> Option<Task> {
        self.amid_runs &= !self.runs.is_empty();
        let task = match self.triggers.pop_front() {
            Some(trigger) => trigger,
            None if self.amid_runs || self.rules.is_empty() => self.runs.pop_front()?,
            None => self.rules.pop_front()?,
        };
        self.listed.remove(&task);
        self.amid_runs |= matches!(task, Task::Run(_));
        Some(task)
    }

    fn has_work(&self) -> bool {
        !self.listed.is_empty() || !self.suspects.is_empty()
    }
}

pub(crate) fn resume(step: &mut Step) {
    let jobs = step.cell.queue.jobs_where(|job| !job.is_idle() || job.supervision.is_some());
    for job in jobs.into_iter().map(|job| job.incarnation).collect::<Vec<_>>() {
        wake::wake(step, job);
    }
    schedule(step);
}

pub(crate) fn settle(step: &mut Step, topic: QueueTopic) {
    if let QueueTopic::Later(job, duty) = topic {
        step.cell.scratch.queue.add(Task::Duty(job, duty));
    }
    while step.room() > 0 {
        if is_record_full(step) {
            return step.revisit_at(Topic::Queue(QueueTopic::Work), Some(step.now + Span(1)));
        }
        let job_was_told = match step.cell.scratch.queue.take() {
            Some(Task::Run(job)) => perform::advance(step, job),
            Some(Task::Release(id)) => {
                perform::release(step, id);
                false
            }
            Some(Task::Duty(job, duty)) => {
                perform::fulfil(step, job, duty);
                false
            }
            None if step.cell.scratch.queue.suspects.is_empty() => return,
            None => perform::break_cycle(step),
        };
        // What the job did in answer must be noticed before anything else is decided.
        if job_was_told {
            break;
        }
    }
    schedule(step);
}

pub(crate) fn is_record_full(step: &Step) -> bool {
    let (position, weight) = step.cell.scratch.queue.weight;
    position == step.cell.position() && weight > JOBS_IN_A_RECORD
}

fn schedule(step: &mut Step) {
    if step.cell.scratch.queue.has_work() {
        step.revisit(Topic::Queue(QueueTopic::Work));
    }
}
