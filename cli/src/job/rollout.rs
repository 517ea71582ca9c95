//! Judges whether a version of a job has come up, has failed, or is still on its way.

use std::{collections::HashMap, sync::Arc};

use berth_domain::{
    Name,
    job::ActiveState,
    protocol::{EndKind, TaskStatus},
    spec::{GroupSpec, JobSpec, RestartMode, UpdatePolicy},
};
use berth_projections::rows::{AllocationRow, DeploymentGroupRow, DeploymentRow, GroupRow, JobRow, JobStatus};

use super::{
    describe,
    lookup::is_live,
    operation::{self, Progress},
    submit::Submitted,
};
use crate::{
    error::Error,
    output::{counted, plain, time},
};

pub(crate) struct Rollout {
    pub(crate) submitted: Submitted,
    pub(crate) spec: Arc<JobSpec>,
}

pub(super) enum Verdict {
    Pending,
    /// It has only just come up, and may be about to crash.
    Up(String),
    Done(String),
    Failed(Error),
    /// A newer version has taken its place.
    Superseded,
}

impl Rollout {
    pub(super) fn judge(&self, status: &JobStatus) -> Verdict {
        let JobStatus { job, .. } = status;
        let progress = operation::progress(job, self.submitted.operation);
        if self.spec.supervision.singleton {
            return self.judge_unit(status, progress);
        }
        if job.version > self.submitted.version {
            return Verdict::Superseded;
        }
        let is_over = match progress {
            Progress::Queued => return Verdict::Pending,
            Progress::Failed(error) if error.code != "failed" => return Verdict::Failed(error),
            Progress::Failed(error) => return Verdict::Failed(self.failure(status).unwrap_or(error)),
            Progress::Running => false,
            Progress::Over => true,
        };
        let deployment = job.deployment.as_ref().filter(|newest| newest.version == self.submitted.version);
        let replaces = self.replaces_allocations(status);
        // A deployment that replaces allocations has its own deadline, and may yet revert.
        if !(replaces && deployment.is_some_and(|deployment| deployment.status == "running"))
            && let Some(error) = self.failure(status)
        {
            return Verdict::Failed(error);
        }
        let has_own_policy =
            |group: &GroupSpec| group.update.as_ref().is_some_and(|own| *own != UpdatePolicy::default());
        let followed = deployment.filter(|_| replaces || self.spec.groups.iter().any(has_own_policy));
        match followed.map(|deployment| (deployment, deployment.status.as_str())) {
            Some((deployment, "running")) => self.judge_canaries(deployment, job),
            Some((deployment, "failed")) if !self.is_up(status) || self.submitted.changed => {
                Verdict::Failed(self.deployment_failure(deployment, status))
            }
            Some((deployment, "successful")) if self.submitted.changed => Verdict::Done(format!(
                "deployment {} of version {} is successful",
                deployment.id.short(),
                deployment.version
            )),
            _ => self.judge_allocations(status, is_over),
        }
    }

    /// A unit has come up when its start is done, as with `systemctl start`.
    fn judge_unit(&self, status: &JobStatus, progress: Progress) -> Verdict {
        let JobStatus { job, .. } = status;
        let end = job.end.as_ref();
        let has_crashed = job.state != ActiveState::Active && end.is_some_and(|end| is_failure(end.kind));
        match (progress, job.state) {
            (Progress::Queued | Progress::Running, _) => Verdict::Pending,
            (Progress::Failed(error), _) => Verdict::Failed(error),
            (Progress::Over, ActiveState::Active) => Verdict::Up("active".to_owned()),
            (Progress::Over, state) if state == ActiveState::Failed || has_crashed => {
                let cause = end.map(|end| end.message.as_str()).or(job.failure.as_deref()).unwrap_or("see `berth why`");
                let restart = job.restart_due.map(|due| format!("; it restarts {}", time::upcoming(due)));
                Verdict::Failed(self.error("failed", format!("has failed: {cause}{}", restart.unwrap_or_default())))
            }
            (Progress::Over, state) => Verdict::Done(
                end.filter(|end| !end.message.is_empty())
                    .map_or(state.to_string(), |end| format!("{state} ({})", end.message)),
            ),
        }
    }

    fn judge_allocations(&self, status: &JobStatus, start_is_over: bool) -> Verdict {
        let JobStatus { job, .. } = status;
        let is_at_rest = job.operations.is_empty();
        match job.state {
            ActiveState::Failed if is_at_rest => {
                let cause = job.failure.as_deref().or(job.end.as_ref().map(|end| end.message.as_str()));
                Verdict::Failed(self.error("failed", format!("has failed: {}", cause.unwrap_or("see `berth why`"))))
            }
            ActiveState::Inactive if is_at_rest && self.spec.kind.runs_to_completion() && !self.spec.is_parent() => {
                Verdict::Done(match (self.submitted.operation, self.submitted.changed) {
                    (Some(_), _) => "complete".to_owned(),
                    (None, false) => format!("complete already; `berth start {}` runs it again", job.name),
                    (None, true) => format!("inactive; `berth start {}` runs this version", job.name),
                })
            }
            ActiveState::Inactive if is_at_rest && self.submitted.operation.is_none() => {
                Verdict::Done(format!("inactive; `berth start {}` starts it", job.name))
            }
            ActiveState::Inactive if is_at_rest => {
                Verdict::Failed(self.error("stopped", "was stopped meanwhile".to_owned()))
            }
            ActiveState::Active if self.spec.is_parent() => Verdict::Done(match job.next_launch_at {
                Some(due) => format!("active; its next launch is {}", time::upcoming(due)),
                None if job.parameterized => format!("active; `berth dispatch {}` runs it", job.name),
                None => format!("active; `berth launch {}` runs it", job.name),
            }),
            _ if !self.is_up(status) => Verdict::Pending,
            _ => match self.wanted(status).filter(|allocation| is_live(allocation)).count() {
                0 if start_is_over => Verdict::Done(format!("{}, with nothing to run", job.state)),
                0 => Verdict::Pending,
                running if self.spec.kind.runs_to_completion() => Verdict::Up(format!(
                    "{} running; `berth wait {}` waits for the end",
                    counted(running, "allocation"),
                    job.name
                )),
                running => Verdict::Up(format!("{} running", counted(running, "allocation"))),
            },
        }
    }

    fn judge_canaries(&self, deployment: &DeploymentRow, job: &JobRow) -> Verdict {
        let mut unpromoted = deployment.groups.iter().filter(|group| group.canaries > 0 && !group.promoted);
        let promotes_itself = |name| {
            self.spec.group(name).and_then(|group| group.update.as_ref()).is_some_and(|update| update.auto_promote)
        };
        let needs_a_person = unpromoted.any(|group| !promotes_itself(&group.name));
        // The room that a group waits for may be free only after the promotion.
        let shortage = |name: &Name| job.groups.iter().find(|group| group.name == *name)?.blocked.as_ref();
        let due = |group: &DeploymentGroupRow| match group.canaries {
            0 if shortage(&group.name).is_some() => group.placed,
            0 => group.desired,
            canaries => canaries,
        };
        if needs_a_person && deployment.groups.iter().all(|group| group.healthy >= due(group)) {
            let waits =
                |group: &DeploymentGroupRow| Some(format!("; group {} waits: {}", group.name, shortage(&group.name)?));
            let (name, waits) = (&job.name, deployment.groups.iter().filter_map(waits).collect::<String>());
            return Verdict::Done(format!(
                "the canaries are healthy{waits}; go on with `berth deployment promote {name}`"
            ));
        }
        Verdict::Pending
    }

    /// Whether every group has all of its allocations of this version, ready or complete.
    fn is_up(&self, status: &JobStatus) -> bool {
        let is_batch = self.spec.kind.runs_to_completion();
        let has_arrived = |row: &AllocationRow| match row.status.as_str() {
            "running" if is_batch => {
                !row.tasks.iter().any(|task| task.status == TaskStatus::Pending && task.end.is_some())
            }
            "running" => row.ready,
            other => is_batch && other == "complete",
        };
        let is_stationed = self.spec.kind.runs_on_every_node();
        let older = status.allocations.iter().filter(|row| row.version < self.submitted.version);
        let is_being_replaced = is_stationed && older.clone().any(|row| is_live(row) && row.desired != "run");
        // What has completed still counts, and a system job stays as it is on a node that takes no new work.
        let kept = older.filter(|row| row.desired == "run" && (is_stationed || !is_live(row)));
        !is_being_replaced
            && status.job.groups.iter().all(|group| {
                let rows = self.wanted(status).chain(kept.clone());
                let arrived = rows.filter(|row| row.group == group.name && has_arrived(row)).count();
                group.queued == 0 && group.pending == 0 && arrived >= group.desired as usize
            })
    }

    fn wanted<'a>(&self, status: &'a JobStatus) -> impl Iterator<Item = &'a AllocationRow> {
        let is_wanted = |row: &AllocationRow| row.desired == "run" || !is_live(row);
        status.allocations.iter().filter(move |row| row.version == self.submitted.version && is_wanted(row))
    }

    fn replaces_allocations(&self, status: &JobStatus) -> bool {
        let was_live = |row: &AllocationRow| row.ended_at.is_none_or(|ended| ended >= status.job.submitted_at);
        status.allocations.iter().any(|row| row.version < self.submitted.version && was_live(row))
    }

    /// An allocation of this version that has failed and has no successor, or one that will never stop trying.
    fn failure(&self, status: &JobStatus) -> Option<Error> {
        let mut newest = HashMap::new();
        for row in &status.allocations {
            let place = (&row.group, row.index, self.spec.kind.runs_on_every_node().then_some(&row.node));
            let kept = newest.entry(place).or_insert(row);
            if (row.created_at, is_live(row)) > (kept.created_at, is_live(kept)) {
                *kept = row;
            }
        }
        let mut newest: Vec<_> = newest.into_values().filter(|row| row.version == self.submitted.version).collect();
        newest.sort_by_key(|row| (row.ended_at, row.id));
        newest.into_iter().find_map(|row| {
            let group = status.job.groups.iter().find(|group| group.name == row.group)?;
            self.failed_allocation(row, group, &status.job).or_else(|| self.endless_restarts(row))
        })
    }

    fn failed_allocation(&self, row: &AllocationRow, group: &GroupRow, job: &JobRow) -> Option<Error> {
        let is_in_use = row.index < group.desired.max(1);
        // Its successor may be waiting for room.
        let is_current = group.next_attempt_at.is_some() || group.queued == 0;
        if row.status != "failed" || !is_in_use || !is_current {
            return None;
        }
        let next = match group.next_attempt_at.or(job.restart_due) {
            Some(due) => format!("the next attempt is {}", time::upcoming(due)),
            None => "no other attempt is due".to_owned(),
        };
        let error =
            self.error("failed", format!("did not come up: {}; {next}", plain(&describe::allocation_state(row))));
        Some(
            error
                .with("allocation", row.id.to_string())
                .with("next_attempt_at", group.next_attempt_at.map(|due| due.0)),
        )
    }

    /// In the restart mode `delay`, an allocation never fails.
    fn endless_restarts(&self, row: &AllocationRow) -> Option<Error> {
        let specs = &self.spec.group(&row.group)?.tasks;
        row.tasks.iter().filter(|task| is_live(row) && task.status == TaskStatus::Pending).find_map(|task| {
            let policy = specs.iter().find(|spec| spec.name == task.name)?.restart.as_ref()?;
            let end =
                task.end.as_ref().filter(|_| policy.mode == RestartMode::Delay && task.restarts > policy.attempts)?;
            let what = format!("task {} of {}", task.name, describe::allocation(row));
            Some(
                self.error(
                    "failed",
                    format!("did not come up: {what} {}, and is restarted again and again", end.message),
                ),
            )
        })
    }

    pub(super) fn deployment_failure(&self, deployment: &DeploymentRow, status: &JobStatus) -> Error {
        let DeploymentRow { id, version, description, .. } = deployment;
        let failed = status.allocations.iter().filter(|row| row.version == *version && row.status == "failed");
        let last = failed.max_by_key(|row| row.ended_at);
        let cause = last.map(|row| format!("; {}", plain(&describe::allocation_state(row)))).unwrap_or_default();
        let detail =
            format!("did not reach version {version}: deployment {} has failed: {description}{cause}", id.short());
        let error = self.error("deployment_failed", detail).with("deployment", id.to_string());
        if self.submitted.changed {
            return error;
        }
        error.showing(format!(
            "That was an earlier run. To try this version again, `berth revert {} VERSION` first.",
            status.job.name
        ))
    }

    pub(super) fn error(&self, code: &str, predicate: String) -> Error {
        let Submitted { job, incarnation, version, .. } = &self.submitted;
        let error = Error::failed(code, format!("{job} {predicate}"));
        error.with("job", job.as_str()).with("incarnation", incarnation.to_string()).with("version", *version)
    }
}

fn is_failure(kind: EndKind) -> bool {
    !matches!(kind, EndKind::Clean | EndKind::Skipped)
}
