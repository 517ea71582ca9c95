//! `run`, `load`, `status` and the operations, on plain jobs.

use berth_tests::{Server, allocations, batch, is_alive, job_file, pids, service};
use serde_json::json;

use crate::{await_output, run};

const ONE_TRY: &str = "restart {\n attempts = 0\n }\n reschedule {\n attempts = 0\n unlimited = false\n }";

#[test]
fn a_service_runs_stops_and_starts_again() {
    let server = Server::start();
    let source = service("web", "exec sleep 600");
    run(&server, &source).ok().says("registered version 0");
    let first = pids(&server.job("web"));
    server.berth(&["status", "w"]).ok().says("Summary").says("Allocations").says(&format!("pid {}", first[0]));

    run(&server, &source).ok().says("unchanged at version 0");
    assert_eq!(pids(&server.job("web")), first);

    server.berth(&["restart", "web"]).ok().says("web: active");
    let second = pids(&server.job("web"));
    assert!(!is_alive(first[0]) && is_alive(second[0]));

    server.berth(&["stop", "web"]).ok().says("web: inactive");
    assert!(!is_alive(second[0]));
    server.berth(&["try-restart", "web"]).ok().says("web: inactive");
    run(&server, &source).ok();
    assert_eq!(server.job("web")["state"], "active");
}

#[test]
fn a_batch_is_run_once_by_its_file_and_again_by_name() {
    let server = Server::start();
    let source = batch("once", &format!("echo ran >> {}", server.path("runs")));
    run(&server, &source).ok();
    server.await_state("once", "inactive");
    run(&server, &source).ok().says("complete already");
    assert_eq!(server.read("runs"), "ran\n");

    server.berth(&["start", "once"]).ok();
    assert_eq!(server.read("runs"), "ran\nran\n");
}

#[test]
fn a_failure_is_told_and_stays_in_view_until_it_is_dismissed() {
    let server = Server::start();
    server.write("job.nomad", job_file("broken", "echo oops >&2; exit 3", [r#"type = "batch""#, ONE_TRY, ""]));
    server.berth(&["load", "job.nomad"]).ok();
    server.berth(&["start", "broken"]).exits(1).says("status 3");
    server.berth(&["status"]).ok().says("Failing or stuck").says("status 3");
    server.berth(&["why", "broken"]).ok().says("status 3");
    assert_eq!(server.berth(&["logs", "broken", "--stderr"]).ok().stdout, "oops\n");

    server.berth(&["dismiss", "broken"]).ok();
    server.berth(&["status"]).ok().never_says("Failing or stuck");
}

#[test]
fn run_fails_with_the_cause_if_the_program_is_missing() {
    let server = Server::start();
    server.write("job.nomad", service("web", "true").replace("/bin/sh", "/no/such/program"));
    let error = server.berth(&["run", "job.nomad", "--json"]).exits(1).json();
    assert_eq!((&error["code"], &error["job"]), (&json!("failed"), &json!("web")));
    assert!(error["detail"].as_str().unwrap().contains("/no/such/program"), "{error}");
}

#[test]
fn run_says_what_is_short_and_goes_on_when_there_is_room() {
    let server = Server::with(&["--memory", "500", "--name", "small"]);
    run(&server, &service("first", "exec sleep 600")).ok();
    let mut second = server.spawn(&["run", &server.write("second.nomad", service("second", "exec sleep 600"))]);
    second.await_line("memory");
    server.berth(&["status", "second"]).ok().says("is not placed").says("memory").says("small");

    server.berth(&["stop", "first"]).ok();
    second.wait().ok().says("1 allocation running");
}

#[test]
fn one_bad_file_keeps_all_from_being_sent() {
    let server = Server::start();
    server.write("good.nomad", service("good", "exec sleep 600"));
    server.write("bad.nomad", "job \"bad\" {\n  colour = \"red\"\n}\n");
    server.berth(&["run", "good.nomad", "bad.nomad"]).exits(2).says("bad.nomad:2").says("colour");
    assert_eq!(server.berth(&["status", "--json"]).ok().json()["jobs"], json!([]));
}

#[test]
fn files_start_in_the_order_of_their_dependencies_whatever_their_own() {
    let server = Server::start();
    let unit = |name: &str, head: &str, pause: &str| {
        let command = format!("/bin/sh -c '{pause} echo {name} >> {}'", server.path("order"));
        server.write(
            &format!("{name}.service"),
            format!("[Unit]\n{head}\n[Service]\nType=oneshot\nExecStart={command}\n"),
        )
    };
    server.berth(&["run", &unit("app", "After=db.service", ""), &unit("db", "", "sleep 0.3;")]).ok();
    assert_eq!(server.read("order"), "db\napp\n");
}

#[test]
fn a_queued_start_can_be_cancelled() {
    let server = Server::with(&["--memory", "100"]);
    server.berth(&["load", &server.write("job.nomad", service("large", "exec sleep 600"))]).ok();
    server.write(
        "app.service",
        "[Unit]\nRequires=large\nAfter=large\n[Service]\nExecStart=/bin/sleep 600\n".replace("large", "large.service"),
    );
    server.berth(&["load", "app.service"]).ok();
    let mut start = server.spawn(&["start", "app.service"]);
    start.await_line("waiting");

    server.berth(&["cancel", "app"]).ok().says("cancelled 1 operation");
    start.wait().exits(1).says("was cancelled");
}

#[test]
fn a_value_that_looks_like_a_secret_gets_a_warning_that_does_not_repeat_it() {
    let server = Server::start();
    let source = job_file("web", "echo up; exec sleep 600", ["", "", r#"env { DB_PASSWORD = "hunter2" }"#]);
    run(&server, &source).ok().says("DB_PASSWORD").says("berth var").never_says("hunter2");
    await_output(&server, "web", "up");
}

#[test]
fn gc_drops_ended_allocations_and_leaves_those_that_run() {
    let server = Server::start();
    run(&server, &service("web", "exec sleep 600")).ok();
    server.berth(&["restart", "web"]).ok();
    let before = server.job("web");
    assert_eq!(allocations(&before, "complete").len(), 1);

    server.berth(&["gc"]).ok();
    let after = server.job("web");
    assert_eq!((allocations(&after, "complete").len(), pids(&after)), (0, pids(&before)));
}
