//! Hooks that fail, and the operator's overrides.

use berth_tests::{Server, Signal, is_alive, until};

use crate::support::{apply, await_pid, await_pool, each, holding, lease_run, pool, serve};

fn on_demand(settings: &str) -> Server {
    serve(&format!("pool \"p\" {{\nlimit = 1\n{settings}\n}}"))
}

fn board(clean: &str) -> String {
    format!("pool \"p\" {{\nclean = \"{clean}\"\nresource \"board\" {{}}\n}}")
}

#[test]
fn keys_and_parameters_reach_hooks_as_text_and_their_output_reaches_the_command() {
    let server = on_demand(
        r#"create = "printf 'MADE=%s\\n' \"$BERTH_KEY\" >> \"$BERTH_OUTPUT\"; touch marker"
        prepare = "printf 'REV=%s\\n' \"$BERTH_PARAM_REV\" >> \"$BERTH_OUTPUT\"""#,
    );
    let script = r#"test -e "$BERTH_RESOURCE_DIR/marker" && printf '%s|%s' "$MADE" "$REV""#;
    let ran =
        server.berth(&["lease", "run", "p", "--key", "../a b;$(id)", "--param", "rev=`id`", "--", "sh", "-c", script]);
    assert_eq!(ran.ok().stdout, "../a b;$(id)|`id`");
}

#[test]
fn a_create_that_keeps_failing_fails_the_waiter_with_its_output_and_leaks_nothing() {
    let server = on_demand(
        r#"create = "echo create $BERTH_ATTEMPT >> SANDBOX/log; echo no space left >&2; exit 1"
        destroy = "echo destroy >> SANDBOX/log""#,
    );
    lease_run(&server, "p --wait never", "true").wait().exits(75).says("no space left");
    let pool = await_pool(&server, "p", "the leftovers are gone", |pool| pool["used"] == 0);
    assert_eq!(server.read("log"), "create 1\ndestroy\ncreate 2\ndestroy\ncreate 3\ndestroy\n");
    assert!(pool["failures"][0]["message"].as_str().unwrap().contains("no space left"));
}

#[test]
fn prepare_with_status_75_gets_the_request_another_resource() {
    let server = on_demand(r#"prepare = "echo $BERTH_RESOURCE >> SANDBOX/tried; [ $BERTH_ATTEMPT -gt 1 ] || exit 75""#);
    let granted = lease_run(&server, "p", "echo $BERTH_RESOURCE").wait().ok().stdout;
    let tried = server.read("tried");
    assert!(tried.lines().count() == 2 && tried.ends_with(&granted) && !tried.starts_with(&granted), "{tried}");
}

#[test]
fn a_hook_that_hangs_is_killed_at_its_timeout() {
    let server =
        on_demand("hook_timeout = \"5s\"\nprepare = \"echo $$ > SANDBOX/hook.pid; echo stuck here; exec sleep 600\"");
    lease_run(&server, "p", "true").wait().exits(75).says("stuck here");
    assert!(!is_alive(await_pid(&server, "hook.pid")));
}

#[test]
fn a_prepare_that_is_cut_off_is_dead_before_the_next_lease() {
    let server =
        on_demand(r#"prepare = "[ -e SANDBOX/first.pid ] || { echo $$ > SANDBOX/first.pid; exec sleep 600; }""#);
    let mut first = lease_run(&server, "p", "true");
    await_pid(&server, "first.pid");
    let mut second = lease_run(&server, "p", crate::exclusion::ALONE);
    first.signal(Signal::INT);
    second.wait().ok();
}

#[test]
fn a_broken_cleaner_degrades_the_pool_until_it_is_mended() {
    let server = serve(&board("echo the relay is stuck; false"));
    lease_run(&server, "p", "true").wait().ok();
    await_pool(&server, "p", "the board is quarantined", |pool| each(pool, "resources", "state") == ["quarantined"]);
    server.berth(&["pool", "status", "p"]).ok().says("degraded").says("the relay is stuck");
    let mut waiter = lease_run(&server, "p --holder next", "true");
    waiter.await_line("board is quarantined");
    server.berth(&["why", "next"]).ok().says("the relay is stuck");

    apply(&server, &board("true"));

    waiter.wait().ok();
    assert!(pool(&server, "p")["degraded"].is_null());
}

#[test]
fn a_resource_that_cannot_be_destroyed_keeps_its_slot_until_it_is_forgotten() {
    let server = on_demand("create = \"true\"\nclean = \"false\"\ndestroy = \"echo still mounted; false\"");
    lease_run(&server, "p", "true").wait().ok();
    let pool = await_pool(&server, "p", "it is quarantined", |pool| pool["quarantined"] == 1);
    lease_run(&server, "p --wait never", "true").wait().exits(75).says("quarantined");

    server.berth(&["pool", "forget", each(&pool, "resources", "id")[0]]).ok();

    lease_run(&server, "p --wait never", "true").wait().ok();
}

#[test]
fn a_waiter_is_told_how_to_get_a_destroyed_inventory_back() {
    let server = serve(&board("true"));
    server.berth(&["pool", "destroy", "board"]).ok();
    await_pool(&server, "p", "it is gone", |pool| each(pool, "resources", "id").is_empty());
    let mut waiter = lease_run(&server, "p", "true");
    waiter.await_line("has no resource left; `berth pool apply`");

    apply(&server, &board("true"));

    waiter.wait().ok();
}

#[test]
fn a_disabled_resource_leaves_service_after_its_lease() {
    let server = serve(&board("true"));
    let mut holder = holding(&server, "p");
    server.berth(&["pool", "disable", "board"]).ok();
    server.berth(&["pool", "forget", "board"]).exits(1).says("is held by");
    server.write("go", "");
    holder.wait().ok();
    await_pool(&server, "p", "it is clean", |pool| each(pool, "resources", "state") == ["idle"]);

    lease_run(&server, "p --wait never", "true").wait().exits(75).says("board is disabled");
    server.berth(&["pool", "enable", "board"]).ok();
    lease_run(&server, "p --wait never", "true").wait().ok();
}

#[test]
fn a_pool_rests_at_min_idle_and_its_removal_destroys_everything() {
    let server = serve(
        r#"pool "p" {
          limit        = 3
          min_idle     = 1
          idle_timeout = "200ms"
          create       = "mkdir -p SANDBOX/made/$BERTH_RESOURCE"
          destroy      = "rm -rf SANDBOX/made/$BERTH_RESOURCE"
        }"#,
    );
    let made = || std::fs::read_dir(server.path("made")).map_or(0, Iterator::count);
    lease_run(&server, "p --count 3", "test $(ls made | wc -l) = 3").wait().ok();
    await_pool(&server, "p", "one is left", |pool| pool["used"] == 1);
    assert_eq!(made(), 1);

    server.berth(&["pool", "remove", "p"]).ok();

    until("the pool is gone", || server.berth(&["pool", "status", "p"]).status == 1);
    assert_eq!(made(), 0);
}

#[test]
fn a_hook_survives_a_killed_server_and_runs_once() {
    let mut server =
        on_demand(r#"create = "echo $$ >> SANDBOX/hook.pid; until [ -e SANDBOX/go ]; do sleep 0.05; done""#);
    let mut run = lease_run(&server, "p", "true");
    await_pid(&server, "hook.pid");
    server.restart();
    server.write("go", "");
    run.wait().ok();
    assert_eq!(server.read("hook.pid").lines().count(), 1);
}
