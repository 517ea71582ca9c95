//! A node that carries out its orders with no processes. What a process would wait for is a gate.

use std::collections::BTreeMap;

use berth_domain::{
    AgentId, AllocationId, HookId,
    protocol::{
        AllocationReport, Assignment, Caller, End, EndKind, HookOrder, HookReport, Join, NodeInfo, Phase,
        RESOURCES_ATTRIBUTE, Reports, ServiceState, TaskState, TaskStatus,
    },
    spec::{Daemon, DaemonKind, Driver, GroupSpec},
};

/// Where an allocation waits until it is let through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Start,
    /// It runs, and its checks have yet to pass. A daemon has none.
    Ready,
    Stop,
    Reload,
}

pub struct FakeNode {
    pub caller: Caller,
    pub info: NodeInfo,
    /// Those that have not ended.
    pub runs: BTreeMap<AllocationId, Run>,
    /// Those that have not finished.
    pub hooks: BTreeMap<HookId, HookOrder>,
    /// Each time that an allocation came to a gate, with its job's name.
    pub arrivals: Vec<(berth_domain::Name, Gate)>,
    /// What has run here, so that a repeated order does not run it again.
    ended: BTreeMap<AllocationId, AllocationReport>,
    finished_hooks: Vec<HookId>,
    unacknowledged: Reports,
}

pub struct Run {
    pub assignment: Assignment,
    /// None while it simply runs.
    pub gate: Option<Gate>,
    report: AllocationReport,
    /// The assignment's `reloads` when the reload under way began.
    reloading: u32,
}

impl Run {
    pub fn job(&self) -> &str {
        &self.assignment.spec.name
    }

    fn group(&self) -> &GroupSpec {
        self.assignment.spec.group(&self.assignment.group).expect("an assignment's group is in its spec")
    }

    fn daemon(&self) -> Option<&Daemon> {
        self.group().tasks.first()?.daemon.as_deref()
    }
}

impl FakeNode {
    /// It offers 100,000 of each resource, and every driver.
    pub fn new(name: &str) -> Self {
        let attributes = [("kernel.name", "linux"), (RESOURCES_ATTRIBUTE, "/resources")];
        let info = NodeInfo {
            address: "192.0.2.1".to_owned(),
            cpu: 100_000,
            memory: 100_000,
            disk: 100_000,
            cores: 100,
            drivers: vec![Driver::RawExec, Driver::Exec, Driver::Docker],
            attributes: attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            ..NodeInfo::default()
        };
        let caller = Caller { node: name.into(), agent: AgentId(1) };
        let (runs, hooks, arrivals, ended, finished_hooks, unacknowledged) = Default::default();
        Self { caller, info, runs, hooks, arrivals, ended, finished_hooks, unacknowledged }
    }

    pub fn join(&self) -> Join {
        Join { caller: self.caller.clone(), cell: None, node: self.info.clone() }
    }

    /// Takes complete orders: whatever is not listed is withdrawn.
    pub fn obey_all(&mut self, assignments: Vec<Assignment>) {
        let mut unlisted: std::collections::BTreeSet<_> = self.runs.keys().copied().collect();
        for assignment in assignments {
            unlisted.remove(&assignment.id);
            self.obey(assignment);
        }
        unlisted.into_iter().for_each(|id| self.withdraw(id));
    }

    pub fn obey(&mut self, assignment: Assignment) {
        let (id, stop) = (assignment.id, assignment.stop);
        if self.ended.contains_key(&id) {
            return;
        }
        if let Some(run) = self.runs.get_mut(&id) {
            run.assignment = assignment;
            return if stop { self.withdraw(id) } else { self.reload_if_owed(id) };
        }
        let sequence = assignment.reported;
        let report = AllocationReport { allocation: id, sequence, ..AllocationReport::default() };
        self.runs.insert(id, Run { assignment, gate: None, report, reloading: 0 });
        if sequence > 0 {
            self.end(id, End::new(EndKind::Vanished, "the node knows nothing of it"));
        } else if stop {
            self.end(id, End::new(EndKind::Clean, "it was stopped before it began"));
        } else {
            self.arrive(id, Gate::Start);
        }
    }

    /// Begins to stop what still runs of the allocation.
    pub fn withdraw(&mut self, id: AllocationId) {
        let Some(run) = self.runs.get(&id) else { return };
        match (run.gate, run.daemon()) {
            (Some(Gate::Stop), _) => {}
            // A daemon's stop commands are skipped, and the signal kills the command that is under way.
            (Some(Gate::Start), Some(_)) => self.end(id, killed_by("SIGTERM")),
            (Some(Gate::Reload), Some(_)) => self.end(id, End::new(EndKind::Clean, "it was stopped")),
            _ => self.arrive(id, Gate::Stop),
        }
    }

    /// Lets the allocation through its gate.
    pub fn pass(&mut self, id: AllocationId) {
        let run = self.runs.get_mut(&id).expect("the allocation runs here");
        let ends_at_once = run.daemon().map(|daemon| daemon.kind == DaemonKind::Oneshot && !daemon.remain_after_exit);
        match (run.gate.take(), ends_at_once) {
            (None, _) => {}
            (Some(Gate::Start), Some(true)) => self.wind_down(id, End::new(EndKind::Clean, "it has finished")),
            (Some(Gate::Start), None) => self.arrive(id, Gate::Ready),
            (Some(Gate::Stop), _) => {
                let end = run.report.end.clone().unwrap_or_else(|| End::new(EndKind::Clean, "it was stopped"));
                self.end(id, end);
            }
            (Some(Gate::Start | Gate::Ready | Gate::Reload), _) => {
                run.report.reloads = run.reloading;
                self.report(id);
                self.reload_if_owed(id);
            }
        }
    }

    /// It goes down by itself, and waits at the stop gate on its way.
    pub fn wind_down(&mut self, id: AllocationId, end: End) {
        self.runs.get_mut(&id).expect("the allocation runs here").report.end = Some(end);
        self.arrive(id, Gate::Stop);
    }

    /// Every process is gone at once.
    pub fn end(&mut self, id: AllocationId, end: End) {
        let report = &mut self.runs.get_mut(&id).expect("the allocation runs here").report;
        (report.phase, report.end) = (Phase::Ended, Some(end));
        self.report(id);
        self.ended.extend(self.runs.remove(&id).map(|run| (id, run.report)));
    }

    pub fn reboot(&mut self) {
        for id in self.runs.keys().copied().collect::<Vec<_>>() {
            self.end(id, End::new(EndKind::Vanished, "the node was rebooted"));
        }
    }

    /// Takes the list of every hook that should be running.
    pub fn obey_hooks(&mut self, orders: Vec<HookOrder>) {
        let unfinished = orders.into_iter().filter(|order| !self.finished_hooks.contains(&order.id));
        self.hooks = unfinished.map(|order| (order.id, order)).collect();
    }

    pub fn finish_hook(&mut self, report: HookReport) {
        self.hooks.remove(&report.id);
        self.finished_hooks.push(report.id);
        self.unacknowledged.hooks.push(report);
    }

    /// The oldest of what the server has not acknowledged, if there is any.
    pub fn reports(&self) -> Option<Reports> {
        let Reports { allocations, hooks } = &self.unacknowledged;
        let allocations: Vec<_> = allocations.iter().take(Reports::MOST).cloned().collect();
        let hooks: Vec<_> = hooks.iter().take(Reports::MOST - allocations.len()).cloned().collect();
        (!allocations.is_empty() || !hooks.is_empty()).then_some(Reports { allocations, hooks })
    }

    pub fn acknowledge(&mut self, reports: &Reports) {
        self.unacknowledged.allocations.drain(..reports.allocations.len());
        self.unacknowledged.hooks.drain(..reports.hooks.len());
    }

    fn reload_if_owed(&mut self, id: AllocationId) {
        let run = self.runs.get_mut(&id).expect("the allocation runs here");
        if run.gate.is_none() && run.assignment.reloads > run.report.reloads {
            run.reloading = run.assignment.reloads;
            self.arrive(id, Gate::Reload);
        }
    }

    fn arrive(&mut self, id: AllocationId, gate: Gate) {
        let run = self.runs.get_mut(&id).expect("the allocation runs here");
        run.gate = Some(gate);
        self.arrivals.push((run.assignment.spec.name.clone(), gate));
        self.report(id);
    }

    fn report(&mut self, id: AllocationId) {
        let run = self.runs.get_mut(&id).expect("the allocation runs here");
        let (phase, status) = match run.gate {
            _ if run.report.phase == Phase::Ended => (Phase::Ended, TaskStatus::Dead),
            Some(Gate::Start) => (Phase::Starting, TaskStatus::Pending),
            Some(Gate::Stop) => (Phase::Stopping, TaskStatus::Running),
            Some(Gate::Ready | Gate::Reload) | None => (Phase::Running, TaskStatus::Running),
        };
        let up = phase == Phase::Running;
        let ready = up && run.gate != Some(Gate::Ready);
        let pid = (status == TaskStatus::Running).then_some(1000 + id.0 as u16 as u32);
        let (group, end) = (run.group(), run.report.end.clone().filter(|_| phase == Phase::Ended));
        let tasks = group.tasks.iter().map(|task| task.name.clone());
        let tasks = tasks.map(|name| TaskState { name, status, pid, restarts: 0, end: end.clone() }).collect();
        let services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
        let services = services.filter(|_| up).map(|service| ServiceState {
            name: service.name.as_str().into(),
            address: self.info.address.clone(),
            port: run.assignment.ports.first().copied().unwrap_or_default(),
            healthy: ready,
            ..ServiceState::default()
        });
        let (sequence, services) = (run.report.sequence + 1, services.collect());
        run.report = AllocationReport { sequence, phase, up, ready, tasks, services, ..run.report.clone() };
        self.unacknowledged.allocations.push(run.report.clone());
    }
}

pub fn exited(code: i32) -> End {
    let kind = if code == 0 { EndKind::Clean } else { EndKind::ExitCode };
    End { code: Some(code), ..End::new(kind, format!("exited with status {code}")) }
}

pub fn killed_by(signal: &str) -> End {
    End { signal: Some(signal.to_owned()), ..End::new(EndKind::Signal, format!("was killed by {signal}")) }
}

pub fn hook_ended(hook: &HookOrder, code: i32, output: &str) -> HookReport {
    HookReport { id: hook.id, end: exited(code), output: output.to_owned(), env: BTreeMap::new() }
}
