//! The status of one job.

use std::cmp::Reverse;

use berth_domain::{Timestamp, job::ActiveState};
use berth_projections::rows::{AllocationRow, JobRow, JobStatus, TaskRow};

use super::overview;
use crate::{
    job::{describe, lookup::is_live},
    output::{self, Table, Tone, time},
};

const MOST_ROWS: usize = 25;
/// The allocations whose tasks are shown, and the events of each task.
const MOST_DETAILED: usize = 3;
const MOST_EVENTS: usize = 5;

pub(super) fn print(status: &JobStatus, children: &[JobRow], now: Timestamp, all: bool) {
    let JobStatus { job, allocations } = status;
    print_fields(job, now);
    print_operations(job);
    print_groups(job, now);
    if let Some(deployment) = &job.deployment {
        output::heading("Latest deployment");
        describe::print_deployment(deployment, now);
    }
    let most = |usual| if all { usize::MAX } else { usual };
    print_children(children, most(MOST_ROWS), now);
    let mut allocations: Vec<_> = allocations.iter().collect();
    allocations.sort_by_key(|row| (!is_live(row), Reverse(row.created_at), &row.group, row.index));
    print_allocations(&allocations, most(MOST_ROWS), now);
    // The latest failure is what a reader looks for, even under many that run.
    if let Some(failed) = allocations.iter().position(|row| row.status == "failed").filter(|at| *at >= MOST_DETAILED) {
        allocations.swap(MOST_DETAILED - 1, failed);
    }
    for allocation in allocations.iter().take(most(MOST_DETAILED)) {
        allocation.tasks.iter().for_each(|task| print_task(allocation, task, most(MOST_EVENTS)));
    }
}

fn print_fields(job: &JobRow, now: Timestamp) {
    let when = |moment: Timestamp| format!("{} ({})", time::local(moment), time::relative(moment, now));
    let end = job.end.as_ref().filter(|_| job.state != ActiveState::Active && job.failure.is_none());
    let dependencies: Vec<_> =
        job.dependencies.iter().map(|needed| format!("{} {}", needed.kind, needed.job)).collect();
    Table::fields(&[
        ("Name", Tone::Strong.paint(&job.name)),
        ("Description", job.description.clone()),
        ("State", Tone::state(job.state)),
        ("Failure", job.failure.as_ref().map(|failure| Tone::Bad.paint(time::localized(failure))).unwrap_or_default()),
        ("Last end", end.map(|end| end.message.clone()).unwrap_or_default()),
        ("Next restart", job.restart_due.map(when).unwrap_or_default()),
        ("Next launch", job.next_launch_at.map(when).unwrap_or_default()),
        ("Type", overview::kind(job)),
        ("Parent", job.parent.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("Priority", job.priority.to_string()),
        ("Version", job.version.to_string()),
        ("Incarnation", job.incarnation.short()),
        ("Submitted", when(job.submitted_at)),
        ("Dependencies", dependencies.join(", ")),
    ]);
}

fn print_operations(job: &JobRow) {
    if job.operations.is_empty() {
        return;
    }
    output::heading("Operations");
    let mut table = Table::new(&["ID", "KIND", "STATE", "MODE", "ASKED BY"]);
    for queued in &job.operations {
        let (kind, asker) = (queued.kind.clone(), queued.requested_by.clone());
        table.row(&[queued.id.short(), kind, Tone::state(&queued.state), queued.mode.to_string(), asker]);
    }
    table.print();
}

fn print_groups(job: &JobRow, now: Timestamp) {
    if job.groups.is_empty() || job.periodic || job.parameterized {
        return;
    }
    output::heading("Summary");
    let mut table = Table::new(&["GROUP", "DESIRED", "QUEUED", "PENDING", "RUNNING", "COMPLETE", "FAILED", "LOST"]);
    for group in &job.groups {
        let counts =
            [group.desired, group.queued, group.pending, group.running, group.complete, group.failed, group.lost];
        table.row(&[[group.name.to_string()].as_slice(), &counts.map(|count| count.to_string())].concat());
    }
    table.print();
    for group in &job.groups {
        if let Some(blocked) = &group.blocked {
            say!("{} {blocked}", Tone::Warning.paint(format!("{} is not placed:", group.name)));
        } else if group.awaits_lease {
            let label = Tone::Warning.paint(format!("{} waits for a lease:", group.name));
            say!("{label} see `berth why {}`", job.name);
        }
        if let Some(due) = group.next_attempt_at {
            let label = Tone::Warning.paint(format!("Next attempt for {}:", group.name));
            say!("{label} {} ({})", time::local(due), time::relative(due, now));
        }
    }
}

fn print_allocations(allocations: &[&AllocationRow], most: usize, now: Timestamp) {
    if allocations.is_empty() {
        return;
    }
    output::heading("Allocations");
    let mut table = Table::new(&["ID", "NODE", "GROUP", "VERSION", "DESIRED", "STATUS", "PORTS", "CREATED"]);
    for row in allocations.iter().take(most) {
        let ports: Vec<_> = row.ports.iter().map(|port| format!("{}={}", port.label, port.port)).collect();
        let remarks = [
            (row.canary, " (canary)"),
            (row.status == "running" && row.desired == "run" && !row.ready, " (not ready)"),
            (is_live(row) && row.healthy == Some(false), " (unhealthy)"),
        ];
        let remarks: String = remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| *remark).collect();
        table.row(&[
            row.id.short(),
            row.node.to_string(),
            format!("{}[{}]", row.group, row.index),
            row.version.to_string(),
            row.desired.clone(),
            Tone::state(&row.status) + &remarks,
            ports.join(","),
            time::relative(row.created_at, now),
        ]);
    }
    table.print();
    print_left_out(allocations.len(), most);
}

fn print_children(children: &[JobRow], most: usize, now: Timestamp) {
    if children.is_empty() {
        return;
    }
    output::heading("Children");
    let mut table = Table::new(&["NAME", "STATE", "LAUNCHED", "END"]);
    for child in children.iter().rev().take(most) {
        let end = child.end.as_ref().map(|end| end.message.clone()).unwrap_or_default();
        table.row(&[child.name.to_string(), Tone::state(child.state), time::relative(child.submitted_at, now), end]);
    }
    table.print();
    print_left_out(children.len(), most);
}

fn print_left_out(count: usize, most: usize) {
    if count > most {
        say!("{}", Tone::Faint.paint(format!("… and {} more; --all lists them", count - most)));
    }
}

fn print_task(allocation: &AllocationRow, task: &TaskRow, most_events: usize) {
    let mut facts = vec![task.status.to_string()];
    facts.extend(task.pid.map(|pid| format!("pid {pid}")));
    facts.extend((task.restarts > 0).then(|| output::counted(task.restarts as usize, "restart")));
    output::heading(&format!("Task {} in {}: {}", task.name, allocation.id.short(), facts.join(", ")));
    if task.events.is_empty() {
        return;
    }
    let mut table = Table::new(&["TIME", "EVENT", "MESSAGE"]);
    for event in &task.events[task.events.len().saturating_sub(most_events)..] {
        table.row(&[time::local(event.time), event.kind.to_string(), event.message.clone()]);
    }
    table.print();
}
