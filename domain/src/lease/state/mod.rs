//! The state of all pools, and the indexes that keep a step's cost apart from its size.

mod evolve;
mod holder;
mod lease;
mod line;
mod pool;
mod resource;
mod stock;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub(super) use holder::Holder;
pub(super) use lease::Lease;
pub(super) use line::{MOST_OVERTAKES, Rank};
pub(super) use pool::{Pool, has_hooks};
pub(super) use resource::{Origin, Resource, Wear};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub(super) use stock::{Count, Scope};

use crate::{HookId, IncarnationId, LeaseId, Name, Timestamp};

/// One aggregate for the cell, since a request may span pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Pools {
    pub(super) pools: BTreeMap<Name, Pool>,
    pub(super) resources: BTreeMap<Name, Box<Resource>>,
    pub(super) leases: BTreeMap<LeaseId, Box<Lease>>,
    pub(super) holders: BTreeMap<Name, Box<Holder>>,
    /// Oldest first.
    pub(super) ended: VecDeque<(Timestamp, LeaseId)>,
    pub(super) last_fence: u64,
    arrivals: u64,
    #[serde(skip)]
    pub(super) index: Index,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Index {
    /// By the node that runs them.
    pub(super) hooks: BTreeMap<(Name, HookId), HookOwner>,
    /// What is waited for, and by whom.
    pub(super) awaited: BTreeSet<(Name, Name)>,
    /// Holders that both hold and wait. Every deadlock has one.
    pub(super) entangled: BTreeSet<Name>,
    pub(super) deadlocked: BTreeSet<Name>,
    pub(super) finished: BTreeSet<(Timestamp, Name)>,
    pub(super) job_holders: BTreeSet<(IncarnationId, Name)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum HookOwner {
    Resource(Name),
    Notice { pool: Name },
}

/// Whether something enters the indexes or leaves them.
#[derive(Clone, Copy, PartialEq)]
enum Tally {
    In,
    Out,
}

impl Tally {
    fn count(self, count: &mut u32, counts: bool) {
        match self {
            Self::In => *count += u32::from(counts),
            Self::Out => *count -= u32::from(counts),
        }
    }

    fn list<T: Ord>(self, set: &mut BTreeSet<T>, item: T) {
        match self {
            Self::In => set.insert(item),
            Self::Out => set.remove(&item),
        };
    }

    fn group<T: Ord>(self, groups: &mut BTreeMap<Name, BTreeSet<T>>, name: &Name, item: T) {
        let group = groups.entry(name.clone()).or_default();
        self.list(group, item);
        if group.is_empty() {
            groups.remove(name);
        }
    }
}

impl Pools {
    /// Who waits for this job or holder.
    pub(super) fn waiting_for<'a>(&'a self, target: &'a Name) -> impl Iterator<Item = &'a Name> {
        let from = self.index.awaited.range((target.clone(), Name::default())..);
        from.take_while(move |(awaited, _)| awaited == target).map(|(_, holder)| holder)
    }

    pub(super) fn holders_of_job(&self, job: IncarnationId) -> impl Iterator<Item = &Name> {
        let from = self.index.job_holders.range((job, Name::default())..);
        from.take_while(move |(owner, _)| *owner == job).map(|(_, holder)| holder)
    }

    pub(super) fn live_leases<'a>(&'a self, holder: &'a Holder) -> impl Iterator<Item = &'a Lease> {
        holder.leases.iter().map(|id| &*self.leases[id])
    }

    pub(super) fn units<'a>(&'a self, lease: &'a Lease) -> impl Iterator<Item = &'a Resource> {
        lease.resources.iter().map(|id| &*self.resources[id])
    }

    /// A job's lease has all its resources on one.
    pub(super) fn node_of<'a>(&'a self, lease: &'a Lease) -> Option<&'a Name> {
        self.units(lease).find_map(|unit| unit.node.as_ref())
    }

    pub(super) fn next_arrival(&self) -> u64 {
        self.arrivals + 1
    }

    /// Derives every index anew.
    pub(super) fn reindex(&mut self) {
        self.index = Index::default();
        for (name, pool) in &mut self.pools {
            (pool.stock, pool.line) = Default::default();
            if let Some((node, id)) = &pool.notifying {
                self.index.hooks.insert((node.clone(), *id), HookOwner::Notice { pool: name.clone() });
            }
        }
        for resource in self.resources.values() {
            tally_resource(&mut self.pools, &mut self.index, resource, Tally::In);
        }
        for lease in self.leases.values() {
            tally_lease(&mut self.pools, lease, Tally::In);
        }
        for holder in self.holders.values() {
            self.index.tally_holder(holder, Tally::In);
        }
    }

    fn pool_mut(&mut self, name: &str) -> &mut Pool {
        self.pools.get_mut(name).expect("an event names a pool that exists")
    }

    fn add_resource(&mut self, resource: Resource) {
        tally_resource(&mut self.pools, &mut self.index, &resource, Tally::In);
        self.resources.insert(resource.id.clone(), resource.into());
    }

    fn remove_resource(&mut self, id: &str) -> Box<Resource> {
        let resource = self.resources.remove(id).expect("an event names a resource that exists");
        tally_resource(&mut self.pools, &mut self.index, &resource, Tally::Out);
        resource
    }

    fn change_resource(&mut self, id: &str, change: impl FnOnce(&mut Resource)) {
        let resource = self.resources.get_mut(id).expect("an event names a resource that exists");
        tally_resource(&mut self.pools, &mut self.index, resource, Tally::Out);
        change(resource);
        resource.come_to_rest();
        tally_resource(&mut self.pools, &mut self.index, resource, Tally::In);
    }

    fn change_lease(&mut self, id: LeaseId, change: impl FnOnce(&mut Lease)) {
        let lease = self.leases.get_mut(&id).expect("an event names a lease that exists");
        let before = lease.state;
        tally_lease(&mut self.pools, lease, Tally::Out);
        change(lease);
        tally_lease(&mut self.pools, lease, Tally::In);
        let (holder, after) = (lease.terms.holder.clone(), lease.state);
        if before != after {
            self.change_holder(&holder, |holder| {
                holder.tally(id, before, Tally::Out);
                holder.tally(id, after, Tally::In);
            });
        }
    }

    fn change_holder(&mut self, name: &str, change: impl FnOnce(&mut Holder)) {
        let holder = self.holders.get_mut(name).expect("an event names a holder that exists");
        self.index.tally_holder(holder, Tally::Out);
        change(holder);
        self.index.tally_holder(holder, Tally::In);
    }

    fn remove_holder(&mut self, name: &str) {
        if let Some(holder) = self.holders.remove(name) {
            self.index.tally_holder(&holder, Tally::Out);
        }
    }
}

impl Index {
    fn tally_holder(&mut self, holder: &Holder, tally: Tally) {
        let name = || holder.name.clone();
        for target in holder.open_waits() {
            tally.list(&mut self.awaited, (target.clone(), name()));
        }
        if holder.held > 0 && (holder.queued > 0 || holder.open_waits().next().is_some()) {
            tally.list(&mut self.entangled, name());
        }
        if holder.deadlocked.is_some() {
            tally.list(&mut self.deadlocked, name());
        }
        if holder.has_finished() && holder.leases.is_empty() {
            tally.list(&mut self.finished, (holder.since, name()));
        }
        if let Some(job) = holder.job.filter(|_| !holder.leases.is_empty()) {
            tally.list(&mut self.job_holders, (job, name()));
        }
    }
}

fn tally_resource(pools: &mut BTreeMap<Name, Pool>, index: &mut Index, resource: &Resource, tally: Tally) {
    let pool = pools.get_mut(&resource.pool).expect("a pool outlives its resources");
    pool.stock.tally(resource, tally);
    pool.review_key(&resource.key);
    if let (Some(node), Some((_, id))) = (&resource.node, resource.hook) {
        match tally {
            Tally::In => index.hooks.insert((node.clone(), id), HookOwner::Resource(resource.id.clone())),
            Tally::Out => index.hooks.remove(&(node.clone(), id)),
        };
    }
}

fn tally_lease(pools: &mut BTreeMap<Name, Pool>, lease: &Lease, tally: Tally) {
    for asks in lease.parts().filter(|_| lease.is_live()) {
        let pool = pools.get_mut(&asks[0].pool).expect("a pool outlives its live leases");
        pool.line.tally(lease, &asks[0], tally);
        pool.review_key(&asks[0].key);
    }
}

impl Serialize for Pools {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Pools {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut pools = Self::deserialize(deserializer)?;
        pools.reindex();
        Ok(pools)
    }
}
