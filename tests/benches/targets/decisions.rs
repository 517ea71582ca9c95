//! What deciding costs, with no log under the cell.

use std::{collections::VecDeque, sync::Arc};

use berth_domain::{
    Actor, Cell, Command, Input, LeaseId, Outcome, Span, Subject,
    job::{ActiveState, JobRequest},
    lease::{Acquire, LeaseRequest, LeaseState, Release},
    operation::{OperationRequest, Verb},
    spec::{Constraint, JobMode, JobSpec, PoolSpec},
};
use berth_formats::parse_job;

use crate::{
    fleet::{self, EPOCH},
    measure::{at_most, cpu_microseconds, in_turns, median, ratio},
};

struct Decider {
    cell: Cell,
    random: fastrand::Rng,
    /// Microseconds in steps so far.
    spent: f64,
}

impl Decider {
    fn with_nodes(count: u32) -> Self {
        let mut decider = Self { cell: Cell::default(), random: fastrand::Rng::with_seed(1), spent: 0.0 };
        decider.cell.resume();
        decider.step(Command::Found);
        (0..count).for_each(|index| decider.settle(fleet::join(index)));
        decider
    }

    fn step(&mut self, command: Command) -> Outcome {
        let input = Input { now: EPOCH, seed: self.random.u64(..), actor: Actor::server(), idempotency: None, command };
        let (cost, outcome) = cpu_microseconds(|| self.cell.step(input));
        self.spent += cost;
        outcome.unwrap()
    }

    /// Goes on until nothing is owed, and the nodes have done as they were told.
    fn settle(&mut self, command: Command) {
        let mut commands = VecDeque::from([command]);
        while let Some(command) = commands.pop_front() {
            let record = self.step(command).record;
            for (node, change) in record.iter().flat_map(|record| self.cell.changed_orders(record)) {
                let assignment = change.and_then(|(job, allocation)| self.cell.assignment(job, allocation));
                commands.extend(fleet::reports(&node, assignment.as_slice()));
            }
            if commands.is_empty() && self.cell.next_due().is_some_and(|due| due <= EPOCH) {
                commands.push_back(Command::Tick);
            }
        }
    }

    fn cost(&mut self, work: impl FnOnce(&mut Self)) -> f64 {
        let before = self.spent;
        work(self);
        self.spent - before
    }
}

pub fn parse() {
    let source = fleet::source("web", "service", 3);
    let cost = median((0..2000).map(|_| cpu_microseconds(|| parse_job(&source, "web.nomad").unwrap()).0));
    at_most("Reading and checking a small Nomad file, µs", cost, 100.0, String::new());
}

pub fn chain() {
    let costs = in_turns(&mut [10_000, 1000], 5, |length| start_chain(*length) / 1000.0);
    ratio("Starting a chain of 10,000 units / of 1,000", costs, "ms", 12.0);
}

fn start_chain(length: u32) -> f64 {
    let mut decider = Decider::with_nodes(1);
    for link in 1..=length {
        let needs = if link == 1 { String::new() } else { format!("Requires=u{0}\nAfter=u{0}", link - 1) };
        let text = format!("[Unit]\n{needs}\n[Service]\nExecStart=/bin/sleep 3600\n");
        let spec = Arc::new(parse_job(&text, &format!("u{link}.service")).unwrap().jobs.remove(0));
        decider.settle(Command::Job(JobRequest::Run { spec, start: false, check_version: None }));
    }
    let start =
        OperationRequest::Enqueue { job: format!("u{length}").into(), verb: Verb::Start, mode: JobMode::Replace };
    let cost = decider.cost(|decider| decider.settle(Command::Operation(start)));
    assert!(decider.cell.jobs().iter().all(|job| job.state == ActiveState::Active));
    cost
}

pub fn release() {
    let costs = in_turns(&mut [100_000, 100].map(Queue::of), 2000, Queue::release_one);
    ratio("A release with 100,000 waiters over 1,000 keys / with 100", costs, "µs", 3.0);
}

/// A full pool whose queue keeps its length.
struct Queue {
    decider: Decider,
    held: VecDeque<LeaseId>,
}

impl Queue {
    const SLOTS: u32 = 10;

    fn of(waiters: u32) -> Self {
        let mut queue = Self { decider: Decider::with_nodes(0), held: VecDeque::new() };
        let pool =
            PoolSpec { name: "pool".into(), limit: Some(Self::SLOTS), limit_per_key: Some(2), ..PoolSpec::default() };
        queue.decider.settle(Command::Lease(LeaseRequest::ApplyPool(vec![pool])));
        (0..waiters + Self::SLOTS).for_each(|_| queue.ask());
        queue
    }

    fn ask(&mut self) {
        let (pool, key) = (Some("pool".into()), Some(self.decider.random.u32(..1000).to_string().into()));
        self.step(LeaseRequest::Acquire(Box::new(Acquire {
            pool,
            key,
            ttl: Some(Span::hours(1)),
            ..Acquire::default()
        })));
    }

    fn release_one(&mut self) -> f64 {
        let (lease, before) = (self.held.pop_front().unwrap(), self.decider.spent);
        self.step(LeaseRequest::Release(Release { lease, failed: false }));
        let cost = self.decider.spent - before;
        assert_eq!(self.held.len(), Self::SLOTS as usize, "a freed slot is granted in the same record");
        self.ask();
        cost
    }

    fn step(&mut self, request: LeaseRequest) {
        let (record, mut subjects) = (self.decider.step(Command::Lease(request)).record.unwrap(), Vec::new());
        record.events.iter().for_each(|event| event.subjects(&mut subjects));
        for subject in subjects {
            if let Subject::Lease(lease) = subject
                && self.decider.cell.pools().lease_state(lease) == Some(LeaseState::Held)
                && !self.held.contains(&lease)
            {
                self.held.push_back(lease);
            }
        }
    }
}

pub fn placement() {
    let mut cells = [10_000, 100].map(|nodes| {
        let mut decider = Decider::with_nodes(nodes);
        // Large tasks of several sizes leave the nodes unevenly filled, about half of each on average.
        for (size, cpu) in [3100, 7300, 11_700].into_iter().enumerate() {
            let mut spec = fleet::spec("service", nodes);
            spec.groups[0].tasks[0].cpu = cpu;
            decider.settle(fleet::run(&format!("standing-{size}"), &spec));
        }
        decider
    });
    let plain = fleet::spec("service", 1);
    let rack = Constraint { attribute: "${meta.rack}".to_owned(), value: "3".to_owned(), ..Constraint::default() };
    let constrained = JobSpec { constraints: vec![rack], ..plain.clone() };
    for (what, spec) in [
        ("Placing one allocation among 10,000 nodes / among 100", plain),
        ("The same, with a constraint that a tenth of the nodes meet", constrained),
    ] {
        ratio(what, in_turns(&mut cells, 1000, |decider| place_one(decider, &spec)), "µs", 3.0);
    }
}

fn place_one(decider: &mut Decider, spec: &JobSpec) -> f64 {
    let cost = decider.cost(|decider| drop(decider.step(fleet::run("one", spec))));
    assert_eq!(decider.cell.jobs().named("one").unwrap().allocations().count(), 1);
    decider.settle(fleet::purge("one"));
    cost
}
