//! What each event does to the queue.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Duty, Finished, JobQueue, JobRef, Member, Operation, OperationKind, OperationQueue, OperationResult,
    OperationState, Origin, ParkedMember, QueueEvent, Window, links::Link, queue::ParkedTransaction,
};
use crate::{
    IncarnationId, Name, OperationId, Timestamp,
    job::ActiveState,
    spec::{JobMode, Supervision},
};

/// The results that are kept for each job.
const MOST_FINISHED: usize = 16;
const MOST_MERGED: usize = 7;

impl OperationQueue {
    pub(super) fn evolve(&mut self, event: QueueEvent) {
        match event {
            QueueEvent::Defined { job, name, supervision } => self.redefine(job, name, supervision),
            QueueEvent::Forgotten { job } => drop(self.remove(job)),
            QueueEvent::Queued { id, origin, mode, members } => self.install(id, &origin, mode, members),
            QueueEvent::Parked { id, origin, members } => self.put_aside(id, origin, members),
            QueueEvent::Skipped { job, id, origin } => {
                let operation = new_operation(id, OperationKind::Restart, JobMode::Replace, &origin, None);
                self.entry(job).conclude(operation, OperationResult::Skipped, None, None);
            }
            QueueEvent::Cancelled { operations, reason } => {
                operations.into_iter().for_each(|(job, id)| self.withdraw(job, id, &reason));
            }
            QueueEvent::Pinned { jobs } => jobs.into_iter().for_each(|job| self.pin(job)),
            QueueEvent::Unpinned { jobs } => jobs.into_iter().for_each(|job| self.entry(job).pinned = false),
            QueueEvent::Began { job, starts } => self.run(job, starts),
            QueueEvent::Requeued { job, kind } => {
                let operation = self.entry(job).installed.as_mut().expect("an operation is installed");
                (operation.kind, operation.state) = (kind, OperationState::Waiting);
            }
            QueueEvent::Finished { job, result, detail } => self.finish(job, result, None, detail),
            QueueEvent::Abandoned { jobs } => {
                for (job, cause) in jobs {
                    self.finish(job, OperationResult::Dependency, self.reference(Some(cause)), None);
                }
            }
            QueueEvent::StartLimitHit { job } => self.change_state(job, ActiveState::Failed, None),
            QueueEvent::StartLimitReset { job } => self.entry(job).starts = None,
            QueueEvent::Noticed { job, state, restart_due } => self.change_state(job, state, restart_due),
            QueueEvent::ReloadEnded { job } => self.entry(job).reloading = false,
            QueueEvent::BindingLost { cause, jobs } => {
                jobs.into_iter().for_each(|job| self.entry(job).stop_owed_to = Some(cause));
            }
            QueueEvent::TakenDown { cause, jobs } => jobs.into_iter().for_each(|job| self.remember(job, Some(cause))),
            QueueEvent::Discharged { job, duty, refusal } => self.discharge(job, duty, refusal),
        }
    }

    fn entry(&mut self, job: IncarnationId) -> &mut JobQueue {
        self.jobs.get_mut(&job).expect("the job is defined")
    }

    fn redefine(&mut self, job: IncarnationId, name: Name, supervision: Option<Arc<Supervision>>) {
        let is_up = self.job(job).is_some_and(JobQueue::is_up);
        let earlier: Option<BTreeSet<_>> = is_up.then(|| self.links.of(&name, Link::BindsTo).cloned().collect());
        let mut defined = self.remove(job).unwrap_or_default();
        let later = BTreeSet::from_iter(std::mem::take(&mut defined.later_bindings));
        (defined.incarnation, defined.name, defined.supervision) = (job, name.clone(), supervision);
        self.insert(defined);
        if let Some(earlier) = earlier {
            let bindings = self.links.of(&name, Link::BindsTo);
            let later = bindings.filter(|other| later.contains(*other) || !earlier.contains(*other));
            self.entry(job).later_bindings = later.cloned().collect();
        }
    }

    fn reference(&self, job: Option<IncarnationId>) -> Option<JobRef> {
        self.job(job?).map(JobQueue::reference)
    }

    fn install(&mut self, id: OperationId, origin: &Origin, mode: JobMode, members: Vec<Member>) {
        let was_parked = self.parked.remove(&id).map(|transaction| {
            for member in transaction.members {
                if let Some(job) = self.jobs.get_mut(&member.job) {
                    job.parked.retain(|operation| operation.id != id);
                }
            }
        });
        for Member { job, kind, by, again } in members {
            if by.is_none() && was_parked.is_none() {
                self.note_asked(job, origin);
            }
            let new = new_operation(id, kind, mode, origin, self.reference(by));
            let job = self.entry(job);
            if matches!(origin, Origin::BoundTo(_)) {
                job.stop_owed_to = None;
            }
            let Some(old) = &mut job.installed else {
                job.installed = Some(Box::new(new));
                continue;
            };
            old.kind = kind;
            old.irreversible |= new.irreversible;
            old.unordered |= new.unordered;
            if again {
                old.state = OperationState::Waiting;
            }
            if origin.is_deliberate() && !old.origin.is_deliberate() {
                (old.origin, old.mode, old.pulled_by) = (new.origin, mode, new.pulled_by);
            }
            // Whoever parked it was told its id. Anyone else is told the id of the operation that it joined.
            if by.is_none() && was_parked.is_some() && old.merged.len() < MOST_MERGED {
                old.merged.push(id);
            }
        }
    }

    fn put_aside(&mut self, id: OperationId, origin: Origin, members: Vec<ParkedMember>) {
        self.note_asked(members[0].job, &origin);
        for (place, member) in members.iter().enumerate() {
            let puller = member.required_by.iter().chain(&member.wanted_by).min().filter(|_| place > 0);
            let pulled_by = self.reference(puller.map(|place| members[*place].job));
            let operation = new_operation(id, member.kind, JobMode::Append, &origin, pulled_by);
            self.entry(member.job).parked.push(Operation { state: OperationState::Parked, ..operation });
        }
        self.parked.insert(id, ParkedTransaction { origin, members });
    }

    /// What was owed is now in the queue.
    fn note_asked(&mut self, anchor: IncarnationId, origin: &Origin) {
        match origin {
            Origin::Restart => self.entry(anchor).restart_due = None,
            Origin::Return(_) => self.remember(anchor, None),
            _ => {}
        }
    }

    fn withdraw(&mut self, incarnation: IncarnationId, id: OperationId, reason: &Name) {
        if self.parked.get(&id).is_some_and(|transaction| transaction.members[0].job == incarnation) {
            self.parked.remove(&id);
        }
        let job = self.entry(incarnation);
        let operation = match job.parked.iter().position(|operation| operation.id == id) {
            Some(place) => job.parked.remove(place),
            None => *job.installed.take().expect("the operation is queued"),
        };
        if operation.kind == OperationKind::Stop && operation.origin.is_deliberate() {
            job.pinned = false;
        }
        job.conclude(operation, OperationResult::Cancelled, None, Some(reason.clone()));
        // What remains of the queue may still end in a stop that was meant.
        let last = job.operations().rfind(|operation| operation.origin.is_deliberate());
        if last.is_some_and(|operation| operation.kind == OperationKind::Stop) {
            self.pin(incarnation);
        }
    }

    fn pin(&mut self, job: IncarnationId) {
        self.remember(job, None);
        let job = self.entry(job);
        (job.pinned, job.restart_due, job.given_up) = (true, None, None);
    }

    fn run(&mut self, incarnation: IncarnationId, starts: Option<Window>) {
        let job = self.entry(incarnation);
        let operation = job.installed.as_mut().expect("an operation is installed");
        operation.state = OperationState::Running;
        match operation.kind {
            OperationKind::Start if job.state.is_down() => {
                (job.state, job.starts) = (ActiveState::Activating, starts);
                (job.restart_due, job.given_up, job.stop_owed_to) = (None, None, None);
                self.remember(incarnation, None);
            }
            OperationKind::Stop | OperationKind::Restart => {
                (job.state, job.reloading) = (ActiveState::Deactivating, false);
            }
            OperationKind::Reload => job.reloading = true,
            OperationKind::Start | OperationKind::VerifyActive => {}
        }
    }

    fn finish(&mut self, job: IncarnationId, result: OperationResult, cause: Option<JobRef>, detail: Option<Name>) {
        let entry = self.entry(job);
        let operation = entry.installed.take().expect("an operation is installed");
        entry.conclude(*operation, result, cause, detail);
        if result == OperationResult::Dependency {
            self.owe_alarm(job);
        }
    }

    fn change_state(&mut self, incarnation: IncarnationId, state: ActiveState, restart_due: Option<Timestamp>) {
        let job = self.entry(incarnation);
        job.ending_by_itself = job.is_up() && state == ActiveState::Deactivating;
        (job.state, job.reloading, job.restart_due) = (state, false, restart_due);
        if state.is_down() {
            (job.stop_owed_to, job.later_bindings) = (None, Vec::new());
        }
        if state == ActiveState::Failed && restart_due.is_none() {
            self.owe_alarm(incarnation);
        }
    }

    fn discharge(&mut self, job: IncarnationId, duty: Duty, refusal: Option<String>) {
        match duty {
            Duty::Follow => self.entry(job).stop_owed_to = None,
            Duty::Alarm => self.entry(job).alarm_owed = false,
            Duty::Restart => {
                let entry = self.entry(job);
                (entry.restart_due, entry.given_up) = (None, refusal);
                self.owe_alarm(job);
            }
            Duty::Return => {
                self.remember(job, None);
                let entry = self.entry(job);
                entry.given_up = refusal.or(entry.given_up.take());
            }
            Duty::Unbind | Duty::Uphold => {}
        }
    }

    fn owe_alarm(&mut self, job: IncarnationId) {
        let has_handler = self.links.of(&self.jobs[&job].name, Link::OnFailure).next().is_some();
        self.entry(job).alarm_owed |= has_handler;
    }

    fn remember(&mut self, job: IncarnationId, cause: Option<IncarnationId>) {
        if let Some(earlier) = std::mem::replace(&mut self.entry(job).taken_down_by, cause) {
            self.taken_down.remove(&(earlier, job));
        }
        self.taken_down.extend(cause.map(|cause| (cause, job)));
    }
}

impl JobQueue {
    fn conclude(&mut self, operation: Operation, result: OperationResult, cause: Option<JobRef>, detail: Option<Name>) {
        let Operation { id, kind, origin, pulled_by, merged, .. } = operation;
        let finished = Finished { id, kind, result, origin, pulled_by, cause, detail };
        let excess = (self.finished.len() + merged.len() + 1).saturating_sub(MOST_FINISHED);
        self.finished.drain(..excess);
        // Most jobs only ever have one.
        self.finished.reserve_exact(merged.len() + 1);
        self.finished.extend(merged.into_iter().map(|id| Finished { id, ..finished.clone() }));
        self.finished.push(finished);
    }
}

fn new_operation(
    id: OperationId,
    kind: OperationKind,
    mode: JobMode,
    origin: &Origin,
    pulled_by: Option<JobRef>,
) -> Operation {
    Operation {
        id,
        kind,
        state: OperationState::Waiting,
        mode,
        origin: origin.clone(),
        pulled_by,
        irreversible: mode == JobMode::ReplaceIrreversibly,
        unordered: mode == JobMode::IgnoreDependencies,
        merged: Vec::new(),
    }
}
