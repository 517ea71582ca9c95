//! Running installed operations, and following what their jobs then do.

use foldhash::HashSet;

use super::{
    JobQueue, Operation,
    OperationKind::{self, Reload, Restart, Start, Stop, VerifyActive},
    OperationQueue, OperationResult, QueueEvent, Window,
    enqueue::cancellation,
    links::{End as LinkEnd, Link, is_boot_target},
    transaction::waits,
};
use crate::{
    IncarnationId, Timestamp,
    job::ActiveState,
    protocol::{End, EndKind},
};

/// The links over which a failed start fails others.
const NEEDED_BY: &[Link] = &[Link::RequiredBy, Link::BoundBy, Link::RequisiteOf];
const DETAIL_CHARACTERS: usize = 300;

impl OperationQueue {
    pub(super) fn advance(&self, job: &JobQueue, now: Timestamp) -> Vec<QueueEvent> {
        match job.waiting() {
            Some(operation) if self.blockers(job, None).next().is_none() => self.begin(job, operation, now),
            _ => Vec::new(),
        }
    }

    /// The jobs whose operations go before this job's, from the link `first` on.
    pub(super) fn blockers<'a>(
        &'a self,
        job: &'a JobQueue,
        first: Option<LinkEnd>,
    ) -> impl Iterator<Item = (&'a LinkEnd, &'a JobQueue)> {
        self.links.ordering(&job.name, first).filter_map(|end| {
            let other = self.named(&end.1)?;
            waits(job.waiting()?.into(), end.0, other.installed.as_deref()?.into()).then_some((end, other))
        })
    }

    /// A stop goes ahead out of order, since failing it would leave running what was meant to end.
    pub(super) fn break_cycle(&self, job: &JobQueue, now: Timestamp) -> Vec<QueueEvent> {
        match job.waiting() {
            Some(operation) if operation.kind == Stop => self.begin(job, operation, now),
            Some(_) => {
                self.fail(job, OperationResult::Cycle, "it was part of an ordering cycle; see After= and Before=")
            }
            None => Vec::new(),
        }
    }

    /// No events mean that it waits for the job's state to change.
    fn begin(&self, job: &JobQueue, operation: &Operation, now: Timestamp) -> Vec<QueueEvent> {
        let began = || vec![QueueEvent::Began { job: job.incarnation, starts: None }];
        let not_active =
            || self.fail(job, OperationResult::Failed, &format!("{} is {}, not active", job.name, job.state));
        match operation.kind {
            Start | VerifyActive if job.is_active() => vec![done(job)],
            Start => self.begin_start(job, now),
            VerifyActive if job.state == ActiveState::Activating => Vec::new(),
            VerifyActive => not_active(),
            Stop | Restart if job.is_down() => vec![stopped(job, operation.kind)],
            Stop | Restart => began(),
            Reload if job.reloading => Vec::new(),
            Reload if job.is_active() => began(),
            Reload => not_active(),
        }
    }

    fn begin_start(&self, job: &JobQueue, now: Timestamp) -> Vec<QueueEvent> {
        let incarnation = job.incarnation;
        for name in self.links.of(&job.name, Link::BindsTo).filter(|name| self.links.has(&job.name, Link::After, name))
        {
            match self.named(name) {
                Some(other) if !other.is_active() => return self.abandon(vec![(incarnation, other.incarnation)], job),
                None if !is_boot_target(name) => {
                    return self.fail(
                        job,
                        OperationResult::Dependency,
                        &format!("it needs {name}, which is not loaded"),
                    );
                }
                _ => {}
            }
        }
        if !job.is_down() {
            return Vec::from_iter(job.is_up().then_some(QueueEvent::Began { job: incarnation, starts: None }));
        }
        // One end gives one start, so this one stands in for an automatic restart.
        let restarts = job.parked.iter().filter(|parked| parked.is_own_restart());
        let needless = self.lost_with(restarts.map(|parked| (incarnation, parked.id)).collect());
        let mut events = Vec::from_iter(cancellation(needless, || format!("{} was started before it", job.name)));
        let limit = job.supervision.as_ref().and_then(|rules| rules.start_limit.as_ref());
        let starts = limit.map(|limit| Window::next(job.starts, now, limit.interval));
        match limit.zip(starts) {
            Some((limit, starts)) if starts.count > limit.burst => {
                let (burst, interval, until) = (limit.burst, limit.interval, starts.since + limit.interval);
                let detail =
                    format!("it hit its start limit of {burst} starts in {interval}, which lasts until {until}");
                events.push(QueueEvent::StartLimitHit { job: incarnation });
                events.extend(self.fail(job, OperationResult::Failed, &detail));
            }
            _ => events.push(QueueEvent::Began { job: incarnation, starts }),
        }
        events
    }

    pub(super) fn notice(
        &self,
        job: &JobQueue,
        state: ActiveState,
        end: Option<End>,
        now: Timestamp,
    ) -> Vec<QueueEvent> {
        if state == job.state {
            return Vec::new();
        }
        let end = end.unwrap_or_default();
        let ends_by_itself = state.is_down() && (job.is_up() || job.ending_by_itself);
        let restart_due = job.restart_delay(&end).filter(|_| ends_by_itself && !job.pinned).map(|delay| now + delay);
        let mut events = vec![QueueEvent::Noticed { job: job.incarnation, state, restart_due }];
        // Nothing has run, so others may pull it in as often as they like.
        if end.kind == EndKind::Skipped && state.is_down() && job.starts.is_some() {
            events.push(QueueEvent::StartLimitReset { job: job.incarnation });
        }
        let operation = job.installed.as_deref();
        events.extend(operation.into_iter().flat_map(|operation| self.conclude(job, operation, state, &end)));
        let is_unasked = operation.is_none_or(|operation| operation.is_running() && !operation.kind.stops());
        if job.is_up() && !state.is_up() && is_unasked {
            let bound = self.linked(job, Link::BoundBy).filter(|bound| bound.is_up());
            let jobs: Vec<_> = bound.map(|bound| bound.incarnation).collect();
            events.extend((!jobs.is_empty()).then_some(QueueEvent::BindingLost { cause: job.incarnation, jobs }));
        }
        events
    }

    /// What the job's new state means for its installed operation.
    fn conclude(&self, job: &JobQueue, operation: &Operation, state: ActiveState, end: &End) -> Vec<QueueEvent> {
        match operation.kind {
            Start | VerifyActive if state == ActiveState::Active => vec![done(job)],
            Stop | Restart if state.is_down() => vec![stopped(job, operation.kind)],
            _ if !operation.is_running() => Vec::new(),
            kind @ (Stop | Restart) if state.is_up() => vec![QueueEvent::Requeued { job: job.incarnation, kind }],
            Reload if state == ActiveState::Activating => {
                self.fail(job, OperationResult::Failed, "the job starts anew")
            }
            _ if state == ActiveState::Failed => self.fail(job, OperationResult::Failed, &end.message),
            // It has run to its end without ever being active, which is not enough for `Requisite=`.
            kind if state == ActiveState::Inactive => {
                let own = match kind {
                    Reload => finished(job, OperationResult::Failed, "the job ended during the reload"),
                    _ => done(job),
                };
                [own].into_iter().chain(self.spread_failure(Vec::new(), job, &[Link::RequisiteOf])).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn notice_reload(&self, job: &JobQueue, failure: Option<String>) -> Vec<QueueEvent> {
        if !job.reloading {
            return Vec::new();
        }
        let conclusion = job.installed.as_deref().and_then(|operation| match (operation.kind, failure) {
            (Reload, Some(failure)) if operation.is_running() => Some(finished(job, OperationResult::Failed, &failure)),
            (Reload, None) if operation.is_running() => Some(done(job)),
            (kind, _) => kind.awaits_active().then(|| done(job)),
        });
        [QueueEvent::ReloadEnded { job: job.incarnation }].into_iter().chain(conclusion).collect()
    }

    fn fail(&self, job: &JobQueue, result: OperationResult, detail: &str) -> Vec<QueueEvent> {
        let mut events = vec![finished(job, result, detail)];
        if job.awaits_active() {
            events.extend(self.abandon(Vec::new(), job));
        }
        events
    }

    fn abandon(&self, first: Vec<(IncarnationId, IncarnationId)>, failed: &JobQueue) -> Vec<QueueEvent> {
        self.spread_failure(first, failed, NEEDED_BY).into_iter().collect()
    }

    /// Adds to `jobs` the starts that need `failed` over these links, and then all that need those.
    fn spread_failure(
        &self,
        mut jobs: Vec<(IncarnationId, IncarnationId)>,
        failed: &JobQueue,
        links: &[Link],
    ) -> Option<QueueEvent> {
        let mut seen = HashSet::from_iter([failed.incarnation]);
        let mut pending = vec![(failed, links)];
        while let Some((cause, links)) = pending.pop() {
            for dependent in links.iter().flat_map(|link| self.linked(cause, *link)) {
                if dependent.awaits_active() && seen.insert(dependent.incarnation) {
                    jobs.push((dependent.incarnation, cause.incarnation));
                    pending.push((dependent, NEEDED_BY));
                }
            }
        }
        (!jobs.is_empty()).then_some(QueueEvent::Abandoned { jobs })
    }
}

impl JobQueue {
    fn awaits_active(&self) -> bool {
        self.installed.as_ref().is_some_and(|operation| operation.kind.awaits_active())
    }
}

fn done(job: &JobQueue) -> QueueEvent {
    QueueEvent::Finished { job: job.incarnation, result: OperationResult::Done, detail: None }
}

fn finished(job: &JobQueue, result: OperationResult, detail: &str) -> QueueEvent {
    let detail: String = detail.chars().take(DETAIL_CHARACTERS).collect();
    QueueEvent::Finished { job: job.incarnation, result, detail: (!detail.is_empty()).then(|| detail.into()) }
}

/// The job is down, which ends a stop and half of a restart.
fn stopped(job: &JobQueue, kind: OperationKind) -> QueueEvent {
    if kind == Restart { QueueEvent::Requeued { job: job.incarnation, kind: Start } } else { done(job) }
}
