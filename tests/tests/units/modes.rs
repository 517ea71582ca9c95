//! Operations and their modes, as a user meets them.

use berth_tests::{Server, job_file};
use serde_json::json;

use crate::{await_new_pid, await_queue, gate, journal, main_pid, open, queued, shut, unit};

const SLEEP: &str = "ExecStart=/bin/sleep infinity";

/// The stop of `db` is held at the gate `stop`.
fn stopping_db() -> Server {
    let server = Server::start();
    let stop = gate(&server, "stop");
    server.berth(&["run", &unit(&server, "db", "", &format!("{SLEEP}\nExecStop={stop}"))]).ok();
    shut(&server, "stop");
    server.berth(&["stop", "db.service", "--no-block"]).ok();
    server
}

#[test]
fn a_refusal_names_the_operation_in_the_way_and_append_waits_for_it() {
    let server = stopping_db();
    let refusal = server.berth(&["start", "db", "--mode", "fail", "--json"]).exits(1).says("would cancel its stop");
    assert_eq!(refusal.says("asked for by").json()["code"], "destructive");
    let mut start = server.spawn(&["start", "db", "--mode", "append"]);
    await_queue(&server, "db", "stop/running start/parked");
    server.berth(&["status", "db"]).ok().says("parked");
    server.berth(&["why", "db"]).ok().says("then its start, asked for by admin, is parked");
    let shown = server.api.graphql(r#"{ job(name: "db") { operations { kind state } } }"#);
    assert_eq!(queued(&shown["job"]), "stop/running start/parked");
    open(&server, "stop");
    start.wait().ok();
    assert_eq!(
        (server.job("db")["state"].clone(), journal(&server).join(", ")),
        (json!("active"), "stop, stop done".into())
    );
}

#[test]
fn a_full_queue_refuses_and_cancel_empties_it() {
    let server = stopping_db();
    let append = |command| server.api.command(command, json!({"job": "db", "mode": "append"}));
    for command in ["EnqueueStart", "EnqueueStop"].into_iter().cycle().take(7) {
        append(command).result();
    }
    assert!(append("EnqueueStop").refused("queue_full").contains("7 parked operations"));
    server.berth(&["cancel", "db"]).ok().says("8 operations");
    open(&server, "stop");
    server.await_state("db", "inactive");
}

#[test]
fn a_command_that_waits_fails_when_its_operation_is_replaced() {
    let server = stopping_db();
    let mut start = server.spawn(&["start", "db", "--mode", "append"]);
    await_queue(&server, "db", "stop/running start/parked");
    server.berth(&["stop", "db", "--no-block"]).ok();
    start.wait().exits(1).says("superseded by the stop of db");
}

#[test]
fn a_start_fails_with_what_it_requires_and_why_leads_there() {
    let server = Server::start();
    unit(&server, "migrate", "OnFailure=alert.service", "Type=oneshot\nExecStart=/bin/sh -c 'exit 3'");
    unit(&server, "alert", "", &format!("Type=oneshot\nExecStart={}", gate(&server, "alert")));
    unit(&server, "web", "Requires=migrate.service\nAfter=migrate.service", SLEEP);
    server.berth(&["load", "units"]).ok();
    server.berth(&["start", "web"]).exits(1).says("it needs migrate");
    server.berth(&["why", "web"]).ok().says("status 3");
    server.await_state("alert", "inactive");
    assert_eq!(journal(&server), ["alert", "alert done"]);
}

#[test]
fn a_unit_follows_a_nomad_job_that_it_requires() {
    let server = Server::start();
    server.berth(&["load", &server.write("db.nomad", job_file("db", "exec sleep 600", ["", "", ""]))]).ok();
    server.berth(&["run", &unit(&server, "web", "Requires=db.service\nAfter=db.service", SLEEP)]).ok();
    let before = ["db", "web"].map(|job| main_pid(&server, job));
    server.berth(&["restart", "db"]).ok();
    await_new_pid(&server, "db", before[0]);
    await_new_pid(&server, "web", before[1]);
    server.berth(&["stop", "db"]).ok();
    assert_eq!(server.job("web")["state"], "inactive");
}

#[test]
fn isolating_a_target_stops_all_that_it_does_not_pull_in() {
    let server = Server::start();
    server.berth(&["run", &unit(&server, "web", "", SLEEP)]).ok();
    unit(&server, "shell", "", &format!("{SLEEP}\n[Install]\nWantedBy=repair.target"));
    server.write("units/repair.target", "[Unit]\nAllowIsolate=yes\n");
    server.berth(&["load", "units"]).ok();
    server.berth(&["start", "shell", "--mode", "isolate"]).exits(1).says("AllowIsolate");
    server.berth(&["start", "repair.target", "--mode", "isolate"]).ok();
    server.await_state("web", "inactive");
    server.await_state("shell", "active");
}

#[test]
fn a_start_that_cannot_happen_says_what_is_missing() {
    let server = Server::start();
    server.berth(&["load", &unit(&server, "guarded", "ConditionPathExists=/no/such/path", SLEEP)]).ok();
    server.berth(&["start", "guarded"]).ok().says("/no/such/path");
    server.berth(&["run", &unit(&server, "web", "Requires=web.socket", SLEEP)]).exits(1).says("runs no socket units");
    server.berth(&["start", "worker@3"]).exits(1).says("berth load DIR/worker@3.service");
}

#[test]
fn the_status_page_tells_that_a_failed_unit_has_come_back() {
    let server = Server::start();
    let once = format!("ExecStartPre=/bin/test -e {}\n{SLEEP}", server.path("mended"));
    server.berth(&["run", &unit(&server, "web", "", &once)]).exits(1);
    server.write("mended", "");
    server.berth(&["start", "web"]).ok();
    server.berth(&["status"]).ok().says("exited with status 1; it is active now");
}

#[test]
fn changed_units_are_restarted_by_run_but_not_by_load() {
    let server = Server::start();
    let write = |seconds: u32| {
        let start = format!("ExecStart=/bin/sleep {seconds}");
        unit(&server, "db", "", &start);
        unit(&server, "web", "Requires=db.service\nAfter=db.service", &start);
    };
    let both = || ["db", "web"].map(|job| main_pid(&server, job));
    write(600);
    server.berth(&["run", "units"]).ok();
    for (seconds, is_loaded_first) in [(601, false), (602, true)] {
        let before = both();
        write(seconds);
        if is_loaded_first {
            server.berth(&["load", "units"]).ok();
            assert_eq!(both(), before);
        }
        server.berth(&["run", "units"]).ok();
        let after = both();
        for pid in after {
            let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).expect("it runs");
            assert_eq!(command, format!("/bin/sleep\0{seconds}\0"));
        }
        server.berth(&["run", "units"]).ok();
        assert_eq!(both(), after);
    }
}

#[test]
fn run_restarts_an_instance_whose_template_has_changed() {
    let server = Server::start();
    server.write("fleet/all.target", "[Unit]\nWants=worker@a.service\n");
    let run = |seconds: u32| {
        server.write("fleet/worker@.service", format!("[Service]\nExecStart=/bin/sleep {seconds}\n"));
        server.berth(&["run", "fleet"]).ok();
        server.await_state("worker@a", "active");
        main_pid(&server, "worker@a")
    };
    let first = run(600);
    assert_eq!(run(600), first);
    assert_ne!(run(700), first);
}

#[test]
fn what_the_jobs_of_a_folder_all_require_runs_once() {
    let server = Server::start();
    let runs = server.path("runs");
    server.write("site/migrate.service", format!("[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo >> {runs}'\n"));
    for worker in 0..20 {
        let text = format!("[Unit]\nRequires=migrate.service\nAfter=migrate.service\n[Service]\n{SLEEP}\n");
        server.write(&format!("site/worker{worker}.service"), text);
    }
    server.berth(&["run", "site"]).ok();
    assert_eq!(server.read("runs"), "\n");

    server.write("site/zone.service", format!("[Unit]\nRequires=absent.service\n[Service]\n{SLEEP}\n"));
    server.berth(&["run", "site"]).exits(1).says("zone needs absent");
}

#[test]
fn the_statuses_that_force_a_restart_count_only_for_the_main_process() {
    let server = Server::start();
    let service = format!("ExecStartPre=/bin/sh -c 'exit 78'\nRestartForceExitStatus=78\n{SLEEP}");
    server.berth(&["run", &unit(&server, "web", "", &service)]).exits(1).says("status 78");
    assert_eq!(server.await_state("web", "failed")["allocations"].as_array().unwrap().len(), 1);
}
