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
            groups.extend(spec.groups.iter().map(|group| (group.name.clone(), GroupPlan::default())));
            copy.sort_out(id, &mut groups);
            self.nodes.iter().for_each(|node| Floor::refresh(&mut copy, &node.name));
            let mut ids = Ids::from_seed(self.position());
            spec.groups.iter().for_each(|group| {
                copy.try_placing(id, &group.name, groups.entry(group.name.clone()).or_default(), &mut ids)
            });
        }
        Ok(Plan {
            job: spec.name.clone(),
            version: old.map(|job| job.current().number),
            changed,
            changes: old.map(|job| changes(job.spec(), &spec)).unwrap_or_default(),
            groups: groups.into_iter().map(|(name, plan)| GroupPlan { name, ..plan }).collect(),
        })
    }

    /// Counts what becomes of each allocation, and ends those that go.
    fn sort_out(&mut self, id: IncarnationId, groups: &mut BTreeMap<Name, GroupPlan>) {
        let (job, mut leaving) = (&self.jobs[id], Vec::new());
        let (spec, current) = (job.spec(), job.current().number);
        for (name, tally) in &job.index.groups {
            let (plan, group) = (groups.entry(name.clone()).or_default(), spec.group(name));
            let placer = group.map(|_| Placer::new(self, job, current, name));
            let mut keeps_shape = BTreeMap::new();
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
                leaving.extend(leaves.then(|| departure(allocation)).into_iter().flatten());
            }
        }
        groups.retain(|name, plan| spec.group(name).is_some() || plan.stop > 0);
        leaving.into_iter().for_each(|event| self.jobs.apply(id, event));
    }

    fn try_placing(&mut self, id: IncarnationId, name: &Name, plan: &mut GroupPlan, ids: &mut Ids) {
        let job = &self.jobs[id];
        let (version, tally) = (job.current().number, job.tally(name));
        let mut placer = Placer::new(self, job, version, name);
        let count = placer.group().count;
        let places: Vec<(u32, Option<Name>)> = if job.spec().kind.runs_on_every_node() {
            let suited =
                self.nodes.iter().filter(|node| count > 0 && node.takes_work() && placer.mismatch(node).is_none());
            suited
                .filter(|node| !tally.stations.contains_key(&node.name))
                .map(|node| (0, Some(node.name.clone())))
                .collect()
        } else {
            (0..count).filter(|index| !tally.members.contains_key(index)).map(|index| (index, None)).collect()
        };
        let is_nowhere = count > 0 && places.is_empty() && tally.placed().next().is_none();
        plan.create = (places.len() as u32).saturating_sub(plan.replace);
        plan.canaries = placer.group().update.as_ref().filter(|_| plan.replace > 0).map_or(0, |policy| policy.canary);
        for (index, only) in places {
            let is_hopeless = plan.unplaced > 0 && only.is_none();
            only.into_iter().for_each(|node| placer.only_on(Some(node)));
            let Some(node) = (!is_hopeless).then(|| placer.choose(self, &[], ids)).flatten() else {
                plan.unplaced += 1;
                continue;
            };
            let (reserved, ports, node) = (placer.need_on(node), placer.seat(self, node, ids), node.name.clone());
            let (group, allocation) = (name.clone(), ids.fresh::<AllocationId>());
            let placement = Placement {
                id: allocation,
                group,
                index,
                version,
                node: node.clone(),
                reserved,
                ports,
                ..Placement::default()
            };
            self.jobs.apply(id, JobEvent::Placed(Box::new(placement)));
            Floor::refresh(self, &node);
            *plan.nodes.entry(node).or_default() += 1;
        }
        plan.blocked = (plan.unplaced > 0 || is_nowhere)
            .then(|| Placer::new(self, &self.jobs[id], version, name).survey(self).reason);
    }
}

fn departure(allocation: &Allocation) -> impl Iterator<Item = JobEvent> + use<> {
    let outcome = Box::new(Outcome { status: AllocationStatus::Complete, ..Outcome::default() });
    let ended = JobEvent::Ended { allocation: allocation.id(), node: allocation.node().clone(), outcome };
    allocation.eviction(StopReason::Outdated).into_iter().chain(allocation.is_live().then_some(ended))
}
