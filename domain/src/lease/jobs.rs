//! Leases for jobs' allocations, and waits for jobs.

use super::{
    EndReason, LeaseState, PoolCommand, environment,
    event::{Ending, Finish, JobHolder, Terms},
    step::{execute, execute_surely},
    terms,
};
use crate::{
    Actor, AllocationId, Cell, IncarnationId, LeaseId, Name, Refusal,
    cell::Step,
    job::ActiveState,
    operation,
    spec::{LeaseAsk, Variables},
};

/// Keys, labels and parameters of one group. Less than by hand, since one record may hold many allocations' requests.
const TEXT_BYTES: usize = 2 << 10;

/// Why a job that is being run can never get these, if so. The pools need not exist yet.
pub(crate) fn check_asks(asks: &[LeaseAsk]) -> Result<(), String> {
    terms::check_asks(asks, TEXT_BYTES)
}

/// Asks for the leases of an allocation that is not placed yet. Such a lease has no TTL, and waits for ever: the job
/// ends it. Its resources are all on one node, which may host the group.
pub(crate) fn acquire_for_job(
    step: &mut Step,
    job: IncarnationId,
    group: &Name,
    allocation: AllocationId,
    asks: &[LeaseAsk],
) -> Result<LeaseId, Refusal> {
    let (pools, id, actor) = (&step.cell.pools, step.ids.fresh(), Actor::server());
    let terms = Terms {
        id,
        holder: format!("{:.240}/{}", name(step.cell, job), allocation.short()).into(),
        owner: actor.name.clone(),
        asks: pools.by_pool(asks.to_vec())?,
        job: Some(JobHolder { incarnation: job, group: group.clone(), allocation }),
        arrival: pools.next_arrival(),
        at: step.now,
        ..Terms::default()
    };
    execute(step, PoolCommand::Request { terms: terms.into(), actor }).map(|_| id)
}

/// Ends the lease, in whatever state: the allocation is dead or will never run. Does nothing to an ended one.
pub(crate) fn end_for_job(step: &mut Step, lease: LeaseId) {
    let was_held = step.cell.pools.leases.get(&lease).is_some_and(|lease| lease.granted.is_some());
    let reason = if was_held { EndReason::Released } else { EndReason::Cancelled };
    execute_surely(step, PoolCommand::End { lease, ending: Ending::new(reason, "its allocation ended", step.now) });
}

pub(crate) fn job_lease(cell: &Cell, id: LeaseId) -> JobLease {
    let Some(lease) = cell.pools.leases.get(&id) else {
        return JobLease::Ended { reason: format!("lease {id} has ended") };
    };
    match lease.state {
        LeaseState::Queued | LeaseState::Preparing => JobLease::Waiting,
        LeaseState::Held => {
            let node = cell.pools.node_of(lease).cloned();
            JobLease::Held { node, env: environment::of_lease(cell, lease) }
        }
        LeaseState::Revoking => JobLease::Revoking,
        LeaseState::Ended => JobLease::Ended { reason: lease.tell_end() },
    }
}

pub(crate) enum JobLease {
    Waiting,
    Held {
        node: Option<Name>,
        env: Variables,
    },
    /// The job stops the allocation, and then ends the lease.
    Revoking,
    Ended {
        reason: String,
    },
}

pub(super) fn may_host(cell: &Cell, holder: &JobHolder, node: &str) -> bool {
    cell.may_host(holder.incarnation, &holder.group, node)
}

pub(super) fn name(cell: &Cell, job: IncarnationId) -> Name {
    cell.jobs.get(job).map_or_else(|| job.short().into(), |job| job.name.clone())
}

/// How the job ended, if it has run and nothing more is coming.
pub(super) fn finish(cell: &Cell, job: IncarnationId) -> Option<Finish> {
    let job = cell.jobs.get(job).filter(|found| found.has_run() && !operation::has_work(cell, job))?;
    match job.state {
        ActiveState::Failed => Some(Finish { failed: true, detail: format!("job {} failed", job.name) }),
        ActiveState::Inactive => Some(Finish { failed: false, detail: format!("job {} has finished", job.name) }),
        _ => None,
    }
}
