//! The commands, signals and timeouts of a unit.

use berth_tests::{Server, Signal, is_alive, signal, until};

use crate::*;

/// Sends its arguments as one message of systemd's notification protocol.
const NOTIFY: &str = r#"use Socket; sub notify { socket(my $s, AF_UNIX, SOCK_DGRAM, 0);
    send($s, join("\n", @_), 0, pack_sockaddr_un($ENV{NOTIFY_SOCKET} =~ s/^@/\0/r)) or die $! }"#;

/// Loads the unit `NAME.service`, whose commands run in the sandbox.
#[track_caller]
pub fn load(server: &Server, name: &str, service: &str) {
    let unit = format!("[Service]\nWorkingDirectory={}\n{service}\n", server.path(""));
    server.berth(&["load", &server.write(&format!("{name}.service"), unit)]).ok();
}

fn note(text: &str) -> String {
    format!("/bin/sh -c 'echo {text} >> order'")
}

#[test]
fn the_commands_run_in_order_and_learn_the_main_process_and_the_result() {
    let server = Server::start();
    let lines = [
        format!("ExecCondition={}", note("condition")),
        format!("ExecStartPre={}\nExecStartPre=-/bin/false", note("pre")),
        format!("ExecStart=/bin/sleep 600\nExecStartPost={}", note("post ${MAINPID}")),
        format!("ExecReload={}\nExecStop={}", note("reload ${MAINPID}"), note("stop ${MAINPID}")),
        format!("ExecStopPost={}", note("${SERVICE_RESULT} ${EXIT_CODE} ${EXIT_STATUS}")),
    ];
    load(&server, "web", &lines.join("\n"));
    server.berth(&["start", "web"]).ok();
    let pid = await_pid(&server, "web", None);
    server.berth(&["reload", "web"]).ok();
    server.berth(&["stop", "web"]).ok();

    assert_eq!(
        server.read("order"),
        format!("condition\npre\npost {pid}\nreload {pid}\nstop {pid}\nsuccess killed TERM\n")
    );
    server.await_state("web", "inactive");
}

#[test]
fn a_crash_skips_the_stop_command_and_a_clean_exit_runs_it() {
    let server = Server::start();
    let ending = format!("ExecStop={}\nExecStopPost={}", note("stop"), note("${SERVICE_RESULT}"));
    load(&server, "web", &format!("ExecStart=/bin/sleep 600\n{ending}"));
    for (how, state) in [(Signal::KILL, "failed"), (Signal::TERM, "inactive")] {
        server.berth(&["start", "web"]).ok();
        signal(await_pid(&server, "web", None), how);
        server.await_state("web", state);
    }

    assert_eq!(server.read("order"), "signal\nstop\nsuccess\n");
}

#[test]
fn each_type_has_its_own_idea_of_a_failed_start() {
    let server = Server::start();
    for (name, service, status, state) in [
        ("simple", "ExecStart=/no/such", 0, "failed"),
        ("exec", "Type=exec\nExecStart=/no/such", 1, "failed"),
        ("oneshot", "Type=oneshot\nExecStart=/bin/true\nExecStart=/bin/false", 1, "failed"),
        ("listed", "Type=oneshot\nSuccessExitStatus=1\nExecStart=/bin/false", 0, "inactive"),
        ("remains", "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true", 0, "active"),
        ("silent", "Type=notify\nExecStart=/bin/true", 1, "failed"),
        ("slow", "Type=notify\nTimeoutStartSec=100ms\nExecStart=/bin/sleep 600", 1, "failed"),
        ("skipped", "ExecCondition=/bin/false\nExecStart=/bin/sleep 600", 0, "inactive"),
        ("unmet", "ExecStart=/bin/sleep 600\n[Unit]\nConditionPathExists=/no/such", 0, "inactive"),
    ] {
        load(&server, name, service);
        server.berth(&["start", name]).exits(status);
        server.await_state(name, state);
    }
}

#[test]
fn a_notifying_daemon_is_active_when_it_says_so_even_if_the_agent_was_away() {
    let mut server = Server::start();
    server.write(
        "daemon.pl",
        format!("{NOTIFY} `echo > waits; {}`; notify('READY=1'); `echo > said`; sleep 600", gate(&server, "go")),
    );
    load(&server, "web", "Type=notify\nExecStart=/usr/bin/perl daemon.pl");
    server.berth(&["start", "web", "--no-block"]).ok();
    await_lines(&server, "waits", 1);
    assert_eq!(server.job("web")["state"], "activating");
    server.kill();
    server.write("go", "");
    await_lines(&server, "said", 1);
    server.restart();

    server.await_state("web", "active");
}

#[test]
fn a_daemon_that_stops_feeding_its_watchdog_is_aborted() {
    let server = Server::start();
    server.write("daemon.pl", format!("{NOTIFY} notify('READY=1'); notify('WATCHDOG=1'); sleep 600"));
    let report = format!("ExecStopPost={}", note("${SERVICE_RESULT} ${EXIT_STATUS}"));
    load(
        &server,
        "web",
        &format!("Type=notify\nWatchdogSec=200ms\nLimitCORE=0\nExecStart=/usr/bin/perl daemon.pl\n{report}"),
    );
    server.berth(&["start", "web"]).ok();

    server.await_state("web", "failed");
    assert_eq!(server.read("order"), "watchdog ABRT\n");
}

#[test]
fn a_forking_daemon_is_followed_by_its_pid_file_however_late_that_comes() {
    let server = Server::start();
    server.write(
        "daemon.sh",
        format!("sleep 600 &\nsh -c '{}; echo $$ > web.pid; exec sleep 600' &\necho > forked", gate(&server, "go")),
    );
    load(&server, "web", &format!("Type=forking\nPIDFile={}\nExecStart=/bin/sh daemon.sh", server.path("web.pid")));
    server.berth(&["start", "web", "--no-block"]).ok();
    await_lines(&server, "forked", 1);
    server.write("go", "");
    server.await_state("web", "active");
    let pid = await_number(&server, "web.pid");

    assert_eq!(await_pid(&server, "web", None), pid);
    signal(pid, Signal::KILL);
    server.await_state("web", "failed");
    assert!(!server.exists("web.pid"));
}

#[test]
fn the_kill_mode_says_who_is_signalled() {
    let server = Server::start();
    let child = "trap 'echo > $1.term; exit' TERM; echo $$ > $1.pid; while :; do sleep 0.02; done";
    server.write("child.sh", child);
    for (mode, is_asked, survives) in
        [("control-group", true, false), ("mixed", false, false), ("process", false, true)]
    {
        load(&server, mode, &format!("KillMode={mode}\nExecStart=/bin/sh -c 'sh child.sh {mode} & exec sleep 600'"));
        server.berth(&["start", mode]).ok();
        let pid = await_number(&server, &format!("{mode}.pid"));
        server.berth(&["stop", mode]).ok();

        assert_eq!((server.exists(&format!("{mode}.term")), is_alive(pid)), (is_asked, survives), "{mode}");
    }
}

#[test]
fn a_daemon_that_outlasts_its_stop_timeout_is_killed_and_has_failed() {
    let server = Server::start();
    load(
        &server,
        "web",
        "TimeoutStopSec=100ms\nExecStart=/bin/sh -c 'trap \"\" TERM; echo $$$$ > pid; exec sleep 600'",
    );
    server.berth(&["start", "web"]).ok();
    let pid = await_number(&server, "pid");
    server.berth(&["stop", "web", "--no-block"]).ok();

    assert_tells(&server.await_state("web", "failed"), "did not stop within 100ms");
    until("it is gone", || !is_alive(pid));
}

#[test]
fn a_failed_reload_is_told_and_leaves_the_daemon_running() {
    let server = Server::start();
    load(&server, "web", "ExecStart=/bin/sleep 600\nExecReload=/bin/false");
    server.berth(&["start", "web"]).ok();
    let pid = await_pid(&server, "web", None);

    server.berth(&["reload", "web"]).exits(1).says("reload command /bin/false exited with status 1");
    assert_eq!(pids(&server.await_state("web", "active")), [pid]);
}

#[test]
fn the_environment_limits_and_mask_reach_the_process() {
    let server = Server::start();
    let file = server.write("settings", "\u{feff}# a comment\r\nB=\"from the file\"\r\nWORDS=one two");
    let settings =
        format!("Environment=A=1 B=2\nEnvironmentFile={file}\nEnvironmentFile=-/no/such\nUMask=0027\nLimitNOFILE=77");
    let commands = "ExecStart=/usr/bin/printf [%%s] ${A} ${B} $WORDS $UNSET\nExecStart=/bin/sh -c 'umask; ulimit -n'";
    load(&server, "show", &format!("Type=oneshot\n{settings}\n{commands}"));
    server.berth(&["start", "show"]).ok();

    assert_eq!(output(&server, "show"), "[1][from the file][one][two]0027\n77\n");
}
