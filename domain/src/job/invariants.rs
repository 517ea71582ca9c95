//! What holds of jobs after every record.

use std::collections::BTreeSet;

use super::{Job, Jobs};
use crate::Cell;

pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    cell.jobs.all().try_for_each(|job| check_job(job).map_err(|fault| format!("job {}: {fault}", job.name)))?;
    if Jobs::from_jobs(cell.jobs.all().cloned().map(Box::new)) != cell.jobs {
        return Err("the indexes of the jobs differ from what their allocations give".to_owned());
    }
    for node in cell.jobs.used_nodes() {
        let ports = &cell.jobs.usage(node).ports;
        if let Some(((port, one), (_, other))) =
            ports.iter().zip(ports.iter().skip(1)).find(|(one, next)| one.0 == next.0)
        {
            return Err(format!("allocations {one} and {other} both have port {port} on node {node}"));
        }
    }
    Ok(())
}

fn check_job(job: &Job) -> Result<(), String> {
    if job.is_down() && job.live() > 0 {
        return Err(format!("it is {}, but an allocation has not ended", job.state));
    }
    if job.is_singleton() && job.live() > 1 {
        return Err("it is a singleton, but has more than one allocation".to_owned());
    }
    let mut places = BTreeSet::new();
    for allocation in job.allocations() {
        let (id, placement) = (allocation.id(), &allocation.placement);
        if job.version(placement.version).is_none_or(|version| version.spec.group(&placement.group).is_none()) {
            return Err(format!("allocation {id} is of a version that is not kept"));
        }
        let station = job.spec().kind.runs_on_every_node().then_some(&placement.node);
        if !allocation.retired && !places.insert((&placement.group, placement.index, placement.canary, station)) {
            return Err(format!("allocation {id} shares its place with another"));
        }
    }
    Ok(())
}
