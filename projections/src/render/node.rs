//! The row of a node.

use berth_domain::{Cell, node::Node};

use crate::rows::{NodeRow, UseRow};

pub(super) fn node(cell: &Cell, node: &Node) -> NodeRow {
    let (info, usage) = (&node.info, cell.jobs().usage(&node.name));
    NodeRow {
        name: node.name.clone(),
        status: if node.is_up() { "up" } else { "down" }.to_owned(),
        eligible: node.eligible,
        draining: node.drain.is_some(),
        drain_deadline: node.drain.map(|drain| drain.deadline),
        datacenter: info.datacenter.clone(),
        address: info.address.clone(),
        cpu: UseRow { used: usage.reserved.cpu, total: info.cpu.into() },
        memory: UseRow { used: usage.reserved.memory, total: info.memory.into() },
        allocation_count: usage.allocations.len() as u32,
        drivers: info.drivers.clone(),
        host_volumes: info.host_volumes.keys().cloned().collect(),
        attributes: info.attributes.clone(),
        meta: info.meta.clone(),
    }
}
