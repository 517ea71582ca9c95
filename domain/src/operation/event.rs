//! The queue's events. One that concerns many jobs lists them, so that a whole transaction fits in a record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Duty, OperationKind, OperationResult, Origin, Window};
use crate::{
    Cell, IncarnationId, Name, OperationId, Subject, Timestamp,
    job::ActiveState,
    spec::{JobMode, Supervision, is_default},
    wording::listed,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueEvent {
    Defined {
        job: IncarnationId,
        name: Name,
        #[serde(default, skip_serializing_if = "is_default")]
        supervision: Option<Arc<Supervision>>,
    },
    Forgotten {
        job: IncarnationId,
    },
    /// A transaction is installed. If one was parked under the id, this takes its place.
    Queued {
        id: OperationId,
        origin: Origin,
        #[serde(default, skip_serializing_if = "is_default")]
        mode: JobMode,
        members: Vec<Member>,
    },
    Parked {
        id: OperationId,
        origin: Origin,
        members: Vec<ParkedMember>,
    },
    /// A try-restart found nothing to restart.
    Skipped {
        job: IncarnationId,
        id: OperationId,
        origin: Origin,
    },
    /// Installed or parked operations.
    Cancelled {
        operations: Vec<(IncarnationId, OperationId)>,
        reason: Name,
    },
    Pinned {
        jobs: Vec<IncarnationId>,
    },
    Unpinned {
        jobs: Vec<IncarnationId>,
    },
    /// The installed operation runs.
    Began {
        job: IncarnationId,
        #[serde(default, skip_serializing_if = "is_default")]
        starts: Option<Window>,
    },
    /// The installed operation waits again, as a restart does to start.
    Requeued {
        job: IncarnationId,
        kind: OperationKind,
    },
    Finished {
        job: IncarnationId,
        #[serde(default, skip_serializing_if = "is_default")]
        result: OperationResult,
        #[serde(default, skip_serializing_if = "is_default")]
        detail: Option<Name>,
    },
    /// Each job's installed operation fails for want of the job beside it.
    Abandoned {
        jobs: Vec<(IncarnationId, IncarnationId)>,
    },
    StartLimitHit {
        job: IncarnationId,
    },
    /// The job's starts so far no longer count against its start limit.
    StartLimitReset {
        job: IncarnationId,
    },
    /// The job's state changed in a way that [`Self::Began`] does not imply.
    Noticed {
        job: IncarnationId,
        state: ActiveState,
        #[serde(default, skip_serializing_if = "is_default")]
        restart_due: Option<Timestamp>,
    },
    ReloadEnded {
        job: IncarnationId,
    },
    /// The cause went down unasked, and the jobs bound to it are owed a stop.
    BindingLost {
        cause: IncarnationId,
        jobs: Vec<IncarnationId>,
    },
    /// The jobs are to start again when the cause does.
    TakenDown {
        cause: IncarnationId,
        jobs: Vec<IncarnationId>,
    },
    Discharged {
        job: IncarnationId,
        duty: Duty,
        #[serde(default, skip_serializing_if = "is_default")]
        refusal: Option<String>,
    },
}

/// A job's part in a transaction that is installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub job: IncarnationId,
    /// After any merge with the installed operation.
    pub kind: OperationKind,
    /// None for the anchor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<IncarnationId>,
    /// The running operation that it merges with waits, and runs again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: bool,
}

/// A job's part in a transaction that is parked. The numbers are places in the list of members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParkedMember {
    pub job: IncarnationId,
    pub kind: OperationKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_by: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted_by: Vec<usize>,
}

impl QueueEvent {
    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {
        self.each_job(&mut |job| found.push(Subject::Job(job)));
    }

    pub(super) fn each_job(&self, visit: &mut dyn FnMut(IncarnationId)) {
        match self {
            Self::Defined { job, .. }
            | Self::Forgotten { job }
            | Self::Skipped { job, .. }
            | Self::Began { job, .. }
            | Self::Requeued { job, .. }
            | Self::Finished { job, .. }
            | Self::StartLimitHit { job }
            | Self::StartLimitReset { job }
            | Self::Noticed { job, .. }
            | Self::ReloadEnded { job }
            | Self::Discharged { job, .. } => visit(*job),
            Self::Queued { members, .. } => members.iter().for_each(|member| visit(member.job)),
            Self::Parked { members, .. } => members.iter().for_each(|member| visit(member.job)),
            Self::Cancelled { operations, .. } => operations.iter().for_each(|(job, _)| visit(*job)),
            Self::Abandoned { jobs } => jobs.iter().for_each(|(job, _)| visit(*job)),
            Self::Pinned { jobs }
            | Self::Unpinned { jobs }
            | Self::BindingLost { jobs, .. }
            | Self::TakenDown { jobs, .. } => jobs.iter().copied().for_each(visit),
        }
    }

    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        let name = |job| cell.queue.job(job).map_or("a purged job", |job| &job.name);
        let part = |kind, job| format!("the {kind} of {}", name(job));
        let installed = |job| Some(part(cell.queue.job(job)?.installed.as_ref()?.kind, job));
        Some(match self {
            Self::Queued { origin, mode, members, .. } => {
                let parts = listed(members.iter().map(|member| part(member.kind, member.job)));
                format!("{origin} queued {parts}, in the mode {mode}")
            }
            Self::Parked { origin, members, .. } => {
                format!("{origin} parked {}", listed(members.iter().map(|member| part(member.kind, member.job))))
            }
            Self::Skipped { job, origin, .. } => format!("{origin} did not restart {}, which is not up", name(*job)),
            Self::Cancelled { operations, reason } => {
                let parts = operations.iter().filter_map(|&(job, id)| {
                    Some(part(cell.queue.job(job)?.operations().find(|operation| operation.id == id)?.kind, job))
                });
                format!("{} ended early: {reason}", listed(parts))
            }
            Self::Began { job, .. } => format!("{} began", installed(*job)?),
            Self::Finished { job, detail: Some(detail), .. } => format!("{} failed: {detail}", installed(*job)?),
            Self::Finished { job, result, .. } => format!("{} is {result}", installed(*job)?),
            Self::Abandoned { jobs } => {
                let parts = listed(jobs.iter().filter_map(|(job, _)| installed(*job)));
                format!("{parts} failed, because {} is not active", name(jobs.first()?.1))
            }
            Self::Noticed { job, restart_due: Some(due), .. } => format!("{} is to restart at {due}", name(*job)),
            Self::Discharged { job, duty, refusal: Some(refusal) } => {
                format!("{} of {} was refused: {refusal}", duty.described(), name(*job))
            }
            _ => return None,
        })
    }
}
