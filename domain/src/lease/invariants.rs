//! What must hold after every record.

use std::collections::BTreeSet;

use super::{
    LeaseState, ResourceState,
    state::{Lease, Pools, Resource},
};
use crate::Cell;

pub(crate) fn check_invariants(cell: &Cell) -> Result<(), String> {
    let pools = &cell.pools;
    let mut fences = BTreeSet::new();
    for lease in pools.leases.values() {
        check_lease(pools, lease).map_err(|fault| format!("{} {fault}", lease.title()))?;
        if lease.granted.is_some_and(|grant| grant.fence > pools.last_fence || !fences.insert(grant.fence)) {
            return Err(format!("{} has a fence that was given twice, or will be", lease.title()));
        }
    }
    for unit in pools.resources.values() {
        check_resource(pools, unit).map_err(|fault| format!("resource {} {fault}", unit.id))?;
    }
    let mut derived = pools.clone();
    derived.reindex();
    ensure(derived == *pools, "the pools' indexes differ from their state").map_err(str::to_owned)
}

fn check_lease(pools: &Pools, lease: &Lease) -> Result<(), &'static str> {
    if !lease.is_live() {
        return ensure(lease.ending.is_some(), "has ended for no reason");
    }
    let holder = pools.holders.get(&lease.terms.holder);
    ensure(holder.is_some_and(|holder| holder.leases.contains(&lease.id())), "is unknown to its holder")?;
    ensure(lease.pools().all(|pool| pools.pools.contains_key(pool)), "has outlived its pool")?;
    let wanted = if lease.state == LeaseState::Queued { 0 } else { lease.wanted().count() };
    ensure(lease.resources.iter().collect::<BTreeSet<_>>().len() == wanted, "has neither all nor none of its units")?;
    for (id, ask) in lease.resources.iter().zip(lease.wanted()) {
        let unit = pools.resources.get(id).ok_or("has a resource that is gone")?;
        ensure(unit.lease == Some(lease.id()), "shares a resource")?;
        ensure((&unit.pool, &unit.key) == (&ask.pool, &ask.key), "has a resource of another pool or key")?;
        let is_at_rest = unit.state == ResourceState::Assigned && unit.hook.is_none() && unit.successor.is_none();
        ensure(is_at_rest || lease.state == LeaseState::Preparing, "is held while a hook has its resource")?;
    }
    Ok(())
}

fn check_resource(pools: &Pools, unit: &Resource) -> Result<(), &'static str> {
    ensure(pools.pools.contains_key(&unit.pool), "has outlived its pool")?;
    let lease = unit.lease.and_then(|id| pools.leases.get(&id));
    let is_leased = lease.is_some_and(|lease| lease.is_live() && lease.resources.contains(&unit.id));
    ensure(is_leased == unit.lease.is_some(), "is kept by a lease that has let it go")?;
    ensure(is_leased || unit.state != ResourceState::Assigned, "is assigned to nobody")?;
    let successor = unit.successor.as_ref().and_then(|id| pools.resources.get(id)?.replaces.as_ref());
    ensure(successor.map(|it| &it.id) == unit.successor.as_ref().map(|_| &unit.id), "keeps its slot for nothing")?;
    let predecessor = unit.replaces.as_ref().and_then(|it| pools.resources.get(&it.id)?.successor.as_ref());
    ensure(predecessor == unit.replaces.as_ref().map(|_| &unit.id), "waits for a slot that is not kept for it")
}

fn ensure(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}
