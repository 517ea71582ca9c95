//! Random commands and faults on random graphs. `BERTH_SEEDS=FIRST..END` runs other seeds.
//!
//! The rig adds that a refusal changes nothing, that no queue passes its limit, and that replay gives the same cell.

use std::collections::BTreeSet;

use berth_domain::{
    Cell, Command, Event, IncarnationId, Name, Record, Span,
    operation::{OperationKind, OperationRequest, OperationState, QueueEvent, Verb},
    spec::{DependencyKind, JobMode, JobSpec, RestartWhen, StartLimit},
};
use fastrand::Rng;

use crate::{
    queued,
    support::{FakeNode, Gate, Rig, exited, killed_by, oneshot, register, seeds, target, unit},
};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const ACTIONS: usize = 40;

#[test]
fn queues_always_drain_and_operations_keep_their_order() {
    for seed in seeds(0..150) {
        let mut game = Game::new(seed, DependencyKind::ALL);
        (0..ACTIONS).for_each(|_| game.act());
        game.drain();
        let mut cell = Cell::default();
        for record in &game.rig.records {
            check_order(&mut cell, record, seed);
        }
    }
}

#[test]
fn an_automatic_restart_never_undoes_an_operators_stop() {
    // The other kinds start a job deliberately.
    let mut kinds = DependencyKind::ALL.to_vec();
    kinds.retain(|kind| !matches!(kind, DependencyKind::Upholds | DependencyKind::OnFailure));
    for seed in seeds(0..150) {
        let mut game = Game::new(seed, &kinds);
        (0..ACTIONS / 2).for_each(|_| game.act());
        let (job, mode) = (game.any_job(), game.pick(&[JobMode::Replace, JobMode::Append, JobMode::Fail]));
        if game.rig.enqueue(Verb::Stop, job, mode).is_err() {
            continue;
        }
        (0..ACTIONS / 2).for_each(|_| game.disturb());
        game.drain();
        assert!(matches!(game.rig.state(job), "inactive" | "failed"), "seed {seed}: {}", game.rig.why(job));
    }
}

struct Game<'a> {
    rig: Rig,
    random: Rng,
    seed: u64,
    jobs: &'a [&'static str],
    kinds: &'a [DependencyKind],
}

impl<'a> Game<'a> {
    fn new(seed: u64, kinds: &'a [DependencyKind]) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut game = Self { rig: Rig::new(), jobs: &NAMES[..random.usize(2..=5)], random, seed, kinds };
        for job in game.jobs {
            let spec = game.any_spec(job);
            game.rig.load(spec);
        }
        game
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn any_job(&mut self) -> &'static str {
        self.pick(self.jobs)
    }

    fn any_spec(&mut self, name: &str) -> JobSpec {
        let mut dependencies = Vec::new();
        for _ in 0..self.random.usize(..4) {
            let (kind, other) = (self.pick(self.kinds), self.any_job());
            dependencies.push((kind, other));
            dependencies.extend((other < name && self.random.bool()).then_some((DependencyKind::After, other)));
        }
        dependencies.retain(|(_, other)| *other != name);
        let (mut spec, restart) = match self.random.usize(..8) {
            0 => (oneshot(name, self.random.bool(), &dependencies), RestartWhen::OnFailure),
            1 => (target(name, &dependencies), RestartWhen::No),
            2 => (unit(name, &dependencies), RestartWhen::No),
            _ => (unit(name, &dependencies), RestartWhen::Always),
        };
        let rules = &mut spec.supervision;
        (rules.restart, rules.restart_delay) = (restart, self.pick(&[Span::ZERO, Span(100), Span::seconds(2)]));
        rules.restart_mode = self.pick(&[JobMode::Append, JobMode::Append, JobMode::Replace, JobMode::Fail]);
        rules.start_limit = Some(StartLimit::default());
        spec
    }

    /// A command, which may be refused, or a disturbance.
    fn act(&mut self) {
        let job = self.any_job();
        let command = match self.random.usize(..40) {
            0..20 => return self.disturb(),
            20 => register(self.any_spec(job), self.random.bool()),
            21 => {
                self.rig.purge(job);
                register(self.any_spec(job), false)
            }
            22 | 23 => {
                let ids: Vec<_> = self.rig.queue(job).operations().map(|operation| operation.id).collect();
                Command::Operation(OperationRequest::Cancel { job: job.into(), operation: self.random.choice(ids) })
            }
            _ => {
                let verb =
                    if self.random.bool() { self.pick(&[Verb::Start, Verb::Stop]) } else { self.pick(Verb::ALL) };
                let mode = if self.random.bool() { JobMode::Append } else { self.pick(JobMode::ALL) };
                Command::Operation(OperationRequest::Enqueue { job: job.into(), verb, mode })
            }
        };
        let _ = self.rig.send(command);
    }

    fn disturb(&mut self) {
        let (job, gate) = (self.any_job(), self.pick(&[Gate::Start, Gate::Stop, Gate::Stop, Gate::Reload]));
        match self.random.usize(..12) {
            0..4 => self.rig.shut(job, gate),
            4 => self.rig.open(job, gate),
            5 => self.rig.with_runs(job, FakeNode::pass),
            6 | 7 => self.rig.end(job, killed_by("SIGKILL")),
            8 => self.rig.with_runs(job, |node, id| node.wind_down(id, exited(0))),
            9 => self.rig.restart_server(),
            _ => self.rig.advance(Span(self.random.u64(..3000))),
        }
    }

    /// Opens every gate. Jobs that chase each other rest between two rounds, so their queues are empty then too.
    fn drain(&mut self) {
        self.rig.shut.clear();
        self.rig.advance(Span::seconds(11));
        for job in self.jobs {
            assert_eq!(queued(&self.rig, job), "", "seed {}: {}", self.seed, self.rig.why(job));
        }
        // A new writer looks at everything, so it finds whatever this one has missed.
        let (position, is_resting) = (self.rig.cell.position(), self.rig.cell.next_due());
        self.rig.restart_server();
        let is_slowed = is_resting.is_some_and(|due| due <= self.rig.now + Span::seconds(10));
        assert!(is_slowed || self.rig.cell.position() == position, "seed {}: work was left undone", self.seed);
    }
}

/// Applies the record, and checks that no start begins while a job that it comes after has an operation, and no
/// stop while a job that comes after it is still to stop.
fn check_order(cell: &mut Cell, record: &Record, seed: u64) {
    cell.apply_watching(record, |cell, event| {
        let Event::Queue(QueueEvent::Began { job, .. }) = event else { return };
        let installed = |job: IncarnationId| {
            let first = cell.queue().job(job)?.operations().next();
            first.filter(|operation| operation.state != OperationState::Parked && !operation.unordered)
        };
        let (Some(own), Some(name)) = (installed(*job), cell.jobs().get(*job).map(|job| &job.name)) else { return };
        let stops = |kind| matches!(kind, OperationKind::Stop | OperationKind::Restart);
        let order = ordered_pairs(cell);
        for other in NAMES.into_iter().filter_map(|other| cell.jobs().named(other)) {
            let Some(theirs) = installed(other.incarnation) else { continue };
            let is_later = order.contains(&(other.name.clone(), name.clone()));
            let is_earlier = order.contains(&(name.clone(), other.name.clone()));
            let is_early = (is_later && !stops(own.kind)) || (is_earlier && stops(theirs.kind));
            // A stop in a cycle goes ahead, since failing it would leave its job running.
            let is_excused = own.kind == OperationKind::Stop && reaches(&order, &other.name, name);
            assert!(!is_early || is_excused, "seed {seed}: {name} began before {} in {record:#?}", other.name);
        }
    });
}

/// Each earlier job with a later one.
fn ordered_pairs(cell: &Cell) -> BTreeSet<(Name, Name)> {
    let mut pairs = BTreeSet::new();
    for job in NAMES.into_iter().filter_map(|name| cell.jobs().named(name)) {
        let rules = cell.queue().job(job.incarnation).and_then(|queue| queue.supervision.as_ref());
        pairs.extend(rules.iter().flat_map(|rules| &rules.dependencies).filter_map(|other| match other.kind {
            DependencyKind::After => Some((other.job.clone(), job.name.clone())),
            DependencyKind::Before => Some((job.name.clone(), other.job.clone())),
            _ => None,
        }));
    }
    pairs
}

fn reaches(order: &BTreeSet<(Name, Name)>, from: &Name, to: &Name) -> bool {
    let mut reached = BTreeSet::from([from]);
    for _ in NAMES {
        let next: Vec<_> = order.iter().filter(|(earlier, _)| reached.contains(earlier)).collect();
        reached.extend(next.into_iter().map(|(_, later)| later));
    }
    reached.contains(to)
}
