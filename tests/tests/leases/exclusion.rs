//! Two commands never run under one slot, whatever is killed or frozen.

use berth_tests::{Process, Sandbox, Server, is_alive, until};
use serde_json::json;

use crate::support::{apply, await_pid, await_pool, each, holding, lease_run, pool, serve};

const ONE: &str = r#"pool "one" { limit = 1 }"#;

/// It ignores SIGTERM, and has a descendant in a session of its own, whose pid goes to `first.pid`.
pub const STUBBORN: &str = "trap '' TERM; setsid sh -c 'echo $$ > SANDBOX/first.pid; exec sleep 600' & wait";
/// It fails if that descendant lives.
pub const ALONE: &str = "! grep -qs '^State:[[:space:]]*[^Z[:space:]]' /proc/$(cat first.pid)/status";

/// A holder, and a waiter that checks that the holder is dead. The TTL is short, but outlasts a pause of 4 seconds.
fn contend(server: &Server) -> (Process, Process) {
    let first = lease_run(server, "one --ttl 8s", &STUBBORN.replace("SANDBOX", "."));
    await_pid(server, "first.pid");
    let mut second = lease_run(server, "one", ALONE);
    second.await_line("number 1 in line");
    (first, second)
}

#[test]
fn the_command_dies_with_a_killed_wrapper_and_the_slot_is_free_after_the_ttl() {
    let server = serve(ONE);
    let (mut first, mut second) = contend(&server);
    first.kill();
    second.wait().ok();
    server.berth(&["pool", "status"]).ok().says("expired");
}

#[test]
fn the_command_of_a_frozen_wrapper_is_dead_before_the_next_grant() {
    let server = serve(ONE);
    let (mut first, mut second) = contend(&server);
    first.freeze();
    second.wait().ok();
    first.thaw();
    first.wait().exits(75);
}

#[test]
fn the_command_is_stopped_while_the_server_is_frozen() {
    let mut server = serve(ONE);
    let (mut first, mut second) = contend(&server);
    let descendant = await_pid(&server, "first.pid");
    server.process.freeze();
    until("the command is dead", || !is_alive(descendant));
    server.process.thaw();
    first.wait().exits(75).says("could not be renewed");
    second.wait().ok();
}

#[test]
fn holders_and_waiters_ride_out_a_restart_and_fences_rise() {
    let mut server = serve(ONE);
    let mut first = holding(&server, "one --holder first");
    let mut second = lease_run(&server, "one --holder second", "echo $BERTH_FENCE");
    second.await_line("number 1 in line");
    let fence = pool(&server, "one")["leases"][0]["fence"].as_u64().unwrap();

    server.restart();

    assert_eq!(each(&pool(&server, "one"), "leases", "state"), ["held", "queued"]);
    server.write("go", "");
    first.wait().ok();
    let next: u64 = second.wait().ok().stdout.trim().parse().unwrap();
    assert!(fence < next && next < 1 << 53);
}

#[test]
fn a_revoked_lease_is_granted_again_only_once_its_command_is_dead() {
    let server = serve(ONE);
    let (mut first, mut second) = contend(&server);
    let lease = each(&pool(&server, "one"), "leases", "id")[0].to_owned();
    server.berth(&["lease", "revoke", &lease, "--reason", "maintenance"]).ok();
    first.wait().exits(75).says("maintenance");
    second.wait().ok();
}

#[test]
fn a_waiter_that_has_expired_is_never_granted() {
    let server = serve(ONE);
    let mut holder = holding(&server, "one");
    let lease = server.api.command("AcquireLease", json!({"pool": "one", "ttl": "200ms"})).result()["lease"].clone();
    await_pool(&server, "one", "the waiter has expired", |pool| pool["queued"] == 0);
    server.write("go", "");
    holder.wait().ok();
    server.api.command("RenewLease", json!({ "lease": lease })).refused("lease_ended");
    assert_eq!(pool(&server, "one")["waits"]["grants"], 1);
}

#[test]
fn holders_and_waiters_go_on_when_a_standby_takes_over() {
    let brokers = std::env::var("BERTH_TEST_KAFKA").expect("BERTH_TEST_KAFKA is set; see tests/services");
    let (sandbox, cell) = (Sandbox::new(), format!("leases-{:x}", fastrand::u64(..)));
    let token = sandbox.write("token", "a-token-that-both-servers-know");
    let flags = ["--kafka", &brokers, "--cell", &cell, "--token-file", &token, "--no-agent"];
    let [mut writer, standby] = ["writer", "standby"].map(|data| Server::start_in(&sandbox, data, &flags));
    apply(&writer, ONE);
    let both = format!("one --addr {},{}", writer.api.url, standby.api.url);
    let mut first = holding(&writer, &both);
    let mut second = lease_run(&writer, &both, "true");
    second.await_line("number 1 in line");

    writer.kill();

    standby.berth(&["lease", "run", "one", "--wait", "never", "--", "true"]).exits(75).says("is full");
    sandbox.write("go", "");
    first.wait().ok().never_says("could not be released");
    second.wait().ok();
}

#[test]
fn the_command_of_a_frozen_guard_is_dead_before_the_next_grant() {
    let server = serve(ONE);
    let (mut first, mut second) = contend(&server);
    server.shell(&format!("kill -STOP $(ps -o pid= --ppid {})", first.pid())).ok();
    let lease = pool(&server, "one")["leases"][0]["id"].as_str().unwrap().to_owned();
    server.berth(&["lease", "revoke", &lease]).ok();
    second.wait().ok();
    first.wait().exits(75);
}
