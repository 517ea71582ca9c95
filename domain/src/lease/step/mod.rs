//! Where the pools meet the rest of a step.

mod owed;

pub(crate) use owed::{LeaseScratch, LeaseTopic, react, resume, settle};
use serde_json::{Value, json};

use super::{
    Acquire, DEFAULT_TTL, DeclareWait, EndReason, LeaseRequest, LeaseState, PoolCommand, PoolEvent, Revoke, allocator,
    event::{Admission, Claim, Ending, Finish, Retirement},
    explain, show,
    state::{Lease, Origin},
    terms::invalid,
    waits,
};
use crate::{Cell, Event, LeaseId, Living, Name, Refusal, Span, aggregate, cell::Step, protocol::HookReport};

/// On top of the TTL, for a holder that does not confirm its stop.
const REVOCATION_GRACE: Span = Span::seconds(2);
const REASON_BYTES: usize = 1024;

/// A command's result, rendered after the step has settled.
pub(crate) enum LeaseAnswer {
    Ready(Value),
    Lease(LeaseId),
    Wait { holder: Name, target: Name, finish: Option<Finish> },
}

pub(crate) fn request(step: &mut Step, request: LeaseRequest) -> Result<LeaseAnswer, Refusal> {
    let (at, actor) = (step.now, step.actor.clone());
    let result = match request {
        LeaseRequest::Acquire(request) => return acquire(step, *request).map(LeaseAnswer::Lease),
        LeaseRequest::DeclareWait(wait) => return declare_wait(step, wait),
        LeaseRequest::Release(release) => {
            let lease = release.lease;
            return execute(step, PoolCommand::Release { release, actor, at }).map(|_| LeaseAnswer::Lease(lease));
        }
        LeaseRequest::Revoke(Revoke { lease, reason }) => {
            let reason = reason.unwrap_or_default();
            if reason.len() > REASON_BYTES {
                return Err(invalid(format!("the reason has {} bytes; the limit is {REASON_BYTES}", reason.len())));
            }
            let ending = Ending { by: Some(actor.name), ..Ending::new(EndReason::Revoked, reason, at) };
            return execute(step, PoolCommand::Revoke { lease, ending }).map(|_| LeaseAnswer::Lease(lease));
        }
        LeaseRequest::ApplyPool(specs) => {
            let names: Vec<_> = specs.iter().map(|spec| spec.name.clone()).collect();
            json!({ "changed": execute(step, PoolCommand::Apply { specs, at })?, "pools": names })
        }
        LeaseRequest::RemovePool { pool } => {
            json!({ "changed": execute(step, PoolCommand::Remove { pool: pool.clone() })?, "pool": pool })
        }
        LeaseRequest::Override { resource, action } => {
            let changed = execute(step, PoolCommand::Override { resource: resource.clone(), action, at })?;
            json!({ "changed": changed, "resource": resource })
        }
        LeaseRequest::CancelWait(cancel) => {
            json!({ "changed": execute(step, PoolCommand::CancelWait { cancel, actor })? })
        }
    };
    Ok(LeaseAnswer::Ready(result))
}

fn acquire(step: &mut Step, request: Acquire) -> Result<LeaseId, Refusal> {
    let pools = &step.cell.pools;
    let lease = Lease::new(pools.terms(request, step.ids.fresh(), &step.actor.name, step.now)?);
    let is_evicted =
        pools.holders.get(&lease.terms.holder).is_some_and(|holder| holder.evicted.is_some() && !holder.has_finished());
    let mut admission = None;
    if lease.terms.patience == Some(Span::ZERO) && !is_evicted {
        pools.check_request(&lease, &step.actor)?;
        let busy =
            || Refusal::conflict("busy", format!("{}; use --wait to queue", explain::obstacle(step.cell, &lease)));
        let choice = allocator::without_waiting(step.cell, &lease).ok_or_else(busy)?;
        admission = Some(choice.admission(pools, &mut step.ids, step.now));
    }
    let id = lease.id();
    execute(step, PoolCommand::Request { terms: lease.terms.into(), actor: step.actor.clone() })?;
    if let Some((id, admission)) = admission {
        admit(step, id, admission);
    }
    Ok(id)
}

/// A semaphore has nothing to prepare, so one event does for it.
fn admit(step: &mut Step, id: LeaseId, admission: Admission) {
    let (pools, at) = (&step.cell.pools, step.now);
    let mut lease = pools.lease_ref(&pools.leases[&id]);
    lease.add_claims(&admission.claims);
    let event = if admission.claims.iter().all(|claim| matches!(claim, Claim::Slot { .. })) {
        PoolEvent::Granted { lease, admission: Some(admission), fence: pools.next_fence(at), at }
    } else {
        PoolEvent::Admitted { lease, admission, at }
    };
    conclude(step, event);
}

fn declare_wait(
    step: &mut Step,
    DeclareWait { holder, target, resumed, .. }: DeclareWait,
) -> Result<LeaseAnswer, Refusal> {
    let (cell, actor) = (&*step.cell, step.actor.clone());
    cell.pools.check_wait(&holder, &target, &actor)?;
    if holder == target && cell.jobs.named(&target).is_none() {
        return Err(invalid(format!("holder {holder} cannot wait for itself")));
    }
    let declared = cell.pools.holders.get(&holder).and_then(|holder| holder.waits.get(&target));
    let finish = declared.map_or_else(|| waits::finish_of(cell, &target), Clone::clone);
    if declared.is_some() || finish.is_none() && !resumed {
        execute(
            step,
            PoolCommand::DeclareWait { holder: holder.clone(), target: target.clone(), actor, at: step.now },
        )?;
    }
    Ok(LeaseAnswer::Wait { holder, target, finish })
}

impl LeaseAnswer {
    pub(crate) fn render(self, cell: &Cell) -> Value {
        match self {
            Self::Ready(result) => result,
            Self::Lease(id) => show::answer(cell, &cell.pools.leases[&id]),
            Self::Wait { holder, target, finish } => {
                let (finished, failed) = (finish.is_some(), finish.as_ref().is_some_and(|finish| finish.failed));
                let detail =
                    finish.map(|finish| finish.detail).unwrap_or_else(|| match waits::Party::named(cell, &target) {
                        Some(_) => format!("{target} has not finished"),
                        None => format!("{target} has not been seen yet"),
                    });
                json!({ "holder": holder, "for": target, "finished": finished, "failed": failed, "detail": detail })
            }
        }
    }
}

/// Whether it changed anything.
pub(super) fn execute(step: &mut Step, command: PoolCommand) -> Result<bool, Refusal> {
    let events = aggregate::execute(&mut step.cell.pools, command)?;
    let has_changed = !events.is_empty();
    step.record(events.into_iter().map(Event::Pool));
    Ok(has_changed)
}

pub(super) fn execute_surely(step: &mut Step, command: PoolCommand) -> bool {
    execute(step, command).expect("this command is never refused")
}

/// Records what follows from the state of the whole cell, which no one aggregate could decide.
fn conclude(step: &mut Step, event: PoolEvent) {
    step.cell.pools.evolve(event.clone());
    step.record([Event::Pool(event)]);
}

pub(crate) fn living(cell: &Cell) -> Vec<Living> {
    let leases = cell.pools.leases.keys().copied().map(Living::Lease);
    let holders = cell.pools.holders.keys().cloned().map(Living::Holder);
    leases.chain(holders).filter(|living| ttl(cell, living).is_some()).collect()
}

pub(crate) fn ttl(cell: &Cell, living: &Living) -> Option<Span> {
    match living {
        Living::Lease(id) => {
            let lease = cell.pools.leases.get(id).filter(|lease| lease.is_live())?;
            let grace = if lease.state == LeaseState::Revoking { REVOCATION_GRACE } else { Span::ZERO };
            lease.terms.ttl.map(|ttl| Span(ttl.0 + grace.0))
        }
        Living::Holder(name) => cell.pools.holders.get(name).filter(|holder| holder.is_timed()).map(|_| DEFAULT_TTL),
        Living::Node(_) => None,
    }
}

pub(crate) fn expire(step: &mut Step, living: &Living) {
    let Some(ttl) = ttl(step.cell, living) else { return };
    let command = match living {
        Living::Lease(lease) => {
            let ending =
                Ending::new(EndReason::Expired, format!("it was not renewed within its ttl of {ttl}"), step.now);
            PoolCommand::End { lease: *lease, ending }
        }
        Living::Holder(holder) => PoolCommand::ExpireHolder { holder: holder.clone(), at: step.now },
        Living::Node(_) => return,
    };
    execute_surely(step, command);
}

/// Whether a pool, resource, holder or lease has this name. Its failures, if any, are dismissed.
pub(crate) fn dismiss(step: &mut Step, name: &str) -> bool {
    execute_surely(step, PoolCommand::Dismiss { name: name.into() }) || explain::find(step.cell, name).is_some()
}

/// What was made on the node is in the folder of its earlier agent.
pub(crate) fn agent_replaced(step: &mut Step, node: &Name) {
    let made = step.cell.pools.resources.values().filter(|unit| unit.origin == Origin::Made && unit.has_folder);
    let lost = made.filter(|unit| unit.node.as_ref() == Some(node) && !unit.doomed);
    for resource in lost.map(|unit| unit.reference()).collect::<Vec<_>>() {
        conclude(step, PoolEvent::Retired { resource, cause: Retirement::Lost, at: step.now });
    }
}

/// An agent's result. One that is unknown, repeated or from another node is ignored.
pub(crate) fn hook_finished(step: &mut Step, node: &Name, report: HookReport) {
    execute_surely(step, PoolCommand::FinishHook { node: node.clone(), report, at: step.now });
}
