//! Files as users hand them to the binary: `berth validate`, and what only a running job shows of them.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use berth_tests::{Sandbox, Server, job_file, service, until};
use serde_json::json;

const CONFINED: &str = "[Service]\nExecStart=/bin/sleep 600\nIOSchedulingClass=idle\nDynamicUser=yes\n";

#[test]
fn validate_prints_the_spec_with_its_defaults() {
    let sandbox = Sandbox::new();
    let text = format!("variable \"n\" {{}}\n{}", job_file("web", "true", ["", "count = var.n", ""]));
    let spec = sandbox.berth(&["validate", &sandbox.write("web.nomad", text), "--var", "n=3", "--json"]).ok().json();
    let (group, task) = (&spec["groups"][0], &spec["groups"][0]["tasks"][0]);
    assert_eq!(json!([spec["name"], spec["type"], group["count"]]), json!(["web", "service", 3]));
    let fields = ["driver", "command", "env", "cpu", "memory"].map(|field| &task[field]);
    assert_eq!(json!(fields), json!(["raw_exec", ["/bin/sh", "-c", "true"], {}, 100, 300]));
}

#[test]
fn validate_points_at_what_it_refuses() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("web.nomad", service("web", "true").replace("raw_exec", "java"));
    sandbox.berth(&["validate", &file]).exits(2).says("web.nomad:6:7: the driver java is not supported").says("^^^^^^");
    let error = sandbox.berth(&["validate", &file, "--json"]).exits(2).json();
    assert!(error["code"].is_string() && error["detail"].is_string() && error["line"] == 6, "{error}");
}

#[test]
fn a_unit_with_less_confinement_than_it_asks_for_runs_only_if_that_is_accepted() {
    let server = Server::start();
    let file = server.write("app.service", CONFINED);
    server.berth(&["validate", &file]).ok().says("app.service:3:1: IOSchedulingClass=").says(":4:1: DynamicUser=");
    server.berth(&["run", &file]).exits(2).says("--accept-unconfined");
    server.berth(&["status", "app"]).exits(1);
    server.berth(&["run", &file, "--accept-unconfined"]).ok();
}

#[test]
fn a_target_starts_the_instances_that_it_wants_and_not_their_handler() {
    let server = Server::start();
    let start = format!("ExecStart=/bin/touch {}", server.path("ran-%p-%i"));
    server.write("units/worker@.service", format!("[Service]\nType=oneshot\n{start}\n"));
    server.write("units/worker@.service.d/mail.conf", "[Unit]\nOnFailure=mail@%n.service\n");
    server.write("units/mail@.service", format!("[Service]\nType=oneshot\n{start}\n"));
    let target = server.write("units/all.target", "[Unit]\nWants=worker@1.service worker@2.service\n");
    server.berth(&["run", &target]).ok();
    assert!(server.exists("ran-worker-1") && server.exists("ran-worker-2"));
    assert!(!server.exists("ran-mail-worker@1.service"));
    server.berth(&["start", "mail@worker@1"]).ok();
    assert!(server.exists("ran-mail-worker@1.service"));
}

#[test]
fn a_task_runs_the_artifact_that_it_downloads() {
    let (server, listener) = (Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let artifact = format!("artifact {{ source = \"http://{}/tool\" }}", listener.local_addr().unwrap());
    let script = format!("#!/bin/sh\ntouch {}\nexec sleep 600\n", server.path("ran"));
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{script}", script.len()).unwrap();
    });
    server.run_job(&job_file("tool", "exec local/tool", ["", "", &artifact]));
    until("the artifact has run", || server.exists("ran"));
}
