//! Who is served next: by priority and then arrival, with bounded overtaking.

mod draft;
mod scan;

use std::collections::BTreeSet;

use draft::Pick;
pub(super) use draft::{Draft, is_up, node_for};
use scan::Scan;

use super::{
    PoolKind,
    event::{Admission, Claim},
    fit::is_within_reach,
    hooks::backoff,
    state::{Lease, Pool, Pools, Scope},
    waits,
};
use crate::{Cell, Ids, LeaseId, Name, Timestamp};

/// A request that can be served now.
pub(super) struct Choice<'a> {
    lease: &'a Lease,
    picks: Vec<Pick<'a>>,
    passed: Vec<&'a Lease>,
}

/// The first waiter that can be served, of this pool or of one that shares a waiter with it.
pub(super) fn next_in_line<'a>(cell: &'a Cell, pool: &'a Pool) -> Option<Choice<'a>> {
    if pool.line.waiters.is_empty() {
        return None;
    }
    let mut round = Round::new(cell, [pool.name()]);
    while let Some(lease) = round.next() {
        if let Ok(picks) = round.kept.clone().serve(lease) {
            return Some(Choice { lease, picks, passed: round.passed });
        }
        round.pass(lease);
    }
    let awaited = round.awaited_by_starved();
    let mut exempt: Vec<_> =
        awaited.iter().flat_map(|name| cell.pools.live_leases(&cell.pools.holders[*name])).collect();
    exempt.retain(|lease| lease.is_in_line() && lease.pools().any(|name| round.pools.contains(name)));
    exempt.sort_by_key(|lease| lease.rank());
    exempt.into_iter().find_map(|lease| round.overtake(lease))
}

/// Whether a request that is not in line yet would be served at once.
pub(super) fn without_waiting<'a>(cell: &'a Cell, newcomer: &'a Lease) -> Option<Choice<'a>> {
    let mut round = Round::new(cell, newcomer.pools());
    while let Some(lease) = round.next().filter(|lease| lease.rank() < newcomer.rank()) {
        round.pass(lease);
    }
    match round.kept.clone().serve(newcomer) {
        Ok(picks) => Some(Choice { lease: newcomer, picks, passed: round.passed }),
        Err(_) if round.awaited_by_starved().contains(&newcomer.terms.holder) => round.overtake(newcomer),
        Err(_) => None,
    }
}

/// One walk down the line.
struct Round<'a> {
    cell: &'a Cell,
    pools: BTreeSet<&'a Name>,
    scan: Scan<'a>,
    /// What is set aside for the starved.
    kept: Draft<'a>,
    passed: Vec<&'a Lease>,
}

impl<'a> Round<'a> {
    fn new(cell: &'a Cell, first: impl IntoIterator<Item = &'a Name>) -> Self {
        let (mut pools, mut unvisited) = (BTreeSet::new(), Vec::from_iter(first));
        while let Some(name) = unvisited.pop() {
            if pools.insert(name) {
                unvisited.extend(cell.pools.pools[name].line.links.keys());
            }
        }
        let scan = Scan::new(pools.iter().map(|name| &cell.pools.pools[*name]));
        Self { cell, pools, scan, kept: Draft::new(cell), passed: Vec::new() }
    }

    fn next(&mut self) -> Option<&'a Lease> {
        self.scan.next(|pool| self.kept.has_room(pool)).map(|id| &*self.cell.pools.leases[&id])
    }

    fn pass(&mut self, lease: &'a Lease) {
        if lease.is_starved() && is_within_reach(self.cell, lease) {
            self.kept.keep_for(lease);
        }
        self.passed.push(lease);
    }

    /// Keeping slots from these would make those that they are kept for wait for ever.
    fn awaited_by_starved(&self) -> BTreeSet<&'a Name> {
        waits::awaited_by(self.cell, self.passed.iter().copied().filter(|lease| lease.is_starved()))
    }

    fn overtake(&self, lease: &'a Lease) -> Option<Choice<'a>> {
        let picks = Draft::new(self.cell).serve(lease).ok()?;
        let passed = self.passed.iter().copied().filter(|other| other.rank() < lease.rank()).collect();
        Some(Choice { lease, picks, passed })
    }
}

impl Choice<'_> {
    /// Names what is new.
    pub(super) fn admission(&self, pools: &Pools, ids: &mut Ids, now: Timestamp) -> (LeaseId, Admission) {
        let mut claims = Vec::with_capacity(self.picks.len());
        for asks in self.lease.parts() {
            let pool = &pools.pools[&asks[0].pool];
            let numbered = pool.stock.free_slot_numbers().map(|number| (format!("{}-{number}", pool.name()), number));
            let mut slots = numbered.filter(|(id, _)| !pools.resources.contains_key(id.as_str()));
            let units = asks.iter().map(|ask| ask.count as usize).sum();
            for pick in &self.picks[claims.len()..][..units] {
                claims.push(match *pick {
                    Pick::Slot => {
                        let (id, number) = slots.next().expect("numbers do not run out");
                        Claim::Slot { id: id.into(), number }
                    }
                    Pick::Existing(resource, node) => Claim::Existing { id: resource.id.clone(), node: node.cloned() },
                    Pick::New(node, victim) => Claim::New {
                        id: fresh_name(pools, pool, ids),
                        node: node.clone(),
                        replaces: victim.map(|victim| victim.id.clone()),
                        not_before: now + backoff(self.lease.setbacks),
                    },
                });
            }
        }
        let overtaken = self.passed.iter().filter(|other| !other.is_starved() && self.takes_from(pools, other));
        (self.lease.id(), Admission { claims, overtook: overtaken.map(|other| other.id()).collect() })
    }

    /// Whether it takes something that the other could have used. One that only its own key blocks loses nothing
    /// to another key.
    fn takes_from(&self, pools: &Pools, other: &Lease) -> bool {
        other.terms.asks.iter().any(|theirs| {
            let (pool, key) = (&pools.pools[&theirs.pool], Scope::Key(&theirs.key));
            let key_has_room = pool.stock.count(key).leased + theirs.count <= pool.limit(key);
            let only_labels_count = pool.kind() == PoolKind::Inventory && pool.spec.limit.is_none();
            self.lease.wanted().zip(&self.picks).any(|(ours, pick)| {
                let suits = match pick {
                    Pick::Existing(resource, _) if only_labels_count => resource.matches(&theirs.labels),
                    _ => true,
                };
                ours.pool == theirs.pool && if key_has_room { suits } else { ours.key == theirs.key }
            })
        })
    }
}

pub(super) fn fresh_name(pools: &Pools, pool: &Pool, ids: &mut Ids) -> Name {
    loop {
        let name = format!("{}-{:08x}", pool.name(), ids.fresh::<u64>() >> 32);
        if !pools.resources.contains_key(name.as_str()) {
            return name.into();
        }
    }
}
