//! Where jobs meet requests, the queue and their agents.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Allocation, DispatchJob, Job, JobCommand, JobEvent, JobRequest, NamedJob, RevertJob, ScaleJob, StartJobs, scheduler,
};
use crate::{
    Event, IncarnationId, Name, Refusal,
    cell::Step,
    limits,
    operation::{self, OperationKind},
    protocol::{AllocationReport, End},
    spec::JobSpec,
};

pub(crate) fn request(step: &mut Step, request: JobRequest) -> Result<Value, Refusal> {
    let now = step.now;
    let (named, command) = match request {
        JobRequest::Run { spec, start, check_version } => return run_job(step, spec, start, check_version),
        JobRequest::Start(request) => return start_jobs(step, &request),
        JobRequest::Scale(ScaleJob { job, group, count }) => {
            let spec = scaled(find(step, &job)?, group, count)?;
            return submit(step, spec, None, Start::No);
        }
        JobRequest::Revert(RevertJob { job, version }) => {
            let spec = kept_version(find(step, &job)?, version)?;
            return submit(step, spec, None, Start::IfNeeded);
        }
        JobRequest::Dispatch(DispatchJob { job, meta, payload }) => {
            let parent = find(step, &job)?.incarnation;
            return scheduler::dispatch(step, parent, meta, payload);
        }
        JobRequest::Launch(named) => {
            let parent = find_life(step, &named)?.incarnation;
            return scheduler::launch_by_hand(step, parent);
        }
        JobRequest::CollectGarbage => {
            scheduler::collect_garbage(step);
            return Ok(json!({}));
        }
        JobRequest::Purge(named) => (named, JobCommand::Purge),
        JobRequest::Promote(named) => (named, JobCommand::Promote { now }),
        JobRequest::FailDeployment(named) => {
            (named, JobCommand::FailDeployment { reason: format!("{} failed it by hand", step.actor.name) })
        }
    };
    let job = find_life(step, &named)?;
    let (incarnation, answer) = (job.incarnation, json!({ "job": job.name, "incarnation": job.incarnation }));
    match command {
        JobCommand::Purge => purge(step, incarnation),
        command => drop(try_run(step, incarnation, command)?),
    }
    Ok(answer)
}

fn find<'a>(step: &'a Step, name: &Name) -> Result<&'a Job, Refusal> {
    // Only a unit also goes by `NAME.service`.
    let job = step.cell.jobs.named(name).filter(|job| job.name == *name || job.is_singleton());
    job.ok_or_else(|| Refusal::not_found(format!("no job is named {name}")))
}

fn find_life<'a>(step: &'a Step, named: &NamedJob) -> Result<&'a Job, Refusal> {
    let job = find(step, &named.job)?;
    match named.incarnation.filter(|meant| *meant != job.incarnation) {
        Some(meant) => Err(Refusal::conflict(
            "incarnation_changed",
            format!("{} is now incarnation {}, not {meant}", job.name, job.incarnation),
        )),
        None => Ok(job),
    }
}

fn run_job(step: &mut Step, spec: Arc<JobSpec>, start: bool, check_version: Option<u32>) -> Result<Value, Refusal> {
    let (name, current) = (&spec.name, step.cell.jobs.exactly(&spec.name).map(|job| job.current().number));
    if let Some(expected) = check_version.filter(|expected| Some(*expected) != current) {
        let state = current.map_or("is not loaded".to_owned(), |current| format!("is at version {current}"));
        return Err(Refusal::conflict(
            "version_changed",
            format!("{name} {state}, not at version {expected}; plan it again"),
        ));
    }
    submit(step, spec, None, if start { Start::IfNeeded } else { Start::No })
}

/// It goes as far as fits in a record and is not refused. The caller sends the rest again, and so gets the refusal.
fn start_jobs(step: &mut Step, StartJobs { jobs, again }: &StartJobs) -> Result<Value, Refusal> {
    let mut started = Vec::new();
    for name in jobs {
        let spec = find(step, name).map(|job| (job.spec().clone(), job.parent));
        let start = if *again { Start::Again } else { Start::IfNeeded };
        match spec.and_then(|(spec, parent)| submit(step, spec, parent, start)) {
            Ok(result) => started.push(result),
            Err(refusal) if started.is_empty() => return Err(refusal),
            Err(_) => break,
        }
        if step.room() == 0 || operation::is_record_full(step) || started.len() == limits::STARTS {
            break;
        }
    }
    Ok(json!({ "started": started }))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    No,
    IfNeeded,
    /// Also a batch that has completed.
    Again,
}

/// Registers a job or a version of it. The same spec again changes nothing, but for starting what is stopped
/// and restarting a unit that still runs an older version.
pub(super) fn submit(
    step: &mut Step,
    spec: Arc<JobSpec>,
    parent: Option<IncarnationId>,
    start: Start,
) -> Result<Value, Refusal> {
    let (now, again, start) = (step.now, start == Start::Again, start != Start::No);
    let (incarnation, command, start, restart) = match step.cell.jobs.exactly(&spec.name) {
        None => {
            let incarnation = step.ids.fresh();
            (incarnation, JobCommand::Register { incarnation, spec: spec.clone(), parent, now }, start, false)
        }
        Some(job) => {
            job.check_revision(&spec)?;
            let mut queued = step.cell.queue.job(job.incarnation).into_iter().flat_map(|queue| queue.operations());
            let stays_up = job.is_up() && !queued.any(|operation| operation.kind == OperationKind::Stop);
            // A unit runs on as it was when a version is only loaded.
            let is_behind = |it: &Allocation| it.is_wanted() && it.placement.version < job.current().number;
            let is_same = spec == *job.spec() && !(job.is_singleton() && job.allocations().any(is_behind));
            let is_done = stays_up || (job.finished && job.state == super::ActiveState::Inactive && !again);
            let restart = job.is_up() && job.is_singleton() && !is_same && !spec.groups.is_empty();
            (job.incarnation, JobCommand::Revise { spec: spec.clone(), now }, start && !(is_same && is_done), restart)
        }
    };
    let operation = operation::define(step, incarnation, &spec, start, restart)?;
    let changed = run(step, incarnation, command);
    if changed {
        operation::reset_start_limit(step, incarnation);
    }
    let version = step.cell.jobs[incarnation].current().number;
    Ok(
        json!({ "job": spec.name, "incarnation": incarnation, "version": version, "operation": operation, "changed": changed }),
    )
}

fn scaled(job: &Job, group: Option<Name>, count: u32) -> Result<Arc<JobSpec>, Refusal> {
    let mut spec = JobSpec::clone(job.spec());
    let (name, groups) =
        (&job.name, spec.groups.iter().map(|group| group.name.as_str()).collect::<Vec<_>>().join(", "));
    let chosen = match (group, spec.groups.as_mut_slice()) {
        (_, []) => return Err(Refusal::invalid("invalid_request", format!("{name} has no group to scale"))),
        (None, [only]) => only,
        (None, _) => {
            return Err(Refusal::invalid("invalid_request", format!("name one of the groups of {name}: {groups}")));
        }
        (Some(wanted), all) => all.iter_mut().find(|group| group.name == wanted).ok_or_else(|| {
            Refusal::invalid("invalid_request", format!("{name} has no group {wanted}; it has {groups}"))
        })?,
    };
    if job.parent.is_some() {
        return Err(Refusal::invalid("invalid_request", format!("{name} was launched by another job; scale that one")));
    }
    job.check_scalable()?;
    chosen.count = count;
    spec.check()?;
    Ok(Arc::new(spec))
}

fn kept_version(job: &Job, number: u32) -> Result<Arc<JobSpec>, Refusal> {
    job.version(number).map(|version| version.spec.clone()).ok_or_else(|| {
        let kept: Vec<_> = job.versions().iter().map(|version| version.number.to_string()).collect();
        Refusal::invalid(
            "no_such_version",
            format!("{} has no version {number}; it keeps {}", job.name, kept.join(", ")),
        )
    })
}

pub(super) fn purge(step: &mut Step, job: IncarnationId) {
    operation::forget(step, job);
    run(step, job, JobCommand::Purge);
}

pub(crate) fn start(step: &mut Step, job: IncarnationId) {
    run(step, job, JobCommand::Start { now: step.now });
}

pub(crate) fn stop(step: &mut Step, job: IncarnationId) {
    run(step, job, JobCommand::Stop { now: step.now });
}

pub(crate) fn fail(step: &mut Step, job: IncarnationId, end: End) {
    run(step, job, JobCommand::Fail { end, now: step.now });
}

pub(crate) fn reload(step: &mut Step, job: IncarnationId) -> Result<(), String> {
    try_run(step, job, JobCommand::Reload).map(drop).map_err(|refusal| refusal.detail)
}

/// Whether there is such a job. Its children's failures go too, as many as a record takes.
pub(crate) fn dismiss(step: &mut Step, name: &str) -> bool {
    let Some(job) = step.cell.jobs.named(name).map(|job| job.incarnation) else { return false };
    let failed = step.cell.jobs.children(job).filter(|child| child.failure.is_some()).map(|child| child.incarnation);
    for job in failed.take(step.room()).chain([job]).collect::<Vec<_>>() {
        run(step, job, JobCommand::Dismiss);
    }
    operation::reset_start_limit(step, job);
    true
}

/// A report of an allocation that is forgotten changes nothing.
pub(crate) fn report(step: &mut Step, node: &Name, report: AllocationReport) {
    if let Some(job) = step.cell.jobs.find_allocation(report.allocation).map(|(job, _)| job.incarnation) {
        run(step, job, JobCommand::Report { node: node.clone(), report: Box::new(report), now: step.now });
    }
}

/// Returns whether anything changed.
pub(super) fn run(step: &mut Step, job: IncarnationId, command: JobCommand) -> bool {
    try_run(step, job, command).unwrap_or_else(|refusal| panic!("what was checked has been refused: {refusal}"))
}

fn try_run(step: &mut Step, job: IncarnationId, command: JobCommand) -> Result<bool, Refusal> {
    let events = step.cell.jobs.execute(job, command)?;
    let (changed, mut revert, mut ended) = (!events.is_empty(), None, None);
    for event in &events {
        scheduler::notice(step, job, event);
        match event {
            JobEvent::DeploymentEnded { revert_to: Some(version), .. } => {
                revert = Some(step.cell.jobs[job].spec_at(*version).clone())
            }
            JobEvent::Ended { allocation, .. } => ended = Some(*allocation),
            _ => {}
        }
    }
    step.record(events.into_iter().map(|event| Event::Job(job, event)));
    if let Some(allocation) = ended {
        scheduler::release(step, job, allocation);
    }
    if let Some(spec) = revert {
        submit(step, spec, None, Start::No).expect("the job has checked that it can go back");
    }
    Ok(changed)
}
