//! The job that Nomad once did not place again after a purge, in a real container.

use berth_tests::{Engine, Sandbox, Server, allocations, until};

fn example(command: &str) -> String {
    format!(
        r#"job "example" {{
  datacenters = ["dc1"]

  group "group" {{
    task "task" {{
      driver = "docker"
      config {{
        image        = "{}"
        network_mode = "none"
        {command}
      }}

      resources {{
        cpu    = 200
        memory = 64
      }}
    }}
  }}
}}"#,
        Engine::IMAGE
    )
}

#[test]
fn a_container_that_failed_is_placed_anew_right_after_a_purge() {
    let sandbox = Sandbox::new();
    let engine = Engine::start(&sandbox);
    let server = Server::start_in(&sandbox, "data", &[]);
    server.write("example.nomad", example(r#"command = "/blah/non-existent-file""#));

    server.berth(&["run", "example.nomad"]).exits(1).says("/blah/non-existent-file").says("the next attempt is in");
    let failed = server.job("example");
    let allocation = allocations(&failed, "failed")[0]["id"].as_str().unwrap();
    let deployment = failed["deployment"]["id"].as_str().unwrap();
    let status = server.berth(&["status", "example"]).ok().says(&allocation[..8]).says(&deployment[..8]);
    status.says("Latest deployment").says("Next attempt for group").says("/blah/non-existent-file");

    server.berth(&["stop", "--purge", "example"]).ok();
    let submitted = server.berth(&["run", "example.nomad", "--detach", "--json"]).ok().json();
    let again = server.job("example");
    assert_eq!((&again["incarnation"], &again["version"]), (&submitted["incarnation"], &0.into()));
    assert_ne!(again["incarnation"], failed["incarnation"]);
    let [placed] = &again["allocations"].as_array().unwrap()[..] else { panic!("one allocation: {again:#}") };
    assert_ne!(placed["id"], allocation);
    assert!(again["deployment"]["id"].as_str().is_some_and(|new| new != deployment), "{again:#}");

    server.berth(&["purge", "example"]).ok();
    server.write(
        "example.nomad",
        example("command = \"sh\"\nargs = [\"-c\", \"trap exit TERM; ls /; sleep 600 & wait\"]"),
    );
    server.berth(&["run", "example.nomad"]).ok();
    until("the image's root is listed", || server.berth(&["logs", "example"]).ok().stdout.contains("bin\n"));
    server.berth(&["exec", "example", "--", "ls", "/usr/bin/env"]).exits(1);

    server.berth(&["purge", "example"]).ok();
    until("no container is left", || engine.containers().is_empty());
}
