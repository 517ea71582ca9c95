//! Making the allocations match what the jobs ask for.
//!
//! Every event of a job has the job looked at again, until nothing more follows.

mod cover;
mod drain;
mod fill;
mod launch;
mod leases;
mod reconcile;
mod replace;
mod waiters;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use launch::{dispatch, launch_by_hand, overlapping_child};
pub(super) use leases::release;

use super::{JobEvent, placement::Floor};
use crate::{
    Event, IncarnationId, Name, Timestamp,
    cell::{Step, Topic},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum JobTopic {
    Job(IncarnationId),
    /// Its loss, its drain and its removal.
    Node(Name),
    /// The room that has been freed.
    Room,
}

/// Writer-only memory that [`resume`] can rebuild from state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scheduler {
    pub(super) floor: Floor,
    waiters: waiters::Waiters,
    covers: BTreeMap<IncarnationId, cover::Cover>,
    /// For each job, the draining nodes that wait for it.
    drains: BTreeMap<IncarnationId, BTreeSet<Name>>,
    /// Jobs whose request for a lease was refused, or is out of reach.
    unleased: BTreeSet<IncarnationId>,
    /// For each pool, the jobs that are not in its line, and yet wait for it to free something.
    onlookers: BTreeMap<Name, BTreeSet<IncarnationId>>,
    /// Jobs that wait for the next request to be served, whichever it is.
    unsettled: BTreeSet<IncarnationId>,
    /// What `berth gc` has yet to go through, and when it was asked.
    collecting: BTreeMap<JobTopic, Timestamp>,
}

pub(crate) fn resume(step: &mut Step) {
    let nodes: Vec<_> = step.cell.nodes.iter().map(|node| node.name.clone()).collect();
    for node in nodes {
        Floor::refresh(step.cell, &node);
        revisit(step, JobTopic::Node(node));
    }
    let jobs = &step.cell.jobs;
    let orphaned: BTreeSet<_> = jobs.used_nodes().filter(|node| step.cell.nodes.get(node).is_none()).cloned().collect();
    let mut all: Vec<_> = jobs.all().map(|job| (waiters::rank(job), job.incarnation)).collect();
    all.sort_unstable();
    orphaned.into_iter().for_each(|node| revisit(step, JobTopic::Node(node)));
    for (_, job) in all {
        cover::everywhere(step, job);
        revisit(step, JobTopic::Job(job));
    }
}

pub(crate) fn settle(step: &mut Step, topic: JobTopic) {
    // Freed room goes by priority, not to whichever job is looked at first.
    waiters::hand_out(step);
    match topic {
        _ if step.room() == 0 => revisit(step, topic),
        JobTopic::Job(job) => reconcile::reconcile(step, job),
        JobTopic::Node(node) => drain::look_after(step, &node),
        JobTopic::Room => {}
    }
}

/// Follows each event of a job at once, since the very next placement must see the room that it takes or frees.
pub(super) fn notice(step: &mut Step, job: IncarnationId, event: &JobEvent) {
    if let Some(node) = event.node() {
        Floor::refresh(step.cell, node);
    }
    match event {
        JobEvent::Revised { .. } | JobEvent::StateChanged { .. } => cover::everywhere(step, job),
        JobEvent::Retired { allocation } | JobEvent::Ended { allocation, .. } => {
            let ended = &step.cell.jobs[job].allocations[allocation];
            let (node, was_replaced) = (ended.node().clone(), ended.stop.is_some());
            cover::at(step, job, &node);
            if event.node().is_some() {
                waiters::free(step, &node, was_replaced.then_some(job));
                if step.cell.nodes.get(&node).is_some_and(|node| node.drain.is_some()) {
                    revisit(step, JobTopic::Node(node));
                }
            }
        }
        _ => {}
    }
    revisit(step, JobTopic::Job(job));
}

pub(crate) fn node_changed(step: &mut Step, node: &Name) {
    Floor::refresh(step.cell, node);
    revisit(step, JobTopic::Node(node.clone()));
    waiters::node_changed(step, node);
    for job in step.cell.jobs.stationed.clone() {
        cover::at(step, job, node);
        revisit(step, JobTopic::Job(job));
    }
    leases::ask_again(step);
    if !step.cell.nodes.get(node).is_some_and(|node| node.takes_work()) {
        leases::review_all(step);
    }
}

pub(crate) fn react(step: &mut Step, event: &Event) {
    if let Event::Pool(event) = event {
        leases::react(step, event);
    }
}

pub(super) fn collect_garbage(step: &mut Step) {
    let has_garbage =
        |job: &&super::Job| !job.index.expiries.is_empty() || job.deployments.len() > 1 || job.expiry().is_some();
    let jobs = step.cell.jobs.iter().filter(has_garbage).map(|job| JobTopic::Job(job.incarnation));
    let nodes = step.cell.nodes.iter().filter(|node| !node.is_up()).map(|node| JobTopic::Node(node.name.clone()));
    for topic in jobs.chain(nodes).collect::<Vec<_>>() {
        step.cell.scratch.scheduler.collecting.insert(topic.clone(), step.now);
        revisit(step, topic);
    }
}

fn revisit(step: &mut Step, topic: JobTopic) {
    step.revisit(Topic::Job(topic));
}
