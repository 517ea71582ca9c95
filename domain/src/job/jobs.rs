//! All the jobs of a cell, and the indexes that span them.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    ops::Bound,
    sync::LazyLock,
};

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Allocation, Job, JobCommand, JobEvent, Reservation, tally::Entry};
use crate::{AllocationId, IncarnationId, LeaseId, Name, Refusal, aggregate::execute};

/// Hash maps serve look-ups only: whatever is walked to decide has an order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs {
    jobs: HashMap<IncarnationId, Box<Job>>,
    names: BTreeMap<Name, IncarnationId>,
    purged: BTreeSet<IncarnationId>,
    /// Those that run on every node.
    pub(super) stationed: BTreeSet<IncarnationId>,
    /// Parent and child, and those of them that have not gone down yet.
    children: BTreeSet<(IncarnationId, IncarnationId)>,
    busy_children: BTreeSet<(IncarnationId, IncarnationId)>,
    owners: HashMap<AllocationId, IncarnationId>,
    pub(super) leases: HashMap<LeaseId, (IncarnationId, AllocationId)>,
    usage: HashMap<Name, Usage>,
    /// For each service, the allocations that have a healthy instance of it, and the other way round.
    pub(super) catalogue: BTreeMap<Name, BTreeSet<(IncarnationId, AllocationId)>>,
    offers: HashMap<AllocationId, Vec<Name>>,
}

/// What the allocations that have not ended take of a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub reserved: Reservation,
    pub allocations: BTreeSet<(IncarnationId, AllocationId)>,
    pub(super) ports: BTreeSet<(u16, AllocationId)>,
}

impl Jobs {
    /// A purged job is here too, until its allocations have ended.
    pub fn get(&self, incarnation: IncarnationId) -> Option<&Job> {
        self.jobs.get(&incarnation).map(Box::as_ref)
    }

    /// A unit's name may have its `.service`.
    pub fn named(&self, name: &str) -> Option<&Job> {
        self.exactly(name).or_else(|| self.exactly(name.strip_suffix(".service")?))
    }

    /// The job of this name, or else the only one that begins with it.
    pub fn by_prefix(&self, prefix: &str) -> Result<&Job, Refusal> {
        if let Some(job) = self.named(prefix) {
            return Ok(job);
        }
        let from = self.names.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let found: Vec<_> = from.take_while(|(name, _)| name.starts_with(prefix)).take(6).collect();
        match found.as_slice() {
            [] => Err(Refusal::not_found(format!("no job is named {prefix}"))),
            // A parent stands for its children, whose names begin with its own.
            [(_, first), rest @ ..] if rest.iter().all(|(_, other)| self[**other].parent == Some(**first)) => {
                Ok(&self[**first])
            }
            _ => {
                let names: Vec<_> = found.iter().take(5).map(|(name, _)| name.as_str()).collect();
                let more = if found.len() > names.len() { " and more" } else { "" };
                Err(Refusal::invalid("ambiguous", format!("{prefix} could be {}{more}", names.join(", "))))
            }
        }
    }

    /// Those that are loaded, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Job> {
        self.names.values().map(|incarnation| &self[*incarnation])
    }

    /// With those that are purged, but not forgotten.
    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.iter().chain(self.purged.iter().map(|incarnation| &self[*incarnation]))
    }

    pub fn find_allocation(&self, id: AllocationId) -> Option<(&Job, &Allocation)> {
        let job = self.get(*self.owners.get(&id)?)?;
        Some((job, job.allocation(id)?))
    }

    pub fn usage(&self, node: &str) -> &Usage {
        static NONE: LazyLock<Usage> = LazyLock::new(Usage::default);
        self.usage.get(node).unwrap_or_else(|| &NONE)
    }

    pub(super) fn exactly(&self, name: &str) -> Option<&Job> {
        self.get(*self.names.get(name)?)
    }

    pub(super) fn used_nodes(&self) -> impl Iterator<Item = &Name> {
        self.usage.keys()
    }

    pub(super) fn on_node(&self, node: &str) -> impl Iterator<Item = (&Job, &Allocation)> {
        self.usage(node).allocations.iter().filter_map(|(_, id)| self.find_allocation(*id))
    }

    pub(super) fn children(&self, parent: IncarnationId) -> impl Iterator<Item = &Job> {
        self.children.range(family(parent)).map(|(_, child)| &self[*child])
    }

    pub(super) fn busy_children(&self, parent: IncarnationId) -> impl Iterator<Item = &Job> {
        self.busy_children.range(family(parent)).map(|(_, child)| &self[*child])
    }

    /// A copy in which to try things out: the nodes' use, and this one job.
    pub(super) fn sketch(&self, job: Option<&Job>) -> Self {
        let used = |usage: &Usage| Usage { reserved: usage.reserved, ports: usage.ports.clone(), ..Usage::default() };
        Self {
            usage: self.usage.iter().map(|(node, usage)| (node.clone(), used(usage))).collect(),
            jobs: job.map(|job| (job.incarnation, Box::new(job.clone()))).into_iter().collect(),
            ..Self::default()
        }
    }

    pub(super) fn execute(&mut self, job: IncarnationId, command: JobCommand) -> Result<Vec<JobEvent>, Refusal> {
        let events = execute(self.jobs.entry(job).or_default().as_mut(), command)?;
        events.iter().for_each(|event| self.note(job, Note::of(event)));
        Ok(events)
    }

    pub(crate) fn apply(&mut self, job: IncarnationId, event: JobEvent) {
        let note = Note::of(&event);
        self.jobs.entry(job).or_default().evolve(event);
        self.note(job, note);
    }

    fn note(&mut self, job: IncarnationId, note: Note) {
        match note {
            Note::Nothing => {}
            Note::Job => self.list_job(job),
            Note::State => self.list_as_child(job),
            Note::Forgotten => {
                self.jobs.remove(&job);
                self.purged.remove(&job);
                shrink(&mut self.jobs);
            }
            Note::Claimed(lease, allocation) => drop(self.leases.insert(lease, (job, allocation))),
            Note::Unclaimed(lease) => drop(self.leases.remove(&lease)),
            Note::Placed(id) => {
                self.owners.insert(id, job);
                self.occupy(Entry::Add, job, id);
            }
            Note::Changed(id) => self.list_services(job, id),
            Note::Ended(id) => {
                self.occupy(Entry::Remove, job, id);
                self.list_services(job, id);
            }
            Note::Dropped(ids) => {
                ids.iter().for_each(|id| _ = self.owners.remove(id));
                shrink(&mut self.owners);
            }
        }
    }

    fn list_job(&mut self, incarnation: IncarnationId) {
        let job = &self.jobs[&incarnation];
        if !job.purged {
            self.names.insert(job.name.clone(), incarnation);
        } else if self.purged.insert(incarnation) && self.names.get(&job.name) == Some(&incarnation) {
            self.names.remove(&job.name);
        }
        entry(job, job.spec().kind.runs_on_every_node()).list(&mut self.stationed, incarnation);
        self.list_as_child(incarnation);
    }

    fn list_as_child(&mut self, incarnation: IncarnationId) {
        let job = &self.jobs[&incarnation];
        if let Some(parent) = job.parent {
            entry(job, true).list(&mut self.children, (parent, incarnation));
            entry(job, job.end.is_none() || !job.is_down()).list(&mut self.busy_children, (parent, incarnation));
        }
    }

    fn occupy(&mut self, entry: Entry, job: IncarnationId, id: AllocationId) {
        let placement = &self.jobs[&job].allocations[&id].placement;
        let usage = self.usage.entry(placement.node.clone()).or_default();
        let apply = |used: u64, amount: u64| if entry == Entry::Add { used + amount } else { used - amount };
        let (used, taken) = (usage.reserved, placement.reserved);
        usage.reserved = Reservation {
            cpu: apply(used.cpu, taken.cpu),
            memory: apply(used.memory, taken.memory),
            disk: apply(used.disk, taken.disk),
        };
        entry.list(&mut usage.allocations, (job, id));
        placement.ports.iter().for_each(|port| entry.list(&mut usage.ports, (*port, id)));
        if *usage == Usage::default() {
            self.usage.remove(&placement.node);
        }
        match (entry, placement.lease) {
            (Entry::Add, Some(lease)) => drop(self.leases.insert(lease, (job, id))),
            (Entry::Remove, Some(lease)) => drop(self.leases.remove(&lease)),
            (_, None) => {}
        }
    }

    fn list_services(&mut self, job: IncarnationId, id: AllocationId) {
        for name in self.offers.remove(&id).into_iter().flatten() {
            if let Some(instances) = self.catalogue.get_mut(&name)
                && instances.remove(&(job, id))
                && instances.is_empty()
            {
                self.catalogue.remove(&name);
            }
        }
        let allocation = &self.jobs[&job].allocations[&id];
        let offered = allocation.report.services.iter().filter(|service| service.healthy && allocation.is_wanted());
        for service in offered {
            self.catalogue.entry(service.name.clone()).or_default().insert((job, id));
            self.offers.entry(id).or_default().push(service.name.clone());
        }
    }

    pub(super) fn from_jobs(jobs: impl IntoIterator<Item = Box<Job>>) -> Self {
        let mut all = Self::default();
        for mut job in jobs {
            job.index = job.build_index();
            let incarnation = job.incarnation;
            all.leases.extend(job.claims.iter().map(|(id, claim)| (claim.lease, (incarnation, *id))));
            all.owners.extend(job.allocations.keys().map(|id| (*id, incarnation)));
            let live: Vec<_> = job.allocations().filter(|it| it.is_live()).map(Allocation::id).collect();
            all.jobs.insert(incarnation, job);
            all.list_job(incarnation);
            for id in live {
                all.occupy(Entry::Add, incarnation, id);
                all.list_services(incarnation, id);
            }
        }
        all
    }
}

/// What an event means for the indexes. It is taken first, since applying an event uses it up.
enum Note {
    Nothing,
    Job,
    State,
    Forgotten,
    Claimed(LeaseId, AllocationId),
    Unclaimed(LeaseId),
    Placed(AllocationId),
    Changed(AllocationId),
    Ended(AllocationId),
    Dropped(Vec<AllocationId>),
}

impl Note {
    fn of(event: &JobEvent) -> Self {
        match event {
            JobEvent::Registered { .. } | JobEvent::Revised { .. } | JobEvent::Purged => Self::Job,
            JobEvent::StateChanged { .. } => Self::State,
            JobEvent::Forgotten => Self::Forgotten,
            JobEvent::Claimed { allocation, claim } => Self::Claimed(claim.lease, *allocation),
            JobEvent::Unclaimed { lease, .. } => Self::Unclaimed(*lease),
            JobEvent::Placed(placement) => Self::Placed(placement.id),
            JobEvent::Reported { report, .. } => Self::Changed(report.allocation),
            JobEvent::StopAsked { allocation, .. } => Self::Changed(*allocation),
            JobEvent::Ended { allocation, .. } => Self::Ended(*allocation),
            JobEvent::Dropped { allocations, .. } => Self::Dropped(allocations.clone()),
            _ => Self::Nothing,
        }
    }
}

/// A purged job leaves every list.
fn entry(job: &Job, is_listed: bool) -> Entry {
    if is_listed && !job.purged { Entry::Add } else { Entry::Remove }
}

fn family(parent: IncarnationId) -> std::ops::RangeInclusive<(IncarnationId, IncarnationId)> {
    (parent, IncarnationId(0))..=(parent, IncarnationId(u64::MAX))
}

/// So that memory goes back once many have come and gone.
fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 64 && map.len() < map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
}

impl std::ops::Index<IncarnationId> for Jobs {
    type Output = Job;

    fn index(&self, incarnation: IncarnationId) -> &Job {
        &self.jobs[&incarnation]
    }
}

impl Serialize for Jobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.all())
    }
}

impl<'de> Deserialize<'de> for Jobs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Box<Job>>::deserialize(deserializer).map(Self::from_jobs)
    }
}
