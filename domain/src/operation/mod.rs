//! Operations: the queued starts, stops, restarts and reloads of jobs. `docs/units.md` has the rules.
//!
//! A request grows into a transaction, which is installed whole, parked whole or refused. The queue keeps its own
//! note of each job's active state, so it decides from its own events alone.

mod command;
mod enqueue;
mod event;
mod evolve;
mod explain;
mod invariants;
mod links;
mod model;
mod parking;
mod queue;
mod recovery;
mod request;
mod running;
mod step;
mod transaction;
mod worklist;

pub use command::{Ask, QueueCommand};
pub use event::{Member, ParkedMember, QueueEvent};
pub(crate) use explain::{explain_job, waits_for};
pub(crate) use invariants::check_invariants;
pub use links::is_boot_target;
pub use model::{Finished, JobRef, Operation, OperationKind, OperationResult, OperationState, Origin, Window};
pub use queue::{JobQueue, OperationQueue};
pub use recovery::Duty;
pub use request::{OperationRequest, Verb};
pub(crate) use step::{define, forget, react, relocate, request, reset_start_limit};
pub(crate) use worklist::{QueueScratch, QueueTopic, is_record_full, resume, settle};

use crate::{
    Cell, IncarnationId,
    job::{ActiveState, Job},
};

/// The job's active state as users see it: `activating` while it is down, and its automatic restart is due or queued.
pub fn shown_state(cell: &Cell, job: &Job) -> ActiveState {
    let is_restarting =
        |queue: &JobQueue| queue.restart_due.is_some() || queue.operations().any(Operation::is_own_restart);
    match job.is_down() && cell.queue.job(job.incarnation).is_some_and(is_restarting) {
        true => ActiveState::Activating,
        false => job.state,
    }
}

/// Whether any operation is queued or any restart is due for the job.
pub(crate) fn has_work(cell: &Cell, job: IncarnationId) -> bool {
    cell.queue.job(job).is_some_and(|job| !job.is_idle() || job.restart_due.is_some())
}

/// Whether the job names another, or another names it.
pub(crate) fn is_linked(cell: &Cell, job: &str) -> bool {
    cell.queue.links.involve(job)
}
