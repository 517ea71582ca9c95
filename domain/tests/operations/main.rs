//! The operation queue: alone, and in a cell with jobs and nodes.

mod aggregate;
mod append;
mod cost;
mod properties;
mod purge;
mod recorded;
mod recovery;
#[path = "../support/mod.rs"]
mod support;
mod why;

use berth_domain::spec::{
    DependencyKind::{self, After, Before, BindsTo},
    JobMode, JobSpec, RestartWhen,
};
use support::{Rig, unit};

const TRIO: [&str; 3] = ["first", "second", "third"];

/// The job's queue, like `stop/running start/parked`.
fn queued(rig: &Rig, job: &str) -> String {
    let operations = rig.queue(job).operations().map(|operation| format!("{}/{}", operation.kind, operation.state));
    operations.collect::<Vec<_>>().join(" ")
}

/// The result of the job's last operation.
fn last_result(rig: &Rig, job: &str) -> &'static str {
    rig.queue(job).finished().last().expect("an operation has finished").result.as_str()
}

/// A unit with `Restart=always`.
fn restarting(name: &str, dependencies: &[(DependencyKind, &str)]) -> JobSpec {
    let mut spec = unit(name, dependencies);
    spec.supervision.restart = RestartWhen::Always;
    spec
}

/// Three active units, each bound to the others, which start in the order of [`TRIO`].
fn bound_trio(restart_mode: JobMode) -> Rig {
    let mut rig = Rig::new();
    for mut spec in [
        restarting("first", &[(BindsTo, "second"), (BindsTo, "third"), (Before, "second"), (Before, "third")]),
        restarting("second", &[(BindsTo, "first"), (BindsTo, "third"), (After, "first"), (Before, "third")]),
        restarting("third", &[(BindsTo, "first"), (BindsTo, "second"), (After, "first"), (After, "second")]),
    ] {
        spec.supervision.restart_mode = restart_mode;
        rig.load(spec);
    }
    rig.start("third");
    rig
}
