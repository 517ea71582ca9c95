//! The rows of a job and its parts. Each reads only what the events that name it can change.

use berth_domain::{
    Cell, Name, Record, Subject,
    job::{Allocation, Deployment, GroupSummary, Job, Progress},
    operation::{Finished, JobQueue, Operation, shown_state},
    protocol::{TaskEvent, TaskStatus},
};

use crate::rows::{
    AllocationRow, DeploymentGroupRow, DeploymentRow, FinishedRow, GroupRow, IncarnationRow, JobRow, OperationRow,
    PortRow, TaskEventRow, TaskRow,
};

pub(super) fn job(cell: &Cell, job: &Job) -> JobRow {
    let (current, spec, queue) = (job.current(), job.spec(), cell.queue().job(job.incarnation));
    JobRow {
        name: job.name.clone(),
        incarnation: job.incarnation,
        version: current.number,
        kind: spec.kind,
        state: shown_state(cell, job),
        priority: spec.priority,
        description: spec.description.clone(),
        // A child may outlive its parent, whose name begins its own.
        parent: job.parent.and(job.name.rsplit_once('/')).map(|(parent, _)| parent.into()),
        periodic: spec.periodic.is_some(),
        parameterized: spec.parameterized.is_some(),
        submitted_at: current.submitted_at,
        next_launch_at: job.next_launch,
        restart_due: queue.and_then(JobQueue::restart_due),
        end: job.end.as_ref().map(Into::into),
        failure: job.failure.clone(),
        groups: job.summary().into_iter().map(group).collect(),
        dependencies: spec.supervision.dependencies.clone(),
        operations: queue.into_iter().flat_map(JobQueue::operations).map(operation).collect(),
        finished: queue.into_iter().flat_map(JobQueue::finished).map(finished).collect(),
        deployment: job.deployments().last().map(|newest| deployment(job, newest)),
    }
}

/// Its allocations and deployments.
pub(crate) fn parts(job: &Job) -> impl Iterator<Item = Subject> {
    let allocations = job.allocations().map(|allocation| Subject::Allocation(job.incarnation, allocation.id()));
    allocations.chain(job.deployments().iter().map(|deployment| Subject::Deployment(job.incarnation, deployment.id)))
}

/// The job as it is just before the record purges it.
pub(crate) fn ended_life(job: &Job, record: &Record) -> IncarnationRow {
    IncarnationRow {
        name: job.name.clone(),
        incarnation: job.incarnation,
        version: job.current().number,
        state: job.state,
        failure: job.failure.clone(),
        purged_at: record.time,
        purged_by: record.actor.clone(),
        position: record.position,
    }
}

fn group(
    GroupSummary { name, desired, queued, counts, blocked, awaits_lease, next_attempt_at }: GroupSummary,
) -> GroupRow {
    GroupRow {
        name,
        desired,
        queued,
        pending: counts.pending,
        running: counts.running,
        complete: counts.complete,
        failed: counts.failed,
        lost: counts.lost,
        blocked,
        awaits_lease,
        next_attempt_at,
    }
}

fn operation(operation: &Operation) -> OperationRow {
    OperationRow {
        id: operation.id,
        kind: operation.kind.to_string(),
        state: operation.state.to_string(),
        mode: operation.mode,
        requested_by: match &operation.pulled_by {
            Some(puller) => format!("{} through {puller}", operation.origin),
            None => operation.origin.to_string(),
        },
        merged: operation.merged.clone(),
    }
}

fn finished(finished: &Finished) -> FinishedRow {
    let (kind, result) = (finished.kind.to_string(), finished.result.to_string());
    FinishedRow { id: finished.id, kind, result, reason: finished.reason() }
}

pub(super) fn deployment(job: &Job, deployment: &Deployment) -> DeploymentRow {
    let group = |progress: &Progress| DeploymentGroupRow {
        name: progress.name.clone(),
        desired: deployment.desired(progress),
        placed: progress.placed,
        healthy: progress.healthy,
        unhealthy: progress.unhealthy,
        canaries: progress.canaries,
        promoted: progress.promoted,
        auto_revert: progress.auto_revert,
        deadline: progress.deadline,
    };
    DeploymentRow {
        id: deployment.id,
        job: job.name.clone(),
        incarnation: job.incarnation,
        version: deployment.version,
        status: deployment.status.to_string(),
        description: deployment.description(),
        created_at: deployment.created_at,
        groups: deployment.groups.iter().map(group).collect(),
    }
}

pub(super) fn allocation(job: &Job, allocation: &Allocation) -> AllocationRow {
    let (placement, group) = (&allocation.placement, job.group_of(allocation));
    let ports = group.network.ports.iter().zip(&placement.ports);
    AllocationRow {
        id: placement.id,
        incarnation: job.incarnation,
        job: job.name.clone(),
        group: placement.group.clone(),
        index: placement.index,
        version: placement.version,
        node: placement.node.clone(),
        status: allocation.status().to_string(),
        desired: if allocation.stop.is_some() { "stop" } else { "run" }.to_owned(),
        ready: allocation.is_ready(),
        canary: placement.canary,
        healthy: allocation.healthy,
        lease: placement.lease,
        created_at: placement.at,
        ended_at: allocation.outcome.as_ref().map(|outcome| outcome.at),
        end: allocation.outcome.as_ref().map(|outcome| (&outcome.end).into()),
        ports: ports.map(|(asked, port)| PortRow { label: asked.label.clone(), port: *port }).collect(),
        tasks: group.tasks.iter().map(|spec| task(allocation, &spec.name)).collect(),
    }
}

fn task(allocation: &Allocation, name: &Name) -> TaskRow {
    let state = allocation.report.tasks.iter().find(|state| state.name == *name);
    let events = allocation.report.events.iter().filter(|event| event.task == *name);
    let event =
        |event: &TaskEvent| TaskEventRow { time: event.time, kind: event.kind.clone(), message: event.message.clone() };
    // The last report of a lost allocation still says that it runs.
    let (status, pid) = match allocation.is_live() {
        true => state.map(|state| (state.status, state.pid)).unwrap_or_default(),
        false => (TaskStatus::Dead, None),
    };
    TaskRow {
        name: name.clone(),
        status,
        pid,
        restarts: state.map_or(0, |state| state.restarts),
        end: state.and_then(|state| state.end.as_ref()).map(Into::into),
        events: events.map(event).collect(),
    }
}
