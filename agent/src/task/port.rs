//! An allocation's ports, on the node and as its tasks see them.

use berth_domain::{
    Name,
    protocol::Assignment,
    spec::{Port, TaskSpec},
};

use crate::{allocation::group_of, node::Node};

/// A port of the group, as the scheduler has placed it.
pub(crate) struct BoundPort<'a> {
    pub(super) port: &'a Port,
    pub address: &'a str,
    pub outer: u16,
}

pub(crate) fn ports<'a>(node: &'a Node, assignment: &'a Assignment) -> impl Iterator<Item = BoundPort<'a>> {
    group_of(assignment).network.ports.iter().zip(&assignment.ports).map(|(port, outer)| {
        let network = port.host_network.as_ref().and_then(|name| node.info.host_networks.get(name));
        BoundPort { port, address: network.unwrap_or(&node.info.address), outer: *outer }
    })
}

impl BoundPort<'_> {
    pub fn label(&self) -> &str {
        &self.port.label
    }

    pub fn is_seen_by(&self, task: Option<&Name>) -> bool {
        self.port.task.is_none() || self.port.task.as_ref() == task
    }

    /// Whether one task has declared it for itself.
    pub fn is_private(&self) -> bool {
        self.port.task.is_some()
    }

    /// The port that the task listens on.
    pub fn inner(&self, task: Option<&TaskSpec>) -> u16 {
        let mapped = task.and_then(|task| task.container.as_ref()?.port_map.get(self.label()).copied());
        mapped.or(self.port.to).unwrap_or(self.outer)
    }
}

pub(crate) fn host_and_port(address: &str, port: u16) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}
