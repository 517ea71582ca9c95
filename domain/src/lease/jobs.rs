//! Leases for jobs' allocations, and waits for jobs.

use super::{
    EndReason, LeaseState, PoolCommand, environment,
    event::{Ending, Finish, JobHolder, Terms},
    state::Lease,
    step::{execute, execute_surely},
    terms,
};
use crate::{
    Actor, AllocationId, Cell, IncarnationId, LeaseId, Name, Refusal,
    cell::Step,
    job::ActiveState,
    operation::{self, Finished, OperationResult},
    spec::{JobSpec, LeaseAsk, Variables},
};

/// Keys, labels and parameters of one group. Less than by hand, since one record may hold many allocations' requests.
const TEXT_BYTES: usize = 2 << 10;

/// Why a job that is being run can never get these, if so. The pools need not exist yet.
pub(crate) fn check_asks(asks: &[LeaseAsk]) -> Result<(), String> {
    let mut texts = asks.iter().flat_map(|ask| {
        [ask.key.as_str()].into_iter().chain(ask.labels.values().chain(ask.params.values()).map(String::as_str))
    });
    match texts.find(|text| ["${NOMAD_", "${attr.", "${meta.", "${node."].iter().any(|start| text.contains(start))) {
        Some(text) => {
            Err(format!("{text:.100} cannot be filled in, since a lease is asked for before a node is chosen"))
        }
        None => terms::check_asks(asks, TEXT_BYTES),
    }
}

/// Asks for the leases of an allocation that is not placed yet. Such a lease has no TTL, and waits for ever: the job
/// ends it. Its resources are all on one node, which may host the group. It takes its `predecessor`'s place in line,
/// and goes before all others if that one is held: an update must not cost a service its slots.
pub(crate) fn acquire_for_job(
    step: &mut Step,
    job: IncarnationId,
    group: &Name,
    allocation: AllocationId,
    asks: &[LeaseAsk],
    predecessor: Option<LeaseId>,
) -> Result<LeaseId, Refusal> {
    let (pools, id, actor) = (&step.cell.pools, step.ids.fresh(), Actor::server());
    let shares_a_pool = |lease: &&Lease| lease.pools().any(|pool| asks.iter().any(|ask| ask.pool == *pool));
    let predecessor = predecessor.and_then(|id| pools.live(id).ok()).filter(shares_a_pool);
    let terms = Terms {
        id,
        holder: format!("{:.240}/{}", name(step.cell, job), allocation.short()).into(),
        owner: actor.name.clone(),
        asks: pools.by_pool(asks.to_vec())?,
        job: Some(JobHolder { incarnation: job, group: group.clone(), allocation }),
        priority: priority(step.cell, job),
        inherits: predecessor.is_some_and(|lease| lease.state == LeaseState::Held),
        arrival: predecessor.map_or_else(|| pools.next_arrival(), |lease| lease.terms.arrival),
        at: step.now,
        ..Terms::default()
    };
    execute(step, PoolCommand::Request { terms: terms.into(), actor }).map(|_| id)
}

/// A job of the default priority ranks as a request that names none.
fn priority(cell: &Cell, job: IncarnationId) -> i32 {
    i32::from(cell.jobs[job].spec().priority) - i32::from(JobSpec::DEFAULT_PRIORITY)
}

/// Whether its place in line comes from a priority that the job has changed since.
pub(crate) fn has_old_priority(cell: &Cell, job: IncarnationId, id: LeaseId) -> bool {
    let is_ranked_by_it = |lease: &&Lease| lease.state == LeaseState::Queued && !lease.heir;
    cell.pools.live(id).ok().filter(is_ranked_by_it).is_some_and(|lease| lease.terms.priority != priority(cell, job))
}

/// Whether it ends by itself, since its allocation is stopping.
pub(super) fn is_being_returned(cell: &Cell, lease: &Lease) -> bool {
    let allocation = lease.terms.job.as_ref().and_then(|holder| cell.jobs.find_allocation(holder.allocation));
    allocation.is_some_and(|(_, allocation)| allocation.stop.is_some())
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

impl Terms {
    /// As [`acquire_for_job`] put it in the holder's name.
    pub(super) fn job_name(&self) -> Option<Name> {
        self.job.as_ref().and(self.holder.rsplit_once('/')).map(|(job, _)| job.into())
    }
}

pub(super) fn may_host(cell: &Cell, holder: &JobHolder, node: &str) -> bool {
    cell.may_host(holder.incarnation, &holder.group, node)
}

pub(super) fn name(cell: &Cell, job: IncarnationId) -> Name {
    cell.jobs.get(job).map_or_else(|| job.short().into(), |job| job.name.clone())
}

/// How the job ended, if it has run or could not start, and nothing more is coming.
pub(super) fn finish(cell: &Cell, job: IncarnationId) -> Option<Finish> {
    let job = cell.jobs.get(job).filter(|found| found.is_down() && !operation::has_work(cell, job))?;
    let last = cell.queue.job(job.incarnation).and_then(|queue| queue.finished().last());
    if let Some(reason) = last.filter(|last| last.result == OperationResult::Dependency).and_then(Finished::reason) {
        return Some(Finish { failed: true, detail: format!("job {} was not started: {reason}", job.name) });
    }
    match job.state {
        _ if !job.has_run() => None,
        ActiveState::Inactive if job.was_cut_short() => {
            Some(Finish { failed: true, detail: format!("job {} was stopped before it finished", job.name) })
        }
        ActiveState::Failed => Some(Finish { failed: true, detail: format!("job {} failed", job.name) }),
        ActiveState::Inactive => Some(Finish { failed: false, detail: format!("job {} has finished", job.name) }),
        _ => None,
    }
}
