//! Periodic and parameterized jobs.

use berth_tests::{Server, eventually, job_file, until};
use serde_json::Value;

use crate::{await_output, run};

fn parent(name: &str, script: &str, block: &str, task: &str) -> String {
    job_file(name, script, [&format!("type = \"batch\"\n{block}"), "", task])
}

fn children(server: &Server, name: &str) -> Vec<String> {
    let jobs = server.berth(&["status", "--json"]).ok().json()["jobs"].take();
    let is_child = |job: &&Value| job["parent"] == name;
    jobs.as_array().unwrap().iter().filter(is_child).map(|job| job["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_periodic_job_launches_by_itself_until_it_is_stopped() {
    let server = Server::start();
    let source = parent("tick", "echo tock", r#"periodic { crons = ["* * * * * * *"] }"#, "");
    run(&server, &source).ok().says("its next launch is");
    let launched = eventually("two launches", || Some(children(&server, "tick")).filter(|names| names.len() >= 2));
    assert!(launched[0].starts_with("tick/periodic-"), "{launched:?}");
    await_output(&server, &launched[0], "tock");

    server.berth(&["stop", "tick"]).ok();
    assert!(server.job("tick")["next_launch_at"].is_null());
}

#[test]
fn a_launch_by_hand_shows_under_its_parent() {
    let server = Server::start();
    let block = "periodic {\n crons = [\"0 3 29 2 *\"]\n time_zone = \"Asia/Tokyo\"\n }";
    run(&server, &parent("leap", "echo leapt", block, "")).ok();
    let child = server.berth(&["launch", "leap", "--json"]).ok().json()["job"].as_str().unwrap().to_owned();
    await_output(&server, &child, "leapt");
    server.berth(&["status", "leap"]).ok().says("Next launch").says(&child);
    await_output(&server, "leap", "leapt");
    server.berth(&["purge", "leap", &child]).ok();
}

#[test]
fn a_dispatch_brings_its_meta_and_payload_and_is_checked() {
    let server = Server::start();
    let block = "parameterized {\n payload = \"required\"\n meta_required = [\"who\"]\n }";
    let script = "echo $NOMAD_META_who; od -An -tx1 local/input";
    run(&server, &parent("greet", script, block, r#"dispatch_payload { file = "input" }"#)).ok();
    server.write("payload", [0, 255, 10]);
    server.write("large", vec![b'x'; (16 << 10) + 1]);

    server.berth(&["dispatch", "greet", "payload"]).says("who").says("error:");
    server.berth(&["dispatch", "greet", "payload", "--meta", "who=a", "--meta", "why=b"]).says("why").says("error:");
    server.berth(&["dispatch", "greet", "--meta", "who=a"]).says("payload").says("error:");
    server.berth(&["dispatch", "greet", "large", "--meta", "who=a"]).exits(2).says("16 KiB");
    assert_eq!(children(&server, "greet"), Vec::<String>::new());

    server.shell("berth dispatch greet - --meta 'who=$(nobody)' < payload").ok();
    let child = children(&server, "greet").remove(0);
    assert!(child.starts_with("greet/dispatch-"), "{child}");
    until("it has run", || server.berth(&["logs", &child]).stdout == "$(nobody)\n 00 ff 0a\n");
}

#[test]
fn the_logs_of_a_parent_cover_what_its_dispatched_schedules_launch() {
    let server = Server::start();
    let blocks = "periodic { crons = [\"* * * * * * *\"] }\nparameterized {}";
    run(&server, &parent("both", "echo launched", blocks, "")).ok();
    server.berth(&["dispatch", "both"]).ok();
    await_output(&server, "both", "launched");
}
