//! When what has ended leaves the state. It stays in the log.

use crate::{
    AllocationId, Timestamp,
    job::{ActiveState, AllocationStatus, Job, JobEvent},
};

const DEPLOYMENTS_KEPT: usize = 6;
const MOST_IN_ONE_EVENT: usize = 1000;

impl Job {
    pub(in crate::job) fn sweep(
        &self,
        keep: usize,
        collect_until: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<JobEvent> {
        let is_over = self.purged && self.live() == 0 && self.claims.is_empty();
        let expiries = &self.index.expiries;
        let excess = if is_over { expiries.len() } else { expiries.len().saturating_sub(keep) };
        let is_collected =
            |id: &AllocationId| self.allocations[id].outcome.as_ref().map(|outcome| outcome.at) <= collect_until;
        let due = expiries.iter().enumerate().take_while(|(rank, (time, _))| *rank < excess || *time <= now);
        let mut allocations: Vec<_> = due.map(|(_, (_, id))| *id).take(MOST_IN_ONE_EVENT).collect();
        if allocations.is_empty() && collect_until.is_some() {
            allocations.extend(expiries.iter().map(|(_, id)| *id).filter(is_collected).take(MOST_IN_ONE_EVENT));
        }
        let kept = match collect_until {
            _ if is_over && self.running_deployment().is_none() => 0,
            Some(_) => 1,
            None => DEPLOYMENTS_KEPT,
        };
        let deployments: Vec<_> = self.deployments.iter().rev().skip(kept).map(|deployment| deployment.id).collect();
        if !allocations.is_empty() || !deployments.is_empty() {
            return Some(JobEvent::Dropped { allocations, deployments });
        }
        (is_over && self.allocations.is_empty() && self.deployments.is_empty()).then_some(JobEvent::Forgotten)
    }

    /// When the job itself may go: only a batch that ran to its end, or a launched job that is down.
    pub(in crate::job) fn expiry(&self) -> Option<Timestamp> {
        let status =
            if self.state == ActiveState::Failed { AllocationStatus::Failed } else { AllocationStatus::Complete };
        let is_spent = self.finished || (self.parent.is_some() && self.is_down());
        (is_spent && !self.purged).then(|| self.since + self.retention(status))
    }
}
