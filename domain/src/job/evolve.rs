//! How each event changes a job.

use super::{
    ActiveState, Allocation, AllocationStatus, DeploymentStatus, Job, JobEvent, Outcome, Placement, Progress,
    StopReason, Trial, Version,
    tally::{Entry, Index},
};
use crate::{
    AllocationId, DeploymentId, Timestamp,
    protocol::{End, EndKind},
};

impl Job {
    pub(super) fn evolve(&mut self, event: JobEvent) {
        match event {
            JobEvent::Registered { incarnation, spec, parent, at } => {
                (self.incarnation, self.name, self.parent, self.since) = (incarnation, spec.name.clone(), parent, at);
                self.versions = vec![Version { number: 0, spec, submitted_at: at, stable: false }];
            }
            JobEvent::Revised { version, spec, dropped, at } => {
                self.versions.retain(|version| !dropped.contains(&version.number));
                self.versions.push(Version { number: version, spec, submitted_at: at, stable: false });
                (self.renewed, self.finished) = (true, false);
                self.blocked.clear();
            }
            JobEvent::StateChanged { state, end, at } => self.change_state(state, end, at),
            JobEvent::Purged => {
                (self.purged, self.next_launch) = (true, None);
                self.blocked.clear();
            }
            JobEvent::Dismissed => self.failure = None,
            JobEvent::Claimed { allocation, claim } => drop(self.claims.insert(allocation, claim)),
            JobEvent::Unclaimed { allocation, .. } => drop(self.claims.remove(&allocation)),
            JobEvent::Blocked { group, reason: Some(reason) } => drop(self.blocked.insert(group, reason)),
            JobEvent::Blocked { group, reason: None } => drop(self.blocked.remove(&group)),
            JobEvent::Placed(placement) => self.place(*placement),
            JobEvent::Reported { report, at } => self.change(report.allocation, |it| it.take_report(*report, at)),
            JobEvent::Updated { allocation, version, trial, at } => self.update(allocation, version, trial, at),
            JobEvent::Judged { allocation, healthy, deployment, deadline } => {
                self.change(allocation, |it| (it.healthy, it.well_since) = (Some(healthy), None));
                if let Some(progress) = self.progress_of(deployment, allocation) {
                    *if healthy { &mut progress.healthy } else { &mut progress.unhealthy } += 1;
                    progress.deadline = deadline.or(progress.deadline);
                }
            }
            JobEvent::Confirmed { allocation } => self.change(allocation, |it| it.placement.canary = false),
            JobEvent::ReloadAsked { allocation } => self.change(allocation, |it| it.reloads += 1),
            JobEvent::StopAsked { allocation, reason } => {
                // One that loses its lease has failed, and keeps its place until its job's policy gives that away.
                self.change(allocation, |it| (it.stop, it.retired) = (Some(reason), reason != StopReason::Revoked));
            }
            JobEvent::Ended { allocation, outcome, .. } => self.end_allocation(allocation, *outcome),
            JobEvent::Retired { allocation } => self.change(allocation, |it| it.retired = true),
            JobEvent::Dropped { allocations, deployments } => {
                for allocation in allocations.iter().filter_map(|id| self.allocations.remove(id)) {
                    self.index.enter(Entry::Remove, &allocation, false);
                }
                self.index.tidy();
                self.deployments.retain(|deployment| !deployments.contains(&deployment.id));
            }
            JobEvent::DeploymentBegan(deployment) => {
                self.renewed = false;
                self.deployments.reserve_exact(1);
                self.deployments.push(*deployment);
            }
            JobEvent::Promoted { deadlines, .. } => {
                for (progress, deadline) in self.newest_progress().zip(deadlines) {
                    (progress.promoted, progress.deadline) = (progress.canaries > 0, deadline);
                }
            }
            JobEvent::DeadlinesMoved { deadlines, .. } => {
                self.newest_progress().zip(deadlines).for_each(|(progress, deadline)| progress.deadline = deadline);
            }
            JobEvent::DeploymentEnded { status, reason, .. } => self.end_deployment(status, reason),
            JobEvent::Scheduled { next } => (self.next_launch, self.renewed) = (next, false),
            JobEvent::Forgotten | JobEvent::Reloaded { .. } | JobEvent::LaunchSkipped { .. } => {}
        }
    }

    pub(super) fn build_index(&self) -> Index {
        let mut index = Index::default();
        self.allocations().for_each(|allocation| index.enter(Entry::Add, allocation, self.is_stationed()));
        index
    }

    /// A job's type changes only while it is down, when no allocation fills a place.
    fn is_stationed(&self) -> bool {
        self.spec().kind.runs_on_every_node()
    }

    fn change(&mut self, id: AllocationId, change: impl FnOnce(&mut Allocation)) {
        let is_stationed = self.is_stationed();
        let allocation = self.allocations.get_mut(&id).expect("an event names an allocation that is kept");
        self.index.enter(Entry::Remove, allocation, is_stationed);
        change(allocation);
        self.index.enter(Entry::Add, allocation, is_stationed);
    }

    fn change_state(&mut self, state: ActiveState, end: Option<End>, at: Timestamp) {
        let (was, was_down) = (self.state, self.is_down());
        (self.state, self.since) = (state, at);
        self.renewed |= was_down && !self.is_down();
        self.finished = self.is_down() && was == ActiveState::Activating && self.is_plain_batch();
        if !self.is_up() {
            self.next_launch = None;
            self.blocked.clear();
        }
        // A reboot is no failure of the job's own: it hides none, and is forgotten once the job is back.
        let has_vanished = |end: &&End| end.kind == EndKind::Vanished;
        if let Some(last) = self.end.as_ref().filter(has_vanished).filter(|_| state == ActiveState::Active) {
            self.failure.take_if(|failure| *failure == last.message);
        }
        if self.is_down() {
            let failed = end.as_ref().filter(|_| state == ActiveState::Failed);
            if let Some(end) = failed.filter(|end| self.failure.is_none() || !has_vanished(end)) {
                self.failure = Some(end.message.clone());
            }
            self.end = end;
            let placed: Vec<_> = self.index.groups.values().flat_map(|tally| tally.placed()).collect();
            placed.into_iter().for_each(|id| self.change(id, |it| it.retired = true));
        }
    }

    fn place(&mut self, placement: Placement) {
        let (id, trial) = (placement.id, placement.trial);
        self.claims.remove(&id);
        if let Some(replaced) = placement.replaces {
            self.change(replaced, |it| it.retired = true);
        }
        if self.is_singleton() && !placement.node.is_empty() {
            self.home = Some(placement.node.clone());
        }
        let allocation = Allocation { placement, ..Allocation::default() };
        self.index.enter(Entry::Add, &allocation, self.is_stationed());
        self.allocations.insert(id, Box::new(allocation));
        self.count_placed(id, trial);
    }

    fn update(&mut self, id: AllocationId, version: u32, trial: Option<Trial>, at: Timestamp) {
        self.change(id, |it| {
            (it.placement.version, it.placement.trial, it.healthy) = (version, trial, None);
            it.watch_health(at, true);
        });
        self.count_placed(id, trial);
    }

    fn count_placed(&mut self, id: AllocationId, trial: Option<Trial>) {
        if let Some(progress) = self.progress_of(trial.and_then(|trial| trial.deployment), id) {
            progress.placed += 1;
        }
    }

    fn end_allocation(&mut self, id: AllocationId, outcome: Outcome) {
        if outcome.status == AllocationStatus::Failed {
            self.failure = Some(format!("allocation {} failed: {}", id.short(), outcome.end.message));
        }
        self.change(id, |it| (it.outcome, it.well_since) = (Some(outcome), None));
    }

    fn end_deployment(&mut self, status: DeploymentStatus, reason: String) {
        let deployment = self.deployments.last_mut().expect("the deployment that runs is the newest");
        if status == DeploymentStatus::Failed {
            self.failure = Some(format!("the deployment of version {} failed: {reason}", deployment.version));
        }
        (deployment.status, deployment.reason) = (status, reason);
        deployment.groups.iter_mut().for_each(|progress| progress.deadline = None);
        if let Some(version) = self.versions.iter_mut().find(|version| version.number == deployment.version) {
            version.stable |= status == DeploymentStatus::Successful;
        }
    }

    fn newest_progress(&mut self) -> impl Iterator<Item = &mut Progress> {
        self.deployments.last_mut().into_iter().flat_map(|deployment| &mut deployment.groups)
    }

    fn progress_of(&mut self, deployment: Option<DeploymentId>, allocation: AllocationId) -> Option<&mut Progress> {
        let group = &self.allocations.get(&allocation)?.placement.group;
        let deployment = self.deployments.last_mut().filter(|newest| Some(newest.id) == deployment)?;
        deployment.groups.iter_mut().find(|progress| progress.name == *group)
    }
}
