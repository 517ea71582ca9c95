//! Nodes: the machines that run an agent.

mod request;
mod state;
mod step;

pub use request::{DrainNode, NamedNode, NodeRequest, SetNodeEligibility};
pub use state::{Drain, Node, NodeCommand, NodeEvent, Nodes};
pub(crate) use step::{expire, explain, request, run};

crate::aggregate::aggregate!(Node, "node", NodeCommand, NodeEvent);
