//! Unit files and job modes, with real processes.

mod bound;
mod debian;
mod graph;
mod modes;
mod recorded;

use berth_tests::{Server, pids};
use serde_json::Value;

/// Writes `units/NAME.service` with these lines in `[Unit]` and in `[Service]`, and gives its path.
fn unit(server: &Server, name: &str, relations: &str, service: &str) -> String {
    server.write(&format!("units/{name}.service"), format!("[Unit]\n{relations}\n[Service]\n{service}\n"))
}

/// A command that notes in `journal` that it has begun, waits while `NAME.shut` exists, and notes its end.
fn gate(server: &Server, name: &str) -> String {
    let script = r#"cd "${0%/*}"; echo "$1" >>journal
while [ -e "$1.shut" ]; do sleep 0.02; done
echo "$1 done" >>journal"#;
    if !server.exists("gate") {
        server.write("gate", script);
    }
    format!("/bin/sh {} {name}", server.path("gate"))
}

fn shut(server: &Server, gate: &str) {
    server.write(&format!("{gate}.shut"), "");
}

fn open(server: &Server, gate: &str) {
    std::fs::remove_file(server.path(&format!("{gate}.shut"))).expect("the gate is shut");
}

fn journal(server: &Server) -> Vec<String> {
    server.read("journal").lines().map(str::to_owned).collect()
}

/// The queue in a job's status, like `stop/running start/parked`.
fn queued(job: &Value) -> String {
    let word = |value: &Value| value.as_str().expect("a word").to_owned();
    let operations = job["operations"].as_array().into_iter().flatten();
    operations.map(|each| format!("{}/{}", word(&each["kind"]), word(&each["state"]))).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn await_queue(server: &Server, job: &str, queue: &str) {
    server.await_job(job, queue, |job| queued(job) == queue);
}

/// Waits until the job is active with another main process than `old`, and gives that.
#[track_caller]
fn await_new_pid(server: &Server, job: &str, old: u32) -> u32 {
    let is_new = |job: &Value| job["state"] == "active" && pids(job).first().is_some_and(|pid| *pid != old);
    pids(&server.await_job(job, "a new process", is_new))[0]
}

#[track_caller]
fn main_pid(server: &Server, job: &str) -> u32 {
    await_new_pid(server, job, 0)
}
