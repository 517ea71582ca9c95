//! What running a spec would change, worked out on a copy.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    ActiveState, Allocation, AllocationStatus, Change, JobCommand, JobEvent, Outcome, Placement, StopReason, changes,
    placement::{Floor, Placer},
    shape,
};
use crate::{AllocationId, Cell, Ids, IncarnationId, Name, Refusal, spec::JobSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub job: Name,
    /// The job's version now, for `run --check-version`. None if it is not loaded.
    pub version: Option<u32>,
    pub changed: bool,
    pub changes: Vec<Change>,
    pub groups: Vec<GroupPlan>,
}

/// Counts of allocations, once the whole change has been rolled out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupPlan {
    pub name: Name,
    pub create: u32,
    pub replace: u32,
    pub in_place: u32,
    pub stop: u32,
    pub keep: u32,
    pub canaries: u32,
    /// How many of the new ones each node would get.
    pub nodes: BTreeMap<Name, u32>,
    pub unplaced: u32,
    pub blocked: Option<String>,
}

/// Each an index in the group, and for a system job its node.
type Places = Vec<(u32, Option<Name>)>;

impl Cell {
    pub fn plan(&self, spec: Arc<JobSpec>) -> Result<Plan, Refusal> {
        let (old, now) = (self.jobs.exactly(&spec.name), self.time());
        let (id, mut copy) = (old.map_or(IncarnationId(0), |job| job.incarnation), Self::default());
        (copy.nodes, copy.jobs) = (self.nodes.clone(), self.jobs.sketch(old));
        let command = match old {
            Some(_) => JobCommand::Revise { spec: spec.clone(), now },
            None => JobCommand::Register { incarnation: id, spec: spec.clone(), parent: None, now },
        };
        let changed = !copy.jobs.execute(id, command)?.is_empty();
        let is_done = old.is_some_and(|job| job.finished && job.state == ActiveState::Inactive && !changed);
        let mut groups: BTreeMap<Name, GroupPlan> = BTreeMap::new();
        if !spec.is_parent() && !is_done {
            let mut outlasting = copy.sort_out(id, &mut groups);
            let mut ids = Ids::from_seed(self.position());
            for group in &spec.groups {
                let plan = groups.entry(group.name.clone()).or_default();
                plan.name = group.name.clone();
                copy.try_rollout(id, plan, outlasting.remove(&group.name).unwrap_or_default(), &mut ids);
            }
        }
        Ok(Plan {
            job: spec.name.clone(),
            version: old.map(|job| job.current().number),
            changed,
            changes: old.map(|job| changes(job.spec(), &spec)).unwrap_or_default(),
            groups: groups.into_iter().map(|(name, plan)| GroupPlan { name, ..plan }).collect(),
        })
    }

    /// Counts what becomes of each allocation, and ends those that go. Gives back those that stay for canaries.
    fn sort_out(
        &mut self,
        id: IncarnationId,
        groups: &mut BTreeMap<Name, GroupPlan>,
    ) -> BTreeMap<Name, Vec<AllocationId>> {
        let (job, mut leaving, mut outlasting) = (&self.jobs[id], Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let (spec, current) = (job.spec(), job.current().number);
        for (name, tally) in &job.index.groups {
            let (plan, group) = (groups.entry(name.clone()).or_default(), spec.group(name));
            let placer = group.map(|_| Placer::new(self, job, current, name));
            let policy = group.and_then(|group| group.update.as_ref()).filter(|_| job.renewed || job.holds_back(name));
            let (canaries, mut keeps_shape) = (policy.map_or(0, |policy| policy.canary), BTreeMap::new());
            for allocation in tally.placed().map(|id| &job.allocations[&id]) {
                let Placement { version, index, canary, .. } = allocation.placement;
                let is_same =
                    *keeps_shape.entry(version).or_insert_with(|| shape::is_same(job.spec_at(version), spec, name));
                let suits = placer
                    .as_ref()
                    .zip(self.nodes.get(allocation.node()))
                    .is_some_and(|(placer, node)| placer.suits(self, node));
                let has_place = group.is_some_and(|group| index < group.count) && !canary;
                let (count, leaves) = match version == current {
                    true => (&mut plan.keep, false),
                    false if !has_place => (&mut plan.stop, true),
                    false if is_same && job.is_plain_batch() && allocation.status() == AllocationStatus::Complete => {
                        (&mut plan.keep, false)
                    }
                    false if is_same && suits && !job.is_singleton() && allocation.is_live() => {
                        (&mut plan.in_place, false)
                    }
                    false => (&mut plan.replace, true),
                };
                *count += 1;
                if leaves && has_place && canaries > 0 && allocation.is_live() {
                    plan.canaries = canaries;
                    outlasting.entry(name.clone()).or_default().push(allocation.id());
                } else if leaves {
                    leaving.push(allocation.id());
                }
            }
        }
        groups.retain(|name, plan| spec.group(name).is_some() || plan.stop > 0);
        self.take_away(id, &leaving);
        outlasting
    }

    fn take_away(&mut self, id: IncarnationId, allocations: &[AllocationId]) {
        let events: Vec<_> = allocations.iter().flat_map(|it| departure(&self.jobs[id].allocations[it])).collect();
        events.into_iter().for_each(|event| self.jobs.apply(id, event));
        let nodes: Vec<_> = self.nodes.iter().map(|node| node.name.clone()).collect();
        nodes.iter().for_each(|node| Floor::refresh(self, node));
    }

    /// Canaries need room beside the old allocations, and nothing more happens until they have it.
    fn try_rollout(&mut self, id: IncarnationId, plan: &mut GroupPlan, mut old: Vec<AllocationId>, ids: &mut Ids) {
        let name = &plan.name.clone();
        plan.create = ((self.vacant_places(id, name).len() + old.len()) as u32).saturating_sub(plan.replace);
        if plan.canaries > 0 {
            let taken = &self.jobs[id].tally(name).canaries;
            let places = (0..plan.canaries).filter(|index| !taken.contains_key(index)).map(|index| (index, None));
            self.try_placing(id, plan, places.collect(), true, ids);
            if plan.unplaced > 0 {
                plan.blocked =
                    Some(format!("a canary runs beside the old allocations, and {}", self.shortage(id, name)));
                return;
            }
            old.extend(self.jobs[id].tally(name).canaries.values());
            self.take_away(id, &old);
            plan.nodes.clear();
        }
        self.try_placing(id, plan, self.vacant_places(id, name), false, ids);
        let job = &self.jobs[id];
        let is_wanted = job.spec().group(name).is_some_and(|group| group.count > 0);
        let is_nowhere = is_wanted && job.tally(name).placed().next().is_none();
        plan.blocked = (plan.unplaced > 0 || is_nowhere).then(|| self.shortage(id, name));
    }

    fn vacant_places(&self, id: IncarnationId, group: &Name) -> Places {
        let job = &self.jobs[id];
        let (placer, tally) = (Placer::new(self, job, job.current().number, group), job.tally(group));
        let count = placer.group().count;
        if job.spec().kind.runs_on_every_node() {
            let hosts = self.nodes.iter().filter(|node| count > 0 && placer.is_host(node)).map(|node| &node.name);
            hosts.filter(|node| !tally.stations.contains_key(*node)).map(|node| (0, Some(node.clone()))).collect()
        } else {
            (0..count).filter(|index| !tally.members.contains_key(index)).map(|index| (index, None)).collect()
        }
    }

    fn try_placing(&mut self, id: IncarnationId, plan: &mut GroupPlan, places: Places, canary: bool, ids: &mut Ids) {
        let version = self.jobs[id].current().number;
        let mut placer = Placer::new(self, &self.jobs[id], version, &plan.name);
        for (index, only) in places {
            let is_hopeless = plan.unplaced > 0 && only.is_none();
            only.into_iter().for_each(|node| placer.only_on(Some(node)));
            let Some(node) = (!is_hopeless).then(|| placer.choose(self, &[], ids)).flatten() else {
                plan.unplaced += 1;
                continue;
            };
            let (reserved, ports, node) = (placer.need_on(node), placer.seat(self, node, ids), node.name.clone());
            let placement = Placement {
                id: ids.fresh::<AllocationId>(),
                group: plan.name.clone(),
                index,
                version,
                canary,
                node: node.clone(),
                reserved,
                ports,
                ..Placement::default()
            };
            self.jobs.apply(id, JobEvent::Placed(Box::new(placement)));
            Floor::refresh(self, &node);
            *plan.nodes.entry(node).or_default() += 1;
        }
    }

    fn shortage(&self, id: IncarnationId, group: &Name) -> String {
        let job = &self.jobs[id];
        Placer::new(self, job, job.current().number, group).survey(self).reason
    }
}

fn departure(allocation: &Allocation) -> impl Iterator<Item = JobEvent> + use<> {
    let outcome = Box::new(Outcome { status: AllocationStatus::Complete, ..Outcome::default() });
    let ended = JobEvent::Ended { allocation: allocation.id(), node: allocation.node().clone(), outcome };
    allocation.eviction(StopReason::Outdated).into_iter().chain(allocation.is_live().then_some(ended))
}
