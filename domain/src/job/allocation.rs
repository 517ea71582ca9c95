//! One instance of a group, on a node.

use serde::{Deserialize, Serialize};

use super::History;
use crate::{
    AllocationId, DeploymentId, LeaseId, Name, Span, Timestamp,
    protocol::{AllocationReport, End, Phase, TaskStatus},
    spec::{HealthCheck, Variables, is_default, settings, words},
};

const EVENTS_PER_TASK: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    /// An update in place moves its version and trial on, and a promotion clears `canary`.
    pub placement: Placement,
    /// The last one, but with the last few events of each task.
    #[serde(skip_serializing_if = "is_default")]
    pub report: AllocationReport,
    /// Why it was told to stop.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Option<StopReason>,
    /// The verdict of its last trial.
    #[serde(skip_serializing_if = "is_default")]
    pub healthy: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// It no longer fills a place in its group.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) retired: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_run: bool,
    /// Since when it has been as its trial requires.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) well_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) reloads: u32,
}

settings! {
    pub struct Placement {
        pub id: AllocationId,
        pub group: Name,
        pub index: u32,
        pub version: u32,
        pub canary: bool,
        /// Empty if it failed for want of its lease, and so never had one.
        pub node: Name,
        pub reserved: Reservation,
        /// The node's port for each of the group's `network.ports`, in their order.
        pub ports: Vec<u16>,
        pub lease: Option<LeaseId>,
        /// What the lease tells its holder.
        pub env: Variables,
        /// The ended allocation whose place it takes.
        pub replaces: Option<AllocationId>,
        pub history: History,
        pub trial: Option<Trial>,
        pub at: Timestamp,
    }
}

settings! {
    /// Megahertz and megabytes.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub struct Reservation {
        pub cpu: u64,
        pub memory: u64,
        pub disk: u64,
    }
}

settings! {
    /// What an allocation must show to count as healthy.
    #[derive(Copy)]
    pub struct Trial {
        pub deployment: Option<DeploymentId>,
        pub check: HealthCheck,
        pub min_healthy_time: Span,
        pub deadline: Timestamp,
    }
}

settings! {
    pub struct Outcome {
        pub status: AllocationStatus,
        pub end: End,
        pub at: Timestamp,
        /// When another takes its place, if one is to.
        pub retry_at: Option<Timestamp>,
        pub kept_until: Timestamp,
    }
}

words! {
    pub enum AllocationStatus {
        Pending = "pending",
        Running = "running",
        Complete = "complete",
        Failed = "failed",
        Lost = "lost",
    }
}

words! {
    pub enum StopReason {
        Stopped = "stopped",
        Purged = "purged",
        Outdated = "outdated",
        Surplus = "surplus",
        Drained = "drained",
        Misplaced = "misplaced",
        Unpromoted = "unpromoted",
        Revoked = "revoked",
    }
}

impl StopReason {
    /// A clause that can follow "because".
    pub(super) fn clause(self) -> &'static str {
        match self {
            Self::Stopped => "its job was stopped",
            Self::Purged => "its job was purged",
            Self::Outdated => "a newer version replaces it",
            Self::Surplus => "its job needs it no more",
            Self::Drained => "its node drains",
            Self::Misplaced => "its node no longer suits it",
            Self::Unpromoted => "it is a canary that was not promoted",
            Self::Revoked => "its lease was revoked",
        }
    }
}

impl Allocation {
    pub fn id(&self) -> AllocationId {
        self.placement.id
    }

    pub fn node(&self) -> &Name {
        &self.placement.node
    }

    pub fn status(&self) -> AllocationStatus {
        match &self.outcome {
            Some(outcome) => outcome.status,
            None if self.has_run => AllocationStatus::Running,
            None => AllocationStatus::Pending,
        }
    }

    /// It has not ended, so it has its node's capacity, its ports and its lease.
    pub fn is_live(&self) -> bool {
        self.outcome.is_none()
    }

    /// It has neither ended nor been told to.
    pub fn is_wanted(&self) -> bool {
        self.is_live() && self.stop.is_none()
    }

    /// It is wanted and runs, and its checks pass.
    pub fn is_ready(&self) -> bool {
        self.is_wanted() && self.report.ready
    }

    /// It is ready, and has passed its trial if it had one.
    pub(super) fn is_sound(&self) -> bool {
        self.is_ready() && (self.placement.trial.is_none() || self.healthy == Some(true))
    }

    pub(super) fn is_reloading(&self) -> bool {
        self.is_live() && self.reloads > self.report.reloads
    }

    pub(super) fn open_trial(&self) -> Option<&Trial> {
        self.placement.trial.as_ref().filter(|_| self.is_wanted() && self.healthy.is_none())
    }

    /// When its trial ends if nothing changes, and whether it is healthy then.
    pub(super) fn verdict(&self) -> Option<(Timestamp, bool)> {
        let trial = self.open_trial()?;
        let passes = self.well_since.map(|since| since + trial.min_healthy_time).filter(|time| *time <= trial.deadline);
        Some(passes.map_or((trial.deadline, false), |time| (time, true)))
    }

    pub(super) fn take_report(&mut self, mut report: AllocationReport, at: Timestamp) {
        let restarts =
            |report: &AllocationReport| report.tasks.iter().map(|task| u64::from(task.restarts)).sum::<u64>();
        let was_restarted = restarts(&report) != restarts(&self.report);
        self.has_run |=
            report.phase == Phase::Running || report.tasks.iter().any(|task| task.status == TaskStatus::Running);
        let mut events = std::mem::take(&mut self.report.events);
        for event in report.events.drain(..) {
            let mut own = events.iter().enumerate().filter(|(_, earlier)| earlier.task == event.task);
            if let Some((oldest, _)) = own.next().filter(|_| own.count() + 1 >= EVENTS_PER_TASK) {
                events.remove(oldest);
            }
            events.push(event);
        }
        events.shrink_to_fit();
        self.report = AllocationReport { events, ..report };
        self.watch_health(at, was_restarted);
    }

    pub(super) fn watch_health(&mut self, at: Timestamp, afresh: bool) {
        let is_well = self.open_trial().is_some_and(|trial| match trial.check {
            HealthCheck::Checks => self.report.ready,
            HealthCheck::TaskStates => self.report.up,
        });
        self.well_since = is_well.then(|| self.well_since.filter(|_| !afresh).unwrap_or(at));
    }
}
