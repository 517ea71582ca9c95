//! Whether a request could be served once all but some given leases have ended.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    PoolKind, ResourceState,
    allocator::is_up,
    jobs::may_host,
    state::{Lease, Pool, Pools, Resource, Scope},
    story::labelled,
};
use crate::{
    Cell, Name,
    spec::{LeaseAsk, Variables},
    wording::counted,
};

/// The slots that do not count as available.
#[derive(Clone, Default)]
pub(super) struct Withheld<'a> {
    slots: BTreeMap<(&'a Name, Scope<'a>), u32>,
    resources: BTreeSet<&'a Name>,
}

/// What a request lacks in one pool.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortage<'a> {
    Slots { limit: u32 },
    Key { key: &'a Name, limit: u32 },
    Labels,
}

impl<'a> Withheld<'a> {
    pub(super) fn add(&mut self, unit: &'a Resource) {
        self.resources.insert(&unit.id);
        for scope in [Scope::Pool, Scope::Key(&unit.key)] {
            *self.slots.entry((&unit.pool, scope)).or_default() += 1;
        }
    }

    pub(super) fn give_back(&mut self, unit: &'a Resource) {
        self.resources.remove(&unit.id);
        for scope in [Scope::Pool, Scope::Key(&unit.key)] {
            *self.slots.entry((&unit.pool, scope)).or_default() -= 1;
        }
    }

    /// `asks` are all of one pool. `nodes` is how many its resources can be made on, if that is known.
    pub(super) fn shortage(&self, pools: &'a Pools, asks: &'a [LeaseAsk], nodes: Option<u32>) -> Option<Shortage<'a>> {
        let pool = &pools.pools[&asks[0].pool];
        let needed = |scope| {
            let asked = asks.iter().filter(|ask| scope == Scope::Pool || scope == Scope::Key(&ask.key));
            asked.map(|ask| ask.count).sum::<u32>() + self.slots.get(&(pool.name(), scope)).unwrap_or(&0)
        };
        let on_nodes = pool.spec.limit_per_node.and_then(|each| most_on_nodes(pool, each, nodes));
        let limit = pool.capacity().into_iter().chain(on_nodes).min().unwrap_or(u32::MAX);
        if needed(Scope::Pool) > limit {
            return Some(Shortage::Slots { limit });
        }
        for key in asks.iter().map(|ask| &ask.key) {
            let limit = pool.limit(Scope::Key(key));
            if needed(Scope::Key(key)) > limit {
                return Some(Shortage::Key { key, limit });
            }
        }
        (!self.has_matches(pools, pool, asks)).then_some(Shortage::Labels)
    }

    fn has_matches(&self, pools: &Pools, pool: &Pool, asks: &[LeaseAsk]) -> bool {
        if asks.iter().all(|ask| has_labels(&pool.spec.labels, &ask.labels)) {
            return true;
        }
        let members = pool.stock.members.iter().filter(|id| !self.resources.contains(id));
        let candidates: Vec<_> = members.map(|id| &*pools.resources[id]).filter(|unit| !unit.doomed).collect();
        match_labels(asks, &candidates).iter().all(Option::is_some)
    }
}

/// How many of the pool's resources can be held at once, with `each` on a node.
fn most_on_nodes(pool: &Pool, each: u32, nodes: Option<u32>) -> Option<u32> {
    if pool.kind() != PoolKind::Inventory {
        return pool.spec.node.as_ref().map(|_| 1).or(nodes).map(|nodes| nodes.saturating_mul(each));
    }
    let mut on_node = BTreeMap::<_, u32>::new();
    for resource in &pool.spec.resources {
        *on_node.entry(resource.node.as_ref().or(pool.spec.node.as_ref())).or_default() += 1;
    }
    Some(on_node.into_iter().map(|(node, count)| if node.is_some() { count.min(each) } else { count }).sum())
}

impl Pools {
    /// Why the request would not fit even if nobody else asked.
    pub(super) fn never_fits(&self, lease: &Lease) -> Option<String> {
        lease.parts().find_map(|asks| {
            let (name, pool) = (&asks[0].pool, &self.pools[&asks[0].pool]);
            if pool.removing {
                return Some(format!("pool {name} is being removed"));
            }
            let count = |key: Option<&Name>| {
                let asked = asks.iter().filter(|ask| key.is_none_or(|key| *key == ask.key));
                counted(asked.map(|ask| ask.count).sum::<u32>(), "slot")
            };
            Some(match Withheld::default().shortage(self, asks, None)? {
                Shortage::Slots { limit } => format!("pool {name} can never give {}: it has {limit}", count(None)),
                Shortage::Key { key, limit } => {
                    format!("pool {name} can never give {} for key {key:?}: limit_per_key is {limit}", count(Some(key)))
                }
                Shortage::Labels => {
                    let wanted: Vec<_> =
                        asks.iter().map(|ask| counted(ask.count, "resource") + &labelled(ask)).collect();
                    format!("pool {name} does not have {}", wanted.join(" and "))
                }
            })
        })
    }
}

/// Whether the request waits only for holders and hooks. One that needs a node to come or an operator to act has
/// no slots kept for it, since they could stand empty for ever.
pub(super) fn is_within_reach(cell: &Cell, lease: &Lease) -> bool {
    let Some(job) = &lease.terms.job else { return is_within_reach_on(cell, lease, |_| true) };
    // An allocation runs on one node, so several resources must all be there.
    let is_host = |node: &Name| may_host(cell, job, node);
    if lease.wanted().nth(1).is_none() {
        return is_within_reach_on(cell, lease, is_host);
    }
    // Of the nodes that no pool names, one is as good as another.
    let specs = lease.pools().map(|pool| &cell.pools.pools[pool].spec);
    let named = specs.flat_map(|spec| spec.resources.iter().map(|unit| &unit.node).chain([&spec.node]).flatten());
    let any = cell.nodes.iter().map(|node| &node.name).find(|node| is_host(node));
    let candidates: BTreeSet<_> = named.chain(any).collect();
    candidates.into_iter().any(|node| is_host(node) && is_within_reach_on(cell, lease, |other| other == node))
}

/// The same, with only some nodes in question.
pub(super) fn is_within_reach_on(cell: &Cell, lease: &Lease, is_allowed: impl Fn(&Name) -> bool) -> bool {
    let pools = &cell.pools;
    let is_open = |node: &Name| is_allowed(node) && is_up(cell, node);
    let is_out = |unit: &Resource| unit.disabled || unit.state == ResourceState::Quarantined;
    lease.parts().all(|asks| {
        let pool = &pools.pools[&asks[0].pool];
        let members = pool.stock.members.iter().map(|id| &*pools.resources[id]);
        let needed: u32 = asks.iter().map(|ask| ask.count).sum();
        let per_node = pool.spec.limit_per_node.unwrap_or(u32::MAX);
        match pool.kind() {
            PoolKind::Semaphore => true,
            PoolKind::Inventory => {
                let usable: Vec<_> =
                    members.filter(|unit| !is_out(unit) && unit.node.as_ref().is_none_or(is_open)).collect();
                let nodes: BTreeSet<_> = usable.iter().map(|unit| unit.node.as_ref().unwrap_or(&unit.id)).collect();
                needed <= per_node.saturating_mul(nodes.len() as u32)
                    && match_labels(asks, &usable).iter().all(Option::is_some)
            }
            PoolKind::OnDemand => {
                let mut lost = Withheld::default();
                let is_lost =
                    |unit: &&Resource| is_out(unit) || unit.node.as_ref().is_some_and(|node| !is_up(cell, node));
                members.filter(is_lost).for_each(|unit| lost.add(unit));
                let nodes = cell.nodes.iter().map(|node| &node.name);
                let homes =
                    nodes.filter(|node| pool.spec.node.as_ref().is_none_or(|only| only == *node) && is_open(node));
                needed <= per_node.saturating_mul(homes.take(needed as usize).count() as u32)
                    && lost.shortage(pools, asks, None).is_none()
            }
        }
    }) && pools.never_fits(lease).is_none()
}

pub(super) fn has_labels(offered: &Variables, wanted: &Variables) -> bool {
    wanted.iter().all(|(name, value)| offered.get(name) == Some(value))
}

/// Gives as many units as can have one a resource of their own, the earlier candidates first.
pub(super) fn match_labels<'a>(asks: &[LeaseAsk], candidates: &[&'a Resource]) -> Vec<Option<&'a Resource>> {
    let wanted: Vec<_> = asks.iter().flat_map(|ask| std::iter::repeat_n(&ask.labels, ask.count as usize)).collect();
    let mut matching = Matching { wanted: &wanted, candidates, users: vec![None; candidates.len()] };
    for unit in 0..wanted.len() {
        matching.seat(unit, &mut vec![false; candidates.len()]);
    }
    let mut chosen = vec![None; wanted.len()];
    for (candidate, user) in candidates.iter().zip(matching.users) {
        if let Some(unit) = user {
            chosen[unit] = Some(*candidate);
        }
    }
    chosen
}

struct Matching<'a> {
    wanted: &'a [&'a Variables],
    candidates: &'a [&'a Resource],
    /// The unit that has each candidate.
    users: Vec<Option<usize>>,
}

impl Matching<'_> {
    /// Finds the unit a candidate, if need be by moving others on (an augmenting path).
    fn seat(&mut self, unit: usize, tried: &mut [bool]) -> bool {
        let (candidates, labels) = (self.candidates, self.wanted[unit]);
        let suits = |seat: &usize| candidates[*seat].matches(labels);
        let seat = (0..candidates.len()).filter(|seat| self.users[*seat].is_none()).find(suits).or_else(|| {
            (0..candidates.len()).find(|seat| {
                let is_new = !tried[*seat] && suits(seat);
                tried[*seat] |= is_new;
                is_new && self.users[*seat].is_some_and(|other| self.wanted[other] != labels && self.seat(other, tried))
            })
        });
        seat.inspect(|seat| self.users[*seat] = Some(unit)).is_some()
    }
}
