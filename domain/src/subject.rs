//! The things that events are about.

use serde::{Deserialize, Serialize};

use crate::{AllocationId, DeploymentId, IncarnationId, LeaseId, Name, TokenId};

/// Views render each subject of a record again, the audit filters by them, and `why` walks from one to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Job(IncarnationId),
    Allocation(IncarnationId, AllocationId),
    Deployment(IncarnationId, DeploymentId),
    Node(Name),
    Pool(Name),
    Resource(Name),
    Lease(LeaseId),
    Holder(Name),
    Variable(Name),
    Token(TokenId),
}
