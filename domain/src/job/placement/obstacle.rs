//! Saying why nothing fits.

use std::collections::BTreeMap;

use super::Placer;
use crate::{
    Cell, Name, Subject,
    spec::{Constraint, Driver},
};

const NAMED: usize = 3;

/// A number is the place of a rule, volume or port in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::job) enum Obstacle {
    Short {
        cpu: bool,
        memory: bool,
        disk: bool,
    },
    Port(u16),
    Ports,
    DistinctHosts,
    DistinctProperty(usize),
    Down,
    Ineligible,
    Datacenter,
    Driver(Driver),
    Constraint(usize),
    Volume(usize),
    Network(usize),
    /// It is bound to another node.
    Elsewhere,
}

#[derive(Debug, Default)]
pub(in crate::job) struct Survey {
    pub(in crate::job) reason: String,
    pub(in crate::job) remedy: String,
    pub(in crate::job) causes: Vec<Subject>,
    /// Whether an allocation's end could help, and not only a change of the nodes.
    pub(in crate::job) awaits_room: bool,
}

impl Obstacle {
    pub(in crate::job) fn is_shortage(self) -> bool {
        self <= Self::Ports
    }

    fn is_for_now(self) -> bool {
        self < Self::Down
    }
}

impl Placer {
    /// It visits every node.
    pub(in crate::job) fn survey(&self, cell: &Cell) -> Survey {
        let tally = cell.jobs[self.job].tally(&self.group().name);
        let mut found: BTreeMap<Obstacle, Vec<&Name>> = BTreeMap::new();
        for node in cell.nodes.iter() {
            let has_its_own = tally.stations.get(&node.name).and_then(|id| cell.jobs[self.job].allocation(*id));
            let obstacle = self.obstacle(cell, node, has_its_own.filter(|it| it.is_live()));
            if let Some(obstacle) = obstacle.filter(|obstacle| *obstacle != Obstacle::Elsewhere) {
                found.entry(obstacle).or_default().push(&node.name);
            }
        }
        let Some(first) = found.keys().next().copied() else {
            let reason =
                if cell.nodes.iter().len() == 0 { "no node has joined" } else { "its node is not ready for it" };
            let remedy = "start `berth agent` on a machine, or `berth serve` without --no-agent";
            return Survey {
                reason: reason.to_owned(),
                remedy: remedy.to_owned(),
                causes: Vec::new(),
                awaits_room: true,
            };
        };
        let remedy = match (&self.only, first) {
            (Some(node), Obstacle::Down) => {
                format!("it keeps to node {node}: bring that back, or `berth node remove {node}`")
            }
            (Some(node), Obstacle::Short { .. }) => {
                format!("it is placed as soon as node {node} has room: stop other work there")
            }
            _ => remedy(first).to_owned(),
        };
        let mut survey = Survey { awaits_room: first.is_for_now(), remedy, ..Survey::default() };
        let mut clauses = Vec::new();
        for (obstacle, nodes) in found.iter().take(8) {
            clauses.push(format!("{} {}", self.describe(*obstacle), named(nodes)));
            for node in nodes.iter().take(NAMED) {
                clauses.extend(in_the_way(cell, *obstacle, node, &mut survey.causes));
            }
        }
        Survey { reason: clauses.join("; "), ..survey }
    }

    fn describe(&self, obstacle: Obstacle) -> String {
        let quoted = |Constraint { attribute, operator, value }: &Constraint| {
            format!("{attribute:.100} {operator} {value:.100}").trim_end().to_owned()
        };
        match obstacle {
            Obstacle::Short { cpu, memory, disk } => {
                let cores = if self.cores > 0 { format!(" and {} cores", self.cores) } else { String::new() };
                let short = [
                    cpu.then(|| format!("cpu ({} MHz{cores})", self.need.cpu)),
                    memory.then(|| format!("memory ({} MB)", self.need.memory)),
                    disk.then(|| format!("disk ({} MB)", self.need.disk)),
                ];
                let short: Vec<_> = short.into_iter().flatten().collect();
                format!("{} {} short on", short.join(" and "), if short.len() == 1 { "is" } else { "are" })
            }
            Obstacle::Port(port) => format!("port {port} is taken on"),
            Obstacle::Ports => "the dynamic ports are used up on".to_owned(),
            Obstacle::DistinctHosts => "distinct_hosts rules out".to_owned(),
            Obstacle::DistinctProperty(rule) => {
                format!("the constraint {} rules out", quoted(&self.properties[rule].0))
            }
            Obstacle::Down => "heartbeats have stopped on".to_owned(),
            Obstacle::Ineligible => "no new work is taken by".to_owned(),
            Obstacle::Datacenter => format!("its datacenters ({:.200}) rule out", self.spec.datacenters.join(", ")),
            Obstacle::Driver(driver) => format!("the driver {driver} is missing on"),
            Obstacle::Constraint(rule) => {
                format!("the constraint {} rules out", quoted(&self.constraints[rule].constraint))
            }
            Obstacle::Volume(place) => {
                let volume = self.group().volumes.values().nth(place).cloned().unwrap_or_default();
                format!(
                    "the {}host volume {} is missing on",
                    if volume.read_only { "" } else { "writable " },
                    volume.source
                )
            }
            Obstacle::Network(port) => {
                format!(
                    "the host network {:.100} is missing on",
                    self.group().network.ports[port].host_network.as_deref().unwrap_or_default()
                )
            }
            Obstacle::Elsewhere => "it is bound to another than".to_owned(),
        }
    }
}

fn in_the_way(cell: &Cell, obstacle: Obstacle, node: &Name, causes: &mut Vec<Subject>) -> Option<String> {
    let (job, allocation) = match obstacle {
        Obstacle::Port(port) => cell.jobs.find_allocation(cell.jobs.usage(node).port_holder(port)?)?,
        Obstacle::Short { cpu, memory, disk } => cell.jobs.on_node(node).find(|(_, allocation)| {
            let held = allocation.placement.reserved;
            !allocation.is_wanted() && (cpu && held.cpu > 0 || memory && held.memory > 0 || disk && held.disk > 0)
        })?,
        Obstacle::Down | Obstacle::Ineligible => {
            causes.push(Subject::Node(node.clone()));
            return None;
        }
        _ => return None,
    };
    causes.push(Subject::Allocation(job.incarnation, allocation.id()));
    let (id, name, purged) = (allocation.id(), &job.name, if job.purged { "the purged " } else { "" });
    let doing = if allocation.is_wanted() { "has it" } else { "is still stopping" };
    Some(format!("allocation {id} of {purged}job {name} {doing} on {node}"))
}

fn named(nodes: &[&Name]) -> String {
    let names = nodes.iter().take(NAMED).map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
    match nodes.len() {
        1 => format!("node {names}"),
        ..=NAMED => format!("nodes {names}"),
        all => format!("{all} nodes ({names} and {} more)", all - NAMED),
    }
}

fn remedy(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Short { .. } | Obstacle::Ports => {
            "it is placed as soon as there is room: stop other work, ask for less, or add a node"
        }
        Obstacle::Port(_) => "it is placed as soon as the port is free; a dynamic port would not have to wait",
        Obstacle::DistinctHosts | Obstacle::DistinctProperty(_) => "add a node, or lower the count",
        Obstacle::Down | Obstacle::Ineligible => "bring a node back, or add one",
        Obstacle::Driver(_) => "add a node that has the driver; `berth doctor` says what one lacks",
        _ => "add a node that matches, or change what the job asks for",
    }
}
