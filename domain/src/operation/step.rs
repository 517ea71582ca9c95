//! Where the queue meets requests and the job aggregate.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Ask, JobQueue, OperationRequest, Origin, QueueCommand, QueueEvent, Verb, worklist};
use crate::{
    Event, IncarnationId, Name, OperationId, Refusal,
    aggregate::execute,
    cell::Step,
    job::JobEvent,
    spec::{JobMode, JobSpec, is_default},
};

pub(crate) fn request(step: &mut Step, request: OperationRequest) -> Result<Value, Refusal> {
    match request {
        OperationRequest::Enqueue { job, verb, mode } => {
            let (incarnation, name) = find(step, &job)?;
            let ask = by_hand(step, incarnation, verb, mode);
            let events = execute(&mut step.cell.queue, QueueCommand::Enqueue(ask.clone()))?;
            let operation = answer(step, &ask, &events);
            worklist::record(step, events);
            Ok(json!({ "job": name, "incarnation": incarnation, "operation": operation }))
        }
        OperationRequest::Cancel { job, operation } => {
            let (job, name) = find(step, &job)?;
            let ids = |step: &Step| -> Vec<_> { step.cell.queue.jobs[&job].operations().map(|each| each.id).collect() };
            let mut cancelled = ids(step);
            run(step, QueueCommand::Cancel { job, operation, actor: step.actor.name.clone() })?;
            let left = ids(step);
            cancelled.retain(|id| !left.contains(id));
            Ok(json!({ "job": name, "cancelled": cancelled }))
        }
    }
}

/// Takes in a new incarnation or version, before the job aggregate has it. With `start` it also queues a start, or
/// with `restart` a restart. A refusal changes nothing.
pub(crate) fn define(
    step: &mut Step,
    job: IncarnationId,
    spec: &JobSpec,
    start: bool,
    restart: bool,
) -> Result<Option<OperationId>, Refusal> {
    let supervision = (!is_default(&spec.supervision)).then(|| Arc::new(spec.supervision.clone()));
    let before = step.cell.queue.jobs.get(&job).cloned();
    let mut events = execute(&mut step.cell.queue, QueueCommand::Define { job, name: spec.name.clone(), supervision })?;
    let is_changed = !events.is_empty();
    let mut operation = None;
    if start {
        let ask = by_hand(step, job, if restart { Verb::Restart } else { Verb::Start }, JobMode::Replace);
        // The start can only be judged with the new dependencies in place, so its refusal takes them out again.
        let queued = execute(&mut step.cell.queue, QueueCommand::Enqueue(ask.clone())).inspect_err(|_| {
            step.cell.queue.remove(job);
            before.iter().for_each(|before| step.cell.queue.insert(before.clone()));
        })?;
        operation = Some(answer(step, &ask, &queued));
        events.extend(queued);
    }
    worklist::record(step, events);
    if let Some(before) = before.filter(|_| is_changed) {
        worklist::wake_named_by(step, &before);
    }
    Ok(operation)
}

/// Called just before the job is purged. The job stops its own allocations.
pub(crate) fn forget(step: &mut Step, job: IncarnationId) {
    let Some(queue) = step.cell.queue.job(job) else { return };
    let neighbours = worklist::neighbours(&step.cell.queue, queue);
    let id = step.ids.fresh();
    run(step, QueueCommand::Forget { job, id }).expect("a purge is never refused");
    worklist::forget(step, job, neighbours);
}

/// Restarts the job because its node drains, unless it is on its way down already.
pub(crate) fn relocate(step: &mut Step, job: IncarnationId) -> Result<(), Refusal> {
    let is_settled = |job: &JobQueue| job.is_up() && !job.operations().any(|operation| operation.kind.stops());
    if step.cell.queue.job(job).is_some_and(is_settled) {
        let ask = Ask { id: step.ids.fresh(), job, verb: Verb::Restart, mode: JobMode::Append, origin: Origin::Drain };
        run(step, QueueCommand::Enqueue(ask))?;
    }
    Ok(())
}

/// Someone has seen to the job, so its earlier starts no longer count against its start limit.
pub(crate) fn reset_start_limit(step: &mut Step, job: IncarnationId) {
    if step.cell.queue.job(job).is_some_and(|job| job.starts.is_some()) {
        run(step, QueueCommand::ResetStartLimit { job }).expect("the job is known");
    }
}

pub(crate) fn react(step: &mut Step, event: &Event) {
    let Event::Job(job, event) = event else { return };
    let command = match event {
        JobEvent::StateChanged { state, end, .. } => {
            QueueCommand::Notice { job: *job, state: *state, end: end.clone(), now: step.now }
        }
        JobEvent::Reloaded { failure } => QueueCommand::NoticeReload { job: *job, failure: failure.clone() },
        _ => return,
    };
    // A purged job goes on reporting until its allocations have ended.
    if step.cell.queue.job(*job).is_some() {
        run(step, command).expect("a fact is never refused");
    }
}

pub(super) fn run(step: &mut Step, command: QueueCommand) -> Result<(), Refusal> {
    let events = execute(&mut step.cell.queue, command)?;
    worklist::record(step, events);
    Ok(())
}

fn find(step: &Step, name: &Name) -> Result<(IncarnationId, Name), Refusal> {
    let queue = &step.cell.queue;
    match queue.named(name).or_else(|| queue.named(name.strip_suffix(".service")?)) {
        Some(job) => Ok((job.incarnation, job.name.clone())),
        None if name.contains('@') => Err(Refusal::not_found(format!(
            "no job is named {name}; an instance of a template is loaded by its own name, as `berth load DIR/{}.service`",
            name.trim_end_matches(".service")
        ))),
        None => Err(Refusal::not_found(format!("no job is named {name}"))),
    }
}

fn by_hand(step: &mut Step, job: IncarnationId, verb: Verb, mode: JobMode) -> Ask {
    Ask { id: step.ids.fresh(), job, verb, mode, origin: Origin::Actor(step.actor.name.clone()) }
}

/// The operation that stands for the request: its own, or the one that it joined.
fn answer(step: &Step, ask: &Ask, events: &[QueueEvent]) -> OperationId {
    let job = &step.cell.queue.jobs[&ask.job];
    let joined = match events {
        [] => job.parked.last(),
        _ if events.iter().any(|event| matches!(event, QueueEvent::Queued { .. })) => job.installed.as_deref(),
        _ => None,
    };
    joined.map_or(ask.id, |operation| operation.id)
}
