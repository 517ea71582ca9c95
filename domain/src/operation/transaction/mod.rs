//! A transaction: an anchor, and the graph of the operations that it pulls in.
//!
//! Nothing here recurses, and each pass visits a node or a link a fixed number of times.

mod build;
mod order;
mod reduce;

use foldhash::HashMap;

pub(super) use build::tries_restart;
pub(super) use order::{Placed, Search, waits};

use super::{JobQueue, OperationKind, OperationQueue, Origin, ParkedMember};
use crate::{IncarnationId, OperationId, spec::JobMode};

const ANCHOR: usize = 0;

pub(super) struct Transaction<'a> {
    queue: &'a OperationQueue,
    mode: JobMode,
    origin: &'a Origin,
    nodes: Vec<Node<'a>>,
    /// Each job's newest node, from which `Node::older` leads to its others.
    newest: HashMap<IncarnationId, usize>,
    /// Jobs whose newest node may have no puller left.
    orphans: Vec<&'a JobQueue>,
    /// Operations that were meant, but had nothing to do.
    redundant: Vec<(&'a JobQueue, OperationKind)>,
}

struct Node<'a> {
    job: &'a JobQueue,
    kind: OperationKind,
    alive: bool,
    /// Only required links lead to it from the anchor.
    matters: bool,
    older: Option<usize>,
    pullers: Vec<(usize, Pull)>,
    live_pullers: usize,
    pulled: Vec<(usize, Pull)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pull {
    Optional,
    Required,
    /// Required, by a job that says `Conflicts=`.
    Conflict,
}

/// All that a transaction holds for one job, merged.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) job: &'a JobQueue,
    pub(super) kind: OperationKind,
    /// None for the anchor.
    pub(super) by: Option<IncarnationId>,
}

impl<'a> Transaction<'a> {
    fn new(queue: &'a OperationQueue, mode: JobMode, origin: &'a Origin) -> Self {
        let (nodes, newest, orphans, redundant) = Default::default();
        Self { queue, mode, origin, nodes, newest, orphans, redundant }
    }

    /// What is left of a parked one.
    pub(super) fn parked(queue: &'a OperationQueue, id: OperationId) -> Self {
        let parked = &queue.parked[&id];
        let mut transaction = Self::new(queue, JobMode::Append, &parked.origin);
        let mut revive = |member: &ParkedMember| {
            let job = queue.job(member.job).filter(|job| job.parked.iter().any(|operation| operation.id == id))?;
            Some(transaction.node(job, member.kind))
        };
        let nodes: Vec<_> = parked.members.iter().map(&mut revive).collect();
        for (member, node) in parked.members.iter().zip(&nodes) {
            for (places, pull) in [(&member.required_by, Pull::Required), (&member.wanted_by, Pull::Optional)] {
                for (puller, node) in places.iter().filter_map(|place| nodes[*place].zip(*node)) {
                    transaction.link(puller, node, pull);
                }
            }
        }
        transaction.mark_what_matters();
        transaction
    }

    /// The anchor's comes first. Conflicts must have been resolved.
    pub(super) fn parts(&self) -> Vec<Part<'a>> {
        let part = |first: usize| {
            let Node { job, kind, pullers, .. } = &self.nodes[first];
            let merge = |kind: OperationKind, node: usize| kind.merged_with(self.nodes[node].kind, job.is_active());
            let puller = pullers.iter().map(|(puller, _)| *puller).filter(|puller| self.nodes[*puller].alive).min();
            let by = (first != ANCHOR).then(|| self.nodes[puller.unwrap_or(ANCHOR)].job.incarnation);
            Part { job, kind: self.nodes_of(job).fold(*kind, merge), by }
        };
        self.first_nodes().map(part).collect()
    }

    pub(super) fn parked_members(&self) -> Vec<ParkedMember> {
        let parts = self.parts();
        let places: HashMap<_, _> =
            parts.iter().enumerate().map(|(place, part)| (part.job.incarnation, place)).collect();
        let member = |part: &Part| {
            let pullers = |required: bool| {
                let all = self.nodes_of(part.job).flat_map(|node| &self.nodes[node].pullers);
                all.filter(|(puller, pull)| self.nodes[*puller].alive && (*pull != Pull::Optional) == required)
                    .map(|(puller, _)| places[&self.nodes[*puller].job.incarnation])
                    .collect()
            };
            let (job, kind) = (part.job.incarnation, part.kind);
            ParkedMember { job, kind, required_by: pullers(true), wanted_by: pullers(false) }
        };
        parts.iter().map(member).collect()
    }

    pub(super) fn redundant(&self) -> &[(&'a JobQueue, OperationKind)] {
        &self.redundant
    }

    pub(super) fn includes(&self, job: &JobQueue) -> bool {
        self.nodes_of(job).next().is_some()
    }

    pub(super) fn meets_opposition(&self) -> bool {
        self.nodes.iter().any(|node| node.alive && node.job.queued_against(node.kind, self.origin).is_some())
    }

    /// The jobs that lose their operation if these lose theirs.
    pub(super) fn lost_with(mut self, jobs: &[IncarnationId]) -> Vec<IncarnationId> {
        for job in jobs {
            self.delete(self.newest[job]);
        }
        self.collect_garbage();
        let all_lost = !self.nodes[ANCHOR].alive;
        self.nodes.iter().filter(|node| all_lost || !node.alive).map(|node| node.job.incarnation).collect()
    }

    /// The job's node of this kind, which is added if there is none.
    fn node(&mut self, job: &'a JobQueue, kind: OperationKind) -> usize {
        if let Some(node) = self.nodes_of(job).find(|node| self.nodes[*node].kind == kind) {
            return node;
        }
        let older = self.newest.insert(job.incarnation, self.nodes.len());
        let (pullers, pulled) = Default::default();
        self.nodes.push(Node { job, kind, alive: true, matters: false, older, pullers, live_pullers: 0, pulled });
        self.nodes.len() - 1
    }

    fn link(&mut self, puller: usize, node: usize, pull: Pull) {
        self.nodes[puller].pulled.push((node, pull));
        self.nodes[node].pullers.push((puller, pull));
        self.nodes[node].live_pullers += 1;
    }

    /// The job's live nodes, newest first.
    fn nodes_of(&self, job: &JobQueue) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let all = std::iter::successors(self.newest.get(&job.incarnation).copied(), |node| self.nodes[*node].older);
        all.filter(|node| self.nodes[*node].alive)
    }

    /// The oldest live node of each job.
    fn first_nodes(&self) -> impl Iterator<Item = usize> + use<'_, 'a> {
        (0..self.nodes.len()).filter(|node| {
            let mut older = std::iter::successors(self.nodes[*node].older, |node| self.nodes[*node].older);
            self.nodes[*node].alive && !older.any(|node| self.nodes[node].alive)
        })
    }

    fn mark_what_matters(&mut self) {
        let mut pending = vec![ANCHOR];
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut self.nodes[node].matters, true) {
                pending.extend(required(&self.nodes[node].pulled));
            }
        }
    }

    /// Also deletes those that require it.
    fn delete(&mut self, node: usize) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if self.nodes[node].alive {
                self.drop_node(node);
                pending.extend(required(&self.nodes[node].pullers));
            }
        }
    }

    fn drop_node(&mut self, node: usize) {
        self.nodes[node].alive = false;
        self.orphans.push(self.nodes[node].job);
        for (pulled, _) in std::mem::take(&mut self.nodes[node].pulled) {
            self.nodes[pulled].live_pullers -= 1;
            if self.nodes[pulled].live_pullers == 0 {
                self.orphans.push(self.nodes[pulled].job);
            }
        }
    }

    /// Drops what nothing pulls in any more. As in systemd, a newer operation of the same job shields it.
    fn collect_garbage(&mut self) {
        while self.mode != JobMode::Isolate
            && let Some(job) = self.orphans.pop()
        {
            let newest = self.nodes_of(job).next();
            if let Some(orphan) = newest.filter(|node| *node != ANCHOR && self.nodes[*node].live_pullers == 0) {
                self.drop_node(orphan);
            }
        }
    }
}

fn required(links: &[(usize, Pull)]) -> impl Iterator<Item = usize> {
    links.iter().filter(|(_, pull)| *pull != Pull::Optional).map(|(node, _)| *node)
}
