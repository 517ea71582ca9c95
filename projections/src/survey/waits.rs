//! The wait graph of the whole cell.

use std::collections::HashSet;

use berth_domain::{
    Cell, Subject,
    job::Job,
    lease::{HolderState, LeaseState},
    why::Why,
};

/// It starts from no more than these. A person can take in fewer still.
const MOST_WAITERS: usize = 200;

/// All that waits, and what it waits for. Deadlocks come first.
pub fn waits(cell: &Cell) -> Why {
    let (pools, mut deadlocked, mut holders) = (cell.pools(), Vec::new(), Vec::new());
    for subject in pools.subjects() {
        match &subject {
            Subject::Holder(name) => match pools.holder_status(name) {
                Some(holder) if holder.state == HolderState::Live && holder.deadlock.is_some() => {
                    deadlocked.push(subject)
                }
                Some(holder) if !holder.waits_for.is_empty() => holders.push(subject),
                _ => {}
            },
            Subject::Lease(id) if pools.lease_state(*id) == Some(LeaseState::Queued) => {
                holders.extend(pools.lease_status(*id).map(|lease| Subject::Holder(lease.holder)));
            }
            _ => {}
        }
    }
    holders.sort_unstable();
    let jobs = cell.jobs().iter().filter(|job| is_waiting(cell, job)).map(|job| Subject::Job(job.incarnation));
    let mut seen = HashSet::new();
    let mut waiters = deadlocked.into_iter().chain(jobs).chain(holders).filter(|waiter| seen.insert(waiter.clone()));
    let why = cell.explain(waiters.by_ref().take(MOST_WAITERS));
    Why { truncated: why.truncated || waiters.next().is_some(), ..why }
}

fn is_waiting(cell: &Cell, job: &Job) -> bool {
    let queue = cell.queue().job(job.incarnation);
    queue.is_some_and(|queue| queue.operations().next().is_some() || queue.restart_due().is_some())
        || job.summary().iter().any(|group| group.queued > 0)
}
