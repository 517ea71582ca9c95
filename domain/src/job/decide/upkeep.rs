//! Keeping each place in a group filled by one allocation, and no other running.

use crate::{
    AllocationId, DeploymentId, Name, Refusal, Timestamp,
    job::{Allocation, DeploymentStatus, Job, JobEvent, Placement, StopReason, shape, tally::Tally},
    protocol::Phase,
};

impl Allocation {
    /// What frees its place.
    pub(in crate::job) fn eviction(&self, reason: StopReason) -> Option<JobEvent> {
        let allocation = self.id();
        let is_told = self.is_live() && self.stop == Some(reason);
        (!self.retired && !is_told).then(|| {
            if self.is_live() { JobEvent::StopAsked { allocation, reason } } else { JobEvent::Retired { allocation } }
        })
    }
}

impl Job {
    pub(in crate::job) fn admit(&self, placement: Box<Placement>) -> Result<Vec<JobEvent>, Refusal> {
        let Placement { group, index, node, canary, version, replaces, .. } = &*placement;
        let tally = self.tally(group);
        let occupant = match canary {
            true => tally.canaries.get(index),
            false if self.spec().kind.runs_on_every_node() => tally.stations.get(node),
            false => tally.members.get(index),
        };
        let is_free = occupant == replaces.as_ref()
            && !replaces.and_then(|id| self.allocation(id)).is_some_and(Allocation::is_live);
        let is_known = self.version(*version).is_some_and(|version| version.spec.group(group).is_some());
        if !(self.should_run() && is_free && is_known) {
            let detail =
                format!("{} is {}, and has no place for {group}[{index}] of version {version}", self.name, self.state);
            return Err(Refusal::conflict("no_place", detail));
        }
        Ok(vec![JobEvent::Placed(placement)])
    }

    pub(in crate::job) fn update_in_place(&self, id: AllocationId, now: Timestamp) -> Option<JobEvent> {
        let version = self.current().number;
        let placement = &self.allocation(id).filter(|it| it.is_wanted() && it.placement.version < version)?.placement;
        Some(JobEvent::Updated { allocation: id, version, trial: self.trial(&placement.group, version, now), at: now })
    }

    /// The first kind of work that there is. Each is decided on the state that the kinds before it have left.
    pub(in crate::job) fn advance(
        &self,
        deployment: DeploymentId,
        moving: &[Name],
        room: usize,
        now: Timestamp,
    ) -> Vec<JobEvent> {
        if let Some(event) = self.cancel_deployment().or_else(|| self.begin_deployment(deployment, moving, now)) {
            return vec![event];
        }
        for (group, tally) in &self.index.groups {
            let kinds: [&dyn Fn() -> Vec<JobEvent>; 4] = [
                &|| self.shed(group, tally, room),
                &|| self.settle_canaries(group, tally, room),
                &|| self.clear_ended(group, tally, room),
                &|| self.verdicts(tally, room, now),
            ];
            if let Some(events) = kinds.iter().map(|kind| kind()).find(|events| !events.is_empty()) {
                return events;
            }
        }
        Vec::new()
    }

    fn evict(&self, ids: impl Iterator<Item = AllocationId>, reason: StopReason, room: usize) -> Vec<JobEvent> {
        ids.take(room).filter_map(|id| self.allocations[&id].eviction(reason)).collect()
    }

    /// Those that the job, as it now is, has no place for.
    fn shed(&self, group: &Name, tally: &Tally, room: usize) -> Vec<JobEvent> {
        match self.spec().group(group) {
            _ if self.purged => self.evict(tally.placed(), StopReason::Purged, room),
            _ if !self.is_up() => {
                // A singleton that goes down by itself keeps its own end, which decides whether it is restarted.
                let needs_telling =
                    |id: &_| !self.is_singleton() || self.allocations[id].report.phase < Phase::Stopping;
                self.evict(tally.placed().filter(needs_telling), StopReason::Stopped, room)
            }
            // It takes a new version at its next start, unless that has nothing to run.
            Some(_) | None if self.is_singleton() && !self.spec().groups.is_empty() => Vec::new(),
            Some(group) if group.count > 0 => {
                self.evict(tally.members.range(group.count..).map(|(_, id)| *id), StopReason::Surplus, room)
            }
            _ => self.evict(tally.placed(), StopReason::Surplus, room),
        }
    }

    fn settle_canaries(&self, group: &Name, tally: &Tally, room: usize) -> Vec<JobEvent> {
        let mut events = Vec::new();
        let Some(first) = tally.canaries.values().next().map(|id| &self.allocations[id]) else { return events };
        let deployment = self.deployments.last().filter(|deployment| deployment.version == first.placement.version);
        let status = deployment.and_then(|deployment| Some((deployment.status, deployment.progress(group)?.promoted)));
        match status {
            Some((_, true)) => {
                for (index, canary) in tally.canaries.iter().take(room.div_ceil(2)) {
                    let member = tally.members.get(index).map(|id| &self.allocations[id]);
                    events.extend(member.and_then(|member| member.eviction(StopReason::Outdated)));
                    events.push(JobEvent::Confirmed { allocation: *canary });
                }
            }
            Some((DeploymentStatus::Running, false)) => {}
            _ => events = self.evict(tally.canaries.values().copied(), StopReason::Unpromoted, room),
        }
        events
    }

    /// A new version gets a fresh try at what has failed, and runs again what it has changed.
    fn clear_ended(&self, group: &Name, tally: &Tally, room: usize) -> Vec<JobEvent> {
        let spec = self.spec();
        if spec.kind.runs_on_every_node() && !tally.retries.is_empty() {
            return self.evict(tally.retries.iter().map(|(_, id)| *id), StopReason::Misplaced, room);
        }
        let outdated = tally.before(self.current().number).filter(|_| !self.holds_back(group));
        let ended = outdated.flat_map(|(version, cohort)| {
            let still_count = || spec.kind.runs_to_completion() && shape::is_same(self.spec_at(version), spec, group);
            let is_void = !(cohort.complete.is_empty() || still_count());
            cohort.fallen.iter().chain(is_void.then_some(&cohort.complete).into_iter().flatten())
        });
        self.evict(ended.copied(), StopReason::Outdated, room)
    }
}
