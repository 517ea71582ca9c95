//! What a node is to run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AllocationId, CellId, HookId, IncarnationId, LeaseId, Name, Position, Span,
    spec::{JobSpec, Variables},
};

/// How far an agent has read its orders. A writer that did not give out the mark answers with complete orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrdersMark {
    pub stream: u64,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    pub cell: CellId,
    pub mark: OrdersMark,
    /// Whether whatever is not listed is withdrawn.
    pub complete: bool,
    pub assignments: Vec<Assignment>,
    /// Ended or lost, as the server sees it. What still runs of them is stopped.
    pub withdrawn: Vec<AllocationId>,
    /// Every hook that should be running on the node, if that changed. Others are killed.
    pub hooks: Option<Vec<HookOrder>>,
    /// The folders of ended allocations are to be removed now. If this is lost, they go at their usual time.
    pub collect: bool,
}

/// An allocation that has not ended. It is sent again when it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub id: AllocationId,
    pub incarnation: IncarnationId,
    /// A later version is an update in place.
    pub version: u32,
    pub spec: Arc<JobSpec>,
    pub group: Name,
    pub index: u32,
    pub canary: bool,
    /// The node's port for each of the group's `network.ports`, in their order.
    pub ports: Vec<u16>,
    pub stop: bool,
    /// The reloads asked for so far. One is owed while this is above the report's `reloads`.
    pub reloads: u32,
    /// With a lease, its tasks die when the node's heartbeats stop being answered.
    pub lease: Option<LeaseId>,
    /// What the lease tells its holder.
    pub env: Variables,
    /// The last report that the server has. An agent that knows nothing of the allocation, while this is above
    /// 0, reports it as vanished.
    pub reported: u64,
}

/// A pool's hook. The agent runs each id once, and keeps its result until it is acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookOrder {
    pub id: HookId,
    /// Names its folder, [`resource_folder`]. A hook starts only when the resource's last one is dead.
    /// None: it runs in a folder of its own.
    pub resource: Option<Name>,
    /// For `sh -c`. None: only the folder is seen to.
    pub script: Option<String>,
    /// The agent adds `BERTH_RESOURCE_DIR` and `BERTH_OUTPUT`.
    pub env: Variables,
    pub timeout: Span,
    /// The folder is emptied first; else it is made if it is missing.
    pub fresh_folder: bool,
    /// The folder is removed once the script has succeeded.
    pub remove_folder: bool,
}

/// The node attribute that holds the path under which the agent keeps resources' folders.
pub const RESOURCES_ATTRIBUTE: &str = "unique.berth.resources";

/// Where a resource's folder is, given the node's [`RESOURCES_ATTRIBUTE`]. No name can lead outside it.
pub fn resource_folder(root: &str, resource: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-' || letter == '_';
    if resource.len() <= 100 && resource.chars().all(is_plain) {
        return format!("{root}/{resource}");
    }
    let readable: String =
        resource.chars().take(100).map(|letter| if is_plain(letter) { letter } else { '_' }).collect();
    format!("{root}/{readable}.{:.16}", blake3::hash(resource.as_bytes()).to_hex().as_str())
}
