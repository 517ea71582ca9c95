//! Pools, their resources, the leases on them, and the holders that wait.
//!
//! `decide` answers commands. All else follows from the state, in `step`: the allocator serves waiters, `upkeep`
//! runs hooks and timers, and `deadlock` reduces the wait graph.

mod allocator;
mod deadlock;
mod decide;
mod environment;
mod event;
mod explain;
mod fit;
mod hooks;
mod invariants;
mod jobs;
mod prospects;
mod request;
mod show;
mod state;
mod status;
mod step;
mod story;
mod terms;
#[cfg(test)]
mod tests;
mod upkeep;
mod waits;

pub use decide::PoolCommand;
pub use event::*;
pub(crate) use explain::{explain, find, find_by_prefix};
pub(crate) use hooks::hook_nodes;
pub(crate) use invariants::check_invariants;
pub(crate) use jobs::{JobLease, acquire_for_job, check_asks, end_for_job, has_old_priority, job_lease};
pub(crate) use prospects::{Prospect, Wait, could_move, has_limit, jobs_in_line, prospect, wait_of};
pub use request::*;
pub use state::Pools;
pub use status::*;
pub(crate) use step::{
    LeaseAnswer, LeaseScratch, LeaseTopic, agent_replaced, dismiss, expire, hook_finished, living, react, request,
    resume, settle, ttl,
};
pub(crate) use terms::size;

crate::aggregate::aggregate!(Pools, "pool", PoolCommand, PoolEvent);
