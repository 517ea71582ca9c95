//! Phrases about allocations and deployments.

use berth_domain::Timestamp;
use berth_projections::rows::{AllocationRow, DeploymentGroupRow, DeploymentRow};

use crate::output::{Table, Tone, time};

/// `allocation 1a2b3c4d (web[0])`.
pub(crate) fn allocation(allocation: &AllocationRow) -> String {
    let role = if allocation.canary { "canary" } else { "allocation" };
    format!("{role} {} ({}[{}])", allocation.id.short(), allocation.group, allocation.index)
}

/// With the node and, once it has ended, the cause.
pub(crate) fn allocation_state(row: &AllocationRow) -> String {
    let cause = row.end.as_ref().filter(|end| row.status != "complete" && !end.message.is_empty());
    let cause = cause.map(|end| format!(": {}", end.message)).unwrap_or_default();
    let stopping = if row.desired == "stop" && super::lookup::is_live(row) { "stopping" } else { &row.status };
    let verb = if row.status == "failed" { "has" } else { "is" };
    // One that failed for want of its lease never had a node.
    let place = if row.node.is_empty() { String::new() } else { format!(" on {}", row.node) };
    format!("{}{place} {verb} {}{cause}", allocation(row), Tone::state(stopping))
}

pub(crate) fn deployment_counts(group: &DeploymentGroupRow) -> String {
    let DeploymentGroupRow { name, desired, placed, healthy, unhealthy, .. } = group;
    let canaries = if group.canaries > 0 { format!(", canaries {}", canaries(group)) } else { String::new() };
    format!("{name}: {desired} desired, {placed} placed, {healthy} healthy, {unhealthy} unhealthy{canaries}")
}

pub(crate) fn print_deployment(deployment: &DeploymentRow, now: Timestamp) {
    Table::fields(&[
        ("Id", deployment.id.short()),
        ("Version", deployment.version.to_string()),
        ("Status", Tone::state(&deployment.status)),
        ("Description", deployment.description.clone()),
    ]);
    let mut table =
        Table::new(&["GROUP", "DESIRED", "PLACED", "HEALTHY", "UNHEALTHY", "CANARIES", "REVERTS", "DEADLINE"]);
    for group in &deployment.groups {
        let deadline = group.deadline.filter(|_| deployment.status == "running");
        let mut cells = vec![group.name.to_string()];
        cells.extend([group.desired, group.placed, group.healthy, group.unhealthy].map(|count| count.to_string()));
        cells.extend([canaries(group), yes_or_no(group.auto_revert)]);
        cells.push(deadline.map(|deadline| time::relative(deadline, now)).unwrap_or_default());
        table.row(&cells);
    }
    say!();
    table.print();
}

pub(crate) fn yes_or_no(truth: bool) -> String {
    if truth { "yes" } else { "no" }.to_owned()
}

fn canaries(group: &DeploymentGroupRow) -> String {
    match group.canaries {
        0 => String::new(),
        count if group.promoted => format!("{count} promoted"),
        count => count.to_string(),
    }
}
