//! One incarnation of a job.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Allocation, Counts, Deployment, DeploymentStatus,
    tally::{Index, Tally},
};
use crate::{
    AllocationId, DeploymentId, IncarnationId, LeaseId, Name, Timestamp,
    protocol::End,
    spec::{GroupSpec, JobSpec, is_default, words},
};

/// The message of a job's end by a stop.
pub(super) const STOPPED: &str = "it was stopped";

words! {
    /// What operations and dependencies see of a job.
    pub enum ActiveState {
        Inactive = "inactive",
        Activating = "activating",
        Active = "active",
        Deactivating = "deactivating",
        Failed = "failed",
    }
}

impl ActiveState {
    pub(crate) fn is_up(self) -> bool {
        matches!(self, Self::Activating | Self::Active)
    }

    pub(crate) fn is_down(self) -> bool {
        matches!(self, Self::Inactive | Self::Failed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub incarnation: IncarnationId,
    pub name: Name,
    /// The periodic or parameterized job that launched it.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<IncarnationId>,
    pub state: ActiveState,
    /// When it entered its state.
    pub since: Timestamp,
    /// How it last went down.
    #[serde(skip_serializing_if = "is_default")]
    pub end: Option<End>,
    /// What has gone wrong, until it is dismissed.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// Its name is free, and it is forgotten once its allocations have ended.
    #[serde(skip_serializing_if = "is_default")]
    pub purged: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub next_launch: Option<Timestamp>,
    /// It is a batch that is down because it ran to its end, well or badly.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) finished: bool,
    /// It has been started or revised since its last deployment or schedule began.
    pub(super) renewed: bool,
    /// The node that a singleton keeps.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) home: Option<Name>,
    pub(super) versions: Vec<Version>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) deployments: Vec<Deployment>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) allocations: BTreeMap<AllocationId, Box<Allocation>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) claims: BTreeMap<AllocationId, Claim>,
    /// For each group that cannot be placed, why not.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) blocked: BTreeMap<Name, String>,
    #[serde(skip)]
    pub(super) index: Index,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    pub spec: Arc<JobSpec>,
    pub submitted_at: Timestamp,
    /// A deployment of it has succeeded.
    pub stable: bool,
}

/// The lease of an allocation that is not placed yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub group: Name,
    pub index: u32,
    pub canary: bool,
    pub lease: LeaseId,
    /// The version whose requests it made.
    pub version: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupSummary {
    pub name: Name,
    pub desired: u32,
    /// Owed, but not placed.
    pub queued: u32,
    /// Of the allocations that are kept.
    pub counts: Counts,
    /// Why what is queued cannot be placed.
    pub blocked: Option<String>,
    /// Something that is queued has asked for its lease.
    pub awaits_lease: bool,
    /// When an allocation that failed is next replaced.
    pub next_attempt_at: Option<Timestamp>,
}

impl Job {
    /// The newest version.
    pub fn current(&self) -> &Version {
        self.versions.last().expect("a registered job has a version")
    }

    pub fn spec(&self) -> &Arc<JobSpec> {
        &self.current().spec
    }

    /// Those that are kept, oldest first. The version of every allocation is among them.
    pub fn versions(&self) -> &[Version] {
        &self.versions
    }

    pub fn version(&self, number: u32) -> Option<&Version> {
        self.versions.iter().rfind(|version| version.number == number)
    }

    /// In the order of their ids.
    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values().map(Box::as_ref)
    }

    pub fn allocation(&self, id: AllocationId) -> Option<&Allocation> {
        self.allocations.get(&id).map(Box::as_ref)
    }

    /// The group as the allocation's version has it.
    pub fn group_of(&self, allocation: &Allocation) -> &GroupSpec {
        self.spec_at(allocation.placement.version)
            .group(&allocation.placement.group)
            .expect("its version has its group")
    }

    /// Those that are kept, oldest first.
    pub fn deployments(&self) -> &[Deployment] {
        &self.deployments
    }

    pub fn deployment(&self, id: DeploymentId) -> Option<&Deployment> {
        self.deployments.iter().rfind(|deployment| deployment.id == id)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values()
    }

    /// One for each group of the newest version.
    pub fn summary(&self) -> Vec<GroupSummary> {
        let summarize = |group: &GroupSpec| {
            let (tally, blocked) = (self.tally(&group.name), self.blocked.get(&group.name).cloned());
            let (desired, queued) = match self.spec().kind.runs_on_every_node() {
                true => (tally.stations.len() as u32, 0),
                false => (group.count, self.vacancies(group) + tally.retries.len() as u32),
            };
            GroupSummary {
                name: group.name.clone(),
                desired,
                queued: if self.should_run() { queued.max(blocked.is_some().into()) } else { 0 },
                counts: tally.counts,
                next_attempt_at: tally.retries.first().map(|(time, _)| *time).filter(|_| self.should_run()),
                blocked,
                awaits_lease: !group.leases.is_empty() && self.claims().any(|claim| claim.group == group.name),
            }
        };
        self.spec().groups.iter().map(summarize).collect()
    }

    pub fn is_down(&self) -> bool {
        self.state.is_down()
    }

    /// False if it has only been loaded.
    pub(crate) fn has_run(&self) -> bool {
        !self.is_down() || self.end.is_some()
    }

    /// Of one that is down: it is a batch, and was stopped before its end.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.message == STOPPED) && self.is_plain_batch() && !self.spec().is_parent()
    }

    pub(super) fn is_up(&self) -> bool {
        !self.purged && self.state.is_up()
    }

    /// Whether its groups are to have allocations.
    pub(super) fn should_run(&self) -> bool {
        self.is_up() && !self.spec().is_parent()
    }

    pub(super) fn is_singleton(&self) -> bool {
        self.spec().supervision.singleton
    }

    /// It runs to completion, and is no unit.
    pub(super) fn is_plain_batch(&self) -> bool {
        self.spec().kind.runs_to_completion() && !self.is_singleton()
    }

    pub(super) fn spec_at(&self, version: u32) -> &Arc<JobSpec> {
        &self.version(version).expect("a version is kept while it is in use").spec
    }

    pub(super) fn tally(&self, group: &str) -> &Tally {
        self.index.groups.get(group).map_or(Tally::empty(), Box::as_ref)
    }

    /// How many allocations have not ended.
    pub(super) fn live(&self) -> u32 {
        self.index.groups.values().map(|tally| tally.counts.live()).sum()
    }

    /// How many of the group's numbers no allocation has.
    pub(super) fn vacancies(&self, group: &GroupSpec) -> u32 {
        let members = &self.tally(&group.name).members;
        group.count - (members.len() - members.range(group.count..).count()) as u32
    }

    pub(super) fn running_deployment(&self) -> Option<&Deployment> {
        self.deployments.last().filter(|deployment| deployment.status == DeploymentStatus::Running)
    }

    /// Whether the group's older allocations stay, because canaries await promotion or the deployment has failed.
    pub(super) fn holds_back(&self, group: &str) -> bool {
        let deployment = self.deployments.last().filter(|deployment| deployment.version == self.current().number);
        deployment.is_some_and(|deployment| match deployment.status {
            DeploymentStatus::Running => deployment.progress(group).is_some_and(|progress| progress.awaits_promotion()),
            DeploymentStatus::Failed => !self.renewed && deployment.progress(group).is_some(),
            DeploymentStatus::Successful | DeploymentStatus::Cancelled => false,
        })
    }
}
