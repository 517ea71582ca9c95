#![allow(unused, dead_code)]
use crate::{cell::Step, protocol::*, spec::*, why::Finding, *};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationQueue {}
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueEvent {}
impl OperationQueue {
    fn decide(&self, _: ()) -> Result<Vec<QueueEvent>, Refusal> {
        Ok(Vec::new())
    }
    fn evolve(&mut self, event: QueueEvent) {}
}
crate::aggregate::aggregate!(OperationQueue, "queue", (), QueueEvent);
#[derive(Clone, Debug, PartialEq)]
pub enum OperationRequest {}
impl OperationRequest {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
}
impl QueueEvent {
    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {}
    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        None
    }
}
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum QueueTopic {}
/// Writer-only memory that `resume` can rebuild from state.
#[derive(Clone, Debug, Default)]
pub(crate) struct QueueScratch {}
/// Sees every event of the step, of every aggregate, in order. The state may already be ahead of the event.
pub(crate) fn react(step: &mut Step, event: &Event) {}
pub(crate) fn settle(step: &mut Step, topic: QueueTopic) {}
/// Puts all that may be owed on the agenda. It must record no event.
pub(crate) fn resume(step: &mut Step) {}
pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    Ok(())
}
pub(crate) fn request(step: &mut Step, request: OperationRequest) -> Result<Value, Refusal> {
    match request {}
}

/// Called for a new incarnation or version, BEFORE the job aggregate has it. With `start`, queues a start in
/// `replace` in the same decision (a restart if `restart`). A refusal must leave everything unchanged.
/// It must only queue: operations begin later, from `settle`.
pub(crate) fn define(
    step: &mut Step,
    job: IncarnationId,
    spec: &JobSpec,
    start: bool,
    restart: bool,
) -> Result<Option<OperationId>, Refusal> {
    Ok(None)
}
/// Called just before the job's `Purged` event: cancels its operations, frees the name, and propagates an
/// irreversible stop to dependents. The job itself stops its own allocations. Never refused. Later events of
/// this incarnation must be ignored.
pub(crate) fn forget(step: &mut Step, job: IncarnationId) {}
/// An automatic restart in `append`, because the job's node drains. Best effort.
pub(crate) fn relocate(step: &mut Step, job: IncarnationId) {}
/// Whether any operation is queued or any restart is due for the job.
pub(crate) fn has_work(cell: &Cell, job: IncarnationId) -> bool {
    false
}
/// The job's active state as users see it: `activating` while a restart is due.
pub fn shown_state(cell: &Cell, job: &job::Job) -> job::ActiveState {
    job.state
}
/// What the queue knows about why the job waits or is down (queued operations, a due restart, the chain that stopped it).
/// The job module adds what it knows of allocations and placement.
pub(crate) fn explain_job(cell: &Cell, job: IncarnationId) -> Option<Finding> {
    None
}
pub(crate) fn explain_operation(cell: &Cell, job: IncarnationId, operation: OperationId) -> Finding {
    Finding::default()
}
/// For the wait graph: the jobs whose operations this job's queued operations wait for.
pub(crate) fn waits_for(cell: &Cell, job: IncarnationId) -> Vec<IncarnationId> {
    Vec::new()
}
