//! The state of the queue.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Finished, JobRef, Operation, OperationKind, Origin, ParkedMember, QueueCommand, QueueEvent, Window,
    links::{Link, Links},
};
use crate::{
    IncarnationId, Name, OperationId, Timestamp,
    aggregate::aggregate,
    job::ActiveState,
    spec::{Dependency, Supervision, settings},
};

/// One for the cell, since transactions span jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperationQueue {
    pub(super) jobs: HashMap<IncarnationId, Box<JobQueue>>,
    pub(super) parked: HashMap<OperationId, ParkedTransaction>,
    // The rest are indexes of `jobs`, which a snapshot leaves out.
    names: HashMap<Name, IncarnationId>,
    pub(super) links: Links,
    /// Each cause, with a job that it took down.
    pub(super) taken_down: BTreeSet<(IncarnationId, IncarnationId)>,
}

aggregate!(OperationQueue, "queue", QueueCommand, QueueEvent);

impl OperationQueue {
    pub fn job(&self, job: IncarnationId) -> Option<&JobQueue> {
        self.jobs.get(&job).map(Box::as_ref)
    }

    /// The jobs that a transaction was parked with. Some may be left out when it is installed.
    pub fn parked_jobs(&self, id: OperationId) -> impl Iterator<Item = IncarnationId> {
        self.parked.get(&id).into_iter().flat_map(|transaction| &transaction.members).map(|member| member.job)
    }

    pub(super) fn named(&self, name: &str) -> Option<&JobQueue> {
        self.job(*self.names.get(name)?)
    }

    /// Those at the other end of the link that are loaded.
    pub(super) fn linked<'a>(&'a self, job: &JobQueue, link: Link) -> impl Iterator<Item = &'a JobQueue> + use<'a> {
        self.links.of(&job.name, link).filter_map(|name| self.named(name))
    }

    pub(super) fn taken_down_by(&self, cause: IncarnationId) -> impl Iterator<Item = IncarnationId> {
        self.taken_down.range((cause, IncarnationId(0))..=(cause, IncarnationId(u64::MAX))).map(|(_, job)| *job)
    }

    /// By name, so that no decision hangs on the order of a hash map.
    pub(super) fn jobs_where(&self, wanted: impl Fn(&JobQueue) -> bool) -> Vec<&JobQueue> {
        let mut jobs: Vec<_> = self.jobs.values().map(Box::as_ref).filter(|job| wanted(job)).collect();
        jobs.sort_unstable_by_key(|job| &job.name);
        jobs
    }

    pub(super) fn insert(&mut self, job: Box<JobQueue>) {
        self.names.insert(job.name.clone(), job.incarnation);
        self.links.add(&job.name, job.dependencies());
        self.taken_down.extend(job.taken_down_by.map(|cause| (cause, job.incarnation)));
        self.jobs.insert(job.incarnation, job);
    }

    pub(super) fn remove(&mut self, job: IncarnationId) -> Option<Box<JobQueue>> {
        let job = self.jobs.remove(&job)?;
        self.names.remove(&job.name);
        self.links.remove(&job.name, job.dependencies());
        if let Some(cause) = job.taken_down_by {
            self.taken_down.remove(&(cause, job.incarnation));
        }
        if self.jobs.len() < self.jobs.capacity() / 8 {
            self.jobs.shrink_to_fit();
            self.names.shrink_to_fit();
        }
        Some(job)
    }
}

settings! {
    /// All that the queue knows of one job.
    pub struct JobQueue {
        pub incarnation: IncarnationId,
        pub name: Name,
        /// None if it is the default.
        pub supervision: Option<Arc<Supervision>>,
        pub state: ActiveState,
        /// A reload is under way, even if its operation is gone.
        pub reloading: bool,
        /// It is deactivating, and no operation made it.
        pub ending_by_itself: bool,
        pub installed: Option<Box<Operation>>,
        /// Oldest first.
        pub parked: Vec<Operation>,
        #[serde(deserialize_with = "crate::spec::without_slack")]
        pub finished: Vec<Finished>,
        /// It was stopped on purpose, so nothing automatic starts it.
        pub pinned: bool,
        pub restart_due: Option<Timestamp>,
        /// What a version has bound it to since it started. That these are down is no reason to stop it.
        pub later_bindings: Vec<Name>,
        /// Why it did not come back by itself.
        pub given_up: Option<String>,
        /// A job that it is bound to went down unasked, and its own stop is not yet queued.
        pub stop_owed_to: Option<IncarnationId>,
        /// The cause of the `BindsTo=` stop that took it down. It follows the cause back up.
        pub taken_down_by: Option<IncarnationId>,
        /// Its `OnFailure=` jobs are yet to be started.
        pub alarm_owed: bool,
        /// Counted only under a start limit.
        pub starts: Option<Window>,
    }
}

impl JobQueue {
    /// The installed one, and then the parked ones.
    pub fn operations(&self) -> impl DoubleEndedIterator<Item = &Operation> {
        self.installed.as_deref().into_iter().chain(&self.parked)
    }

    /// The last few, oldest first.
    pub fn finished(&self) -> &[Finished] {
        &self.finished
    }

    pub fn restart_due(&self) -> Option<Timestamp> {
        self.restart_due
    }

    pub(super) fn dependencies(&self) -> &[Dependency] {
        self.supervision.as_ref().map_or(&[], |supervision| &supervision.dependencies)
    }

    pub(super) fn says(&self, setting: impl FnOnce(&Supervision) -> bool) -> bool {
        self.supervision.as_deref().is_some_and(setting)
    }

    pub(super) fn reference(&self) -> JobRef {
        JobRef { incarnation: self.incarnation, name: self.name.clone() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.installed.is_none() && self.parked.is_empty()
    }

    pub(super) fn waiting(&self) -> Option<&Operation> {
        self.installed.as_deref().filter(|operation| !operation.is_running())
    }

    pub(super) fn installed_against(&self, kind: OperationKind) -> Option<&Operation> {
        self.installed.as_deref().filter(|operation| operation.kind.conflicts_with(kind))
    }

    pub(super) fn queued_against(&self, kind: OperationKind, origin: &Origin) -> Option<&Operation> {
        self.operations().find(|operation| operation.opposes(kind, origin))
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == ActiveState::Active
    }

    pub(super) fn is_up(&self) -> bool {
        self.state.is_up()
    }

    pub(super) fn is_down(&self) -> bool {
        self.state.is_down()
    }
}

/// As it was parked. A member is still part of it while its job has a parked operation with the transaction's id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ParkedTransaction {
    pub(super) origin: Origin,
    /// The anchor comes first.
    pub(super) members: Vec<ParkedMember>,
}

impl Serialize for OperationQueue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut jobs: Vec<_> = self.jobs.values().collect();
        jobs.sort_unstable_by_key(|job| job.incarnation);
        (jobs, &self.parked).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OperationQueue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (jobs, parked): (Vec<Box<JobQueue>>, _) = Deserialize::deserialize(deserializer)?;
        let mut queue = Self { parked, ..Self::default() };
        queue.jobs.reserve(jobs.len());
        queue.names.reserve(jobs.len());
        jobs.into_iter().for_each(|job| queue.insert(job));
        Ok(queue)
    }
}
