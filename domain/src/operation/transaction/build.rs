//! What an anchor pulls in.

use super::{ANCHOR, Pull, Transaction};
use crate::{
    Name, Refusal,
    operation::{
        JobQueue,
        OperationKind::{self, Restart, Start, Stop, VerifyActive},
        OperationQueue, Origin,
        links::{Link, is_boot_target},
    },
    spec::JobMode,
};

/// A node that cannot be carried out, and the job that it lacks.
type Unmet<'a> = (usize, &'a Name);

/// systemd's kinds of unit that no file can be loaded for.
const FOREIGN_UNITS: &[&str] = &["automount", "device", "mount", "path", "scope", "slice", "socket", "swap", "timer"];

impl<'a> Transaction<'a> {
    pub(in crate::operation) fn build(
        queue: &'a OperationQueue,
        anchor: &'a JobQueue,
        kind: OperationKind,
        mode: JobMode,
        origin: &'a Origin,
    ) -> Result<Self, Refusal> {
        let mut transaction = Self::new(queue, mode, origin);
        transaction.node(anchor, kind);
        let mut unmet = Vec::new();
        if !matches!(mode, JobMode::IgnoreDependencies | JobMode::IgnoreRequirements) {
            transaction.pull_in(ANCHOR, &mut unmet);
        }
        for (node, lacking) in unmet {
            transaction.delete(node);
            if !transaction.nodes[ANCHOR].alive {
                return Err(transaction.lacks(node, lacking));
            }
        }
        transaction.collect_garbage();
        if mode == JobMode::Isolate {
            transaction.stop_all_others();
        }
        transaction.mark_what_matters();
        Ok(transaction)
    }

    /// Depth first, as in systemd: which of a job's operations is its newest bears on cycles and on what is dropped.
    fn pull_in(&mut self, first: usize, unmet: &mut Vec<Unmet<'a>>) {
        let queue = self.queue;
        let mut path = vec![(first, queue.links.all(&self.nodes[first].job.name))];
        while let Some((puller, links)) = path.last_mut() {
            let (puller, Some((link, name))) = (*puller, links.next()) else {
                path.pop();
                continue;
            };
            let Some((kind, pull)) = pulled_over(*link, self.nodes[puller].kind) else { continue };
            let other = queue.named(name);
            match other.filter(|other| kind == Stop || !(other.pinned && self.origin.is_automatic_start())) {
                Some(other) if kind == Restart && !tries_restart(other, self.mode) => {}
                Some(other) => {
                    let (known, node) = (self.nodes.len(), self.node(other, kind));
                    self.link(puller, node, pull);
                    path.extend((node == known).then(|| (node, queue.links.all(&other.name))));
                }
                None if pull == Pull::Optional || kind.stops() || (other.is_none() && is_boot_target(name)) => {}
                None => unmet.push((puller, name)),
            }
        }
    }

    fn stop_all_others(&mut self) {
        let has_life = |job: &JobQueue| !job.is_down() || !job.is_idle() || job.restart_due.is_some();
        for job in self.queue.jobs_where(|job| has_life(job) && !job.says(|rules| rules.ignore_on_isolate)) {
            if !self.includes(job) {
                let stop = self.node(job, Stop);
                self.link(ANCHOR, stop, Pull::Required);
                self.pull_in(stop, &mut Vec::new());
            }
        }
    }

    fn lacks(&self, node: usize, lacking: &Name) -> Refusal {
        let job = &self.nodes[node].job.name;
        if self.queue.named(lacking).is_some() {
            Refusal::conflict("pinned", format!("{job} needs {lacking}, which was stopped on purpose"))
        } else {
            let detail = match lacking.rsplit_once('.').filter(|(_, suffix)| FOREIGN_UNITS.contains(suffix)) {
                Some((_, kind)) => {
                    format!(
                        "{job} needs {lacking}, but berth runs no {kind} units; take that dependency out of its file"
                    )
                }
                None => format!("{job} needs {lacking}, which is not loaded; load it first"),
            };
            Refusal::conflict("missing_dependency", detail)
        }
    }
}

/// What an operation adds for the job at the other end of a link. A restart is only tried.
fn pulled_over(link: Link, kind: OperationKind) -> Option<(OperationKind, Pull)> {
    match link {
        Link::Requires | Link::BindsTo if kind.starts() => Some((Start, Pull::Required)),
        Link::Wants | Link::Upholds if kind.starts() => Some((Start, Pull::Optional)),
        Link::Requisite if kind.starts() => Some((VerifyActive, Pull::Required)),
        Link::Conflicts if kind.starts() => Some((Stop, Pull::Conflict)),
        Link::ConflictedBy if kind.starts() => Some((Stop, Pull::Optional)),
        Link::RequiredBy | Link::BoundBy | Link::RequisiteOf | Link::ConsistsOf if kind.stops() => {
            Some((kind, Pull::Required))
        }
        _ => None,
    }
}

/// Whether a try-restart is a restart. In the mode `append` that hangs on how the job's queue will leave it.
pub(in crate::operation) fn tries_restart(job: &JobQueue, mode: JobMode) -> bool {
    let tail = job.operations().rfind(|operation| operation.kind.starts() || operation.kind.stops());
    tail.filter(|_| mode == JobMode::Append).map_or(job.is_up(), |tail| tail.kind.starts())
}
