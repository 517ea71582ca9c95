//! The inputs of a step.

use crate::{
    LeaseId, Name, access::AccessRequest, job::JobRequest, lease::LeaseRequest, node::NodeRequest,
    operation::OperationRequest,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Gives an empty log its identity, and does nothing to any other.
    Found,
    Job(JobRequest),
    Node(NodeRequest),
    Operation(OperationRequest),
    Lease(LeaseRequest),
    Access(AccessRequest),
    /// Takes the failures of a job, pool, holder or lease off the status page.
    Dismiss(Name),
    /// These have shown no sign of life for their [`crate::Cell::ttl`].
    Expire(Vec<Living>),
    /// Does the work that is owed by now. See [`crate::Cell::next_due`].
    Tick,
}

impl Command {
    /// As in the record, and in `POST /v1/commands/NAME`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Found => "FoundCell",
            Self::Job(request) => request.name(),
            Self::Node(request) => request.name(),
            Self::Operation(request) => request.name(),
            Self::Lease(request) => request.name(),
            Self::Access(request) => request.name(),
            Self::Dismiss(_) => "Dismiss",
            Self::Expire(_) => "Expire",
            Self::Tick => "Tick",
        }
    }
}

/// What ends unless it is renewed. Renewals are not events: the writer times them, and logs only the expiry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Living {
    Node(Name),
    Lease(LeaseId),
    Holder(Name),
}
