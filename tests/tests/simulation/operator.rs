//! Someone who changes jobs and drains nodes during the storm, and asks for all to run after it.

use std::collections::VecDeque;

use berth_domain::{
    Cell, Command, Span,
    job::{ActiveState, DeploymentStatus, Job, JobRequest, NamedJob, RevertJob, ScaleJob},
    lease::LeaseRequest,
    node::{DrainNode, NodeRequest},
    operation::{OperationRequest, Verb},
    spec::JobMode,
};

use crate::{
    agent::Agent,
    network::{Network, Order},
    support::register,
    workload::{self, LEASED, PAIR, PERIODIC, PLAIN, SYSTEM, TRIO, WEB},
};

pub const NODES: [&str; 3] = ["n1", "n2", "n3"];

pub struct Operator {
    /// Each run has only some, so that each meets other faults and a run stays short.
    jobs: Vec<&'static str>,
    orders: VecDeque<Order>,
    may_be_refused: bool,
}

impl Operator {
    pub fn new(network: &mut Network) -> Self {
        let parts: [&[&str]; 7] = [&[WEB], &[PLAIN], &[LEASED], &[SYSTEM], &[PERIODIC], &PAIR, &TRIO];
        let jobs = parts.into_iter().filter(|_| network.random.usize(..3) == 0).flatten().copied().collect();
        let mut operator = Self { jobs, orders: VecDeque::new(), may_be_refused: false };
        let mut commands = vec![Command::Lease(LeaseRequest::ApplyPool(workload::pools()))];
        for job in &operator.jobs {
            let spec = workload::spec(job, &mut network.random);
            spec.check().expect("the workload is valid");
            commands.push(register(spec, !TRIO[..2].contains(job)));
        }
        operator.give(commands, network);
        operator
    }

    pub fn is_idle(&self) -> bool {
        self.orders.is_empty()
    }

    pub fn act(&mut self, network: &mut Network) {
        let Some(order) = self.orders.front_mut() else {
            if network.fault_every(2.0) {
                let commands = self.whim(network);
                self.give(commands, network);
            }
            return;
        };
        if let Some(answer) = network.pursue(order) {
            assert!(answer.is_ok() || self.may_be_refused, "{:?} was refused: {answer:?}", order.command);
            self.orders.pop_front();
        }
    }

    /// Ends the drains, and runs a good version of each job that may have been stopped or broken.
    pub fn tidy_up(&mut self, network: &mut Network) {
        let mut commands = NODES.map(|node| drain(node, false)).to_vec();
        let helped = self.jobs.iter().filter(|job| !TRIO.contains(job));
        commands.extend(helped.map(|job| register(workload::spec(job, &mut network.random), true)));
        self.give(commands, network);
    }

    /// The first thing that is not yet as it was asked for.
    pub fn complaint(&self, cell: &Cell, agents: &[Agent]) -> Option<(&'static str, &'static str)> {
        self.jobs.iter().find_map(|name| Some((*name, complaint(cell, cell.jobs().named(name)?, agents)?)))
    }

    fn give(&mut self, commands: Vec<Command>, network: &mut Network) {
        self.may_be_refused = network.is_stormy;
        self.orders.extend(commands.into_iter().map(|command| network.order(command)));
    }

    fn whim(&self, network: &mut Network) -> Vec<Command> {
        let job = network.random.choice(&self.jobs).copied().filter(|job| !TRIO.contains(job));
        let Some(job) = job.filter(|_| network.random.usize(..8) > 0) else {
            return match network.random.usize(..8) {
                0 | 1 => vec![drain(network.pick(&NODES), true)],
                2 | 3 => vec![drain(network.pick(&NODES), false)],
                4 => vec![Command::Job(JobRequest::CollectGarbage)],
                _ => Vec::new(),
            };
        };
        let (spec, named) = (workload::spec(job, &mut network.random), NamedJob::from(job));
        vec![match (job, network.random.usize(..10)) {
            (PLAIN, 0..7) | (_, 0) => return vec![Command::Job(JobRequest::Purge(named)), register(spec, true)],
            (WEB, 1) => register(workload::broken(spec), true),
            (WEB, 2) => Command::Job(JobRequest::Scale(ScaleJob {
                job: named.job,
                group: None,
                count: network.random.u32(..4),
            })),
            (WEB, 3) => {
                Command::Job(JobRequest::Revert(RevertJob { job: named.job, version: network.random.u32(..3) }))
            }
            (WEB, 4) => Command::Job(JobRequest::FailDeployment(named)),
            (WEB, 5..8) | (_, 1) => register(spec, true),
            _ => {
                // `flush` and `isolate` would reach the jobs that are to heal by themselves.
                let mode = network.pick(&[JobMode::Append, JobMode::Append, JobMode::Replace, JobMode::Fail]);
                Command::Operation(OperationRequest::Enqueue { job: named.job, verb: network.pick(Verb::ALL), mode })
            }
        }]
    }
}

fn drain(node: &str, enable: bool) -> Command {
    Command::Node(NodeRequest::Drain(DrainNode { node: node.into(), enable, deadline: Some(Span::seconds(10)) }))
}

fn complaint(cell: &Cell, job: &Job, agents: &[Agent]) -> Option<&'static str> {
    let wanted = match job.name.as_str() {
        PERIODIC => 0,
        SYSTEM => agents.len(),
        _ => job.spec().groups[0].count as usize,
    };
    let runs = || agents.iter().flat_map(|agent| agent.node.runs.values()).filter(|run| run.job() == job.name.as_str());
    // A unit takes a new version only at its next start.
    let is_current = |version| version == job.current().number || job.spec().supervision.singleton;
    let good = runs().filter(|run| run.gate.is_none() && run.assignment.incarnation == job.incarnation);
    let complaints = [
        (job.state != ActiveState::Active, "is not active"),
        (cell.queue().job(job.incarnation)?.operations().next().is_some(), "has an operation"),
        (runs().count() != wanted, "has too many or too few processes"),
        (good.filter(|run| is_current(run.assignment.version)).count() != wanted, "does not run its newest version"),
        (job.deployments().last().is_some_and(|last| last.status != DeploymentStatus::Successful), "is not deployed"),
        (job.spec().is_parent() && job.next_launch.is_none_or(|next| next <= cell.time()), "has no launch ahead"),
    ];
    complaints.into_iter().find(|(applies, _)| *applies).map(|(_, complaint)| complaint)
}
