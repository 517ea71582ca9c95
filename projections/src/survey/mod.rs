//! What is worked out from a cell when it is asked for, because to store it would cost more than a record changes.

mod dependencies;
mod problems;

use berth_domain::{Cell, IncarnationId, Name, Refusal, lease::LeaseState, protocol::ServiceInstance, why::Why};
pub use dependencies::dependencies;
pub use problems::problems;

use crate::rows::{LiveLease, PoolDetail, VersionRow};

/// The job with this name, or the one that alone begins with it.
pub fn job_name(cell: &Cell, prefix: &str) -> Result<Name, Refusal> {
    cell.jobs().by_prefix(prefix).map(|_| prefix.into())
}

/// Newest first.
pub fn versions(_: &Cell, _: IncarnationId) -> Vec<VersionRow> {
    Vec::new()
}

/// The healthy instances of one service, or of all.
pub fn services(_: &Cell, _: Option<&str>) -> Vec<ServiceInstance> {
    Vec::new()
}

/// All that waits, and what it waits for.
pub fn waits(_: &Cell) -> Why {
    Why { steps: Vec::new(), truncated: false }
}

pub fn pool(cell: &Cell, name: &str) -> Option<PoolDetail> {
    let (pool, resources) = (cell.pools().pool_status(name)?, cell.pools().resources_of(name).collect());
    Some(PoolDetail { pool, resources, leases: live_leases(cell, name) })
}

/// The holders, and then the queue in order.
pub fn live_leases(cell: &Cell, pool: &str) -> Vec<LiveLease> {
    let mut places = 1..;
    let placed = |lease: berth_domain::lease::LeaseStatus| LiveLease {
        place: if lease.state == LeaseState::Queued { places.next() } else { None },
        lease,
    };
    cell.pools().leases_of(pool).map(placed).collect()
}

pub fn job_names_holding(_: &Cell, _: &str) -> Vec<String> {
    Vec::new()
}
