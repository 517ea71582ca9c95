//! `plan`, updates, canaries, `history`, `revert` and `scale`.

use berth_tests::{Server, allocations, job_file, pids};
use serde_json::{Value, json};

use crate::run;

/// The release `bad` exits at once.
fn web(release: &str, count: u32, update: &str) -> String {
    // However late its exit is reported, it must not pass for healthy.
    let trial = if release == "bad" { "1m" } else { "300ms" };
    let update = format!("update {{\n min_healthy_time = \"{trial}\"\n progress_deadline = \"0s\"\n {update}\n }}");
    let group = format!("count = {count}\n restart {{\n attempts = 0\n }}\n {update}");
    job_file(
        "web",
        "[ $RELEASE != bad ] && exec sleep 600",
        ["", &group, &format!("env {{ RELEASE = \"{release}\" }}")],
    )
}

/// Those of the allocations that run, sorted.
fn versions(job: &Value) -> Vec<u64> {
    let mut versions: Vec<_> = allocations(job, "running").iter().filter_map(|row| row["version"].as_u64()).collect();
    versions.sort_unstable();
    versions
}

#[test]
fn run_follows_an_update_to_its_end_and_revert_undoes_it() {
    let server = Server::start();
    run(&server, &web("one", 2, "")).ok();
    run(&server, &web("two", 2, "")).ok().says("of version 1 is successful");
    assert!(versions(&server.job("web")).ends_with(&[1, 1]));
    server.await_job("web", "the old ones have gone", |job| versions(job) == [1, 1]);
    server.berth(&["history", "web", "--diff"]).ok().says(r#"groups[main].tasks[task].env.RELEASE: "one" => "two""#);

    server.berth(&["revert", "web", "0"]).ok().says("of version 2 is successful");
    let history = server.berth(&["history", "web", "--json"]).ok().json();
    assert_eq!(history["versions"][0]["spec"], history["versions"][2]["spec"]);
    assert_eq!(server.berth(&["deployment", "list", "--json"]).ok().json()["deployments"].as_array().unwrap().len(), 3);
    server.berth(&["revert", "web", "9"]).exits(1).says("9");
}

#[test]
fn a_bad_version_fails_run_and_is_reverted() {
    let server = Server::start();
    run(&server, &web("one", 2, "auto_revert = true")).ok();
    server.write("job.nomad", web("bad", 2, "auto_revert = true"));
    let failed = server.berth(&["run", "job.nomad", "--json"]).exits(1).says("exited with status 1");
    assert_eq!(failed.json()["code"], "deployment_failed");
    server.await_job("web", "the stable spec runs again", |job| versions(job) == [2, 2]);
}

#[test]
fn canaries_wait_beside_the_old_allocations_until_they_are_promoted_or_failed() {
    let server = Server::start();
    run(&server, &web("one", 2, "canary = 1")).ok();
    run(&server, &web("two", 2, "canary = 1")).ok().says("berth deployment promote web");
    assert_eq!(versions(&server.job("web")), [0, 0, 1]);
    server.berth(&["deployment", "promote", "web"]).ok().says("is successful");
    let promoted = server.await_job("web", "the old ones have gone", |job| versions(job) == [1, 1]);

    run(&server, &web("three", 2, "canary = 1")).ok();
    server.berth(&["deployment", "fail", "web"]).ok();
    server.berth(&["deployment", "status", "web"]).ok().says("failed");
    server.berth(&["deployment", "promote", "web"]).exits(1).says("has ended as failed");
    server.await_job("web", "the canary has gone", |job| pids(job) == pids(&promoted));
}

#[test]
fn scale_keeps_what_runs() {
    let server = Server::start();
    run(&server, &web("one", 1, "")).ok();
    let first = pids(&server.job("web"));
    server.berth(&["scale", "web", "3"]).ok();
    let scaled = pids(&server.job("web"));
    assert!(scaled.len() == 3 && scaled.contains(&first[0]), "{scaled:?}");

    server.berth(&["scale", "web", "main", "1"]).ok();
    server.await_job("web", "only the first is left", |job| pids(job) == first);
    server.berth(&["scale", "web", "other", "1"]).exits(2).says("other");
    server.berth(&["scale", "web", "many"]).exits(2);
}

#[test]
fn plan_shows_the_change_and_makes_none() {
    let server = Server::with(&["--memory", "1000"]);
    server.write("job.nomad", web("one", 2, ""));
    server.berth(&["plan", "job.nomad"]).ok().says("new job").says("2 to place");
    assert_eq!(server.job("web"), json!(null));

    server.berth(&["run", "job.nomad"]).ok();
    server.berth(&["plan", "job.nomad"]).ok().says("unchanged");
    let before = server.berth(&["status", "--json"]).ok().json();

    server.write("job.nomad", web("two", 2, ""));
    server
        .berth(&["plan", "job.nomad"])
        .ok()
        .says(r#"RELEASE: "one" => "two" (forces replacement)"#)
        .says("2 to replace");
    server.write("job.nomad", web("one", 5, ""));
    let planned = server.berth(&["plan", "job.nomad"]).ok().says("count: 2 => 5").never_says("forces replacement");
    planned.says("memory").says("--check-version 0");
    assert_eq!(server.berth(&["status", "--json"]).ok().json(), before);

    server.berth(&["scale", "web", "1"]).ok();
    server.berth(&["run", "job.nomad", "--check-version", "0"]).exits(1).says("version 1");
}

#[test]
fn healthy_canaries_do_not_hide_another_group_that_fails() {
    let server = Server::start();
    let file = |release: &str| {
        let other = "group \"other\" {
            update {\n min_healthy_time = \"TRIAL\"\n progress_deadline = \"0s\"\n }
            restart {\n attempts = 0\n }
            task \"task\" {
              driver = \"raw_exec\"
              config {\n command = \"/bin/sh\"\n args = [\"-c\", \"exec sleep 600 # RELEASE\"]\n }
            }
          }";
        let other = other.replace("TRIAL", if release == "one" { "300ms" } else { "1m" }).replace("RELEASE", release);
        web(release, 1, "canary = 1").replacen("group ", &format!("{other}\n group "), 1)
    };
    run(&server, &file("one")).ok();
    let mut run = server.spawn(&["run", &server.write("job.nomad", file("two"))]);
    let has_healthy_canary =
        |job: &Value| job["deployment"]["version"] == 1 && job["deployment"]["groups"][1]["healthy"] == 1;
    server.await_job("web", "the canary is healthy", has_healthy_canary);
    server.berth(&["deployment", "fail", "web"]).ok();
    run.wait().exits(1).never_says("deployment promote");
}
