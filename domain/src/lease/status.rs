//! What users are shown of pools, resources, leases and holders.

use serde::{Deserialize, Serialize};

use crate::{
    LeaseId, Name, Span, Timestamp,
    spec::{LeaseAsk, PoolSpec, Variables, words},
};

/// Its size and cost do not grow with the pool's resources or waiters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: Name,
    pub kind: PoolKind,
    /// None is unlimited.
    pub limit: Option<u32>,
    pub limit_per_key: Option<u32>,
    pub limit_per_node: Option<u32>,
    /// Slots that count against the limit.
    pub used: u32,
    /// Slots that a lease has, or is being given.
    pub leased: u32,
    pub idle: u32,
    pub quarantined: u32,
    pub queued: u32,
    /// Waiters that have passed `stall_after`.
    pub stalled: u32,
    /// What is broken now, with the hook's output.
    pub degraded: Option<String>,
    pub removing: bool,
    pub waits: WaitTimes,
    /// Those not dismissed, oldest first.
    pub failures: Vec<Failure>,
    pub spec: PoolSpec,
}

words! {
    pub enum PoolKind {
        Semaphore = "semaphore",
        Inventory = "inventory",
        OnDemand = "on-demand",
    }
}

/// From request to grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitTimes {
    /// Since the pool was first applied.
    pub grants: u64,
    pub total_ms: u64,
    /// Of `recent`.
    pub median_ms: u64,
    pub p95_ms: u64,
    pub longest_ms: u64,
    /// The last hundred, oldest first.
    pub recent: Vec<WaitTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitTime {
    pub granted_at: Timestamp,
    pub waited_ms: u64,
}

/// It stays with its pool until it is dismissed by the name of the pool, holder, job, lease or resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub time: Timestamp,
    pub message: String,
    pub holder: Option<Name>,
    /// If the holder is one of its allocations.
    pub job: Option<Name>,
    pub lease: Option<LeaseId>,
    pub resource: Option<Name>,
}

words! {
    pub enum FailureKind {
        Lease = "lease",
        Hook = "hook",
        Deadlock = "deadlock",
        /// It also goes when nobody is stalled any more.
        Stall = "stall",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceStatus {
    pub id: Name,
    pub pool: Name,
    pub key: Name,
    pub state: ResourceState,
    pub since: Timestamp,
    pub node: Option<Name>,
    pub labels: Variables,
    pub lease: Option<LeaseId>,
    pub disabled: bool,
    /// The hook that is running.
    pub hook: Option<Hook>,
    /// How its last hook failed, until one succeeds.
    pub failure: Option<String>,
}

words! {
    pub enum ResourceState {
        Creating = "creating",
        Idle = "idle",
        Assigned = "assigned",
        Cleaning = "cleaning",
        Destroying = "destroying",
        Quarantined = "quarantined",
    }
}

words! {
    pub enum Hook {
        Create = "create",
        Prepare = "prepare",
        Clean = "clean",
        Destroy = "destroy",
        Notify = "notify",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseStatus {
    pub id: LeaseId,
    pub holder: Name,
    pub state: LeaseState,
    /// The name of the token that asked.
    pub owner: Name,
    pub requests: Vec<LeaseAsk>,
    pub priority: i32,
    /// Rises with each request of the cell.
    pub arrival: u64,
    /// None for a job's.
    pub ttl: Option<Span>,
    pub fence: Option<u64>,
    pub resources: Vec<Name>,
    pub stalled: bool,
    pub requested_at: Timestamp,
    pub granted_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Why it is being revoked, or has ended.
    pub reason: Option<EndReason>,
    pub detail: Option<String>,
}

words! {
    pub enum LeaseState {
        Queued = "queued",
        Preparing = "preparing",
        Held = "held",
        Revoking = "revoking",
        Ended = "ended",
    }
}

words! {
    pub enum EndReason {
        Released = "released",
        Cancelled = "cancelled",
        WaitTimedOut = "wait-timed-out",
        Expired = "expired",
        Revoked = "revoked",
        Deadlock = "deadlock",
        SetupFailed = "setup-failed",
        Unsatisfiable = "unsatisfiable",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HolderStatus {
    pub name: Name,
    pub state: HolderState,
    pub since: Timestamp,
    /// The live ones.
    pub leases: Vec<LeaseId>,
    pub waits_for: Vec<Name>,
    pub evictions: u32,
    /// The chain, while it is in the core of a deadlock or evicted for one.
    pub deadlock: Option<String>,
}

words! {
    pub enum HolderState {
        /// It has declared a wait, and never asked for a lease.
        Waiting = "waiting",
        Live = "live",
        /// It was evicted, and runs again once what it waited for has finished.
        HeldBack = "held-back",
        Finished = "finished",
        Failed = "failed",
    }
}
