//! Which resources a request would get, worked out without changing anything.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Cell, Name,
    lease::{
        PoolKind,
        event::JobHolder,
        fit::{has_labels, match_labels},
        state::{Count, Lease, Pool, Resource, Scope, has_hooks},
    },
    spec::LeaseAsk,
};

/// The pools as they would be after some claims.
#[derive(Clone)]
pub(in crate::lease) struct Draft<'a> {
    cell: &'a Cell,
    spoken_for: BTreeSet<&'a Name>,
    added: BTreeMap<(&'a Name, Scope<'a>), Count>,
    /// Units that count as free, though they are held.
    returned: Vec<&'a Resource>,
}

#[derive(Clone, Copy)]
pub(in crate::lease) enum Pick<'a> {
    Slot,
    /// With the node that it is bound to now, if it had none.
    Existing(&'a Resource, Option<&'a Name>),
    /// On this node, in the slot of that resource or in an empty one.
    New(&'a Name, Option<&'a Resource>),
}

/// Where a request's resources may be.
#[derive(Clone, Copy, Default)]
struct Site<'a> {
    job: Option<&'a JobHolder>,
    node: Option<&'a Name>,
    /// Only where the job has room now.
    needs_room: bool,
    /// Where it has room once an allocation of its own has left.
    vacated: Option<&'a Name>,
}

impl<'a> Draft<'a> {
    pub(in crate::lease) fn new(cell: &'a Cell) -> Self {
        Self { cell, spoken_for: BTreeSet::new(), added: BTreeMap::new(), returned: Vec::new() }
    }

    pub(in crate::lease) fn with_returned(cell: &'a Cell, units: impl Iterator<Item = &'a Resource>) -> Self {
        Self { returned: units.collect(), ..Self::new(cell) }
    }

    /// A pick for each unit, or the first ask that cannot have all of its own.
    pub(in crate::lease) fn serve(mut self, lease: &'a Lease) -> Result<Vec<Pick<'a>>, &'a LeaseAsk> {
        let site = Site::of(lease);
        if site.job.is_none() {
            return self.serve_at(lease, site);
        }
        let picks = self.serve_together(lease, site)?;
        let is_cramped = picks.iter().find_map(Pick::node).is_some_and(|node| !site.has_room(self.cell, node));
        Ok(is_cramped.then(|| self.serve_with_room(lease, None)).flatten().unwrap_or(picks))
    }

    /// As [`Self::serve`], but only where the lease's job can be placed at once.
    pub(in crate::lease) fn serve_with_room(
        &self,
        lease: &'a Lease,
        vacated: Option<&'a Name>,
    ) -> Option<Vec<Pick<'a>>> {
        self.serve_together(lease, Site { needs_room: true, vacated, ..Site::of(lease) }).ok()
    }

    fn serve_together(&self, lease: &'a Lease, site: Site<'a>) -> Result<Vec<Pick<'a>>, &'a LeaseAsk> {
        let anywhere = self.clone().serve_at(lease, site)?;
        let nodes: BTreeSet<_> = anywhere.iter().filter_map(Pick::node).collect();
        if site.job.is_none() || nodes.len() < 2 {
            return Ok(anywhere);
        }
        // An allocation runs on one node.
        let hosts = self.cell.nodes.iter().map(|node| &node.name).filter(|node| site.accepts(self.cell, node));
        let mut attempts = hosts.map(|node| self.clone().serve_at(lease, Site { node: Some(node), ..site }));
        attempts.find_map(Result::ok).ok_or(&lease.terms.asks[0])
    }

    /// Sets aside as much as the request can use.
    pub(super) fn keep_for(&mut self, lease: &'a Lease) {
        for asks in lease.parts() {
            self.pick(asks, Site::of(lease));
        }
    }

    /// False only if no request at all could get a unit of the pool.
    pub(super) fn has_room(&self, pool: &'a Pool) -> bool {
        let is_usable =
            |id| self.unclaimed(id).is_some_and(|unit| unit.node.as_ref().is_none_or(|node| is_up(self.cell, node)));
        !self.is_leased_out(pool)
            && match pool.kind() {
                PoolKind::Semaphore => self.has_empty_slot(pool, Scope::Pool),
                PoolKind::Inventory => pool.stock.free_fixed().any(is_usable),
                PoolKind::OnDemand => {
                    pool.stock.reclaimable().any(is_usable)
                        || self.has_empty_slot(pool, Scope::Pool) && self.homes(pool, Site::default()).next().is_some()
                }
            }
    }

    fn serve_at(&mut self, lease: &'a Lease, site: Site<'a>) -> Result<Vec<Pick<'a>>, &'a LeaseAsk> {
        let mut picks = Vec::new();
        for asks in lease.parts() {
            for (pick, ask) in self.pick(asks, site).into_iter().zip(units(asks)) {
                picks.push(pick.ok_or(ask)?);
            }
        }
        Ok(picks)
    }

    fn pick(&mut self, asks: &'a [LeaseAsk], site: Site<'a>) -> Vec<Option<Pick<'a>>> {
        let pool = &self.cell.pools.pools[&asks[0].pool];
        let kind = pool.kind();
        let matches = if kind == PoolKind::Inventory { self.match_fixed(pool, asks, site) } else { Vec::new() };
        let pick = |(unit, ask): (usize, &'a LeaseAsk)| {
            let key = Scope::Key(&ask.key);
            if pool.removing || self.is_leased_out(pool) || self.count(pool, key).leased >= pool.limit(key) {
                return None;
            }
            let has_slot = self.has_empty_slot(pool, Scope::Pool) && self.has_empty_slot(pool, key);
            let pick = match kind {
                PoolKind::Inventory => self.bind(pool, matches[unit].filter(|_| has_slot)?, site)?,
                _ if !has_labels(&pool.spec.labels, &ask.labels) => return None,
                PoolKind::Semaphore => has_slot.then_some(Pick::Slot)?,
                PoolKind::OnDemand => self.pick_made(pool, &ask.key, site)?,
            };
            self.note(pool, &ask.key, pick);
            Some(pick)
        };
        units(asks).enumerate().map(pick).collect()
    }

    fn match_fixed(&self, pool: &'a Pool, asks: &[LeaseAsk], site: Site<'a>) -> Vec<Option<&'a Resource>> {
        let room = |node| pool.limit(Scope::Node(node)).saturating_sub(self.count(pool, Scope::Node(node)).taken);
        let is_reachable =
            |unit: &&'a Resource| unit.node.as_ref().is_none_or(|node| site.accepts(self.cell, node) && room(node) > 0);
        let returned = self.returned.iter().filter(|unit| unit.pool == *pool.name() && unit.declared().is_some());
        let returned = returned.filter(|unit| !unit.disabled && !unit.doomed).map(|unit| &unit.id);
        let free = returned.chain(pool.stock.free_fixed()).filter_map(|id| self.unclaimed(id));
        let suitable = free.filter(|unit| asks.iter().any(|ask| unit.matches(&ask.labels))).filter(is_reachable);
        let mut candidates: Vec<_> = match asks {
            [ask] if pool.spec.limit_per_node.is_none() => suitable.take(ask.count as usize).collect(),
            _ => suitable.collect(),
        };
        loop {
            let matches = match_labels(asks, &candidates);
            let mut on_node = BTreeMap::<&Name, u32>::new();
            let too_many = matches.iter().flatten().find(|unit| {
                unit.node
                    .as_ref()
                    .is_some_and(|node| *on_node.entry(node).and_modify(|n| *n += 1).or_insert(1) > room(node))
            });
            let Some(too_many) = too_many else { return matches };
            candidates.retain(|candidate| candidate.id != too_many.id);
        }
    }

    fn bind(&self, pool: &'a Pool, resource: &'a Resource, site: Site<'a>) -> Option<Pick<'a>> {
        let needs_node = resource.node.is_none() && has_hooks(&pool.spec);
        Some(Pick::Existing(resource, if needs_node { Some(self.best_home(pool, site)?) } else { None }))
    }

    /// Takes one that exists, else makes one in an empty slot, else in the slot of another.
    fn pick_made(&self, pool: &'a Pool, key: &'a Name, site: Site<'a>) -> Option<Pick<'a>> {
        let is_at_site = |unit: &Resource| unit.node.as_ref().is_some_and(|node| site.accepts(self.cell, node));
        let mut free = pool.stock.free_made(key).filter_map(|id| self.unclaimed(id));
        if let Some(resource) = free.find(|unit| is_at_site(unit) && !pool.is_rid_of(unit)) {
            return Some(Pick::Existing(resource, None));
        }
        let is_within = |scope| self.count(pool, scope).taken <= pool.limit(scope);
        if !is_within(Scope::Pool) || !is_within(Scope::Key(key)) {
            return None;
        }
        let (home, key_has_room) = (self.best_home(pool, site), self.has_empty_slot(pool, Scope::Key(key)));
        if let Some(node) = home.filter(|_| key_has_room && self.has_empty_slot(pool, Scope::Pool)) {
            return Some(Pick::New(node, None));
        }
        let victims = pool.stock.reclaimable().filter_map(|id| self.unclaimed(id));
        victims.filter(|victim| key_has_room || victim.key == *key).find_map(|victim| {
            let there = victim.node.as_ref().filter(|node| is_up(self.cell, node))?;
            let stays = self.is_home(pool, there, site) && is_within(Scope::Node(there));
            Some(Pick::New(if stays { there } else { home? }, Some(victim)))
        })
    }

    fn note(&mut self, pool: &'a Pool, key: &'a Name, pick: Pick<'a>) {
        let (Pick::Existing(resource, _) | Pick::New(_, Some(resource))) = pick else {
            return self.add(pool, key, pick, |_| true);
        };
        self.spoken_for.insert(&resource.id);
        self.add(pool, key, pick, |scope| resource.declared().is_some() || !resource.scopes().any(|its| its == scope));
    }

    fn add(&mut self, pool: &'a Pool, key: &'a Name, pick: Pick<'a>, takes_slot: impl Fn(Scope<'a>) -> bool) {
        for scope in [Scope::Pool, Scope::Key(key)].into_iter().chain(pick.node().map(Scope::Node)) {
            let count = self.added.entry((pool.name(), scope)).or_default();
            count.leased += 1;
            count.taken += u32::from(takes_slot(scope));
        }
    }

    fn count(&self, pool: &'a Pool, scope: Scope<'a>) -> Count {
        let (count, added) =
            (pool.stock.count(scope), self.added.get(&(pool.name(), scope)).copied().unwrap_or_default());
        let is_in_scope = |unit: &&&Resource| unit.pool == *pool.name() && unit.scopes().any(|its| its == scope);
        let returned = self.returned.iter().filter(is_in_scope).count() as u32;
        let net = |present: u32, added: u32| (present + added).saturating_sub(returned);
        Count { taken: net(count.taken, added.taken), leased: net(count.leased, added.leased), ..count }
    }

    /// What is still held from before an inventory changed counts against its size.
    fn is_leased_out(&self, pool: &'a Pool) -> bool {
        pool.capacity().is_some_and(|capacity| self.count(pool, Scope::Pool).leased >= capacity)
    }

    fn has_empty_slot(&self, pool: &'a Pool, scope: Scope<'a>) -> bool {
        self.count(pool, scope).taken < pool.limit(scope)
    }

    fn unclaimed(&self, id: &Name) -> Option<&'a Resource> {
        (!self.spoken_for.contains(id)).then(|| &*self.cell.pools.resources[id])
    }

    fn is_home(&self, pool: &Pool, node: &Name, site: Site) -> bool {
        pool.spec.node.as_ref().is_none_or(|only| only == node)
            && self.cell.nodes.get(node).is_some_and(|node| node.takes_work())
            && site.accepts(self.cell, node)
    }

    /// The nodes on which a resource can be made now.
    fn homes(&self, pool: &'a Pool, site: Site<'a>) -> impl Iterator<Item = &'a Name> {
        let only = pool.spec.node.as_ref().or(site.node);
        let any = only.is_none().then(|| self.cell.nodes.iter().map(|node| &node.name));
        let nodes = only.into_iter().chain(any.into_iter().flatten());
        nodes.filter(move |node| self.has_empty_slot(pool, Scope::Node(node)) && self.is_home(pool, node, site))
    }

    fn best_home(&self, pool: &'a Pool, site: Site<'a>) -> Option<&'a Name> {
        self.homes(pool, site).min_by_key(|node| (self.count(pool, Scope::Node(node)).taken, *node))
    }
}

impl<'a> Pick<'a> {
    fn node(&self) -> Option<&'a Name> {
        match *self {
            Self::Slot => None,
            Self::Existing(resource, bound) => resource.node.as_ref().or(bound),
            Self::New(node, _) => Some(node),
        }
    }
}

impl<'a> Site<'a> {
    fn of(lease: &'a Lease) -> Self {
        Self { job: lease.terms.job.as_ref(), ..Self::default() }
    }

    fn accepts(&self, cell: &Cell, node: &Name) -> bool {
        self.node.is_none_or(|only| only == node)
            && is_up(cell, node)
            && self.job.is_none_or(|job| crate::lease::jobs::may_host(cell, job, node))
            && (!self.needs_room || self.has_room(cell, node))
    }

    fn has_room(&self, cell: &Cell, node: &Name) -> bool {
        self.vacated == Some(node) || self.job.is_none_or(|job| cell.has_room_for(job.incarnation, &job.group, node))
    }
}

fn units(asks: &[LeaseAsk]) -> impl Iterator<Item = &LeaseAsk> {
    asks.iter().flat_map(|ask| std::iter::repeat_n(ask, ask.count as usize))
}

pub(in crate::lease) fn is_up(cell: &Cell, node: &str) -> bool {
    cell.nodes.get(node).is_some_and(|node| node.is_up())
}

/// The node with the fewest of the pool's resources, of those that have room for another.
pub(in crate::lease) fn node_for<'a>(cell: &'a Cell, pool: &'a Pool) -> Option<&'a Name> {
    Draft::new(cell).best_home(pool, Site::default())
}
