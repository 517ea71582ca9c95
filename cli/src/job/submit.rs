//! Sending the jobs and pools of some files to the server.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use berth_domain::{
    IncarnationId, Name, OperationId, limits,
    spec::{DependencyKind, JobSpec},
};
use berth_formats::Document;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{order, secrets};
use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
    files::{self, FileArgs},
    output::Tone,
};

#[derive(clap::Args)]
pub(crate) struct SubmitArgs {
    /// Nomad files, unit files, pool files, Procfiles, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub(crate) paths: Vec<PathBuf>,

    #[command(flatten)]
    files: FileArgs,

    /// Run a unit even though berth does not carry out all of the confinement that it asks for
    #[arg(long)]
    accept_unconfined: bool,
}

/// Files that have all been read and checked, so that a bad one stops the others from being sent.
pub(crate) struct Submission {
    documents: Vec<Document>,
    paths: Vec<PathBuf>,
}

/// The result of a command that registers a version of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Submitted {
    pub(crate) job: Name,
    pub(crate) incarnation: IncarnationId,
    pub(crate) version: u32,
    /// The start that it queued, if it needed one.
    pub(crate) operation: Option<OperationId>,
    #[serde(default)]
    pub(crate) changed: bool,
}

impl SubmitArgs {
    /// Prints the files' warnings.
    pub(crate) fn read(&self) -> Result<Submission> {
        let documents = self.files.load(&self.paths)?;
        let mut files_by_job = HashMap::new();
        for document in &documents {
            document.check_runnable(self.accept_unconfined)?;
            for job in &document.jobs {
                match files_by_job.insert(&job.name, (&document.file, job)) {
                    Some((other_file, other)) if other != job => {
                        let (file, name) = (&document.file, &job.name);
                        return Err(Error::invalid_file(format!("both {other_file} and {file} define the job {name}")));
                    }
                    _ => {}
                }
            }
        }
        for document in &documents {
            files::warn(document);
            document.jobs.iter().for_each(secrets::warn);
        }
        Ok(Submission { documents, paths: self.paths.clone() })
    }
}

impl Submission {
    pub(crate) fn jobs(&self) -> Vec<&JobSpec> {
        let mut seen = HashSet::new();
        self.documents.iter().flat_map(|document| &document.jobs).filter(|job| seen.insert(&job.name)).collect()
    }

    /// In the order in which to start them. A job that came with a folder is left to the others there if it is
    /// their `OnFailure=`, refuses to be started by hand, or is an instance that they name.
    pub(crate) fn jobs_to_start(&self) -> Vec<&JobSpec> {
        let mut jobs = self.jobs();
        let dependencies = jobs.iter().flat_map(|job| &job.supervision.dependencies);
        let handlers: HashSet<_> =
            dependencies.filter(|needed| needed.kind == DependencyKind::OnFailure).map(|needed| &needed.job).collect();
        let was_named = |document: &&Document| self.paths.iter().any(|path| path == Path::new(&document.file));
        let named: HashSet<_> =
            self.documents.iter().filter(was_named).flat_map(|document| &document.jobs).map(|job| &job.name).collect();
        let implied: HashSet<_> = self
            .documents
            .iter()
            .filter(|document| document.implied)
            .flat_map(|document| &document.jobs)
            .map(|job| &job.name)
            .collect();
        jobs.retain(|job| !implied.contains(&job.name));
        jobs.retain(|job| {
            named.contains(&job.name) || !(handlers.contains(&job.name) || job.supervision.refuse_manual_start)
        });
        let order = order::start_order(jobs.iter().map(|job| (&job.name, job.supervision.dependencies.as_slice())));
        order.into_iter().map(|index| jobs[index]).collect()
    }

    pub(crate) fn apply_pools(&self, client: &Client, tell: impl Fn(&str)) -> Result {
        let pools: Vec<_> = self.documents.iter().flat_map(|document| &document.pools).collect();
        if !pools.is_empty() {
            client.command::<Value>("ApplyPool", &json!({"specs": pools}))?;
        }
        for pool in pools {
            tell(&format!("pool {}: applied", Tone::Strong.paint(&pool.name)));
        }
        Ok(())
    }

    /// Registers every job, and starts none.
    pub(crate) fn load(&self, client: &Client) -> Result<Vec<Submitted>> {
        self.jobs().into_iter().map(|job| register(client, job, false, None)).collect()
    }
}

/// With `check_version`, it is refused unless that is the job's newest version.
pub(crate) fn register(client: &Client, job: &JobSpec, start: bool, check_version: Option<u32>) -> Result<Submitted> {
    let mut body = json!({"spec": job, "start": start});
    if let Some(version) = check_version {
        body["check_version"] = version.into();
    }
    Ok(client.command("RunJob", &body)?.result)
}

/// Starts jobs that are loaded, together, and shows `each` the results. With `again`, completed batches run again.
pub(crate) fn start(
    client: &Client,
    jobs: &[&JobSpec],
    again: bool,
    mut each: impl FnMut(&JobSpec, Submitted),
) -> Result {
    #[derive(Deserialize)]
    struct Answer {
        started: Vec<Submitted>,
    }

    let mut rest = jobs;
    while !rest.is_empty() {
        let names: Vec<_> = rest.iter().take(limits::STARTS).map(|job| &job.name).collect();
        let Answer { started } = client.command("StartJobs", &json!({"jobs": names, "again": again}))?.result;
        let count = started.len().clamp(1, rest.len());
        rest.iter().zip(started).for_each(|(job, submitted)| each(job, submitted));
        rest = &rest[count..];
    }
    Ok(())
}

impl Submitted {
    pub(crate) fn announce(&self, context: &Context) {
        let Self { job, version, incarnation, .. } = self;
        let what = if self.changed {
            format!("registered version {version}")
        } else {
            format!("unchanged at version {version}")
        };
        let incarnation = Tone::Faint.paint(format!("(incarnation {})", incarnation.short()));
        context.progress(format!("{}: {what} {incarnation}", Tone::Strong.paint(job)));
    }
}

/// Under `--json`, prints `{"jobs": […]}`. A single job's fields are at the top level too.
pub(crate) fn print_json(context: &Context, jobs: &[impl Serialize]) {
    if context.json {
        let mut document = if let [job] = jobs { json!(job) } else { json!({}) };
        document["jobs"] = json!(jobs);
        crate::output::json(&document);
    }
}
