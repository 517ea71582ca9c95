//! What happens to a job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ActiveState, Claim, Deployment, DeploymentStatus, Outcome, Placement, StopReason, Trial};
use crate::{
    AllocationId, DeploymentId, IncarnationId, LeaseId, Name, Subject, Timestamp,
    protocol::{AllocationReport, End},
    spec::{JobSpec, is_default},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobEvent {
    Registered {
        incarnation: IncarnationId,
        spec: Arc<JobSpec>,
        #[serde(default, skip_serializing_if = "is_default")]
        parent: Option<IncarnationId>,
        at: Timestamp,
    },
    Revised {
        version: u32,
        spec: Arc<JobSpec>,
        /// The versions that are no longer kept.
        #[serde(default, skip_serializing_if = "is_default")]
        dropped: Vec<u32>,
        at: Timestamp,
    },
    StateChanged {
        state: ActiveState,
        /// Set when it is down, or goes down by itself.
        #[serde(default, skip_serializing_if = "is_default")]
        end: Option<End>,
        at: Timestamp,
    },
    Purged,
    /// Nothing is left of a purged job.
    Forgotten,
    Dismissed,

    Claimed {
        allocation: AllocationId,
        claim: Claim,
    },
    Unclaimed {
        allocation: AllocationId,
        lease: LeaseId,
    },
    /// No reason: it is blocked no more.
    Blocked {
        group: Name,
        reason: Option<String>,
    },
    Placed(Box<Placement>),
    Reported {
        report: Box<AllocationReport>,
        at: Timestamp,
    },
    Updated {
        allocation: AllocationId,
        version: u32,
        trial: Option<Trial>,
        at: Timestamp,
    },
    Judged {
        allocation: AllocationId,
        healthy: bool,
        deployment: Option<DeploymentId>,
        /// Its group's new progress deadline.
        deadline: Option<Timestamp>,
    },
    /// A canary becomes a member of its group.
    Confirmed {
        allocation: AllocationId,
    },
    ReloadAsked {
        allocation: AllocationId,
    },
    Reloaded {
        failure: Option<String>,
    },
    StopAsked {
        allocation: AllocationId,
        reason: StopReason,
    },
    Ended {
        allocation: AllocationId,
        node: Name,
        outcome: Box<Outcome>,
    },
    /// An allocation that has ended gives up its place.
    Retired {
        allocation: AllocationId,
    },
    Dropped {
        allocations: Vec<AllocationId>,
        deployments: Vec<DeploymentId>,
    },

    DeploymentBegan(Box<Deployment>),
    /// With the new progress deadline of each group.
    Promoted {
        deployment: DeploymentId,
        deadlines: Vec<Option<Timestamp>>,
    },
    /// A group's progress deadline ends when it has nothing left to do, and begins anew when it has again.
    DeadlinesMoved {
        deployment: DeploymentId,
        deadlines: Vec<Option<Timestamp>>,
    },
    DeploymentEnded {
        deployment: DeploymentId,
        status: DeploymentStatus,
        reason: String,
        /// The version whose spec is submitted again.
        #[serde(default, skip_serializing_if = "is_default")]
        revert_to: Option<u32>,
    },

    Scheduled {
        next: Option<Timestamp>,
    },
    LaunchSkipped {
        due: Timestamp,
        living: Name,
    },
}

impl JobEvent {
    pub(crate) fn changes_catalogue(&self) -> bool {
        match self {
            Self::Reported { report, .. } => !report.services.is_empty(),
            Self::StopAsked { .. } | Self::Ended { .. } => true,
            _ => false,
        }
    }

    /// The one allocation that it is about.
    pub fn allocation(&self) -> Option<AllocationId> {
        match self {
            Self::Placed(placement) => Some(placement.id),
            Self::Reported { report, .. } => Some(report.allocation),
            Self::Updated { allocation, .. }
            | Self::Judged { allocation, .. }
            | Self::Confirmed { allocation }
            | Self::ReloadAsked { allocation }
            | Self::StopAsked { allocation, .. }
            | Self::Ended { allocation, .. }
            | Self::Retired { allocation } => Some(*allocation),
            _ => None,
        }
    }

    /// The node whose use it changes.
    pub(super) fn node(&self) -> Option<&Name> {
        match self {
            Self::Placed(placement) => Some(&placement.node),
            Self::Ended { node, .. } => Some(node),
            _ => None,
        }
        .filter(|node| !node.is_empty())
    }

    fn deployment(&self) -> Option<DeploymentId> {
        match self {
            Self::Placed(placement) => placement.trial?.deployment,
            Self::Updated { trial, .. } => (*trial)?.deployment,
            Self::Judged { deployment, .. } => *deployment,
            Self::DeploymentBegan(deployment) => Some(deployment.id),
            Self::Promoted { deployment, .. }
            | Self::DeadlinesMoved { deployment, .. }
            | Self::DeploymentEnded { deployment, .. } => Some(*deployment),
            _ => None,
        }
    }

    pub(crate) fn subjects(&self, job: IncarnationId, found: &mut Vec<Subject>) {
        found.push(Subject::Job(job));
        found.extend(self.allocation().map(|id| Subject::Allocation(job, id)));
        found.extend(self.deployment().map(|id| Subject::Deployment(job, id)));
        found.extend(self.node().cloned().map(Subject::Node));
        if let Self::Dropped { allocations, deployments } = self {
            found.extend(allocations.iter().map(|id| Subject::Allocation(job, *id)));
            found.extend(deployments.iter().map(|id| Subject::Deployment(job, *id)));
        }
    }
}
