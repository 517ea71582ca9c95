//! The rules that a spec must keep, whichever format it came from.

use super::{JobSpec, PoolSpec};
use crate::{Refusal, name::name_fault};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SpecFault {
    /// The group and task, or the resource, that the fault is in, so that a parser can point into its source.
    pub path: Vec<String>,
    pub message: String,
}

impl From<SpecFault> for Refusal {
    fn from(fault: SpecFault) -> Self {
        Self::invalid("invalid_spec", fault.message)
    }
}

impl JobSpec {
    pub fn check(&self) -> Result<(), SpecFault> {
        check_name(&self.name, "job")
    }
}

impl PoolSpec {
    pub fn check(&self) -> Result<(), SpecFault> {
        check_name(&self.name, "pool")
    }
}

fn check_name(name: &str, what: &str) -> Result<(), SpecFault> {
    name_fault(name)
        .map_or(Ok(()), |fault| Err(SpecFault { path: Vec::new(), message: format!("the {what}'s name {fault}") }))
}
