//! Commands tell the whole truth: every line, every failure, and every time in one zone.

use berth_tests::{Server, allocations, job_file, service};

use crate::{await_output, run};

#[test]
fn following_the_last_lines_misses_none_of_a_later_allocation() {
    let server = Server::start();
    // One write gives both lines one time, which cannot tell a reader where it was.
    run(&server, &service("web", "(echo one; echo two) | sort; exec sleep 600")).ok();
    await_output(&server, "web", "two");
    let mut logs = server.spawn(&["logs", "-f", "-n", "1", "web"]);
    logs.await_line("two");

    logs.freeze();
    server.berth(&["restart", "web"]).ok();
    await_output(&server, "web", "two\none\ntwo");
    server.berth(&["stop", "web"]).ok();
    logs.thaw();
    assert_eq!(logs.wait().ok().stdout, "two\none\ntwo\n");
}

#[test]
fn every_start_that_fails_is_told() {
    let server = Server::start();
    for file in ["one.service", "two.service"] {
        server.berth(&["load", &server.write(file, "[Service]\nType=oneshot\nExecStart=/bin/false\n")]).ok();
    }
    server.berth(&["start", "one", "two"]).exits(1).says("start of one failed").says("start of two failed");
}

#[test]
fn a_name_that_ends_like_a_unit_is_found() {
    let server = Server::start();
    run(&server, &service("web.service", "exec sleep 600")).ok();
    server.berth(&["exec", "web.service", "--", "true"]).ok();
    server.berth(&["exec", "web", "--", "true"]).exits(1).says("did you mean web.service?");
    server.berth(&["purge", "web.service"]).ok();
    server.berth(&["history", "web.service"]).ok().says("has been purged");
}

#[test]
fn a_count_of_the_past_leaves_out_later_purges() {
    let server = Server::start();
    let live_once = || {
        server.berth(&["load", &server.write("web.service", "[Service]\nExecStart=/bin/true\n")]).ok();
        server.api.command("PurgeJob", serde_json::json!({"job": "web"})).position()
    };
    let (first, _) = (live_once(), live_once());
    let data = server.api.graphql(&format!("{{ incarnations(at: {first}) {{ totalCount }} }}"));
    assert_eq!(data["incarnations"]["totalCount"], 1);
}

#[test]
fn why_tells_times_in_the_zone_that_history_does() {
    let server = Server::start();
    server.berth(&["load", &server.write("web.service", "[Service]\nExecStart=/bin/true\n")]).ok();
    server.berth(&["purge", "web"]).ok();
    let why = server.shell("TZ=JST-9 berth why web").ok().stdout;
    let (_, time) = why.lines().next().unwrap().rsplit_once(" at ").unwrap();
    server.shell("TZ=JST-9 berth history web").ok().says(time);
}

#[test]
fn an_empty_ca_file_variable_counts_as_unset() {
    Server::start().shell("BERTH_CACERT= berth status").ok();
}

#[test]
fn scaling_a_completed_batch_says_that_nothing_has_started() {
    let server = Server::start();
    run(&server, &job_file("work", "true", [r#"type = "batch""#, "", ""])).ok();
    server.berth(&["wait", "work"]).ok();
    server.berth(&["scale", "work", "3"]).ok().says("`berth start work` runs this version");
}

#[test]
fn a_follower_tells_that_its_server_is_away() {
    let mut server = Server::start();
    run(&server, &service("web", "echo up; exec sleep 600")).ok();
    let mut logs = server.spawn(&["logs", "-f", "web"]);
    logs.await_line("up");
    server.kill();
    logs.await_line("trying again");
}

#[test]
fn a_change_of_a_batch_does_not_wait_for_what_has_completed() {
    let server = Server::start();
    let script = "[ $NOMAD_ALLOC_INDEX = 0 ] || exec sleep 600";
    run(&server, &job_file("work", script, [r#"type = "batch""#, "count = 2", ""])).ok();
    server.await_job("work", "one has completed", |job| allocations(job, "complete").len() == 1);
    server.berth(&["scale", "work", "3"]).ok().says("2 allocations running");
}

#[test]
fn a_client_that_slept_through_many_operations_still_learns_of_the_failure() {
    let server = Server::start();
    let go = server.path("go");
    let script = format!("until [ -e {go} ]; do sleep 0.05; done; exit 3");
    let unit = format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart=/bin/sh -c '{script}'\n");
    server.berth(&["load", &server.write("once.service", unit)]).ok();
    let mut start = server.spawn(&["start", "once"]);
    server.await_job("once", "it starts", |job| job["state"] == "activating");

    start.freeze();
    server.write("go", "");
    server.await_job("once", "it has failed", |job| job["state"] == "failed");
    for _ in 0..16 {
        server.berth(&["try-restart", "once"]).ok();
    }
    start.thaw();
    start.wait().exits(1).says("status 3");
}

#[test]
fn a_time_as_it_is_printed_finds_its_record() {
    let server = Server::start();
    server.berth(&["load", &server.write("web.service", "[Service]\nExecStart=/bin/true\n")]).ok();
    let listed = server.berth(&["audit", "list", "--command", "RunJob"]).ok().stdout;
    let time = listed.split_whitespace().skip(1).take(2).collect::<Vec<_>>().join(" ");
    server.berth(&["audit", "list", "--since", &time, "--until", &time]).ok().says("job web was registered");
    server.berth(&["status", "web", "--at", &time]).ok();
}
