//! A job that is purged and run again inherits nothing.

use std::collections::HashSet;

use berth_tests::{Server, allocations, is_alive, job_file, pids, service, until};
use serde_json::{Value, json};

const EXAMPLE: &str = r#"job "example" {
  datacenters = ["dc1"]

  group "group" {
    task "task" {
      driver = "raw_exec"
      config {
        command = "/blah/non-existent-file"
      }

      resources {
        cpu    = 200
        memory = 64
      }
    }
  }
}"#;

#[test]
fn each_of_a_thousand_incarnations_is_placed_at_once_and_inherits_nothing() {
    const LIVES: usize = 1000;
    let server = Server::with(&["--cpu", "1000000"]);
    let mut ids = HashSet::new();
    for life in 0..LIVES {
        let result = server.run_job(EXAMPLE);
        // Most lives are purged while their agent is still at work, so that its reports come late.
        let job = match life % 50 {
            0 => server.await_job("example", "a failure", |job| !job["groups"][0]["next_attempt_at"].is_null()),
            _ => server.job("example"),
        };
        assert_eq!((&job["incarnation"], &job["version"]), (&result["incarnation"], &json!(0)));
        let [allocation] = &job["allocations"].as_array().unwrap()[..] else { panic!("one allocation: {job:#}") };
        for id in [&job["incarnation"], &job["deployment"]["id"], &allocation["id"]] {
            assert!(id.is_string() && ids.insert(id.to_string()), "{id} is not new: {job:#}");
        }
        let (group, has_failed) = (&job["groups"][0], allocation["status"] == "failed");
        assert_eq!((&group["failed"], &group["lost"]), (&json!(u8::from(has_failed)), &json!(0)), "{job:#}");
        // The delay doubles with each failure that a job counts.
        let delay = group["next_attempt_at"].as_u64().map(|due| due - allocation["ended_at"].as_u64().unwrap());
        assert_eq!(delay, has_failed.then_some(30_000), "{job:#}");
        server.api.command("PurgeJob", json!({"job": "example"})).result();
    }

    let records = server.api.graphql(r#"{ records(command: "RunJob", first: 2000) { nodes { events { type } } } }"#);
    let places = |record: &&Value| record["events"].as_array().unwrap().contains(&json!({"type": "job.Placed"}));
    assert_eq!(records["records"]["nodes"].as_array().unwrap().iter().filter(places).count(), LIVES);
    until("the node is empty", || {
        server.api.graphql("{ nodes { nodes { cpu { used } } } }")["nodes"]["nodes"][0]["cpu"]["used"] == 0
    });
}

/// It ignores the signal to stop, until the test lets it go.
fn stubborn(server: &Server, group: &str) -> String {
    let script = format!("trap '' TERM INT; echo ready; until [ -e {}$$ ]; do sleep 0.05; done", server.path("go-"));
    job_file("stubborn", &script, ["", group, r#"kill_timeout = "30s""#])
}

/// Runs the job, purges it, and returns the pid of the task that lingers.
fn run_and_purge(server: &Server, source: &str) -> u32 {
    crate::run(server, source).ok();
    crate::await_output(server, "stubborn", "ready");
    let old = pids(&server.job("stubborn"))[0];
    server.berth(&["purge", "stubborn"]).ok();
    old
}

#[test]
fn the_new_job_runs_beside_an_old_task_that_ignores_its_signal() {
    let server = Server::start();
    let source = stubborn(&server, "");
    let old = run_and_purge(&server, &source);

    crate::run(&server, &source).ok();
    let before = server.job("stubborn");
    assert!(is_alive(old));

    server.write(&format!("go-{old}"), "");
    until("the old task's end is reported", || {
        server.api.graphql("{ nodes { nodes { allocationCount } } }")["nodes"]["nodes"][0]["allocationCount"] == 1
    });
    assert_eq!(server.job("stubborn")["groups"], before["groups"]);
    assert_eq!(pids(&server.job("stubborn")), pids(&before));
}

#[test]
fn the_new_job_waits_for_room_or_a_port_and_names_the_old_task() {
    let port = format!("network {{\n port \"http\" {{ static = {} }}\n }}", berth_tests::free_port());
    for (flags, group, short) in [(["--memory", "400"], "", "memory"), (["--memory", "4000"], &port, "port")] {
        let server = Server::with(&flags);
        let source = stubborn(&server, group);
        crate::run(&server, &source).ok();
        let allocation = allocations(&server.job("stubborn"), "running")[0]["id"].as_str().unwrap()[..8].to_owned();
        let old = run_and_purge(&server, &source);

        let mut again = server.spawn(&["run", "job.nomad"]);
        again.await_line("waiting");
        server.berth(&["why", "stubborn"]).ok().says(short).says(&allocation);
        assert_eq!(server.job("stubborn")["allocations"], json!([]));

        server.write(&format!("go-{old}"), "");
        again.wait().ok().says(short);
        assert!(!is_alive(old));
    }
}

#[test]
fn history_keeps_the_lives_of_a_purged_name() {
    let server = Server::start();
    let first = server.run_job(&service("web", "exec sleep 600"));
    server.berth(&["stop", "--purge", "web"]).ok();
    server.berth(&["status", "web"]).exits(1).says("berth history web");
    server.berth(&["why", "web"]).ok().says("web was purged by admin");

    let history = server.berth(&["history", "web", "--json"]).ok().json();
    assert_eq!((&history["versions"], &history["incarnations"][0]["incarnation"]), (&json!([]), &first["incarnation"]));
    let moment = (history["incarnations"][0]["position"].as_u64().unwrap() - 1).to_string();
    assert_eq!(
        server.berth(&["status", "web", "--at", &moment, "--json"]).ok().json()["incarnation"],
        first["incarnation"]
    );
}

#[test]
fn a_purge_that_names_an_incarnation_spares_its_successor() {
    let server = Server::start();
    let purge = |life: &serde_json::Value| {
        server.api.command("PurgeJob", serde_json::json!({"job": "web", "incarnation": life["incarnation"]}))
    };
    let first = server.run_job(&service("web", "exec sleep 600"));
    purge(&first).result();
    let second = server.run_job(&service("web", "exec sleep 600"));
    purge(&first).refused("incarnation_changed");
    assert_eq!(server.job("web")["incarnation"], second["incarnation"]);
}
