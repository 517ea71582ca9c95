//! The wait graph, and its reduction.
//!
//! A cycle proves nothing, since any of a pool's holders can free a slot. So whoever can finish is struck out and
//! gives back what it holds, again and again. What is left is stuck.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use crate::{
    Cell, LeaseId, Name,
    job::{Allocation, WantedRoom},
    lease::{
        LeaseState,
        fit::{Shortage, Withheld},
        state::{Holder, Lease, Pools, Resource},
        waits::Party,
    },
    spec::LeaseAsk,
};

/// Holders that both hold and wait, and all that they await. Any other holder can finish, so its slots count as
/// available.
pub(super) struct WaitGraph<'a> {
    pub(super) cell: &'a Cell,
    pub(super) vertices: Vec<Vertex<'a>>,
    nodes: Option<u32>,
}

pub(super) struct Vertex<'a> {
    pub(super) party: Party<'a>,
    pub(super) holder: Option<&'a Holder>,
    pub(super) awaits: Vec<usize>,
    pub(super) awaited_by: Vec<usize>,
    pub(super) queued: Vec<&'a Lease>,
    pub(super) held: Vec<&'a Resource>,
    /// The holder as it runs on a node.
    allocation: Option<&'a Allocation>,
    wanted_room: Vec<WantedRoom>,
}

/// How far a reduction has got.
#[derive(Clone)]
pub(super) struct Reduction<'a> {
    pub(super) can_finish: Vec<bool>,
    has_given_back: Vec<bool>,
    withheld: Withheld<'a>,
}

impl<'a> WaitGraph<'a> {
    pub(super) fn new(cell: &'a Cell) -> Self {
        let counts_nodes = cell.pools.pools.values().any(|pool| pool.spec.limit_per_node.is_some());
        let nodes = counts_nodes.then(|| cell.nodes.iter().count().max(1) as u32);
        let mut parties: Vec<_> = roots(cell).map(Party::Holder).collect();
        let mut numbers: BTreeMap<_, _> = parties.iter().copied().zip(0..).collect();
        let mut graph = Self { cell, vertices: Vec::new(), nodes };
        while let Some(party) = parties.get(graph.vertices.len()).copied() {
            let number = |awaited| match numbers.entry(awaited) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    parties.push(awaited);
                    *new.insert(parties.len() - 1)
                }
            };
            let awaits = party.awaits(cell).into_iter().map(number).collect();
            graph.vertices.push(graph.vertex(party, awaits));
        }
        for from in 0..graph.vertices.len() {
            for to in graph.vertices[from].awaits.clone() {
                graph.vertices[to].awaited_by.push(from);
            }
        }
        graph
    }

    fn vertex(&self, party: Party<'a>, awaits: Vec<usize>) -> Vertex<'a> {
        let (pools, holder) = (&self.cell.pools, party.holder(self.cell));
        let (awaited_by, queued, held, allocation, wanted_room) = Default::default();
        let mut vertex = Vertex { party, holder, awaits, awaited_by, queued, held, allocation, wanted_room };
        if let Party::Job(job) = party {
            vertex.wanted_room = WantedRoom::of_job(self.cell, job);
        }
        if holder.is_some_and(|holder| holder.revoking > 0) {
            vertex.awaits.clear();
            return vertex;
        }
        let enclosing = holder.and_then(|holder| enclosing_leases(pools, holder));
        let is_held_up =
            |lease: &Lease| !lease.terms.nested || enclosing.as_ref().is_none_or(|it| it.contains(&lease.id()));
        for lease in holder.into_iter().flat_map(|holder| pools.live_leases(holder)) {
            // One that would not fit an empty pool waits for an operator, not for a holder.
            let could_fit =
                || lease.parts().all(|asks| Withheld::default().shortage(pools, asks, self.nodes).is_none());
            match lease.state {
                LeaseState::Queued if could_fit() => vertex.queued.push(lease),
                LeaseState::Held if is_held_up(lease) => {
                    vertex.held.extend(pools.units(lease));
                    vertex.wanted_room.extend(room_for(self.cell, lease));
                    let placed =
                        lease.terms.job.as_ref().and_then(|job| self.cell.jobs.find_allocation(job.allocation));
                    vertex.allocation = vertex.allocation.or(placed.map(|(_, allocation)| allocation));
                }
                _ => {}
            }
        }
        vertex
    }

    pub(super) fn reduce(&self) -> Reduction<'a> {
        let mut withheld = Withheld::default();
        self.vertices.iter().flat_map(|vertex| &vertex.held).for_each(|unit| withheld.add(unit));
        let nobody = vec![false; self.vertices.len()];
        let mut reduction = Reduction { can_finish: nobody.clone(), has_given_back: nobody, withheld };
        self.go_on(&mut reduction, None);
        reduction
    }

    /// As if the vertex lost what it holds. Unless it `finishes`, those that await it still do.
    pub(super) fn without(&self, reduction: &Reduction<'a>, vertex: usize, finishes: bool) -> Reduction<'a> {
        let mut reduction = reduction.clone();
        self.give_back(&mut reduction, vertex);
        reduction.can_finish[vertex] = finishes;
        self.go_on(&mut reduction, Some(vertex));
        reduction
    }

    fn go_on(&self, reduction: &mut Reduction<'a>, except: Option<usize>) {
        let mut unsure: Vec<_> = (0..self.vertices.len()).collect();
        let mut short_of_slots = Vec::new();
        let mut has_freed_slots = false;
        loop {
            while let Some(number) = unsure.pop() {
                let vertex = &self.vertices[number];
                let awaits_anyone = vertex.awaits.iter().any(|other| !reduction.can_finish[*other]);
                if reduction.can_finish[number] || Some(number) == except || awaits_anyone {
                    continue;
                }
                if self.shortages(reduction, number).next().is_some() || !self.crowd(reduction, number).is_empty() {
                    short_of_slots.push(number);
                    continue;
                }
                reduction.can_finish[number] = true;
                self.give_back(reduction, number);
                has_freed_slots |= !vertex.held.is_empty();
                unsure.extend(&vertex.awaited_by);
            }
            if !std::mem::take(&mut has_freed_slots) {
                return;
            }
            unsure.append(&mut short_of_slots);
        }
    }

    fn give_back(&self, reduction: &mut Reduction<'a>, vertex: usize) {
        if !std::mem::replace(&mut reduction.has_given_back[vertex], true) {
            self.vertices[vertex].held.iter().for_each(|unit| reduction.withheld.give_back(unit));
        }
    }

    pub(super) fn shortages(
        &self,
        reduction: &Reduction<'a>,
        vertex: usize,
    ) -> impl Iterator<Item = (&'a [LeaseAsk], Shortage<'a>)> {
        let parts = self.vertices[vertex].queued.iter().flat_map(|lease| lease.parts());
        parts.filter_map(|asks| Some((asks, reduction.withheld.shortage(&self.cell.pools, asks, self.nodes)?)))
    }

    /// The stuck holders of the slots that the vertex lacks, pool by pool.
    pub(super) fn blockers(&self, reduction: &Reduction<'a>, vertex: usize) -> Vec<(&'a Name, Vec<usize>)> {
        let of = |(asks, shortage): (&'a [LeaseAsk], Shortage)| {
            let is_in_the_way = |unit: &&Resource| {
                unit.pool == asks[0].pool
                    && match shortage {
                        Shortage::Slots { .. } => true,
                        Shortage::Key { key, .. } => unit.key == *key,
                        Shortage::Labels => asks.iter().any(|ask| unit.matches(&ask.labels)),
                    }
            };
            let holding = (0..self.vertices.len()).filter(|other| !reduction.has_given_back[*other]);
            (&asks[0].pool, holding.filter(|other| self.vertices[*other].held.iter().any(is_in_the_way)).collect())
        };
        self.shortages(reduction, vertex).map(of).collect()
    }

    /// The stuck allocations that leave the vertex no room on any node.
    pub(super) fn crowd(&self, reduction: &Reduction<'a>, vertex: usize) -> Vec<usize> {
        let wanted = &self.vertices[vertex].wanted_room;
        if wanted.is_empty() {
            return Vec::new();
        }
        let holding = (0..self.vertices.len()).filter(|other| !reduction.has_given_back[*other]);
        let placed = holding.filter_map(|other| Some((other, self.vertices[other].allocation?)));
        let staying: Vec<_> = placed.clone().map(|(_, allocation)| allocation).collect();
        let nodes: Vec<_> = wanted.iter().flat_map(|room| room.crowded_nodes(self.cell, &staying)).collect();
        placed.filter(|(_, allocation)| nodes.contains(&allocation.node())).map(|(other, _)| other).collect()
    }

    /// Some of the stuck that wait for nothing stuck outside themselves. The rest are bystanders, or another core.
    pub(super) fn core(&self, reduction: &Reduction<'a>) -> Option<Vec<usize>> {
        let mut start = reduction.can_finish.iter().position(|can_finish| !can_finish)?;
        let count = self.vertices.len();
        let (mut onward, mut back) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for from in (0..count).filter(|vertex| !reduction.can_finish[*vertex]) {
            let awaited = self.vertices[from].awaits.iter().copied().filter(|to| !reduction.can_finish[*to]);
            let blockers = self.blockers(reduction, from).into_iter().flat_map(|(_, holders)| holders);
            for to in awaited.chain(blockers).chain(self.crowd(reduction, from)) {
                onward[from].push(to);
                back[to].push(from);
            }
        }
        loop {
            let (reached, _) = reach(count, start, |vertex| &onward[vertex]);
            let (_, leads_back) = reach(count, start, |vertex| &back[vertex]);
            match reached.iter().rfind(|vertex| !leads_back[**vertex]) {
                Some(deeper) => start = *deeper,
                None => return Some(reached),
            }
        }
    }
}

/// The holders that both hold and wait. A wait for room counts only while some allocation is among them.
fn roots(cell: &Cell) -> impl Iterator<Item = &Name> {
    let (pools, entangled) = (&cell.pools, &cell.pools.index.entangled);
    let has_allocation = entangled.iter().any(|name| pools.holders[name].job.is_some());
    let lacks_room = move |name: &&Name| {
        let mut held = pools.live_leases(&pools.holders[*name]).filter(|lease| lease.state == LeaseState::Held);
        !entangled.contains(*name) && held.any(|lease| room_for(cell, lease).is_some())
    };
    let allocations = pools.index.job_holders.iter().take_while(move |_| has_allocation).map(|(_, name)| name);
    entangled.iter().chain(allocations.filter(lacks_room))
}

/// The leases under which the holder waits, if that is known. Its other nested leases run beside the waits, as in a
/// parallel build, and end by themselves.
fn enclosing_leases(pools: &Pools, holder: &Holder) -> Option<BTreeSet<LeaseId>> {
    if holder.open_waits().next().is_some() {
        return None;
    }
    let mut enclosing = BTreeSet::new();
    for mut lease in pools.live_leases(holder).filter(|lease| lease.state == LeaseState::Queued) {
        lease.terms.under?;
        while lease.terms.nested {
            lease = pools.leases.get(&lease.terms.under?)?;
            if !enclosing.insert(lease.id()) {
                break;
            }
        }
    }
    Some(enclosing)
}

/// If the lease, which is held, is that of an allocation which is not placed yet.
fn room_for(cell: &Cell, lease: &Lease) -> Option<WantedRoom> {
    let job = lease.terms.job.as_ref()?;
    WantedRoom::of_claim(cell, job.incarnation, job.allocation, cell.pools.node_of(lease).cloned())
}

/// The vertices that edges lead to from `start`, itself first: as a list, and as a mark for each.
pub(super) fn reach<'e>(count: usize, start: usize, edges: impl Fn(usize) -> &'e [usize]) -> (Vec<usize>, Vec<bool>) {
    let (mut found, mut is_found, mut visited) = (vec![start], vec![false; count], 0);
    is_found[start] = true;
    while let Some(vertex) = found.get(visited).copied() {
        found.extend(edges(vertex).iter().filter(|next| !std::mem::replace(&mut is_found[**next], true)));
        visited += 1;
    }
    (found, is_found)
}
