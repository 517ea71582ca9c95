//! The work that a pool, a resource or a lease is owed, given the state alone.

use super::{
    EndReason, Hook, LeaseState, PoolEvent, PoolKind, ResourceState,
    allocator::{fresh_name, is_up, node_for},
    event::{Ending, HookResult, ResourceRef, Retirement},
    state::{Lease, Origin, Pool, Pools, Resource, Scope, Wear},
};
use crate::{Cell, Ids, Name, Span, Timestamp};

/// Of one pool on one node.
const CREATES_AT_ONCE: u32 = 8;
const RETENTION: Span = Span::hours(24);
const ENDED_LEASES: usize = 10_000;
const FINISHED_HOLDERS: usize = 100_000;
/// Forgetting waits until this many more have ended, so that it is seldom on a release's path.
const FORGET_BATCH: usize = 256;

pub(super) enum Owed {
    /// Once it is recorded, there may be more.
    Now(Box<PoolEvent>),
    At(Timestamp),
    Nothing,
}

impl Owed {
    /// What is owed at once, or else the earlier of the two.
    fn or(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Now(_) => self,
            Self::Nothing => other(),
            Self::At(time) => match other() {
                Self::At(earlier) => Self::At(time.min(earlier)),
                Self::Nothing => self,
                now => now,
            },
        }
    }
}

impl From<PoolEvent> for Owed {
    fn from(event: PoolEvent) -> Self {
        Self::Now(event.into())
    }
}

impl From<Option<PoolEvent>> for Owed {
    fn from(event: Option<PoolEvent>) -> Self {
        event.map_or(Self::Nothing, Self::from)
    }
}

fn due(time: Timestamp, now: Timestamp, event: impl FnOnce() -> PoolEvent) -> Owed {
    if time <= now { event().into() } else { Owed::At(time) }
}

pub(super) fn of_resource(cell: &Cell, unit: &Resource, ids: &mut Ids, now: Timestamp) -> Owed {
    let (pools, pool) = (&cell.pools, &cell.pools.pools[&unit.pool]);
    if let Some(node) = unit.node.as_ref().filter(|node| !is_up(cell, node)) {
        return out_of_reach(cell, unit, node, now);
    }
    let is_resting = matches!(unit.state, ResourceState::Idle | ResourceState::Quarantined);
    if is_resting && !unit.doomed && pool.is_rid_of(unit) {
        return PoolEvent::Retired { resource: unit.reference(), cause: Retirement::Surplus, at: now }.into();
    }
    let hook = match unit.state {
        _ if unit.hook.is_some() => return Owed::Nothing,
        ResourceState::Assigned if needs_prepare(pools, unit) => Hook::Prepare,
        ResourceState::Cleaning => Hook::Clean,
        ResourceState::Destroying => Hook::Destroy,
        ResourceState::Quarantined if unit.doomed => Hook::Destroy,
        ResourceState::Quarantined => Hook::Clean,
        _ => return Owed::Nothing,
    };
    if hook == Hook::Destroy && unit.node.is_none() {
        return unit.gone(false, now).into();
    }
    let Some(node) = unit.node.as_ref().or_else(|| node_for(cell, pool)) else { return Owed::Nothing };
    let resource = ResourceRef { node: Some(node.clone()), ..unit.reference() };
    due(unit.not_before, now, || PoolEvent::HookStarted { resource, hook, id: ids.fresh() })
}

/// Nobody waits for a node that is down. What was made on a node that an operator removed is forgotten.
fn out_of_reach(cell: &Cell, unit: &Resource, node: &Name, now: Timestamp) -> Owed {
    let pools = &cell.pools;
    let is_removed = cell.nodes.get(node).is_none();
    let claimed = unit.successor.as_ref().map_or(unit, |heir| &pools.resources[heir]);
    let cause =
        || format!("node {node}, which has resource {}, is {}", unit.id, if is_removed { "gone" } else { "down" });
    let is_only_there = unit.declared().is_none_or(|declared| declared.node.is_none());
    match claimed.lease.map(|id| &*pools.leases[&id]) {
        Some(lease) if lease.state == LeaseState::Preparing => pools.requeuing(lease, cause(), false, now).into(),
        Some(lease) if is_removed => pools.revocation(lease, Ending::new(EndReason::Revoked, cause(), now)).into(),
        // One that is still in the inventory is declared anew.
        None if is_removed && (is_only_there || unit.doomed) => {
            unit.gone(unit.origin == Origin::Made || unit.doomed, now).into()
        }
        None if !unit.doomed && pools.pools[&unit.pool].removing => {
            PoolEvent::Retired { resource: unit.reference(), cause: Retirement::Surplus, at: now }.into()
        }
        _ => Owed::Nothing,
    }
}

fn needs_prepare(pools: &Pools, unit: &Resource) -> bool {
    let has_script = || pools.pools[&unit.pool].spec.prepare.is_some();
    let is_preparing = || unit.lease.is_some_and(|id| pools.leases[&id].state == LeaseState::Preparing);
    unit.wear != Wear::Prepared && unit.node.is_some() && (!unit.has_folder || has_script()) && is_preparing()
}

pub(super) fn of_lease(cell: &Cell, lease: &Lease, now: Timestamp) -> Owed {
    let pools = &cell.pools;
    let specs = || lease.pools().map(|pool| &pools.pools[pool].spec);
    match lease.state {
        LeaseState::Queued if lease.held_back => {
            let is_free = pools.holders[&lease.terms.holder].waits.is_empty();
            let cause = || "what it waited for has finished".to_owned();
            unsatisfiable(pools, lease, now).or(|| is_free.then(|| pools.requeuing(lease, cause(), false, now)).into())
        }
        LeaseState::Queued => {
            let timeout = lease.terms.patience.map_or(Owed::Nothing, |patience| {
                due(lease.queued_at + patience, now, || pools.ending(lease, give_up(cell, lease, now)))
            });
            let stall_after = specs().map(|spec| spec.stall_after).min().filter(|_| !lease.stalled);
            timeout.or(|| {
                stall_after
                    .map_or(Owed::Nothing, |span| due(lease.queued_at + span, now, || stall(cell, lease, span, now)))
            })
        }
        LeaseState::Preparing => {
            let is_ready = |unit: &Resource| {
                unit.state == ResourceState::Assigned
                    && unit.hook.is_none()
                    && !needs_prepare(pools, unit)
                    && unit.node.as_ref().is_none_or(|node| is_up(cell, node))
            };
            let grant = || PoolEvent::Granted {
                lease: pools.lease_ref(lease),
                admission: None,
                fence: pools.next_fence(now),
                at: now,
            };
            pools.units(lease).all(is_ready).then(grant).into()
        }
        LeaseState::Held => match specs().filter_map(|spec| spec.max_hold).min().zip(lease.granted) {
            Some((longest, grant)) => due(grant.at + longest, now, || {
                let ending =
                    Ending::new(EndReason::Revoked, format!("it was held for longer than max_hold, {longest}"), now);
                PoolEvent::Revoked { lease: pools.lease_ref(lease), ending }
            }),
            None => Owed::Nothing,
        },
        LeaseState::Revoking | LeaseState::Ended => Owed::Nothing,
    }
}

pub(super) fn unsatisfiable(pools: &Pools, lease: &Lease, now: Timestamp) -> Owed {
    pools.never_fits(lease).map(|cause| pools.ending(lease, Ending::new(EndReason::Unsatisfiable, cause, now))).into()
}

fn give_up(cell: &Cell, lease: &Lease, now: Timestamp) -> Ending {
    match &lease.setback {
        Some(cause) => Ending::new(EndReason::SetupFailed, cause.clone(), now),
        None => Ending::new(EndReason::WaitTimedOut, super::explain::obstacle(cell, lease), now),
    }
}

fn stall(cell: &Cell, lease: &Lease, span: Span, now: Timestamp) -> PoolEvent {
    let (holder, obstacle) = (&lease.terms.holder, super::explain::obstacle(cell, lease));
    let message = format!("{holder} has waited for more than {span}: {obstacle}");
    PoolEvent::Stalled { lease: cell.pools.lease_ref(lease), message, at: now }
}

/// Once no waiter can be served.
pub(super) fn of_pool(cell: &Cell, pool: &Pool, ids: &mut Ids, now: Timestamp) -> Owed {
    let is_empty = pool.stock.members.is_empty() && pool.line.leases().next().is_none() && pool.notifying.is_none();
    if pool.removing && is_empty {
        return PoolEvent::Removed { pool: pool.name().clone() }.into();
    }
    create(cell, pool, ids, now)
        .or(|| expire_idle(cell, pool, now))
        .or(|| refill(cell, pool, ids, now))
        .or(|| notify(cell, pool, ids, now).into())
}

fn create(cell: &Cell, pool: &Pool, ids: &mut Ids, now: Timestamp) -> Owed {
    let has_room = |node: &Name| is_up(cell, node) && pool.stock.count(Scope::Node(node)).creating < CREATES_AT_ONCE;
    let next =
        pool.stock.uncreated.iter().filter(|(node, _)| has_room(node)).filter_map(|(_, line)| line.first()).min();
    next.map_or(Owed::Nothing, |(time, id)| {
        let resource = cell.pools.resources[id].reference();
        due(*time, now, || PoolEvent::HookStarted { resource, hook: Hook::Create, id: ids.fresh() })
    })
}

fn expire_idle(cell: &Cell, pool: &Pool, now: Timestamp) -> Owed {
    let longest = pool.stock.longest_idle().next().filter(|_| pool.stock.idle > pool.spec.min_idle);
    longest.map(|id| &cell.pools.resources[id]).map_or(Owed::Nothing, |unit| {
        let retire = || PoolEvent::Retired { resource: unit.reference(), cause: Retirement::IdleTimeout, at: now };
        due(unit.since + pool.spec.idle_timeout, now, retire)
    })
}

/// Only into slots that no waiter could want.
fn refill(cell: &Cell, pool: &Pool, ids: &mut Ids, now: Timestamp) -> Owed {
    let has_slot = |scope| pool.stock.count(scope).taken < pool.limit(scope);
    let is_short = pool.stock.spare < pool.spec.min_idle && pool.kind() == PoolKind::OnDemand && !pool.removing;
    let has_spare_slot =
        || pool.line.waiters.is_empty() && has_slot(Scope::Pool) && has_slot(Scope::Key(&pool.last_key));
    match (is_short && has_spare_slot()).then(|| node_for(cell, pool)).flatten() {
        Some(node) => due(pool.refill_at, now, || {
            let (id, node) = (fresh_name(&cell.pools, pool, ids), Some(node.clone()));
            let resource = ResourceRef { id, pool: pool.name().clone(), node };
            PoolEvent::Stocked { resource, key: pool.last_key.clone(), at: now }
        }),
        None => Owed::Nothing,
    }
}

fn notify(cell: &Cell, pool: &Pool, ids: &mut Ids, now: Timestamp) -> Option<PoolEvent> {
    let name = pool.notices.front().map(|_| pool.name().clone())?;
    if let Some((node, _)) = &pool.notifying {
        let lost = || PoolEvent::NoticeEnded { pool: name, node: node.clone(), result: HookResult::Lost, at: now };
        return (!is_up(cell, node)).then(lost);
    }
    let anywhere = || cell.nodes.iter().filter(|node| node.is_up()).min_by_key(|node| (!node.takes_work(), &node.name));
    let node =
        pool.spec.node.as_ref().filter(|node| is_up(cell, node)).or_else(|| anywhere().map(|node| &node.name))?;
    Some(PoolEvent::NoticeStarted { pool: name, node: node.clone(), id: ids.fresh() })
}

/// What has ended is kept for a day, or until too much else has.
pub(super) fn of_history(pools: &Pools, now: Timestamp) -> Owed {
    fn stale<'a, T: Clone + 'a>(
        all: impl ExactSizeIterator<Item = &'a (Timestamp, T)>,
        most: usize,
        now: Timestamp,
    ) -> Vec<T> {
        let is_full = all.len() >= most + FORGET_BATCH;
        let oldest = all.take(FORGET_BATCH).take_while(|(time, _)| is_full || *time + RETENTION <= now);
        oldest.map(|(_, item)| item.clone()).collect()
    }

    let leases = stale(pools.ended.iter(), ENDED_LEASES, now);
    let holders = stale(pools.index.finished.iter(), FINISHED_HOLDERS, now);
    if !leases.is_empty() || !holders.is_empty() {
        return PoolEvent::Forgotten { leases, holders }.into();
    }
    let oldest = [pools.ended.front().map(|(time, _)| *time), pools.index.finished.first().map(|(time, _)| *time)];
    // A little late, so that one record takes many.
    oldest.into_iter().flatten().min().map_or(Owed::Nothing, |time| Owed::At(time + RETENTION + Span::minutes(1)))
}

impl Pools {
    /// It starts from the clock, so that it still rises after a restore from an older export, and stays below 2^53.
    pub(super) fn next_fence(&self, now: Timestamp) -> u64 {
        const LATEST_START: u64 = (1 << 53) - (1 << 48);
        (self.last_fence + 1).max(now.0.saturating_mul(1000).min(LATEST_START))
    }
}
