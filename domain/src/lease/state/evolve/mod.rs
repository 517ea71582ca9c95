//! How each event changes the state.

mod holders;
mod leases;
mod resources;

use super::{HookOwner, Pools};
use crate::{
    Name, Timestamp,
    lease::{Failure, FailureKind, PoolEvent, event::HookResult},
};

impl Pools {
    pub(in crate::lease) fn evolve(&mut self, event: PoolEvent) {
        match event {
            PoolEvent::Applied { spec, inventory, dropped, at } => self.apply_spec(*spec, &inventory, &dropped, at),
            PoolEvent::RemovalBegun { pool } => self.pool_mut(&pool).removing = true,
            PoolEvent::Removed { pool } => drop(self.pools.remove(&pool)),
            PoolEvent::Dismissed { pool, name } => self.pool_mut(&pool).dismiss(&name),
            PoolEvent::Requested(terms) => self.request(*terms),
            PoolEvent::Admitted { lease, admission, at } => self.admit(lease.id, admission, at),
            PoolEvent::Granted { lease, admission, fence, at } => {
                if let Some(admission) = admission {
                    self.admit(lease.id, admission, at);
                }
                self.grant(&lease, fence, at);
            }
            PoolEvent::Requeued { lease, cause, setback, at } => self.requeue(lease.id, cause, setback, at),
            PoolEvent::Stalled { lease, message, at } => self.stall(&lease, &message, at),
            PoolEvent::Revoked { lease, ending } => self.revoke(lease.id, ending),
            PoolEvent::Ended { lease, ending } => self.end(&lease, ending),
            PoolEvent::Stocked { resource, key, at } => self.stock(resource, key, at),
            PoolEvent::Retired { resource, at, .. } => self.retire(&resource.id, at),
            PoolEvent::Disabled { resource } => self.change_resource(&resource.id, |resource| resource.disabled = true),
            PoolEvent::Enabled { resource } => self.change_resource(&resource.id, |resource| {
                (resource.disabled, resource.not_before) = (false, Timestamp::default());
            }),
            PoolEvent::HookStarted { resource, hook, id } => self.start_hook(resource, hook, id),
            PoolEvent::HookEnded { resource, hook, result, at } => self.end_hook(&resource, hook, result, at),
            PoolEvent::Gone { resource, forgotten, at, .. } => self.discard(&resource.id, forgotten, at),
            PoolEvent::NoticeStarted { pool, node, id } => {
                self.pool_mut(&pool).notifying = Some((node.clone(), id));
                self.index.hooks.insert((node, id), HookOwner::Notice { pool });
            }
            PoolEvent::NoticeEnded { pool, result, at, .. } => self.end_notice(&pool, result, at),
            PoolEvent::WaitDeclared { holder, target, owner, at } => self.declare_wait(&holder, target, owner, at),
            PoolEvent::WaitEnded { holder, target, finish } => self.end_wait(&holder, target, finish),
            PoolEvent::WaitClosed { holder, target } => self.close_wait(&holder, &target),
            PoolEvent::Deadlocked { core, pools, chain, eviction, at } => {
                self.flag_deadlock(&core, &pools, &chain, eviction, at);
            }
            PoolEvent::Untangled { holder } => self.change_holder(&holder, |holder| holder.deadlocked = None),
            PoolEvent::Abandoned { holder, at } => self.change_holder(&holder, |holder| {
                holder.failed = true;
                holder.finish(at);
            }),
            PoolEvent::Forgotten { leases, holders } => {
                self.ended.drain(..leases.len());
                for lease in &leases {
                    self.leases.remove(lease);
                }
                for holder in &holders {
                    self.remove_holder(holder);
                }
            }
        }
    }

    fn end_notice(&mut self, name: &Name, result: HookResult, at: Timestamp) {
        let pool = self.pool_mut(name);
        let run = pool.notifying.take();
        if result != HookResult::Lost {
            pool.notices.pop_front();
        }
        if let HookResult::Failed { message, .. } = result {
            pool.flag(Failure::new(FailureKind::Hook, message, at));
        }
        if let Some(run) = run {
            self.index.hooks.remove(&run);
        }
    }
}

impl Failure {
    fn new(kind: FailureKind, message: String, time: Timestamp) -> Self {
        Self { kind, time, message, holder: None, job: None, lease: None, resource: None }
    }

    pub(in crate::lease) fn is_of(&self, name: &str) -> bool {
        self.holder.as_deref() == Some(name)
            || self.job.as_deref() == Some(name)
            || self.resource.as_deref() == Some(name)
            || self.lease.is_some() && self.lease == name.parse().ok()
    }
}
