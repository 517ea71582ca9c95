//! `kill -9`, a full disk, and rebuilding what is derived.

use std::{fs, io, path::Path};

use berth_infra::SqliteViews;
use berth_tests::{Api, Sandbox, Server, batch, is_alive, job_file, pids, service, until};
use serde_json::json;

use crate::{Shared, all_jobs, all_rows, load::Load, load_jobs, loading, with};

fn survives_kills(flags: &[&str]) {
    let mut server = Server::with(flags);
    server.run_job(&service("counter", "i=0; while :; do i=$((i + 1)); echo $i; sleep 0.1; done"));
    let before = pids(&server.await_state("counter", "active"));
    let load = Load::start(vec![server.api.clone()], 8);
    for _ in 0..3 {
        server.restart();
        load.await_progress("a kill");
    }
    load.finish(&server.api);

    assert_eq!(pids(&server.job("counter")), before);
    assert!(is_alive(before[0]));
    let output = server.berth(&["logs", "counter"]).ok().stdout;
    assert!(!output.is_empty() && output.lines().zip(1..).all(|(line, number)| line == number.to_string()), "{output}");
    server.berth(&["audit", "verify"]).ok();
}

#[test]
fn kills_under_load_lose_nothing_on_sqlite() {
    survives_kills(&[]);
}

#[test]
fn kills_under_load_lose_nothing_on_kafka() {
    survives_kills(&Shared::new().log_and_views());
}

#[test]
fn a_full_disk_loses_nothing_and_service_returns() {
    let sandbox = Sandbox::new();
    let token = "a-token-that-is-long-enough-to-be-taken";
    sandbox.write("token", token);
    // The small disk exists only in the server's own mount namespace.
    let script = "mkdir disk && mount -t tmpfs -o size=24m tmpfs disk &&
        exec berth serve --data disk/data --token-file token --listen 127.0.0.1:0 --cpu 1000 --memory 1000";
    let mut server =
        sandbox.launch(sandbox.program("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]));
    let api = Api::new(server.await_line("listening on http").trim_start_matches("listening on "), token);
    let sandbox = sandbox.with_env("BERTH_ADDR", &api.url).with_env("BERTH_TOKEN", token);
    let small = job_file("steady", "exec sleep 600", ["", "ephemeral_disk { size = 10 }", ""]);
    sandbox.berth(&["run", &sandbox.write("steady.nomad", small)]).ok();
    let steady = || pids(&sandbox.berth(&["status", "steady", "--json"]).ok().json());
    let (before, load) = (steady(), Load::start(vec![api.clone()], 4));

    let filler = format!("/proc/{}/root{}", server.pid(), sandbox.path("disk/filler"));
    let mut file = fs::File::create(&filler).unwrap();
    until("a command is refused", || {
        assert_eq!(io::copy(&mut io::repeat(1), &mut file).unwrap_err().kind(), io::ErrorKind::StorageFull);
        let pool = format!("pool \"p{}\" {{\n limit = 1\n create = \"{}\"\n}}", fastrand::u64(..), "x".repeat(50_000));
        let answer = api.command("ApplyPool", json!({"source": pool, "filename": "pool.hcl"}));
        assert!(matches!(answer.status, 200 | 503), "{}", answer.text);
        answer.status == 503
    });
    drop(file);
    fs::remove_file(filler).unwrap();

    load.await_progress("the disk has room again");
    until("the views are back", || api.get("/v1/status").status == 200);
    load.finish(&api);
    assert_eq!(steady(), before);
    sandbox.berth(&["audit", "verify"]).ok();
}

/// A hook that ran, and jobs that ran, were changed and were purged, with records of others far between them.
fn live_a_little(server: &Server) {
    let pool = format!("pool \"copies\" {{\n limit = 1\n create = \"echo made >> {}\"\n}}", server.path("hooks"));
    server.api.command("ApplyPool", json!({"source": pool, "filename": "pool.hcl"})).result();
    let lease = server.api.command("AcquireLease", json!({"pool": "copies", "ttl": "1h"})).result()["lease"].clone();
    until("the lease is held", || {
        server.api.command("RenewLease", json!({"lease": lease})).result()["state"] == "held"
    });
    for life in 0..2 {
        server.run_job(&batch("once", &format!("echo {life} >> {}", server.path("runs"))));
        until("the batch has run", || server.read("runs").lines().count() == life + 1);
        server.await_state("once", "inactive");
        load_jobs(server, 30 * (life + 1));
        server.api.command("RunJob", loading("job-0", "false")).result();
        if life == 0 {
            server.berth(&["purge", "once"]).ok();
        }
    }
}

#[test]
fn an_empty_folder_finds_every_job_in_kafka_alone() {
    let shared = Shared::new();
    let mut first = Server::with(&shared.log_and_views());
    live_a_little(&first);
    let jobs = all_jobs(&first);
    first.kill();

    let second = Server::with(&with(&shared.log(), &["--no-agent"]));
    assert_eq!(all_jobs(&second), jobs);
    assert_eq!(first.read("runs"), "0\n1\n");
}

#[test]
fn rebuilt_views_equal_the_live_ones_in_postgres_and_in_sqlite() {
    let shared = Shared::new();
    let mut server = Server::with(&shared.log_and_views());
    live_a_little(&server);
    all_jobs(&server);
    let live = all_rows(&shared.views());
    assert!(live.1.len() > 120);

    server.berth(&["replay"]).ok().says("rebuilt the views");
    assert_eq!(all_rows(&shared.views()), live);
    server.terminate();
    assert_eq!(server.berth(&with(&["replay", "--json"], &shared.log_and_views())).ok().json()["position"], live.0);
    assert_eq!(all_rows(&shared.views()), live);
    server.berth(&with(&["replay", "--data", "elsewhere"], &shared.log())).ok();
    assert_eq!(all_rows(&SqliteViews::open(Path::new(&server.path("elsewhere/views.db"))).unwrap()), live);
    assert_eq!(["runs", "hooks"].map(|file| server.read(file)), ["0\n1\n", "made\n"], "a replay starts nothing");
}

#[test]
fn commands_and_queries_go_on_during_a_replay() {
    let server = Server::with(&["--no-agent"]);
    let load = Load::start(vec![server.api.clone()], 4);
    for _ in 0..3 {
        let mut replay = server.spawn(&["replay"]);
        while replay.is_running() {
            assert_eq!(all_jobs(&server).as_array().unwrap().len(), 4);
        }
        replay.wait().ok();
    }
    load.finish(&server.api);
}

#[test]
fn views_and_snapshots_are_only_caches() {
    let mut server = Server::with(&["--no-agent"]);
    load_jobs(&server, 20);
    let jobs = all_jobs(&server);
    for garbage in [None, Some("not a database, but long enough to be taken for a damaged one".repeat(100))] {
        server.terminate();
        SqliteViews::delete(Path::new(&server.path("data/views.db"))).unwrap();
        if let Some(garbage) = garbage {
            server.write("data/views.db", &garbage);
            server.write("data/snapshots/000000000099-1.snapshot", &garbage);
        }
        server.restart();
        assert_eq!(all_jobs(&server), jobs);
    }
}

#[test]
fn a_dropped_schema_is_filled_again_without_a_restart_or_a_write() {
    let shared = Shared::new();
    let server = Server::with(&["--no-agent", "--postgres", &shared.postgres, "--cell", &shared.cell]);
    load_jobs(&server, 5);
    let jobs = all_jobs(&server);
    let mut database = postgres::Client::connect(&shared.postgres, postgres::NoTls).unwrap();
    database.batch_execute(&format!(r#"DROP SCHEMA "berth_{}" CASCADE"#, shared.cell)).unwrap();
    assert_eq!(all_jobs(&server), jobs);
}
