//! Jobs, and what belongs to them.

use std::sync::Arc;

use berth_domain::{
    AllocationId, DeploymentId, IncarnationId, LeaseId, Name, OperationId, Position, Timestamp,
    job::ActiveState,
    protocol::{End, EndKind, TaskStatus},
    spec::{Dependency, DependencyKind, JobKind, JobMode, JobSpec},
};

use super::rows;

rows! {
    /// The document of `berth status --json`.
    pub struct Status {
        position: Position,
        jobs: Vec<JobStatus>,
    }

    /// The document of `berth status JOB --json`.
    pub struct JobStatus {
        #[serde(flatten)]
        job: JobRow,
        /// In the order of their ids.
        allocations: Vec<AllocationRow>,
    }

    pub struct JobRow {
        name: Name,
        incarnation: IncarnationId,
        version: u32,
        #[serde(rename = "type")]
        kind: JobKind,
        state: ActiveState,
        priority: u8,
        description: String,
        /// The periodic or parameterized job that launched it.
        parent: Option<Name>,
        periodic: bool,
        parameterized: bool,
        /// When its newest version was registered.
        submitted_at: Timestamp,
        next_launch_at: Option<Timestamp>,
        /// When `Restart=` brings it back.
        restart_due: Option<Timestamp>,
        /// How it last went down.
        end: Option<EndRow>,
        /// What has gone wrong, until it is dismissed.
        failure: Option<String>,
        groups: Vec<GroupRow>,
        dependencies: Vec<Dependency>,
        /// Those that have not finished, the installed one first.
        operations: Vec<OperationRow>,
        /// The last few, oldest first.
        finished: Vec<FinishedRow>,
        /// The newest.
        deployment: Option<DeploymentRow>,
    }

    pub struct GroupRow {
        name: Name,
        desired: u32,
        /// Owed, but not placed.
        queued: u32,
        pending: u32,
        running: u32,
        complete: u32,
        failed: u32,
        lost: u32,
        /// Why what is queued cannot be placed.
        blocked: Option<String>,
        /// Something that is queued has asked for its lease.
        awaits_lease: bool,
        /// When an allocation that failed is next replaced.
        next_attempt_at: Option<Timestamp>,
    }

    pub struct OperationRow {
        id: OperationId,
        /// `start`, `stop`, `restart`, `reload` or `verify-active`.
        kind: String,
        /// `waiting`, `running` or `parked`.
        state: String,
        mode: JobMode,
        /// Who or what asked for it.
        requested_by: String,
        /// Those that were merged into it.
        merged: Vec<OperationId>,
    }

    pub struct FinishedRow {
        id: OperationId,
        kind: String,
        /// `done`, `failed`, `dependency`, `cancelled`, `skipped` or `cycle`.
        result: String,
        reason: Option<String>,
    }

    pub struct DeploymentRow {
        id: DeploymentId,
        job: Name,
        incarnation: IncarnationId,
        version: u32,
        /// `running`, `successful`, `failed` or `cancelled`.
        status: String,
        description: String,
        created_at: Timestamp,
        groups: Vec<DeploymentGroupRow>,
    }

    pub struct DeploymentGroupRow {
        name: Name,
        desired: u32,
        placed: u32,
        healthy: u32,
        unhealthy: u32,
        /// How many canaries it asks for.
        canaries: u32,
        promoted: bool,
        auto_revert: bool,
        /// It fails unless another allocation is healthy by then.
        deadline: Option<Timestamp>,
    }

    pub struct AllocationRow {
        id: AllocationId,
        incarnation: IncarnationId,
        job: Name,
        group: Name,
        index: u32,
        version: u32,
        node: Name,
        /// `pending`, `running`, `complete`, `failed` or `lost`.
        status: String,
        /// `run` or `stop`.
        desired: String,
        /// It runs, and its checks pass.
        ready: bool,
        canary: bool,
        /// What its deployment has found, if anything.
        healthy: Option<bool>,
        lease: Option<LeaseId>,
        created_at: Timestamp,
        ended_at: Option<Timestamp>,
        end: Option<EndRow>,
        ports: Vec<PortRow>,
        tasks: Vec<TaskRow>,
    }

    pub struct PortRow {
        label: Name,
        port: u16,
    }

    pub struct TaskRow {
        name: Name,
        status: TaskStatus,
        pid: Option<u32>,
        restarts: u32,
        /// Its last.
        end: Option<EndRow>,
        /// The last few, oldest first.
        events: Vec<TaskEventRow>,
    }

    pub struct TaskEventRow {
        time: Timestamp,
        kind: Name,
        message: String,
    }

    pub struct EndRow {
        kind: EndKind,
        code: Option<i32>,
        signal: Option<String>,
        message: String,
    }

    /// One of the versions that a job keeps.
    pub struct VersionRow {
        version: u32,
        /// A deployment of it has succeeded.
        stable: bool,
        submitted_at: Timestamp,
        spec: Arc<JobSpec>,
    }

    /// A life of a job's name that a purge has ended.
    pub struct IncarnationRow {
        name: Name,
        incarnation: IncarnationId,
        /// Its last version and state.
        version: u32,
        state: ActiveState,
        failure: Option<String>,
        purged_at: Timestamp,
        purged_by: Name,
        /// Of the purge. One less shows the job as it last was.
        position: Position,
    }

    /// `job` says `kind` of `on`.
    pub struct DependencyRow {
        job: Name,
        kind: DependencyKind,
        on: Name,
        /// Of each, or None if it is not loaded.
        job_state: Option<ActiveState>,
        on_state: Option<ActiveState>,
    }

    /// Something that is failing or stuck.
    pub struct ProblemRow {
        /// `job`, `node`, `pool`, `resource` or `holder`.
        kind: String,
        name: String,
        /// `deadlock`, `failed`, `degraded`, `down`, `stalled` or `blocked`.
        condition: String,
        reason: String,
        /// Whether `berth dismiss` takes it away. The others go when their cause does.
        dismissible: bool,
    }
}

impl From<&End> for EndRow {
    fn from(end: &End) -> Self {
        Self { kind: end.kind, code: end.code, signal: end.signal.clone(), message: end.message.clone() }
    }
}
