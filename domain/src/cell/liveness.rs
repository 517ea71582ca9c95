//! What the writer times between renewals.

use crate::{Cell, Living, Span, lease};

impl Cell {
    /// All that has a [`Self::ttl`].
    pub fn living(&self) -> Vec<Living> {
        let nodes = self.nodes.iter().filter(|node| node.is_up()).map(|node| Living::Node(node.name.clone()));
        nodes.chain(lease::living(self)).collect()
    }

    /// How long it may go without a renewal, or None if it is not timed. It changes only with a record that has
    /// it as a subject. A node's is `node_ttl`, which is the server's setting.
    pub fn ttl(&self, living: &Living, node_ttl: Span) -> Option<Span> {
        match living {
            Living::Node(name) => self.nodes.get(name).filter(|node| node.is_up()).map(|_| node_ttl),
            Living::Lease(_) | Living::Holder(_) => lease::ttl(self, living),
        }
    }
}
