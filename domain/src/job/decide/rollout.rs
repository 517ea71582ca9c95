//! Deployments, and the trials of their allocations.

use crate::{
    DeploymentId, Name, Refusal, Timestamp,
    job::{Deployment, DeploymentStatus, Job, JobEvent, Progress, Trial, shape, tally::Tally},
    spec::{GroupSpec, JobKind, UpdatePolicy},
};

impl Job {
    pub(super) fn cancel_deployment(&self) -> Option<JobEvent> {
        let deployment = self.running_deployment()?;
        let reason = match self.current().number {
            _ if self.purged => "the job was purged".to_owned(),
            _ if !self.is_up() => "the job was stopped".to_owned(),
            newest if newest != deployment.version => format!("version {newest} took its place"),
            _ if self.renewed => "the job was started anew".to_owned(),
            _ => return None,
        };
        Some(ending(deployment, DeploymentStatus::Cancelled, reason, None))
    }

    pub(super) fn begin_deployment(&self, id: DeploymentId, moving: &[Name], now: Timestamp) -> Option<JobEvent> {
        if !self.renewed || !self.should_run() || self.is_singleton() {
            return None;
        }
        let progress = |group: &GroupSpec| {
            let policy = group.update.as_ref().filter(|_| group.count > 0)?;
            Some(Progress {
                name: group.name.clone(),
                desired: if self.spec().kind.runs_on_every_node() { 0 } else { group.count },
                stations: self.tally(&group.name).stations.len() as u32,
                canaries: if self.replaces_any(group) || moving.contains(&group.name) { policy.canary } else { 0 },
                auto_revert: policy.auto_revert,
                deadline: next_deadline(policy, now),
                ..Progress::default()
            })
        };
        let groups: Vec<_> = self.spec().groups.iter().filter_map(progress).collect();
        let deployment =
            Deployment { id, version: self.current().number, created_at: now, groups, ..Deployment::default() };
        (!deployment.groups.is_empty()).then(|| JobEvent::DeploymentBegan(Box::new(deployment)))
    }

    /// Refuses what would roll out again a version that has failed to, over an older one that still runs.
    pub(in crate::job) fn check_scalable(&self) -> Result<(), Refusal> {
        let (name, version) = (&self.name, self.current().number);
        let has_failed = |last: &Deployment| last.version == version && last.status == DeploymentStatus::Failed;
        let mut older = self.index.groups.values().flat_map(|tally| tally.live_before(version));
        if self.deployments.last().is_some_and(has_failed) && older.next().is_some() {
            let detail = format!(
                "the deployment of version {version} of {name} has failed, and scaling would try it again; \
                 first go back with `berth revert {name} VERSION`, or run a mended file"
            );
            return Err(Refusal::conflict("deployment_failed", detail));
        }
        Ok(())
    }

    fn replaces_any(&self, group: &GroupSpec) -> bool {
        let mut running = self.tally(&group.name).live_before(self.current().number);
        running.any(|version| !shape::is_same(self.spec_at(version), self.spec(), &group.name))
    }

    /// A service outside a deployment is on trial too, since a drain goes at the pace of its replacements.
    pub(in crate::job) fn trial(&self, group: &str, version: u32, now: Timestamp) -> Option<Trial> {
        let spec = self.spec_at(version);
        let deployment = self.running_deployment().filter(|it| it.version == version && it.progress(group).is_some());
        let group = spec.group(group).filter(|_| !self.is_singleton())?;
        let (check, min_healthy_time, deadline) = match deployment.and(group.update.as_ref()) {
            Some(policy) => (policy.health_check, policy.min_healthy_time, policy.healthy_deadline),
            None => {
                let policy = group.migrate.as_ref().filter(|_| spec.kind == JobKind::Service)?;
                (policy.health_check, policy.min_healthy_time, policy.healthy_deadline)
            }
        };
        Some(Trial { deployment: deployment.map(|it| it.id), check, min_healthy_time, deadline: now + deadline })
    }

    pub(super) fn verdicts(&self, tally: &Tally, room: usize, now: Timestamp) -> Vec<JobEvent> {
        let due = tally.verdicts.iter().take_while(|(time, _)| *time <= now).take(room);
        let judge = |(_, id): &(Timestamp, _)| {
            let allocation = self.allocation(*id)?;
            let ((_, healthy), deployment) = (allocation.verdict()?, allocation.open_trial()?.deployment);
            let renews = healthy && self.running_deployment().is_some_and(|running| Some(running.id) == deployment);
            let policy = self.update_policy(&allocation.placement.group).filter(|_| renews);
            let deadline = policy.and_then(|policy| next_deadline(policy, now));
            Some(JobEvent::Judged { allocation: *id, healthy, deployment, deadline })
        };
        due.filter_map(judge).collect()
    }

    pub(super) fn judge_deployment(
        &self,
        deployment: &Deployment,
        is_covered: bool,
        now: Timestamp,
    ) -> Option<JobEvent> {
        if deployment.groups.iter().all(|progress| self.is_rolled_out(progress)) && is_covered {
            return Some(ending(
                deployment,
                DeploymentStatus::Successful,
                "all its allocations are healthy".to_owned(),
                None,
            ));
        }
        let mut waiting = deployment.groups.iter().filter(|progress| progress.awaits_promotion()).peekable();
        let promotes_itself = |progress: &Progress| {
            self.has_healthy_canaries(progress) && self.update_policy(&progress.name).is_some_and(|it| it.auto_promote)
        };
        if waiting.peek().is_some() && waiting.all(promotes_itself) {
            return Some(self.promotion(deployment, now));
        }
        let deadline = |progress: &Progress| {
            let policy = self.update_policy(&progress.name).filter(|_| self.lags(progress, is_covered))?;
            progress.deadline.or_else(|| next_deadline(policy, now))
        };
        if deployment.groups.iter().any(|progress| deadline(progress) != progress.deadline) {
            let deadlines = deployment.groups.iter().map(deadline).collect();
            return Some(JobEvent::DeadlinesMoved { deployment: deployment.id, deadlines });
        }
        let mut lagging = deployment.groups.iter().filter(|progress| self.lags(progress, is_covered));
        let reason = lagging.find_map(|progress| match progress.deadline {
            Some(deadline) => (deadline <= now).then(|| {
                let cause = self.blocked.get(&progress.name).map(|cause| format!(", while {cause}"));
                format!("group {} passed its progress deadline{}", progress.name, cause.unwrap_or_default())
            }),
            None => (progress.unhealthy > 0).then(|| format!("an allocation of group {} is unhealthy", progress.name)),
        });
        reason.map(|reason| self.deployment_failure(deployment, reason))
    }

    /// Whether the group's progress deadline counts.
    fn lags(&self, progress: &Progress, is_covered: bool) -> bool {
        match progress.awaits_promotion() {
            true => !self.has_healthy_canaries(progress),
            false => !(is_covered && self.is_rolled_out(progress)),
        }
    }

    fn is_rolled_out(&self, progress: &Progress) -> bool {
        let tally = self.tally(&progress.name);
        let newest = tally.cohorts.get(&self.current().number);
        let (healthy, placed) = newest.map_or((0, 0), |cohort| (cohort.healthy, cohort.len()));
        let places = placed.max(tally.members.len() as u32);
        let is_anywhere = self.index.groups.values().any(|tally| !tally.cohorts.is_empty());
        !progress.awaits_promotion()
            && tally.canaries.is_empty()
            && healthy >= progress.desired.max(places)
            && is_anywhere
    }

    pub(in crate::job) fn has_healthy_canaries(&self, progress: &Progress) -> bool {
        self.tally(&progress.name).healthy_canaries >= progress.canaries
    }

    pub(in crate::job) fn promote(&self, now: Timestamp) -> Result<Vec<JobEvent>, Refusal> {
        let deployment = self.deployment_under_way()?;
        let mut waiting = deployment.groups.iter().filter(|progress| progress.awaits_promotion()).peekable();
        if waiting.peek().is_none() {
            return Err(Refusal::conflict(
                "no_canaries",
                format!("the deployment of {} has no canaries to promote", self.name),
            ));
        }
        if let Some(progress) = waiting.find(|progress| !self.has_healthy_canaries(progress)) {
            let (group, healthy) = (&progress.name, self.tally(&progress.name).healthy_canaries);
            let detail =
                format!("group {group} of {} has {healthy} of {} healthy canaries", self.name, progress.canaries);
            return Err(Refusal::conflict("canaries_unhealthy", detail));
        }
        Ok(vec![self.promotion(deployment, now)])
    }

    fn promotion(&self, deployment: &Deployment, now: Timestamp) -> JobEvent {
        let renew = |progress: &Progress| next_deadline(self.update_policy(&progress.name)?, now);
        JobEvent::Promoted { deployment: deployment.id, deadlines: deployment.groups.iter().map(renew).collect() }
    }

    pub(in crate::job) fn deployment_under_way(&self) -> Result<&Deployment, Refusal> {
        self.running_deployment().ok_or_else(|| {
            let last = self.deployments.last().map(|last| format!("; its last is {}: {}", last.status, last.reason));
            Refusal::conflict(
                "no_deployment",
                format!("{} has no deployment under way{}", self.name, last.unwrap_or_default()),
            )
        })
    }

    pub(in crate::job) fn deployment_failure(&self, deployment: &Deployment, mut reason: String) -> JobEvent {
        let reverts = deployment.groups.iter().any(|progress| progress.auto_revert);
        let stable = self.versions.iter().rfind(|version| version.stable).filter(|_| reverts);
        let revert_to =
            stable.filter(|it| it.spec != *self.spec() && self.check_revision(&it.spec).is_ok()).map(|it| it.number);
        reason.extend(revert_to.map(|version| format!("; reverting to version {version}")));
        ending(deployment, DeploymentStatus::Failed, reason, revert_to)
    }

    fn update_policy(&self, group: &str) -> Option<&UpdatePolicy> {
        self.spec().group(group)?.update.as_ref()
    }
}

fn next_deadline(policy: &UpdatePolicy, now: Timestamp) -> Option<Timestamp> {
    (!policy.progress_deadline.is_zero()).then(|| now + policy.progress_deadline)
}

fn ending(deployment: &Deployment, status: DeploymentStatus, reason: String, revert_to: Option<u32>) -> JobEvent {
    JobEvent::DeploymentEnded { deployment: deployment.id, status, reason, revert_to }
}
