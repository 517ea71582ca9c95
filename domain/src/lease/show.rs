//! From the state to what users are shown.

use serde_json::{Value, json};

use super::{
    HolderState, HolderStatus, LeaseState, LeaseStatus, PoolStatus, ResourceStatus, WaitTimes, environment, explain,
    state::{Lease, Pool, Pools, Scope},
};
use crate::{Actor, Cell, LeaseId, Name, Refusal, Subject, wording::counted};

/// The writer tells a place only this near to either end of the line, so that no renewal costs the line's length.
const PLACE_REACH: usize = 250;

impl Cell {
    /// The result of `RenewLease`, which changes nothing.
    pub fn renewal(&self, actor: &Actor, lease: LeaseId) -> Result<Value, Refusal> {
        self.pools.own(lease, actor).map(|lease| answer(self, lease))
    }
}

/// What a holder is told of its lease.
pub(super) fn answer(cell: &Cell, lease: &Lease) -> Value {
    let pools = &cell.pools;
    let is_usable = matches!(lease.state, LeaseState::Held | LeaseState::Revoking);
    let env = if is_usable { environment::of_lease(cell, lease) } else { Default::default() };
    let mut answer = json!({
        "lease": lease.id(),
        "holder": lease.terms.holder,
        "state": lease.state,
        "fence": lease.granted.map(|grant| grant.fence),
        "ttl": lease.terms.ttl,
        "env": env,
    });
    if let Some(ending) = &lease.ending {
        let is_held_back =
            pools.holders.get(&lease.terms.holder).is_some_and(|holder| holder.state == HolderState::HeldBack);
        answer["reason"] = json!(ending.reason);
        answer["detail"] = lease.tell_end().into();
        answer["retry"] = is_held_back.into();
    } else if !is_usable {
        answer["place"] = json!(pools.place(lease, PLACE_REACH));
        answer["detail"] = explain::obstacle(cell, lease).into();
    }
    answer
}

impl Pools {
    pub fn pool_names(&self) -> impl Iterator<Item = &Name> {
        self.pools.keys()
    }

    pub(crate) fn has_pool(&self, name: &str) -> bool {
        self.pools.contains_key(name)
    }

    /// Every pool, resource, lease and holder.
    pub fn subjects(&self) -> Vec<Subject> {
        let pools = self.pools.keys().cloned().map(Subject::Pool);
        let resources = self.resources.keys().cloned().map(Subject::Resource);
        let leases = self.leases.keys().copied().map(Subject::Lease);
        pools.chain(resources).chain(leases).chain(self.holders.keys().cloned().map(Subject::Holder)).collect()
    }

    pub fn pool_status(&self, name: &str) -> Option<PoolStatus> {
        let pool = self.pools.get(name)?;
        let count = pool.stock.count(Scope::Pool);
        Some(PoolStatus {
            name: pool.name().clone(),
            kind: pool.kind(),
            limit: pool.capacity(),
            limit_per_key: pool.spec.limit_per_key,
            limit_per_node: pool.spec.limit_per_node,
            used: count.taken,
            leased: count.leased,
            idle: pool.stock.idle,
            quarantined: pool.stock.quarantined.len() as u32,
            queued: (pool.line.waiters.len() + pool.line.held_back.len()) as u32,
            stalled: pool.line.stalled,
            degraded: self.degradation(pool),
            removing: pool.removing,
            waits: wait_times(pool),
            failures: pool.failures.clone(),
            spec: pool.spec.clone(),
        })
    }

    /// A semaphore's slots are not shown, nor is a resource whose slot another still has.
    pub fn resource_status(&self, id: &str) -> Option<ResourceStatus> {
        let unit = self.resources.get(id).filter(|unit| !unit.is_slot() && unit.replaces.is_none())?;
        Some(ResourceStatus {
            id: unit.id.clone(),
            pool: unit.pool.clone(),
            key: unit.key.clone(),
            state: unit.state,
            since: unit.since,
            node: unit.node.clone(),
            labels: unit.declared().map(|declared| declared.labels.clone()).unwrap_or_default(),
            lease: unit.lease,
            disabled: unit.disabled,
            hook: unit.hook.map(|(hook, _)| hook),
            failure: unit.fault.clone(),
        })
    }

    pub fn lease_status(&self, id: LeaseId) -> Option<LeaseStatus> {
        let lease = self.leases.get(&id)?;
        let terms = &lease.terms;
        Some(LeaseStatus {
            id,
            holder: terms.holder.clone(),
            state: lease.state,
            owner: terms.owner.clone(),
            requests: terms.asks.clone(),
            priority: terms.priority,
            arrival: terms.arrival,
            ttl: terms.ttl,
            fence: lease.granted.map(|grant| grant.fence),
            resources: lease.resources.clone(),
            stalled: lease.stalled,
            requested_at: terms.at,
            granted_at: lease.granted.map(|grant| grant.at),
            ended_at: lease.ending.as_ref().filter(|_| !lease.is_live()).map(|ending| ending.at),
            reason: lease.ending.as_ref().map(|ending| ending.reason),
            detail: lease.ending.as_ref().map(|_| lease.tell_end()),
        })
    }

    /// A lease that named no holder has none to show.
    pub fn holder_status(&self, name: &str) -> Option<HolderStatus> {
        let holder = self.holders.get(name).filter(|holder| !holder.anonymous)?;
        Some(HolderStatus {
            name: holder.name.clone(),
            state: holder.state,
            since: holder.since,
            leases: holder.leases.iter().copied().collect(),
            waits_for: holder.open_waits().cloned().collect(),
            evictions: holder.evictions,
            deadlock: holder.chain().cloned(),
        })
    }

    pub fn resources_of(&self, pool: &str) -> impl Iterator<Item = ResourceStatus> {
        self.pools.get(pool).into_iter().flat_map(|pool| &pool.stock.members).filter_map(|id| self.resource_status(id))
    }

    /// The live ones: those that have slots, then the line in its order.
    pub fn leases_of(&self, pool: &str) -> impl Iterator<Item = LeaseStatus> {
        self.pools.get(pool).into_iter().flat_map(|pool| pool.line.leases()).filter_map(|id| self.lease_status(id))
    }

    pub fn lease_state(&self, id: LeaseId) -> Option<LeaseState> {
        self.leases.get(&id).map(|lease| lease.state)
    }

    /// From 1, in the longest of its lines. It costs the distance to the nearer end.
    pub fn place_in_line(&self, id: LeaseId) -> Option<usize> {
        self.place(self.leases.get(&id)?, usize::MAX)
    }

    fn place(&self, lease: &Lease, reach: usize) -> Option<usize> {
        let lines = lease.pools().filter(|_| lease.is_in_line()).map(|pool| &self.pools[pool].line);
        lines.map(|line| line.place(lease.rank(), reach)).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    pub(super) fn degradation(&self, pool: &Pool) -> Option<String> {
        let quarantined = pool.stock.quarantined.first().and_then(|id| self.resources[id].fault.as_ref());
        let count = || counted(pool.stock.quarantined.len(), "resource");
        let quarantined = quarantined.map(|message| format!("{} in quarantine; {message}", count()));
        quarantined.or_else(|| pool.broken.values().next().cloned())
    }
}

fn wait_times(pool: &Pool) -> WaitTimes {
    let mut sorted: Vec<_> = pool.recent_waits.iter().map(|wait| wait.waited_ms).collect();
    sorted.sort_unstable();
    let percentile =
        |percent: usize| (sorted.len() * percent).div_ceil(100).checked_sub(1).map_or(0, |rank| sorted[rank]);
    WaitTimes {
        grants: pool.grants,
        total_ms: pool.waited_ms,
        median_ms: percentile(50),
        p95_ms: percentile(95),
        longest_ms: percentile(100),
        recent: pool.recent_waits.iter().copied().collect(),
    }
}
