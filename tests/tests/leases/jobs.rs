//! Leases for jobs, from both file formats.

use berth_tests::{Process, Server, allocations, job_file, until};

use crate::{
    exclusion::{ALONE, STUBBORN},
    support::{apply, await_pid, await_pool, each, holding, lease_run, serve, until_file},
};

const ONE: &str = r#"pool "one" { limit = 1 }"#;

fn leasing(name: &str, script: &str, job: &str) -> String {
    job_file(name, script, [job, "lease \"one\" {\nkey = \"k\"\n}", "kill_timeout = \"500ms\""])
}

#[test]
fn a_nomad_job_waits_for_its_lease_and_gives_it_back_when_it_ends() {
    let server = serve(ONE);
    let mut holder = holding(&server, "one --holder nightly");
    server.run_job(&leasing(
        "report",
        &format!("echo $BERTH_POOL $BERTH_KEY > {}", server.path("told")),
        "type = \"batch\"",
    ));
    await_pool(&server, "one", "the job is queued", |pool| pool["queued"] == 1);
    server.berth(&["why", "report"]).ok().says("nightly holds one");

    server.write("go", "");

    holder.wait().ok();
    server.berth(&["wait", "report"]).ok();
    assert_eq!(server.read("told"), "one k\n");
    await_pool(&server, "one", "the slot is free", |pool| pool["used"] == 0);
}

#[test]
fn a_unit_holds_its_lease_until_it_is_stopped() {
    let server = serve(ONE);
    let unit = server.write("flasher.service", "[Service]\nExecStart=/bin/sleep 600\n[X-Berth]\nLease=one\n");
    server.berth(&["run", &unit]).ok();
    lease_run(&server, "one --wait never", "true").wait().exits(75).says("flasher");
    server.berth(&["stop", "flasher"]).ok();
    lease_run(&server, "one --wait never", "true").wait().ok();
}

#[test]
fn run_and_status_say_that_a_job_waits_for_its_lease() {
    let server = serve(ONE);
    let _holder = holding(&server, "one --holder nightly");
    let unit = server.write("flasher.service", "[Service]\nExecStart=/bin/sleep 600\n[X-Berth]\nLease=one\n");
    let mut run = server.spawn(&["run", &unit]);

    run.await_line("nightly holds one");
    server.berth(&["status", "flasher"]).ok().says("waits for a lease");

    server.write("go", "");
    run.wait().ok();
    server.berth(&["status", "flasher"]).ok().never_says("waits for a lease");
}

/// A job with the only slot, and a waiter that checks that the job is dead.
fn contend(server: &Server) -> Process {
    let script = server.write("stubborn.sh", STUBBORN.replace("SANDBOX", &server.path("")));
    server.run_job(&leasing("holder", &format!("exec sh {script}"), ""));
    await_pid(server, "first.pid");
    let mut waiter = lease_run(server, "one", ALONE);
    waiter.await_line("number 1 in line");
    waiter
}

#[test]
fn a_purged_job_keeps_its_lease_until_its_task_is_dead() {
    let server = serve(ONE);
    let mut waiter = contend(&server);
    server.berth(&["purge", "holder"]).ok();
    waiter.wait().ok();
}

#[test]
fn the_task_of_a_frozen_or_killed_agent_is_dead_before_the_next_grant() {
    for fault in [Process::freeze, Process::kill] {
        let server = Server::with(&["--no-agent", "--node-ttl", "8s"]);
        apply(&server, ONE);
        let mut agent = server.agent("far", &[]);
        let mut waiter = contend(&server);
        fault(&mut agent);
        waiter.wait().ok();
    }
}

#[test]
fn a_job_is_placed_where_its_resource_is_and_waits_while_that_node_is_away() {
    let server = serve("pool \"one\" {\nresource \"board\" {\nnode = \"lab\"\n}\n}");
    server.run_job(&leasing("flasher", "test -d $BERTH_RESOURCE_DIR && exec sleep 600", ""));
    await_pool(&server, "one", "the job is queued", |pool| pool["queued"] == 1);
    server.berth(&["why", "flasher"]).ok().says("node lab");

    let _lab = server.agent("lab", &[]);

    assert_eq!(allocations(&server.await_state("flasher", "active"), "running")[0]["node"], "lab");
}

#[test]
fn a_deadlock_through_a_job_and_its_ordering_is_broken() {
    let server = serve(ONE);
    let unit =
        |name: &str, more: &str| server.write(name, format!("[Service]\nType=oneshot\nExecStart=/bin/true\n{more}"));
    let units = [
        unit("migrate.service", "[X-Berth]\nLease=one\n"),
        unit("deploy.service", "[Unit]\nRequires=migrate.service\nAfter=migrate.service\n"),
    ];
    server.berth(&["load", &units[0], &units[1]]).ok();
    let mut script =
        lease_run(&server, "one --holder script", &format!("echo running; {}; berth wait deploy", until_file("go")));
    script.await_line("running");
    server.berth(&["start", "deploy", "--no-block"]).ok();
    until("migrate is queued", || each(&crate::support::pool(&server, "one"), "leases", "state") == ["held", "queued"]);

    server.write("go", "");

    script.wait().exits(75).says("deadlock").says("migrate");
    server.berth(&["wait", "deploy"]).ok();
}
