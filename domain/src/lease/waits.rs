//! Declared waits, and whom they lead to.

use std::collections::BTreeSet;

use super::{
    HolderState, PoolEvent,
    event::Finish,
    jobs,
    state::{Holder, Lease},
};
use crate::{Cell, IncarnationId, Name, operation};

/// Something that can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party<'a> {
    Holder(&'a Name),
    Job(IncarnationId),
}

impl<'a> Party<'a> {
    /// A job goes before a holder of the same name. None if the name has not been seen yet.
    pub(super) fn named(cell: &'a Cell, name: &str) -> Option<Self> {
        let job = cell.jobs.named(name).map(|job| Self::Job(job.incarnation));
        job.or_else(|| cell.pools.holders.get(name).map(|holder| Self::Holder(&holder.name)))
    }

    pub(super) fn holder(self, cell: &'a Cell) -> Option<&'a Holder> {
        match self {
            Self::Holder(name) => Some(&cell.pools.holders[name]),
            Self::Job(_) => None,
        }
    }

    pub(super) fn name(self, cell: &'a Cell) -> Name {
        match self {
            Self::Holder(name) => name.clone(),
            Self::Job(job) => jobs::name(cell, job),
        }
    }

    /// Who must get on before it can, apart from those that hold the slots it asks for. A job needs its
    /// allocations, and the jobs that its operations are ordered after.
    pub(super) fn awaits(self, cell: &'a Cell) -> Vec<Self> {
        match self {
            Self::Holder(name) => {
                let open = cell.pools.holders[name].open_waits().filter(|target| finish_of(cell, target).is_none());
                open.filter_map(|target| Self::named(cell, target)).collect()
            }
            Self::Job(job) => {
                let ordered_after = operation::waits_for(cell, job).into_iter().map(Self::Job);
                ordered_after.chain(cell.pools.holders_of_job(job).map(Self::Holder)).collect()
            }
        }
    }
}

/// How the name's newest life ended, if it has.
pub(super) fn finish_of(cell: &Cell, name: &str) -> Option<Finish> {
    match Party::named(cell, name)? {
        Party::Job(job) => jobs::finish(cell, job),
        Party::Holder(name) => {
            let holder = Some(&cell.pools.holders[name]).filter(|holder| holder.has_finished())?;
            Some(Finish { failed: holder.state == HolderState::Failed, detail: cell.pools.tell_finish(holder) })
        }
    }
}

/// The next wait for `target` to end.
pub(super) fn next_end(cell: &Cell, target: &Name, finish: &Finish) -> Option<PoolEvent> {
    let holder = cell.pools.waiting_for(target).next()?.clone();
    Some(PoolEvent::WaitEnded { holder, target: target.clone(), finish: finish.clone() })
}

/// The holders that these requests wait for, directly or not.
pub(super) fn awaited_by<'a>(cell: &'a Cell, requests: impl Iterator<Item = &'a Lease>) -> BTreeSet<&'a Name> {
    let pools = &cell.pools;
    let (mut reached, mut seen_pools) = (BTreeSet::new(), BTreeSet::new());
    let mut requests: Vec<_> = requests.collect();
    let mut parties = Vec::new();
    while let Some(request) = requests.pop() {
        parties.extend(Party::Holder(&request.terms.holder).awaits(cell));
        for pool in request.pools().filter(|pool| seen_pools.insert(*pool)).map(|pool| &pools.pools[pool]) {
            parties.extend(pool.line.served.iter().map(|(_, id)| Party::Holder(&pools.leases[id].terms.holder)));
            // Slots are kept for these, so what they wait for is waited for too.
            requests.extend(pool.line.starved.iter().map(|rank| &*pools.leases[&rank.lease]));
        }
        while let Some(party) = parties.pop() {
            if reached.insert(party) {
                parties.extend(party.awaits(cell));
                let waiting = party.holder(cell).filter(|holder| holder.queued > 0);
                requests.extend(
                    waiting.into_iter().flat_map(|holder| pools.live_leases(holder)).filter(|lease| lease.is_in_line()),
                );
            }
        }
    }
    reached.into_iter().filter_map(|party| party.holder(cell)).map(|holder| &holder.name).collect()
}
