//! Short ways to say what these tests say often.

use berth_tests::{Process, Server, eventually};
use serde_json::Value;

/// A server with these pools. `SANDBOX` in the text stands for its folder.
pub fn serve(pools: &str) -> Server {
    let server = Server::start();
    apply(&server, pools);
    server
}

pub fn apply(server: &Server, pools: &str) {
    let file = server.write("pools.hcl", pools.replace("SANDBOX", &server.root().to_string_lossy()));
    server.berth(&["pool", "apply", &file]).ok();
}

pub fn pool(server: &Server, name: &str) -> Value {
    server.berth(&["pool", "status", name, "--json"]).ok().json()
}

pub fn await_pool(server: &Server, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || Some(pool(server, name)).filter(&holds))
}

/// One field of each of a pool's `leases` or `resources`.
pub fn each<'a>(pool: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    pool[list].as_array().expect("a list").iter().map(|item| item[field].as_str().expect("text")).collect()
}

/// Starts `berth lease run FLAGS -- sh -c SCRIPT`.
pub fn lease_run(server: &Server, flags: &str, script: &str) -> Process {
    let words = ["lease", "run"].into_iter().chain(flags.split_whitespace()).chain(["--", "sh", "-c", script]);
    server.spawn(&words.collect::<Vec<_>>())
}

/// A command that has its lease, and keeps it until the file `go` exists.
pub fn holding(server: &Server, flags: &str) -> Process {
    let mut holder = lease_run(server, flags, &format!("echo running; {}", until_file("go")));
    holder.await_line("running");
    holder
}

pub fn until_file(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.05; done")
}

/// The number that a script writes to this file.
pub fn await_pid(server: &Server, file: &str) -> u32 {
    eventually(file, || server.read(file).strip_suffix('\n')?.parse().ok())
}
