//! Jobs, their deployments and their operations.

use std::sync::Arc;

use axum::{extract::State, http::HeaderMap, response::Response};
use berth_domain::{
    Command, IncarnationId, Name, OperationId, Refusal, Role,
    job::{self, JobRequest},
    operation::{OperationRequest, Verb},
    spec::{JobMode, JobSpec, Variables},
};
use berth_formats::Warning;
use serde_json::value::RawValue;

use super::{Prepared, Route, step};
use crate::{
    Hub, Problem,
    gate::bearer,
    http::{self, Lane, Upload},
    seal::SealKey,
};

pub(super) const ROUTES: &[Route] = &[
    route!("RunJob", Operate, "Registers a job or its next version, and starts it", RunJob, run),
    route!("StartJobs", Operate, "Starts loaded jobs in one step", StartJobs, |StartJobs { jobs, again }, _| {
        ask(JobRequest::Start(job::StartJobs { jobs, again }))
    }),
    route!("PurgeJob", Operate, "Ends a job's incarnation", OneJob, |body, _| body.with(JobRequest::Purge)),
    route!("ScaleJob", Operate, "Sets a group's count", ScaleJob, |ScaleJob { job, group, count }, _| {
        ask(JobRequest::Scale(job::ScaleJob { job, group, count }))
    }),
    route!("RevertJob", Operate, "Runs an earlier version again", RevertJob, |RevertJob { job, version }, _| {
        ask(JobRequest::Revert(job::RevertJob { job, version }))
    }),
    route!("DispatchJob", Operate, "Starts a child of a parameterized job", DispatchJob, |body, _| {
        ask(JobRequest::Dispatch(job::DispatchJob { job: body.job, meta: body.meta, payload: body.payload }))
    }),
    route!("LaunchJob", Operate, "Starts a child of a periodic job now", OneJob, |body, _| body
        .with(JobRequest::Launch)),
    route!("PromoteDeployment", Operate, "Accepts a deployment's canaries", OneJob, |body, _| body
        .with(JobRequest::Promote)),
    route!("FailDeployment", Operate, "Ends a deployment as failed", OneJob, |body, _| body
        .with(JobRequest::FailDeployment)),
    route!("EnqueueStart", Operate, "Queues a start", Enqueue, |body, _| body.with(Verb::Start)),
    route!("EnqueueStop", Operate, "Queues a stop", Enqueue, |body, _| body.with(Verb::Stop)),
    route!("EnqueueRestart", Operate, "Queues a restart", Enqueue, |body, _| body.with(Verb::Restart)),
    route!("EnqueueTryRestart", Operate, "Queues a restart if the job runs", Enqueue, |body, _| {
        body.with(Verb::TryRestart)
    }),
    route!("EnqueueReload", Operate, "Queues a reload", Enqueue, |body, _| body.with(Verb::Reload)),
    route!("CancelOperation", Operate, "Takes operations out of a job's queue", CancelOperation, |body, _| {
        step(Command::Operation(OperationRequest::Cancel { job: body.job, operation: body.operation }))
    }),
    route!("Dismiss", Operate, "Takes a failure off the status page", Dismiss, |Dismiss { name }, _| {
        step(Command::Dismiss(name))
    }),
    route!("CollectGarbage", Operate, "Drops what has ended, before its time", Nothing, |Nothing {}, _| {
        ask(JobRequest::CollectGarbage)
    }),
];

bodies! {
    /// Either `source` or `spec`.
    pub(crate) struct RunJob {
        /// The text of a Nomad job file or of a unit file.
        source: Option<String>,
        /// It tells the format, and gives a unit its name. The default is `job.nomad`.
        filename: Option<String>,
        /// A job as `berth validate --json` prints it.
        #[schema(value_type = Option<Object>)]
        spec: Option<Box<RawValue>>,
        /// With `false` the job is only registered. The default is `true`.
        start: Option<bool>,
        /// Refuses unless this is the job's newest version.
        check_version: Option<u32>,
        /// Runs a unit even if berth does not carry out all that confines it.
        #[serde(default)]
        accept_unconfined: bool,
    }

    /// It starts the first of them, and as many more as fit in a record and are not refused. Send the rest again.
    struct StartJobs {
        #[schema(value_type = Vec<String>)]
        jobs: Vec<Name>,
        /// Runs a batch that has completed again.
        #[serde(default)]
        again: bool,
    }

    struct OneJob {
        #[schema(value_type = String)]
        job: Name,
        /// Refuses if another incarnation has the name by now.
        #[schema(value_type = Option<String>)]
        incarnation: Option<IncarnationId>,
    }

    struct ScaleJob {
        #[schema(value_type = String)]
        job: Name,
        /// It may be left out if the job has only one.
        #[schema(value_type = Option<String>)]
        group: Option<Name>,
        count: u32,
    }

    struct RevertJob {
        #[schema(value_type = String)]
        job: Name,
        version: u32,
    }

    struct DispatchJob {
        #[schema(value_type = String)]
        job: Name,
        #[serde(default)]
        #[schema(value_type = std::collections::BTreeMap<String, String>)]
        meta: Variables,
        /// In Base64.
        #[serde(default)]
        payload: String,
    }

    struct Enqueue {
        #[schema(value_type = String)]
        job: Name,
        /// `replace`, which is the default, `fail`, `append`, `replace-irreversibly`, `isolate`, `flush`,
        /// `ignore-dependencies` or `ignore-requirements`.
        #[schema(value_type = Option<String>)]
        mode: Option<JobMode>,
    }

    struct CancelOperation {
        #[schema(value_type = String)]
        job: Name,
        /// The default is all of the job's.
        #[schema(value_type = Option<String>)]
        operation: Option<OperationId>,
    }

    struct Dismiss {
        /// A job, pool, holder or lease.
        #[schema(value_type = String)]
        name: Name,
    }

    struct Nothing {}
}

impl RunJob {
    fn read_spec(&self) -> Result<(JobSpec, Vec<Warning>), Refusal> {
        match (&self.source, &self.spec) {
            (Some(source), None) => {
                let mut document = berth_formats::parse_job(source, self.filename.as_deref().unwrap_or("job.nomad"))?;
                document.check_runnable(self.accept_unconfined)?;
                Ok((document.jobs.pop().expect("a job's document has one job"), document.warnings))
            }
            (None, Some(spec)) => Ok((berth_formats::job_from_json(spec.get())?, Vec::new())),
            _ => Err(Refusal::invalid("invalid_spec", "give either source, the text of a job file, or spec")),
        }
    }
}

impl OneJob {
    fn with(self, request: fn(job::NamedJob) -> JobRequest) -> Result<Prepared, Problem> {
        ask(request(job::NamedJob { job: self.job, incarnation: self.incarnation }))
    }
}

impl Enqueue {
    fn with(self, verb: Verb) -> Result<Prepared, Problem> {
        step(Command::Operation(OperationRequest::Enqueue { job: self.job, verb, mode: self.mode.unwrap_or_default() }))
    }
}

fn ask(request: JobRequest) -> Result<Prepared, Problem> {
    step(Command::Job(request))
}

fn run(body: RunJob, _: &SealKey) -> Result<Prepared, Problem> {
    let (spec, warnings) = body.read_spec()?;
    let (start, check_version) = (body.start.unwrap_or(true), body.check_version);
    Ok(Prepared::Step(Command::Job(JobRequest::Run { spec: spec.into(), start, check_version }), warnings))
}

/// It costs the writer as much as the command would, so it needs the same role.
pub(crate) async fn plan(State(hub): State<Arc<Hub>>, headers: HeaderMap, upload: Upload) -> Result<Response, Problem> {
    hub.gate.admit(bearer(&headers), Role::Operate)?;
    hub.inbox.check_room()?;
    let (body, _room) = hub.intake.read(upload, Lane::Client).await?;
    let (spec, _) = hub.intake.parse(move || Ok(http::parse_json::<RunJob>(&body)?.read_spec()?)).await?;
    Ok(http::json(&hub.read(move |cell| cell.plan(spec.into())).await?))
}
