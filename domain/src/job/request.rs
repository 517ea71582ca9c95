//! What users ask of jobs.

use std::sync::Arc;

use crate::{
    IncarnationId, Name,
    spec::{JobSpec, Variables},
};

#[derive(Clone, Debug, PartialEq)]
pub enum JobRequest {
    /// The spec has passed [`JobSpec::check`]. With `check_version`, the job must be at that version.
    Run {
        spec: Arc<JobSpec>,
        start: bool,
        check_version: Option<u32>,
    },
    Start(StartJobs),
    Purge(NamedJob),
    Scale(ScaleJob),
    Revert(RevertJob),
    Dispatch(DispatchJob),
    /// Launches a periodic job now.
    Launch(NamedJob),
    Promote(NamedJob),
    FailDeployment(NamedJob),
    /// Drops what has ended, without waiting for its retention to pass.
    CollectGarbage,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedJob {
    pub job: Name,
    /// If another has the name by now, the request is refused.
    pub incarnation: Option<IncarnationId>,
}

impl From<&str> for NamedJob {
    fn from(job: &str) -> Self {
        Self { job: job.into(), incarnation: None }
    }
}

/// Starts loaded jobs in one step, so that what several of them require runs once.
#[derive(Clone, Debug, PartialEq)]
pub struct StartJobs {
    pub jobs: Vec<Name>,
    /// A batch that has completed runs again.
    pub again: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScaleJob {
    pub job: Name,
    /// It may be left out if the job has only one.
    pub group: Option<Name>,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RevertJob {
    pub job: Name,
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DispatchJob {
    pub job: Name,
    pub meta: Variables,
    /// In base64.
    pub payload: String,
}

impl JobRequest {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Run { .. } => "RunJob",
            Self::Start(_) => "StartJobs",
            Self::Purge(_) => "PurgeJob",
            Self::Scale(_) => "ScaleJob",
            Self::Revert(_) => "RevertJob",
            Self::Dispatch(_) => "DispatchJob",
            Self::Launch(_) => "LaunchJob",
            Self::Promote(_) => "PromoteDeployment",
            Self::FailDeployment(_) => "FailDeployment",
            Self::CollectGarbage => "CollectGarbage",
        }
    }
}
