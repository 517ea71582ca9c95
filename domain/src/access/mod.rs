#![allow(unused, dead_code)]
use crate::{cell::Step, protocol::*, spec::*, why::Finding, *};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {}
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessEvent {}
impl Access {
    fn decide(&self, _: ()) -> Result<Vec<AccessEvent>, Refusal> {
        Ok(Vec::new())
    }
    fn evolve(&mut self, event: AccessEvent) {}
}
crate::aggregate::aggregate!(Access, "access", (), AccessEvent);
#[derive(Clone, Debug, PartialEq)]
pub enum AccessRequest {}
impl AccessRequest {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
}
impl AccessEvent {
    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {}
    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        None
    }
}
pub(crate) fn request(step: &mut Step, request: AccessRequest) -> Result<Value, Refusal> {
    match request {}
}
