//! What happens to pools, resources, leases and holders.

mod parts;

pub use parts::*;
use serde::{Deserialize, Serialize};

use super::Hook;
use crate::{HookId, LeaseId, Name, Subject, Timestamp, spec::PoolSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PoolEvent {
    /// `inventory` has an id for each of the spec's resources. Those `dropped` from it go once they are free.
    Applied {
        spec: Box<PoolSpec>,
        inventory: Vec<Name>,
        dropped: Vec<Name>,
        at: Timestamp,
    },
    RemovalBegun {
        pool: Name,
    },
    Removed {
        pool: Name,
    },
    Dismissed {
        pool: Name,
        name: Name,
    },

    Requested(Box<Terms>),
    /// It has claimed all its slots, and waits for their hooks.
    Admitted {
        lease: LeaseRef,
        admission: Admission,
        at: Timestamp,
    },
    /// With `admission`, it comes straight from the line.
    Granted {
        lease: LeaseRef,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        admission: Option<Admission>,
        fence: u64,
        at: Timestamp,
    },
    /// It gives up its claims and goes back to its place. A `setback` counts against its tries.
    Requeued {
        lease: LeaseRef,
        cause: String,
        setback: bool,
        at: Timestamp,
    },
    Stalled {
        lease: LeaseRef,
        message: String,
        at: Timestamp,
    },
    Revoked {
        lease: LeaseRef,
        ending: Ending,
    },
    Ended {
        lease: LeaseRef,
        ending: Ending,
    },

    /// It is to be made for `min_idle`.
    Stocked {
        resource: ResourceRef,
        key: Name,
        at: Timestamp,
    },
    /// It is to be destroyed once nothing uses it.
    Retired {
        resource: ResourceRef,
        cause: Retirement,
        at: Timestamp,
    },
    Disabled {
        resource: ResourceRef,
    },
    Enabled {
        resource: ResourceRef,
    },
    HookStarted {
        resource: ResourceRef,
        hook: Hook,
        id: HookId,
    },
    HookEnded {
        resource: ResourceRef,
        hook: Hook,
        result: HookResult,
        at: Timestamp,
    },
    /// Its slot is free, or its successor's. One that is `forgotten` was not destroyed.
    Gone {
        resource: ResourceRef,
        successor: Option<Name>,
        forgotten: bool,
        at: Timestamp,
    },
    NoticeStarted {
        pool: Name,
        node: Name,
        id: HookId,
    },
    NoticeEnded {
        pool: Name,
        node: Name,
        result: HookResult,
        at: Timestamp,
    },

    WaitDeclared {
        holder: Name,
        target: Name,
        owner: Name,
        at: Timestamp,
    },
    WaitEnded {
        holder: Name,
        target: Name,
        finish: Finish,
    },
    /// It was answered or cancelled, or it expired.
    WaitClosed {
        holder: Name,
        target: Name,
    },
    /// Without an eviction it is only reported.
    Deadlocked {
        core: Vec<Name>,
        pools: Vec<Name>,
        chain: String,
        eviction: Option<Eviction>,
        at: Timestamp,
    },
    Untangled {
        holder: Name,
    },
    /// It was evicted, and never asked again.
    Abandoned {
        holder: Name,
        at: Timestamp,
    },
    /// They leave memory, and stay in the log.
    Forgotten {
        leases: Vec<LeaseId>,
        holders: Vec<Name>,
    },
}

impl PoolEvent {
    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {
        match self {
            Self::Applied { spec, inventory, dropped, .. } => {
                found.extend(inventory.iter().chain(dropped).cloned().map(Subject::Resource));
                found.push(Subject::Pool(spec.name.clone()));
            }
            Self::RemovalBegun { pool }
            | Self::Removed { pool }
            | Self::Dismissed { pool, .. }
            | Self::NoticeStarted { pool, .. }
            | Self::NoticeEnded { pool, .. } => found.push(Subject::Pool(pool.clone())),
            Self::Requested(terms) => {
                found.extend(terms.asks.iter().map(|ask| Subject::Pool(ask.pool.clone())));
                found.push(Subject::Lease(terms.id));
                found.extend((!terms.anonymous).then(|| Subject::Holder(terms.holder.clone())));
            }
            Self::Admitted { lease, .. }
            | Self::Granted { lease, .. }
            | Self::Requeued { lease, .. }
            | Self::Stalled { lease, .. }
            | Self::Revoked { lease, .. }
            | Self::Ended { lease, .. } => {
                found.extend(lease.resources.iter().cloned().map(Subject::Resource));
                found.extend(lease.pools.iter().cloned().map(Subject::Pool));
                found.push(Subject::Lease(lease.id));
                found.extend(lease.holder.clone().map(Subject::Holder));
            }
            Self::Stocked { resource, .. }
            | Self::Retired { resource, .. }
            | Self::Disabled { resource }
            | Self::Enabled { resource }
            | Self::HookStarted { resource, .. }
            | Self::HookEnded { resource, .. }
            | Self::Gone { resource, .. } => {
                found.extend([Subject::Resource(resource.id.clone()), Subject::Pool(resource.pool.clone())]);
                if let Self::Gone { successor: Some(successor), .. } = self {
                    found.push(Subject::Resource(successor.clone()));
                }
            }
            Self::WaitDeclared { holder, .. }
            | Self::WaitEnded { holder, .. }
            | Self::WaitClosed { holder, .. }
            | Self::Untangled { holder }
            | Self::Abandoned { holder, .. } => found.push(Subject::Holder(holder.clone())),
            Self::Deadlocked { core, pools, .. } => {
                found.extend(core.iter().cloned().map(Subject::Holder));
                found.extend(pools.iter().cloned().map(Subject::Pool));
            }
            Self::Forgotten { leases, holders } => {
                found.extend(leases.iter().copied().map(Subject::Lease));
                found.extend(holders.iter().cloned().map(Subject::Holder));
            }
        }
    }
}
