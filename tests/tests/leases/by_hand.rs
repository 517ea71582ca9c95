//! Leases without a wrapper: the other `berth lease` commands, and plain HTTP.

use berth_tests::{Server, until};
use serde_json::json;

use crate::support::{await_pool, each, holding, lease_run, pool, serve};

const BOARD: &str = "pool \"p\" {\nresource \"board\" {\nenv = { NOTE = \"it's $(here)\" }\n}\n}";

#[test]
fn keep_alive_holds_a_lease_across_steps_until_it_is_released() {
    let server = serve(BOARD);
    server.shell("berth lease acquire p --ttl 6s --keep-alive --env > lease.env").ok();

    lease_run(&server, "p --wait 7s", "true").wait().exits(75).says("timed out");

    let step = |script: &str| server.shell(&format!("set -a; . ./lease.env; {script}"));
    assert_eq!(step(r#"berth lease renew > /dev/null && echo "$NOTE""#).ok().stdout, "it's $(here)\n");
    step("berth lease release").ok();
    step("berth lease renew").exits(75).says("was released by admin at 2");
    lease_run(&server, "p --wait never", "true").wait().ok();
}

#[test]
fn keep_alive_lets_go_when_the_process_that_it_follows_ends() {
    let server = serve(BOARD);
    let acquired = server.shell("berth lease acquire p --ttl 10s --keep-alive --while-pid $$ --json; true").ok().json();
    let lease = acquired["lease"].as_str().unwrap();
    await_pool(&server, "p", "it is free", |pool| pool["leased"] == 0);
    server.berth(&["why", lease]).ok().says("was released");
}

#[test]
fn keep_alive_keeps_nothing_that_nobody_could_use() {
    let server = serve(BOARD);
    let ended = server.shell("echo $$").ok().stdout;
    server
        .berth(&["lease", "acquire", "p", "--keep-alive", "--while-pid", ended.trim()])
        .exits(2)
        .says("no such process");
    server.shell("berth lease acquire p --ttl 3s --keep-alive --env > /dev/full").exits(1);
    await_pool(&server, "p", "it is free", |pool| pool["leased"] == 0);
}

#[test]
fn http_alone_is_a_full_client_and_a_handover_shows_one_holder() {
    let server = Server::start();
    let api = &server.api;
    api.command("ApplyPool", json!({"source": BOARD, "filename": "p.hcl"})).result();
    let first = api.command("AcquireLease", json!({"pool": "p", "holder": "first"})).result();
    let second = api.command("AcquireLease", json!({"pool": "p", "holder": "second"})).result();
    assert_eq!((&first["state"], &second["state"]), (&json!("held"), &json!("queued")));
    api.command("AcquireLease", json!({"pool": "p", "wait": "never"})).refused("busy");
    assert_eq!(api.command("DeclareWait", json!({"holder": "second", "for": "first"})).result()["finished"], false);

    api.command("ReleaseLease", json!({"lease": first["lease"]})).result();

    let granted = api.command("RenewLease", json!({"lease": second["lease"], "block": "30s"})).result();
    assert!(granted["fence"].as_u64() > first["fence"].as_u64());
    assert_eq!(granted["env"]["BERTH_RESOURCE"], "board");
    assert_eq!(api.command("DeclareWait", json!({"holder": "second", "for": "first"})).result()["finished"], true);
    let after = pool(&server, "p");
    assert_eq!(
        (each(&after, "leases", "holder"), each(&after, "resources", "state")),
        (vec!["second"], vec!["assigned"])
    );
    api.command("ReleaseLease", json!({"lease": first["lease"]})).refused("lease_ended");
}

#[test]
fn a_pool_with_a_holder_is_not_removed() {
    let server = serve(BOARD);
    let mut holder = holding(&server, "p --holder nightly");
    server.berth(&["pool", "remove", "p"]).exits(1).says("nightly");
    server.write("go", "");
    holder.wait().ok();
    server.berth(&["pool", "remove", "p"]).ok();
    until("the pool is gone", || server.berth(&["pool", "status", "--json"]).ok().json()["pools"] == json!([]));
}
