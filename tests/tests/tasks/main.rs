//! What happens on a node: real processes and containers under the built-in agent.

mod adoption;
mod cgroups;
mod checks;
mod containers;
mod daemons;
mod files;
mod processes;
mod sandbox;

use berth_tests::{Server, eventually, job_file, pids};
use serde_json::{Value, json};

const BATCH: &str = r#"type = "batch""#;
/// For a group: its first failure is its last.
const ONE_TRY: &str = "restart { attempts = 0 }\nreschedule {\nattempts = 0\nunlimited = false\n}";
const QUICK_RESTARTS: &str = "restart {\nattempts = 50\ndelay = \"10ms\"\n}";

/// A batch job that is tried once, with more lines for its group and its task.
fn once(name: &str, script: &str, group: &str, task: &str) -> String {
    job_file(name, script, [BATCH, &format!("{ONE_TRY}\n{group}"), task])
}

/// Runs a job until its first allocation has ended, and returns that.
#[track_caller]
fn run_to_end(server: &Server, source: &str) -> Value {
    let job = server.run_job(source);
    await_end(server, job["job"].as_str().expect("a name"))
}

#[track_caller]
fn await_end(server: &Server, name: &str) -> Value {
    let ended = |job: &Value| {
        let mut allocations = job["allocations"].as_array()?.iter();
        allocations.find(|allocation| !matches!(allocation["status"].as_str(), Some("pending" | "running"))).cloned()
    };
    ended(&server.await_job(name, "an allocation has ended", |job| ended(job).is_some())).expect("it has")
}

/// The pid of the job's one task, once it is not `earlier`.
#[track_caller]
fn await_pid(server: &Server, name: &str, earlier: Option<u32>) -> u32 {
    pids(&server.await_job(name, "a new process runs", |job| pids(job).len() == 1 && Some(pids(job)[0]) != earlier))[0]
}

/// The content of a file of the sandbox, once it has that many lines.
#[track_caller]
fn await_lines(server: &Server, file: &str, count: usize) -> String {
    eventually(&format!("{count} lines in {file}"), || {
        Some(server.read(file)).filter(|text| text.matches('\n').count() >= count)
    })
}

#[track_caller]
fn await_number(server: &Server, file: &str) -> u32 {
    await_lines(server, file, 1).trim().parse().expect("a number")
}

#[track_caller]
fn output(server: &Server, name: &str) -> String {
    server.berth(&["logs", name, "--both"]).ok().stdout
}

#[track_caller]
fn assert_tells(document: &Value, text: &str) {
    assert!(document.to_string().contains(text), "expected {text:?} in {document:#}");
}

/// Shell text that waits until a file of the sandbox exists.
fn gate(server: &Server, file: &str) -> String {
    format!("until [ -e {} ]; do sleep 0.02; done", server.path(file))
}

fn parent_of(pid: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("it runs");
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).expect("it has a parent")
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// What the script prints on a terminal of 3 rows and 7 columns, beside the job's task.
fn on_a_terminal(server: &Server, name: &str, script: &str) -> String {
    let job = server.await_state(name, "active");
    let path = format!("/v1/exec/{}/task", job["allocations"][0]["id"].as_str().unwrap());
    let request = json!({"command": ["sh", "-c", script], "terminal": {"rows": 3, "columns": 7}});
    let answer = server.api.request(reqwest::Method::POST, &path).body(format!("{request}\n")).send().unwrap();
    let frames: Vec<Value> = answer.text().unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(frames.last(), Some(&json!({"exit": 0})));
    let printed: String = frames.iter().filter_map(|frame| frame["stdout"].as_str()).collect();
    String::from_utf8(hex::decode(printed).unwrap()).unwrap()
}
