//! What follows from an agent's reports, and from an allocation's end.

use super::lifecycle::{down, entering};
use crate::{
    Name, Span, Timestamp,
    job::{ActiveState, Allocation, AllocationStatus, Job, JobEvent, Outcome, StopReason, reschedule},
    protocol::{AllocationReport, End, EndKind, Phase},
};

const MESSAGE_BYTES: usize = 2 << 10;

impl Job {
    /// A report that is repeated, late or from another node changes nothing.
    pub(in crate::job) fn take_report(
        &self,
        node: &Name,
        mut report: AllocationReport,
        now: Timestamp,
    ) -> Vec<JobEvent> {
        let is_news = |it: &&Allocation| it.is_live() && it.node() == node && report.sequence > it.report.sequence;
        let Some(allocation) = self.allocation(report.allocation).filter(is_news) else { return Vec::new() };
        self.trim(allocation, &mut report);
        let mut events = Vec::new();
        if report.phase == Phase::Ended {
            let end = report.end.clone().unwrap_or_else(|| End::new(EndKind::Clean, "it has ended"));
            events = self.ending(allocation, end, now);
        } else if self.is_singleton() && !self.purged {
            if allocation.is_reloading() && report.reloads >= allocation.reloads {
                events.push(JobEvent::Reloaded { failure: report.reload_failure.clone() });
            }
            events.extend(self.follow_phase(allocation, &report, now));
        }
        events.insert(0, JobEvent::Reported { report: Box::new(report), at: now });
        events
    }

    /// Keeps only what is about the group's own tasks, so that an agent cannot make the state grow without bound.
    fn trim(&self, allocation: &Allocation, report: &mut AllocationReport) {
        let tasks = &self.group_of(allocation).tasks;
        report.tasks.truncate(tasks.len());
        report.events.retain(|event| tasks.iter().any(|task| task.name == event.task));
        let ends = report.tasks.iter_mut().filter_map(|task| task.end.as_mut()).chain(report.end.as_mut());
        let messages = ends.map(|end| &mut end.message).chain(report.events.iter_mut().map(|event| &mut event.message));
        for text in messages.chain(report.services.iter_mut().map(|service| &mut service.output)) {
            text.truncate(text.floor_char_boundary(MESSAGE_BYTES));
        }
    }

    fn follow_phase(&self, allocation: &Allocation, report: &AllocationReport, now: Timestamp) -> Option<JobEvent> {
        let group = self.group_of(allocation);
        let services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
        let is_ready = report.ready || services.flat_map(|service| &service.checks).next().is_none();
        let is_batch = self.spec().kind.runs_to_completion() && group.tasks.iter().all(|task| task.daemon.is_none());
        match (self.state, report.phase) {
            (ActiveState::Activating, Phase::Running) if is_ready && !is_batch => {
                Some(entering(ActiveState::Active, None, now))
            }
            (ActiveState::Activating | ActiveState::Active, Phase::Stopping) => {
                Some(entering(ActiveState::Deactivating, report.end.clone(), now))
            }
            _ => None,
        }
    }

    pub(in crate::job) fn ending(&self, allocation: &Allocation, end: End, now: Timestamp) -> Vec<JobEvent> {
        let is_revoked = allocation.stop == Some(StopReason::Revoked) && end.kind != EndKind::Vanished;
        let end = if is_revoked { End::new(EndKind::Signal, StopReason::Revoked.clause()) } else { end };
        let status = match end.kind {
            EndKind::Vanished => AllocationStatus::Lost,
            _ if is_revoked => AllocationStatus::Failed,
            _ if end.is_failure() && (allocation.stop.is_none() || self.is_singleton()) => AllocationStatus::Failed,
            _ => AllocationStatus::Complete,
        };
        let mut events =
            Vec::from_iter(allocation.open_trial().filter(|_| status != AllocationStatus::Lost).map(|trial| {
                JobEvent::Judged {
                    allocation: allocation.id(),
                    healthy: false,
                    deployment: trial.deployment,
                    deadline: None,
                }
            }));
        let (retry_at, kept_until) = (self.retry_time(allocation, &end, now), now + self.retention(status));
        let outcome = Box::new(Outcome { status, end: end.clone(), at: now, retry_at, kept_until });
        events.push(JobEvent::Ended { allocation: allocation.id(), node: allocation.node().clone(), outcome });
        if self.is_singleton() && !self.purged && !self.is_down() {
            events.push(down(end, now));
            let failure = Some("the job ended during the reload".to_owned());
            events.extend(allocation.is_reloading().then_some(JobEvent::Reloaded { failure }));
        }
        events
    }

    fn retry_time(&self, allocation: &Allocation, end: &End, now: Timestamp) -> Option<Timestamp> {
        if allocation.retired || self.is_singleton() || !self.is_up() {
            return None;
        }
        match end.kind {
            EndKind::Vanished => Some(now),
            EndKind::Skipped => None,
            EndKind::Clean if self.spec().kind.runs_to_completion() => None,
            _ => {
                let policy = self.spec().group(&allocation.placement.group)?.reschedule.as_ref()?;
                reschedule::delay(policy, &allocation.placement, now).map(|delay| now + delay)
            }
        }
    }

    pub(in crate::job) fn retention(&self, status: AllocationStatus) -> Span {
        match status {
            AllocationStatus::Failed => Span::hours(7 * 24),
            _ if self.spec().kind.runs_to_completion() => Span::hours(24),
            _ => Span::hours(1),
        }
    }
}
