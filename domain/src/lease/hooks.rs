//! The orders that run a pool's hooks, and what follows from their results.

use super::{
    EndReason, Hook, PoolEvent, ResourceState, environment,
    event::{Ending, HookResult, Retirement},
    state::{HookOwner, Lease, Origin, Pools, Resource},
    terms::size,
};
use crate::{
    Cell, HookId, Name, Span, Timestamp,
    protocol::{EndKind, HookOrder, HookReport},
    spec::PoolSpec,
};

/// Of `create` for one request, of `destroy` for one resource, and of replacing what `prepare` finds broken.
const TRIES: u32 = 3;
/// With this status `prepare` blames the resource (`EX_TEMPFAIL`).
const BROKEN_RESOURCE: i32 = 75;
const OUTPUT_BYTES: usize = 4 << 10;
const ENV_BYTES: usize = 8 << 10;

/// The pause after this many failures in a row.
pub(super) fn backoff(failures: u32) -> Span {
    failures.checked_sub(1).map_or(Span::ZERO, |doublings| Span(500 << doublings.min(9)))
}

pub(super) fn script(spec: &PoolSpec, hook: Hook) -> Option<&String> {
    match hook {
        Hook::Create => spec.create.as_ref(),
        Hook::Prepare => spec.prepare.as_ref(),
        Hook::Clean => spec.clean.as_ref(),
        Hook::Destroy => spec.destroy.as_ref(),
        Hook::Notify => spec.notify.as_ref(),
    }
}

impl Cell {
    /// Every hook that should be running on the node.
    pub fn hook_orders(&self, node: &str) -> Vec<HookOrder> {
        let node = Name::from(node);
        let running = self.pools.index.hooks.range((node.clone(), HookId(0))..=(node, HookId(u64::MAX)));
        running.map(|((_, id), owner)| self.pools.order(*id, owner)).collect()
    }
}

/// The nodes whose [`Cell::hook_orders`] this event may change, given the cell after the whole record.
pub(crate) fn hook_nodes(cell: &Cell, event: &PoolEvent, nodes: &mut Vec<Name>) {
    match event {
        PoolEvent::HookStarted { resource, .. }
        | PoolEvent::HookEnded { resource, .. }
        | PoolEvent::Gone { resource, .. } => {
            nodes.extend(resource.node.clone());
        }
        PoolEvent::NoticeStarted { node, .. } | PoolEvent::NoticeEnded { node, .. } => nodes.push(node.clone()),
        PoolEvent::Requeued { lease, .. } | PoolEvent::Ended { lease, .. } => {
            nodes.extend(lease.resources.iter().filter_map(|id| cell.pools.resources.get(id)?.node.clone()));
        }
        _ => {}
    }
}

impl Pools {
    fn order(&self, id: HookId, owner: &HookOwner) -> HookOrder {
        let (spec, resource, hook, env) = match owner {
            HookOwner::Resource(resource) => {
                let resource = &*self.resources[resource];
                let (hook, _) = resource.hook.expect("the index lists hooks that run");
                (
                    self.pools[&resource.pool].spec_of(resource),
                    Some(resource.id.clone()),
                    hook,
                    environment::of_hook(self, resource, hook),
                )
            }
            HookOwner::Notice { pool } => {
                (&self.pools[pool].spec, None, Hook::Notify, environment::of_notice(&self.pools[pool]))
            }
        };
        // What is left of an inventory was not made by the hooks that its pool has now.
        let is_fixed = resource.as_ref().is_some_and(|id| self.resources[id].declared().is_some());
        let script = script(spec, hook).filter(|_| !(is_fixed && hook == Hook::Destroy)).cloned();
        let timeout = spec.hook_timeout;
        let (fresh_folder, remove_folder) = (hook == Hook::Create, matches!(hook, Hook::Destroy | Hook::Notify));
        HookOrder { id, resource, script, env, timeout, fresh_folder, remove_folder }
    }

    /// A result that is repeated, of an older attempt or from another node changes nothing.
    pub(super) fn decide_hook_end(&self, node: Name, report: HookReport, at: Timestamp) -> Vec<PoolEvent> {
        match self.index.hooks.get(&(node.clone(), report.id)) {
            None => Vec::new(),
            Some(HookOwner::Notice { pool }) => {
                let result = match failure(&report) {
                    _ if report.end.kind == EndKind::Vanished => HookResult::Lost,
                    None => HookResult::Succeeded { env: Default::default() },
                    Some(how) => {
                        let message = format!("the notify hook of pool {pool} {how}");
                        HookResult::Failed { message, then: ResourceState::Idle, not_before: at }
                    }
                };
                vec![PoolEvent::NoticeEnded { pool: pool.clone(), node, result, at }]
            }
            Some(HookOwner::Resource(id)) => {
                let unit = &*self.resources[id];
                let (hook, _) = unit.hook.expect("the index lists hooks that run");
                let ended = |result| vec![PoolEvent::HookEnded { resource: unit.reference(), hook, result, at }];
                match failure(&report) {
                    _ if report.end.kind == EndKind::Vanished => ended(HookResult::Lost),
                    None if hook == Hook::Destroy => vec![unit.gone(false, at)],
                    None => ended(HookResult::Succeeded { env: report.env }),
                    Some(how) => {
                        let message = format!("the {hook} hook of resource {id} {how}");
                        self.decide_hook_failure(unit, hook, report.end.code == Some(BROKEN_RESOURCE), message, at)
                    }
                }
            }
        }
    }

    fn decide_hook_failure(
        &self,
        unit: &Resource,
        hook: Hook,
        is_broken: bool,
        message: String,
        at: Timestamp,
    ) -> Vec<PoolEvent> {
        let then = match hook {
            Hook::Prepare if !is_broken => ResourceState::Assigned,
            Hook::Destroy if unit.attempts < TRIES && unit.state == ResourceState::Destroying => unit.state,
            Hook::Destroy => ResourceState::Quarantined,
            _ if unit.origin == Origin::Made => ResourceState::Destroying,
            _ => ResourceState::Quarantined,
        };
        let pause = match then {
            ResourceState::Quarantined => Span::seconds(5 << unit.attempts.saturating_sub(1).min(6)),
            _ if hook == Hook::Destroy => backoff(unit.attempts),
            _ => Span::ZERO,
        };
        let result = HookResult::Failed { message: message.clone(), then, not_before: at + pause };
        let mut events = vec![PoolEvent::HookEnded { resource: unit.reference(), hook, result, at }];
        let heir = unit.successor.as_ref().filter(|_| then == ResourceState::Quarantined);
        if let Some(lease) = heir.map_or(unit, |heir| &self.resources[heir]).lease.map(|id| &*self.leases[&id]) {
            events.push(self.set_back(lease, hook, then, message, at));
        }
        let idle = self.pools[&unit.pool].stock.longest_idle().map(|id| &*self.resources[id]);
        let mut on_same_disk = idle.filter(|other| other.node == unit.node);
        if let Some(other) = on_same_disk.next().filter(|_| hook == Hook::Create && unit.lease.is_some()) {
            events.push(PoolEvent::Retired { resource: other.reference(), cause: Retirement::MakeRoom, at });
        }
        events
    }

    fn set_back(&self, lease: &Lease, hook: Hook, then: ResourceState, message: String, at: Timestamp) -> PoolEvent {
        let counts = matches!(hook, Hook::Create | Hook::Prepare);
        if then == ResourceState::Assigned || counts && lease.setbacks + 1 >= TRIES {
            return self.ending(lease, Ending::new(EndReason::SetupFailed, message, at));
        }
        self.requeuing(lease, message, counts, at)
    }
}

/// How it failed, with the end of its output.
fn failure(report: &HookReport) -> Option<String> {
    let is_unusable =
        |(name, value): (&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
    let how = if report.end.is_failure() {
        format!("failed ({:.200})", report.end.message)
    } else if size(&report.env) > ENV_BYTES {
        format!("wrote {} bytes to $BERTH_OUTPUT; the limit is {ENV_BYTES}", size(&report.env))
    } else if report.env.iter().any(is_unusable) {
        "wrote a line to $BERTH_OUTPUT that is not NAME=VALUE".to_owned()
    } else {
        return None;
    };
    let output = report.output.trim_end();
    let output = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES))..];
    let readable = output.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), " ");
    Some(if output.is_empty() { how } else { format!("{how}:\n{readable}") })
}
