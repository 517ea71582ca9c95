//! `logs` and `exec`.

use berth_tests::{Server, batch, job_file, service};

use crate::{await_output, run};

#[test]
fn a_pipe_gets_the_bytes_as_the_task_wrote_them() {
    let server = Server::start();
    run(&server, &batch("say", r"printf 'one\r\n\033[1m\377two\nthree'; echo apart >&2")).ok();
    server.await_state("say", "inactive");
    server.shell(r"berth logs say > got && printf 'one\r\n\033[1m\377two\nthree' | cmp - got").ok();

    assert_eq!(server.berth(&["logs", "say", "--stderr"]).ok().stdout, "apart\n");
    assert_eq!(server.berth(&["logs", "say", "--tail", "1"]).ok().stdout, "three");
    assert_eq!(server.berth(&["logs", "say", "--since", "2999-01-01"]).ok().stdout, "");
    assert_eq!(server.berth(&["logs", "say", "--both", "--json"]).ok().json()["lines"].as_array().unwrap().len(), 4);
    server.berth(&["logs", "say", "--task", "other"]).exits(1).says("its tasks are: task");
    server.berth(&["logs", "say", "--alloc", "zz"]).exits(1).says("no allocation zz");
}

#[test]
fn one_allocation_of_several_can_be_chosen() {
    let server = Server::start();
    run(&server, &job_file("web", "echo copy $NOMAD_ALLOC_INDEX; exec sleep 600", ["", "count = 2", ""])).ok();
    await_output(&server, "web", "copy 0\ncopy 1\n");
    let allocation = server.job("web")["allocations"][0].take();
    let id = &allocation["id"].as_str().unwrap()[..8];
    assert_eq!(server.berth(&["logs", "web", "--alloc", id]).ok().stdout, format!("copy {}\n", allocation["index"]));
    let inside = server.berth(&["exec", "web", "--alloc", id, "--", "printenv", "NOMAD_ALLOC_INDEX"]).ok();
    assert_eq!(inside.stdout, format!("{}\n", allocation["index"]));
}

#[test]
fn following_goes_on_through_a_restart_of_the_server_with_no_line_lost_or_repeated() {
    let mut server = Server::start();
    let script =
        format!("echo before; until [ -e {} ]; do sleep 0.05; done; echo after; exec sleep 600", server.path("go"));
    run(&server, &service("web", &script)).ok();
    let mut logs = server.spawn(&["logs", "-f", "web"]);
    logs.await_line("before");

    server.kill();
    server.write("go", "");
    server.restart();
    logs.await_line("after");
    server.berth(&["stop", "web"]).ok();
    assert_eq!(logs.wait().ok().stdout, "before\nafter\n");
}

#[test]
fn exec_passes_on_input_output_and_status() {
    let server = Server::start();
    run(&server, &service("web", "exec sleep 600")).ok();
    let ran = server.shell("echo hello | berth exec web -- sh -c 'tr a-z A-Z; echo aside >&2; exit 7'").exits(7);
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("HELLO\n", "aside\n"));

    server.berth(&["stop", "web"]).ok();
    server.berth(&["exec", "web", "--", "true"]).exits(1).says("no running task");
}

#[test]
fn exec_says_where_its_input_stopped_making_sense() {
    let server = Server::start();
    run(&server, &service("web", "exec sleep 600")).ok();
    let path = format!("/v1/exec/{}/task", server.job("web")["allocations"][0]["id"].as_str().unwrap());
    let body = "{\"command\":[\"cat\"]}\n{\"stdin\":\"6869\"}\n{\"stdn\":\"21\"}\n";
    let answer = server.api.request(reqwest::Method::POST, &path).body(body).send().unwrap().text().unwrap();
    assert!(
        answer.contains(r#"{"stdout":"6869"}"#) && answer.contains("at frame 2: unknown variant `stdn`"),
        "{answer}"
    );
}
