//! `berth audit list`, `diff` and `verify`, and `berth doctor`.

use std::{net::TcpListener, thread};

use berth_domain::{Hash, SealedRecord};
use berth_tests::{Sandbox, Server};
use serde_json::{Value, json};

use crate::{Shared, has_followed, load_jobs, loading, refused, with};

/// Runs the tool through the server and on its log, which must give the same.
#[track_caller]
fn both_ways(server: &Server, arguments: &[&str]) -> Value {
    let arguments = with(&with(&["audit"], arguments), &["--json"]);
    let online = server.berth(&arguments).ok().json();
    assert_eq!(server.berth(&with(&arguments, &["--data", &server.data])).ok().json(), online);
    online
}

#[track_caller]
fn listed(server: &Server, filters: &[&str]) -> Vec<u64> {
    let list = both_ways(server, &with(&["list"], filters));
    list["records"].as_array().unwrap().iter().map(|record| record["position"].as_u64().unwrap()).collect()
}

#[test]
fn the_list_has_every_life_of_a_job_and_filters_it() {
    let server = Server::with(&["--no-agent"]);
    let run = |name| server.api.command("RunJob", loading(name, "true")).position();
    let (first, other) = (run("web"), run("web-2"));
    let purge = server.api.command("PurgeJob", json!({"job": "web"})).position();
    let second = run("web");
    let pool =
        server.api.command("ApplyPool", json!({"source": "pool \"p\" { limit = 1 }", "filename": "p.hcl"})).position();

    assert_eq!(listed(&server, &["--job", "web"]), [first, purge, second]);
    assert_eq!(listed(&server, &["--pool", "p"]), [pool]);
    assert_eq!(listed(&server, &["--command", "RunJob", "--last", "2"]), [other, second]);
    server.berth(&["audit", "list", "--command", "purge"]).ok().says("none is of a command named purge");
    server.berth(&["audit", "list", "--from", "3", "--to", "2"]).exits(2).says("--from is past --to");
    server.berth(&["audit", "list", "--since", "1m", "--until", "2m"]).exits(2).says("later than --until");
    assert_eq!(listed(&server, &["--from", &other.to_string(), "--to", &purge.to_string()]), [other, purge]);
    assert_eq!(listed(&server, &["--actor", "admin", "--since", "1h", "--job", "web-2"]), [other]);
    assert_eq!(listed(&server, &["--job", "web-"]), [other]);
    server.berth(&["audit", "list", "--job", "we"]).exits(1).says("web, web-2");
    server.berth(&["status", "web", "--at", "1"]).exits(1).says("no job was named web at 1");
    for nothing in [["--job", "none"], ["--actor", "nobody"], ["--until", "1h"], ["--from", "999"]] {
        assert_eq!(listed(&server, &nothing), [0; 0]);
    }
    server.berth(&["audit", "list", "--job", "web"]).ok().says("PurgeJob by admin").says("purged");
}

#[test]
fn a_follower_gets_all_in_order_and_then_what_is_new() {
    let shared = Shared::new();
    for flags in [vec![], shared.log_and_views()] {
        let server = Server::with(&with(&flags, &["--no-agent"]));
        load_jobs(&server, 20);
        let log = if flags.is_empty() { vec!["--data", &server.data] } else { shared.log().to_vec() };
        let mut followers =
            [&[][..], &log].map(|log| server.spawn(&with(&["audit", "list", "--follow", "--json"], log)));
        followers.iter_mut().for_each(|follower| drop(follower.await_line("job-19")));
        let last = load_jobs(&server, 40);
        followers.iter_mut().for_each(|follower| has_followed(follower, last));
    }
}

#[test]
fn a_diff_says_whose_an_allocation_is() {
    let server = Server::start();
    server.run_job(&berth_tests::service("web", "exec sleep 600"));
    server.await_state("web", "active");
    server.berth(&["audit", "diff", "0", "0s"]).ok().says(" of web was added");
}

#[test]
fn a_diff_names_what_came_went_and_changed() {
    let server = Server::with(&["--no-agent"]);
    let before = load_jobs(&server, 3).to_string();
    server.api.command("RunJob", loading("job-0", "false")).result();
    server.api.command("PurgeJob", json!({"job": "job-1"})).result();
    let after = server.api.command("RunJob", loading("new", "true")).position().to_string();

    let diff = both_ways(&server, &["diff", &before, &after]);
    let of_jobs = diff["differences"].as_array().unwrap().iter().filter(|difference| difference["kind"] == "job");
    let changes: Vec<_> = of_jobs.map(|difference| json!([difference["id"], difference["change"]])).collect();
    assert_eq!(json!(changes), json!([["job-0", "changed"], ["job-1", "removed"], ["new", "added"]]));
    server.berth(&["audit", "diff", &before, &after]).ok().says("version: 0 -> 1");
    server.berth(&["audit", "diff", &after, &after]).ok().says("nothing changed");
    server.berth(&["audit", "diff", "1", "999", "--data", &server.data]).exits(1).says("past the end");
}

fn edit_log(server: &Server, sql: &str) {
    rusqlite::Connection::open(server.path("data/log.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_flipped_byte_is_found_and_never_applied() {
    let mut server = Server::with(&["--no-agent"]);
    let bad = load_jobs(&server, 5) - 2;
    server.terminate();
    edit_log(&server, &format!("UPDATE records SET body = replace(body, 'job-2', 'job-3') WHERE position = {bad}"));

    let verdict = server.berth(&["audit", "verify", "--data", "data", "--json"]).exits(1).json();
    assert_eq!((&verdict["code"], &verdict["position"]), (&json!("log_damaged"), &json!(bad)));
    let export = server.berth(&["audit", "export", "--data", "data"]).exits(1).stdout;
    server.berth(&["audit", "import", &server.write("export", export), "--data", "copy"]).exits(1);
    server.berth(&["replay", "--data", "data"]).exits(1).says(&format!("record {bad} "));
    server.shell("rm -rf data/snapshots").ok();
    refused(&server, "data", &[]).says(&format!("record {bad} does not match its hash"));
}

#[test]
fn only_a_hash_kept_elsewhere_exposes_a_shortened_log() {
    let mut server = Server::with(&["--no-agent"]);
    let early_position = load_jobs(&server, 2);
    let early = both_ways(&server, &["verify"])["head"].as_str().unwrap().to_owned();
    load_jobs(&server, 5);
    let report = both_ways(&server, &["verify", "--head", &early]);
    assert_eq!(report["earlier_position"], early_position);
    crate::all_jobs(&server);
    server.terminate();

    edit_log(&server, &format!("DELETE FROM records WHERE position > {early_position}"));
    server.berth(&["audit", "verify", "--data", "data"]).ok().says(&early);
    let late = report["head"].as_str().unwrap();
    server.berth(&["audit", "verify", "--data", "data", "--head", late]).exits(1).says("rewritten or shortened");
    refused(&server, "data", &[]).says("shortened or replaced");
    server.berth(&["replay", "--data", "data"]).ok();
    server.restart();
    assert_eq!(crate::all_jobs(&server).as_array().unwrap().len(), 2);
}

/// Makes the last record anew, with a hash that chains.
fn forge_last(server: &Server, forge: impl Fn(&str) -> String) -> u64 {
    let connection = rusqlite::Connection::open(server.path("data/log.db")).unwrap();
    let sql = "SELECT last.position, before.hash, last.body FROM records last JOIN records before
               ON before.position = last.position - 1 ORDER BY last.position DESC";
    let (position, before, body): (i64, _, String) = connection.query_row(sql, [], |row| row.try_into()).unwrap();
    let body = forge(&body);
    let forged = SealedRecord {
        position: position as u64,
        hash: Hash(before).chain(body.as_bytes()),
        body: body.as_bytes().into(),
    };
    connection
        .execute("UPDATE records SET hash = ?, body = ? WHERE position = ?", (forged.hash.0, &body, position))
        .unwrap();
    forged.position
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let mut server = Server::with(&["--no-agent"]);
    load_jobs(&server, 1);
    server.terminate();
    forge_last(&server, |body| body.replace(r#""format":1"#, r#""format":99"#));
    server.shell("rm -rf data/snapshots data/views.db*").ok();

    refused(&server, "data", &[]).says("format 99");
    server.berth(&["audit", "verify", "--data", "data"]).exits(1).says("format 99");
    server.shell("berth audit export --data data | berth audit import - --data copy").exits(1).says("format 99");
}

#[test]
fn a_record_that_chains_but_breaks_a_rule_is_named() {
    let mut server = Server::with(&["--no-agent"]);
    server.api.command("ApplyPool", json!({"source": "pool \"p\" { limit = 1 }", "filename": "p.hcl"})).result();
    server.api.command("ApplyPool", json!({"source": "pool \"q\" { limit = 1 }", "filename": "q.hcl"})).result();
    for pool in ["p", "q"] {
        server.api.command("AcquireLease", json!({"pool": pool, "ttl": "1h"})).result();
    }
    server.terminate();
    let bad = forge_last(&server, |body| body.replace(r#""q""#, r#""p""#));
    server
        .berth(&["audit", "verify", "--data", "data"])
        .exits(1)
        .says(&format!("the first bad record is {bad}: it leases 2 of pool p"));
}

#[test]
fn the_doctor_says_what_is_wrong_and_how_to_mend_it() {
    let shared = Shared::new();
    let server = Server::with(&shared.log_and_views());
    let examine = |sandbox: &Sandbox, flags: &[&str], status| {
        let report = sandbox.berth(&with(&["doctor", "--json"], flags)).exits(status).json();
        let checks = report["checks"].as_array().unwrap().clone();
        move |name: &str| checks.iter().find(|check| check["name"] == name).unwrap().clone()
    };
    let check = examine(&server, &with(&shared.log_and_views(), &["--data", "data"]), 0);
    assert_eq!([&check("server")["status"], &check("postgres")["status"]], ["ok", "ok"]);
    assert!(check("container engine")["remedy"].as_str().unwrap().contains("DOCKER_HOST"));
    assert!(check("cgroups")["finding"].as_str().unwrap().starts_with("the node "));

    server.write("data/seal.key", "");
    assert!(examine(&server, &["--data", "data"], 1)("data folder")["finding"].to_string().contains("seal.key"));

    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let nowhere = hanging_up.local_addr().unwrap().to_string();
    thread::spawn(move || hanging_up.incoming().for_each(drop));
    let check = examine(
        &server.with_env("BERTH_ADDR", &nowhere),
        &["--kafka", &nowhere, "--postgres", &format!("postgres://me:hunter2@{nowhere}/db")],
        1,
    );
    for name in ["server", "kafka", "postgres"] {
        let check = check(name);
        assert!(
            check["status"] == "failed" && check["remedy"].is_string() && !check.to_string().contains("hunter2"),
            "{check}"
        );
    }
}
