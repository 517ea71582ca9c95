//! Versions, and the active state.

use std::sync::Arc;

use crate::{
    Refusal, Timestamp,
    job::{ActiveState, Job, JobEvent, state::STOPPED, tally::Tally},
    protocol::{End, EndKind},
    spec::{GroupSpec, JobSpec},
};

const VERSIONS_KEPT: usize = 6;

impl Job {
    pub(in crate::job) fn revise(&self, spec: Arc<JobSpec>, now: Timestamp) -> Result<Vec<JobEvent>, Refusal> {
        if spec == *self.spec() {
            return Ok(Vec::new());
        }
        self.check_revision(&spec)?;
        let stable = self.versions.iter().rfind(|version| version.stable).map(|version| version.number);
        let old = self.versions.iter().rev().skip(VERSIONS_KEPT - 1).map(|version| version.number);
        let dropped =
            old.filter(|number| Some(*number) != stable && !self.index.versions.contains_key(number)).collect();
        Ok(vec![JobEvent::Revised { version: self.current().number + 1, spec, dropped, at: now }])
    }

    pub(in crate::job) fn check_revision(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let nature = |spec: &JobSpec| match spec {
            _ if spec.supervision.singleton => "a single unit".to_owned(),
            JobSpec { parameterized: Some(_), kind, .. } => format!("a parameterized {kind} job"),
            JobSpec { periodic: Some(_), kind, .. } => format!("a periodic {kind} job"),
            JobSpec { kind, .. } => format!("a {kind} job"),
        };
        if self.is_down() || nature(self.spec()) == nature(spec) {
            return Ok(());
        }
        let (name, old, new) = (&self.name, nature(self.spec()), nature(spec));
        let detail = format!("{name} is {} as {old}, and cannot become {new}; stop or purge it first", self.state);
        Err(Refusal::conflict("type_changed", detail))
    }

    pub(in crate::job) fn start(&self, now: Timestamp) -> Vec<JobEvent> {
        let runs_nothing = self.spec().is_parent() || self.spec().groups.is_empty();
        let state = if runs_nothing { ActiveState::Active } else { ActiveState::Activating };
        Vec::from_iter((self.is_down() && !self.purged).then(|| entering(state, None, now)))
    }

    pub(in crate::job) fn stop(&self, now: Timestamp) -> Vec<JobEvent> {
        let deactivating = entering(ActiveState::Deactivating, None, now);
        match self.live() {
            _ if !self.is_up() => Vec::new(),
            // A batch that goes straight down from `activating` counts as having run to its end.
            0 if self.state == ActiveState::Activating && self.is_plain_batch() => vec![deactivating, stopped(now)],
            0 => vec![stopped(now)],
            _ => vec![deactivating],
        }
    }

    pub(in crate::job) fn fail(&self, end: End, now: Timestamp) -> Vec<JobEvent> {
        Vec::from_iter(self.is_down().then(|| entering(ActiveState::Failed, Some(end), now)))
    }

    pub(in crate::job) fn reload(&self) -> Result<Vec<JobEvent>, Refusal> {
        let running =
            self.index.groups.values().flat_map(|tally| tally.placed()).next().filter(|_| self.is_singleton());
        let reloadable = running.and_then(|id| self.allocation(id)).filter(|allocation| {
            let mut daemons = self.group_of(allocation).tasks.iter().filter_map(|task| task.daemon.as_ref());
            allocation.is_wanted() && daemons.any(|daemon| !daemon.reload.is_empty())
        });
        let name = &self.name;
        let refusal = || {
            Refusal::conflict(
                "no_reload",
                format!("{name} has no reload command; `berth restart {name}` starts it anew"),
            )
        };
        Ok(vec![JobEvent::ReloadAsked { allocation: reloadable.ok_or_else(refusal)?.id() }])
    }

    /// One conclusion at a time, since a failed deployment may bring back a version that does run.
    pub(in crate::job) fn conclude(&self, is_covered: bool, now: Timestamp) -> Option<JobEvent> {
        if self.state == ActiveState::Deactivating && !self.purged {
            return (self.live() == 0).then(|| stopped(now));
        }
        // A singleton's state follows each report of its allocation.
        if !self.should_run() || (self.is_singleton() && !self.spec().groups.is_empty()) {
            return None;
        }
        let end = self.natural_end(is_covered);
        if let Some(deployment) = self.running_deployment() {
            let ending = match &end {
                Some(end) => Some(self.deployment_failure(deployment, format!("nothing of it runs: {}", end.message))),
                None => self.judge_deployment(deployment, is_covered, now),
            };
            if ending.is_some() {
                return ending;
            }
        }
        match end {
            Some(end) => Some(down(end, now)),
            None => (self.state == ActiveState::Activating && self.serves())
                .then(|| entering(ActiveState::Active, None, now)),
        }
    }

    /// How it ends, if nothing runs and nothing is owed.
    fn natural_end(&self, is_covered: bool) -> Option<End> {
        let kind = self.spec().kind;
        let owes = |group: &GroupSpec| {
            !self.tally(&group.name).retries.is_empty() || (!kind.runs_on_every_node() && self.vacancies(group) > 0)
        };
        if self.live() > 0 || !is_covered || self.spec().groups.is_empty() || self.spec().groups.iter().any(owes) {
            return None;
        }
        let tallies = || self.index.groups.values();
        if let Some(failed) = tallies().find_map(|tally| self.allocation(*tally.given_up.first()?)) {
            let end = failed.outcome.as_ref()?.end.clone();
            let message = format!("allocation {} failed, and is not replaced: {}", failed.id().short(), end.message);
            return Some(End { message, ..end });
        }
        let has_run = tallies().any(|tally| tally.placed().next().is_some());
        let wants_none = self.spec().groups.iter().all(|group| group.count == 0);
        (has_run || (wants_none && kind.runs_to_completion())).then(|| End::new(EndKind::Clean, "it has completed"))
    }

    fn serves(&self) -> bool {
        let spec = self.spec();
        let tallies =
            || spec.groups.iter().filter(|group| group.count > 0).map(|group| (group, self.tally(&group.name)));
        // A group of a system job may be meant for nodes that the cell does not have.
        let is_excused = |tally: &Tally| spec.kind.runs_on_every_node() && tally.stations.is_empty();
        !spec.kind.runs_to_completion()
            && tallies().all(|(_, tally)| tally.ready > 0 || is_excused(tally))
            && (tallies().any(|(_, tally)| tally.ready > 0) || tallies().next().is_none())
    }
}

pub(super) fn entering(state: ActiveState, end: Option<End>, at: Timestamp) -> JobEvent {
    JobEvent::StateChanged { state, end, at }
}

pub(super) fn down(end: End, at: Timestamp) -> JobEvent {
    entering(if end.is_failure() { ActiveState::Failed } else { ActiveState::Inactive }, Some(end), at)
}

fn stopped(at: Timestamp) -> JobEvent {
    down(End::new(EndKind::Clean, STOPPED), at)
}
