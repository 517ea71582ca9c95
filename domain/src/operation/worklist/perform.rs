//! Doing one task.

use super::{QueueTopic, wake::record};
use crate::{
    IncarnationId, OperationId, Refusal, Span,
    aggregate::execute,
    cell::{Step, Topic},
    job,
    operation::{
        Ask, Duty, JobQueue, OperationKind, Origin, QueueCommand, QueueEvent, Verb, Window,
        recovery::Owed,
        step::run,
        transaction::{Placed, Search},
    },
    protocol::{End, EndKind},
    spec::JobMode,
};

/// Jobs that chase each other are slowed to this many firings of a duty in this time.
const RATE_LIMIT: (u32, Span) = (16, Span::seconds(10));

/// Returns whether the job was told to do something.
pub(super) fn advance(step: &mut Step, incarnation: IncarnationId) -> bool {
    let (queue, scratch) = (&step.cell.queue, &mut step.cell.scratch.queue);
    let Some(job) = queue.job(incarnation).filter(|job| job.waiting().is_some()) else { return false };
    let last = scratch.blocked_at.remove(&incarnation);
    let is_new = last.is_none();
    let blocker = last.and_then(|last| queue.blockers(job, Some(last)).next());
    if let Some((end, _)) = blocker.or_else(|| queue.blockers(job, None).next()) {
        scratch.blocked_at.insert(incarnation, end.clone());
        scratch.suspects.extend(is_new.then_some(incarnation));
        return false;
    }
    carry_out(step, incarnation, QueueCommand::Advance { job: incarnation, now: step.now })
}

/// Breaks one cycle among the suspects, if there is one. Returns whether a job was told to do something.
pub(super) fn break_cycle(step: &mut Step) -> bool {
    let (queue, suspects) = (&step.cell.queue, &mut step.cell.scratch.queue.suspects);
    let mut search = Search::default();
    while let Some(suspect) = suspects.last() {
        let placed = |job: &JobQueue| job.waiting().map(Placed::from);
        if let Some(cycle) = queue.job(*suspect).and_then(|job| search.cycle_from(queue, job, &placed)) {
            let is_no_stop = |job: &&&JobQueue| job.waiting().is_some_and(|each| each.kind != OperationKind::Stop);
            let job = cycle.iter().find(is_no_stop).unwrap_or(&cycle[0]).incarnation;
            return carry_out(step, job, QueueCommand::BreakCycle { job, now: step.now });
        }
        suspects.pop();
    }
    false
}

/// Runs a command that may begin the job's operation, and then tells the job.
fn carry_out(step: &mut Step, incarnation: IncarnationId, command: QueueCommand) -> bool {
    let before = &step.cell.queue.jobs[&incarnation];
    let (was_up, was_down, kind) = (before.is_up(), before.is_down(), before.waiting().map(|each| each.kind));
    let events = execute(&mut step.cell.queue, command).expect("a known job's operation is never refused");
    let began = events.iter().any(|event| matches!(event, QueueEvent::Began { .. }));
    let hit_limit = events.iter().any(|event| matches!(event, QueueEvent::StartLimitHit { .. }));
    record(step, events);
    match kind.filter(|_| began) {
        Some(OperationKind::Start) if was_down => job::start(step, incarnation),
        Some(OperationKind::Stop | OperationKind::Restart) if was_up => job::stop(step, incarnation),
        Some(OperationKind::Reload) => {
            if let Err(failure) = job::reload(step, incarnation) {
                run(step, QueueCommand::NoticeReload { job: incarnation, failure: Some(failure) })
                    .expect("the job is known");
            }
        }
        _ if hit_limit => {
            let reason = step.cell.queue.jobs[&incarnation].finished.last().and_then(|start| start.reason());
            job::fail(step, incarnation, End::new(EndKind::StartLimit, reason.unwrap_or_default()));
        }
        _ => return false,
    }
    true
}

pub(super) fn release(step: &mut Step, id: OperationId) {
    let held_at = &mut step.cell.scratch.queue.held_at;
    match step.cell.queue.first_held(id, held_at.remove(&id).unwrap_or_default()) {
        Some(place) => drop(held_at.insert(id, place)),
        None => {
            // Members that turn out to be redundant leave their queues too, which may free what is behind them.
            let members = step.cell.queue.parked.get(&id).map(|parked| parked.members.iter().map(|member| member.job));
            let jobs: Vec<_> = members.into_iter().flatten().collect();
            run(step, QueueCommand::Release { id }).expect("a release is never refused");
            jobs.into_iter().for_each(|job| super::wake::wake(step, job));
        }
    }
}

pub(super) fn fulfil(step: &mut Step, job: IncarnationId, duty: Duty) {
    let Some(entry) = step.cell.queue.job(job) else { return };
    let failed = Origin::Failure(entry.reference());
    match step.cell.queue.owed(entry, duty, step.now) {
        Owed::Nothing => {}
        Owed::Lapsed => discharge(step, job, duty, None),
        _ if is_held_back(step, job, duty) => {}
        Owed::Handlers(handlers) => {
            count_firing(step, job, duty);
            let start = |handler| enqueue(step, handler, Verb::Start, JobMode::Replace, failed.clone()).err();
            let refusal = handlers.into_iter().filter_map(start).reduce(|first, _| first);
            discharge(step, job, duty, refusal);
        }
        Owed::Operation(verb, mode, origin) => match enqueue(step, job, verb, mode, origin) {
            Ok(()) => count_firing(step, job, duty),
            Err(refusal) if refusal.code == "queue_full" || matches!(duty, Duty::Unbind | Duty::Uphold) => {
                step.cell.scratch.queue.refused.insert((job, duty));
            }
            Err(refusal) => discharge(step, job, duty, Some(refusal)),
        },
    }
}

fn enqueue(step: &mut Step, job: IncarnationId, verb: Verb, mode: JobMode, origin: Origin) -> Result<(), Refusal> {
    let id = step.ids.fresh();
    run(step, QueueCommand::Enqueue(Ask { id, job, verb, mode, origin }))
}

fn discharge(step: &mut Step, job: IncarnationId, duty: Duty, refusal: Option<Refusal>) {
    let refusal = refusal.map(|refusal| refusal.detail);
    run(step, QueueCommand::Discharge { job, duty, refusal }).expect("the job is known");
}

/// If the duty has fired too often, this sets the time to look at it again.
fn is_held_back(step: &mut Step, job: IncarnationId, duty: Duty) -> bool {
    let (most, interval) = RATE_LIMIT;
    let next = Window::next(step.cell.scratch.queue.firings.get(&(job, duty)).copied(), step.now, interval);
    if next.count > most {
        step.revisit_at(Topic::Queue(QueueTopic::Later(job, duty)), Some(next.since + interval));
    }
    next.count > most
}

fn count_firing(step: &mut Step, job: IncarnationId, duty: Duty) {
    // The start limit is what bounds the other two.
    if !matches!(duty, Duty::Restart | Duty::Return) {
        let firings = &mut step.cell.scratch.queue.firings;
        firings.insert((job, duty), Window::next(firings.get(&(job, duty)).copied(), step.now, RATE_LIMIT.1));
    }
}
