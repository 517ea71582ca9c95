//! Operations, where they come from, and how they end.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    IncarnationId, Name, OperationId, Span, Timestamp,
    spec::{JobMode, is_default, words},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// All operations of a transaction share it, so it is unique only within a job.
    pub id: OperationId,
    pub kind: OperationKind,
    pub state: OperationState,
    pub mode: JobMode,
    pub origin: Origin,
    /// None if it is the one that was asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pulled_by: Option<JobRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// It neither waits for others nor holds them up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unordered: bool,
    /// Operations that were parked, and then became part of this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merged: Vec<OperationId>,
}

impl Operation {
    pub(super) fn is_running(&self) -> bool {
        self.state == OperationState::Running
    }

    pub(super) fn is_automatic_start(&self) -> bool {
        self.origin.is_automatic_start() && self.kind != OperationKind::Stop
    }

    /// Whether the job's own `Restart=` asked for it.
    pub(super) fn is_own_restart(&self) -> bool {
        self.origin == Origin::Restart && self.pulled_by.is_none()
    }

    /// Whether it stands against a new operation. A parked automatic start yields to any deliberate stop.
    pub(super) fn opposes(&self, kind: OperationKind, origin: &Origin) -> bool {
        let yields = self.state == OperationState::Parked && self.is_automatic_start() && origin.is_deliberate();
        self.kind.conflicts_with(kind) && !yields
    }
}

words! {
    pub enum OperationKind {
        Start = "start",
        Stop = "stop",
        Restart = "restart",
        Reload = "reload",
        VerifyActive = "verify-active",
    }
}

impl OperationKind {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        (self == Self::Stop) != (other == Self::Stop)
    }

    pub(super) fn starts(self) -> bool {
        matches!(self, Self::Start | Self::Restart)
    }

    pub(super) fn stops(self) -> bool {
        matches!(self, Self::Stop | Self::Restart)
    }

    /// Whether it is done as soon as the job is active.
    pub(super) fn awaits_active(self) -> bool {
        matches!(self, Self::Start | Self::VerifyActive)
    }

    /// The one that does the work of two that do not conflict.
    pub(super) fn merged_with(self, other: Self, job_is_active: bool) -> Self {
        match (self, other) {
            (Self::Restart, _) | (_, Self::Restart) => Self::Restart,
            (Self::VerifyActive, kind) | (kind, Self::VerifyActive) => kind,
            _ if self == other => self,
            _ if job_is_active => Self::Reload,
            _ => Self::Start,
        }
    }
}

words! {
    pub enum OperationState {
        Waiting = "waiting",
        Running = "running",
        /// It was queued in the mode `append`, and waits for those that it conflicts with to end.
        Parked = "parked",
    }
}

/// Who or what asked for a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Actor(Name),
    Purge(Name),
    /// This job failed, and names the anchor in `OnFailure=`.
    Failure(JobRef),
    UpheldBy(JobRef),
    /// This job, which the anchor is bound to, went down.
    BoundTo(JobRef),
    /// The anchor's `Restart=`.
    Restart,
    /// The anchor's node drains.
    Drain,
    /// This job, which took the anchor down, is active again.
    Return(JobRef),
}

impl Origin {
    pub(super) fn is_automatic_start(&self) -> bool {
        matches!(self, Self::Restart | Self::Drain | Self::Return(_))
    }

    /// The others are recovery, which never overrides a pin or a parked operation.
    pub(super) fn is_deliberate(&self) -> bool {
        !self.is_automatic_start() && !matches!(self, Self::BoundTo(_))
    }

    pub(super) fn job(&self) -> Option<&JobRef> {
        match self {
            Self::Failure(job) | Self::UpheldBy(job) | Self::BoundTo(job) | Self::Return(job) => Some(job),
            Self::Actor(_) | Self::Purge(_) | Self::Restart | Self::Drain => None,
        }
    }
}

/// It completes "asked for by".
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Actor(actor) => actor.fmt(formatter),
            Self::Purge(job) => write!(formatter, "the purge of {job}"),
            Self::Failure(job) => write!(formatter, "OnFailure= of {job}"),
            Self::UpheldBy(job) => write!(formatter, "Upholds= of {job}"),
            Self::BoundTo(job) => write!(formatter, "BindsTo= when {job} went down"),
            Self::Restart => formatter.write_str("an automatic restart"),
            Self::Drain => formatter.write_str("the drain of a node"),
            Self::Return(job) => write!(formatter, "BindsTo= when {job} came back"),
        }
    }
}

/// An incarnation with its name, which can still be told after a purge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRef {
    pub incarnation: IncarnationId,
    pub name: Name,
}

impl fmt::Display for JobRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub id: OperationId,
    pub kind: OperationKind,
    pub result: OperationResult,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pulled_by: Option<JobRef>,
    /// The dependency that failed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<JobRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<Name>,
}

impl Finished {
    /// Why it was not simply done.
    pub fn reason(&self) -> Option<String> {
        let by_cause = || self.cause.as_ref().map(|cause| format!("it needs {cause}, which did not become active"));
        self.detail.as_ref().map(Name::to_string).or_else(by_cause)
    }
}

words! {
    pub enum OperationResult {
        Done = "done",
        Failed = "failed",
        /// Something that the job needs is not active.
        Dependency = "dependency",
        Cancelled = "cancelled",
        /// There was nothing to do.
        Skipped = "skipped",
        /// It waited, through others, for itself.
        Cycle = "cycle",
    }
}

impl OperationResult {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }
}

/// How often something has happened since it began to be counted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub since: Timestamp,
    pub count: u32,
}

impl Window {
    /// The count with one more. It begins again once `interval` has passed.
    pub(super) fn next(last: Option<Self>, now: Timestamp, interval: Span) -> Self {
        match last {
            Some(Self { since, count }) if now < since + interval => Self { since, count: count.saturating_add(1) },
            _ => Self { since: now, count: 1 },
        }
    }
}
