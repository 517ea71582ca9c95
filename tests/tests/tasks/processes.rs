//! `raw_exec`: what a task is given, how it is restarted, and how it is stopped.

use berth_tests::{Sandbox, Server, is_alive, job_file, service, until};
use serde_json::json;

use crate::*;

#[test]
fn a_task_gets_its_folders_and_variables_and_nothing_of_the_servers() {
    let server = Server::start_in(&Sandbox::new().with_env("SERVERS_SECRET", "kept"), "data", &["--name", "n1"]);
    let script = "ls . ../alloc; [ $NOMAD_TASK_DIR = $PWD/local ] && [ $NOMAD_ALLOC_DIR -ef ../alloc ] && env";
    let group = "network {\nport \"web-ui\" { static = 10987 }\n}\nmeta { my-key = \"from ${node.unique.name}\" }";
    let env = "env {\nWHERE = \"${attr.kernel.name}:${NOMAD_PORT_web_ui}\"\nUNKNOWN = \"${nothing}\"\n}";

    assert_eq!(run_to_end(&server, &once("show", script, group, env))["status"], "complete");
    let printed = output(&server, "show");
    assert!(printed.starts_with(".:\nlocal\nsecrets\ntmp\n\n../alloc:\ndata\nlogs\ntmp\n"), "{printed}");
    for line in [
        "NOMAD_ALLOC_NAME=show.main[0]",
        "NOMAD_TASK_NAME=task",
        "NOMAD_MEMORY_LIMIT=300",
        "NOMAD_ADDR_web_ui=127.0.0.1:10987",
        "NOMAD_META_my_key=from n1",
        "NOMAD_META_MY_KEY=from n1",
        "WHERE=linux:10987",
        "UNKNOWN=${nothing}",
    ] {
        assert!(printed.lines().any(|own| own == line), "no {line} in {printed}");
    }
    assert!(!printed.contains("SERVERS_SECRET"));
}

#[test]
fn an_end_records_its_status_or_signal_and_the_streams_stay_apart() {
    let server = Server::start();
    let exited = run_to_end(&server, &once("exits", r"printf 'out\377'; echo err >&2; exit 3", "", ""));
    let killed = run_to_end(&server, &once("killed", "kill -USR1 $$", "", ""));

    assert_eq!((&exited["status"], &killed["status"]), (&json!("failed"), &json!("failed")));
    assert_tells(&exited, "exited with status 3");
    assert_tells(&killed, "killed by SIGUSR1");
    server.shell(r#"[ "$(berth logs exits | od -An -tx1)" = " 6f 75 74 ff" ]"#).ok();
    assert_eq!(server.berth(&["logs", "exits", "--stderr"]).ok().stdout, "err\n");
}

#[test]
fn what_can_never_start_fails_at_once_with_the_cause() {
    let server = Server::start();
    for (name, source, cause) in [
        ("program", service("program", "").replace("/bin/sh", "/no/such"), "cannot run /no/such: No such file"),
        ("variable", service("variable", "echo ${NOPE}"), "${NOPE}, which is not set"),
        ("user", job_file("user", "true", ["", "", "user = \"no-such-user\""]), "there is no user no-such-user"),
    ] {
        let allocation = run_to_end(&server, &source);

        assert_eq!(allocation["status"], "failed", "{name}");
        assert_tells(&allocation, cause);
        assert!(!allocation.to_string().contains("Restarting"), "{allocation:#}");
    }
}

#[test]
fn a_service_is_restarted_in_place_until_its_attempts_are_used_even_after_exit_0() {
    let server = Server::start();
    let policy = "restart {\nattempts = 2\ndelay = \"10ms\"\n}";
    let script = format!("echo $NOMAD_ALLOC_ID >> {}", server.path("runs"));
    let allocation = run_to_end(&server, &job_file("web", &script, ["", policy, ""]));

    assert_eq!(allocation["status"], "failed");
    assert_eq!(server.read("runs"), format!("{}\n", allocation["id"].as_str().unwrap()).repeat(3));
    assert_tells(&allocation, "used its 2 attempts");
}

#[test]
fn a_stop_sends_the_kill_signal_and_then_kills_all_that_is_left() {
    let server = Server::start();
    let script = format!(
        "cd {}; trap 'echo got USR2' USR2; (trap '' TERM; setsid sh -c 'echo $$ > orphan; exec sleep 600' &); while :; do sleep 0.02; done",
        server.path("")
    );
    server.run_job(&job_file("web", &script, ["", "", "kill_signal = \"SIGUSR2\"\nkill_timeout = \"5s\""]));
    let (main, orphan) = (await_pid(&server, "web", None), await_number(&server, "orphan"));
    server.berth(&["stop", "web"]).ok();

    assert!(!is_alive(main) && !is_alive(orphan));
    assert_eq!(await_end(&server, "web")["status"], "complete");
    assert_eq!(output(&server, "web"), "got USR2\n");
}

#[test]
fn an_update_in_place_reaches_the_running_process() {
    let server = Server::start();
    let script = "trap 'echo got USR1; exit' USR1; echo ready; while :; do sleep 0.02; done";
    server.run_job(&service("web", script));
    let pid = await_pid(&server, "web", None);
    server.run_job(&job_file("web", script, ["", "", "kill_signal = \"SIGUSR1\""]));
    until("it has set its trap", || output(&server, "web") == "ready\n");

    assert_eq!(await_pid(&server, "web", None), pid);
    server.berth(&["stop", "web"]).ok();
    assert_eq!(output(&server, "web"), "ready\ngot USR1\n");
}

#[test]
fn lifecycle_tasks_run_around_the_main_one() {
    let server = Server::start();
    let task = |name: &str, lifecycle: &str, script: &str| {
        let script = json!(format!("cd {}; {script}", server.path("")));
        format!(
            "task \"{name}\" {{\ndriver = \"raw_exec\"\n{lifecycle}\nconfig {{\ncommand = \"sh\"\nargs = [\"-c\", {script}]\n}}\n}}\n"
        )
    };
    let hook = |hook: &str, sidecar: bool| format!("lifecycle {{\nhook = \"{hook}\"\nsidecar = {sidecar}\n}}");
    let tasks = [
        task("last", &hook("poststop", false), "echo poststop >> order"),
        task(
            "side",
            &hook("prestart", true),
            "trap 'echo sidecar >> order; exit' INT; touch side; while :; do sleep 0.02; done",
        ),
        task("first", &hook("prestart", false), &format!("{}; echo prestart >> order", gate(&server, "side"))),
        task("after", &hook("poststart", false), "echo poststart >> order; touch after"),
        task("main", "", &format!("{}; echo main >> order", gate(&server, "after"))),
    ];
    let allocation = run_to_end(&server, &format!("job \"j\" {{\n{BATCH}\ngroup \"g\" {{\n{}}}\n}}", tasks.concat()));

    assert_eq!(allocation["status"], "complete");
    assert_eq!(server.read("order"), "prestart\npoststart\nmain\nsidecar\npoststop\n");
}

#[test]
fn output_is_rotated_and_a_follower_misses_none() {
    let server = Server::start();
    let script = format!("echo first; {}; seq 400000", gate(&server, "go"));
    server.run_job(&once("loud", &script, "", "logs {\nmax_files = 5\nmax_file_size = 1\n}"));
    await_pid(&server, "loud", None);
    let mut follower = server.spawn(&["logs", "loud", "-f"]);
    follower.await_line("first");
    server.write("go", "");

    let expected: String = (1..=400_000).map(|number| format!("{number}\n")).collect();
    assert!(follower.wait().ok().stdout == format!("first\n{expected}"));
    assert_eq!(
        server.shell("ls data/agent/allocations/*/alloc/logs").ok().stdout,
        "task.stdout.0\ntask.stdout.1\ntask.stdout.2\n"
    );
}

#[test]
fn a_command_runs_beside_a_task_with_its_variables_and_does_not_outlive_it() {
    let server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));
    await_pid(&server, "web", None);
    let piped = server
        .shell("echo in | berth exec web -- sh -c 'cat; echo $NOMAD_JOB_NAME; ls -d local; echo err >&2; exit 7'");

    assert_eq!((piped.status, &*piped.stdout, &*piped.stderr), (7, "in\nweb\nlocal\n", "err\n"));
    server.berth(&["exec", "web", "--", "no-such-program"]).exits(127).says("cannot run no-such-program");
    let script = format!("echo $$ > {}; exec sleep 600", server.path("pid"));
    let mut lasting = server.spawn(&["exec", "web", "--", "sh", "-c", &script]);
    let pid = await_number(&server, "pid");
    server.berth(&["stop", "web"]).ok();
    lasting.wait().exits(137);
    until("the command is gone", || !is_alive(pid));
}

#[test]
fn a_command_can_have_a_terminal() {
    let server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));

    assert_eq!(on_a_terminal(&server, "web", "stty size < /dev/tty"), "3 7\r\n");
}

#[test]
fn garbage_collection_takes_the_folders_of_ended_allocations_only() {
    let server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));
    let folder = |allocation: &Value| format!("data/agent/allocations/{}", allocation["id"].as_str().unwrap());
    let running = folder(&server.await_state("web", "active")["allocations"][0]);
    let ended = folder(&run_to_end(&server, &once("done", "mkdir -p local/a/b; chmod 0 local/a", "", "")));
    assert!(server.exists(&ended));

    until("the folder is gone", || server.berth(&["gc"]).status == 0 && !server.exists(&ended));
    assert!(server.exists(&running));
}

#[test]
fn memory_is_limited_exactly_where_the_node_says_so() {
    let server = Server::start();
    let script = "echo ${attr.memory.limited}; head -c 64000000 /dev/zero | tail -n 1 > /dev/null";
    let allocation = run_to_end(&server, &once("greedy", script, "", "resources { memory = 20 }"));

    if output(&server, "greedy").starts_with("true") {
        assert_tells(&allocation, "out of memory, with a limit of 20 MB");
    } else {
        assert_eq!(allocation["status"], "complete");
    }
}
