//! The commands about pools, leases and waits. The command line sends these structs as their bodies.

use serde::Serialize;

use crate::{
    LeaseId, Name, Span,
    spec::{LeaseAsk, Patience, PoolSpec, Variables, settings, words},
};

pub const DEFAULT_TTL: Span = Span::seconds(30);

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseRequest {
    /// All the pools of one file, or none. Answers `{"pools": [names], "changed"}`.
    ApplyPool(Vec<PoolSpec>),
    RemovePool {
        pool: Name,
    },
    Override {
        resource: Name,
        action: Override,
    },
    /// Answers as [`crate::Cell::renewal`] does.
    Acquire(Box<Acquire>),
    Release(Release),
    Revoke(Revoke),
    /// Answers `{"finished", "failed", "detail"}`. Repeating it records nothing until the wait is over.
    DeclareWait(DeclareWait),
    CancelWait(CancelWait),
}

impl LeaseRequest {
    pub fn name(&self) -> &'static str {
        match self {
            Self::ApplyPool(_) => "ApplyPool",
            Self::RemovePool { .. } => "RemovePool",
            Self::Override { action: Override::Disable, .. } => "DisableResource",
            Self::Override { action: Override::Enable, .. } => "EnableResource",
            Self::Override { action: Override::Destroy, .. } => "DestroyResource",
            Self::Override { action: Override::Forget, .. } => "ForgetResource",
            Self::Acquire(_) => "AcquireLease",
            Self::Release(_) => "ReleaseLease",
            Self::Revoke(_) => "RevokeLease",
            Self::DeclareWait(_) => "DeclareWait",
            Self::CancelWait(_) => "CancelWait",
        }
    }
}

words! {
    /// What an operator may do to a resource.
    pub enum Override {
        Disable = "disable",
        Enable = "enable",
        Destroy = "destroy",
        Forget = "forget",
    }
}

settings! {
    /// Either `pool`, with the four fields after it, or `requests`.
    pub struct Acquire {
        pub pool: Option<Name>,
        pub key: Option<Name>,
        pub labels: Option<Variables>,
        pub count: Option<u32>,
        pub params: Option<Variables>,
        pub requests: Vec<LeaseAsk>,
        /// None: the lease is its own holder.
        pub holder: Option<Name>,
        pub ttl: Option<Span>,
        /// None: what its pools say.
        pub wait: Option<Patience>,
        /// The higher goes first.
        pub priority: i32,
        /// The holder may be stopped and run again to break a deadlock.
        pub retry: bool,
        /// It is asked for under another lease of the holder, whose end is the holder's end.
        pub nested: bool,
        /// Which lease that is. The holder's nested leases that are not above it do not wait for it.
        pub under: Option<LeaseId>,
    }
}

/// Not a [`LeaseRequest`], since it changes nothing: see [`crate::Cell::renewal`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Renew {
    pub lease: LeaseId,
    /// How long the answer may wait for a change of state.
    pub block: Option<Span>,
    /// The state that the caller knows. Without it, the one that it was last told.
    pub state: Option<super::LeaseState>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Release {
    pub lease: LeaseId,
    /// The work failed, which those who wait for the holder are told.
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Revoke {
    pub lease: LeaseId,
    /// For the holder.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeclareWait {
    pub holder: Name,
    /// A job or a holder.
    #[serde(rename = "for")]
    pub target: Name,
    /// How long the answer may wait for the end.
    pub block: Option<Span>,
    /// Set when a blocked request is looked at again, so that it does not bring back a wait cancelled meanwhile.
    #[serde(skip)]
    pub resumed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CancelWait {
    pub holder: Name,
    #[serde(rename = "for")]
    pub target: Name,
}
