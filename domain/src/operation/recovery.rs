//! The operations that nobody asks for. Each follows from state, so none can be lost.

use super::{
    JobQueue, JobRef, OperationQueue, Origin, Verb,
    links::{Link, is_boot_target},
};
use crate::{
    IncarnationId, Span, Timestamp,
    protocol::{End, EndKind},
    spec::{JobMode, RestartWhen, words},
};

words! {
    /// Something that a job may be owed.
    pub enum Duty {
        /// A stop, because a job that it is bound to began to go down unasked.
        Follow = "follow",
        /// A start of its `OnFailure=` jobs.
        Alarm = "alarm",
        /// A stop, because it is active while a job that it is bound to is down.
        Unbind = "unbind",
        /// A start, because it is down while a job that upholds it is active.
        Uphold = "uphold",
        Restart = "restart",
        /// A start, because the job that took it down is back.
        Return = "return",
    }
}

impl Duty {
    pub(super) fn described(self) -> &'static str {
        match self {
            Self::Follow | Self::Unbind => "the BindsTo= stop",
            Self::Alarm => "OnFailure=",
            Self::Uphold => "the Upholds= start",
            Self::Restart => "the automatic restart",
            Self::Return => "the automatic start",
        }
    }
}

/// What a duty calls for now.
pub(super) enum Owed {
    Nothing,
    /// It has lost its reason, and is to be discharged.
    Lapsed,
    Operation(Verb, JobMode, Origin),
    /// A start of each of these, in the mode `replace`.
    Handlers(Vec<IncarnationId>),
}

impl OperationQueue {
    pub(super) fn owed(&self, job: &JobQueue, duty: Duty, now: Timestamp) -> Owed {
        let stop_for = |cause| Owed::Operation(Verb::Stop, JobMode::Replace, Origin::BoundTo(cause));
        let owed = match duty {
            Duty::Follow => job.stop_owed_to.map(|cause| match self.job(cause) {
                Some(cause) if job.is_up() => stop_for(cause.reference()),
                _ => Owed::Lapsed,
            }),
            Duty::Alarm => job.alarm_owed.then(|| {
                Owed::Handlers(self.linked(job, Link::OnFailure).map(|handler| handler.incarnation).collect())
            }),
            Duty::Unbind => self.missing_binding(job).map(stop_for),
            Duty::Uphold => self
                .upholder(job)
                .map(|upholder| Owed::Operation(Verb::Start, JobMode::Fail, Origin::UpheldBy(upholder.reference()))),
            Duty::Restart => {
                let is_ripe = job.restart_due.is_some_and(|due| due <= now);
                let mode = job.supervision.as_ref().map_or(JobMode::Append, |rules| rules.restart_mode);
                (is_ripe && !job.operations().any(|operation| operation.kind.starts())).then_some(Owed::Operation(
                    Verb::Restart,
                    mode,
                    Origin::Restart,
                ))
            }
            Duty::Return => job.taken_down_by.map(|cause| match self.job(cause).filter(|cause| !cause.pinned) {
                Some(cause) if cause.is_active() && cause.is_idle() => {
                    Owed::Operation(Verb::Start, JobMode::Append, Origin::Return(cause.reference()))
                }
                Some(cause) if !cause.is_down() || cause.may_come_back() => Owed::Nothing,
                _ => Owed::Lapsed,
            }),
        };
        owed.unwrap_or(Owed::Nothing)
    }

    /// A job that this active one is bound to, and that is down with nothing queued. One that is not loaded is down.
    fn missing_binding(&self, job: &JobQueue) -> Option<JobRef> {
        if !job.is_active() || !job.is_idle() {
            return None;
        }
        let mut bindings =
            self.links.of(&job.name, Link::BindsTo).filter(|name| job.later_bindings.binary_search(name).is_err());
        bindings.find_map(|name| match self.named(name) {
            Some(other) => (other.is_down() && other.is_idle()).then(|| other.reference()),
            None => {
                (!is_boot_target(name)).then(|| JobRef { incarnation: IncarnationId::default(), name: name.clone() })
            }
        })
    }

    pub(super) fn upholder(&self, job: &JobQueue) -> Option<&JobQueue> {
        if !job.is_down() || !job.is_idle() {
            return None;
        }
        self.linked(job, Link::UpheldBy).find(|upholder| upholder.is_active() && upholder.is_idle())
    }
}

impl JobQueue {
    /// None if this end is not followed by a restart.
    pub(super) fn restart_delay(&self, end: &End) -> Option<Span> {
        let rules = self.supervision.as_ref()?;
        let restarts = match (end.kind, rules.restart) {
            (EndKind::Skipped | EndKind::StartLimit, _) => false,
            // After a reboot a service comes back, whatever it says. Other jobs replace their own allocations.
            (EndKind::Vanished, _) if rules.singleton => true,
            _ if end.is_among(&rules.restart_prevent) => false,
            _ if end.is_among(&rules.restart_force) => true,
            (_, RestartWhen::No) => false,
            (_, RestartWhen::Always) => true,
            (kind, RestartWhen::OnSuccess) => kind == EndKind::Clean,
            (kind, RestartWhen::OnFailure) => kind != EndKind::Clean,
            (kind, RestartWhen::OnAbnormal) => matches!(kind, EndKind::Signal | EndKind::Timeout | EndKind::Watchdog),
            (kind, RestartWhen::OnAbort) => kind == EndKind::Signal,
            (kind, RestartWhen::OnWatchdog) => kind == EndKind::Watchdog,
        };
        restarts.then_some(rules.restart_delay)
    }

    /// Whether an automatic start is coming, or may be once it is down.
    pub(super) fn may_come_back(&self) -> bool {
        let has_policy =
            self.says(|rules| rules.restart != RestartWhen::No || rules.restart_force != Default::default());
        let is_coming = self.restart_due.is_some()
            || self.taken_down_by.is_some()
            || self.operations().any(|operation| operation.is_automatic_start());
        !self.pinned && (is_coming || (has_policy && !self.is_down()))
    }
}
