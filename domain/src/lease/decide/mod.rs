//! What the aggregate makes of each command.

mod leases;
mod pools;

use super::{
    CancelWait, Override, PoolEvent, Release,
    event::{Claim, Ending, LeaseRef, ResourceRef, Terms},
    state::{Lease, Pools, Resource},
};
use crate::{Actor, LeaseId, Name, Refusal, Timestamp, protocol::HookReport, spec::PoolSpec};

#[derive(Clone, Debug, PartialEq)]
pub enum PoolCommand {
    Apply {
        specs: Vec<PoolSpec>,
        at: Timestamp,
    },
    Remove {
        pool: Name,
    },
    Override {
        resource: Name,
        action: Override,
        at: Timestamp,
    },
    Dismiss {
        name: Name,
    },
    Request {
        terms: Box<Terms>,
        actor: Actor,
    },
    Release {
        release: Release,
        actor: Actor,
        at: Timestamp,
    },
    /// Ends a request. A lease that is held is only told to end.
    Revoke {
        lease: LeaseId,
        ending: Ending,
    },
    /// The holder is known to be dead. An ended lease is left as it is.
    End {
        lease: LeaseId,
        ending: Ending,
    },
    FinishHook {
        node: Name,
        report: HookReport,
        at: Timestamp,
    },
    DeclareWait {
        holder: Name,
        target: Name,
        actor: Actor,
        at: Timestamp,
    },
    CancelWait {
        cancel: CancelWait,
        actor: Actor,
    },
    ExpireHolder {
        holder: Name,
        at: Timestamp,
    },
}

impl Pools {
    pub(super) fn decide(&self, command: PoolCommand) -> Result<Vec<PoolEvent>, Refusal> {
        match command {
            PoolCommand::Apply { specs, at } => self.decide_apply(specs, at),
            PoolCommand::Remove { pool } => self.decide_remove(&pool),
            PoolCommand::Override { resource, action, at } => self.decide_override(&resource, action, at),
            PoolCommand::Dismiss { name } => Ok(self.decide_dismiss(&name)),
            PoolCommand::Request { terms, actor } => {
                let lease = Lease::new(*terms);
                self.check_request(&lease, &actor)?;
                Ok(vec![PoolEvent::Requested(lease.terms.into())])
            }
            PoolCommand::Release { release, actor, at } => self.decide_release(&release, &actor, at),
            PoolCommand::Revoke { lease, ending } => Ok(Vec::from_iter(self.revocation(self.live(lease)?, ending))),
            PoolCommand::End { lease, ending } => {
                Ok(Vec::from_iter(self.live(lease).map(|it| self.ending(it, ending))))
            }
            PoolCommand::FinishHook { node, report, at } => Ok(self.decide_hook_end(node, report, at)),
            PoolCommand::DeclareWait { holder, target, actor, at } => self.decide_wait(holder, target, &actor, at),
            PoolCommand::CancelWait { cancel, actor } => self.decide_cancel_wait(cancel, &actor),
            PoolCommand::ExpireHolder { holder, at } => Ok(self.decide_holder_expiry(&holder, at)),
        }
    }

    pub(super) fn lease_ref(&self, lease: &Lease) -> LeaseRef {
        LeaseRef {
            id: lease.id(),
            holder: (!lease.terms.anonymous).then(|| lease.terms.holder.clone()),
            pools: lease.pools().cloned().collect(),
            resources: self.units(lease).filter(|unit| !unit.is_slot()).map(|unit| unit.id.clone()).collect(),
        }
    }
}

impl LeaseRef {
    pub(super) fn add_claims(&mut self, claims: &[Claim]) {
        for claim in claims.iter().filter(|claim| !matches!(claim, Claim::Slot { .. })) {
            self.resources.push(claim.id().clone());
            if let Claim::New { replaces: Some(victim), .. } = claim {
                self.resources.push(victim.clone());
            }
        }
    }
}

impl Resource {
    pub(super) fn reference(&self) -> ResourceRef {
        ResourceRef { id: self.id.clone(), pool: self.pool.clone(), node: self.node.clone() }
    }
}
