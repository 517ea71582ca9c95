//! What an operator does to nodes.

use berth_domain::{
    Command, Name, Span,
    node::{self, NodeRequest},
};

use super::{Prepared, Route, step};
use crate::{Problem, seal::SealKey};

pub(super) const ROUTES: &[Route] = &[
    route!("DrainNode", Operate, "Begins or ends moving a node's work elsewhere", DrainNode, |body, _| {
        let drain = node::DrainNode { node: body.node, enable: body.enable.unwrap_or(true), deadline: body.deadline };
        step(Command::Node(NodeRequest::Drain(drain)))
    }),
    route!("SetNodeEligibility", Operate, "Lets a node take new work, or bars it", SetNodeEligibility, |body, _| {
        let SetNodeEligibility { node, eligible } = body;
        step(Command::Node(NodeRequest::SetEligibility(node::SetNodeEligibility { node, eligible })))
    }),
    route!("RemoveNode", Operate, "Forgets a node that is down", RemoveNode, |RemoveNode { node }, _| {
        step(Command::Node(NodeRequest::Remove(node::NamedNode { node })))
    }),
];

bodies! {
    struct DrainNode {
        #[schema(value_type = String)]
        node: Name,
        /// With `false` the drain ends, and the node takes work again. The default is `true`.
        enable: Option<bool>,
        /// What is left after this long is stopped. The default is `1h`.
        #[schema(value_type = Option<String>)]
        deadline: Option<Span>,
    }

    struct SetNodeEligibility {
        #[schema(value_type = String)]
        node: Name,
        eligible: bool,
    }

    struct RemoveNode {
        #[schema(value_type = String)]
        node: Name,
    }
}
