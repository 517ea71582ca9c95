//! From all that was pulled in to one operation for each job.

use super::{ANCHOR, Node, Pull, Transaction};
use crate::{
    Refusal,
    operation::{JobQueue, Operation, OperationKind, Origin},
    spec::JobMode,
};

impl Transaction<'_> {
    /// Makes a new transaction ready to be installed.
    pub(in crate::operation) fn reduce(&mut self) -> Result<(), Refusal> {
        if self.mode == JobMode::Fail {
            self.spare_what_runs();
        }
        // A deliberate operation has work to do if it overrides a parked one.
        let minds_parked = self.origin.is_deliberate() && self.mode != JobMode::Append;
        self.drop_redundant(minds_parked);
        self.collect_garbage();
        if self.is_purge() {
            return Ok(());
        }
        self.break_cycles(true)?;
        self.resolve_conflicts()?;
        self.drop_redundant(minds_parked);
        self.check_destruction()
    }

    /// What is redundant or installed now says nothing of the time when it will be installed.
    pub(in crate::operation) fn reduce_for_parking(&mut self) -> Result<(), Refusal> {
        self.break_cycles(false)?;
        self.resolve_conflicts()
    }

    /// A purge is never refused. It holds only stops, and a cycle of those is broken as they run.
    fn is_purge(&self) -> bool {
        matches!(self.origin, Origin::Purge(_))
    }

    fn spare_what_runs(&mut self) {
        for node in 0..self.nodes.len() {
            let Node { job, kind, matters, .. } = self.nodes[node];
            let disturbs =
                (kind == OperationKind::Stop && job.is_up()) || job.queued_against(kind, self.origin).is_some();
            if disturbs && !matters {
                self.delete(node);
            }
        }
    }

    fn drop_redundant(&mut self, minds_parked: bool) {
        let is_redundant = |node: usize| {
            let Node { job, kind, .. } = self.nodes[node];
            let nothing_to_do =
                if kind == OperationKind::Stop { job.is_down() } else { kind.awaits_active() && job.is_active() };
            let overrides_parked = minds_parked && job.parked.iter().any(|parked| parked.kind.conflicts_with(kind));
            node != ANCHOR && nothing_to_do && job.installed_against(kind).is_none() && !overrides_parked
        };
        let jobs = self.first_nodes().map(|first| self.nodes[first].job);
        let redundant: Vec<_> =
            jobs.filter(|job| self.nodes_of(job).all(is_redundant)).flat_map(|job| self.nodes_of(job)).collect();
        let meant = redundant.iter().map(|node| &self.nodes[*node]).filter(|node| node.live_pullers > 0);
        self.redundant.extend(meant.map(|node| (node.job, node.kind)));
        redundant.into_iter().for_each(|node| self.drop_node(node));
    }

    fn resolve_conflicts(&mut self) -> Result<(), Refusal> {
        for stop in 0..self.nodes.len() {
            while self.nodes[stop].alive
                && self.nodes[stop].kind == OperationKind::Stop
                && let others = self.nodes_of(self.nodes[stop].job).filter(|node| *node != stop)
                && let Some(other) = others.max_by_key(|node| self.nodes[*node].matters)
            {
                let is_demanded = |(puller, pull): &(usize, Pull)| *pull == Pull::Conflict && self.nodes[*puller].alive;
                let loser = match (self.nodes[stop].matters, self.nodes[other].matters) {
                    (true, true) => return Err(self.conflicting(stop, other)),
                    (true, false) => other,
                    (false, false) if self.nodes[stop].pullers.iter().any(is_demanded) => other,
                    (false, _) => stop,
                };
                self.delete(loser);
                self.collect_garbage();
            }
        }
        Ok(())
    }

    fn check_destruction(&self) -> Result<(), Refusal> {
        for Node { job, kind, .. } in self.nodes.iter().filter(|node| node.alive) {
            let in_the_way = match self.mode {
                JobMode::Fail => job.queued_against(*kind, self.origin),
                _ => job.installed_against(*kind).filter(|operation| operation.irreversible),
            };
            if let Some(operation) = in_the_way {
                return Err(self.destructive(job, *kind, operation));
            }
        }
        Ok(())
    }

    fn conflicting(&self, stop: usize, other: usize) -> Refusal {
        let needed = |node: usize| {
            let Node { job, kind, pullers, .. } = &self.nodes[node];
            match pullers.iter().find(|(puller, _)| node != ANCHOR && self.nodes[*puller].matters) {
                Some((puller, _)) => format!("the {kind} of {} (for {})", job.name, self.nodes[*puller].job.name),
                None => format!("the {kind} of {}", job.name),
            }
        };
        let (anchor, stop, other) = (self.described(), needed(stop), needed(other));
        Refusal::conflict("conflicting", format!("{anchor} is conflicting: it needs both {stop} and {other}"))
    }

    fn destructive(&self, job: &JobQueue, kind: OperationKind, operation: &Operation) -> Refusal {
        let (anchor, name) = (self.described(), &job.name);
        let Operation { id, kind: old, origin, .. } = operation;
        let (quality, way_out) = match operation.irreversible {
            true => ("irreversible ", "wait for it, or use the mode append"),
            false => ("", "use the mode append to wait for it, or replace to cancel it"),
        };
        let detail = format!(
            "{anchor} is destructive: the {kind} of {name} would cancel its {quality}{old} (operation {id}), \
             asked for by {origin}; {way_out}"
        );
        Refusal::conflict("destructive", detail)
    }

    pub(super) fn described(&self) -> String {
        format!("the {} of {}", self.nodes[ANCHOR].kind, self.nodes[ANCHOR].job.name)
    }
}
