//! What templates ask of the catalogue and the variables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    AllocationId, Name,
    spec::{Variables, is_default},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// Whose template asks. It must be on the caller's node.
    pub allocation: AllocationId,
    pub services: Vec<Name>,
    /// Whether to answer with every service there is.
    pub all_services: bool,
    pub variables: Vec<Name>,
    /// The `digest` of the answer that the agent has.
    pub unless: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub services: BTreeMap<Name, Vec<ServiceInstance>>,
    /// Those that exist, unsealed.
    pub variables: BTreeMap<Name, Variables>,
    pub digest: String,
}

/// A healthy instance in the catalogue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceInstance {
    pub name: Name,
    pub job: Name,
    pub allocation: AllocationId,
    pub node: Name,
    pub datacenter: String,
    pub address: String,
    pub port: u16,
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub meta: Variables,
}
