//! Which log a folder, a topic and a schema belong to.

use berth_tests::{Sandbox, Server, until};
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions},
};

use crate::{Shared, all_jobs, load_jobs, refused, with};

#[test]
fn two_cells_share_one_kafka_and_one_postgres() {
    let cells = [Shared::new(), Shared::new()];
    let servers = cells.each_ref().map(|cell| Server::with(&with(&cell.log_and_views(), &["--no-agent"])));
    load_jobs(&servers[0], 1);
    load_jobs(&servers[1], 3);
    assert_eq!(servers.each_ref().map(|server| all_jobs(server).as_array().unwrap().len()), [1, 3]);
}

#[test]
fn a_second_server_on_a_folder_is_refused() {
    let server = Server::with(&["--no-agent"]);
    refused(&server, "data", &[]).says(&format!("another server (pid {})", server.process.pid()));
    assert!(load_jobs(&server, 1) > 0);
}

#[test]
fn views_in_postgres_refuse_another_log() {
    let shared = Shared::new();
    let flags = ["--postgres", &shared.postgres, "--cell", &shared.cell];
    let server = Server::with(&with(&flags, &["--no-agent"]));
    load_jobs(&server, 1);
    let jobs = all_jobs(&server);
    refused(&server, "other", &flags).says("--cell");
    Server::start_in(&server, "used", &["--no-agent", "--cell", &shared.cell]).terminate();
    refused(&server, "used", &flags).says("those of another cell");
    assert_eq!(all_jobs(&server), jobs);
}

#[test]
fn a_log_that_has_vanished_is_never_made_anew() {
    let mut embedded = Server::with(&["--no-agent"]);
    embedded.terminate();
    embedded.shell("rm data/log.db*").ok();
    refused(&embedded, "data", &[]).says("there is no log").says("audit import");

    let shared = Shared::new();
    let mut server = Server::with(&with(&shared.log(), &["--no-agent"]));
    server.terminate();
    refused(&server, "data", &[]).says("pass --kafka");
    let admin: AdminClient<_> = ClientConfig::new().set("bootstrap.servers", &shared.kafka).create().unwrap();
    let (topic, options) =
        (format!("berth.{}.log", shared.cell), AdminOptions::new().operation_timeout(Some(berth_tests::PATIENCE)));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admin.delete_topics(&[&topic], &options)).unwrap();
    until("the broker has heard of that", || {
        let metadata = admin.inner().fetch_metadata(None, berth_tests::PATIENCE).unwrap();
        metadata.topics().iter().all(|found| found.name() != topic)
    });
    refused(&server, "data", &shared.log()).says("there is no topic");
}

#[test]
fn a_setting_that_would_have_no_effect_is_refused() {
    let sandbox = berth_tests::Sandbox::new();
    let serve = |flags| sandbox.berth(&with(&["serve", "--data", "data", "--listen", "127.0.0.1:0"], flags)).exits(2);
    serve(&["--standby-timeout", "5s"]).says("--kafka");
    serve(&["--cell", "a/b"]).says("letters, digits");
    sandbox.berth(&["audit", "list", "--cell", "a"]).exits(2).says("--cell needs");
}

#[test]
fn a_cell_that_names_three_brokers_waits_for_them_rather_than_begin_on_fewer() {
    let (sandbox, lone) = (Sandbox::new(), Shared::new());
    let three = Shared::on([lone.kafka.as_str(); 3].join(","), lone.postgres);

    let mut server = sandbox.spawn(&with(&["serve", "--data", "data", "--listen", "127.0.0.1:0"], &three.log()));

    server.await_line("fewer than three brokers are ready");
    sandbox.berth(&with(&["audit", "verify"], &three.log())).exits(1).says("there is no topic");
}
