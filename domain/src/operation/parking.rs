//! The mode `append`: a transaction that conflicts with the queue waits its turn.

use std::collections::BTreeMap;

use super::{
    Ask, Duty, JobQueue, Operation, OperationQueue, Origin, QueueEvent,
    command::Decision,
    enqueue::{Operations, cancellation, check_size, queued},
    transaction::{Part, Transaction},
};
use crate::{OperationId, Refusal, spec::JobMode};

/// With the installed one, a job has at most 8 operations.
pub(super) const MOST_PARKED: usize = 7;
/// This many links take about the room of one operation in a record.
const LINKS_TO_AN_OPERATION: usize = 10;

impl OperationQueue {
    pub(super) fn park(&self, transaction: &Transaction, ask: &Ask) -> Decision {
        let parts = transaction.parts();
        if self.repeats_tail(&parts, &ask.origin) {
            return Ok(Vec::new());
        }
        if let Some(Part { job, .. }) = parts.iter().find(|part| part.job.parked.len() >= MOST_PARKED) {
            let Operation { id, kind, origin, .. } = job.operations().next().expect("a full queue has a first");
            let detail = format!(
                "the queue of {} is full, with {MOST_PARKED} parked operations; it waits for its {kind} \
                 (operation {id}), asked for by {origin}",
                job.name
            );
            return Err(Refusal::conflict("queue_full", detail));
        }
        let members = transaction.parked_members();
        let links: usize = members.iter().map(|member| member.required_by.len() + member.wanted_by.len()).sum();
        check_size(members.len().max(links / LINKS_TO_AN_OPERATION))?;
        let placement = QueueEvent::Parked { id: ask.id, origin: ask.origin.clone(), members };
        Ok(self.overriding(ask, &parts, &[], Vec::new(), placement))
    }

    /// Whether the same transaction is already last in each of its jobs' queues.
    fn repeats_tail(&self, parts: &[Part], origin: &Origin) -> bool {
        let Some(tail) = parts[0].job.parked.last() else { return false };
        let is_last =
            |part: &Part| part.job.parked.last().is_some_and(|last| (last.id, last.kind) == (tail.id, part.kind));
        // Recovery is owed until it is queued under its own name.
        origin.is_deliberate() && tail.origin.is_deliberate() && tail.pulled_by.is_none() && parts.iter().all(is_last)
    }

    pub(super) fn release(&self, id: OperationId) -> Vec<QueueEvent> {
        let Some(parked) = self.parked.get(&id).filter(|_| self.first_held(id, 0).is_none()) else {
            return Vec::new();
        };
        let mut transaction = Transaction::parked(self, id);
        let Err(refusal) = transaction.reduce() else {
            return vec![queued(id, &parked.origin, JobMode::Append, &transaction.parts())];
        };
        let anchor = parked.members[0].job;
        let mut events = Vec::from_iter(cancellation(self.lost_with(vec![(anchor, id)]), || refusal.detail.clone()));
        if parked.origin == Origin::Restart {
            events.push(QueueEvent::Discharged { job: anchor, duty: Duty::Restart, refusal: Some(refusal.detail) });
        }
        events
    }

    /// The place of a member that is not yet free to be installed. The search begins at `from`, and wraps around.
    pub(super) fn first_held(&self, id: OperationId, from: usize) -> Option<usize> {
        let members = &self.parked.get(&id)?.members;
        let is_held = |place: &usize| self.job(members[*place].job).is_some_and(|job| job.ahead_of(id).is_some());
        (from..members.len()).chain(0..from).find(is_held)
    }

    /// These parked operations, with those that require them and those that only they pull in.
    pub(super) fn lost_with(&self, operations: Operations) -> Operations {
        let mut by_transaction: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (job, id) in operations {
            by_transaction.entry(id).or_default().push(job);
        }
        let lost = |(id, jobs): (_, Vec<_>)| {
            Transaction::parked(self, id).lost_with(&jobs).into_iter().map(move |job| (job, id))
        };
        by_transaction.into_iter().flat_map(lost).collect()
    }
}

impl JobQueue {
    /// The first installed or older parked operation that the parked one with this id conflicts with.
    pub(super) fn ahead_of(&self, id: OperationId) -> Option<&Operation> {
        let own = self.parked.iter().find(|operation| operation.id == id)?;
        self.operations().take_while(|other| other.id != id).find(|other| other.kind.conflicts_with(own.kind))
    }
}
