//! Agents over HTTP.

use berth_tests::{Server, allocations, service};
use serde_json::json;

use crate::{quiet_server, with_new_token};

#[test]
fn an_agents_token_speaks_only_for_its_node() {
    let server = quiet_server();
    server.write("token", with_new_token(&server.api, json!({"role": "agent", "node": "worker"})).token);
    let flags = ["agent", "--server", &server.api.url, "--token-file", "token", "--data"];
    server.berth(&[&flags[..], &["other", "--name", "other"]].concat()).exits(1).says("only for node worker");
    server.spawn(&[&flags[..], &["worker", "--name", "worker"]].concat()).await_line("node worker has joined");
}

#[test]
fn an_agent_refuses_another_cell() {
    let (first, second) = (quiet_server(), quiet_server());
    let data = first.path("agent");
    let join = |server: &Server| server.spawn(&["agent", "--server", &server.api.url, "--data", &data]);
    let mut agent = join(&first);
    agent.await_line("has joined");
    agent.kill();
    join(&second).wait().exits(1).says("belongs to cell");
}

#[test]
fn output_and_exec_reach_a_task_on_another_node_across_a_restart_of_the_server() {
    let mut server = quiet_server();
    let _agent = server.agent("worker", &[]);
    server.run_job(&service(
        "web",
        "echo first; while [ ! -e $NOMAD_TASK_DIR/go ]; do sleep 0.05; done; echo second; exec sleep 600",
    ));
    let job = server.await_state("web", "active");
    server.restart();

    let mut follower = server.spawn(&["logs", "web", "-f"]);
    follower.await_line("first");
    server.shell("echo piped | berth exec web -- sh -c 'cat; touch $NOMAD_TASK_DIR/go; exit 7'").exits(7).says("piped");
    follower.await_line("second");
    let allocation = allocations(&job, "running")[0]["id"].as_str().unwrap();
    assert_eq!(server.api.get(&format!("/v1/output/{allocation}/task")).text, "first\nsecond\n");
    server.api.get(&format!("/v1/output/{allocation}/nobody")).refused("not_found");
}
