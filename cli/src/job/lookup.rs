//! Finding jobs by name.

use std::{collections::HashSet, sync::Arc};

use berth_domain::{Name, job::ActiveState, spec::JobSpec};
use berth_projections::rows::{AllocationRow, IncarnationRow, JobRow, JobStatus, Status, VersionRow};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    client::{Accepted, Client, Object, decode},
    error::{Error, Exit, Result},
    suggest,
};

/// Up to this many jobs are read one by one; more are picked from the list of all.
const FEW: usize = 8;

/// The bytes of `berth status [JOB] --json`.
pub(crate) fn status_document(client: &Client, job: Option<&str>, at: Option<&str>) -> Result<Vec<u8>> {
    let query = [("job", job), ("at", at)].map(|(name, value)| Some((name, value?)));
    client.read("/v1/status", &query.into_iter().flatten().collect::<Vec<_>>())
}

pub(crate) fn all(client: &Client) -> Result<Vec<JobStatus>> {
    Ok(decode::<Status>(&status_document(client, None, None)?)?.jobs)
}

/// The job with this name, or the only one that begins with it.
pub(crate) fn by_prefix(client: &Client, prefix: &str) -> Result<JobStatus> {
    decode(&status_document(client, Some(prefix), None).map_err(suggest::job(client, prefix))?)
}

/// Those of the jobs that exist.
pub(crate) fn named(client: &Client, names: &[Name]) -> Result<Vec<JobStatus>> {
    let mut jobs = Vec::new();
    if names.len() > FEW {
        jobs = all(client)?;
    } else {
        for name in names {
            match status_document(client, Some(name), None) {
                Ok(document) => jobs.push(decode(&document)?),
                Err(error) if error.code == "not_found" || error.code.starts_with("ambiguous") => {}
                Err(error) => return Err(error),
            }
        }
    }
    let names: HashSet<_> = names.iter().collect();
    jobs.retain(|status| names.contains(&status.job.name));
    Ok(jobs)
}

/// The jobs that a periodic or parameterized job has launched, oldest first. Any other job has none.
pub(crate) fn children(client: &Client, parent: &JobRow, at: Option<&str>) -> Result<Vec<JobRow>> {
    if !parent.periodic && !parent.parameterized {
        return Ok(Vec::new());
    }
    let mut children: Vec<JobRow> = client.list("jobs", &[("parent", json!(parent.name)), ("at", json!(at))])?;
    children.sort_by_key(|child| child.submitted_at);
    Ok(children)
}

/// Gives a parent, which runs nothing itself, the allocations of its children.
pub(crate) fn with_children(client: &Client, mut status: JobStatus) -> Result<JobStatus> {
    let names: Vec<Name> = children(client, &status.job, None)?.into_iter().map(|child| child.name).collect();
    for child in named(client, &names)? {
        // What is dispatched may be periodic in turn.
        status.allocations.extend(with_children(client, child)?.allocations);
    }
    Ok(status)
}

/// Sends a command about a job, and suggests another name if there is no such job.
pub(crate) fn command<T: DeserializeOwned>(
    client: &Client,
    name: &str,
    job: &str,
    mut body: Value,
) -> Result<Accepted<T>> {
    body["job"] = job.into();
    client.command(name, &body).map_err(suggest::job(client, job))
}

/// Sends a command about each job, and goes on past a refusal. Returns the results, and the first refusal.
pub(crate) fn command_each<T: DeserializeOwned>(
    client: &Client,
    name: &str,
    jobs: &[String],
    body: &Value,
) -> (Vec<T>, Result) {
    let (mut results, mut outcome) = (Vec::new(), Ok(()));
    for job in jobs {
        match command(client, name, job, body.clone()) {
            Ok(accepted) => results.push(accepted.result),
            Err(error) if error.exit == Exit::NoServer => return (Vec::new(), Err(error)),
            Err(error) if outcome.is_ok() => outcome = Err(error),
            Err(error) => _ = error.report(false),
        }
    }
    (results, outcome)
}

/// The lives of a name that a purge has ended, oldest first.
pub(crate) fn earlier_lives(client: &Client, job: &str, at: Option<&str>) -> Result<Vec<IncarnationRow>> {
    client.list("incarnations", &[("job", json!(job)), ("at", json!(at))])
}

/// The versions that a job keeps, newest first.
pub(crate) fn versions(client: &Client, job: &str) -> Result<Vec<VersionRow>> {
    #[derive(Deserialize)]
    struct Job {
        versions: Vec<Object<VersionRow>>,
    }

    let query = "query($name: String!) { found: job(name: $name) { versions { json } } }";
    let job: Option<Job> = client.find(query, json!({"name": job}))?;
    Ok(job.into_iter().flat_map(|job| job.versions).map(|version| version.json).collect())
}

/// None if the job no longer keeps the version.
pub(crate) fn spec(client: &Client, job: &str, version: u32) -> Result<Option<Arc<JobSpec>>> {
    Ok(versions(client, job)?.into_iter().find(|kept| kept.version == version).map(|kept| kept.spec))
}

/// Leaves the job only the allocation whose id begins with `allocation`, and only the tasks named `task`.
pub(crate) fn narrow(status: &mut JobStatus, allocation: Option<&str>, task: Option<&str>) -> Result {
    let JobStatus { job, allocations } = status;
    if let Some(prefix) = allocation {
        allocations.retain(|allocation| allocation.id.to_string().starts_with(prefix));
        if allocations.len() != 1 {
            let (code, how_many) =
                if allocations.is_empty() { ("not_found", "no") } else { ("ambiguous", "more than one") };
            let name = &job.name;
            return Err(Error::failed(
                code,
                format!("{name} has {how_many} allocation {prefix}; see `berth status {name}`"),
            ));
        }
    }
    if let Some(task) = task {
        allocations.iter_mut().for_each(|allocation| allocation.tasks.retain(|row| row.name.as_str() == task));
    }
    Ok(())
}

/// Refuses a task that none of the job's versions has.
pub(crate) fn check_task(client: &Client, job: &str, task: &str) -> Result {
    let versions = versions(client, job)?;
    let groups = versions.iter().flat_map(|version| &version.spec.groups);
    let mut tasks: Vec<&str> = groups.flat_map(|group| &group.tasks).map(|task| task.name.as_str()).collect();
    tasks.sort_unstable();
    tasks.dedup();
    if tasks.contains(&task) {
        return Ok(());
    }
    Err(Error::failed("not_found", format!("{job} has no task {task}; its tasks are: {}", tasks.join(", "))))
}

/// Nothing of the job runs, and nothing is about to.
pub(crate) fn is_at_rest(JobStatus { job, allocations }: &JobStatus) -> bool {
    let is_down = matches!(job.state, ActiveState::Inactive | ActiveState::Failed);
    is_down && job.operations.is_empty() && !allocations.iter().any(is_live)
}

pub(crate) fn is_live(allocation: &AllocationRow) -> bool {
    matches!(allocation.status.as_str(), "pending" | "running")
}
