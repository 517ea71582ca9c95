//! What agents and operators ask of nodes.

use crate::{
    Name, Span,
    protocol::{Caller, Join, Reports},
};

#[derive(Clone, Debug, PartialEq)]
pub enum NodeRequest {
    Join(Box<Join>),
    Report { caller: Caller, reports: Reports },
    Drain(DrainNode),
    SetEligibility(SetNodeEligibility),
    Remove(NamedNode),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DrainNode {
    pub node: Name,
    /// False ends a drain, and lets the node take work again.
    pub enable: bool,
    /// After this, all that is left is stopped. The default is an hour.
    pub deadline: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetNodeEligibility {
    pub node: Name,
    pub eligible: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedNode {
    pub node: Name,
}

impl NodeRequest {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Join(_) => "JoinNode",
            Self::Report { .. } => "Report",
            Self::Drain(_) => "DrainNode",
            Self::SetEligibility(_) => "SetNodeEligibility",
            Self::Remove(_) => "RemoveNode",
        }
    }
}
