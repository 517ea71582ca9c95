//! `node` and `service`, on one machine.

use berth_tests::{Server, eventually, job_file, pids};

use crate::run;

fn web() -> String {
    let service = "service {\n name = \"web\"\n port = \"http\"\n tags = [\"front\"]\n }";
    job_file(
        "web",
        "exec sleep 600",
        ["", &format!("count = 2\n network {{\n port \"http\" {{}}\n }}\n {service}"), ""],
    )
}

#[test]
fn a_drain_with_nowhere_to_go_says_so_and_can_be_ended_or_forced() {
    let server = Server::with(&["--name", "only"]);
    run(&server, &web()).ok();
    let mut drain = server.spawn(&["node", "drain", "only"]);
    drain.await_line("web cannot move");
    server.berth(&["node", "drain", "only", "--disable"]).ok();
    drain.wait().exits(1).says("before the node was empty");
    server.await_job("web", "both copies run", |job| pids(job).len() == 2);

    server.berth(&["node", "drain", "only", "--force"]).ok().says("drained");
    assert!(pids(&server.job("web")).is_empty());
    server.berth(&["node", "remove", "only"]).exits(1).says("stop its agent");
}

#[test]
fn the_catalogue_has_each_instance_until_its_job_stops() {
    let server = Server::start();
    run(&server, &web()).ok();
    let info = || Some(server.berth(&["service", "info", "web", "--json"]).json());
    eventually("both are listed", || info().filter(|info| info["instances"][1].is_object()));
    let port = server.job("web")["allocations"][0]["ports"][0]["port"].take();
    server.berth(&["service", "info", "web"]).ok().says(&format!(":{port}"));
    server.berth(&["service", "list"]).ok().says("front");
    server.berth(&["service", "info", "wbe"]).exits(1).says("did you mean web?");

    server.berth(&["stop", "web"]).ok();
    server.berth(&["service", "info", "web"]).exits(1).says("no healthy instance");
}
