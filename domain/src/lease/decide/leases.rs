//! The holders' commands.

use crate::{
    Actor, LeaseId, Name, Refusal, Role, Timestamp,
    lease::{
        CancelWait, EndReason, HolderState, LeaseState, PoolEvent, Release,
        event::Ending,
        state::{Holder, Lease, Pools},
        terms::invalid,
    },
};

const MOST_WAITERS: usize = 100_000;
/// Live leases of one holder, so that its eviction fits in one record.
const MOST_LEASES: usize = 1000;
/// Declared waits of one holder.
const MOST_WAITS: usize = 256;

impl Pools {
    pub(in crate::lease) fn check_request(&self, lease: &Lease, actor: &Actor) -> Result<(), Refusal> {
        if let Some(holder) = self.holders.get(&lease.terms.holder) {
            check_speaks_for(actor, holder)?;
            let is_running_again = holder.state == HolderState::HeldBack || holder.has_finished();
            if !is_running_again || lease.terms.nested {
                check_not_evicted(holder)?;
            }
            if holder.leases.len() >= MOST_LEASES {
                let detail = format!("holder {} has {MOST_LEASES} leases, which is the limit", holder.name);
                return Err(Refusal::conflict("busy", detail));
            }
        }
        if let Some(cause) = self.never_fits(lease) {
            return Err(Refusal::conflict("unsatisfiable", cause));
        }
        match lease.pools().find(|pool| self.pools[*pool].line.waiters.len() >= MOST_WAITERS) {
            Some(pool) => {
                Err(Refusal::conflict("busy", format!("pool {pool} has {MOST_WAITERS} waiters, which is the limit")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn decide_release(
        &self,
        release: &Release,
        actor: &Actor,
        at: Timestamp,
    ) -> Result<Vec<PoolEvent>, Refusal> {
        let lease = self.own(release.lease, actor)?;
        if lease.terms.job.is_some() {
            let (id, holder) = (lease.id(), &lease.terms.holder);
            let detail = format!("lease {id} ends with the allocation {holder}; stop the job, or revoke the lease");
            return Err(Refusal::conflict("in_use", detail));
        }
        let reason = if lease.granted.is_some() { EndReason::Released } else { EndReason::Cancelled };
        let ending = Ending { reason, by: Some(actor.name.clone()), failed: release.failed, at, ..Ending::default() };
        Ok(vec![self.ending(lease, ending)])
    }

    pub(in crate::lease) fn live(&self, id: LeaseId) -> Result<&Lease, Refusal> {
        let unknown =
            || Refusal::not_found(format!("no lease has the id {id}, or it ended long ago; see `berth audit list`"));
        let lease = self.leases.get(&id).ok_or_else(unknown)?;
        if lease.is_live() { Ok(lease) } else { Err(Refusal::conflict("lease_ended", lease.tell_end())) }
    }

    /// A live lease that the actor may renew or release.
    pub(in crate::lease) fn own(&self, id: LeaseId, actor: &Actor) -> Result<&Lease, Refusal> {
        let lease = self.live(id)?;
        if lease.terms.owner == actor.name || actor.role.includes(Role::Operate) {
            return Ok(lease);
        }
        let owner = &lease.terms.owner;
        Err(Refusal::forbidden(format!("lease {id} belongs to the token {owner}; only it or an operator may do that")))
    }

    /// A lease that is being revoked keeps that as its reason.
    pub(in crate::lease) fn ending(&self, lease: &Lease, ending: Ending) -> PoolEvent {
        let ending = lease.ending.clone().map(|earlier| Ending { at: ending.at, ..earlier }).unwrap_or(ending);
        PoolEvent::Ended { lease: self.lease_ref(lease), ending }
    }

    pub(in crate::lease) fn revocation(&self, lease: &Lease, ending: Ending) -> Option<PoolEvent> {
        match lease.state {
            LeaseState::Queued | LeaseState::Preparing => Some(self.ending(lease, ending)),
            LeaseState::Held => Some(PoolEvent::Revoked { lease: self.lease_ref(lease), ending }),
            LeaseState::Revoking | LeaseState::Ended => None,
        }
    }

    pub(in crate::lease) fn requeuing(&self, lease: &Lease, cause: String, setback: bool, at: Timestamp) -> PoolEvent {
        PoolEvent::Requeued { lease: self.lease_ref(lease), cause, setback, at }
    }

    pub(in crate::lease) fn check_wait(&self, holder: &Name, target: &Name, actor: &Actor) -> Result<(), Refusal> {
        holder.check("holder's name")?;
        target.check("name to wait for")?;
        let Some(known) = self.holders.get(holder) else { return Ok(()) };
        check_speaks_for(actor, known)?;
        check_not_evicted(known)?;
        if known.waits.len() >= MOST_WAITS && !known.waits.contains_key(target) {
            return Err(invalid(format!("holder {holder} has {MOST_WAITS} waits, which is the limit")));
        }
        Ok(())
    }

    /// Declares the wait, or closes it if it is over.
    pub(super) fn decide_wait(
        &self,
        holder: Name,
        target: Name,
        actor: &Actor,
        at: Timestamp,
    ) -> Result<Vec<PoolEvent>, Refusal> {
        self.check_wait(&holder, &target, actor)?;
        Ok(match self.holders.get(&holder).and_then(|known| known.waits.get(&target)) {
            None => vec![PoolEvent::WaitDeclared { holder, target, owner: actor.name.clone(), at }],
            Some(None) => Vec::new(),
            Some(Some(_)) => vec![PoolEvent::WaitClosed { holder, target }],
        })
    }

    pub(super) fn decide_cancel_wait(&self, cancel: CancelWait, actor: &Actor) -> Result<Vec<PoolEvent>, Refusal> {
        let CancelWait { holder, target } = cancel;
        let Some(known) = self.holders.get(&holder) else { return Ok(Vec::new()) };
        check_speaks_for(actor, known)?;
        // Those of an evicted holder are what holds it back.
        let is_its_own = known.waits.contains_key(&target) && known.state != HolderState::HeldBack;
        Ok(Vec::from_iter(is_its_own.then_some(PoolEvent::WaitClosed { holder, target })))
    }

    pub(super) fn decide_holder_expiry(&self, name: &Name, at: Timestamp) -> Vec<PoolEvent> {
        let Some(holder) = self.holders.get(name).filter(|holder| holder.is_timed()) else { return Vec::new() };
        if holder.state == HolderState::HeldBack {
            return vec![PoolEvent::Abandoned { holder: name.clone(), at }];
        }
        holder
            .waits
            .keys()
            .map(|target| PoolEvent::WaitClosed { holder: name.clone(), target: target.clone() })
            .collect()
    }
}

/// Whoever could act as another's holder could get it evicted.
fn check_speaks_for(actor: &Actor, holder: &Holder) -> Result<(), Refusal> {
    let is_open = holder.has_finished() || holder.job.is_some();
    if is_open || holder.owner == actor.name || actor.role.includes(Role::Operate) {
        return Ok(());
    }
    let Holder { name, owner, .. } = holder;
    Err(Refusal::forbidden(format!("holder {name} is in use by the token {owner}; choose another name")))
}

fn check_not_evicted(holder: &Holder) -> Result<(), Refusal> {
    // A nested lease may outlast the outer one, and be evicted after that.
    match holder.evicted.as_ref().filter(|_| !holder.has_finished() || holder.revoking > 0) {
        Some(chain) => Err(Refusal::conflict(
            "deadlock",
            format!("holder {} was evicted to break a deadlock: {chain}", holder.name),
        )),
        None => Ok(()),
    }
}
