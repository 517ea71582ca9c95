//! Which operation waits for which, and the search for cycles among them.

use foldhash::HashMap;

use super::Transaction;
use crate::{
    IncarnationId, Refusal,
    operation::{JobQueue, Operation, OperationKind, OperationQueue, links::Link},
    spec::JobMode,
    wording::listed,
};

/// All that ordering needs to know of an operation.
#[derive(Clone, Copy)]
pub(in crate::operation) struct Placed {
    kind: OperationKind,
    unordered: bool,
}

impl From<&Operation> for Placed {
    fn from(operation: &Operation) -> Self {
        Self { kind: operation.kind, unordered: operation.unordered }
    }
}

/// Whether an operation waits for that of a job which its own is `After` or `Before`. The later job's goes first if
/// it stops, and last otherwise.
pub(in crate::operation) fn waits(own: Placed, link: Link, other: Placed) -> bool {
    let yields = if link == Link::After { !own.kind.stops() } else { other.kind.stops() };
    yields && !own.unordered && !other.unordered
}

/// Depth-first searches that share what they have found free of cycles.
#[derive(Default)]
pub(in crate::operation) struct Search(HashMap<IncarnationId, Mark>);

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    OnPath(usize),
    Clear,
}

impl Search {
    /// A cycle that the job's operation leads to, each waiting for the next.
    pub(in crate::operation) fn cycle_from<'a>(
        &mut self,
        queue: &'a OperationQueue,
        root: &'a JobQueue,
        placed: &dyn Fn(&JobQueue) -> Option<Placed>,
    ) -> Option<Vec<&'a JobQueue>> {
        if !queue.links.involve(&root.name) || self.0.contains_key(&root.incarnation) {
            return None;
        }
        let mut path = vec![(root, placed(root)?, queue.links.ordering(&root.name, None))];
        self.0.insert(root.incarnation, Mark::OnPath(0));
        while let Some((job, own, links)) = path.last_mut() {
            let next = links.find_map(|(link, name)| {
                let other = queue.named(name)?;
                Some((other, placed(other).filter(|theirs| waits(*own, *link, *theirs))?))
            });
            let Some((other, theirs)) = next else {
                self.0.insert(job.incarnation, Mark::Clear);
                path.pop();
                continue;
            };
            match self.0.get(&other.incarnation).copied() {
                Some(Mark::Clear) => {}
                Some(Mark::OnPath(depth)) => {
                    for (job, ..) in &path {
                        self.0.remove(&job.incarnation);
                    }
                    return Some(path[depth..].iter().map(|(job, ..)| *job).collect());
                }
                None => {
                    self.0.insert(other.incarnation, Mark::OnPath(path.len()));
                    path.push((other, theirs, queue.links.ordering(&other.name, None)));
                }
            }
        }
        None
    }
}

impl Transaction<'_> {
    /// Deletes a job that does not matter from each cycle.
    pub(super) fn break_cycles(&mut self, with_installed: bool) -> Result<(), Refusal> {
        // A deletion may lay bare an installed operation of another kind, so only a pass with none is proof.
        while self.break_cycles_once(with_installed)? {}
        Ok(())
    }

    fn break_cycles_once(&mut self, with_installed: bool) -> Result<bool, Refusal> {
        let (mut search, mut deleted) = (Search::default(), false);
        // From the last node on, since an anchor that waits for all others would be on the path to every cycle.
        for root in (0..self.nodes.len()).rev() {
            while self.nodes[root].alive
                && let Some(cycle) =
                    search.cycle_from(self.queue, self.nodes[root].job, &|job| self.placed(job, with_installed))
            {
                let is_optional = |job: &JobQueue| self.nodes_of(job).all(|node| !self.nodes[node].matters);
                let Some(job) = cycle.iter().find(|job| self.includes(job) && is_optional(job)) else {
                    return Err(self.cyclic(&cycle));
                };
                self.nodes_of(job).collect::<Vec<_>>().into_iter().for_each(|node| self.delete(node));
                self.collect_garbage();
                deleted = true;
            }
        }
        Ok(deleted)
    }

    fn placed(&self, job: &JobQueue, with_installed: bool) -> Option<Placed> {
        match self.nodes_of(job).next() {
            Some(node) => {
                Some(Placed { kind: self.nodes[node].kind, unordered: self.mode == JobMode::IgnoreDependencies })
            }
            None => job.installed.as_deref().filter(|_| with_installed).map(Placed::from),
        }
    }

    fn cyclic(&self, cycle: &[&JobQueue]) -> Refusal {
        let parts = cycle.iter().map(|job| match (self.nodes_of(job).next(), &job.installed) {
            (None, Some(old)) => format!("the {} of {} (asked for by {})", old.kind, job.name, old.origin),
            (node, _) => format!("the {} of {}", self.nodes[node.unwrap_or_default()].kind, job.name),
        });
        let (anchor, parts) = (self.described(), listed(parts));
        let detail =
            format!("{anchor} has an ordering cycle: {parts} would wait for each other; see After= and Before=");
        Refusal::conflict("cycle", detail)
    }
}
