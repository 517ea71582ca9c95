//! Choosing a node: filter, then score.

mod floor;
mod obstacle;
mod room;
mod rule;
mod score;
mod version;

use std::sync::Arc;

use foldhash::HashMap;

pub(super) use floor::Floor;
pub(super) use obstacle::Obstacle;
pub(crate) use room::WantedRoom;
pub(crate) use rule::check_constraint;
use rule::{Rule, matches_pattern, resolve};

use super::{Allocation, Job, Reservation};
use crate::{
    Cell, Ids, IncarnationId, Name,
    node::Node,
    spec::{Constraint, Driver, GroupSpec, JobSpec, Operator},
};

const DYNAMIC_PORTS: std::ops::RangeInclusive<u16> = 20_000..=32_000;

/// What one version of a group asks of a node, made ready for many comparisons.
pub(super) struct Placer {
    job: IncarnationId,
    spec: Arc<JobSpec>,
    version: u32,
    group: usize,
    /// Without the megahertz of `cores`, which differ by node.
    need: Reservation,
    cores: u64,
    constraints: Vec<Rule>,
    affinities: Vec<(Rule, i8)>,
    /// The only node that is in question: a singleton's own, or that of a lease's resource.
    only: Option<Name>,
    /// For each `distinct_property` and each spread, how many allocations have each value.
    properties: Vec<(Constraint, HashMap<String, u32>)>,
    spreads: Vec<HashMap<String, u32>>,
    /// Whether `distinct_hosts` is said, and whether of the whole job.
    distinct_hosts: Option<bool>,
}

impl Cell {
    /// Whether the node takes work and is of a kind that the group can run on, whatever room it has now.
    pub(crate) fn may_host(&self, job: IncarnationId, group: &str, node: &str) -> bool {
        let Some((job, node)) = self.jobs.get(job).zip(self.nodes.get(node)) else { return false };
        job.spec().group(group).is_some() && Placer::rules(job, job.current().number, group).is_host(node)
    }

    /// Whether an allocation of the group's newest version could be placed on the node now.
    pub(crate) fn has_room_for(&self, job: IncarnationId, group: &str, node: &str) -> bool {
        let Some((job, node)) = self.jobs.get(job).zip(self.nodes.get(node)) else { return false };
        job.spec().group(group).is_some()
            && Placer::new(self, job, job.current().number, group).obstacle(self, node, None).is_none()
    }
}

impl Placer {
    pub(super) fn new(cell: &Cell, job: &Job, version: u32, group: &str) -> Self {
        let mut placer = Self::rules(job, version, group);
        let (spec, own) = (placer.spec.clone(), job.spec_at(version).group(group).expect("the version has the group"));
        let census = |attribute: &str, whole_job: bool| {
            let mut counts = HashMap::default();
            let tallies = job.index.groups.iter().filter(|(name, _)| whole_job || name.as_str() == group);
            for (node, count) in tallies.flat_map(|(_, tally)| &tally.on_node) {
                if let Some(value) = cell.nodes.get(node).and_then(|node| resolve(attribute, node)) {
                    *counts.entry(value.to_owned()).or_default() += count;
                }
            }
            counts
        };
        for (rule, whole_job) in
            spec.constraints.iter().map(|it| (it, true)).chain(own.constraints.iter().map(|it| (it, false)))
        {
            match rule.operator {
                Operator::DistinctProperty => {
                    placer.properties.push((rule.clone(), census(&rule.attribute, whole_job)))
                }
                Operator::DistinctHosts if rule.value != "false" => {
                    placer.distinct_hosts = placer.distinct_hosts.or(Some(whole_job))
                }
                _ => {}
            }
        }
        placer.spreads =
            spec.spreads.iter().chain(&own.spreads).map(|spread| census(&spread.attribute, false)).collect();
        let home = job.home.as_ref().and_then(|home| cell.nodes.get(home)).filter(|_| own.leases.is_empty());
        let keeps = |node: &&Node| node.eligible && placer.mismatch(node).is_none();
        placer.only = home.filter(|_| spec.supervision.singleton).filter(keeps).map(|node| node.name.clone());
        placer
    }

    /// Enough for [`Self::mismatch`].
    pub(super) fn rules(job: &Job, version: u32, group: &str) -> Self {
        let spec = job.spec_at(version);
        let index = spec.groups.iter().position(|each| each.name.as_str() == group).expect("the version has the group");
        let group = &spec.groups[index];
        let sum =
            |amount: fn(&crate::spec::TaskSpec) -> u32| group.tasks.iter().map(|task| u64::from(amount(task))).sum();
        Self {
            job: job.incarnation,
            spec: spec.clone(),
            version,
            group: index,
            need: Reservation { cpu: sum(|task| task.cpu), memory: sum(|task| task.memory), disk: group.disk.into() },
            cores: sum(|task| task.cores),
            constraints: spec.constraints.iter().chain(&group.constraints).map(Rule::new).collect(),
            affinities: spec
                .affinities
                .iter()
                .chain(&group.affinities)
                .map(|it| (Rule::new(&it.rule), it.weight))
                .collect(),
            only: None,
            properties: Vec::new(),
            spreads: Vec::new(),
            distinct_hosts: None,
        }
    }

    pub(super) fn only_on(&mut self, node: Option<Name>) {
        self.only = node;
    }

    pub(super) fn version(&self) -> u32 {
        self.version
    }

    pub(super) fn group(&self) -> &GroupSpec {
        &self.spec.groups[self.group]
    }

    /// The least that it takes of any node.
    pub(super) fn need(&self) -> Reservation {
        self.need
    }

    pub(super) fn need_on(&self, node: &Node) -> Reservation {
        let per_core = u64::from(node.info.cpu / node.info.cores.max(1));
        Reservation { cpu: self.need.cpu + self.cores * per_core, ..self.need }
    }

    /// What rules the node out, whatever runs on it.
    pub(super) fn mismatch(&self, node: &Node) -> Option<Obstacle> {
        let (info, group) = (&node.info, self.group());
        let datacenters = &self.spec.datacenters;
        if !datacenters.is_empty() && !datacenters.iter().any(|pattern| matches_pattern(pattern, &info.datacenter)) {
            return Some(Obstacle::Datacenter);
        }
        let mut drivers =
            group.tasks.iter().map(|task| if task.driver.runs_containers() { Driver::Docker } else { task.driver });
        let lacks_volume = |volume: &crate::spec::Volume| {
            info.host_volumes.get(&volume.source).is_none_or(|is_read_only| *is_read_only && !volume.read_only)
        };
        let lacks_network = |name: &String| name != "default" && !info.host_networks.contains_key(name);
        let mut networks = group.network.ports.iter().map(|port| port.host_network.as_ref());
        (drivers.find(|driver| !info.drivers.contains(driver)).map(Obstacle::Driver))
            .or_else(|| self.constraints.iter().position(|rule| !rule.holds(node)).map(Obstacle::Constraint))
            .or_else(|| group.volumes.values().position(lacks_volume).map(Obstacle::Volume))
            .or_else(|| networks.position(|name| name.is_some_and(lacks_network)).map(Obstacle::Network))
    }

    /// What keeps an allocation off the node now, or once `leaving` has left it.
    pub(super) fn obstacle(&self, cell: &Cell, node: &Node, leaving: Option<&Allocation>) -> Option<Obstacle> {
        (self.only.as_ref().filter(|only| **only != node.name).map(|_| Obstacle::Elsewhere))
            .or_else(|| self.mismatch(node))
            .or_else(|| (!node.is_up()).then_some(Obstacle::Down))
            .or_else(|| (!node.eligible).then_some(Obstacle::Ineligible))
            .or_else(|| self.rivalry(cell, node, leaving.is_some().into()))
            .or_else(|| self.shortage(cell, node, leaving))
    }

    /// Whether an allocation may stay where it is under this version.
    pub(super) fn suits(&self, cell: &Cell, node: &Node) -> bool {
        self.mismatch(node).or_else(|| self.rivalry(cell, node, 1)).is_none()
    }

    /// Whether some node would take it, given room.
    pub(super) fn has_host(&self, cell: &Cell) -> bool {
        cell.nodes.iter().any(|node| self.is_host(node))
    }

    pub(super) fn is_host(&self, node: &Node) -> bool {
        node.takes_work() && self.mismatch(node).is_none()
    }

    /// Those of its own that it must keep away from, beyond the `allowed` ones.
    fn rivalry(&self, cell: &Cell, node: &Node, allowed: u32) -> Option<Obstacle> {
        if self.distinct_hosts.is_some_and(|whole_job| self.peers_on(cell, node, whole_job) > allowed) {
            return Some(Obstacle::DistinctHosts);
        }
        let is_used_up = |(rule, counts): &(Constraint, HashMap<String, u32>)| {
            let limit = rule.value.trim().parse().unwrap_or(1_u32);
            resolve(&rule.attribute, node)
                .is_none_or(|value| counts.get(value).is_some_and(|count| *count >= limit.saturating_add(allowed)))
        };
        self.properties.iter().position(is_used_up).map(Obstacle::DistinctProperty)
    }

    fn peers_on(&self, cell: &Cell, node: &Node, whole_job: bool) -> u32 {
        let tallies =
            cell.jobs[self.job].index.groups.iter().filter(|(name, _)| whole_job || **name == self.group().name);
        tallies.filter_map(|(_, tally)| tally.on_node.get(&node.name)).sum()
    }

    fn shortage(&self, cell: &Cell, node: &Node, leaving: Option<&Allocation>) -> Option<Obstacle> {
        let (usage, need) = (cell.jobs.usage(&node.name), self.need_on(node));
        let (free, back) = (floor::free(cell, node), leaving.map(|it| it.placement.reserved).unwrap_or_default());
        let (cpu, memory, disk) = (
            need.cpu > free.cpu + back.cpu,
            need.memory > free.memory + back.memory,
            need.disk > free.disk + back.disk,
        );
        if cpu || memory || disk {
            return Some(Obstacle::Short { cpu, memory, disk });
        }
        let ports = &self.group().network.ports;
        let is_taken =
            |port: &u16| usage.port_holder(*port).is_some_and(|holder| Some(holder) != leaving.map(Allocation::id));
        let taken = ports.iter().filter_map(|port| port.fixed).find(is_taken).map(Obstacle::Port);
        taken.or_else(|| {
            (!ports.is_empty() && usage.ports.len() + ports.len() > DYNAMIC_PORTS.len()).then_some(Obstacle::Ports)
        })
    }

    /// Picks the ports of an allocation that goes to this node, and counts it in.
    pub(super) fn seat(&mut self, cell: &Cell, node: &Node, ids: &mut Ids) -> Vec<u16> {
        let spec = self.spec.clone();
        let group = &spec.groups[self.group];
        let spreads = spec.spreads.iter().chain(&group.spreads).map(|spread| &spread.attribute).zip(&mut self.spreads);
        for (attribute, counts) in
            spreads.chain(self.properties.iter_mut().map(|(rule, counts)| (&rule.attribute, counts)))
        {
            if let Some(value) = resolve(attribute, node) {
                *counts.entry(value.to_owned()).or_default() += 1;
            }
        }
        let (usage, asked) = (cell.jobs.usage(&node.name), &group.network.ports);
        let start = (ids.fresh::<u64>() % DYNAMIC_PORTS.len() as u64) as usize;
        let is_free = |port: &u16| usage.port_holder(*port).is_none() && asked.iter().all(|it| it.fixed != Some(*port));
        let mut free = DYNAMIC_PORTS.skip(start).chain(DYNAMIC_PORTS.take(start)).filter(is_free);
        asked.iter().map(|port| port.fixed.or_else(|| free.next()).expect("the node has enough ports")).collect()
    }
}

impl super::Usage {
    pub(super) fn port_holder(&self, port: u16) -> Option<crate::AllocationId> {
        let (first, holder) = self.ports.range((port, crate::AllocationId(0))..).next()?;
        (*first == port).then_some(*holder)
    }
}
