//! Starting and stopping a server, and its health and metrics.

use std::{fs, os::unix::fs::PermissionsExt};

use berth_tests::{Sandbox, Server, is_alive, pids, service};

use crate::{loading, quiet_server};

#[test]
fn a_first_start_makes_private_secrets_and_tells_local_clients_where_it_is() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.await_line("listening on http://127.0.0.1:");
    for file in ["admin.token", "seal.key"] {
        let mode = fs::metadata(sandbox.path(&format!(".local/state/berth/{file}"))).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
    assert_eq!(sandbox.berth(&["node", "list", "--json"]).ok().json()["nodes"][0]["status"], "up");
    sandbox.berth(&["serve", "--listen", "127.0.0.1:0"]).exits(1).says("already using");
}

#[test]
fn a_token_file_replaces_the_admin_token() {
    let sandbox = Sandbox::new();
    let mut first = Server::start_in(&sandbox, "data", &["--no-agent"]);
    first.berth(&["var", "put", "db", "password=kept"]).ok();
    first.terminate();
    let file = sandbox.write("token", "a-token-that-was-brought-along\r\n");
    let second = Server::start_in(&sandbox, "data", &["--no-agent", "--token-file", &file]);
    second.berth(&["var", "get", "db"]).ok().says("kept");
    second.api.with_token(&first.api.token).get("/v1/status").refused("unauthorized");

    sandbox.write("empty", "\n");
    sandbox.berth(&["serve", "--data", "other", "--token-file", "empty"]).exits(2).says("empty");
}

#[test]
fn it_listens_beyond_loopback_only_if_told_how() {
    let sandbox = Sandbox::new();
    sandbox.berth(&["serve", "--data", "data", "--listen", "0.0.0.0:0"]).exits(2).says("--plain-http");
    sandbox.berth(&["serve", "--data", "data", "--listen", "7420"]).exits(2).says("127.0.0.1:7420");
    assert!(!sandbox.exists("data"));
}

#[test]
fn jobs_outlive_a_stop() {
    let mut server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));
    let running = pids(&server.await_state("web", "active"));
    server.terminate();
    assert!(is_alive(running[0]));
    server.restart();
    assert_eq!(pids(&server.await_state("web", "active")), running);
}

#[test]
fn metrics_count_commands_and_commits() {
    let server = quiet_server();
    let position = server.api.command("RunJob", loading("web")).position();
    let metrics = server.api.get("/metrics").text;
    let lines = [
        "berth_commands_total{command=\"RunJob\",outcome=\"done\"} 1",
        "berth_leader 1",
        &format!("berth_log_position {position}"),
        &format!("berth_commit_seconds_count {position}"),
    ];
    for line in lines {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
}
