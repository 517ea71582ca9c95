//! What the events carry.

use serde::{Deserialize, Serialize};

use crate::{
    AllocationId, IncarnationId, LeaseId, Name, Span, Timestamp,
    lease::{EndReason, ResourceState},
    spec::{LeaseAsk, Variables, is_default, settings, words},
};

settings! {
    /// A request, with all that it left open filled in.
    pub struct Terms {
        pub id: LeaseId,
        pub holder: Name,
        pub anonymous: bool,
        /// The actor that asked.
        pub owner: Name,
        /// Those of one pool are next to each other.
        pub asks: Vec<LeaseAsk>,
        pub job: Option<JobHolder>,
        pub ttl: Option<Span>,
        /// How long it queues. None is for ever.
        pub patience: Option<Span>,
        pub priority: i32,
        pub retry: bool,
        pub nested: bool,
        pub under: Option<LeaseId>,
        /// It is to get the slots of the allocation that it replaces.
        pub inherits: bool,
        pub arrival: u64,
        pub at: Timestamp,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobHolder {
    pub incarnation: IncarnationId,
    pub group: Name,
    pub allocation: AllocationId,
}

settings! {
    /// A lease, and all else that changes with it.
    pub struct LeaseRef {
        pub id: LeaseId,
        /// None if it is anonymous.
        pub holder: Option<Name>,
        pub pools: Vec<Name>,
        pub resources: Vec<Name>,
    }
}

settings! {
    pub struct ResourceRef {
        pub id: Name,
        pub pool: Name,
        pub node: Option<Name>,
    }
}

settings! {
    pub struct Admission {
        /// One for each unit that was asked for.
        pub claims: Vec<Claim>,
        pub overtook: Vec<LeaseId>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    Slot {
        id: Name,
        number: u32,
    },
    /// A fixed resource that had no node gets one here, if it has hooks to run.
    Existing {
        id: Name,
        node: Option<Name>,
    },
    /// It is made once the resource that it `replaces` is gone.
    New {
        id: Name,
        node: Name,
        replaces: Option<Name>,
        not_before: Timestamp,
    },
}

impl Claim {
    pub(in crate::lease) fn id(&self) -> &Name {
        let (Self::Slot { id, .. } | Self::Existing { id, .. } | Self::New { id, .. }) = self;
        id
    }
}

settings! {
    pub struct Ending {
        pub reason: EndReason = EndReason::Released,
        /// The actor, if one ended it.
        pub by: Option<Name>,
        pub detail: String,
        /// The holder says that its work failed.
        pub failed: bool,
        pub at: Timestamp,
    }
}

impl Ending {
    pub(in crate::lease) fn new(reason: EndReason, detail: impl Into<String>, at: Timestamp) -> Self {
        Self { reason, detail: detail.into(), at, ..Self::default() }
    }
}

words! {
    pub enum Retirement {
        IdleTimeout = "idle-timeout",
        /// The pool's settings no longer allow for it.
        Surplus = "surplus",
        /// A create has failed, perhaps for lack of disk.
        MakeRoom = "make-room",
        Override = "override",
        /// Another agent, with another folder, has become its node.
        Lost = "lost",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookResult {
    Succeeded {
        #[serde(default, skip_serializing_if = "is_default")]
        env: Variables,
    },
    /// Through no fault of its own, so it runs again.
    Lost,
    Failed {
        message: String,
        then: ResourceState,
        not_before: Timestamp,
    },
}

/// How what was waited for ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub failed: bool,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub victim: Name,
    /// Why this one.
    pub reason: String,
    /// What must finish before it runs again. None: it does not.
    pub retry_after: Option<Vec<Name>>,
    /// The request that gets the freed slots.
    pub heir: Option<LeaseId>,
}
