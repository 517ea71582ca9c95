//! What holds for the queue after every record.

use super::{JobQueue, OperationKind, OperationQueue, OperationState, parking::MOST_PARKED};
use crate::Cell;

pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    let queue = &cell.queue;
    for job in queue.jobs_where(|_| true) {
        let real = cell.jobs.named(&job.name).filter(|real| real.incarnation == job.incarnation);
        let fault = match real {
            None => Some("is queued for, but is purged or unknown"),
            Some(real) if real.state != job.state => Some("is in another state than the queue believes"),
            Some(_) => fault(queue, job),
        };
        if let Some(fault) = fault {
            return Err(format!("job {} {fault}", job.name));
        }
    }
    let has_anchor = |id, anchor| queue.job(anchor).is_some_and(|job| job.parked.iter().any(|each| each.id == id));
    match queue.parked.iter().filter(|(id, parked)| !has_anchor(**id, parked.members[0].job)).map(|(id, _)| id).min() {
        Some(id) => Err(format!("the parked transaction {id} has lost its anchor")),
        None => Ok(()),
    }
}

fn fault(queue: &OperationQueue, job: &JobQueue) -> Option<&'static str> {
    let running = job.installed.as_ref().filter(|operation| operation.is_running());
    let is_stray =
        |parked: &super::Operation| parked.state != OperationState::Parked || !queue.parked.contains_key(&parked.id);
    let faults = [
        (job.parked.len() > MOST_PARKED, "has more parked operations than the limit"),
        (job.parked.iter().any(is_stray), "has a parked operation that belongs to no transaction"),
        (running.is_some() && job.is_down(), "is down with a running operation"),
        (
            running.is_some_and(|each| each.kind == OperationKind::Start) && job.is_active(),
            "is active with a running start",
        ),
        (job.reloading && !job.is_active(), "reloads while it is not active"),
        (job.restart_due.is_some() && !job.is_down(), "has a restart due while it is not down"),
        (job.pinned && (job.restart_due.is_some() || job.taken_down_by.is_some()), "is pinned, yet is to come back"),
    ];
    faults.into_iter().find(|(is_fault, _)| *is_fault).map(|(_, fault)| fault)
}
