//! What the scheduler needs to know of leases that a job does not have yet.

use super::{
    LeaseState, PoolKind,
    allocator::{Draft, next_in_line, without_waiting},
    event::{JobHolder, Terms},
    fit::{is_within_reach, is_within_reach_on, match_labels},
    state::Lease,
};
use crate::{Cell, IncarnationId, LeaseId, Name, job::Allocation, spec::LeaseAsk, wording::listed};

/// How the successor of a running allocation would fare.
pub(crate) enum Prospect {
    /// It needs no more than that one gives up.
    Inherits,
    /// What else it needs is free now.
    Free,
    /// Another request, with these asks, is about to be served first.
    Unsettled(Vec<LeaseAsk>),
    Hindered(String),
}

/// Why a request is still queued.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    ForHolders,
    /// For a node to come, or an operator to act.
    OutOfReach,
}

/// `stays` says whether the successor fits on the `old` one's node, once that has left.
pub(crate) fn prospect(cell: &Cell, job: IncarnationId, old: &Allocation, asks: &[LeaseAsk], stays: bool) -> Prospect {
    let (pools, group) = (&cell.pools, &old.placement.group);
    let request = |asks| {
        let job = Some(JobHolder { incarnation: job, group: group.clone(), allocation: old.id() });
        Lease::new(Terms { asks, job, arrival: pools.next_arrival(), ..Terms::default() })
    };
    let whole = match pools.by_pool(asks.to_vec()) {
        Ok(asks) => request(asks),
        Err(refusal) => return Prospect::Hindered(refusal.detail),
    };
    if let Some(cause) = pools.never_fits(&whole) {
        return Prospect::Hindered(cause);
    }
    let fits = |node: &Name| if node == old.node() { stays } else { cell.has_room_for(job, group, node) };
    if !is_within_reach_on(cell, &whole, fits) {
        return Prospect::Hindered("its resources are on no node where it can be placed".to_owned());
    }
    let held = old.placement.lease.and_then(|id| pools.live(id).ok());
    let is_inherited = |asks: &[LeaseAsk]| {
        let own = held.into_iter().flat_map(|lease| pools.units(lease)).filter(|unit| unit.pool == asks[0].pool);
        if pools.pools[&asks[0].pool].kind() != PoolKind::Inventory {
            return own.count() as u32 >= asks.iter().map(|ask| ask.count).sum();
        }
        let usable: Vec<_> =
            own.filter(|unit| (stays || unit.node.is_none()) && !unit.disabled && !unit.doomed).collect();
        match_labels(asks, &usable).iter().all(Option::is_some)
    };
    let rest = request(whole.parts().filter(|asks| !is_inherited(asks)).flatten().cloned().collect());
    if rest.terms.asks.is_empty() {
        Prospect::Inherits
    } else if let Some(next) = rest.pools().find_map(|pool| next_in_line(cell, &pools.pools[pool])) {
        Prospect::Unsettled(next.lease.terms.asks.clone())
    } else if without_waiting(cell, &rest).is_some() {
        Prospect::Free
    } else {
        Prospect::Hindered(format!("pool {} has nothing free for it", listed(rest.pools())))
    }
}

/// None if it is not queued, or about to be served.
pub(crate) fn wait_of(cell: &Cell, id: LeaseId) -> Option<Wait> {
    let lease = cell.pools.live(id).ok().filter(|lease| lease.state == LeaseState::Queued)?;
    let must_wait = without_waiting(cell, lease).is_none();
    must_wait.then(|| if is_within_reach(cell, lease) { Wait::ForHolders } else { Wait::OutOfReach })
}

/// Whether the lease's job has no room beside its resources, and would at once get others where it has.
pub(crate) fn could_move(cell: &Cell, id: LeaseId) -> bool {
    let Ok(lease) = cell.pools.live(id) else { return false };
    let Some((job, node)) = lease.terms.job.as_ref().zip(cell.pools.node_of(lease)) else { return false };
    !cell.has_room_for(job.incarnation, &job.group, node)
        && lease.pools().all(|pool| cell.pools.pools[pool].line.starved.is_empty())
        && Draft::new(cell).serve_with_room(lease).is_some()
}
