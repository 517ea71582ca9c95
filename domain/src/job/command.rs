//! What a job can be told.

use std::sync::Arc;

use super::{Claim, Job, JobEvent, Placement, StopReason};
use crate::{
    AllocationId, DeploymentId, IncarnationId, Name, Refusal, Timestamp,
    protocol::{AllocationReport, End},
    spec::JobSpec,
};

#[derive(Clone, Debug, PartialEq)]
pub enum JobCommand {
    Register {
        incarnation: IncarnationId,
        spec: Arc<JobSpec>,
        parent: Option<IncarnationId>,
        now: Timestamp,
    },
    Revise {
        spec: Arc<JobSpec>,
        now: Timestamp,
    },
    Start {
        now: Timestamp,
    },
    Stop {
        now: Timestamp,
    },
    /// Marks a job that is down as failed.
    Fail {
        end: End,
        now: Timestamp,
    },
    Reload,
    Purge,
    Dismiss,
    Promote {
        now: Timestamp,
    },
    FailDeployment {
        reason: String,
    },

    Report {
        node: Name,
        report: Box<AllocationReport>,
        now: Timestamp,
    },
    /// Ends an allocation with no word from its agent.
    End {
        allocation: AllocationId,
        end: End,
        now: Timestamp,
    },
    Evict {
        allocation: AllocationId,
        reason: StopReason,
    },
    /// Moves an allocation to the newest version, in place.
    Update {
        allocation: AllocationId,
        now: Timestamp,
    },
    Place(Box<Placement>),
    Claim {
        allocation: AllocationId,
        claim: Claim,
    },
    Unclaim {
        allocation: AllocationId,
    },
    Block {
        group: Name,
        reason: Option<String>,
    },
    Schedule {
        next: Option<Timestamp>,
    },
    SkipLaunch {
        living: Name,
    },

    /// Does the next of what the job owes by its own state, in about `room` events at most.
    Advance {
        deployment: DeploymentId,
        /// The groups with an allocation whose node does not suit the newest version.
        moving: Vec<Name>,
        room: usize,
        now: Timestamp,
    },
    /// Draws the conclusions for its deployment and its state. A system job is covered if no node lacks it.
    Conclude {
        is_covered: bool,
        now: Timestamp,
    },
    /// Drops what is past its retention or had ended by `collect_until`, and all but `keep` ended allocations.
    Sweep {
        keep: usize,
        collect_until: Option<Timestamp>,
        now: Timestamp,
    },
}

impl Job {
    pub(super) fn decide(&self, command: JobCommand) -> Result<Vec<JobEvent>, Refusal> {
        let if_so = |condition: bool, event| Vec::from_iter(condition.then_some(event));
        Ok(match command {
            JobCommand::Register { incarnation, spec, parent, now } if self.versions.is_empty() => {
                vec![JobEvent::Registered { incarnation, spec, parent, at: now }]
            }
            JobCommand::Register { .. } => {
                return Err(Refusal::conflict("exists", format!("{} is registered already", self.name)));
            }
            _ if self.versions.is_empty() => return Err(Refusal::not_found("the job is not registered")),
            JobCommand::Revise { spec, now } => self.revise(spec, now)?,
            JobCommand::Start { now } => self.start(now),
            JobCommand::Stop { now } => self.stop(now),
            JobCommand::Fail { end, now } => self.fail(end, now),
            JobCommand::Reload => self.reload()?,
            JobCommand::Purge => if_so(!self.purged, JobEvent::Purged),
            JobCommand::Dismiss => if_so(self.failure.is_some(), JobEvent::Dismissed),
            JobCommand::Promote { now } => self.promote(now)?,
            JobCommand::FailDeployment { reason } => {
                vec![self.deployment_failure(self.deployment_under_way()?, reason)]
            }
            JobCommand::Report { node, report, now } => self.take_report(&node, *report, now),
            JobCommand::End { allocation, end, now } => {
                let live = self.allocation(allocation).filter(|allocation| allocation.is_live());
                live.map(|allocation| self.ending(allocation, end, now)).unwrap_or_default()
            }
            JobCommand::Evict { allocation, reason } => {
                Vec::from_iter(self.allocation(allocation).and_then(|allocation| allocation.eviction(reason)))
            }
            JobCommand::Update { allocation, now } => Vec::from_iter(self.update_in_place(allocation, now)),
            JobCommand::Place(placement) => self.admit(placement)?,
            JobCommand::Claim { allocation, claim } => vec![JobEvent::Claimed { allocation, claim }],
            JobCommand::Unclaim { allocation } => Vec::from_iter(
                self.claims.get(&allocation).map(|claim| JobEvent::Unclaimed { allocation, lease: claim.lease }),
            ),
            JobCommand::Block { group, reason } => {
                if_so(self.blocked.get(&group) != reason.as_ref(), JobEvent::Blocked { group, reason })
            }
            JobCommand::Schedule { next } => vec![JobEvent::Scheduled { next }],
            JobCommand::SkipLaunch { living } => {
                Vec::from_iter(self.next_launch.map(|due| JobEvent::LaunchSkipped { due, living }))
            }
            JobCommand::Advance { deployment, moving, room, now } => self.advance(deployment, &moving, room, now),
            JobCommand::Conclude { is_covered, now } => Vec::from_iter(self.conclude(is_covered, now)),
            JobCommand::Sweep { keep, collect_until, now } => Vec::from_iter(self.sweep(keep, collect_until, now)),
        })
    }
}
