//! The node aggregate.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{AgentId, Name, Refusal, Timestamp, aggregate::execute, protocol::NodeInfo};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub agent: AgentId,
    pub info: Arc<NodeInfo>,
    /// When its heartbeats were found to have stopped.
    pub down_since: Option<Timestamp>,
    pub eligible: bool,
    pub drain: Option<Drain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeCommand {
    Join { name: Name, agent: AgentId, info: Arc<NodeInfo> },
    Expire { at: Timestamp },
    Drain { deadline: Timestamp },
    CancelDrain,
    FinishDrain,
    SetEligibility { eligible: bool },
    Remove,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeEvent {
    /// For the first time, after it was down, or with other properties.
    Joined {
        name: Name,
        agent: AgentId,
        info: Arc<NodeInfo>,
    },
    WentDown {
        at: Timestamp,
    },
    DrainBegan {
        deadline: Timestamp,
    },
    DrainCancelled,
    /// It is empty, and stays ineligible.
    Drained,
    EligibilitySet {
        eligible: bool,
    },
    Removed,
}

impl Node {
    pub fn is_up(&self) -> bool {
        self.down_since.is_none()
    }

    pub fn takes_work(&self) -> bool {
        self.is_up() && self.eligible
    }

    pub(super) fn decide(&self, command: NodeCommand) -> Result<Vec<NodeEvent>, Refusal> {
        let event = match command {
            NodeCommand::Join { name, agent, info } => {
                let is_there = !self.name.is_empty() && self.is_up();
                if is_there && agent != self.agent {
                    return Err(self.taken());
                }
                (!is_there || info != self.info).then_some(NodeEvent::Joined { name, agent, info })
            }
            NodeCommand::Expire { at } => self.is_up().then_some(NodeEvent::WentDown { at }),
            NodeCommand::Drain { deadline } => Some(NodeEvent::DrainBegan { deadline }),
            NodeCommand::CancelDrain if self.drain.is_some() => Some(NodeEvent::DrainCancelled),
            NodeCommand::CancelDrain => (!self.eligible).then_some(NodeEvent::EligibilitySet { eligible: true }),
            NodeCommand::FinishDrain => self.drain.map(|_| NodeEvent::Drained),
            NodeCommand::SetEligibility { eligible: true } if self.drain.is_some() => {
                let name = &self.name;
                let detail = format!("node {name} is draining; end that with `berth node drain --disable {name}`");
                return Err(Refusal::conflict("draining", detail));
            }
            NodeCommand::SetEligibility { eligible } => {
                (eligible != self.eligible).then_some(NodeEvent::EligibilitySet { eligible })
            }
            NodeCommand::Remove if self.is_up() => {
                let detail = format!("node {} is up; drain it and stop its agent first", self.name);
                return Err(Refusal::conflict("node_up", detail));
            }
            NodeCommand::Remove => Some(NodeEvent::Removed),
        };
        Ok(Vec::from_iter(event))
    }

    pub(super) fn evolve(&mut self, event: NodeEvent) {
        match event {
            NodeEvent::Joined { name, agent, info } => {
                self.eligible |= self.name.is_empty();
                (self.name, self.agent, self.info, self.down_since) = (name, agent, info, None);
            }
            NodeEvent::WentDown { at } => self.down_since = Some(at),
            NodeEvent::DrainBegan { deadline } => (self.drain, self.eligible) = (Some(Drain { deadline }), false),
            NodeEvent::DrainCancelled => (self.drain, self.eligible) = (None, true),
            NodeEvent::Drained => self.drain = None,
            NodeEvent::EligibilitySet { eligible } => self.eligible = eligible,
            NodeEvent::Removed => {}
        }
    }

    pub(super) fn taken(&self) -> Refusal {
        let (name, address) = (&self.name, &self.info.address);
        let detail =
            format!("another agent, at {address}, is node {name}; give this one its own --name, or stop that one");
        Refusal::conflict("name_taken", detail)
    }
}

impl NodeEvent {
    pub(crate) fn story(&self, node: &Name) -> String {
        match self {
            Self::Joined { info, .. } => {
                format!("node {node} joined in {}, with {} MHz and {} MB", info.datacenter, info.cpu, info.memory)
            }
            Self::WentDown { .. } => format!("node {node} is down: its heartbeats stopped"),
            Self::DrainBegan { deadline } => format!("node {node} drains, until {deadline} at the latest"),
            Self::DrainCancelled => format!("node {node} drains no more"),
            Self::Drained => format!("node {node} is drained"),
            Self::EligibilitySet { eligible: true } => format!("node {node} takes new work"),
            Self::EligibilitySet { eligible: false } => format!("node {node} takes no new work"),
            Self::Removed => format!("node {node} was removed"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Nodes(BTreeMap<Name, Node>);

impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name)
    }

    /// By name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.0.values()
    }

    pub(super) fn execute(&mut self, name: &Name, command: NodeCommand) -> Result<Vec<NodeEvent>, Refusal> {
        let events = execute(self.0.entry(name.clone()).or_default(), command)?;
        if events.contains(&NodeEvent::Removed) {
            self.0.remove(name);
        }
        Ok(events)
    }

    pub(crate) fn apply(&mut self, name: &Name, event: NodeEvent) {
        match event {
            NodeEvent::Removed => drop(self.0.remove(name)),
            event => self.0.entry(name.clone()).or_default().evolve(event),
        }
    }
}
