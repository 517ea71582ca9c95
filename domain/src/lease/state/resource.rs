//! A resource: one of the things under a pool's limit.

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::{
    HookId, LeaseId, Name, Timestamp,
    lease::{Hook, ResourceState},
    spec::Variables,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Resource {
    /// Unique in the cell.
    pub(crate) id: Name,
    pub(crate) pool: Name,
    pub(crate) origin: Origin,
    pub(crate) key: Name,
    /// What `clean` is told, since a fixed resource may already be claimed for another key.
    pub(crate) last_key: Name,
    pub(crate) node: Option<Name>,
    pub(crate) state: ResourceState,
    pub(crate) since: Timestamp,
    /// The lease that has claimed it, which may be before it is ready.
    pub(crate) lease: Option<LeaseId>,
    pub(crate) wear: Wear,
    pub(crate) has_folder: bool,
    pub(crate) disabled: bool,
    /// It is destroyed as soon as nothing uses it.
    pub(crate) doomed: bool,
    /// The resource that takes its slot once it is gone.
    pub(crate) successor: Option<Name>,
    /// Set while it is only a plan for another's slot.
    pub(crate) replaces: Option<Predecessor>,
    pub(crate) hook: Option<(Hook, HookId)>,
    /// Runs of the hook that is owed now.
    pub(crate) attempts: u32,
    pub(crate) not_before: Timestamp,
    /// How its last hook failed, until one succeeds.
    pub(crate) fault: Option<String>,
    /// What its hooks wrote to `$BERTH_OUTPUT`. What `prepare` wrote lasts for one lease.
    pub(crate) output: Variables,
    pub(crate) prepare_output: Variables,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    #[default]
    Made,
    /// A semaphore's numbered slot, which exists only while it is leased.
    Slot(u32),
    Fixed(Declared),
}

/// What a pool's inventory says of a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Declared {
    pub(crate) name: Name,
    pub(crate) node: Option<Name>,
    pub(crate) labels: Variables,
    pub(crate) env: Variables,
    /// Higher the fewer others share its labels.
    pub(crate) rarity: u64,
}

/// How far its lease has got with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wear {
    #[default]
    Untouched,
    /// `prepare` has begun and not succeeded, so it may still be running.
    Preparing,
    Prepared,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Predecessor {
    pub(crate) id: Name,
    pub(crate) same_key: bool,
    pub(crate) same_node: bool,
}

impl Resource {
    pub(crate) fn declared(&self) -> Option<&Declared> {
        match &self.origin {
            Origin::Fixed(declared) => Some(declared),
            _ => None,
        }
    }

    /// As its hooks and its holder know it.
    pub(crate) fn name(&self) -> &Name {
        self.declared().map_or(&self.id, |declared| &declared.name)
    }

    pub(crate) fn is_slot(&self) -> bool {
        matches!(self.origin, Origin::Slot(_))
    }

    /// Whether it is a fixed resource with all these labels.
    pub(crate) fn matches(&self, labels: &Variables) -> bool {
        self.declared().is_some_and(|declared| crate::lease::fit::has_labels(&declared.labels, labels))
    }

    /// Nothing has been done to make it.
    pub(crate) fn is_only_planned(&self) -> bool {
        self.origin == Origin::Made && self.state == ResourceState::Creating && self.attempts == 0
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.doomed || self.successor.is_some() || self.state == ResourceState::Destroying
    }

    /// Whether a request may claim it: it is idle, or will be.
    pub(crate) fn is_free(&self) -> bool {
        use ResourceState::{Cleaning, Creating, Idle};
        self.lease.is_none() && !self.disabled && !self.is_leaving() && matches!(self.state, Creating | Idle | Cleaning)
    }

    /// The limits that it counts against.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        [Scope::Pool, Scope::Key(&self.key)].into_iter().chain(self.node.as_ref().map(Scope::Node))
    }

    pub(super) fn enter(&mut self, state: ResourceState, at: Timestamp) {
        (self.state, self.since, self.attempts) = (state, at, 0);
    }

    /// Takes the steps that need no decision.
    pub(super) fn come_to_rest(&mut self) {
        if self.state == ResourceState::Idle && self.lease.is_some() {
            self.state = ResourceState::Assigned;
        } else if self.state == ResourceState::Idle && self.is_leaving() {
            self.state = ResourceState::Destroying;
        }
        if let Origin::Fixed(Declared { node: node @ Some(_), .. }) = &self.origin
            && *node != self.node
            && self.lease.is_none()
            && self.hook.is_none()
            && self.wear != Wear::Preparing
        {
            (self.node, self.has_folder) = (node.clone(), false);
        }
    }
}
