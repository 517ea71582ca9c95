//! The waits for a node's room, as the wait graph sees them.

use super::Placer;
use crate::{
    AllocationId, Cell, IncarnationId, Name,
    job::{Allocation, Reservation},
    node::Node,
};

/// What an allocation that cannot be placed asks of a node.
pub(crate) struct WantedRoom(Placer);

impl WantedRoom {
    /// Of the groups that need no lease.
    pub(crate) fn of_job(cell: &Cell, job: IncarnationId) -> Vec<Self> {
        let Some(job) = cell.jobs.get(job).filter(|job| job.should_run()) else { return Vec::new() };
        let blocked = job.spec().groups.iter().filter(|it| it.leases.is_empty() && job.blocked.contains_key(&it.name));
        blocked.map(|group| Self(Placer::rules(job, job.current().number, &group.name))).collect()
    }

    /// Of an allocation that has its lease, with resources on `node`, and is not placed yet.
    pub(crate) fn of_claim(cell: &Cell, job: IncarnationId, id: AllocationId, node: Option<Name>) -> Option<Self> {
        let job = cell.jobs.get(job)?;
        let claim = job.claims.get(&id).filter(|claim| job.version(claim.version).is_some())?;
        let mut placer = Placer::rules(job, claim.version, &claim.group);
        placer.only_on(node);
        Some(Self(placer))
    }

    /// The nodes that `staying` keep it off. There are none if it fits anywhere beside them.
    pub(crate) fn crowded_nodes<'a>(&self, cell: &'a Cell, staying: &[&Allocation]) -> Vec<&'a Name> {
        let placer = &self.0;
        let suits = |node: &&Node| {
            placer.only.as_ref().is_none_or(|only| *only == node.name)
                && placer.mismatch(node).is_none()
                && self.fits(node, &[])
        };
        let nodes = cell.nodes.iter().filter(suits);
        nodes.map(|node| (!self.fits(node, staying)).then_some(&node.name)).collect::<Option<_>>().unwrap_or_default()
    }

    fn fits(&self, node: &Node, staying: &[&Allocation]) -> bool {
        let there = || staying.iter().filter(|other| *other.node() == node.name).map(|other| &other.placement);
        let has_enough = |offered: u32, amount: fn(Reservation) -> u64| {
            there().map(|other| amount(other.reserved)).sum::<u64>() + amount(self.0.need_on(node)) <= offered.into()
        };
        let mut ports = self.0.group().network.ports.iter().filter_map(|port| port.fixed);
        has_enough(node.info.cpu, |it| it.cpu)
            && has_enough(node.info.memory, |it| it.memory)
            && has_enough(node.info.disk, |it| it.disk)
            && ports.all(|port| there().all(|other| !other.ports.contains(&port)))
    }
}
