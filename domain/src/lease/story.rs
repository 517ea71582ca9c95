//! Events and endings, as sentences.

use super::{
    EndReason, HolderState, PoolEvent,
    event::{Admission, Claim, Ending, Eviction, HookResult, LeaseRef, Retirement},
    state::{Holder, Lease, Pool, Pools},
};
use crate::{
    Cell, Name,
    spec::LeaseAsk,
    wording::{MOST_LISTED, listed, listed_with_more},
};

impl PoolEvent {
    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        let whose = |lease: &LeaseRef| {
            let pools = listed(&lease.pools);
            let holder = lease.holder.as_ref().map(|holder| format!(" of {holder}")).unwrap_or_default();
            format!("lease {}{holder} on {pools}", lease.id)
        };
        Some(match self {
            Self::Applied { spec, .. } if cell.pools.pools.contains_key(&spec.name) => {
                format!("pool {} was applied again", spec.name)
            }
            Self::Applied { spec, .. } => format!("pool {} was defined", spec.name),
            Self::RemovalBegun { pool } => format!("pool {pool} is being removed"),
            Self::Removed { pool } => format!("pool {pool} was removed"),
            Self::Dismissed { pool, name } => format!("the failures of {name} in pool {pool} were dismissed"),
            Self::Requested(terms) => {
                format!("{} asked for {}, as lease {}", terms.holder, wanted(&terms.asks), terms.id)
            }
            Self::Admitted { lease, admission, .. } => format!("{} claimed {}", whose(lease), claimed(admission)),
            Self::Granted { lease, fence, .. } => format!("{} was granted, with fence {fence}", whose(lease)),
            Self::Requeued { lease, cause, .. } => format!("{} went into the line again: {cause}", whose(lease)),
            Self::Stalled { message, .. } => message.clone(),
            Self::Revoked { lease, ending } => {
                format!("{} is being revoked{}{}", whose(lease), by(ending), because(ending))
            }
            Self::Ended { lease, ending } => {
                format!("{} {}{}{}", whose(lease), verb(ending), by(ending), because(ending))
            }
            Self::Stocked { resource, .. } => format!("resource {} is to be made for min_idle", resource.id),
            Self::Retired { resource, cause, .. } => {
                let cause = match cause {
                    Retirement::IdleTimeout => "it has been idle for idle_timeout",
                    Retirement::Surplus => "its pool no longer allows for it",
                    Retirement::MakeRoom => "a create has failed, perhaps for lack of disk",
                    Retirement::Override => "an operator said so",
                    Retirement::Lost => "its node has a new agent, without its folder",
                };
                format!("resource {} is to be destroyed: {cause}", resource.id)
            }
            Self::Disabled { resource } => format!("resource {} was disabled", resource.id),
            Self::Enabled { resource } => format!("resource {} was enabled", resource.id),
            Self::HookStarted { resource, hook, .. } => {
                format!("the {hook} hook of resource {} was ordered", resource.id)
            }
            Self::HookEnded { result: HookResult::Failed { message, .. }, .. }
            | Self::NoticeEnded { result: HookResult::Failed { message, .. }, .. } => message.clone(),
            Self::HookEnded { resource, hook, result, .. } => {
                let outcome = if *result == HookResult::Lost { "was lost, and runs again" } else { "succeeded" };
                format!("the {hook} hook of resource {} {outcome}", resource.id)
            }
            Self::Gone { resource, forgotten: true, .. } => format!("resource {} was forgotten", resource.id),
            Self::Gone { resource, .. } => format!("resource {} is gone", resource.id),
            Self::NoticeStarted { pool, .. } => format!("the notify hook of pool {pool} was ordered"),
            Self::WaitDeclared { holder, target, .. } => format!("{holder} waits for {target}"),
            Self::WaitEnded { holder, finish, .. } => format!("{holder} waits no more: {}", finish.detail),
            Self::Deadlocked { chain, eviction, .. } => deadlock(chain, eviction.as_ref()),
            Self::Untangled { holder } => format!("{holder} is no longer in a deadlock"),
            Self::Abandoned { holder, .. } => format!("{holder} did not come back after its eviction"),
            Self::NoticeEnded { .. } | Self::WaitClosed { .. } | Self::Forgotten { .. } => return None,
        })
    }
}

pub(super) fn deadlock(chain: &str, eviction: Option<&Eviction>) -> String {
    match eviction {
        None => format!("deadlock: {chain}"),
        Some(Eviction { victim, reason, .. }) => format!("deadlock: {chain}. {victim} is evicted, as {reason}"),
    }
}

impl Lease {
    /// Of one that is being revoked or has ended: how, when and by whom.
    pub(super) fn tell_end(&self) -> String {
        let Some(ending) = &self.ending else { return String::new() };
        let verb = if self.is_live() { "was revoked" } else { verb(ending) };
        format!("{} {verb}{} at {}{}", self.title(), by(ending), self.revoked_at.unwrap_or(ending.at), because(ending))
    }

    pub(super) fn title(&self) -> String {
        let holder = if self.terms.anonymous { String::new() } else { format!(" of {}", self.terms.holder) };
        format!("lease {}{holder} on {}", self.id(), listed(self.pools()))
    }
}

impl Pools {
    pub(super) fn tell_finish(&self, holder: &Holder) -> String {
        let Holder { name, since, .. } = holder;
        let last = holder.last.and_then(|id| self.leases.get(&id)?.ending.as_ref());
        match (holder.state, last, &holder.evicted) {
            (HolderState::Finished, ..) => format!("{name} finished at {since}"),
            (_, _, Some(chain)) => format!("{name} failed at {since}: it was evicted to break a deadlock: {chain}"),
            (_, Some(ending), _) if ending.reason != EndReason::Released => {
                format!("{name} failed at {since}: its lease {}{}{}", verb(ending), by(ending), because(ending))
            }
            _ => format!("{name} failed at {since}: its work did not succeed"),
        }
    }

    /// Who has slots of the pool, or of one of its keys, the longest first.
    pub(super) fn served<'a>(&'a self, pool: &'a Pool, key: Option<&'a Name>) -> impl Iterator<Item = &'a Lease> {
        let has_key = move |lease: &&Lease| {
            key.is_none_or(|key| lease.terms.asks.iter().any(|ask| ask.pool == *pool.name() && ask.key == *key))
        };
        pool.line.served.iter().map(|(_, id)| &*self.leases[id]).filter(has_key)
    }

    pub(super) fn holders_listed(&self, pool: &Pool, key: Option<&Name>) -> String {
        let count =
            key.map_or(pool.line.served.len(), |key| pool.stock.count(super::state::Scope::Key(key)).leased as usize);
        let names: Vec<_> =
            self.served(pool, key).take(count.min(MOST_LISTED)).map(|lease| &lease.terms.holder).collect();
        let more = if names.len() < MOST_LISTED { 0 } else { count - MOST_LISTED };
        listed_with_more(names, more)
    }
}

fn verb(ending: &Ending) -> &'static str {
    match ending.reason {
        EndReason::Released => "was released",
        EndReason::Cancelled => "was cancelled",
        EndReason::WaitTimedOut => "timed out waiting",
        EndReason::Expired => "expired",
        EndReason::Revoked | EndReason::Deadlock => "was revoked",
        EndReason::SetupFailed => "ended (setup failed)",
        EndReason::Unsatisfiable => "became unsatisfiable",
    }
}

fn by(ending: &Ending) -> String {
    ending.by.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default()
}

fn because(ending: &Ending) -> String {
    if ending.detail.is_empty() { String::new() } else { format!(": {}", ending.detail) }
}

fn claimed(admission: &Admission) -> String {
    let tell = |claim: &Claim| match claim {
        Claim::New { id, replaces: Some(victim), .. } => {
            format!("{id}, to be made in the slot reclaimed from {victim}")
        }
        Claim::New { id, .. } => format!("{id}, to be made"),
        Claim::Slot { id, .. } | Claim::Existing { id, .. } => id.to_string(),
    };
    listed(admission.claims.iter().map(tell))
}

fn wanted(asks: &[LeaseAsk]) -> String {
    let tell = |ask: &LeaseAsk| {
        let key = if ask.key.is_empty() { String::new() } else { format!(" for key {:?}", ask.key) };
        format!("{} of pool {}{key}{}", ask.count, ask.pool, labelled(ask))
    };
    listed(asks.iter().map(tell))
}

/// With a leading space, unless it is empty.
pub(super) fn labelled(ask: &LeaseAsk) -> String {
    let labels: Vec<_> = ask.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if labels.is_empty() { String::new() } else { format!(" with {}", labels.join(", ")) }
}
