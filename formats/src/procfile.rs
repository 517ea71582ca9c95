//! A Procfile: one `NAME: COMMAND` a line, each of which becomes a job.

use std::{collections::BTreeSet, path::Path};

use berth_domain::{
    Span,
    spec::{
        Daemon, DaemonKind, Dependency, DependencyKind, ExecCommand, ExitSet, JobSpec, ProcessSettings, RestartWhen,
        StartLimit, Supervision, TaskSpec,
    },
};

use crate::{
    source::{At, Fault},
    unit,
};

pub(crate) const NAME: &str = "Procfile";
/// The process that runs once, before the others.
const RELEASE: &str = "release";
const FIRST_PORT: usize = 5000;
const PORTS_APART: usize = 100;
const MOST_PROCESSES: usize = 100;
/// What a JVM or a shell gives when it is stopped. A Procfile has no way to say that this is no failure.
const EXITED_ON_SIGTERM: i32 = 143;

pub(crate) fn is_procfile(file_name: &str) -> bool {
    file_name.split('.').next() == Some(NAME)
}

pub(crate) fn read(text: &str, folder: Option<&Path>) -> Result<Vec<JobSpec>, Fault> {
    let (mut processes, mut names) = (Vec::new(), BTreeSet::new());
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let at = At::of(line, text);
        let (name, command) = line.split_once(':').map_or(("", ""), |(name, command)| (name.trim(), command.trim()));
        if name.is_empty()
            || command.is_empty()
            || !name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
        {
            return Err(at.fault("expected NAME: COMMAND, with a name of letters, digits, - and _"));
        } else if !names.insert(name) {
            return Err(at.fault(format!("the process {name} is declared twice")));
        } else if names.len() > MOST_PROCESSES {
            return Err(at.fault(format!("there are more processes than the limit of {MOST_PROCESSES}")));
        }
        processes.push((at, name, command));
    }
    if processes.is_empty() {
        return Err(At::default().fault("the file declares no process; write lines like web: COMMAND"));
    }
    let folder = folder.and_then(|folder| folder.canonicalize().ok()).map(|path| path.to_string_lossy().into_owned());
    let mut offset = 0;
    let jobs = processes.into_iter().map(|(at, name, command)| {
        let job = job(name, command, offset, folder.clone(), names.contains(RELEASE));
        offset += if name == RELEASE { 0 } else { PORTS_APART };
        job.check().map(|()| job).map_err(|fault| at.fault(fault.message))
    });
    jobs.collect()
}

fn job(name: &str, command: &str, port_offset: usize, folder: Option<String>, has_release: bool) -> JobSpec {
    // The shell works the port out, so that a PORT in the environment or in `.env` moves all of them.
    let script = format!("export PORT=$((${{PORT:-{FIRST_PORT}}} + {port_offset})); {command}");
    let argv = vec!["/bin/sh".to_owned(), "-c".to_owned(), script];
    let start = vec![ExecCommand { program: argv[0].clone(), argv, literal: true, ..ExecCommand::default() }];
    let (daemon, supervision) = if name == RELEASE {
        let once = Daemon {
            kind: DaemonKind::Oneshot,
            remain_after_exit: true,
            start_timeout: Span::ZERO,
            ..Daemon::default()
        };
        (Daemon { start, ..once }, Supervision::default())
    } else {
        let kinds = if has_release { &[DependencyKind::Requires, DependencyKind::After][..] } else { &[] };
        let supervision = Supervision {
            dependencies: kinds.iter().map(|kind| Dependency { kind: *kind, job: RELEASE.into() }).collect(),
            restart: RestartWhen::OnFailure,
            restart_delay: Span::seconds(1),
            start_limit: Some(StartLimit::default()),
            ..Supervision::default()
        };
        let success = ExitSet { codes: vec![EXITED_ON_SIGTERM], ..ExitSet::default() };
        (Daemon { start, success, ..Daemon::default() }, supervision)
    };
    let process = ProcessSettings { working_directory: folder, ..ProcessSettings::default() };
    let task = TaskSpec { process: Some(Box::new(process)), ..TaskSpec::default() };
    unit::singleton(JobSpec { name: name.into(), supervision, ..JobSpec::default() }, task, daemon, Vec::new())
}
