//! A job's events as sentences.

use super::{JobEvent, Placement};
use crate::{Cell, IncarnationId, protocol::AllocationReport};

impl JobEvent {
    pub(crate) fn story(&self, id: IncarnationId, cell: &Cell) -> Option<String> {
        if let Self::Registered { spec, .. } = self {
            return Some(format!("job {} was registered, as incarnation {}", spec.name, id.short()));
        }
        let job = cell.jobs.get(id)?;
        let name = &job.name;
        let it = || format!("allocation {} of {name}", self.allocation().unwrap_or_default().short());
        Some(match self {
            Self::Revised { version, .. } => format!("job {name} got version {version}"),
            Self::StateChanged { state, end: Some(end), .. } => format!("job {name} is {state}: {}", end.message),
            Self::StateChanged { state, .. } => format!("job {name} is {state}"),
            Self::Purged => format!("job {name} was purged, which ends incarnation {}", id.short()),
            Self::Dismissed => format!("the failure of job {name} was dismissed"),
            Self::Blocked { group, reason } => {
                format!("group {group} of {name} cannot be placed: {}", reason.as_ref()?)
            }
            Self::Placed(placement) => {
                let Placement { group, index, version, canary, .. } = placement.as_ref();
                let (node, canary) = (self.node()?, if *canary { ", a canary" } else { "" });
                format!("{} ({group}[{index}], version {version}{canary}) was placed on {node}", it())
            }
            Self::Reported { report, .. } => format!("{}: {}", it(), happenings(report)?),
            Self::Updated { version, .. } => format!("{} was updated in place to version {version}", it()),
            Self::Judged { healthy, deployment: Some(_), .. } => {
                format!("{} is {}", it(), if *healthy { "healthy" } else { "unhealthy" })
            }
            Self::ReloadAsked { .. } => format!("job {name} reloads"),
            Self::Reloaded { failure: Some(failure) } => format!("the reload of job {name} failed: {failure}"),
            Self::StopAsked { reason, .. } => format!("{} was told to stop, because {}", it(), reason.clause()),
            Self::Ended { outcome, .. } => {
                let retry = outcome
                    .retry_at
                    .filter(|time| *time > outcome.at)
                    .map(|time| format!("; the next attempt is at {time}"));
                format!("{} is {}: {}{}", it(), outcome.status, outcome.end.message, retry.unwrap_or_default())
            }
            Self::DeploymentBegan(deployment) => {
                format!("deployment {} of {name} began, for version {}", deployment.id.short(), deployment.version)
            }
            Self::Promoted { deployment, .. } => {
                format!("the canaries of deployment {} of {name} were promoted", deployment.short())
            }
            Self::DeploymentEnded { deployment, status, reason, .. } => {
                format!("deployment {} of {name} is {status}: {reason}", deployment.short())
            }
            Self::LaunchSkipped { due, living } => {
                format!("the launch of {name} at {due} was skipped, since {living} has not ended")
            }
            _ => return None,
        })
    }
}

fn happenings(report: &AllocationReport) -> Option<String> {
    let told = report.events.iter().map(|event| match event.message.as_str() {
        "" => format!("task {}: {}", event.task, event.kind),
        message => format!("task {}: {} ({message})", event.task, event.kind),
    });
    told.reduce(|all, next| format!("{all}; {next}"))
}
