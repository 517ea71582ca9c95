//! Clearing a node: at once if it is lost, and at each job's pace if it drains.

use super::{JobTopic, revisit};
use crate::{
    AllocationId, IncarnationId, Name, Span, Timestamp,
    cell::{Step, Topic},
    job::{Allocation, Job, JobCommand, StopReason, step::run},
    node::{self, NodeCommand},
    operation,
    protocol::{End, EndKind},
    spec::JobKind,
};

const DOWN_NODE_KEPT: Span = Span::hours(24);

pub(super) fn look_after(step: &mut Step, name: &Name) {
    let (topic, node) = (JobTopic::Node(name.clone()), step.cell.nodes.get(name));
    let (is_up, down_since, drain) =
        node.map_or((false, None, None), |node| (node.is_up(), node.down_since, node.drain));
    let is_collected = step.cell.scratch.scheduler.collecting.remove(&topic).is_some();
    if !is_up {
        lose(step, name);
    } else if let Some(drain) = drain {
        empty(step, name, drain.deadline);
    }
    let (removal, is_empty) =
        (down_since.map(|since| since + DOWN_NODE_KEPT), step.cell.jobs.usage(name).allocations.is_empty());
    let command = match drain {
        _ if step.room() == 0 => return revisit(step, topic),
        Some(_) if is_empty => Some(NodeCommand::FinishDrain),
        _ => removal.filter(|removal| is_collected || *removal <= step.now).map(|_| NodeCommand::Remove),
    };
    if let Some(command) = command {
        node::run(step, name, command).expect("the node's state allows it");
    }
    let next = removal.or(drain.map(|drain| drain.deadline)).filter(|time| *time > step.now);
    step.revisit_at(Topic::Job(topic), next);
}

fn lose(step: &mut Step, node: &Name) {
    while step.room() > 0
        && let Some((job, allocation)) = step.cell.jobs.usage(node).allocations.first().copied()
    {
        let end = End::new(EndKind::Vanished, format!("its node {node} was lost"));
        run(step, job, JobCommand::End { allocation, end, now: step.now });
    }
}

fn empty(step: &mut Step, node: &Name, deadline: Timestamp) {
    let jobs = &step.cell.jobs;
    let has_only_system = jobs.on_node(node).all(|(job, _)| job.spec().kind == JobKind::System);
    let wanted = jobs.on_node(node).filter(|(_, allocation)| allocation.is_wanted());
    let wanted: Vec<(IncarnationId, AllocationId)> =
        wanted.map(|(job, allocation)| (job.incarnation, allocation.id())).collect();
    for (id, allocation) in wanted {
        let job = &step.cell.jobs[id];
        let may_go = match job.spec().kind {
            _ if step.room() == 0 => return,
            _ if deadline <= step.now => true,
            JobKind::Service => can_spare(job, &job.allocations[&allocation]),
            JobKind::System => has_only_system,
            JobKind::Batch | JobKind::Sysbatch => false,
        };
        // A singleton goes through the queue, so that what is bound to it goes along.
        if may_go && job.is_singleton() && operation::relocate(step, id).is_ok() {
            continue;
        }
        if !may_go || (step.cell.jobs[id].is_singleton() && step.now < deadline) {
            step.cell.scratch.scheduler.drains.entry(id).or_default().insert(node.clone());
        } else {
            run(step, id, JobCommand::Evict { allocation, reason: StopReason::Drained });
        }
    }
}

fn can_spare(job: &Job, allocation: &Allocation) -> bool {
    let group =
        job.spec().group(&allocation.placement.group).filter(|_| allocation.is_ready() && !allocation.placement.canary);
    let Some((group, policy)) = group.and_then(|group| Some((group, group.migrate.as_ref()?))) else { return true };
    let tally = job.tally(&group.name);
    let itself = u32::from(allocation.open_trial().is_some());
    let missing = group.count.saturating_sub(tally.settled + tally.given_up.len() as u32 + itself);
    job.is_singleton() || missing < policy.max_parallel
}
