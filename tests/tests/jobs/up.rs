//! `berth up`.

use std::net::TcpListener;

use berth_tests::{
    Process, Sandbox, Server, Signal, batch, eventually, in_own_network, is_alive, pids, service, until,
};

pub fn up(sandbox: &Sandbox, path: &str) -> Process {
    sandbox.spawn(&["up", path, "--listen", "127.0.0.1:0"])
}

/// Asks as another terminal would.
#[track_caller]
fn await_pid(sandbox: &Sandbox, job: &str) -> u32 {
    eventually("the task runs", || pids(&sandbox.berth(&["status", job, "--json"]).json()).pop())
}

#[test]
fn a_procfile_gets_the_callers_environment_and_dotenv_and_the_log_gets_neither() {
    let sandbox = Sandbox::new().with_env("OUTER", "from-the-shell").with_env("INNER", "overridden");
    sandbox.write(
        "app/Procfile",
        "\u{feff}web: echo $OUTER $INNER; cat beside; exec sleep 600\r\nworker: echo aside >&2; exec sleep 600",
    );
    sandbox.write("app/.env", "INNER=\"from-the-file\"\r\n");
    sandbox.write("app/beside", "in its folder\n");
    let mut up = up(&sandbox, "app");
    assert_eq!(up.await_line("from-the"), "web    | from-the-shell from-the-file");
    up.await_line("in its folder");
    up.await_line("worker | aside");
    let tasks = [await_pid(&sandbox, "web"), await_pid(&sandbox, "worker")];
    sandbox.berth(&["audit", "export"]).ok().says("$OUTER").never_says("from-the");

    up.signal(Signal::INT);
    up.wait().ok();
    assert!(!tasks.into_iter().any(is_alive));
}

#[test]
fn ctrl_c_stops_in_order_and_shows_the_last_words() {
    let sandbox = Sandbox::new();
    let unit = |head: &str, stop: &str| {
        format!("[Unit]\n{head}\n[Service]\nExecStart=/bin/sleep 600\nExecStop=/bin/sh -c '{stop}'\n")
    };
    let order = sandbox.path("order");
    sandbox.write("units/a.service", unit("RefuseManualStop=yes", "echo a is leaving"));
    sandbox.write("units/b.service", unit("", &format!("echo b >> {order}")));
    sandbox
        .write("units/c.service", unit("After=b.service", &format!("sleep 0.5; echo c >> {order}; echo c is leaving")));
    let mut up = up(&sandbox, "units");
    ["a: active", "b: active", "c: active"].iter().for_each(|line| _ = up.await_line(line));
    let later = sandbox.write("later.nomad", service("later", "echo joined; exec sleep 600"));
    sandbox.berth(&["run", &later]).ok();
    up.await_line("joined");
    let tasks = ["a", "b", "c", "later"].map(|job| await_pid(&sandbox, job));

    up.signal(Signal::INT);
    up.wait().ok().says("| c is leaving");
    assert_eq!(sandbox.read("order"), "c\nb\n");
    assert!(!tasks.into_iter().any(is_alive));
}

#[test]
fn a_second_up_runs_a_batch_again_and_shows_only_its_new_output() {
    let sandbox = Sandbox::new();
    sandbox.write("job.nomad", batch("count", &format!("echo >> {0}; echo run $(wc -l < {0})", sandbox.path("runs"))));
    for (line, other) in [("run 1", "run 2"), ("run 2", "run 1")] {
        let mut up = up(&sandbox, "job.nomad");
        up.await_line(line);
        up.await_line("count: inactive");
        up.await_line("nothing is running");
        up.signal(Signal::TERM);
        up.wait().ok().never_says(other);
    }
}

#[test]
fn it_leaves_alone_a_server_in_its_folder_and_the_jobs_that_one_has_left() {
    let sandbox = Sandbox::new();
    let mut server = Server::start_in(&sandbox, ".local/state/berth", &[]);
    crate::run(&server, &service("kept", "exec sleep 600")).ok();
    let kept = pids(&server.job("kept"))[0];
    sandbox.write("Procfile", "web: exec sleep 600\n");
    up(&sandbox, "Procfile").wait().exits(1).says("already using").says("berth run");

    server.terminate();
    let mut up = up(&sandbox, "Procfile");
    up.await_line("web: active");
    up.signal(Signal::HUP);
    up.wait().ok().never_says("kept");
    assert!(is_alive(kept));
}

#[test]
fn a_reader_that_leaves_takes_the_jobs_down() {
    let sandbox = Sandbox::new();
    sandbox.write("Procfile", "web: echo $$ > pid; while true; do echo tick; sleep 0.1; done\n");
    sandbox.shell("berth up Procfile --listen 127.0.0.1:0 | grep -m 1 tick").ok();
    let task = sandbox.read("pid").trim().parse().unwrap();
    until("the task has ended", || !is_alive(task));
}

#[test]
fn it_takes_another_port_if_the_default_is_in_use() {
    in_own_network(|| {
        let (sandbox, _other) = (Sandbox::new(), TcpListener::bind("127.0.0.1:7420").unwrap());
        sandbox.write("Procfile", "web: exec sleep 600\n");
        let mut up = sandbox.spawn(&["up", "Procfile"]);
        assert!(!up.await_line("listening on").ends_with(":7420"));
        assert!(is_alive(await_pid(&sandbox, "web")));
    });
}

#[test]
fn a_bad_file_starts_no_server() {
    let sandbox = Sandbox::new();
    sandbox.write("Procfile", "web: true\nnonsense\n");
    up(&sandbox, "Procfile").wait().exits(2).says("Procfile:2");
    assert!(!sandbox.exists(".local"));
}

#[test]
fn it_tells_why_a_job_did_not_start_and_that_the_others_were_stopped() {
    let sandbox = Sandbox::new();
    sandbox.write("app/Procfile", "release: exit 3\nweb: exec sleep 600\n");
    sandbox.write("app/other.service", "[Service]\nExecStart=/bin/sleep 600\n");
    sandbox.write("app/pools.hcl", "pool \"deploys\" { limit = 1 }\n");
    let mut up = up(&sandbox, "app");
    up.await_line("| pool deploys: applied");
    assert!(up.await_line("web: inactive").contains("release"));
    up.await_line("other: active");
    up.signal(Signal::INT);
    up.wait().ok().says("other: inactive (it was stopped)");
}

#[test]
fn it_says_that_an_adopted_job_lacks_the_new_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("Procfile", "web: exec sleep 600\n");
    let mut first = up(&sandbox, "Procfile");
    first.await_line("web: active");
    first.signal(Signal::KILL);
    first.wait();
    let mut second = up(&sandbox, "Procfile");
    second.await_line("web: still runs with an earlier environment");
    second.signal(Signal::INT);
    second.wait().ok();
}

#[test]
fn a_process_that_answers_the_stop_with_143_has_not_failed() {
    let sandbox = Sandbox::new();
    sandbox.write("Procfile", "web: trap 'exit 143' TERM; echo trapped; sleep 600 & wait");
    let mut up = up(&sandbox, "Procfile");
    up.await_line("trapped");
    up.signal(Signal::INT);
    up.wait().ok().never_says("failed");
}
