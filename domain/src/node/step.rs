//! Where nodes meet requests, jobs and pools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{DrainNode, NamedNode, Node, NodeCommand, NodeRequest, SetNodeEligibility};
use crate::{
    Cell, Event, Name, Refusal, Span, Subject,
    cell::Step,
    job, lease,
    protocol::{Caller, Join, Reports},
    why::Finding,
};

const DRAIN_DEADLINE: Span = Span::hours(1);
const INFO_BYTES: usize = 64 << 10;

impl Cell {
    /// Whether this agent is the node that it says it is, and the node is up.
    pub fn check_agent(&self, caller: &Caller) -> Result<(), Refusal> {
        match self.nodes.get(&caller.node).filter(|node| node.is_up()) {
            Some(node) if node.agent == caller.agent => Ok(()),
            Some(node) => Err(node.taken()),
            None => Err(Refusal::conflict("node_down", format!("node {} is down; it must join again", caller.node))),
        }
    }
}

pub(crate) fn request(step: &mut Step, request: NodeRequest) -> Result<Value, Refusal> {
    let (name, command) = match request {
        NodeRequest::Join(join) => return self::join(step, *join),
        NodeRequest::Report { caller, reports } => return report(step, &caller, reports),
        NodeRequest::Drain(DrainNode { node, enable: true, deadline }) => {
            (node, NodeCommand::Drain { deadline: step.now + deadline.unwrap_or(DRAIN_DEADLINE) })
        }
        NodeRequest::Drain(DrainNode { node, .. }) => (node, NodeCommand::CancelDrain),
        NodeRequest::SetEligibility(SetNodeEligibility { node, eligible }) => {
            (node, NodeCommand::SetEligibility { eligible })
        }
        NodeRequest::Remove(NamedNode { node }) => (node, NodeCommand::Remove),
    };
    if step.cell.nodes.get(&name).is_none() {
        return Err(Refusal::not_found(format!("no node is named {name}")));
    }
    run(step, &name, command)?;
    Ok(json!({ "node": name }))
}

pub(crate) fn expire(step: &mut Step, name: &Name) {
    if step.cell.nodes.get(name).is_some() {
        run(step, name, NodeCommand::Expire { at: step.now }).expect("an expiry is never refused");
    }
}

pub(crate) fn run(step: &mut Step, name: &Name, command: NodeCommand) -> Result<(), Refusal> {
    let events = step.cell.nodes.execute(name, command)?;
    if !events.is_empty() {
        step.record(events.into_iter().map(|event| Event::Node(name.clone(), event)));
        job::node_changed(step, name);
    }
    Ok(())
}

fn join(
    step: &mut Step,
    Join { caller: Caller { node: name, agent }, cell, node: info }: Join,
) -> Result<Value, Refusal> {
    name.check("node's name")?;
    Name::from(info.datacenter.as_str()).check("datacenter")?;
    if let Some(theirs) = cell.filter(|theirs| Some(*theirs) != step.cell.id()) {
        let detail =
            format!("the agent's folder belongs to cell {theirs}, not to this one; give it an empty --data folder");
        return Err(Refusal::conflict("wrong_cell", detail));
    }
    let size = serde_json::to_vec(&info).map_or(0, |json| json.len());
    if size > INFO_BYTES {
        let detail = format!("the node's attributes and meta take {size} bytes; the limit is {INFO_BYTES}");
        return Err(Refusal::invalid("too_large", detail));
    }
    let is_another = step.cell.nodes.get(&name).is_some_and(|node| node.agent != agent);
    run(step, &name, NodeCommand::Join { name: name.clone(), agent, info: Arc::new(info) })?;
    if is_another {
        lease::agent_replaced(step, &name);
    }
    Ok(json!({ "node": name }))
}

fn report(step: &mut Step, caller: &Caller, reports: Reports) -> Result<Value, Refusal> {
    step.cell.check_agent(caller)?;
    let count = reports.allocations.len() + reports.hooks.len();
    if count > Reports::MOST {
        return Err(Refusal::invalid(
            "too_large",
            format!("there are {count} reports; the limit is {}", Reports::MOST),
        ));
    }
    reports.allocations.into_iter().for_each(|report| job::report(step, &caller.node, report));
    reports.hooks.into_iter().for_each(|report| lease::hook_finished(step, &caller.node, report));
    Ok(json!({}))
}

pub(crate) fn explain(cell: &Cell, name: &Name) -> Finding {
    let finding = |summary, remedy| Finding { name: name.to_string(), summary, remedy, ..Finding::default() };
    let Some(Node { down_since, drain, eligible, info, .. }) = cell.nodes.get(name) else {
        return finding(format!("node {name} is not part of the cell"), Some("start its agent".to_owned()));
    };
    let usage = cell.jobs.usage(name);
    if let Some(since) = down_since {
        let remedy = format!("start its agent again, or give it up with `berth node remove {name}`");
        finding(format!("node {name} has been down since {since}, when its heartbeats stopped"), Some(remedy))
    } else if let Some(drain) = drain {
        let (left, deadline) = (usage.allocations.len(), drain.deadline);
        let summary =
            format!("node {name} drains; allocations left: {left}; they are stopped at {deadline} at the latest");
        let jobs = usage.allocations.iter().take(5).map(|(job, _)| Subject::Job(*job));
        Finding { causes: jobs.collect(), ..finding(summary, None) }
    } else if !eligible {
        let remedy = format!("let it with `berth node eligibility --enable {name}`");
        finding(format!("node {name} is up, but takes no new work"), Some(remedy))
    } else {
        let (cpu, memory) = (usage.reserved.cpu, usage.reserved.memory);
        finding(
            format!("node {name} is up, with {cpu} of {} MHz and {memory} of {} MB reserved", info.cpu, info.memory),
            None,
        )
    }
}
