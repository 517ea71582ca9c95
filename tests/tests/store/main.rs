//! The log and the views, with real servers, Kafka and Postgres: crashes, faults, audit and backup.

mod audit;
mod cells;
mod crash;
mod faults;
mod load;
mod transfer;

use std::env;

use berth_projections::{
    rows::kind,
    store::{Selection, ViewStore},
};
use berth_tests::{Process, Sandbox, Server, service};
use serde_json::{Value, json};

/// The flags of a new cell on Kafka and Postgres.
struct Shared {
    kafka: String,
    postgres: String,
    cell: String,
}

impl Shared {
    fn new() -> Self {
        let variable =
            |name| env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run eval \"$(tests/services up)\""));
        Self::on(variable("BERTH_TEST_KAFKA"), variable("BERTH_TEST_POSTGRES"))
    }

    fn on(kafka: String, postgres: String) -> Self {
        Self { kafka, postgres, cell: format!("test-{:x}", fastrand::u64(..)) }
    }

    fn log(&self) -> [&str; 4] {
        ["--kafka", &self.kafka, "--cell", &self.cell]
    }

    fn log_and_views(&self) -> Vec<&str> {
        with(&self.log(), &["--postgres", &self.postgres])
    }

    fn views(&self) -> berth_infra::PostgresViews {
        berth_infra::PostgresViews::new(&berth_infra::PostgresSettings::new(&self.postgres, None, &self.cell).unwrap())
            .unwrap()
    }
}

fn with<'a>(first: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    [first, more].concat()
}

/// The body of a command that registers a job without starting it.
fn loading(name: &str, script: &str) -> Value {
    json!({"source": service(name, script), "filename": "job.nomad", "start": false})
}

/// Registers the jobs `job-0` and on, and returns the last position.
fn load_jobs(server: &Server, count: usize) -> u64 {
    let load = |number| server.api.command("RunJob", loading(&format!("job-{number}"), "true")).position();
    (0..count).map(load).max().unwrap_or(0)
}

fn all_jobs(server: &Server) -> Value {
    server.berth(&["status", "--json"]).ok().json()["jobs"].clone()
}

/// The position of the views, and every row that they hold.
fn all_rows(views: &dyn ViewStore) -> (u64, Vec<(String, String)>) {
    let kinds = kind::OF_STATE.into_iter().chain(kind::OF_HISTORY);
    let page = views.read(&kinds.map(|kind| Selection { kind, ..Selection::default() }).collect::<Vec<_>>()).unwrap();
    (page.position, page.results.into_iter().flat_map(|selected| selected.rows).collect())
}

/// Waits until `audit list --follow --json` has printed record `last`, after every other in order.
#[track_caller]
fn has_followed(follower: &mut Process, last: u64) {
    follower.await_line(&format!(r#"{{"position":{last},"#));
    let position = |line| serde_json::from_str::<Value>(line).unwrap()["position"].as_u64().unwrap();
    let lines = follower.stdout();
    assert!(lines.lines().take(last as usize).map(position).eq(1..=last), "{lines}");
}

/// Runs a server that must refuse to start.
#[track_caller]
fn refused(sandbox: &Sandbox, data: &str, flags: &[&str]) -> berth_tests::Ran {
    sandbox
        .berth(&with(&["serve", "--no-agent", "--listen", "127.0.0.1:0", "--data", data], flags))
        .exits(1)
        .never_says("listening on")
}
