//! A cell on real Kafka and Postgres, which share the machine with it.

use std::{env, thread, time::Duration};

use berth_tests::{Api, Sandbox, Server};
use serde_json::json;

use crate::{
    client::{self, Work, block_on},
    fleet,
    measure::{at_least, at_most, seconds},
    server::await_views,
};

/// How long a standby waits for a sign of the writer, in seconds.
const STANDBY_TIMEOUT: f64 = 2.0;

pub fn rate() {
    let embedded = block_on(client::rate(&Server::with(&["--no-agent"]).api, Work::Register, 6));
    let server = start(&Sandbox::new(), "data", &new_cell());
    // The broker's code is slow until its JVM has compiled it.
    block_on(client::rate(&server.api, Work::Churn, 10));
    await_views(&server);
    let api = server.api.clone();
    let load = thread::spawn(move || block_on(client::rate(&api, Work::Register, 6)));
    let mut lag = 0.0;
    while !load.is_finished() {
        thread::sleep(Duration::from_millis(250));
        lag = seconds(|| await_views(&server)).0.max(lag);
    }
    let rate = load.join().unwrap();
    let detail = format!("{rate:.0} / {embedded:.0} a second");
    at_least("Registrations on Kafka and Postgres / embedded, 32 connections", rate / embedded, 0.333, detail);
    at_most("The most that the views were behind, s", lag, 1.0, String::new());
}

pub fn takeover() {
    let (sandbox, cell) = (Sandbox::new(), new_cell());
    let mut leader = start(&sandbox, "0", &cell);
    let times = (1..=3).map(|turn| {
        let standby = start(&sandbox, &turn.to_string(), &cell);
        while !register(&standby.api) {}
        leader.kill();
        let took = seconds(|| while !register(&standby.api) {}).0;
        leader = standby;
        took
    });
    let slowest = times.fold(0.0, f64::max);
    let detail = format!("{slowest:.2} / {STANDBY_TIMEOUT:.2} s");
    at_most("The slowest of 3 takeovers after kill -9 / the timeout", slowest / STANDBY_TIMEOUT, 2.0, detail);
}

fn register(api: &Api) -> bool {
    thread::sleep(Duration::from_millis(10));
    let source = fleet::source(&format!("job-{}", fastrand::u64(..)), "service", 0);
    api.command("RunJob", json!({"source": source, "filename": "job.nomad"})).status == 200
}

fn new_cell() -> String {
    format!("bench-{:x}", fastrand::u64(..))
}

fn start(sandbox: &Sandbox, data: &str, cell: &str) -> Server {
    let [kafka, postgres] = ["BERTH_TEST_KAFKA", "BERTH_TEST_POSTGRES"]
        .map(|name| env::var(name).expect("tests/services has been started"));
    Server::start_in(sandbox, data, &["--no-agent", "--kafka", &kafka, "--postgres", &postgres, "--cell", cell])
}
