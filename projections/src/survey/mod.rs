//! What is worked out from a cell when it is asked for, because to store it would cost more than a record changes.

mod dependencies;
mod problems;
mod waits;

use berth_domain::{
    Cell, IncarnationId,
    job::Version,
    lease::{LeaseState, LeaseStatus},
    protocol::ServiceInstance,
};
pub use dependencies::dependencies;
pub use problems::problems;
pub use waits::waits;

use crate::{
    memory::holds_text,
    rows::{LiveLease, PoolDetail, VersionRow},
};

/// The names of the jobs that hold this text, with ASCII letters in either case.
pub fn job_names_holding(cell: &Cell, text: &str) -> Vec<String> {
    cell.jobs().iter().filter(|job| holds_text(&job.name, text)).map(|job| job.name.to_string()).collect()
}

/// Newest first.
pub fn versions(cell: &Cell, job: IncarnationId) -> Vec<VersionRow> {
    let row = |kept: &Version| VersionRow {
        version: kept.number,
        stable: kept.stable,
        submitted_at: kept.submitted_at,
        spec: kept.spec.clone(),
    };
    cell.jobs().get(job).into_iter().flat_map(|job| job.versions().iter().rev()).map(row).collect()
}

/// The healthy instances of one service, or of all.
pub fn services(cell: &Cell, name: Option<&str>) -> Vec<ServiceInstance> {
    match name {
        Some(name) => cell.catalogue(name),
        None => cell.service_names().flat_map(|name| cell.catalogue(name)).collect(),
    }
}

pub fn pool(cell: &Cell, name: &str) -> Option<PoolDetail> {
    let (pool, resources) = (cell.pools().pool_status(name)?, cell.pools().resources_of(name).collect());
    Some(PoolDetail { pool, resources, leases: live_leases(cell, name) })
}

/// The holders, and then the queue in order.
pub fn live_leases(cell: &Cell, pool: &str) -> Vec<LiveLease> {
    let mut places = 1..;
    let placed = |lease: LeaseStatus| LiveLease {
        place: if lease.state == LeaseState::Queued { places.next() } else { None },
        lease,
    };
    cell.pools().leases_of(pool).map(placed).collect()
}
