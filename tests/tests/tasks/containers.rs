//! The driver `docker`, on Podman.

use std::net::Shutdown;

use berth_tests::{Engine, EngineRelay, Sandbox, Server, Signal, is_alive, signal, until};

use crate::*;

fn start() -> (Server, Engine) {
    let sandbox = Sandbox::new();
    let engine = Engine::start(&sandbox);
    (Server::start_in(&sandbox, "data", &[]), engine)
}

fn start_with_relay() -> (Server, Engine, EngineRelay) {
    let sandbox = Sandbox::new();
    let engine = Engine::start(&sandbox);
    let relay = EngineRelay::start(&sandbox);
    (Server::start_in(&sandbox, "data", &[]), engine, relay)
}

/// Turns a job of `raw_exec` into one of containers, with more lines for their config.
fn contained(source: &str, config: &str) -> String {
    let config = format!("config {{\nimage = \"{}\"\nnetwork_mode = \"none\"\n{config}\n", Engine::IMAGE);
    source.replace("raw_exec", "docker").replace("config {\n", &config)
}

/// Starts the service `web`, which is not restarted, and gives its pid.
fn run_once(server: &Server) -> u32 {
    server.run_job(&contained(&job_file("web", "exec sleep 600", ["", ONE_TRY, ""]), ""));
    let pid = await_pid(server, "web", None);
    server.await_state("web", "active");
    pid
}

#[test]
fn a_data_folder_of_any_name_can_be_mounted() {
    let sandbox = Sandbox::new();
    let _engine = Engine::start(&sandbox);
    let server = Server::start_in(&sandbox, "at 12:30", &[]);
    let script = "echo kept > /local/kept/note; cat /mounted/note; touch /mounted/other";
    let job = contained(&once("box", script, "", ""), "volumes = [\"local/kept:/mounted:ro\"]");

    assert_tells(&run_to_end(&server, &job), "exited with status 1");
    assert_eq!(server.berth(&["logs", "box"]).ok().stdout, "kept\n");
    server.berth(&["logs", "box", "--stderr"]).ok().says("Read-only file system");
}

#[test]
fn a_container_gets_its_settings_and_leaves_its_output_and_status() {
    let (server, engine) = start();
    let volume = server.write("volume/note", "from the node\n");
    let script = "echo $GREETING $NOMAD_TASK_DIR; cat /local/made /mounted /relative; hostname; ulimit -n; touch /alloc/data/a /new; echo $?; exit 5";
    let task = "env { GREETING = \"hello-${attr.driver.docker}\" }\ntemplate {\ndata = \"rendered\\n\"\ndestination = \"${NOMAD_TASK_DIR}/made\"\n}";
    let config = format!(
        "hostname = \"box-${{NOMAD_ALLOC_INDEX}}\"\nreadonly_rootfs = true\nulimit {{ nofile = \"99\" }}\nvolumes = [\"{volume}:/mounted:ro\", \"local/made:/relative\"]"
    );

    assert_tells(&run_to_end(&server, &contained(&once("box", script, "", task), &config)), "exited with status 5");
    assert_eq!(
        server.berth(&["logs", "box"]).ok().stdout,
        "hello-1 /local\nrendered\nfrom the node\nrendered\nbox-0\n99\n1\n"
    );
    server.berth(&["logs", "box", "--stderr"]).ok().says("/new: Read-only file system").never_says("/alloc");

    let missing = contained(&job_file("missing", "", ["", "", ""]), "").replace("/bin/sh", "/no/such");
    assert_tells(&run_to_end(&server, &missing), "cannot start its container");
    let greedy = once("greedy", "head -c 64000000 /dev/zero | tail -n 1 > /dev/null", "", "resources { memory = 20 }");
    let killed = run_to_end(&server, &contained(&greedy, ""));
    assert_tells(&killed, "exited with status 137");
    assert_tells(&killed, "out of memory");
    assert!(engine.containers().is_empty());
}

#[test]
fn a_container_is_adopted_entered_replaced_and_stopped() {
    let (mut server, engine) = start();
    let script = "trap 'echo bye; exit' TERM; echo up; while :; do sleep 0.05; done";
    server.run_job(&contained(&job_file("web", script, ["", "", "kill_timeout = \"30s\""]), ""));
    let first = await_pid(&server, "web", None);
    server.restart();

    let entered = server.shell("echo in | berth exec web -- sh -c 'cat; echo $NOMAD_JOB_NAME >&2; exit 3'");
    assert_eq!((entered.status, &*entered.stdout, &*entered.stderr), (3, "in\n", "web\n"));
    assert_eq!(await_pid(&server, "web", None), first);

    until("its output is there", || output(&server, "web") == "up\n");
    signal(supervisor(&server), Signal::KILL);
    let second = await_pid(&server, "web", Some(first));
    assert!(!is_alive(first));

    until("the new one has set its trap", || output(&server, "web") == "up\nup\n");
    server.berth(&["stop", "web"]).ok();
    assert_eq!(output(&server, "web"), "up\nup\nbye\n");
    assert!(!is_alive(second) && engine.containers().is_empty());
}

#[test]
fn a_stop_while_a_container_is_being_made_leaves_none() {
    let (server, engine) = start();
    let file = server
        .write("web.nomad", contained(&job_file("web", "exec sleep 600", ["", "", "kill_timeout = \"10ms\""]), ""));

    for pause in ["0", "0.02", "0.05", "0.1", "0.2"] {
        server.shell(&format!("berth run --detach {file} && sleep {pause} && berth stop web")).ok();
    }

    assert_eq!(engine.containers(), [""; 0]);
}

#[test]
fn a_bridge_is_shared_by_a_group_publishes_its_ports_and_goes_with_it() {
    // The engine changes routes and firewall rules, so this thread and all that it starts get a network of their own.
    // SAFETY: the call takes only a number.
    if unsafe { libc::unshare(libc::CLONE_NEWNET) } == 0 {
        Sandbox::new().shell("busybox ip link set lo up").ok();
    }
    let (server, engine) = start();
    let task = |name: &str, script: &str| {
        let config =
            format!("config {{\nimage = \"{}\"\ncommand = \"sh\"\nargs = [\"-c\", \"{script}\"]\n}}", Engine::IMAGE);
        format!("task \"{name}\" {{\ndriver = \"docker\"\nkill_timeout = \"10ms\"\n{config}\n}}\n")
    };
    let web = task("web", "echo hello > /tmp/page; hostname -i > /alloc/data/address; exec httpd -f -h /tmp");
    let client = task("client", "until wget -qO- $(cat /alloc/data/address)/page; do sleep 0.1; done; sleep 600");
    let network = "network {\nmode = \"bridge\"\nport \"http\" { to = 80 }\n}";
    server.run_job(&format!("job \"pair\" {{\ngroup \"g\" {{\n{network}\n{web}{client}}}\n}}"));
    let port = server.await_state("pair", "active")["allocations"][0]["ports"][0]["port"].clone();

    until("one has reached the other", || server.berth(&["logs", "pair"]).stdout == "hello\n");
    assert_eq!(server.shell(&format!("busybox wget -qO- 127.0.0.1:{port}/page")).ok().stdout, "hello\n");
    engine.podman(&["network", "ls"]).says("berth-");
    server.berth(&["stop", "pair"]).ok();
    engine.podman(&["network", "ls"]).ok().never_says("berth-");
}

#[test]
fn without_its_engine_and_its_supervisor_a_container_is_still_killed_and_later_removed() {
    let (server, mut engine) = start();
    let pid = run_once(&server);

    engine.kill();
    signal(supervisor(&server), Signal::KILL);

    await_end(&server, "web");
    assert!(!is_alive(pid));
    server.berth(&["purge", "web"]).ok();
    engine.revive();
    until("it is removed", || server.berth(&["gc"]).status == 0 && engine.containers().is_empty());
}

#[test]
fn a_container_that_ends_while_its_engine_is_away_is_down_and_keeps_its_status() {
    let (server, mut engine) = start();
    let pid = run_once(&server);

    engine.kill();
    signal(pid, Signal::KILL);

    let down = server.await_job("web", "it is not ready", |job| job["allocations"][0]["ready"] == false);
    assert_tells(&down, "what the task prints meanwhile is lost");
    engine.revive();
    assert_tells(&await_end(&server, "web"), "status 137");
}

#[test]
fn a_container_keeps_its_status_when_the_engine_notes_its_end_late() {
    let (server, engine, relay) = start_with_relay();
    let pid = run_once(&server);

    let look = relay.hold("/json HTTP/1.0", || signal(pid, Signal::KILL));
    await_exited(&engine);
    look.answer(r#"{"State": {"Running": true, "Status": "running"}}"#).unwrap();

    assert_tells(&await_end(&server, "web"), "status 137");
}

#[test]
fn a_container_whose_status_the_engine_forgets_is_no_success() {
    let (server, engine, relay) = start_with_relay();
    let job = contained(&once("box", "exec sleep 600", "", ""), "");
    let output = relay.hold("/attach", || drop(server.run_job(&job))).pass_on().unwrap();
    let pid = await_pid(&server, "box", None);

    let second_attach = relay.hold("/attach", || output.shutdown(Shutdown::Both).unwrap());
    signal(pid, Signal::KILL);
    await_exited(&engine);
    second_attach.pass_on().unwrap();

    let ended = await_end(&server, "box");
    assert_eq!(ended["status"], "failed");
    assert_tells(&ended, "its status is not known");
    until("it is removed", || engine.containers().is_empty());
}

#[test]
fn a_command_in_a_container_ends_with_its_client() {
    let (server, _engine) = start();
    server.run_job(&contained(&job_file("web", "exec sleep 600", ["", "", ""]), ""));
    server.await_state("web", "active");
    let mut client = server.spawn(&["exec", "web", "--", "sh", "-c", "echo inside; exec sleep 777"]);
    client.await_line("inside");

    client.kill();

    until("it has ended", || !server.berth(&["exec", "web", "--", "ps"]).ok().stdout.contains("sleep 777"));
}

fn await_exited(engine: &Engine) {
    let container = &engine.containers()[0];
    until("it has exited", || {
        engine.podman(&["inspect", "--format", "{{.State.Status}}", container]).stdout == "exited\n"
    });
}

/// The process that holds the journal of the server's one task.
fn supervisor(server: &Server) -> u32 {
    let script = format!("find /proc/[0-9]*/fd -lname '{}/agent/live/*-0-0' 2> /dev/null | cut -d / -f 3", server.data);
    server.shell(&script).stdout.trim().parse().expect("one supervisor")
}
