//! The children of periodic and parameterized jobs.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Cell, IncarnationId, Refusal, Span, Timestamp,
    cell::Step,
    job::{
        Job, JobCommand, schedule,
        step::{Start, fail, run, submit},
    },
    limits, operation,
    protocol::{End, EndKind},
    spec::{DependencyKind, JobSpec, Parameterized, PayloadRule, Supervision, Variables},
};

const META_BYTES: usize = 64 << 10;
/// A launch this late was missed while no server ran. A child may have ended meanwhile, and its agent gets time to say so.
const LATE: Span = Span::seconds(1);
const TIME_TO_REPORT: Span = Span::seconds(10);

pub(super) fn keep_schedule(step: &mut Step, id: IncarnationId) {
    let job = &step.cell.jobs[id];
    let spec = Arc::clone(job.spec());
    // A job that is both is periodic once it has been dispatched.
    let Some(periodic) = spec.periodic.as_ref().filter(|_| job.is_up() && spec.parameterized.is_none()) else { return };
    let due = job.next_launch.filter(|due| *due <= step.now);
    if due.is_none() && !job.renewed {
        return;
    }
    // However many were missed while no server ran, one is made up.
    let mut next = schedule::next_launch(periodic, step.now);
    if let Some(due) = due.filter(|_| !periodic.disabled) {
        match overlapping_child(step.cell, job).map(|child| child.name.clone()) {
            Some(_) if step.now.since(due) > LATE => next = next.into_iter().chain([step.now + TIME_TO_REPORT]).min(),
            Some(living) => _ = run(step, id, JobCommand::SkipLaunch { living }),
            None => launch_or_fail(step, id, due),
        }
    }
    run(step, id, JobCommand::Schedule { next });
}

pub(in crate::job) fn launch_by_hand(step: &mut Step, id: IncarnationId) -> Result<Value, Refusal> {
    let job = &step.cell.jobs[id];
    if job.spec().periodic.is_none() || job.spec().parameterized.is_some() {
        return Err(Refusal::conflict("not_periodic", format!("{} is not a periodic job", job.name)));
    }
    check_started(job)?;
    if let Some(Job { name: living, .. }) = overlapping_child(step.cell, job) {
        return Err(Refusal::conflict(
            "overlap",
            format!("{living} has not ended, and {} prohibits overlap", job.name),
        ));
    }
    submit(step, Arc::new(periodic_child(step.cell, job, step.now)), Some(id), Start::IfNeeded)
}

pub(in crate::job) fn dispatch(
    step: &mut Step,
    id: IncarnationId,
    meta: Variables,
    payload: String,
) -> Result<Value, Refusal> {
    let job = &step.cell.jobs[id];
    let Some(rules) = &job.spec().parameterized else {
        return Err(Refusal::conflict("not_parameterized", format!("{} is not a parameterized job", job.name)));
    };
    check_started(job)?;
    check_parameters(rules, &meta, &payload)
        .map_err(|fault| Refusal::invalid("invalid_dispatch", format!("{}: {fault}", job.name)))?;
    let name = format!("{}/dispatch-{}-{:08x}", job.name, step.now.0 / 1000, step.ids.fresh::<u64>() >> 32);
    let mut spec = JobSpec { parameterized: None, payload, ..child_of(job, name) };
    spec.meta.extend(meta);
    submit(step, Arc::new(spec), Some(id), Start::IfNeeded)
}

/// Nobody is there to be told of a refusal, so it is left as a child that has failed.
fn launch_or_fail(step: &mut Step, id: IncarnationId, due: Timestamp) {
    let spec = Arc::new(periodic_child(step.cell, &step.cell.jobs[id], due));
    if let Err(refusal) = submit(step, spec.clone(), Some(id), Start::IfNeeded) {
        let unlinked = JobSpec { supervision: Supervision::default(), ..JobSpec::clone(&spec) };
        submit(step, Arc::new(unlinked), Some(id), Start::No).expect("a new job with no dependencies can be loaded");
        let child = step.cell.jobs.exactly(&spec.name).expect("it was just loaded").incarnation;
        fail(step, child, End::new(EndKind::Setup, format!("its launch was refused: {refusal}")));
    }
}

fn periodic_child(cell: &Cell, parent: &Job, due: Timestamp) -> JobSpec {
    let mut names = (due.0 / 1000..).map(|second| format!("{}/periodic-{second}", parent.name));
    let name = names.find(|name| cell.jobs.exactly(name).is_none()).expect("some second is free");
    JobSpec { periodic: None, ..child_of(parent, name) }
}

/// Its parent's requirements were met when the parent started, so only the handlers of a failure are handed down.
fn child_of(parent: &Job, name: String) -> JobSpec {
    let handlers = parent.spec().supervision.dependencies.iter().filter(|it| it.kind == DependencyKind::OnFailure);
    let supervision = Supervision { dependencies: handlers.cloned().collect(), ..Supervision::default() };
    JobSpec { name: name.into(), supervision, ..JobSpec::clone(parent.spec()) }
}

/// The one that keeps the parent from its next launch, if it prohibits overlap.
pub(in crate::job) fn overlapping_child<'a>(cell: &'a Cell, parent: &Job) -> Option<&'a Job> {
    parent.spec().periodic.as_ref().filter(|periodic| periodic.prohibit_overlap)?;
    let lives = |child: &&Job| !child.is_down() || operation::has_work(cell, child.incarnation);
    cell.jobs.busy_children(parent.incarnation).find(lives)
}

fn check_started(Job { name, state, .. }: &Job) -> Result<(), Refusal> {
    match state {
        crate::job::ActiveState::Active => Ok(()),
        _ => {
            Err(Refusal::conflict("not_active", format!("{name} is {state}; start it first with `berth start {name}`")))
        }
    }
}

fn check_parameters(rules: &Parameterized, meta: &Variables, payload: &str) -> Result<(), String> {
    let declared = || rules.meta_required.iter().chain(&rules.meta_optional);
    if let Some(key) = meta.keys().find(|key| !declared().any(|declared| declared == *key)) {
        let known: Vec<_> = declared().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        return Err(format!("the meta key {key:.80} is not declared; it takes {known}"));
    }
    if let Some(key) = rules.meta_required.iter().find(|key| !meta.contains_key(*key)) {
        return Err(format!("the meta key {key} is required"));
    }
    let digits = payload.trim_end_matches('=');
    let is_base64 = digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
        && payload.len().is_multiple_of(4)
        && payload.len() - digits.len() <= 2;
    Err(match rules.payload {
        PayloadRule::Required if payload.is_empty() => "a payload is required",
        PayloadRule::Forbidden if !payload.is_empty() => "it takes no payload",
        _ if !is_base64 => "the payload is not in base64",
        _ if digits.len() * 3 / 4 > limits::PAYLOAD_BYTES => "the payload is larger than the limit of 16 KiB",
        _ if meta.values().map(String::len).sum::<usize>() > META_BYTES => {
            "the meta values are larger than the limit of 64 KiB"
        }
        _ if meta.values().any(|value| value.contains('\0')) => "a meta value holds a NUL",
        _ => return Ok(()),
    }
    .to_owned())
}
