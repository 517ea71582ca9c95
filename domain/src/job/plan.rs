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

type Groups = BTreeMap<Name, GroupPlan>;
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
        let mut groups = Groups::new();
        if !spec.is_parent() && !is_done {
            let outlasting = copy.sort_out(id, &mut groups);
            copy.try_rollout(id, &mut groups, outlasting, &mut Ids::from_seed(self.position()));
        }
        Ok(Plan {
            job: spec.name.clone(),
            version: old.map(|job| job.current().number),
            changed,
            changes: old.map(|job| changes(job.spec(), &spec)).unwrap_or_default(),
            groups: groups.into_values().collect(),
        })
    }

    /// Counts what becomes of each allocation, and ends those that go. Gives back those that stay for canaries.
    fn sort_out(&mut self, id: IncarnationId, groups: &mut Groups) -> Vec<AllocationId> {
        let (job, mut leaving, mut outlasting) = (&self.jobs[id], Vec::new(), Vec::new());
        let (spec, current) = (job.spec(), job.current().number);
        for (name, tally) in &job.index.groups {
            let (plan, group) = (plan_of(groups, name), spec.group(name));
            let placer = group.map(|_| Placer::new(self, job, current, name));
            let policy = group.and_then(|group| group.update.as_ref()).filter(|_| job.renewed || job.holds_back(name));
            // The same file again does not revive a deployment that has failed.
            let is_given_up = job.holds_back(name) && job.running_deployment().is_none();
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
                let (count, leaves) = match version == current || is_given_up {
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
                    outlasting.push(allocation.id());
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

    /// The `old` allocations stay until the canaries of all groups have room beside them.
    fn try_rollout(&mut self, id: IncarnationId, groups: &mut Groups, old: Vec<AllocationId>, ids: &mut Ids) {
        let (spec, version) = (self.jobs[id].spec().clone(), self.jobs[id].current().number);
        let mut leaving = old.clone();
        for name in spec.groups.iter().map(|group| &group.name) {
            let (plan, job) = (plan_of(groups, name), &self.jobs[id]);
            let own = old.iter().map(|it| &job.allocations[it].placement).filter(|it| it.group == *name);
            let (staying, trusted) = (own.clone().count(), own.map(|it| it.version).max());
            plan.create = ((self.vacant_places(id, name).len() + staying) as u32).saturating_sub(plan.replace);
            if let Some(trusted) = trusted {
                leaving.extend(self.try_canaries(id, plan, trusted, ids));
            }
        }
        let is_promoted = groups.values().all(|plan| plan.blocked.is_none());
        if is_promoted && !leaving.is_empty() {
            self.take_away(id, &leaving);
        }
        for group in &spec.groups {
            let (name, plan) = (&group.name, plan_of(groups, &group.name));
            if plan.canaries > 0 && !is_promoted {
                continue;
            }
            let places = self.vacant_places(id, name);
            let (wanted, placed) = (places.len(), self.try_placing(id, name, version, places, false, ids));
            for allocation in &placed {
                *plan.nodes.entry(self.jobs[id].allocations[allocation].node().clone()).or_default() += 1;
            }
            plan.unplaced = (wanted - placed.len()) as u32;
            let is_nowhere = group.count > 0 && self.jobs[id].tally(name).placed().next().is_none();
            plan.blocked = (plan.unplaced > 0 || is_nowhere).then(|| self.shortage(id, name));
        }
    }

    /// As in a real rollout, vacancies first get the `trusted` version. Gives back all that it has placed.
    fn try_canaries(
        &mut self,
        id: IncarnationId,
        plan: &mut GroupPlan,
        trusted: u32,
        ids: &mut Ids,
    ) -> Vec<AllocationId> {
        let (name, version) = (&plan.name, self.jobs[id].current().number);
        let mut placed = self.try_placing(id, name, trusted, self.vacant_places(id, name), false, ids);
        let taken = &self.jobs[id].tally(name).canaries;
        let places = (0..plan.canaries).filter(|index| !taken.contains_key(index)).map(|index| (index, None));
        self.try_placing(id, name, version, places.collect(), true, ids);
        let canaries = &self.jobs[id].tally(name).canaries;
        placed.extend(canaries.values());
        plan.unplaced = plan.canaries.saturating_sub(canaries.len() as u32);
        let cause = || format!("a canary runs beside the old allocations, and {}", self.shortage(id, name));
        plan.blocked = (plan.unplaced > 0).then(cause);
        placed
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

    fn try_placing(
        &mut self,
        id: IncarnationId,
        group: &Name,
        version: u32,
        places: Places,
        canary: bool,
        ids: &mut Ids,
    ) -> Vec<AllocationId> {
        let (mut placer, mut placed) = (Placer::new(self, &self.jobs[id], version, group), Vec::new());
        for (index, only) in places {
            let is_anywhere = only.is_none();
            only.into_iter().for_each(|node| placer.only_on(Some(node)));
            let node = match placer.choose(self, &[], ids) {
                Some(node) => node,
                None if is_anywhere => break,
                None => continue,
            };
            let (reserved, ports, node) = (placer.need_on(node), placer.seat(self, node, ids), node.name.clone());
            let placement = Placement {
                id: ids.fresh(),
                group: group.clone(),
                index,
                version,
                canary,
                node: node.clone(),
                reserved,
                ports,
                ..Placement::default()
            };
            placed.push(placement.id);
            self.jobs.apply(id, JobEvent::Placed(Box::new(placement)));
            Floor::refresh(self, &node);
        }
        placed
    }

    fn shortage(&self, id: IncarnationId, group: &Name) -> String {
        let job = &self.jobs[id];
        Placer::new(self, job, job.current().number, group).survey(self).reason
    }
}

fn plan_of<'a>(groups: &'a mut Groups, name: &Name) -> &'a mut GroupPlan {
    groups.entry(name.clone()).or_insert_with(|| GroupPlan { name: name.clone(), ..GroupPlan::default() })
}

fn departure(allocation: &Allocation) -> impl Iterator<Item = JobEvent> + use<> {
    let outcome = Box::new(Outcome { status: AllocationStatus::Complete, ..Outcome::default() });
    let ended = JobEvent::Ended { allocation: allocation.id(), node: allocation.node().clone(), outcome };
    allocation.eviction(StopReason::Outdated).into_iter().chain(allocation.is_live().then_some(ended))
}
