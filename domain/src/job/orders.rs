//! What agents are told: their allocations, and the catalogue of services.

use super::JobEvent;
use crate::{
    AllocationId, Cell, Event, IncarnationId, Name, Record, lease,
    protocol::{Assignment, ServiceInstance},
};

impl Cell {
    /// The node's allocations that have not ended.
    pub fn assignments(&self, node: &str) -> Vec<Assignment> {
        self.jobs.usage(node).allocations.iter().filter_map(|(job, id)| self.assignment(*job, *id)).collect()
    }

    /// None once the allocation has ended.
    pub fn assignment(&self, incarnation: IncarnationId, id: AllocationId) -> Option<Assignment> {
        let job = self.jobs.get(incarnation)?;
        let allocation = job.allocation(id).filter(|allocation| allocation.is_live())?;
        let placement = &allocation.placement;
        Some(Assignment {
            id,
            incarnation,
            version: placement.version,
            spec: job.spec_at(placement.version).clone(),
            group: placement.group.clone(),
            index: placement.index,
            canary: placement.canary,
            ports: placement.ports.clone(),
            stop: allocation.stop.is_some(),
            reloads: allocation.reloads,
            lease: placement.lease,
            env: placement.env.clone(),
            reported: allocation.report.sequence,
        })
    }

    /// The orders that the record just applied has changed: of each node an allocation's, or with None its hooks'.
    pub fn changed_orders(&self, record: &Record) -> Vec<(Name, Option<(IncarnationId, AllocationId)>)> {
        let (mut changed, mut with_hooks) = (Vec::new(), Vec::new());
        for event in &record.events {
            match event {
                Event::Job(job, event) => {
                    let concerned = self.ordered_node(event).zip(event.allocation());
                    changed.extend(concerned.map(|(node, id)| (node.clone(), Some((*job, id)))));
                }
                Event::Pool(event) => lease::hook_nodes(self, event, &mut with_hooks),
                _ => {}
            }
        }
        changed.extend(with_hooks.into_iter().map(|node| (node, None)));
        changed
    }

    fn ordered_node<'a>(&'a self, event: &'a JobEvent) -> Option<&'a Name> {
        match event {
            JobEvent::Updated { allocation, .. }
            | JobEvent::Confirmed { allocation }
            | JobEvent::ReloadAsked { allocation }
            | JobEvent::StopAsked { allocation, .. } => Some(self.jobs.find_allocation(*allocation)?.1.node()),
            _ => event.node(),
        }
    }

    /// The services that have a healthy instance.
    pub fn service_names(&self) -> impl Iterator<Item = &Name> {
        self.jobs.catalogue.keys()
    }

    /// The healthy instances of a service.
    pub fn catalogue(&self, service: &str) -> Vec<ServiceInstance> {
        let mut instances = Vec::new();
        let offering = self.jobs.catalogue.get(service).into_iter().flatten();
        for (job, allocation) in offering.filter_map(|(_, id)| self.jobs.find_allocation(*id)) {
            let datacenter = self.nodes.get(allocation.node()).map(|node| node.info.datacenter.as_str());
            let states = allocation.report.services.iter().filter(|it| it.healthy && it.name.as_str() == service);
            instances.extend(states.map(|state| ServiceInstance {
                name: state.name.clone(),
                job: job.name.clone(),
                allocation: allocation.id(),
                node: allocation.node().clone(),
                datacenter: datacenter.unwrap_or_default().to_owned(),
                address: state.address.clone(),
                port: state.port,
                tags: state.tags.clone(),
                meta: state.meta.clone(),
            }));
        }
        instances
    }
}
