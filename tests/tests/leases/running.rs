//! `berth lease run`.

use std::{io::Write, process::Stdio};

use berth_tests::{Process, Signal, until};

use crate::support::{apply, await_pool, each, holding, lease_run, pool, serve, until_file};

const ONE: &str = r#"pool "one" { limit = 1 }"#;
const BOARDS: &str = r#"
    pool "deploys" { limit = 1 }
    pool "boards" {
      resource "rpi" {
        labels = { arch = "arm64" }
        env    = { SERIAL = "/dev/ttyUSB0" }
      }
      resource "nuc" {
        labels = { arch = "amd64" }
        env    = { SERIAL = "/dev/ttyUSB1" }
      }
    }"#;

#[test]
fn of_ten_requests_for_six_slots_four_fail_at_once_with_wait_never() {
    let server = serve(r#"pool "six" { limit = 6 }"#);
    let mut runs: Vec<_> = (0..10).map(|_| lease_run(&server, "six --wait never", &until_file("go"))).collect();

    until("four have failed", || runs.iter_mut().map(Process::is_running).filter(|runs| !runs).count() == 4);
    server.write("go", "");

    let (refused, served): (Vec<_>, Vec<_>) = runs.iter_mut().map(Process::wait).partition(|ran| ran.status == 75);
    assert_eq!((refused.len(), served.iter().filter(|ran| ran.status == 0).count()), (4, 6));
    refused.into_iter().for_each(|ran| drop(ran.says("pool six is full (6 of 6 held")));
}

#[test]
fn ten_requests_for_six_slots_all_finish_by_default() {
    let server = serve(r#"pool "six" { limit = 6 }"#);
    let mut runs: Vec<_> = (0..10).map(|_| lease_run(&server, "six", &until_file("go"))).collect();

    await_pool(&server, "six", "six hold and four wait", |pool| pool["leased"] == 6 && pool["queued"] == 4);
    server.write("go", "");

    runs.iter_mut().for_each(|run| drop(run.wait().ok()));
    let after = pool(&server, "six");
    assert_eq!((each(&after, "leases", "id").len(), &after["waits"]["grants"]), (0, &10.into()));
}

#[test]
fn a_waiter_sees_its_place_and_the_holder_and_ctrl_c_cancels_it() {
    let server = serve(ONE);
    let _holder = holding(&server, "one --holder nightly");
    let mut waiter = lease_run(&server, "one", "touch ran");

    assert!(waiter.await_line("number 1 in line").contains("by nightly"));
    waiter.signal(Signal::INT);

    waiter.wait().exits(130).says("the request was cancelled");
    assert_eq!(each(&pool(&server, "one"), "leases", "holder"), ["nightly"]);
    assert!(!server.exists("ran"));
}

#[test]
fn a_wait_with_a_limit_ends_with_75_and_names_the_holder() {
    let server = serve(ONE);
    let _holder = holding(&server, "one --holder nightly");
    lease_run(&server, "one --wait 200ms", "true").wait().exits(75).says("timed out").says("nightly");
}

#[test]
fn the_status_input_and_signals_are_those_of_the_command() {
    let server = serve(ONE);
    lease_run(&server, "one", "exit 3").wait().exits(3);
    assert_eq!(server.shell("echo hello | berth lease run one -- cat").ok().stdout, "hello\n");
    server.berth(&["lease", "run", "one", "--", "/no/such/program"]).exits(127);
    assert_eq!(server.berth(&["lease", "run", "one", "--json", "--", "echo", "noise"]).ok().json()["status"], 0);

    let mut run = lease_run(&server, "one", &format!("trap 'exit 9' TERM; echo running; {}", until_file("go")));
    run.await_line("running");
    run.signal(Signal::TERM);
    run.wait().exits(9);
    assert_eq!(pool(&server, "one")["used"], 0);
}

#[test]
fn the_command_has_the_terminal_and_its_ctrl_c() {
    let server = serve(ONE);
    let prompt = format!("trap 'exit 7' INT; read answer </dev/tty; echo \"got $answer\"; {}", until_file("go"));
    let run = format!("exec berth lease run one -- sh {}", server.write("prompt.sh", prompt));
    let mut terminal = server.launch(server.program("script").args(["-qec", &run, "/dev/null"]).stdin(Stdio::piped()));
    let mut keyboard = terminal.take_stdin();

    keyboard.write_all(b"yes\n").unwrap();
    terminal.await_line("got yes");
    keyboard.write_all(b"\x03").unwrap();

    terminal.wait().exits(7);
    assert_eq!(pool(&server, "one")["used"], 0);
}

#[test]
fn ctrl_c_ends_the_shell_loop_around_a_holder_a_waiter_or_a_wait() {
    let server = serve(BOARDS);
    let _holder = holding(&server, "deploys");
    for (command, sign) in [
        ("lease run boards -- sh -c 'echo running; exec sleep 600'", "running"),
        ("lease run deploys -- true", "number 1 in line"),
        ("lease acquire deploys", "number 1 in line"),
        ("wait nobody", "not been seen"),
    ] {
        let script = server.write("loop.sh", format!("for round in 1 2; do berth {command}; exit 9; done"));
        let run = format!("exec bash {script}");
        let mut terminal =
            server.launch(server.program("script").args(["-qec", &run, "/dev/null"]).stdin(Stdio::piped()));
        let mut keyboard = terminal.take_stdin();
        terminal.await_line(sign);

        keyboard.write_all(b"\x03").unwrap();

        terminal.wait().exits(130);
        assert_eq!((&pool(&server, "boards")["used"], &pool(&server, "deploys")["queued"]), (&0.into(), &0.into()));
    }
}

#[test]
fn a_signal_that_kills_the_command_gives_a_shells_status_and_frees_the_slot() {
    let server = serve(ONE);
    for signal in [Signal::HUP, Signal::INT, Signal::USR1, Signal::ALARM, Signal::TERM] {
        let mut run = lease_run(&server, "one --json", "echo running; exec sleep 600");
        run.await_line("running");
        run.signal(signal);
        let status = 128 + signal.as_raw();
        assert_eq!(run.wait().exits(status).json()["status"], status);
        assert_eq!(pool(&server, "one")["used"], 0);
    }
}

#[test]
fn the_command_learns_how_to_reach_its_resources() {
    let server = serve(BOARDS);
    let told = |flags, script| lease_run(&server, flags, script).wait().ok().stdout;

    let one =
        told("boards deploys --label arch=amd64 --holder h", "echo $BERTH_POOL $BERTH_RESOURCE $SERIAL $BERTH_HOLDER");
    assert_eq!(one, "boards nuc /dev/ttyUSB1 h\n");
    let both = told("boards --count 2", "printf '%s\\n' $BOARDS_0_SERIAL $BOARDS_1_SERIAL | sort");
    assert_eq!(both, "/dev/ttyUSB0\n/dev/ttyUSB1\n");
    assert_eq!(told("boards --holder outer", "berth lease run deploys -- sh -c 'echo $BERTH_HOLDER'"), "outer\n");
}

#[test]
fn what_can_never_be_served_is_refused_with_the_cause() {
    let server = serve(BOARDS);
    let run = |flags| lease_run(&server, flags, "true").wait();
    run("boards --count 3").exits(75).says("can never give 3 slots");
    run("boards --label arch=riscv").exits(75).says("arch=riscv");
    run("bords").exits(1).says("the pools are boards and deploys");
    run("boards --key --upload-pack=x").exits(2).says("starts with \"-\"");
}

#[test]
fn a_stuck_holder_is_named_notified_of_and_ended_by_max_hold() {
    let settings = r#"limit = 1
        stall_after = "100ms"
        notify = "echo \"$BERTH_EVENT $BERTH_MESSAGE\" >> SANDBOX/notified""#;
    let server = serve(&format!("pool \"one\" {{\n{settings}\n}}"));
    let mut stuck = holding(&server, "one --holder endless");
    let mut waiter = lease_run(&server, "one --holder next", "true");

    until("notify has run", || server.read("notified").contains("stall next has waited"));
    server.berth(&["why", "next"]).ok().says("endless holds one");
    server.berth(&["status"]).ok().says("next has waited");
    let mut leaver = lease_run(&server, "one --holder leaver", "true");
    until("it has stalled too", || server.berth(&["status"]).stdout.contains("leaver has waited"));
    leaver.signal(Signal::TERM);
    leaver.wait();
    until("the pool is named instead", || server.berth(&["status"]).stdout.contains("its stall_after: 1"));
    apply(&server, &format!("pool \"one\" {{\n{settings}\nmax_hold = \"6s\"\n}}"));

    stuck.wait().exits(75).says("max_hold");
    waiter.wait().ok();
}

#[test]
fn pool_status_shows_the_past_and_the_metrics_show_the_present() {
    let server = serve(ONE);
    let mut holder = holding(&server, "one --holder nightly");
    let position = server.berth(&["status", "--json"]).ok().json()["position"].to_string();
    server.berth(&["pool", "status", "one"]).ok().says("1 of 1").says("nightly");
    let scraped = server.api.request(reqwest::Method::GET, "/metrics").send().and_then(|answer| answer.text()).unwrap();
    assert!(
        scraped.lines().any(|line| line.contains("pool=\"one\"") && line.contains("leased") && line.ends_with(" 1"))
    );
    server.write("go", "");
    holder.wait().ok();

    let then = server.berth(&["pool", "status", "one", "--at", &position, "--json"]).ok().json();
    assert_eq!(each(&then, "leases", "holder"), ["nightly"]);
    assert_eq!(pool(&server, "one")["leased"], 0);
}

#[test]
fn a_program_that_is_missing_is_an_error_with_its_code_under_json() {
    let server = serve(r#"pool "one" { limit = 1 }"#);
    let error = server.berth(&["lease", "run", "--json", "one", "--", "/no/such"]).exits(127).json();
    assert!(error["code"] == "cannot_run" && error["detail"].to_string().contains("/no/such"), "{error}");
}
