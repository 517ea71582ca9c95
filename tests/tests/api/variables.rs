//! `berth var`.

use berth_tests::{job_file, until};
use serde_json::json;

use crate::{is_stored, quiet_server, with_new_token};

#[test]
fn a_variable_is_put_read_listed_and_deleted_and_never_stored_in_the_clear() {
    let server = quiet_server();
    server.write("key.pem", "line 1\nline 2\n");
    server.shell("echo tr0ub4dor | berth var put jobs/web user=web password=- key=@key.pem at=@@home").ok();
    let items = json!({"user": "web", "password": "tr0ub4dor", "key": "line 1\nline 2\n", "at": "@home"});
    assert_eq!(server.berth(&["var", "get", "jobs/web", "--json"]).ok().json()["items"], items);
    assert_eq!(server.berth(&["var", "get", "jobs/web", "--item", "password"]).ok().stdout, "tr0ub4dor\n");
    server.berth(&["var", "list", "jobs/"]).ok().says("password").never_says("tr0ub4dor");
    assert!(is_stored(&server, "jobs/web") && !is_stored(&server, "tr0ub4dor"));
    with_new_token(&server.api, json!({"role": "lease"})).get("/v1/variables/jobs/web").refused("forbidden");

    server.berth(&["var", "put", "jobs/web", "a=b", "--check-version", "0"]).exits(1).says("at version 1");
    server.berth(&["var", "put", "jobs/web", "tr0ub4dor"]).exits(2).never_says("tr0ub4dor");
    server.berth(&["var", "put", "..", "a=b"]).exits(2).says("no URL");
    server.berth(&["var", "delete", "jobs/web"]).ok();
    server.berth(&["var", "get", "jobs/web"]).exits(1).says("no variable");
}

#[test]
fn another_seal_key_opens_nothing_and_loses_nothing() {
    let mut server = quiet_server();
    server.berth(&["var", "put", "db", "password=tr0ub4dor"]).ok();
    let key = server.read("data/seal.key");
    server.write("data/seal.key", "another-key-altogether");
    server.restart();
    server.berth(&["var", "get", "db"]).exits(1).says("--seal-key-file");
    server.process.await_line("variable db was sealed with another key");
    server.write("data/seal.key", key);
    server.restart();
    server.berth(&["var", "get", "db"]).ok().says("tr0ub4dor");
}

#[test]
fn a_template_on_another_node_follows_a_variable() {
    let server = quiet_server();
    let _agent = server.agent("worker", &[]);
    server.berth(&["var", "put", "db", "password=first"]).ok();
    let template = r#"template {
        data        = "{{ with nomadVar \"db\" }}{{ .password }}{{ end }}"
        destination = "local/password"
        splay       = "0s"
      }"#;
    let script = format!("cat $NOMAD_TASK_DIR/password > {}; exec sleep 600", server.path("seen"));
    server.run_job(&job_file("web", &script, ["", "", template]));
    until("the first value", || server.read("seen") == "first");
    server.berth(&["var", "put", "db", "password=second"]).ok();
    until("the second value", || server.read("seen") == "second");
}
