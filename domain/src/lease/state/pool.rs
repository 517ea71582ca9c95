//! A pool: its settings, and what has happened to it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Origin, Resource, Scope, line::Line, stock::Stock};
use crate::{
    HookId, Name, Timestamp,
    lease::{Failure, FailureKind, Hook, PoolKind, WaitTime},
    spec::PoolSpec,
};

const RECENT_WAITS: usize = 100;
const MOST_FAILURES: usize = 50;
const MOST_NOTICES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pool {
    pub(crate) spec: PoolSpec,
    /// Its last settings as a pool that makes resources, once it is of another kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) former: Option<Box<PoolSpec>>,
    pub(crate) removing: bool,
    /// What `min_idle` makes its resources for.
    pub(crate) last_key: Name,
    /// How many creates in a row have failed, and when `min_idle` may try the next.
    pub(crate) failed_creates: u32,
    pub(crate) refill_at: Timestamp,
    /// The hooks whose last run failed, and how.
    pub(crate) broken: BTreeMap<Hook, String>,
    pub(crate) failures: Vec<Failure>,
    /// What `notify` has still to tell, one at a time.
    pub(crate) notices: VecDeque<Failure>,
    pub(crate) notifying: Option<(Name, HookId)>,
    pub(crate) grants: u64,
    pub(crate) waited_ms: u64,
    pub(crate) recent_waits: VecDeque<WaitTime>,
    #[serde(skip)]
    pub(crate) stock: Stock,
    #[serde(skip)]
    pub(crate) line: Line,
}

impl Pool {
    pub(crate) fn name(&self) -> &Name {
        &self.spec.name
    }

    pub(crate) fn kind(&self) -> PoolKind {
        let spec = &self.spec;
        if !spec.resources.is_empty() {
            PoolKind::Inventory
        } else if has_hooks(spec) || spec.node.is_some() || spec.limit_per_node.is_some() || spec.min_idle > 0 {
            PoolKind::OnDemand
        } else {
            PoolKind::Semaphore
        }
    }

    /// The settings whose hooks see to the resource.
    pub(crate) fn spec_of(&self, resource: &Resource) -> &PoolSpec {
        self.former.as_deref().filter(|_| resource.origin == Origin::Made).unwrap_or(&self.spec)
    }

    pub(super) fn set_spec(&mut self, spec: PoolSpec) {
        let was_on_demand = self.kind() == PoolKind::OnDemand;
        let earlier = std::mem::replace(&mut self.spec, spec);
        if self.kind() == PoolKind::OnDemand {
            self.former = None;
        } else if was_on_demand {
            self.former = Some(earlier.into());
        }
    }

    /// `u32::MAX` if there is none.
    pub(crate) fn limit(&self, scope: Scope) -> u32 {
        let limit = match scope {
            Scope::Pool => self.spec.limit,
            Scope::Key(_) => self.spec.limit_per_key,
            Scope::Node(_) => self.spec.limit_per_node,
        };
        limit.unwrap_or(u32::MAX)
    }

    /// The limit, or the size of the inventory if that is less.
    pub(crate) fn capacity(&self) -> Option<u32> {
        let inventory = u32::try_from(self.spec.resources.len()).ok().filter(|size| *size > 0);
        self.spec.limit.into_iter().chain(inventory).min()
    }

    /// Whether the pool's settings no longer allow for the resource. It is not claimed again.
    pub(crate) fn is_rid_of(&self, resource: &Resource) -> bool {
        let is_over = |scope| self.stock.count(scope).staying > self.limit(scope);
        self.removing
            || resource.origin == Origin::Made
                && (self.kind() != PoolKind::OnDemand
                    || self.spec.node.is_some() && self.spec.node != resource.node
                    || resource.scopes().any(is_over))
    }

    /// Hides the key's waiters from the allocator while its own limit blocks them.
    pub(super) fn review_key(&mut self, key: &Name) {
        let scope = Scope::Key(key);
        self.line.review(key, self.stock.count(scope).leased < self.limit(scope));
    }

    /// A newer failure of the same thing replaces the older.
    pub(super) fn flag(&mut self, failure: Failure) {
        let is_same = |other: &Failure| {
            other.kind == failure.kind
                && (failure.kind == FailureKind::Stall
                    || failure.job.is_some() && other.job == failure.job
                    || (&other.holder, &other.resource) == (&failure.holder, &failure.resource))
        };
        self.failures.retain(|other| !is_same(other));
        if self.failures.len() == MOST_FAILURES {
            self.failures.remove(0);
        }
        self.failures.push(failure);
    }

    pub(super) fn flag_and_notify(&mut self, failure: Failure) {
        if self.spec.notify.is_some() && self.notices.len() < MOST_NOTICES {
            self.notices.push_back(failure.clone());
        }
        self.flag(failure);
    }

    /// Its own name stands for all its failures. A quarantine is a state, and stays.
    pub(super) fn dismiss(&mut self, name: &Name) {
        if name == self.name() {
            self.broken.clear();
            self.failures.clear();
        }
        self.failures.retain(|failure| !failure.is_of(name));
    }

    pub(super) fn clear_stall(&mut self) {
        if self.line.stalled == 0 {
            self.failures.retain(|failure| failure.kind != FailureKind::Stall);
        }
    }

    pub(super) fn count_wait(&mut self, wait: WaitTime) {
        self.grants += 1;
        self.waited_ms += wait.waited_ms;
        if self.recent_waits.len() == RECENT_WAITS {
            self.recent_waits.pop_front();
        }
        self.recent_waits.push_back(wait);
    }
}

/// Whether its resources need a node to run anything on.
pub(crate) fn has_hooks(spec: &PoolSpec) -> bool {
    [&spec.create, &spec.prepare, &spec.clean, &spec.destroy].iter().any(|script| script.is_some())
}
