//! What the server and its agents tell each other. Every message can be repeated safely.

mod task_io;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
pub use task_io::*;

use crate::{
    AgentId, AllocationId, CellId, HookId, IncarnationId, LeaseId, Name, Position, Span, Timestamp,
    spec::{Driver, ExitSet, JobSpec, Variables, is_default, settings, words},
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reports {
    /// In the order in which they happened, and at most [`Reports::MOST`] with the hooks.
    pub allocations: Vec<AllocationReport>,
    pub hooks: Vec<HookReport>,
}

impl Reports {
    pub const MOST: usize = 500;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookReport {
    pub id: HookId,
    pub end: End,
    /// The last 4 KiB that it printed.
    pub output: String,
    /// What it wrote to `$BERTH_OUTPUT`.
    pub env: Variables,
}

settings! {
    /// All that is true of an allocation now, and what has happened since its last report.
    pub struct AllocationReport {
        pub allocation: AllocationId,
        /// From 1 for each allocation. The server ignores a number that it has passed.
        pub sequence: u64,
        pub phase: Phase,
        /// Set in the phase `ended`, and in `stopping` if it goes down by itself.
        pub end: Option<End>,
        /// Its main tasks and sidecars all run.
        pub up: bool,
        /// It is up, and its checks pass.
        pub ready: bool,
        /// The assignment's `reloads` when the last finished reload began.
        pub reloads: u32,
        pub reload_failure: Option<String>,
        #[serde(deserialize_with = "crate::spec::without_slack")]
        pub tasks: Vec<TaskState>,
        #[serde(deserialize_with = "crate::spec::without_slack")]
        pub events: Vec<TaskEvent>,
        pub services: Vec<ServiceState>,
    }
}

words! {
    /// It only moves forward. A task that is restarted in place leaves its allocation `running`.
    pub enum Phase {
        /// A oneshot that does not remain goes from here to `stopping` or `ended`.
        Starting = "starting",
        Running = "running",
        Stopping = "stopping",
        /// Every process is gone.
        Ended = "ended",
    }
}

settings! {
    pub struct TaskState {
        pub name: Name,
        pub status: TaskStatus,
        pub pid: Option<u32>,
        pub restarts: u32,
        /// Its last.
        pub end: Option<End>,
    }
}

words! {
    pub enum TaskStatus {
        Pending = "pending",
        Running = "running",
        Dead = "dead",
    }
}

settings! {
    pub struct TaskEvent {
        pub task: Name,
        pub time: Timestamp,
        /// A word or two, like `Started`, `Terminated` or `Not restarting`.
        pub kind: Name,
        pub message: String,
    }
}

settings! {
    pub struct ServiceState {
        pub name: Name,
        pub address: String,
        pub port: u16,
        pub tags: Vec<String>,
        pub meta: Variables,
        /// Its task runs, and its checks pass.
        pub healthy: bool,
        /// What a failing check said.
        pub output: String,
    }
}

settings! {
    /// How a process, a task or an allocation ended.
    pub struct End {
        pub kind: EndKind = EndKind::Clean,
        pub code: Option<i32>,
        /// A name like `SIGKILL`.
        pub signal: Option<String>,
        /// For people: `exited with status 3`.
        pub message: String,
    }
}

impl End {
    pub fn new(kind: EndKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), ..Self::default() }
    }

    pub fn is_failure(&self) -> bool {
        !matches!(self.kind, EndKind::Clean | EndKind::Skipped)
    }

    pub fn is_among(&self, set: &ExitSet) -> bool {
        self.code.is_some_and(|code| set.codes.contains(&code))
            || self.signal.as_ref().is_some_and(|signal| set.signals.contains(signal))
    }
}

words! {
    pub enum EndKind {
        /// It finished well, or stopped as it was told to.
        Clean = "clean",
        /// A condition did not hold, so nothing ran.
        Skipped = "skipped",
        ExitCode = "exit-code",
        Signal = "signal",
        Timeout = "timeout",
        Watchdog = "watchdog",
        /// It could not be started: a missing program, image or user.
        Setup = "setup",
        /// Through no fault of its own: a reboot, a lost node or a lease that ran out. It is replaced at once.
        Vanished = "vanished",
        /// It was started more often than its limit allows.
        StartLimit = "start-limit",
    }
}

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
