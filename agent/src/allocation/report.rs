//! What the server is told of an allocation.

use berth_domain::protocol::{AllocationReport, Phase, ServiceState, TaskState, TaskStatus};

use super::{State, progress::TaskProgress, service};
use crate::node::Node;

/// A report with no number and no events.
pub(super) fn facts(node: &Node, state: &State) -> AllocationReport {
    let (progress, group) = (&state.progress, state.group());
    let offers = if progress.closing.is_none() { service::offers(node, state) } else { Vec::new() };
    let up = progress.is_up(group);
    let has_ended = progress.phase == Phase::Ended;
    let end =
        progress.closing.as_ref().filter(|closing| has_ended || !closing.asked).map(|closing| closing.end.clone());
    let services: Vec<ServiceState> = offers.iter().map(|offer| offer.state(state)).collect();
    AllocationReport {
        allocation: state.assignment.id,
        phase: progress.phase,
        end: end.or_else(|| has_ended.then(Default::default)),
        up,
        ready: up && offers.iter().zip(&services).all(|(offer, service)| service.healthy || !offer.is_needed(state)),
        reloads: progress.reloads,
        reload_failure: progress.reload_failure.clone(),
        tasks: group
            .tasks
            .iter()
            .map(|task| TaskState { name: task.name.clone(), ..task_state(&progress.tasks[&task.name]) })
            .collect(),
        services,
        ..AllocationReport::default()
    }
}

fn task_state(task: &TaskProgress) -> TaskState {
    let status = match &task.run {
        _ if task.dead => TaskStatus::Dead,
        run if run.up || run.pid.is_some() => TaskStatus::Running,
        _ => TaskStatus::Pending,
    };
    let pid = task.run.pid.map(i32::unsigned_abs);
    TaskState { status, pid, restarts: task.restarts, end: task.end.clone(), ..TaskState::default() }
}
