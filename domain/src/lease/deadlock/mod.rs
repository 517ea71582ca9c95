//! Finding deadlocks, and choosing whom to evict.

mod graph;

use std::{cmp::Reverse, collections::BTreeSet};

use graph::{Reduction, WaitGraph, reach};

use super::{
    EndReason, PoolEvent,
    event::{Ending, Eviction},
    state::Holder,
    story,
};
use crate::{Cell, LeaseId, Name, Timestamp, spec::OnDeadlock, wording::listed};

/// A holder that is evicted once more does not run again.
const MOST_RETRIES: u32 = 5;
/// Of a longer chain, the rest is only counted.
const CHAIN_BYTES: usize = 2000;

/// What is owed for the first deadlock that has not been dealt with. Once it is recorded, there may be more.
pub(super) fn resolve(cell: &Cell, now: Timestamp) -> Vec<PoolEvent> {
    let graph = WaitGraph::new(cell);
    let mut reduction = graph.reduce();
    let mut reported = BTreeSet::new();
    while let Some(core) = graph.core(&reduction) {
        let knot = Knot { graph: &graph, reduction: &reduction, core };
        let eviction = knot.eviction();
        let is_known = knot.holders().all(|(_, holder)| holder.deadlocked.is_some());
        if eviction.is_some() || !is_known {
            return knot.events(eviction, now);
        }
        reported.extend(knot.holders().map(|(_, holder)| &holder.name));
        for vertex in knot.core {
            reduction = graph.without(&reduction, vertex, true);
        }
    }
    let untangled = cell.pools.index.deadlocked.iter().filter(|name| !reported.contains(name));
    untangled.map(|holder| PoolEvent::Untangled { holder: holder.clone() }).collect()
}

/// The core of one deadlock.
struct Knot<'a, 'g> {
    graph: &'g WaitGraph<'a>,
    reduction: &'g Reduction<'a>,
    core: Vec<usize>,
}

impl<'a> Knot<'a, '_> {
    fn holders(&self) -> impl Iterator<Item = (usize, &'a Holder)> {
        self.core.iter().filter_map(|vertex| Some((*vertex, self.graph.vertices[*vertex].holder?)))
    }

    fn name(&self, vertex: usize) -> Name {
        self.graph.vertices[vertex].party.name(self.graph.cell)
    }

    fn events(&self, eviction: Option<Eviction>, at: Timestamp) -> Vec<PoolEvent> {
        let (pools, chain) = (&self.graph.cell.pools, self.chain());
        let leases = self.holders().flat_map(|(_, holder)| pools.live_leases(holder));
        let touched: BTreeSet<_> = leases.flat_map(|lease| lease.pools()).cloned().collect();
        let ending = Ending::new(EndReason::Deadlock, story::deadlock(&chain, eviction.as_ref()), at);
        let lost = eviction.iter().flat_map(|eviction| pools.live_leases(&pools.holders[&eviction.victim]));
        let revocations: Vec<_> = lost.filter_map(|lease| pools.revocation(lease, ending.clone())).collect();
        let core = self.holders().map(|(_, holder)| holder.name.clone()).collect();
        let found = PoolEvent::Deadlocked { core, pools: touched.into_iter().collect(), chain, eviction, at };
        [found].into_iter().chain(revocations).collect()
    }

    /// None if each of them holds something of a pool that only reports.
    fn eviction(&self) -> Option<Eviction> {
        let (graph, pools) = (self.graph, &self.graph.cell.pools);
        let may_be_evicted = |(vertex, _): &(usize, _)| {
            let held = &graph.vertices[*vertex].held;
            !held.is_empty() && held.iter().all(|unit| pools.pools[&unit.pool].spec.on_deadlock == OnDeadlock::Evict)
        };
        let mut candidates: Vec<_> = self.holders().filter(may_be_evicted).collect();
        candidates
            .sort_by_cached_key(|(_, holder)| (!self.asks_for_retry(holder), holder.evictions, Reverse(holder.born)));
        let mut trials = candidates.iter().map(|(vertex, holder)| {
            let retry_after = self.retry_after(*vertex, holder);
            let after = graph.without(self.reduction, *vertex, retry_after.is_none());
            let unblocks = self.core.iter().any(|other| other != vertex && after.can_finish[*other]);
            (unblocks, *vertex, *holder, retry_after, after)
        });
        let first = trials.next()?;
        let better = if first.0 { None } else { trials.find(|(unblocks, ..)| *unblocks) };
        let (unblocks, vertex, holder, retry_after, after) = better.unwrap_or(first);
        let reason = match (candidates.len(), retry_after.is_some()) {
            (1, _) => "the only one that can give way".to_owned(),
            (_, retries) => format!(
                "the youngest of the least evicted{}{}",
                if retries { " that are safe to retry" } else { "" },
                if unblocks { " and whose slots unblock another" } else { "" },
            ),
        };
        Some(Eviction { victim: holder.name.clone(), reason, retry_after, heir: self.heir(vertex, &after) })
    }

    fn asks_for_retry(&self, holder: &Holder) -> bool {
        let mut outer = self.graph.cell.pools.live_leases(holder).filter(|lease| !lease.terms.nested).peekable();
        holder.evictions < MOST_RETRIES && outer.peek().is_some() && outer.all(|lease| lease.terms.retry)
    }

    /// What the victim is held back for. None if it does not run again, or would only get stuck the same way.
    fn retry_after(&self, victim: usize, holder: &Holder) -> Option<Vec<Name>> {
        let vertices = &self.graph.vertices;
        let (_, awaits_victim) = reach(vertices.len(), victim, |vertex| &vertices[vertex].awaited_by);
        let awaits_itself = vertices[victim].awaits.iter().any(|other| awaits_victim[*other]);
        if !self.asks_for_retry(holder) || awaits_itself || self.core.len() == 1 {
            return None;
        }
        let blockers = self.graph.blockers(self.reduction, victim).into_iter().flat_map(|(_, holders)| holders);
        let blockers = blockers.filter(|other| !awaits_victim[*other]).map(|other| self.name(other));
        Some(holder.open_waits().cloned().chain(blockers).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The earliest awaited holder's request for what the victim gives up, and not the head of the queue.
    fn heir(&self, victim: usize, after: &Reduction<'a>) -> Option<LeaseId> {
        let vertices = &self.graph.vertices;
        let is_freed = |pool: &Name| vertices[victim].held.iter().any(|unit| unit.pool == *pool);
        let requests = self.holders().filter(|(vertex, _)| *vertex != victim).flat_map(|(vertex, holder)| {
            let wanting =
                vertices[vertex].queued.iter().filter(|lease| lease.is_in_line() && lease.pools().any(is_freed));
            let standing = (!after.can_finish[vertex], vertices[vertex].awaited_by.is_empty(), holder.born);
            wanting.map(move |lease| (standing, lease.rank()))
        });
        requests.min().map(|(_, rank)| rank.lease)
    }

    fn chain(&self) -> String {
        let mut bytes = 0;
        let fits = |link: &String| {
            bytes += link.len();
            bytes <= CHAIN_BYTES || bytes == link.len()
        };
        let links: Vec<_> = self.core.iter().map(|vertex| self.link(*vertex)).take_while(fits).collect();
        match self.core.len() - links.len() {
            0 => links.join("; "),
            more => format!("{}; and {more} more", links.join("; ")),
        }
    }

    fn link(&self, number: usize) -> String {
        let vertex = &self.graph.vertices[number];
        let names = |vertices: &[usize]| listed(vertices.iter().map(|other| self.name(*other)));
        let stuck: Vec<_> = vertex.awaits.iter().copied().filter(|other| !self.reduction.can_finish[*other]).collect();
        let blockers = self.graph.blockers(self.reduction, number);
        let slots = blockers.iter().map(|(pool, holders)| format!("pool {pool} (held by {})", names(holders)));
        let crowd = self.graph.crowd(self.reduction, number);
        let room = (!crowd.is_empty()).then(|| format!("room on a node (taken by {})", names(&crowd)));
        let awaited: Vec<_> = (!stuck.is_empty()).then(|| names(&stuck)).into_iter().chain(slots).chain(room).collect();
        let held: BTreeSet<_> = vertex.held.iter().map(|unit| &unit.pool).collect();
        let holds = if held.is_empty() { String::new() } else { format!(" holds {} and", listed(&held)) };
        format!("{}{holds} waits for {}", self.name(number), listed(&awaited))
    }
}
