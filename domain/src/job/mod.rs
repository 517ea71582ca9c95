#![allow(unused, dead_code)]
use crate::{cell::Step, protocol::*, spec::*, why::Finding, *};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub incarnation: IncarnationId,
    pub state: ActiveState,
}
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobEvent {}
impl Job {
    fn decide(&self, _: ()) -> Result<Vec<JobEvent>, Refusal> {
        Ok(Vec::new())
    }
    fn evolve(&mut self, event: JobEvent) {}
}
crate::aggregate::aggregate!(Job, "job", (), JobEvent);
#[derive(Clone, Debug, PartialEq)]
pub enum JobRequest {}
impl JobRequest {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
}
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum JobTopic {}
/// Writer-only memory that `resume` can rebuild from state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scheduler {}
/// Sees every event of the step, of every aggregate, in order. The state may already be ahead of the event.
pub(crate) fn react(step: &mut Step, event: &Event) {}
pub(crate) fn settle(step: &mut Step, topic: JobTopic) {}
/// Puts all that may be owed on the agenda. It must record no event.
pub(crate) fn resume(step: &mut Step) {}
pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    Ok(())
}
pub(crate) fn request(step: &mut Step, request: JobRequest) -> Result<Value, Refusal> {
    match request {}
}
impl JobEvent {
    pub(crate) fn subjects(&self, job: IncarnationId, found: &mut Vec<Subject>) {}
    pub(crate) fn story(&self, job: IncarnationId, cell: &Cell) -> Option<String> {
        None
    }
}
crate::spec::words! { pub enum ActiveState { Inactive = "inactive", Activating = "activating", Active = "active", Deactivating = "deactivating", Failed = "failed", } }
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Jobs {}
impl Jobs {
    pub fn named(&self, name: &str) -> Option<&Job> {
        None
    }
    pub fn by_prefix(&self, name: &str) -> Result<&Job, Refusal> {
        Err(Refusal::not_found(""))
    }
    pub(crate) fn apply(&mut self, job: IncarnationId, event: JobEvent) {}
}
pub(crate) fn dismiss(step: &mut Step, name: &str) -> bool {
    false
}
pub(crate) fn explain_job(cell: &Cell, job: IncarnationId) -> Finding {
    Finding::default()
}
pub(crate) fn explain_allocation(cell: &Cell, job: IncarnationId, id: AllocationId) -> Finding {
    Finding::default()
}
pub(crate) fn explain_deployment(cell: &Cell, job: IncarnationId, id: DeploymentId) -> Finding {
    Finding::default()
}
