//! What is failing or stuck.

use std::collections::HashSet;

use berth_domain::{
    Cell, Name,
    job::{ActiveState, Job},
    lease::{Failure, FailureKind, LeaseState, PoolStatus},
    node::Node,
};

use crate::rows::ProblemRow;

/// The worst first.
const CONDITIONS: [&str; 6] = ["deadlock", "failed", "degraded", "down", "stalled", "blocked"];

/// The worst first. Of those in one condition, jobs come by name and a pool's newest failure first.
pub fn problems(cell: &Cell) -> Vec<ProblemRow> {
    let mut problems: Vec<_> = cell.jobs().iter().flat_map(of_job).collect();
    problems.extend(cell.nodes().iter().filter_map(of_node));
    let pools = cell.pools().pool_names().filter_map(|name| cell.pools().pool_status(name));
    // A failure that concerns several pools is kept by each.
    let mut seen = HashSet::new();
    problems.extend(
        pools.flat_map(|pool| of_pool(cell, pool)).filter(|it| seen.insert((it.name.clone(), it.reason.clone()))),
    );
    problems.sort_by_key(|problem| CONDITIONS.iter().position(|condition| *condition == problem.condition));
    problems
}

fn of_job(job: &Job) -> impl Iterator<Item = ProblemRow> {
    // A unit is one process, so a bare failure would read as if it were still down for that reason.
    let is_past = job.spec().supervision.singleton && job.state != ActiveState::Failed;
    let since = if is_past { format!("; it is {} now", job.state) } else { String::new() };
    let reason = job.failure.as_ref().map(|failure| format!("{failure}{since}"));
    let failed = reason.map(|reason| dismissible(problem("job", &job.name, "failed", reason)));
    let blocked =
        job.summary().into_iter().filter_map(|group| Some(format!("group {}: {}", group.name, group.blocked?)));
    let blocked = blocked.reduce(|all, next| format!("{all}\n{next}"));
    failed.into_iter().chain(blocked.map(|reason| problem("job", &job.name, "blocked", reason)))
}

fn of_node(node: &Node) -> Option<ProblemRow> {
    let (name, since) = (&node.name, node.down_since?);
    let reason =
        format!("it has been silent since {since}; start its agent, or forget it with `berth node remove {name}`");
    Some(problem("node", name, "down", reason))
}

fn of_pool(cell: &Cell, pool: PoolStatus) -> impl Iterator<Item = ProblemRow> {
    let degraded = pool.degraded.map(|cause| problem("pool", &pool.name, "degraded", cause));
    let failures = pool.failures.into_iter().rev().map(move |it| of_failure(cell, &pool.name, pool.stalled, it));
    degraded.into_iter().chain(failures.map(dismissible))
}

fn of_failure(cell: &Cell, pool: &Name, stalled: u32, failure: Failure) -> ProblemRow {
    let Failure { kind, message, holder, resource, lease, .. } = failure;
    // A pool keeps only its latest stall, for as long as anybody is stalled.
    if kind == FailureKind::Stall && lease.and_then(|id| cell.pools().lease_state(id)) != Some(LeaseState::Queued) {
        let reason = format!("requests that have waited for longer than its stall_after: {stalled}");
        return problem("pool", pool, "stalled", reason);
    }
    let (of, name) = match (&holder, &resource) {
        (Some(holder), _) => ("holder", holder),
        (None, Some(resource)) => ("resource", resource),
        (None, None) => ("pool", pool),
    };
    let condition = match kind {
        FailureKind::Deadlock => "deadlock",
        FailureKind::Stall => "stalled",
        FailureKind::Lease | FailureKind::Hook => "failed",
    };
    problem(of, name, condition, message.trim_start_matches("deadlock: ").to_owned())
}

fn problem(kind: &str, name: &str, condition: &str, reason: String) -> ProblemRow {
    ProblemRow {
        kind: kind.to_owned(),
        name: name.to_owned(),
        condition: condition.to_owned(),
        reason,
        dismissible: false,
    }
}

fn dismissible(problem: ProblemRow) -> ProblemRow {
    ProblemRow { dismissible: true, ..problem }
}
