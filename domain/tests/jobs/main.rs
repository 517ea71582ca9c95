//! Jobs, nodes and the scheduler. A test named after a number is a failure that Nomad's users reported under it.

mod aggregate;
mod deployments;
mod fleet;
mod lives;
mod placement;
mod plans;
mod schedules;
#[path = "../support/mod.rs"]
mod support;

use berth_domain::{
    Command, Refusal,
    job::{Allocation, JobRequest, NamedJob},
    spec::{Constraint, JobSpec, Operator, ReschedulePolicy, UpdatePolicy},
};
use serde_json::Value;
use support::*;

/// A service with Nomad's default policies.
fn web(count: u32) -> JobSpec {
    let mut spec = counted("web", count);
    let group = &mut spec.groups[0];
    (group.update, group.migrate) = (Some(UpdatePolicy::default()), Some(Default::default()));
    group.reschedule = Some(ReschedulePolicy::default());
    spec
}

fn counted(name: &str, count: u32) -> JobSpec {
    with(service(name), |spec| spec.groups[0].count = count)
}

fn sized(name: &str, count: u32, memory: u32) -> JobSpec {
    with(counted(name, count), |spec| spec.groups[0].tasks[0].memory = memory)
}

fn with(mut spec: JobSpec, change: impl FnOnce(&mut JobSpec)) -> JobSpec {
    change(&mut spec);
    spec
}

fn rule(attribute: &str, operator: Operator, value: &str) -> Constraint {
    Constraint { attribute: attribute.into(), operator, value: value.into() }
}

fn with_nodes(count: usize) -> Rig {
    let mut rig = Rig::without_nodes();
    (1..=count).for_each(|number| rig.add_node(FakeNode::new(&format!("n{number}"))));
    rig
}

fn live<'a>(rig: &'a Rig, job: &str) -> Vec<&'a Allocation> {
    let mut live: Vec<_> = rig.job(job).allocations().filter(|allocation| allocation.is_live()).collect();
    live.sort_by_key(|allocation| (allocation.placement.index, allocation.placement.version));
    live
}

fn versions(rig: &Rig, job: &str) -> Vec<u32> {
    live(rig, job).iter().map(|allocation| allocation.placement.version).collect()
}

fn nodes(rig: &Rig, job: &str) -> Vec<String> {
    let mut nodes: Vec<_> = live(rig, job).iter().map(|allocation| allocation.node().to_string()).collect();
    nodes.sort();
    nodes
}

fn blocked(rig: &Rig, job: &str) -> String {
    rig.job(job).summary().into_iter().find_map(|group| group.blocked).unwrap_or_default()
}

fn deployment(rig: &Rig, job: &str) -> &'static str {
    rig.job(job).deployments().last().unwrap().status.as_str()
}

fn ask(rig: &mut Rig, request: fn(NamedJob) -> JobRequest, job: &str) -> Result<Value, Refusal> {
    rig.send(Command::Job(request(NamedJob::from(job))))
}
