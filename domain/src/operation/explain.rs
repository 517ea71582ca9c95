//! What the queue can say of why a job waits or is down.

use std::collections::BTreeSet;

use super::{
    Ask, Finished, JobQueue, JobRef, Operation, OperationKind, OperationQueue, OperationResult, OperationState, Origin,
    Verb,
    links::{Link, is_boot_target},
};
use crate::{
    Cell, IncarnationId, Name, OperationId, Subject,
    job::{ActiveState, Allocation},
    protocol::End,
    spec::JobMode,
    why::Finding,
    wording::listed,
};

/// None if the queue has no part in the job's state.
pub(crate) fn explain_job(cell: &Cell, job: IncarnationId) -> Option<Finding> {
    let queue = &cell.queue;
    let job = queue.job(job)?;
    let present = match job.operations().next() {
        Some(first) => Some(queue.explain_queued(job, first)),
        None => queue.explain_past(job, cell.jobs[job.incarnation].end.as_ref()),
    };
    let findings = explain_recovery(queue, job).into_iter().chain(explain_refused(cell, job));
    let absent = explain_absent(queue, job);
    // To start it is no remedy while that would be refused.
    let present = present.map(|it| if absent.is_some() && job.is_idle() { Finding { remedy: None, ..it } } else { it });
    findings.chain(present).chain(absent).reduce(|mut all, mut next| {
        next.causes.retain(|cause| !all.causes.contains(cause));
        all.summary = format!("{}; {}", all.summary, next.summary);
        all.remedy = all.remedy.or(next.remedy);
        all.causes.extend(next.causes);
        all
    })
}

/// The other jobs whose operations this job's wait for.
pub(crate) fn waits_for(cell: &Cell, job: IncarnationId) -> Vec<IncarnationId> {
    let Some(job) = cell.queue.job(job) else { return Vec::new() };
    let awaited = job.operations().flat_map(|operation| cell.queue.awaited(job, operation));
    awaited.map(|(other, _)| other.incarnation).filter(|other| *other != job.incarnation).collect()
}

fn explain_recovery(queue: &OperationQueue, job: &JobQueue) -> Option<Finding> {
    let name = &job.name;
    let is_starting = job.operations().any(|operation| operation.kind.starts());
    let cause = job.taken_down_by.and_then(|cause| queue.job(cause)).filter(|_| !is_starting);
    Some(if let Some(due) = job.restart_due {
        finding(job, format!("{name} ended by itself, and its automatic restart is due at {due}"), None)
    } else if let Some(refusal) = &job.given_up {
        let summary = format!("{name} stays down, because its automatic restart was refused: {refusal}");
        finding(job, summary, Some(format!("start it with `berth start {name}`")))
    } else {
        let summary = format!("{name} starts again when {} is active", cause?.name);
        Finding { causes: vec![Subject::Job(cause?.incarnation)], ..finding(job, summary, None) }
    })
}

/// What is owed but refused leaves no event, so the refusal is worked out again.
fn explain_refused(cell: &Cell, job: &JobQueue) -> Option<Finding> {
    let drains = |it: &Allocation| it.is_wanted() && cell.nodes.get(it.node()).is_some_and(|node| node.drain.is_some());
    let (verb, mode, origin) = match cell.queue.upholder(job) {
        Some(upholder) => (Verb::Start, JobMode::Fail, Origin::UpheldBy(upholder.reference())),
        None if job.says(|rules| rules.singleton) && cell.jobs[job.incarnation].allocations().any(drains) => {
            (Verb::Restart, JobMode::Append, Origin::Drain)
        }
        None => return None,
    };
    let ask = Ask { id: OperationId::default(), job: job.incarnation, verb, mode, origin };
    let refusal = cell.queue.enqueue(job, &ask).err()?;
    let summary = format!("the {verb} of {} that {} asks for is refused: {}", job.name, ask.origin, refusal.detail);
    Some(finding(job, summary, Some(format!("mend that, and `berth {verb} {}`", job.name))))
}

/// The jobs that it names and that are not loaded, where that matters now.
fn explain_absent(queue: &OperationQueue, job: &JobQueue) -> Option<Finding> {
    let absent = |links: &[Link]| -> BTreeSet<&Name> {
        let named = links.iter().flat_map(|link| queue.links.of(&job.name, *link));
        named.filter(|name| queue.named(name).is_none() && !is_boot_target(name)).collect()
    };
    let cases = [
        (job.is_down(), &[Link::Requires, Link::BindsTo, Link::Requisite][..], "it needs what is not loaded"),
        (job.state == ActiveState::Failed, &[Link::OnFailure], "its OnFailure= names what is not loaded"),
        (job.is_active(), &[Link::Upholds], "it upholds what is not loaded"),
    ];
    let applying = cases.into_iter().filter(|(applies, ..)| *applies);
    let (names, clause) = applying.map(|(_, links, clause)| (absent(links), clause)).find(|it| !it.0.is_empty())?;
    let names = listed(names);
    Some(finding(job, format!("{clause}: {names}"), Some(format!("load {names} with `berth load`"))))
}

impl OperationQueue {
    fn awaited<'a>(&'a self, job: &'a JobQueue, operation: &Operation) -> Vec<(&'a JobQueue, &'a Operation)> {
        if operation.state != OperationState::Parked {
            return self
                .blockers(job, None)
                .filter_map(|(_, other)| Some((other, other.installed.as_deref()?)))
                .collect();
        }
        let members = self.parked[&operation.id].members.iter().filter_map(|member| self.job(member.job));
        members.filter_map(|member| Some((member, member.ahead_of(operation.id)?))).collect()
    }

    /// The first of the job's operations, with a word on those behind it.
    fn explain_queued(&self, job: &JobQueue, operation: &Operation) -> Finding {
        let Operation { kind, origin, pulled_by, .. } = operation;
        let awaited = self.awaited(job, operation);
        let others = listed(awaited.iter().map(|(other, theirs)| format!("the {} of {}", theirs.kind, other.name)));
        let progress = match operation.state {
            OperationState::Running => "is running".to_owned(),
            OperationState::Parked => format!("is parked behind {others}"),
            OperationState::Waiting if !awaited.is_empty() => format!("waits for {others}"),
            OperationState::Waiting if job.reloading => "waits for the reload that is under way".to_owned(),
            OperationState::Waiting => format!("waits while the job is {}", job.state),
        };
        let mut summary = format!("the {kind} of {}, {}, {progress}", job.name, asked(origin, pulled_by));
        for next in job.operations().skip(1) {
            summary += &format!("; then its {}, asked for by {}, is parked", next.kind, next.origin);
        }
        let remedy = awaited.iter().find(|(_, theirs)| theirs.is_running()).map(|(other, theirs)| {
            format!("let that finish, or end it with `berth cancel {} {}`", other.name, theirs.id.short())
        });
        let others = awaited.iter().map(|(other, _)| other.incarnation).filter(|other| *other != job.incarnation);
        Finding { causes: others.map(Subject::Job).collect(), ..finding(job, summary, remedy) }
    }

    /// The operation that left the job down, or failed to bring it up.
    fn explain_past(&self, job: &JobQueue, end: Option<&End>) -> Option<Finding> {
        let is_telling = |finished: &&Finished| {
            // A job that went down by itself may be reached by the stops that this caused.
            let is_echo = finished.origin.job().is_some_and(|cause| cause.incarnation == job.incarnation);
            let is_stop = finished.kind == OperationKind::Stop && finished.result == OperationResult::Done && !is_echo;
            is_stop || (finished.kind.starts() && finished.result != OperationResult::Skipped)
        };
        let last = job.finished.iter().rfind(is_telling).filter(|_| job.is_down() && job.restart_due.is_none())?;
        (last.kind == OperationKind::Stop || !last.result.is_success()).then(|| self.explain_finished(job, last, end))
    }

    /// The job tells of its own `end`, so that is not repeated.
    fn explain_finished(&self, job: &JobQueue, finished: &Finished, end: Option<&End>) -> Finding {
        let Finished { kind, result, origin, pulled_by, cause, .. } = finished;
        let (name, asked) = (&job.name, asked(origin, pulled_by));
        let reason = finished.reason().filter(|reason| end.is_none_or(|end| end.message != *reason));
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let (summary, cause) = match (kind, result) {
            (OperationKind::Stop, OperationResult::Done) => {
                let tie = pulled_by.as_ref().and_then(|puller| self.tie(job, puller)).unwrap_or_default();
                (format!("{name} was stopped, as {asked}{tie}"), origin.job().or(pulled_by.as_ref()))
            }
            (_, OperationResult::Cancelled) => (format!("the {kind} of {name}, {asked}, ended early{reason}"), None),
            _ => (format!("the {kind} of {name}, {asked}, failed{reason}"), cause.as_ref()),
        };
        let causes = cause.and_then(|cause| self.job(cause.incarnation)).map(|cause| Subject::Job(cause.incarnation));
        let remedy = match (result, cause) {
            _ if job.taken_down_by.is_some() => None,
            // The job knows best what to do about its own failure.
            (OperationResult::Failed, _) if job.state == ActiveState::Failed => None,
            (OperationResult::Dependency, Some(cause)) => {
                Some(format!("see to {cause}, and then `berth start {name}`"))
            }
            _ => Some(format!("start it with `berth start {name}`")),
        };
        Finding { causes: causes.into_iter().collect(), ..finding(job, summary, remedy) }
    }

    /// A clause on the dependency over which the puller's operation stopped the job.
    fn tie(&self, job: &JobQueue, puller: &JobRef) -> Option<&'static str> {
        let ties = [
            (Link::Conflicts, ", which it conflicts with"),
            (Link::ConflictedBy, ", which conflicts with it"),
            (Link::BindsTo, ", which it is bound to"),
            (Link::Requires, ", which it requires"),
            (Link::Requisite, ", which it requires"),
            (Link::PartOf, ", which it is part of"),
        ];
        let tie = ties.into_iter().find(|(link, _)| self.links.has(&job.name, *link, &puller.name));
        let is_isolated = || self.job(puller.incarnation).is_some_and(|it| it.says(|rules| rules.allow_isolate));
        tie.map(|(_, clause)| clause).or_else(|| is_isolated().then_some(", which was isolated"))
    }
}

fn asked(origin: &Origin, pulled_by: &Option<JobRef>) -> String {
    match pulled_by {
        Some(puller) => format!("asked for by {origin} through {puller}"),
        None => format!("asked for by {origin}"),
    }
}

fn finding(job: &JobQueue, summary: String, remedy: Option<String>) -> Finding {
    Finding { name: job.name.to_string(), summary, remedy, ..Finding::default() }
}
