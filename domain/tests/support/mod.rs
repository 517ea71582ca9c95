//! A cell with a clock that moves only when told, and nodes that do as they are ordered.
//!
//! After every record the rig checks the invariants, and that a replay of the stored bytes gives the same cell.
//!
//! ```text
//! let mut rig = Rig::new();
//! rig.run(service("web"));
//! rig.shut("web", Gate::Stop);
//! rig.stop("web");
//! assert_eq!(rig.state("web"), "deactivating");
//! ```

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod node;
mod specs;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use berth_domain::{
    Actor, AllocationId, Cell, Command, Hash, Ids, Input, Living, Name, Record, Refusal, Role, Span, Timestamp,
    job::{Job, JobRequest, NamedJob},
    node::NodeRequest,
    operation::{JobQueue, OperationRequest, Verb, shown_state},
    protocol::{End, HookOrder, HookReport},
    spec::{JobMode, JobSpec},
};
pub use node::*;
use serde_json::Value;
pub use specs::*;

/// 2026-01-01, 00:00 UTC.
pub const BEGINNING: Timestamp = Timestamp(1_767_225_600_000);
const MOST_ROUNDS: usize = 100_000;

/// How a hook ends. With None it goes on running, and is asked about again at each settling.
pub type HookRule = Box<dyn FnMut(&HookOrder) -> Option<HookReport>>;

pub struct Rig {
    pub cell: Cell,
    pub now: Timestamp,
    /// Who gives the commands: the admin `alice`, unless it is changed.
    pub actor: Actor,
    pub nodes: BTreeMap<Name, FakeNode>,
    /// Nodes that neither hear orders nor report.
    pub silent: BTreeSet<Name>,
    /// The gates that hold each job's allocations. All others are passed at once.
    pub shut: BTreeSet<(Name, Gate)>,
    /// By default every hook succeeds at once.
    pub hook_rule: HookRule,
    pub records: Vec<Record>,
    /// None spares a large cell the checks, which cost as much as the cell is large.
    pub replayed: Option<Cell>,
    seeds: Ids,
}

impl Rig {
    /// With the node `n1`.
    pub fn new() -> Self {
        let mut rig = Self::without_nodes();
        rig.add_node(FakeNode::new("n1"));
        rig
    }

    pub fn without_nodes() -> Self {
        let mut rig = Self {
            cell: Cell::default(),
            now: BEGINNING,
            actor: Actor { name: "alice".into(), role: Role::Admin, node: None },
            nodes: BTreeMap::new(),
            silent: BTreeSet::new(),
            shut: BTreeSet::new(),
            hook_rule: Box::new(|hook| Some(hook_ended(hook, 0, ""))),
            records: Vec::new(),
            replayed: Some(Cell::default()),
            seeds: Ids::from_seed(1),
        };
        rig.cell.resume();
        rig.step_as_server(Command::Found);
        rig
    }

    /// Takes one step, and lets no node act.
    pub fn step(&mut self, command: Command) -> Result<Value, Refusal> {
        self.step_as(self.actor.clone(), command)
    }

    /// Takes a step, and settles.
    pub fn send(&mut self, command: Command) -> Result<Value, Refusal> {
        let result = self.step(command);
        self.settle();
        result
    }

    /// Does all that can be done at this moment.
    pub fn settle(&mut self) {
        for _ in 0..MOST_ROUNDS {
            self.rest();
            if !self.pass_open_gates() {
                return;
            }
        }
        panic!("the jobs keep starting and stopping");
    }

    /// Exchanges orders and reports until there are no more. It passes no gate.
    pub fn rest(&mut self) {
        for _ in 0..MOST_ROUNDS {
            if self.cell.next_due().is_some_and(|due| due <= self.now) {
                self.step_as_server(Command::Tick);
            } else if !self.exchange() {
                return;
            }
        }
        panic!("the cell does not come to rest");
    }

    /// Moves the clock, and settles at each timer on the way. No TTL runs out: see [`Self::expire`].
    pub fn advance(&mut self, span: Span) {
        let end = self.now + span;
        self.settle();
        while let Some(due) = self.cell.next_due().filter(|due| *due <= end) {
            self.now = due;
            self.settle();
        }
        self.now = end;
    }

    pub fn expire(&mut self, living: Living) {
        self.step_as_server(Command::Expire(vec![living]));
        self.settle();
    }

    /// Goes on from a snapshot, as a new writer does.
    pub fn restart_server(&mut self) {
        let snapshot = serde_json::to_string(&self.cell).expect("a cell can be saved");
        let loaded: Cell = serde_json::from_str(&snapshot).expect("a snapshot can be read");
        assert!(loaded == self.cell, "a snapshot gives another cell: {snapshot}");
        self.cell = loaded;
        self.cell.resume();
        self.settle();
    }

    pub fn add_node(&mut self, node: FakeNode) {
        let name = node.caller.node.clone();
        self.nodes.insert(name.clone(), node);
        self.rejoin(&name);
    }

    /// The node falls silent, and its TTL runs out. What runs on it goes on.
    pub fn lose_node(&mut self, name: &str) {
        self.silent.insert(name.into());
        self.expire(Living::Node(name.into()));
    }

    pub fn rejoin(&mut self, name: &str) {
        self.silent.remove(name);
        self.step_as_server(Command::Node(NodeRequest::Join(self.nodes[name].join().into())));
        self.settle();
    }

    pub fn node(&mut self, name: &str) -> &mut FakeNode {
        self.nodes.get_mut(name).expect("the node was added")
    }

    fn step_as(&mut self, actor: Actor, command: Command) -> Result<Value, Refusal> {
        let input = Input { now: self.now, seed: self.seeds.fresh(), actor, idempotency: None, command };
        let outcome = self.cell.step(input);
        let record = outcome.as_ref().ok().and_then(|outcome| outcome.record.clone());
        if let Some(replayed) = &mut self.replayed {
            if let Some(record) = &record {
                replayed.apply(&record.seal(&Hash::default()).open().expect("a record can be read back"));
                self.cell.check_invariants().unwrap_or_else(|fault| panic!("{fault}, after {record:#?}"));
            }
            assert!(*replayed == self.cell, "the cell differs from its replay, after {outcome:#?}");
        }
        self.records.extend(record);
        outcome.map(|outcome| outcome.result)
    }

    fn step_as_server(&mut self, command: Command) {
        self.step_as(Actor::server(), command).expect("the server's own command is accepted");
    }

    /// Whether any node had something to report.
    fn exchange(&mut self) -> bool {
        let mut reported = false;
        for name in self.nodes.keys().filter(|name| !self.silent.contains(*name)).cloned().collect::<Vec<_>>() {
            let node = self.nodes.get_mut(&name).expect("it was just listed");
            if self.cell.check_agent(&node.caller).is_err() {
                continue;
            }
            node.obey_all(self.cell.assignments(&name));
            node.obey_hooks(self.cell.hook_orders(&name));
            let Some(reports) = node.reports() else { continue };
            node.acknowledge(&reports);
            let caller = node.caller.clone();
            self.step_as_server(Command::Node(NodeRequest::Report { caller, reports }));
            reported = true;
        }
        reported
    }

    fn pass_open_gates(&mut self) -> bool {
        let mut passed = false;
        for node in self.nodes.values_mut() {
            let is_open = |run: &&Run| run.gate.is_some_and(|gate| !self.shut.contains(&(run.job().into(), gate)));
            let free: Vec<_> = node.runs.values().filter(is_open).map(|run| run.assignment.id).collect();
            let finished: Vec<_> = node.hooks.values().filter_map(&mut self.hook_rule).collect();
            passed |= !free.is_empty() || !finished.is_empty();
            free.into_iter().for_each(|id| node.pass(id));
            finished.into_iter().for_each(|report| node.finish_hook(report));
        }
        passed
    }
}

/// Shorthands for jobs. Each settles, and those that return no `Result` must not be refused.
impl Rig {
    #[track_caller]
    pub fn run(&mut self, spec: JobSpec) -> Value {
        self.send(register(spec, true)).expect("the job is accepted")
    }

    #[track_caller]
    pub fn load(&mut self, spec: JobSpec) -> Value {
        self.send(register(spec, false)).expect("the job is accepted")
    }

    #[track_caller]
    pub fn purge(&mut self, job: &str) {
        self.send(Command::Job(JobRequest::Purge(NamedJob::from(job)))).expect("the job is there");
    }

    pub fn enqueue(&mut self, verb: Verb, job: &str, mode: JobMode) -> Result<Value, Refusal> {
        self.send(Command::Operation(OperationRequest::Enqueue { job: job.into(), verb, mode }))
    }

    #[track_caller]
    pub fn start(&mut self, job: &str) {
        self.enqueue(Verb::Start, job, JobMode::Replace).expect("the start is accepted");
    }

    #[track_caller]
    pub fn stop(&mut self, job: &str) {
        self.enqueue(Verb::Stop, job, JobMode::Replace).expect("the stop is accepted");
    }

    pub fn shut(&mut self, job: &str, gate: Gate) {
        self.shut.insert((job.into(), gate));
    }

    pub fn open(&mut self, job: &str, gate: Gate) {
        self.shut.remove(&(job.into(), gate));
        self.settle();
    }

    /// Does something to each allocation of the job that is on a node, and does not settle.
    pub fn with_runs(&mut self, job: &str, mut act: impl FnMut(&mut FakeNode, AllocationId)) {
        for node in self.nodes.values_mut() {
            let ids: Vec<_> = node.runs.values().filter(|run| run.job() == job).map(|run| run.assignment.id).collect();
            ids.into_iter().for_each(|id| act(node, id));
        }
    }

    /// Ends all of the job's allocations so. A batch runs until this is called.
    pub fn end(&mut self, job: &str, end: End) {
        self.with_runs(job, |node, id| node.end(id, end.clone()));
        self.settle();
    }

    /// What runs of the job on the nodes, whatever the cell believes.
    pub fn runs(&self, job: &str) -> Vec<&Run> {
        self.nodes.values().flat_map(|node| node.runs.values()).filter(|run| run.job() == job).collect()
    }

    /// How often the job's allocations have come to the gate.
    pub fn arrivals(&self, job: &str, gate: Gate) -> usize {
        self.nodes.values().flat_map(|node| &node.arrivals).filter(|each| (&*each.0, each.1) == (job, gate)).count()
    }

    #[track_caller]
    pub fn job(&self, name: &str) -> &Job {
        self.cell.jobs().named(name).unwrap_or_else(|| panic!("no job is named {name}"))
    }

    #[track_caller]
    pub fn queue(&self, job: &str) -> &JobQueue {
        self.cell.queue().job(self.job(job).incarnation).expect("every job has a queue")
    }

    /// As users see it.
    #[track_caller]
    pub fn state(&self, job: &str) -> &'static str {
        shown_state(&self.cell, self.job(job)).as_str()
    }

    /// Every step's summary, a line each.
    #[track_caller]
    pub fn why(&self, name: &str) -> String {
        let steps = self.cell.why(name).expect("the name is known").steps;
        steps.into_iter().map(|step| step.summary).collect::<Vec<_>>().join("\n")
    }
}

pub fn register(spec: JobSpec, start: bool) -> Command {
    Command::Job(JobRequest::Run { spec: spec.into(), start, check_version: None })
}

/// Those in `BERTH_SEEDS`, which is a seed or `FIRST..END`, or else the usual ones. Each is printed as it begins, so
/// the last line that a failed test shows is its seed.
pub fn seeds(usual: Range<u64>) -> impl Iterator<Item = u64> {
    let number = |text: &str| text.parse::<u64>().expect("BERTH_SEEDS is a seed or FIRST..END");
    let chosen = std::env::var("BERTH_SEEDS").map_or(usual, |text| match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    });
    chosen.inspect(|seed| println!("BERTH_SEEDS={seed}"))
}
