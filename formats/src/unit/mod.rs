//! systemd's `.service` and `.target` files.

mod quantities;

use std::path::Path;

use berth_domain::{
    Name,
    spec::{Daemon, DaemonKind, GroupSpec, JobKind, JobSpec, LeaseAsk, TaskSpec},
};
pub(crate) use quantities::byte_size;

use crate::{Diagnostic, Document, source::Source};

pub(crate) fn is_unit(file_name: &str) -> bool {
    file_name.ends_with(".service")
}

pub(crate) fn read(name: &str, _: &[Source]) -> Result<Document, Diagnostic> {
    Err(Diagnostic::of_file(name, "unit files cannot be read yet"))
}

pub(crate) fn load(path: &Path) -> Result<Document, Diagnostic> {
    read(&path.to_string_lossy(), &[])
}

pub(crate) fn add_needed_instances(_: &Path, _: &mut [Document]) -> Result<(), Diagnostic> {
    Ok(())
}

pub(crate) fn job_name(unit: &str) -> Name {
    unit.strip_suffix(".service").unwrap_or(unit).into()
}

/// Makes the job one allocation of one daemon, which reserves nothing.
pub(crate) fn singleton(mut job: JobSpec, task: TaskSpec, daemon: Daemon, leases: Vec<LeaseAsk>) -> JobSpec {
    let ends = daemon.kind == DaemonKind::Oneshot && !daemon.remain_after_exit;
    job.kind = if ends { JobKind::Batch } else { JobKind::Service };
    job.supervision.singleton = true;
    let name = Name::from(&job.name[..job.name.floor_char_boundary(200)]);
    let task = TaskSpec {
        name: if matches!(name.as_str(), "alloc" | "." | "..") { "main".into() } else { name.clone() },
        command: daemon.start.first().map(|command| command.argv.clone()).unwrap_or_default(),
        cpu: 0,
        memory: 0,
        daemon: Some(Box::new(daemon)),
        ..task
    };
    job.groups = vec![GroupSpec { name, leases, tasks: vec![task], ..GroupSpec::default() }];
    job
}
