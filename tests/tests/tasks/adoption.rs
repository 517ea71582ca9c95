//! Tasks outlive their agent, and come back when their supervisor or their machine does not last.

use std::fs;

use berth_tests::{Server, Signal, allocations, is_alive, job_file, service, signal, until};

use crate::*;

#[test]
fn a_task_is_adopted_with_all_that_it_printed_meanwhile() {
    let mut server = Server::start();
    let script =
        format!("echo before; {}; echo during; echo > {}; exec sleep 600", gate(&server, "go"), server.path("done"));
    server.run_job(&service("web", &script));
    let pid = await_pid(&server, "web", None);
    server.kill();
    server.write("go", "");
    await_lines(&server, "done", 1);
    server.restart();

    until("its output is there", || output(&server, "web") == "before\nduring\n");
    assert_eq!(await_pid(&server, "web", None), pid);
    server.berth(&["stop", "web"]).ok();
    assert!(!is_alive(pid));
    assert_eq!(output(&server, "web"), "before\nduring\n");
    assert_eq!(server.berth(&["status", "web"]).ok().stdout.matches("with pid").count(), 1);
}

#[test]
fn an_exit_while_the_agent_is_away_is_not_lost() {
    let mut server = Server::start();
    server.run_job(&once("work", &format!("echo ran; {}; exit 42", gate(&server, "go")), "", ""));
    let supervisor = parent_of(await_pid(&server, "work", None));
    server.kill();
    server.write("go", "");
    until("its supervisor is gone", || !is_alive(supervisor));
    server.restart();

    assert_tells(&await_end(&server, "work"), "exited with status 42");
    assert_eq!(output(&server, "work"), "ran\n");
}

#[test]
fn a_kill_of_the_agent_in_the_middle_of_many_starts_starts_each_task_once() {
    let mut server = Server::start();
    let script = format!("echo $NOMAD_ALLOC_INDEX >> {}; exec sleep 600", server.path("starts"));
    server.run_job(&job_file("wide", &script, ["", "count = 30", ""]));
    await_lines(&server, "starts", 1);
    server.restart();
    server.await_job("wide", "all run", |job| pids(job).len() == 30);

    let mut starts: Vec<u32> = await_lines(&server, "starts", 30).lines().map(|line| line.parse().unwrap()).collect();
    starts.sort_unstable();
    assert_eq!(starts, Vec::from_iter(0..30));
}

#[test]
fn a_task_is_restarted_while_the_server_is_away() {
    let mut server = Server::with(&["--no-agent"]);
    let _agent = server.agent("far", &[]);
    server.run_job(&job_file(
        "web",
        &format!("echo $$ >> {}; exec sleep 600", server.path("pids")),
        ["", QUICK_RESTARTS, ""],
    ));
    let first = await_number(&server, "pids");
    server.kill();
    signal(first, Signal::KILL);
    let second: u32 = await_lines(&server, "pids", 2).lines().last().unwrap().parse().unwrap();
    server.restart();

    assert_eq!(await_pid(&server, "web", Some(first)), second);
    assert_tells(&server.job("web"), "killed by SIGKILL");
}

#[test]
fn a_killed_supervisor_takes_its_processes_along_and_the_service_comes_back() {
    let server = Server::start();
    let script = format!("setsid sleep 600 & echo $! >> {}; wait", server.path("child"));
    server.run_job(&service("web", &script));
    let (main, child) = (await_pid(&server, "web", None), await_number(&server, "child"));
    signal(parent_of(main), Signal::KILL);

    await_pid(&server, "web", Some(main));
    until("the old processes are gone", || !is_alive(main) && !is_alive(child));
}

#[test]
fn after_a_reboot_services_come_back_at_once() {
    let mut server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));
    let pid = await_pid(&server, "web", None);
    server.kill();
    signal(parent_of(pid), Signal::KILL);
    until("the task is gone", || !is_alive(pid));
    // Nothing was synced, so the power cut has emptied the journal.
    fake_reboot(&server, |_| String::new());
    server.restart();

    await_pid(&server, "web", Some(pid));
    assert_tells(&await_end(&server, "web"), "rebooted");
    assert_eq!(allocations(&server.job("web"), "running").len(), 1);
}

#[test]
fn what_a_shutdown_signalled_before_its_supervisor_comes_back_and_finished_work_does_not() {
    let mut server = Server::start();
    server.berth(&["run", &server.write("unit.service", "[Service]\nExecStart=/bin/sleep 600\n")]).ok();
    server.run_job(&once("cut", "exec sleep 600", "", ""));
    server.run_job(&once("done", &gate(&server, "go"), "", ""));
    let [unit, cut, done] = ["unit", "cut", "done"].map(|job| await_pid(&server, job, None));
    let supervisors = [unit, cut, done].map(parent_of);
    server.kill();
    signal(unit, Signal::TERM);
    signal(cut, Signal::TERM);
    server.write("go", "");
    until("the supervisors are gone", || !supervisors.into_iter().any(is_alive));
    fake_reboot(&server, |journal| journal);
    server.restart();

    await_pid(&server, "unit", Some(unit));
    await_pid(&server, "cut", Some(cut));
    assert_tells(&await_end(&server, "unit"), "was killed by SIGTERM, and its node was rebooted");
    assert_eq!(await_end(&server, "done")["status"], "complete");
}

#[test]
fn two_agents_cannot_share_a_folder() {
    let server = Server::with(&["--no-agent"]);
    let _first = server.agent("far", &[]);
    let second = server.berth(&["agent", "--server", &server.api.url, "--data", "agent-far", "--name", "other"]);

    assert_ne!(second.says("another agent is using it").status, 0);
}

/// Dates the agent's records to an earlier boot, and leaves of each journal what `survives` gives.
fn fake_reboot(server: &Server, survives: impl Fn(String) -> String) {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let entries = fs::read_dir(server.path("data/agent/live")).unwrap();
    for file in entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let text = fs::read_to_string(&file).unwrap();
        let text = if text.contains(boot.trim()) { text.replace(boot.trim(), "earlier") } else { survives(text) };
        fs::write(file, text).unwrap();
    }
}
