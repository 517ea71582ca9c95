//! What has become of a node's allocations and hooks.

use serde::{Deserialize, Serialize};

use crate::{
    AllocationId, HookId, Name, Timestamp,
    spec::{ExitSet, Variables, settings, words},
};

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
