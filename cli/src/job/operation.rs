//! Waiting for queued operations.

use berth_domain::{IncarnationId, Name, OperationId, job::ActiveState, protocol::EndKind};
use berth_projections::rows::{JobRow, JobStatus};
use serde::{Deserialize, Serialize};

use super::{lookup, narrator::Narrator};
use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
};

/// The code of an operation that failed because of another job.
pub(super) const DEPENDENCY: &str = "dependency";

/// The result of an `Enqueue…` command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub(crate) job: Name,
    pub(crate) incarnation: IncarnationId,
    pub(crate) operation: Option<OperationId>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Done {
    #[serde(flatten)]
    pub(crate) queued: Queued,
    /// The job's, afterwards.
    pub(crate) state: ActiveState,
    /// The condition that kept it from starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skipped: Option<String>,
}

pub(super) enum Progress {
    /// It has not begun.
    Queued,
    Running,
    /// It succeeded, or finished so long ago that the job, which has not failed, no longer tells.
    Over,
    Failed(Error),
}

pub(super) fn progress(job: &JobRow, operation: Option<OperationId>) -> Progress {
    let Some(id) = operation else { return Progress::Over };
    if let Some(live) = job.operations.iter().find(|live| live.id == id || live.merged.contains(&id)) {
        return if live.state == "running" { Progress::Running } else { Progress::Queued };
    }
    match job.finished.iter().rfind(|finished| finished.id == id) {
        Some(finished) if !matches!(finished.result.as_str(), "done" | "skipped") => {
            let (kind, result) = (&finished.kind, finished.result.as_str());
            let verb = if result == "cancelled" { "was cancelled" } else { "failed" };
            let reason = finished.reason.as_deref().or(job.failure.as_deref()).unwrap_or(result);
            let detail = format!("the {kind} of {} {verb}: {reason}", job.name);
            let error = Error::failed(result, detail).with("job", job.name.as_str());
            Progress::Failed(if result == DEPENDENCY {
                error.showing(format!("`berth why {}` leads to the cause.", job.name))
            } else {
                error
            })
        }
        None if job.state == ActiveState::Failed => {
            let cause = job.failure.as_deref().unwrap_or("see `berth audit list`");
            let detail =
                format!("{} has failed, and the result of operation {id} is no longer kept: {cause}", job.name);
            Progress::Failed(Error::failed("failed", detail).with("job", job.name.as_str()))
        }
        _ => Progress::Over,
    }
}

/// Waits for them all, and then fails if one has. With `stops`, a job that is purged meanwhile counts as done.
pub(crate) fn await_all(client: &Client, context: &Context, operations: Vec<Queued>, stops: bool) -> Result<Vec<Done>> {
    let mut waiting: Vec<_> = operations.into_iter().map(|queued| (queued, Narrator::default())).collect();
    let mut outcomes: Vec<Result<Done>> = Vec::new();
    client.on_change(|| {
        let names: Vec<Name> = waiting.iter().map(|(queued, _)| queued.job.clone()).collect();
        let jobs = lookup::named(client, &names)?;
        waiting.retain_mut(|(queued, narrator)| {
            let status = jobs.iter().find(|status| status.job.incarnation == queued.incarnation);
            let done = |state, skipped| Ok(Done { queued: queued.clone(), state, skipped });
            outcomes.push(match status.map(|status| (status, progress(&status.job, queued.operation))) {
                Some((status, Progress::Queued | Progress::Running)) => {
                    narrator.tell(client, context, status);
                    return true;
                }
                Some((JobStatus { job, .. }, Progress::Over)) => {
                    let is_skipped = |kind| kind == EndKind::Skipped && job.state == ActiveState::Inactive && !stops;
                    done(job.state, job.end.as_ref().filter(|end| is_skipped(end.kind)).map(|end| end.message.clone()))
                }
                Some((_, Progress::Failed(error))) => Err(error),
                None if stops => done(ActiveState::Inactive, None),
                None => Err(purged(&queued.job)),
            });
            false
        });
        Ok(waiting.is_empty().then_some(()))
    })?;
    // The first failure is the command's own, which its caller tells.
    outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).skip(1).for_each(|error| _ = error.report(false));
    outcomes.into_iter().collect()
}

pub(super) fn purged(job: &Name) -> Error {
    Error::failed("purged", format!("{job} was purged meanwhile")).with("job", job.as_str())
}
