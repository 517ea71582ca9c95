//! What the server and its agents tell each other. Every message can be repeated safely.

mod lookup;
mod orders;
mod reports;
mod task_io;

use std::collections::BTreeMap;

use async_trait::async_trait;
pub use lookup::*;
pub use orders::*;
pub use reports::*;
use serde::{Deserialize, Serialize};
pub use task_io::*;

use crate::{
    AgentId, CellId, Name, Span,
    spec::{Driver, Variables, settings},
};

/// An agent's way to the writer: in the same process, or over HTTP. Nothing is answered before it is durable.
#[async_trait]
pub trait ServerLink: Send + Sync {
    /// Registers the node, or brings it back. It is refused with `name_taken` while another agent has the name.
    async fn join(&self, join: &Join) -> Result<Welcome, LinkError>;

    /// Keeps the node alive. After `node_down` the agent joins again.
    async fn heartbeat(&self, caller: &Caller) -> Result<Welcome, LinkError>;

    /// Waits, for half a minute at most, until there are orders after `seen`. Without it they are complete.
    async fn orders(&self, caller: &Caller, seen: Option<OrdersMark>) -> Result<Orders, LinkError>;

    async fn report(&self, caller: &Caller, reports: &Reports) -> Result<(), LinkError>;

    /// Answers a template's questions. With `unless`, it waits half a minute at most for another answer.
    async fn look_up(&self, caller: &Caller, lookup: &Lookup) -> Result<Found, LinkError>;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    /// Trying again may help.
    #[error("{0}")]
    Unavailable(String),
    #[error("{detail}")]
    Refused { code: String, detail: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub node: Name,
    pub agent: AgentId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub caller: Caller,
    /// The cell that the agent's folder belongs to, once it has joined one. Any other refuses with `wrong_cell`.
    pub cell: Option<CellId>,
    pub node: NodeInfo,
}

settings! {
    /// What a node says of itself.
    pub struct NodeInfo {
        pub datacenter: String = "dc1".to_owned(),
        /// Where its tasks' ports are reached.
        pub address: String,
        /// Megahertz and megabytes on offer.
        pub cpu: u32,
        pub memory: u32,
        pub disk: u32,
        pub cores: u32,
        /// `docker` stands for `podman` too.
        pub drivers: Vec<Driver>,
        /// Like `kernel.name`. Those that differ from node to node begin with `unique.`.
        pub attributes: Variables,
        pub meta: Variables,
        /// From a volume's name to whether it is read-only.
        pub host_volumes: BTreeMap<String, bool>,
        /// From a network's name to the node's address in it.
        pub host_networks: Variables,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    pub cell: CellId,
    pub heartbeat_every: Span,
    /// Leased tasks and hooks must be dead this long after the answered message was sent.
    pub lease_ttl: Span,
}
