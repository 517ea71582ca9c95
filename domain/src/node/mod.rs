#![allow(unused, dead_code)]
use crate::{cell::Step, protocol::*, spec::*, why::Finding, *};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub info: NodeInfo,
}
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeEvent {}
impl Node {
    fn decide(&self, _: ()) -> Result<Vec<NodeEvent>, Refusal> {
        Ok(Vec::new())
    }
    fn evolve(&mut self, event: NodeEvent) {}
}
crate::aggregate::aggregate!(Node, "node", (), NodeEvent);
#[derive(Clone, Debug, PartialEq)]
pub enum NodeRequest {}
impl NodeRequest {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
}
pub(crate) fn request(step: &mut Step, request: NodeRequest) -> Result<Value, Refusal> {
    match request {}
}
impl NodeEvent {
    pub(crate) fn story(&self, node: &Name) -> String {
        String::new()
    }
}
impl Node {
    pub fn is_up(&self) -> bool {
        true
    }
    pub fn takes_work(&self) -> bool {
        true
    }
}
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nodes {}
impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        None
    }
    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        None.into_iter()
    }
    pub(crate) fn apply(&mut self, name: &Name, event: NodeEvent) {}
}
pub(crate) fn expire(step: &mut Step, name: &Name) {}
pub(crate) fn explain(cell: &Cell, name: &Name) -> Finding {
    Finding::default()
}
