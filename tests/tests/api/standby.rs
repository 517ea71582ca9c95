//! Two servers on one Kafka.

use std::{
    env,
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use berth_tests::{Answer, Api, Sandbox, Server, pids, service, until};
use serde_json::json;

use crate::{loading, with_new_token};

/// With the default, a mere pause of the leader would move the lead.
const STEADY: [&str; 2] = ["--standby-timeout", "6s"];

#[test]
fn a_standby_forwards_commands_hosts_tasks_and_takes_over() {
    let (sandbox, flags) = (Sandbox::new(), kafka_flags());
    let start = |name: &str, more: &[&str]| {
        let flags = [&flags.each_ref().map(String::as_str)[..], &STEADY, more].concat();
        let mut server = Server::start_in(&sandbox, name, &flags);
        server.api = server.api.patient();
        server
    };
    let mut leader = start("first", &["--no-agent"]);
    let standby = start("second", &["--name", "second"]);
    assert!(standby.api.get("/metrics").text.contains("\nberth_leader 0\n"));

    let first = standby.api.try_command("RunJob", &loading("idle"), Some("key")).unwrap();
    assert_eq!(leader.job("idle")["incarnation"], first.result()["incarnation"]);
    standby.api.command("PurgeJob", json!({"job": "nothing"})).refused("not_found");
    standby.api.with_token("wrong").command("RunJob", loading("idle")).refused("unauthorized");
    let reader = with_new_token(&leader.api, json!({"role": "read"}));
    until("the standby knows the token", || standby.api.with_token(&reader.token).get("/v1/status").status == 200);

    leader.run_job(&service("web", "echo on-the-standby; exec sleep 600"));
    let running = pids(&leader.await_state("web", "active"));
    leader.spawn(&["logs", "web", "-f"]).await_line("on-the-standby");

    leader.kill();
    assert_eq!(standby.api.try_command("RunJob", &loading("idle"), Some("key")).unwrap().body, first.body);
    assert_eq!(pids(&standby.await_state("web", "active")), running);
    standby.berth(&["stop", "web"]).ok();
}

#[test]
fn a_command_for_a_dead_leader_waits_for_the_takeover() {
    let (sandbox, flags) = (Sandbox::new(), kafka_flags());
    let flags = [&flags.each_ref().map(String::as_str)[..], &["--no-agent"]].concat();
    let mut leader = Server::start_in(&sandbox, "first", &flags);
    let standby = Server::start_in(&sandbox, "second", &flags);
    leader.kill();
    let answer = through_takeover(&standby.api, |api| api.command("RunJob", loading("web")));
    assert_eq!(answer.result()["version"], 0);
}

#[test]
fn a_command_with_a_key_outlasts_a_frozen_leader() {
    let (sandbox, flags) = (Sandbox::new(), kafka_flags());
    let flags = [&flags.each_ref().map(String::as_str)[..], &["--no-agent"]].concat();
    let [mut leader, standby] = ["first", "second"].map(|data| Server::start_in(&sandbox, data, &flags));
    leader.process.freeze();
    let answer = through_takeover(&standby.api, |api| api.try_command("RunJob", &loading("web"), Some("key")).unwrap());
    leader.process.thaw();
    assert_eq!(answer.result()["version"], 0);
}

#[test]
fn an_agent_leaves_a_frozen_leader_which_stands_by_when_it_thaws() {
    let (sandbox, flags) = (Sandbox::new(), kafka_flags());
    let token = sandbox.write("token", "the-token-of-both-servers");
    let flags = [&flags.each_ref().map(String::as_str)[..], &STEADY, &["--no-agent", "--token-file", &token]].concat();
    let [mut first, second] = ["first", "second"].map(|data| Server::start_in(&sandbox, data, &flags));
    let _agent = first.agent("worker", &["--server", &second.api.url]);
    first.berth(&["var", "put", "db", "password=sealed-by-the-first"]).ok();

    first.process.freeze();
    second.write("web.nomad", service("web", "exec sleep 600"));
    second.berth(&["run", "web.nomad"]).ok();
    first.process.thaw();
    first.process.await_line("standing by");
    first.berth(&["var", "get", "db"]).ok().says("sealed-by-the-first");
    assert!(leads(&second.api));
}

#[test]
fn the_doctor_finds_a_standby_that_cannot_reach_its_leader() {
    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let nowhere = format!("http://{}", hanging_up.local_addr().unwrap());
    thread::spawn(move || hanging_up.incoming().for_each(drop));
    let (sandbox, flags) = (Sandbox::new(), kafka_flags());
    let flags = [&flags.each_ref().map(String::as_str)[..], &STEADY, &["--no-agent"]].concat();
    let _leader = Server::start_in(&sandbox, "first", &[&flags[..], &["--url", &nowhere]].concat());
    let standby = Server::start_in(&sandbox, "second", &flags);
    standby.berth(&["doctor"]).exits(1).says(&nowhere).says("--url");
}

/// Asks a standby whose leader has just failed. It holds a command only for so long, so a slow takeover excuses a 503.
fn through_takeover(standby: &Api, ask: impl Fn(&Api) -> Answer + Sync) -> Answer {
    const SHORTEST_HOLD: Duration = Duration::from_secs(3);
    let began = Instant::now();
    thread::scope(|scope| {
        let asking = scope.spawn(|| ask(standby));
        until("the takeover", || leads(standby));
        let was_slow = began.elapsed() >= SHORTEST_HOLD;
        let answer = asking.join().unwrap();
        if answer.status == 503 && was_slow { ask(&standby.patient()) } else { answer }
    })
}

fn leads(api: &Api) -> bool {
    api.get("/metrics").text.contains("\nberth_leader 1\n")
}

fn kafka_flags() -> [String; 4] {
    let brokers = env::var("BERTH_TEST_KAFKA").expect("BERTH_TEST_KAFKA is set; see tests/services");
    ["--kafka".to_owned(), brokers, "--cell".to_owned(), format!("api-{:x}", fastrand::u64(..))]
}
