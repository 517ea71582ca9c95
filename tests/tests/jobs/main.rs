//! Jobs as the command line shows them, the tour, the examples and the packages.

mod answers;
mod command_line;
mod deployments;
mod examples;
mod logs;
mod nodes;
mod packages;
mod purge;
mod running;
mod schedules;
mod tour;
mod up;

use berth_tests::{Ran, Server};

/// Writes the file and runs it, to the end of `berth run`.
#[track_caller]
fn run(server: &Server, source: &str) -> Ran {
    server.berth(&["run", &server.write("job.nomad", source)])
}

/// Waits until the job's output holds the text, and returns all of it.
#[track_caller]
fn await_output(server: &Server, job: &str, text: &str) -> String {
    let output = || Some(server.berth(&["logs", job]).stdout).filter(|output| output.contains(text));
    berth_tests::eventually(&format!("{job} prints {text:?}"), output)
}
