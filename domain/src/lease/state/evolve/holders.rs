//! The events of holders, their waits and their deadlocks.

use crate::{
    LeaseId, Name, Timestamp,
    lease::{
        EndReason, Failure, FailureKind, HolderState, LeaseState,
        event::{Eviction, Finish, Terms},
        state::{Holder, Pools, Tally},
    },
};

impl Pools {
    /// Adds a request to its holder, whose next life it may begin.
    pub(super) fn join_holder(&mut self, terms: &Terms) -> HolderState {
        self.meet_holder(&terms.holder, &terms.owner, terms.at);
        self.change_holder(&terms.holder, |holder| {
            if !matches!(holder.state, HolderState::Live | HolderState::HeldBack) {
                (holder.state, holder.since, holder.born) = (HolderState::Live, terms.at, terms.arrival);
                (holder.owner, holder.anonymous) = (terms.owner.clone(), terms.anonymous);
                (holder.failed, holder.last, holder.evictions, holder.evicted) = (false, None, 0, None);
                holder.job = terms.job.as_ref().map(|job| job.incarnation);
            }
            holder.tally(terms.id, LeaseState::Queued, Tally::In);
        });
        self.holders[&terms.holder].state
    }

    /// A holder finishes with its last outer lease, unless it was evicted and will run again.
    pub(super) fn leave_holder(&mut self, id: LeaseId) {
        let lease = &self.leases[&id];
        let ending = lease.ending.as_ref().expect("an ended lease has an ending");
        let (name, nested, at) = (lease.terms.holder.clone(), lease.terms.nested, ending.at);
        let holder = &self.holders[&name];
        let runs_again = holder.state == HolderState::HeldBack && ending.reason == EndReason::Deadlock;
        if runs_again || holder.has_finished() {
            return;
        }
        let is_over = self.live_leases(holder).all(|other| other.terms.nested && !nested);
        let failed = ending.failed || ending.reason != EndReason::Released;
        let is_nameless = holder.anonymous || holder.job.is_some();
        if is_nameless
            && holder.leases.is_empty()
            && holder.waits.is_empty()
            && self.waiting_for(&name).next().is_none()
        {
            return self.remove_holder(&name);
        }
        self.change_holder(&name, |holder| {
            if !nested || is_over {
                (holder.failed, holder.last) = (holder.failed || failed, Some(id));
            }
            if is_over {
                holder.finish(at);
            }
        });
    }

    fn meet_holder(&mut self, name: &Name, owner: &Name, at: Timestamp) {
        let new = || Holder { name: name.clone(), owner: owner.clone(), since: at, ..Holder::default() }.into();
        self.holders.entry(name.clone()).or_insert_with(new);
    }

    pub(super) fn declare_wait(&mut self, name: &Name, target: Name, owner: Name, at: Timestamp) {
        self.meet_holder(name, &owner, at);
        self.change_holder(name, |holder| drop(holder.waits.insert(target, None)));
    }

    pub(super) fn end_wait(&mut self, name: &Name, target: Name, finish: Finish) {
        self.change_holder(name, |holder| {
            if holder.state == HolderState::HeldBack {
                holder.waits.remove(&target);
            } else {
                holder.waits.insert(target, Some(finish));
            }
        });
    }

    pub(super) fn close_wait(&mut self, name: &Name, target: &Name) {
        self.change_holder(name, |holder| drop(holder.waits.remove(target)));
        let holder = &self.holders[name];
        if holder.state == HolderState::Waiting && holder.waits.is_empty() {
            self.remove_holder(name);
        }
    }

    pub(super) fn flag_deadlock(
        &mut self,
        core: &[Name],
        pools: &[Name],
        chain: &str,
        eviction: Option<Eviction>,
        at: Timestamp,
    ) {
        let holder = eviction.as_ref().map(|eviction| &eviction.victim).or(core.first()).cloned();
        let message = crate::lease::story::deadlock(chain, eviction.as_ref());
        for pool in pools {
            let failure =
                Failure { holder: holder.clone(), ..Failure::new(FailureKind::Deadlock, message.clone(), at) };
            self.pool_mut(pool).flag_and_notify(failure);
        }
        let Some(Eviction { victim, retry_after, heir, .. }) = eviction else {
            for name in core {
                self.change_holder(name, |holder| holder.deadlocked = Some(chain.to_owned()));
            }
            return;
        };
        self.change_holder(&victim, |holder| {
            (holder.deadlocked, holder.evicted) = (None, Some(chain.to_owned()));
            holder.evictions += 1;
            if retry_after.is_some() {
                (holder.state, holder.since) = (HolderState::HeldBack, at);
            }
            holder.waits = retry_after.into_iter().flatten().map(|target| (target, None)).collect();
        });
        if let Some(heir) = heir {
            self.change_lease(heir, |lease| lease.heir = true);
        }
    }
}
