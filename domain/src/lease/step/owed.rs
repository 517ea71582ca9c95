//! Which topics an event puts on the agenda, and how each is settled.

use std::collections::BTreeMap;

use super::{admit, conclude};
use crate::{
    Cell, Event, Ids, IncarnationId, LeaseId, Name, Subject, Timestamp,
    cell::{Step, Topic},
    job::{Job, JobEvent},
    lease::{
        HolderState, LeaseState, PoolEvent, Pools, allocator, deadlock,
        event::Finish,
        upkeep::{self, Owed},
        waits,
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum LeaseTopic {
    Pool(Name),
    Resource(Name),
    Lease(LeaseId),
    /// Whether a waiter still fits a pool that has shrunk.
    Fit(LeaseId),
    /// The waits for this name.
    Awaited(Name),
    AwaitedJob(IncarnationId),
    WaitGraph,
    History,
}

/// The names of the jobs that are waited for, since a purge takes a job's away.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseScratch {
    awaited_jobs: BTreeMap<IncarnationId, Name>,
}

pub(crate) fn react(step: &mut Step, event: &Event) {
    // A new version may run on other nodes, and so use other resources.
    if let Event::Job(_, JobEvent::Revised { spec, .. }) = event {
        let asks = spec.groups.iter().flat_map(|group| &group.leases);
        asks.for_each(|ask| revisit(step, LeaseTopic::Pool(ask.pool.clone())));
    }
    let index = &step.cell.pools.index;
    let has_graph = !index.awaited.is_empty() || !index.entangled.is_empty() || !index.deadlocked.is_empty();
    match event {
        Event::Pool(event) => react_to_own(step, event),
        Event::Node(node, _) => react_to_node(step, node),
        Event::Job(..) | Event::Queue(_) if has_graph => {
            let mut subjects = Vec::new();
            event.subjects(&mut subjects);
            for subject in subjects {
                if let Subject::Job(job) = subject {
                    watch_job(step, job);
                }
            }
        }
        _ => return,
    }
    if has_graph {
        revisit(step, LeaseTopic::WaitGraph);
    }
}

fn react_to_own(step: &mut Step, event: &PoolEvent) {
    match event {
        PoolEvent::Forgotten { .. } => return,
        PoolEvent::Applied { spec, .. } => review_pool(step, &spec.name),
        PoolEvent::RemovalBegun { pool } => review_pool(step, pool),
        PoolEvent::Gone { resource, .. } | PoolEvent::Retired { resource, .. } => {
            let is_fixed =
                step.cell.pools.pools.get(&resource.pool).is_some_and(|pool| !pool.spec.resources.is_empty());
            if is_fixed {
                review_waiters(step, &resource.pool);
            }
        }
        PoolEvent::WaitDeclared { target, .. } => watch(step, target),
        PoolEvent::Deadlocked { eviction: Some(eviction), .. } => {
            eviction.retry_after.iter().flatten().for_each(|target| watch(step, target));
        }
        PoolEvent::Ended { lease, .. } => {
            revisit(step, LeaseTopic::History);
            if lease.holder.is_none() {
                react_to_holder(step, &lease.id.to_string().into());
            }
        }
        PoolEvent::Abandoned { .. } => revisit(step, LeaseTopic::History),
        _ => {}
    }
    let mut subjects = Vec::new();
    event.subjects(&mut subjects);
    for subject in subjects {
        match subject {
            Subject::Pool(name) => revisit(step, LeaseTopic::Pool(name)),
            Subject::Resource(id) => revisit(step, LeaseTopic::Resource(id)),
            Subject::Lease(id) => revisit(step, LeaseTopic::Lease(id)),
            Subject::Holder(name) => react_to_holder(step, &name),
            _ => {}
        }
    }
}

fn react_to_holder(step: &mut Step, name: &Name) {
    let Some(holder) = step.cell.pools.holders.get(name) else { return };
    if holder.state == HolderState::HeldBack {
        holder.leases.clone().into_iter().for_each(|lease| revisit(step, LeaseTopic::Lease(lease)));
    } else if holder.has_finished() {
        watch(step, name);
    }
}

fn react_to_node(step: &mut Step, node: &Name) {
    let pools = &step.cell.pools;
    let members = pools.pools.values().flat_map(|pool| &pool.stock.members);
    let there = members.filter(|id| pools.resources[*id].node.as_ref().is_none_or(|its| its == node));
    let topics = there.cloned().map(LeaseTopic::Resource).chain(pools.pools.keys().cloned().map(LeaseTopic::Pool));
    topics.collect::<Vec<_>>().into_iter().for_each(|topic| revisit(step, topic));
}

/// Its settings bear on every resource's upkeep and every lease's timers.
fn review_pool(step: &mut Step, name: &Name) {
    let Some(pool) = step.cell.pools.pools.get(name) else { return };
    let topics = pool.stock.members.iter().cloned().map(LeaseTopic::Resource).chain([LeaseTopic::Pool(name.clone())]);
    let topics: Vec<_> = topics.chain(pool.line.leases().map(LeaseTopic::Lease)).collect();
    topics.into_iter().for_each(|topic| revisit(step, topic));
    review_waiters(step, name);
}

fn review_waiters(step: &mut Step, name: &Name) {
    let leases: Vec<_> = step.cell.pools.pools[name].line.leases().collect();
    leases.into_iter().for_each(|lease| revisit(step, LeaseTopic::Fit(lease)));
}

fn watch(step: &mut Step, target: &Name) {
    match step.cell.jobs.named(target) {
        Some(job) => watch_job(step, job.incarnation),
        None if step.cell.pools.waiting_for(target).next().is_some() => {
            revisit(step, LeaseTopic::Awaited(target.clone()))
        }
        None => {}
    }
}

fn watch_job(step: &mut Step, job: IncarnationId) {
    let Cell { jobs, pools, scratch, .. } = &mut *step.cell;
    let is_awaited = |found: &&Job| !found.purged && is_job_awaited(pools, &found.name);
    let awaited_jobs = &mut scratch.leases.awaited_jobs;
    awaited_jobs.extend(jobs.get(job).filter(is_awaited).map(|found| (job, found.name.clone())));
    if awaited_jobs.contains_key(&job) {
        revisit(step, LeaseTopic::AwaitedJob(job));
    }
}

fn is_job_awaited(pools: &Pools, name: &Name) -> bool {
    spellings(name).iter().any(|target| pools.waiting_for(target).next().is_some())
}

/// The names by which a job may be waited for.
fn spellings(job: &Name) -> [Name; 2] {
    [job.clone(), format!("{job}.service").into()]
}

pub(crate) fn resume(step: &mut Step) {
    let pools = &step.cell.pools;
    let names: Vec<_> = pools.pools.keys().cloned().collect();
    let awaited: Vec<_> = pools.index.awaited.iter().map(|(target, _)| target.clone()).collect();
    if names.is_empty() && pools.holders.is_empty() && pools.leases.is_empty() {
        return;
    }
    names.iter().for_each(|name| review_pool(step, name));
    awaited.iter().for_each(|target| watch(step, target));
    revisit(step, LeaseTopic::WaitGraph);
    revisit(step, LeaseTopic::History);
}

pub(crate) fn settle(step: &mut Step, topic: LeaseTopic) {
    match &topic {
        LeaseTopic::Pool(name) => {
            allocate(step, name);
            work_off(step, &topic, |cell, ids, now| {
                cell.pools.pools.get(name).map_or(Owed::Nothing, |pool| upkeep::of_pool(cell, pool, ids, now))
            });
        }
        LeaseTopic::Resource(id) => {
            work_off(step, &topic, |cell, ids, now| {
                cell.pools.resources.get(id).map_or(Owed::Nothing, |unit| upkeep::of_resource(cell, unit, ids, now))
            });
            if let Some(lease) = step.cell.pools.resources.get(id).and_then(|unit| unit.lease) {
                revisit(step, LeaseTopic::Lease(lease));
            }
        }
        LeaseTopic::Lease(id) => settle_lease(step, *id),
        LeaseTopic::Fit(id) => work_off(step, &topic, |cell, _, now| {
            let waiter = cell.pools.leases.get(id).filter(|lease| lease.state == LeaseState::Queued);
            waiter.map_or(Owed::Nothing, |lease| upkeep::unsatisfiable(&cell.pools, lease, now))
        }),
        LeaseTopic::Awaited(name) => end_waits(step, &topic, name, waits::finish_of(step.cell, name)),
        LeaseTopic::AwaitedJob(job) => settle_awaited_job(step, *job),
        LeaseTopic::WaitGraph => settle_wait_graph(step),
        LeaseTopic::History => work_off(step, &topic, |cell, _, now| upkeep::of_history(&cell.pools, now)),
    }
}

fn allocate(step: &mut Step, name: &Name) {
    while step.room() > 0
        && let Some(pool) = step.cell.pools.pools.get(name)
        && let Some(choice) = allocator::next_in_line(step.cell, pool)
    {
        let (lease, admission) = choice.admission(&step.cell.pools, &mut step.ids, step.now);
        admit(step, lease, admission);
    }
}

fn settle_lease(step: &mut Step, id: LeaseId) {
    // It gives up only once it is certain that it cannot be served.
    let lease = step.cell.pools.leases.get(&id).filter(|lease| lease.is_in_line());
    let overdue =
        lease.filter(|lease| lease.terms.patience.is_some_and(|patience| lease.queued_at + patience <= step.now));
    if let Some(pool) = overdue.and_then(|lease| lease.pools().next().cloned()) {
        allocate(step, &pool);
    }
    // One that gets in line here comes up again, and has its chance then.
    let was_held_back = step.cell.pools.leases.get(&id).is_some_and(|lease| lease.held_back);
    work_off(step, &LeaseTopic::Lease(id), |cell, _, now| {
        let lease = cell.pools.leases.get(&id).filter(|lease| lease.held_back == was_held_back);
        lease.map_or(Owed::Nothing, |lease| upkeep::of_lease(cell, lease, now))
    });
}

fn settle_awaited_job(step: &mut Step, job: IncarnationId) {
    let Some(name) = step.cell.scratch.leases.awaited_jobs.get(&job).cloned() else { return };
    let finish = match step.cell.jobs.named(&name).filter(|named| named.incarnation == job) {
        Some(_) => waits::finish_of(step.cell, &name),
        None => Some(Finish { failed: true, detail: format!("job {name} was purged before it finished") }),
    };
    for target in spellings(&name) {
        end_waits(step, &LeaseTopic::AwaitedJob(job), &target, finish.clone());
    }
    if !is_job_awaited(&step.cell.pools, &name) {
        step.cell.scratch.leases.awaited_jobs.remove(&job);
    }
}

fn end_waits(step: &mut Step, topic: &LeaseTopic, target: &Name, finish: Option<Finish>) {
    if let Some(finish) = finish {
        work_off(step, topic, |cell, _, _| waits::next_end(cell, target, &finish).into());
    }
}

fn settle_wait_graph(step: &mut Step) {
    // A new wait may let a request pass one that slots are kept for.
    let starving = step.cell.pools.pools.values().filter(|pool| !pool.line.starved.is_empty());
    for name in starving.map(|pool| pool.name().clone()).collect::<Vec<_>>() {
        allocate(step, &name);
    }
    // What is recorded here brings the topic up again.
    for event in deadlock::resolve(step.cell, step.now) {
        conclude(step, event);
    }
}

/// Records what is owed until nothing is, or the step is full.
fn work_off(step: &mut Step, topic: &LeaseTopic, owed: impl Fn(&Cell, &mut Ids, Timestamp) -> Owed) {
    while step.room() > 0 {
        match owed(step.cell, &mut step.ids, step.now) {
            Owed::Now(event) => conclude(step, *event),
            Owed::At(time) => return step.revisit_at(Topic::Lease(topic.clone()), Some(time)),
            Owed::Nothing => return step.revisit_at(Topic::Lease(topic.clone()), None),
        }
    }
    revisit(step, topic.clone());
}

fn revisit(step: &mut Step, topic: LeaseTopic) {
    step.revisit(Topic::Lease(topic));
}
