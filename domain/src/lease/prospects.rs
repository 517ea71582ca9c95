//! What the scheduler needs to know of leases that a job does not have yet.

use std::collections::BTreeSet;

use super::{
    LeaseState,
    allocator::{Draft, next_in_line, without_waiting},
    event::{JobHolder, Terms},
    fit::{is_within_reach, is_within_reach_on},
    state::{Lease, Origin, Pool, Resource},
};
use crate::{Cell, IncarnationId, LeaseId, Name, job::Allocation, spec::LeaseAsk, wording::listed};

/// How the successor of a running allocation would fare.
pub(crate) enum Prospect {
    /// It needs no more than that one gives up.
    Inherits,
    /// What else it needs is free now.
    Free,
    /// Another request is about to be served first.
    Unsettled,
    Hindered(String),
}

/// Why a request is still queued.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    /// What it needs is free, but those before it in line have not been served yet.
    Unsettled,
    ForHolders,
    /// For a node to come, or an operator to act.
    OutOfReach,
}

/// `stays` says whether the successor fits on the `old` one's node, once that has left.
pub(crate) fn prospect(cell: &Cell, job: IncarnationId, old: &Allocation, asks: &[LeaseAsk], stays: bool) -> Prospect {
    let (pools, group) = (&cell.pools, &old.placement.group);
    let holder = Some(JobHolder { incarnation: job, group: group.clone(), allocation: old.id() });
    let request = match pools.by_pool(asks.to_vec()) {
        Ok(asks) => Lease::new(Terms { asks, job: holder, ..Terms::default() }),
        Err(refusal) => return Prospect::Hindered(refusal.detail),
    };
    if let Some(cause) = pools.never_fits(&request) {
        return Prospect::Hindered(cause);
    }
    let held = old.placement.lease.and_then(|id| pools.live(id).ok());
    let draft = Draft::with_returned(cell, held.into_iter().flat_map(|lease| pools.units(lease)));
    let fits = draft.serve_with_room(&request, stays.then(|| old.node())).is_some();
    let asks_the_same = |held: &Lease| held.shape() == request.shape() && (stays || pools.node_of(held).is_none());
    let has_room = |node: &Name| if node == old.node() { stays } else { cell.has_room_for(job, group, node) };
    let lines = || request.pools().map(|pool| &pools.pools[pool]);
    if fits && held.is_some_and(asks_the_same) {
        Prospect::Inherits
    } else if lines().any(|pool| next_in_line(cell, pool).is_some()) {
        Prospect::Unsettled
    } else if fits && lines().all(|pool| pool.line.starved.is_empty()) {
        Prospect::Free
    } else if is_within_reach_on(cell, &request, has_room) {
        Prospect::Hindered(format!("too little is free in pool {}", listed(request.pools())))
    } else {
        Prospect::Hindered("its resources are on no node where it can be placed".to_owned())
    }
}

/// None if it is not queued.
pub(crate) fn wait_of(cell: &Cell, id: LeaseId) -> Option<Wait> {
    let lease = cell.pools.live(id).ok().filter(|lease| lease.state == LeaseState::Queued)?;
    Some(match without_waiting(cell, lease) {
        Some(_) => Wait::Unsettled,
        None if is_within_reach(cell, lease) => Wait::ForHolders,
        None => Wait::OutOfReach,
    })
}

/// Whether the lease's job has no room beside its resources, and would at once get others where it has.
pub(crate) fn could_move(cell: &Cell, id: LeaseId) -> bool {
    let Ok(lease) = cell.pools.live(id) else { return false };
    let Some((job, node)) = lease.terms.job.as_ref().zip(cell.pools.node_of(lease)) else { return false };
    // It would lose its slot to a waiter, and could get a resource that was made for it right back.
    let is_sure =
        |unit: &&Resource| unit.origin != Origin::Made && cell.pools.pools[&unit.pool].line.waiters.is_empty();
    !cell.has_room_for(job.incarnation, &job.group, node)
        && lease.pools().all(|pool| cell.pools.pools[pool].line.starved.is_empty())
        && Draft::with_returned(cell, cell.pools.units(lease).filter(is_sure)).serve_with_room(lease, None).is_some()
}

/// Whether the pool can be short of anything.
pub(crate) fn has_limit(cell: &Cell, pool: &str) -> bool {
    let limit = |pool: &Pool| pool.capacity().or(pool.spec.limit_per_key).or(pool.spec.limit_per_node);
    cell.pools.pools.get(pool).is_none_or(|pool| limit(pool).is_some())
}

pub(crate) fn jobs_in_line(cell: &Cell, pool: &str) -> BTreeSet<IncarnationId> {
    let waiters = cell.pools.pools.get(pool).into_iter().flat_map(|pool| &pool.line.waiters);
    waiters.filter_map(|rank| Some(cell.pools.leases[&rank.lease].terms.job.as_ref()?.incarnation)).collect()
}
