//! Jobs to run, and what simulated nodes say. No process is started.

use std::sync::Arc;

use berth_domain::{
    AgentId, Command, Name, Timestamp,
    job::{JobRequest, NamedJob},
    node::NodeRequest,
    protocol::{
        AllocationReport, Assignment, Caller, End, Join, NodeInfo, Phase, Reports, TaskEvent, TaskState, TaskStatus,
    },
    spec::{Driver, JobSpec},
};

/// When a simulated clock begins.
pub const EPOCH: Timestamp = Timestamp(1_800_000_000_000);

/// A small Nomad file. A node has room for 400 of its tasks.
pub fn source(name: &str, kind: &str, count: u32) -> String {
    source_of_groups(name, kind, 1, count)
}

pub fn source_of_groups(name: &str, kind: &str, groups: u32, count: u32) -> String {
    let groups: String = (0..groups).map(|index| group(index, count)).collect();
    format!("job \"{name}\" {{\n  type = \"{kind}\"\n{groups}}}\n")
}

fn group(index: u32, count: u32) -> String {
    format!(
        r#"  group "main-{index}" {{
    count = {count}
    task "task" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sleep"
        args    = ["3600"]
      }}
      resources {{
        cpu    = 100
        memory = 64
      }}
    }}
  }}
"#
    )
}

pub fn spec(kind: &str, count: u32) -> JobSpec {
    berth_formats::parse_job(&source("job", kind, count), "job.nomad").unwrap().jobs.remove(0)
}

pub fn run(name: &str, spec: &JobSpec) -> Command {
    let spec = Arc::new(JobSpec { name: name.into(), ..spec.clone() });
    Command::Job(JobRequest::Run { spec, start: true, check_version: None })
}

pub fn purge(name: &str) -> Command {
    Command::Job(JobRequest::Purge(NamedJob::from(name)))
}

pub fn caller(node: Name) -> Caller {
    Caller { node, agent: AgentId(1) }
}

/// Nodes differ a little in size, and stand in ten racks.
pub fn node(index: u32) -> Join {
    let node = NodeInfo {
        address: "127.0.0.1".to_owned(),
        cpu: 40_000 + index % 7 * 100,
        memory: 64_000 + index % 11 * 1000,
        disk: 1_000_000,
        cores: 16,
        drivers: vec![Driver::RawExec],
        meta: [("rack".to_owned(), (index % 10).to_string())].into(),
        ..NodeInfo::default()
    };
    Join { caller: caller(format!("node-{index}").into()), cell: None, node }
}

pub fn join(index: u32) -> Command {
    Command::Node(NodeRequest::Join(Box::new(node(index))))
}

/// Says that what is new runs, and that what is to stop has ended.
pub fn reports(node: &Name, assignments: &[Assignment]) -> Vec<Command> {
    let owed = assignments.iter().filter(|assignment| assignment.stop || assignment.reported == 0);
    let reports: Vec<_> = owed.map(report).collect();
    let command = |some: &[AllocationReport]| {
        let reports = Reports { allocations: some.to_vec(), hooks: Vec::new() };
        Command::Node(NodeRequest::Report { caller: caller(node.clone()), reports })
    };
    reports.chunks(Reports::MOST).map(command).collect()
}

fn report(assignment: &Assignment) -> AllocationReport {
    let (task, runs) = (&assignment.spec.groups[0].tasks[0].name, !assignment.stop);
    let (phase, status, event) = if runs {
        (Phase::Running, TaskStatus::Running, "Started")
    } else {
        (Phase::Ended, TaskStatus::Dead, "Stopped")
    };
    AllocationReport {
        allocation: assignment.id,
        sequence: assignment.reported + 1,
        phase,
        end: assignment.stop.then(End::default),
        up: runs,
        ready: runs,
        tasks: vec![TaskState { name: task.clone(), status, pid: runs.then_some(4242), ..TaskState::default() }],
        events: vec![TaskEvent { task: task.clone(), time: EPOCH, kind: event.into(), ..TaskEvent::default() }],
        ..AllocationReport::default()
    }
}
