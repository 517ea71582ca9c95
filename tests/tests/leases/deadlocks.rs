//! Declared waits, and the deadlocks that they make.

use berth_tests::{Process, Server, Signal, batch, until};

use crate::support::{await_pool, holding, lease_run, serve, until_file};

/// Each leases a copy and then waits for the build before. The last three take all the slots first.
fn ten_builds(server: &Server, flags: &str) -> Vec<Process> {
    let start = |number: u32| {
        let turn = if number == 1 { "true".to_owned() } else { format!("berth wait build-{}", number - 1) };
        let script = format!("echo building; {turn}; echo {number} >> finished");
        let mut build = lease_run(server, &format!("copies --holder build-{number} {flags}"), &script);
        build.await_line(if number > 7 { "building" } else { "berth: " });
        build
    };
    (1..=10).rev().map(start).collect()
}

fn copies(on_deadlock: &str) -> Server {
    let hooks = "create = \"touch made\"\nprepare = \"true\"\nclean = \"true\"\nnotify = \"echo $BERTH_EVENT >> SANDBOX/notified\"";
    serve(&format!("pool \"copies\" {{\nlimit = 3\non_deadlock = \"{on_deadlock}\"\n{hooks}\n}}"))
}

#[test]
fn with_report_why_prints_the_chain_and_nobody_is_evicted() {
    let server = copies("report");
    let mut builds = ten_builds(&server, "--retry");

    until("notify has run", || server.read("notified").contains("deadlock"));
    let why = server.berth(&["why", "build-1"]).ok().says("deadlock");
    why.says("build-8 holds copies and waits for build-7").says("build-7 waits for pool copies (held by");
    assert!(builds.iter_mut().all(Process::is_running));
    assert_eq!(server.read("finished"), "");
}

#[test]
fn with_evict_and_retry_all_ten_builds_finish_in_order() {
    let server = copies("evict");
    ten_builds(&server, "--retry").iter_mut().for_each(|build| drop(build.wait().ok()));
    assert_eq!(server.read("finished").split_whitespace().collect::<Vec<_>>().join(" "), "1 2 3 4 5 6 7 8 9 10");
}

#[test]
fn of_two_that_each_want_what_the_other_has_the_younger_exits_75_with_the_chain() {
    let server = serve("pool \"left\" { limit = 1 }\npool \"right\" { limit = 1 }");
    let start = |holder: &str, has: &str, wants: &str| {
        let script = format!("echo running; {}; berth lease run {wants} -- true", until_file("go"));
        let mut run = lease_run(&server, &format!("{has} --holder {holder}"), &script);
        run.await_line("running");
        run
    };
    let (mut older, mut younger) = (start("older", "left", "right"), start("younger", "right", "left"));
    server.write("go", "");

    younger.wait().exits(75).says("deadlock").says("older holds left and waits for pool right");
    older.wait().ok();
}

#[test]
fn a_holder_of_the_only_slot_that_asks_again_is_not_retried_for_ever() {
    let server = serve(r#"pool "one" { limit = 1 }"#);
    let mut run = lease_run(&server, "one --retry", "echo try >> tries; berth lease run one -- true");
    run.wait().exits(75).says("deadlock");
    assert_eq!(server.read("tries"), "try\n");
}

#[test]
fn nested_commands_that_run_side_by_side_take_turns() {
    let server = serve("pool \"builds\" { limit = 1 }\npool \"board\" { limit = 1 }");
    let nested = format!("berth lease run board -- sh -c '{}; echo >> turns'", until_file("go"));
    let mut build = lease_run(&server, "builds", &format!("{nested} & {nested} & wait"));
    build.await_line("number 1 in line");
    server.write("go", "");
    build.wait().ok();
    assert_eq!(server.read("turns"), "\n\n");
}

#[test]
fn a_cycle_that_a_running_holder_can_break_is_left_alone() {
    let server = serve(r#"pool "two" { limit = 2 }"#);
    let mut c = holding(&server, "two --holder c");
    let mut a = lease_run(&server, "two --holder a", "berth wait b");
    a.await_line("b has not been seen yet");
    server.berth(&["why", "a"]).ok().says("b has not been seen yet");
    let mut b = lease_run(&server, "two --holder b", "true");
    let pool = await_pool(&server, "two", "b is queued", |pool| pool["queued"] == 1);

    assert_eq!(pool["failures"].as_array().map(Vec::len), Some(0));
    server.write("go", "");
    [&mut a, &mut b, &mut c].into_iter().for_each(|run| drop(run.wait().ok()));
}

#[test]
fn wait_tells_how_a_holder_or_a_job_ended() {
    let server = serve(r#"pool "one" { limit = 1 }"#);
    let mut early = server.spawn(&["wait", "good"]);
    early.await_line("not been seen");
    lease_run(&server, "one --holder good", "true").wait().ok();
    lease_run(&server, "one --holder bad", "false").wait().exits(1);
    early.wait().ok();
    server.berth(&["wait", "good"]).ok();
    server.berth(&["wait", "bad"]).exits(1).says("bad failed");

    server.run_job(&batch("passes", "true"));
    server.berth(&["wait", "passes"]).ok();
    server.run_job(&batch("endless", "sleep 600"));
    let mut waiter = server.spawn(&["wait", "endless"]);
    waiter.await_line("has not finished");
    server.berth(&["purge", "endless"]).ok();
    waiter.wait().exits(1).says("purged");
}

#[test]
fn a_wait_that_is_given_up_leaves_the_graph() {
    let server = serve(r#"pool "one" { limit = 1 }"#);
    let _holder = holding(&server, "one --holder a");
    server.berth(&["wait", "b", "--holder", "a", "--timeout", "100ms"]).exits(1).says("within 100ms");
    let mut wait = server.spawn(&["wait", "c", "--holder", "a"]);
    wait.await_line("not been seen");
    wait.signal(Signal::TERM);
    wait.wait().exits(143);
    server.berth(&["why", "a"]).ok().never_says("waits for");
}
