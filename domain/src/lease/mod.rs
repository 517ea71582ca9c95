#![allow(unused, dead_code)]
use crate::{cell::Step, protocol::*, spec::*, why::Finding, *};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pools {}
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PoolEvent {}
impl Pools {
    fn decide(&self, _: ()) -> Result<Vec<PoolEvent>, Refusal> {
        Ok(Vec::new())
    }
    fn evolve(&mut self, event: PoolEvent) {}
}
crate::aggregate::aggregate!(Pools, "pool", (), PoolEvent);
mod request;
mod status;
pub use request::*;
pub use status::*;
impl Pools {
    pub fn pool_names(&self) -> impl Iterator<Item = &Name> {
        None.into_iter()
    }
    /// Every pool, resource, lease and holder.
    pub fn subjects(&self) -> Vec<Subject> {
        Vec::new()
    }
    pub fn pool_status(&self, name: &str) -> Option<PoolStatus> {
        None
    }
    pub fn resource_status(&self, id: &str) -> Option<ResourceStatus> {
        None
    }
    pub fn lease_status(&self, id: LeaseId) -> Option<LeaseStatus> {
        None
    }
    pub fn holder_status(&self, name: &str) -> Option<HolderStatus> {
        None
    }
    pub fn resources_of(&self, pool: &str) -> impl Iterator<Item = ResourceStatus> {
        None.into_iter()
    }
    pub fn leases_of(&self, pool: &str) -> impl Iterator<Item = LeaseStatus> {
        None.into_iter()
    }
    pub fn place_in_line(&self, id: LeaseId) -> Option<usize> {
        None
    }
    pub fn lease_state(&self, id: LeaseId) -> Option<LeaseState> {
        None
    }
}
impl PoolEvent {
    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {}
    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        None
    }
}
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum LeaseTopic {}
/// Writer-only memory that `resume` can rebuild from state.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseScratch {}
/// Sees every event of the step, of every aggregate, in order. The state may already be ahead of the event.
pub(crate) fn react(step: &mut Step, event: &Event) {}
pub(crate) fn settle(step: &mut Step, topic: LeaseTopic) {}
/// Puts all that may be owed on the agenda. It must record no event.
pub(crate) fn resume(step: &mut Step) {}
pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    Ok(())
}
pub(crate) fn request(step: &mut Step, request: LeaseRequest) -> Result<LeaseAnswer, Refusal> {
    Err(Refusal::not_found("no pools"))
}

/// A command's result, rendered after the step has settled.
pub(crate) struct LeaseAnswer {}
impl LeaseAnswer {
    pub(crate) fn render(self, cell: &Cell) -> Value {
        Value::Null
    }
}
pub(crate) fn living(cell: &Cell) -> Vec<Living> {
    Vec::new()
}
pub(crate) fn ttl(cell: &Cell, living: &Living) -> Option<Span> {
    None
}
pub(crate) fn expire(step: &mut Step, living: &Living) {}
/// Whether a pool, holder or lease has this name. Its failures, if any, are dismissed.
pub(crate) fn dismiss(step: &mut Step, name: &str) -> bool {
    false
}
/// The holder, lease, pool or resource with this name.
pub(crate) fn find(cell: &Cell, name: &str) -> Option<Subject> {
    None
}
pub(crate) fn explain(cell: &Cell, subject: &Subject) -> Finding {
    Finding::default()
}
/// An agent's result. One that is unknown, repeated or from another node is ignored.
pub(crate) fn hook_finished(step: &mut Step, node: &Name, report: HookReport) {}
/// The nodes whose `Cell::hook_orders` this event may change, given the cell after the whole record.
pub(crate) fn hook_nodes(cell: &Cell, event: &PoolEvent, nodes: &mut Vec<Name>) {}
/// Why a job that is being run can never get these, if so. The pools need not exist yet.
pub(crate) fn check_asks(asks: &[LeaseAsk]) -> Result<(), String> {
    Ok(())
}

/// Asks for the leases of an allocation that is not placed yet. Such a lease has no TTL, and waits for ever: the job
/// module ends it. Resources that are on a node must all be on one, and on one that `Cell::may_host` accepts.
/// On a refusal the job waits, shows the detail, and asks again after the next event with that `Subject::Pool`.
pub(crate) fn acquire_for_job(
    step: &mut Step,
    job: IncarnationId,
    group: &Name,
    allocation: AllocationId,
    asks: &[LeaseAsk],
) -> Result<LeaseId, Refusal> {
    Err(Refusal::not_found("no pools"))
}
/// Ends the lease, in whatever state: the allocation is dead or will never run. Does nothing to an ended one.
pub(crate) fn end_for_job(step: &mut Step, lease: LeaseId) {}
/// The job module looks again after every event that has `Subject::Lease(lease)`.
pub(crate) fn job_lease(cell: &Cell, lease: LeaseId) -> JobLease {
    JobLease::Waiting
}
pub(crate) enum JobLease {
    Waiting,
    /// `env` has `BERTH_POOL`, `BERTH_FENCE` and the rest.
    Held {
        node: Option<Name>,
        env: Variables,
    },
    /// The job module stops the allocation, and then calls `end_for_job`.
    Revoking,
    Ended {
        reason: String,
    },
}

impl Cell {
    pub fn hook_orders(&self, node: &str) -> Vec<HookOrder> {
        Vec::new()
    }
    /// The result of `RenewLease`, which changes nothing: `{"lease", "state", "fence", "env", "ttl", …}`.
    pub fn renewal(&self, actor: &Actor, lease: LeaseId) -> Result<Value, Refusal> {
        Err(Refusal::not_found("no leases"))
    }
}
