//! Small specs, to adjust and then run.

use berth_domain::spec::{
    Daemon, DaemonKind, Dependency, DependencyKind, ExecCommand, GroupSpec, JobKind, JobSpec, Supervision, TaskSpec,
};

/// The group `main` with the task `task`, and no policies.
pub fn service(name: &str) -> JobSpec {
    let task = TaskSpec { name: "task".into(), command: vec!["/bin/true".to_owned()], ..TaskSpec::default() };
    let group = GroupSpec { name: "main".into(), tasks: vec![task], ..GroupSpec::default() };
    JobSpec { name: name.into(), groups: vec![group], ..JobSpec::default() }
}

pub fn batch(name: &str) -> JobSpec {
    JobSpec { kind: JobKind::Batch, ..service(name) }
}

/// As from a `.service` file of `Type=simple`, with no start limit.
pub fn unit(name: &str, dependencies: &[(DependencyKind, &str)]) -> JobSpec {
    let program = "/bin/true".to_owned();
    let command = vec![ExecCommand { argv: vec![program.clone()], program, ..ExecCommand::default() }];
    let daemon = Daemon { start: command.clone(), reload: command.clone(), stop: command, ..Daemon::default() };
    let mut spec = JobSpec { groups: service(name).groups, ..target(name, dependencies) };
    let task = &mut spec.groups[0].tasks[0];
    (task.cpu, task.memory, task.daemon) = (0, 0, Some(Box::new(daemon)));
    spec
}

pub fn oneshot(name: &str, remains: bool, dependencies: &[(DependencyKind, &str)]) -> JobSpec {
    let kind = if remains { JobKind::Service } else { JobKind::Batch };
    let mut spec = JobSpec { kind, ..unit(name, dependencies) };
    let daemon = spec.groups[0].tasks[0].daemon.as_mut().expect("a unit has a daemon");
    (daemon.kind, daemon.remain_after_exit) = (DaemonKind::Oneshot, remains);
    spec
}

/// It runs nothing.
pub fn target(name: &str, dependencies: &[(DependencyKind, &str)]) -> JobSpec {
    let dependencies = dependencies.iter().map(|&(kind, job)| Dependency { kind, job: job.into() }).collect();
    let supervision = Supervision { singleton: true, dependencies, allow_isolate: true, ..Supervision::default() };
    JobSpec { name: name.into(), supervision, ..JobSpec::default() }
}

/// A change that needs new allocations.
pub fn rebuilt(mut spec: JobSpec, build: &str) -> JobSpec {
    spec.groups[0].tasks[0].env.insert("BUILD".into(), build.into());
    spec
}
