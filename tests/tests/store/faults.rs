//! Two servers, three brokers and Postgres, under load, with each of them failing in turn.

use std::{env, process::Command};

use berth_tests::{Api, Sandbox, Server, eventually, free_port, is_alive, pids, repository, service, until};
use serde_json::json;
use tempfile::TempDir;

use crate::{Shared, all_rows, has_followed, load::Load, with};

const TOKEN: &str = "a-token-that-both-of-the-servers-share";

/// A set of services that this test alone uses.
struct Services(TempDir);

impl Services {
    fn start() -> (Self, Shared) {
        let services = Self(TempDir::with_prefix_in("berth-services-", env::temp_dir()).unwrap());
        let exports = services.run(&["up", "--brokers", "3"]);
        let value = |name| exports.lines().find_map(|line| line.split_once(name)).unwrap().1.to_owned();
        (services, Shared::on(value("BERTH_TEST_KAFKA="), value("BERTH_TEST_POSTGRES=")))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(repository().join("tests/services"));
        command.args(arguments).env("BERTH_SERVICES_DIR", self.0.path());
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        self.command(&["down"]).status().unwrap();
    }
}

/// Waits until the cell's partitions are whole on all three brokers, since only then can they spare one.
fn partition_leader(shared: &Shared) -> String {
    use rdkafka::producer::{BaseProducer, Producer};

    let client: BaseProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", &shared.kafka).create().unwrap();
    let topic = format!("berth.{}.log", shared.cell);
    eventually("three replicas of each partition are in sync", || {
        let metadata = client.client().fetch_metadata(None, berth_tests::PATIENCE).unwrap();
        let of_the_cell = metadata.topics().iter().filter(|found| found.name().contains(&shared.cell));
        let mut partitions = of_the_cell.flat_map(|found| found.partitions());
        let are_whole = partitions.all(|partition| partition.isr().len() == 3 && partition.leader() > 0);
        let log = metadata.topics().iter().find(|found| found.name() == topic)?.partitions().first()?;
        are_whole.then(|| log.leader().to_string())
    })
}

fn leads(api: &Api) -> bool {
    api.get("/metrics").text.lines().any(|line| line == "berth_leader 1")
}

/// The index of the one that leads, once the other knows that it does not.
fn writer(servers: &[Server; 2]) -> usize {
    eventually("one server leads", || match servers.each_ref().map(|server| leads(&server.api)) {
        [true, false] => Some(0),
        [false, true] => Some(1),
        _ => None,
    })
}

#[test]
fn nothing_is_lost_and_service_returns_whatever_fails() {
    let (services, shared) = Services::start();
    let sandbox = Sandbox::new();
    let token = sandbox.write("token", TOKEN);
    let start = |data| {
        let listen = format!("127.0.0.1:{}", free_port());
        // With the default timeout, a mere pause of the writer or of a broker would move the lead.
        let flags = ["--no-agent", "--token-file", &token, "--listen", &listen, "--standby-timeout", "6s"];
        Server::start_in(&sandbox, data, &with(&shared.log_and_views(), &flags))
    };
    // Both start at once, on a cell that does not exist yet.
    let mut servers = std::thread::scope(|scope| {
        ["a", "b"].map(|data| scope.spawn(move || start(data))).map(|started| started.join().unwrap())
    });
    let impatient = servers[0].api.clone();
    servers.iter_mut().for_each(|server| server.api = server.api.patient());
    let addresses = servers.each_ref().map(|server| server.api.url.as_str()).join(",");
    let _agent =
        servers[0].spawn(&["agent", "--server", &addresses, "--data", "node", "--cpu", "1000", "--memory", "1000"]);
    servers[0].run_job(&service("steady", "exec sleep 3600"));
    let before = pids(&servers[1].await_state("steady", "active"));
    let follow = ["audit", "list", "--follow", "--json"];
    let mut on_the_log = sandbox.spawn(&with(&follow, &shared.log()));
    let mut load = Load::start(servers.iter().map(|server| server.api.clone()).collect(), 4);

    let killed = writer(&servers);
    servers[killed].kill();
    load.await_progress("the writer was killed");
    servers[killed].restart();

    let frozen = writer(&servers);
    servers[frozen].process.freeze();
    load.await_progress("the writer was frozen");
    servers[frozen].process.thaw();
    load.await_progress("the old writer was thawed");
    assert_ne!(writer(&servers), frozen, "a deposed writer does not fight back");

    let broker = partition_leader(&shared);
    services.run(&["kill", &broker]);
    load.await_progress("the partition's leader was killed");
    let doctor = with(&["doctor"], &shared.log());
    until("the doctor misses it", || servers[0].berth(&doctor).stdout.contains("only 2 of its 3 replicas in sync"));

    services.run(&["kill", "kafka"]);
    let refused = impatient.try_command("PurgeJob", &json!({"job": "no-such-job"}), None).unwrap();
    assert!(matches!(refused.status, 404 | 503), "{}", refused.text);
    services.run(&["start", "kafka"]);
    load.await_progress("all brokers were killed");
    // The clients need only one server, and the other may still be pausing between attempts.
    until("both servers are back", || servers.iter().all(|server| server.api.get("/readyz").status == 200));

    let mut on_the_views = servers[0].spawn(&follow);
    on_the_views.await_line("ReleaseLease");
    services.run(&["kill", "postgres"]);
    load.await_progress("Postgres was killed");
    assert_eq!(impatient.get("/v1/status").status, 503);
    load.stop();
    let last = servers[0].api.command("PurgeJob", json!({"job": "client-0"})).position();
    services.run(&["start", "postgres"]);
    // No later write wakes them.
    has_followed(&mut on_the_views, last);
    has_followed(&mut on_the_log, last);
    until("queries are answered", || servers.iter().all(|server| server.api.get("/v1/status").status == 200));

    load.finish(&servers[0].api);
    assert!(servers.iter_mut().all(|server| server.process.is_running()));
    assert_eq!(pids(&servers[1].job("steady")), before);
    assert!(is_alive(before[0]));
    sandbox.berth(&with(&["audit", "verify"], &shared.log())).ok();
    let live = all_rows(&shared.views());
    servers[0].berth(&["replay"]).ok();
    assert!(all_rows(&shared.views()) == live, "the rebuilt views differ from the live ones");
}
