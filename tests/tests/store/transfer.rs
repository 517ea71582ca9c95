//! Export and import.

use berth_tests::{Sandbox, Server, is_alive, job_file, pids, service, until};
use serde_json::{Value, json};

use crate::{Shared, all_jobs, load_jobs, loading, refused, with};

#[test]
fn a_cell_moves_to_kafka_and_back_with_its_hashes_and_its_tasks() {
    let (mut server, shared) = (Server::start(), Shared::new());
    server.run_job(&job_file("steady", "exec sleep 600", ["", r#"update { min_healthy_time = "10ms" }"#, ""]));
    // Only then does the log stand still.
    server.await_job("steady", "its deployment", |job| job["deployment"]["status"] == "successful");
    let before = pids(&server.await_state("steady", "active"));
    load_jobs(&server, 10);
    let export = server.berth(&["audit", "export"]).ok().stdout;
    let last: Value = serde_json::from_str(export.lines().last().unwrap()).unwrap();
    assert_eq!(last["count"], export.lines().count() - 1);
    assert_eq!(last["head"], server.berth(&["audit", "verify", "--json"]).ok().json()["head"]);
    server.terminate();
    assert_eq!(server.berth(&["audit", "export", "--data", "data"]).ok().stdout, export);

    refused(&server, "data", &shared.log()).says("belongs to the cell default");
    let file = server.write("backup.jsonl", &export);
    assert_eq!(server.berth(&with(&["audit", "import", &file, "--json"], &shared.log())).ok().json(), last);
    server.berth(&with(&["audit", "import", &file], &shared.log())).exits(1).says("not empty");
    assert_eq!(server.berth(&with(&["audit", "export"], &shared.log())).ok().stdout, export);
    let mut on_kafka = Server::start_in(&server, "data", &shared.log());
    on_kafka.api.command("RunJob", loading("later", "true")).result();
    assert_eq!(pids(&on_kafka.job("steady")), before);
    let jobs = all_jobs(&on_kafka);
    on_kafka.terminate();

    server.shell(&format!("berth audit export {} | berth audit import - --data back", shared.log().join(" "))).ok();
    let back = Server::start_in(&server, "back", &["--no-agent"]);
    assert_eq!(all_jobs(&back), jobs);
    back.berth(&["audit", "verify", "--head", last["head"].as_str().unwrap()]).ok();
}

#[test]
fn after_a_restore_agents_stop_what_it_lacks_and_fences_still_rise() {
    let mut old = Server::with(&["--no-agent"]);
    let _agent = old.agent("node", &[]);
    let run = |name| {
        old.run_job(&service(name, "exec sleep 600"));
        pids(&old.await_state(name, "active"))[0]
    };
    let fence =
        |server: &Server| server.api.command("AcquireLease", json!({"pool": "p"})).result()["fence"].as_u64().unwrap();
    old.api.command("ApplyPool", json!({"source": "pool \"p\" { limit = 1 }", "filename": "p.hcl"})).result();
    let kept = run("kept");
    old.shell("berth audit export | berth audit import - --data restored").ok();
    let (forgotten, lost_fence) = (run("forgotten"), fence(&old));
    old.kill();

    let restored =
        Server::start_in(&old, "restored", &["--no-agent", "--listen", old.api.url.trim_start_matches("http://")]);
    until("the unknown task has ended", || !is_alive(forgotten));
    assert!(is_alive(kept));
    assert_eq!(pids(&restored.job("kept")), [kept]);
    assert!(fence(&restored) > lost_fence);
}

fn small_export() -> String {
    let server = Server::with(&["--no-agent"]);
    load_jobs(&server, 4);
    server.berth(&["audit", "export"]).ok().stdout
}

#[test]
fn a_cut_or_edited_export_is_refused_and_fills_nothing() {
    let (export, sandbox, shared) = (small_export(), Sandbox::new(), Shared::new());
    let lines: Vec<_> = export.split_inclusive('\n').collect();
    let last = lines.len() - 1;
    let without = |index: usize| [&lines[..index], &lines[index + 1..]].concat().concat();
    for (bad, cause) in [
        (String::new(), "was cut"),
        (without(last), "was cut"),
        (export[..export.len() / 2].to_owned(), "was cut"),
        (without(last - 1), "cut or changed"),
        (without(1), "line 2: record 2 is missing"),
        (export.replace("job-2", "job-x"), "does not match its hash"),
        (export.replace(r#"{"count":"#, r#"{"count":1"#), "cut or changed"),
        (export.repeat(2), "follows the export's last line"),
        ("[".repeat(9 << 20), "longer than the limit"),
        ("\u{0}hello\n".to_owned(), "not an export"),
    ] {
        let file = sandbox.write("bad.jsonl", bad);
        for log in [&["--data", "copy"][..], &shared.log()] {
            sandbox.berth(&with(&["audit", "import", &file], log)).exits(1).says(cause).says("Nothing was imported");
        }
        sandbox.berth(&["audit", "verify", "--file", &file]).exits(1).says(cause);
    }
    assert!(!sandbox.exists("copy"));
    sandbox.berth(&with(&["audit", "verify"], &shared.log())).exits(1).says("there is no topic");
}

#[test]
fn an_export_that_an_editor_has_saved_gives_the_same_log() {
    let (export, sandbox) = (small_export(), Sandbox::new());
    let saved = format!("\u{feff}{}", export.trim_end().replace('\n', "\r\n"));
    sandbox.berth(&["audit", "import", &sandbox.write("saved.jsonl", saved), "--data", "copy"]).ok();
    assert_eq!(sandbox.berth(&["audit", "export", "--data", "copy"]).ok().stdout, export);
}

#[test]
fn only_an_admin_may_export() {
    let server = Server::with(&["--no-agent"]);
    let token = server.api.command("CreateToken", json!({"name": "ops", "role": "operate"})).result();
    let operator = server.with_env("BERTH_TOKEN", token["secret"].as_str().unwrap());
    assert_eq!(operator.berth(&["audit", "export"]).exits(1).says("admin").stdout, "");
    operator.berth(&["audit", "list"]).ok();
}

#[test]
fn a_restore_into_the_servers_own_folder_keeps_its_tasks_and_its_key() {
    let mut server = Server::start();
    server.run_job(&service("web", "exec sleep 600"));
    let before = pids(&server.await_state("web", "active"));
    server.shell("berth var put db password=tr0ub4dor && berth audit export > backup.jsonl").ok();
    server.terminate();

    server.shell("mkdir old && mv data/log.db* old && berth audit import backup.jsonl --data data").ok();

    let restored = Server::start_in(&server, "data", &[]);
    restored.berth(&["exec", "web", "--", "true"]).ok();
    assert_eq!(pids(&restored.job("web")), before);
    restored.berth(&["var", "get", "db"]).ok().says("tr0ub4dor");
}
