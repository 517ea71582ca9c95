//! Putting operations in the queue, and taking them out.

use foldhash::HashSet;

use super::{
    Ask, JobQueue, Member, OperationKind, OperationQueue, Origin, QueueEvent, Verb,
    command::Decision,
    transaction::{Part, Transaction, tries_restart},
};
use crate::{IncarnationId, Name, OperationId, Refusal, spec::JobMode};

/// The operations that one request may queue and cancel, so that they fit in a record beside a spec.
const TRANSACTION_OPERATIONS: usize = 20_000;

pub(super) type Operations = Vec<(IncarnationId, OperationId)>;

impl OperationQueue {
    pub(super) fn enqueue(&self, job: &JobQueue, ask: &Ask) -> Decision {
        check_allowed(job, ask)?;
        let kind = match ask.verb {
            Verb::Start => OperationKind::Start,
            Verb::Stop => OperationKind::Stop,
            Verb::Reload => OperationKind::Reload,
            Verb::Restart => OperationKind::Restart,
            Verb::TryRestart if tries_restart(job, ask.mode) => OperationKind::Restart,
            Verb::TryRestart => return self.skip(job, ask),
        };
        let mut transaction = Transaction::build(self, job, kind, ask.mode, &ask.origin)?;
        if ask.mode == JobMode::Append && transaction.meets_opposition() {
            transaction.reduce_for_parking()?;
            return self.park(&transaction, ask);
        }
        transaction.reduce()?;
        let parts = transaction.parts();
        let flushed = self.flushed(ask.mode, |job| transaction.includes(job));
        // A stop reaches only linked jobs, whose number has a limit of its own.
        check_size(flushed.len() + if kind == OperationKind::Stop { 0 } else { parts.len() })?;
        let placement = queued(ask.id, &ask.origin, ask.mode, &parts);
        let mut events = self.overriding(ask, &parts, transaction.redundant(), flushed, placement);
        if let Origin::BoundTo(cause) = &ask.origin
            && self.job(cause.incarnation).is_some_and(JobQueue::may_come_back)
        {
            let others = parts.iter().map(|part| part.job).filter(|job| job.incarnation != cause.incarnation);
            let jobs: Vec<_> = others.filter(|job| job.is_up() && !job.pinned).map(|job| job.incarnation).collect();
            events.extend((!jobs.is_empty()).then_some(QueueEvent::TakenDown { cause: cause.incarnation, jobs }));
        }
        Ok(events)
    }

    /// The event that installs or parks a transaction, after the cancellations and before the pins that it brings.
    pub(super) fn overriding(
        &self,
        ask: &Ask,
        parts: &[Part],
        redundant: &[(&JobQueue, OperationKind)],
        mut cancelled: Operations,
        placement: QueueEvent,
    ) -> Vec<QueueEvent> {
        let (mut lost, mut pinned, mut unpinned) = (Vec::new(), Vec::new(), Vec::new());
        for (job, kind) in parts.iter().map(|part| (part.job, part.kind)).chain(redundant.iter().copied()) {
            let appends = ask.mode == JobMode::Append;
            cancelled.extend(job.installed_against(kind).filter(|_| !appends).map(|old| (job.incarnation, old.id)));
            if !ask.origin.is_deliberate() {
                continue;
            }
            let conflicting = job.parked.iter().filter(|parked| parked.kind.conflicts_with(kind));
            let overridden = conflicting.filter(|parked| !appends || !parked.opposes(kind, &ask.origin));
            lost.extend(overridden.map(|parked| (job.incarnation, parked.id)));
            if kind == OperationKind::Stop && !(job.pinned && job.is_idle()) {
                pinned.push(job.incarnation);
            } else if kind.starts() && (job.pinned || !job.is_idle()) {
                unpinned.push(job.incarnation);
            }
        }
        cancelled.extend(self.lost_with(lost));
        let mut events = Vec::new();
        events.extend(cancellation(cancelled, || self.superseded_by(ask)));
        // A cancellation can pin a job, so without one only those that are pinned need unpinning.
        if events.is_empty() {
            unpinned.retain(|job| self.jobs[job].pinned);
        }
        events.push(placement);
        events.extend((!pinned.is_empty()).then_some(QueueEvent::Pinned { jobs: pinned }));
        events.extend((!unpinned.is_empty()).then_some(QueueEvent::Unpinned { jobs: unpinned }));
        events
    }

    fn skip(&self, job: &JobQueue, ask: &Ask) -> Decision {
        let flushed = self.flushed(ask.mode, |other| other.incarnation == job.incarnation);
        check_size(flushed.len())?;
        let skipped = QueueEvent::Skipped { job: job.incarnation, id: ask.id, origin: ask.origin.clone() };
        Ok(cancellation(flushed, || self.superseded_by(ask)).into_iter().chain([skipped]).collect())
    }

    /// What the modes `flush` and `isolate` cancel: all that is parked, and what jobs that are not kept have installed.
    fn flushed(&self, mode: JobMode, is_kept: impl Fn(&JobQueue) -> bool) -> Operations {
        if !matches!(mode, JobMode::Flush | JobMode::Isolate) {
            return Vec::new();
        }
        let mut flushed = Vec::new();
        for job in self.jobs_where(|job| !job.is_idle()) {
            let is_spared = is_kept(job) || job.says(|rules| rules.ignore_on_isolate);
            let installed = job.installed.as_deref().filter(|_| !is_spared);
            flushed.extend(installed.into_iter().chain(&job.parked).map(|operation| (job.incarnation, operation.id)));
        }
        flushed
    }

    fn superseded_by(&self, ask: &Ask) -> String {
        format!("superseded by the {} of {}, asked for by {}", ask.verb, self.jobs[&ask.job].name, ask.origin)
    }

    pub(super) fn cancel(&self, job: &JobQueue, only: Option<OperationId>, actor: &Name) -> Decision {
        let cancelled = self.all_lost_with(job, only);
        if let Some(id) = only.filter(|_| cancelled.is_empty()) {
            let name = &job.name;
            return Err(match job.finished.iter().find(|finished| finished.id == id) {
                Some(finished) => {
                    let detail = format!("the {} of {name} has already ended: {}", finished.kind, finished.result);
                    Refusal::conflict("operation_ended", detail)
                }
                None => Refusal::not_found(format!("{name} has no operation {id}")),
            });
        }
        Ok(cancellation(cancelled, || format!("cancelled by {actor}")).into_iter().collect())
    }

    /// Cancels the job's operations, and stops its dependents in a way that nothing can replace.
    pub(super) fn forget(&self, job: &JobQueue, id: OperationId) -> Vec<QueueEvent> {
        let own = self.all_lost_with(job, None);
        let (mode, origin) = (JobMode::ReplaceIrreversibly, Origin::Purge(job.name.clone()));
        let ask = Ask { id, job: job.incarnation, verb: Verb::Stop, mode, origin };
        let mut stops =
            Transaction::build(self, job, OperationKind::Stop, mode, &ask.origin).expect("a stop lacks nothing");
        stops.reduce().expect("a purge is never refused");
        let dependents = &stops.parts()[1..];
        let mut events =
            self.overriding(&ask, dependents, stops.redundant(), own, queued(id, &ask.origin, mode, dependents));
        events.retain(|event| !matches!(event, QueueEvent::Queued { members, .. } if members.is_empty()));
        events.push(QueueEvent::Forgotten { job: job.incarnation });
        events
    }

    /// The job's operations, or only one, with the parked ones of other jobs that cannot do without them.
    fn all_lost_with(&self, job: &JobQueue, only: Option<OperationId>) -> Operations {
        let chosen = |operation: &super::Operation| {
            let is_meant = only.is_none_or(|id| operation.id == id || operation.merged.contains(&id));
            is_meant.then_some((job.incarnation, operation.id))
        };
        let mut lost: Operations = job.installed.as_deref().and_then(chosen).into_iter().collect();
        lost.extend(self.lost_with(job.parked.iter().filter_map(chosen).collect()));
        lost
    }
}

fn check_allowed(job: &JobQueue, ask: &Ask) -> Result<(), Refusal> {
    let name = &job.name;
    if ask.mode == JobMode::Isolate && ask.verb != Verb::Start {
        return Err(Refusal::invalid("invalid_mode", format!("the mode isolate is for a start, not a {}", ask.verb)));
    }
    let by_hand = matches!(ask.origin, Origin::Actor(_));
    let restarts = matches!(ask.verb, Verb::Restart | Verb::TryRestart);
    let objection = if ask.mode == JobMode::Isolate && !job.says(|rules| rules.allow_isolate) {
        "cannot be isolated: it does not say AllowIsolate=yes"
    } else if by_hand && (restarts || ask.verb == Verb::Start) && job.says(|rules| rules.refuse_manual_start) {
        "starts only as a dependency: it says RefuseManualStart=yes"
    } else if by_hand && (restarts || ask.verb == Verb::Stop) && job.says(|rules| rules.refuse_manual_stop) {
        "stops only as a dependency: it says RefuseManualStop=yes"
    } else if job.pinned && ask.origin.is_automatic_start() {
        return Err(Refusal::conflict("pinned", format!("{name} was stopped on purpose")));
    } else {
        return Ok(());
    };
    Err(Refusal::conflict("not_allowed", format!("{name} {objection}")))
}

pub(super) fn check_size(operations: usize) -> Result<(), Refusal> {
    if operations > TRANSACTION_OPERATIONS {
        let detail = format!("the request would touch {operations} operations; the limit is {TRANSACTION_OPERATIONS}");
        return Err(Refusal::conflict("too_large", detail));
    }
    Ok(())
}

/// Installs the parts, each merged with what its job has installed unless the two conflict.
pub(super) fn queued(id: OperationId, origin: &Origin, mode: JobMode, parts: &[Part]) -> QueueEvent {
    let member = |&Part { job, kind, by }: &Part| {
        let old = job.installed.as_deref().filter(|old| !old.kind.conflicts_with(kind));
        let merged = old.map_or(kind, |old| old.kind.merged_with(kind, job.is_active()));
        let again = old.is_some_and(|old| old.is_running() && (merged != old.kind || kind == OperationKind::Reload));
        Member { job: job.incarnation, kind: merged, by, again }
    };
    QueueEvent::Queued { id, origin: origin.clone(), mode, members: parts.iter().map(member).collect() }
}

pub(super) fn cancellation(mut operations: Operations, reason: impl FnOnce() -> String) -> Option<QueueEvent> {
    if operations.is_empty() {
        return None;
    }
    let mut seen = HashSet::default();
    operations.retain(|operation| seen.insert(*operation));
    Some(QueueEvent::Cancelled { operations, reason: reason().into() })
}
