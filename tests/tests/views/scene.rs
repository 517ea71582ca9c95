//! Cells with something to look at.

use berth_tests::*;
use serde_json::{Value, json};

pub const QUICK_UPDATE: &str = "update {\nmin_healthy_time = \"10ms\"\nmax_parallel = 3\n}";
const NO_SECOND_TRY: &str =
    "restart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}";

/// A cell with some of every kind of row: jobs that run, fail, wait and were purged, full pools, and a deadlock.
pub fn harbour() -> Server {
    let server = Server::with(&["--name", "quay-1", "--cpu", "8000", "--memory", "16384"]);
    add_jobs(&server);
    add_units(&server);
    add_pools(&server);
    server.api.command("CreateToken", json!({"name": "dashboard", "role": "read"})).result();
    server.berth(&["var", "put", "database", "password=hunter2"]).ok();
    server
}

fn add_jobs(server: &Server) {
    let serving = "echo 'listening'; echo '<b>GET</b> /health 200'; echo 'slow query' >&2; exec sleep 600";
    let offered = format!(
        "count = 3\n{QUICK_UPDATE}\nnetwork {{\nport \"http\" {{}}\n}}\nservice {{\nname = \"web\"\nport = \"http\"\ntags = [\"public\"]\n}}"
    );
    server.run_job(&service("web", "exec sleep 600"));
    server.await_state("web", "active");
    server.api.command("PurgeJob", json!({"job": "web"})).result();
    server.run_job(&job_file("web", serving, ["", &offered, ""]));
    server.run_job(&job_file(
        "nightly-report",
        "echo 'no such table' >&2; exit 3",
        [r#"type = "batch""#, NO_SECOND_TRY, ""],
    ));
    server.run_job(&job_file("trainer", "exec sleep 600", ["", "", "resources {\nmemory = 65536\n}"]));
    server.await_job("web", "its deployment", |job| job["deployment"]["status"] == "successful");
    server.await_state("nightly-report", "failed");
}

fn add_units(server: &Server) {
    let units = [
        ("database", ""),
        ("cache", ""),
        ("api", "Requires=database.service\nAfter=database.service\nWants=cache.service"),
    ];
    for (name, dependencies) in units {
        let source = format!("[Unit]\nDescription=The {name}\n{dependencies}\n[Service]\nExecStart=/bin/sleep 600\n");
        server
            .api
            .command("RunJob", json!({"source": source, "filename": format!("{name}.service"), "start": true}))
            .result();
        server.await_state(name, "active");
    }
}

fn add_pools(server: &Server) {
    let pools = r#"
        pool "boards" {
          resource "rpi-1" {}
          resource "rpi-2" {}
          resource "rpi-3" {}
        }
        pool "builders" { limit = 2 }
        pool "deploys" {
          limit       = 1
          on_deadlock = "report"
        }
        pool "migrations" {
          limit       = 1
          on_deadlock = "report"
        }"#;
    server.api.command("ApplyPool", json!({"source": pools, "filename": "pools.hcl"})).result();
    acquire(server, "boards", "firmware-tests");
    let builds: Vec<_> = (1..=12).map(|build| acquire(server, "builders", &format!("build-{build}"))).collect();
    for build in &builds[..7] {
        server.api.command("ReleaseLease", json!({"lease": build["lease"]})).result();
    }
    for (pool, release) in [("deploys", 42), ("migrations", 41), ("deploys", 41), ("migrations", 42)] {
        acquire(server, pool, &format!("release-{release}"));
    }
}

pub fn acquire(server: &Server, pool: &str, holder: &str) -> Value {
    server.api.command("AcquireLease", json!({"pool": pool, "holder": holder, "ttl": "1h"})).result()
}

/// Registers a job that runs nothing, and gives the position.
pub fn register(api: &Api, name: &str) -> u64 {
    let source = job_file(name, "true", ["", "count = 0", ""]);
    api.command("RunJob", json!({"source": source, "filename": "job.nomad", "start": true})).position()
}

/// Sends a query that may fail.
pub fn ask(api: &Api, query: &str) -> Answer {
    let request = api.request(reqwest::Method::POST, "/graphql").header("Berth-Min-Position", "head");
    Answer::to(request.json(&json!({"query": query}))).expect("an answer")
}

/// One field of each node of a connection.
pub fn column(connection: &Value, field: &str) -> Vec<Value> {
    connection["nodes"].as_array().expect("a connection").iter().map(|node| node[field].clone()).collect()
}
