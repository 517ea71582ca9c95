//! The status of the whole cell.

use berth_domain::Timestamp;
use berth_projections::rows::{JobRow, ProblemRow, Status};

use crate::output::{self, Table, Tone, time};

/// Beyond these, problems are only counted, so that the list of jobs stays within reach.
const MOST_PROBLEMS: usize = 50;

pub(super) fn print(status: &Status, problems: &[ProblemRow], now: Timestamp) {
    if !problems.is_empty() {
        print_problems(problems);
        output::heading("Jobs");
    }
    if status.jobs.is_empty() {
        return say!("No jobs. Start one with `berth run FILE`.");
    }
    let mut table = Table::new(&["NAME", "TYPE", "STATE", "VERSION", "RUNNING", "OPERATIONS", "SUBMITTED"]);
    for job in status.jobs.iter().map(|status| &status.job) {
        let operations: Vec<_> =
            job.operations.iter().map(|queued| format!("{}/{}", queued.kind, queued.state)).collect();
        table.row(&[
            job.name.to_string(),
            kind(job),
            Tone::state(job.state),
            job.version.to_string(),
            running(job),
            operations.join(","),
            time::relative(job.submitted_at, now),
        ]);
    }
    table.print();
}

fn print_problems(problems: &[ProblemRow]) {
    say!("{}", Tone::Strong.paint("Failing or stuck"));
    for ProblemRow { kind, name, condition, reason, .. } in problems.iter().take(MOST_PROBLEMS) {
        let tone = if matches!(condition.as_str(), "blocked" | "stalled") { Tone::Warning } else { Tone::Bad };
        let reason = time::localized(reason.trim_end()).replace('\n', "\n    ");
        say!("{} {kind} {}: {reason}", tone.paint(format!("{condition:8}")), Tone::Strong.paint(name));
    }
    if problems.len() > MOST_PROBLEMS {
        say!("… and {} more", problems.len() - MOST_PROBLEMS);
    }
    let can_dismiss = problems.iter().any(|problem| problem.dismissible);
    let dismiss = if can_dismiss { "; `berth dismiss NAME` takes a failure off this list" } else { "" };
    say!("{}", Tone::Faint.paint(format!("`berth why NAME` explains{dismiss}.")));
}

pub(super) fn kind(job: &JobRow) -> String {
    let suffix = match (job.periodic, job.parameterized) {
        // With both, only its children keep the schedule.
        (_, true) => "/parameterized",
        (true, _) => "/periodic",
        _ => "",
    };
    format!("{}{suffix}", job.kind)
}

fn running(job: &JobRow) -> String {
    if job.groups.is_empty() || job.periodic || job.parameterized {
        return String::new();
    }
    let (running, desired) =
        job.groups.iter().fold((0, 0), |sum, group| (sum.0 + group.running, sum.1 + group.desired));
    format!("{running}/{desired}")
}
