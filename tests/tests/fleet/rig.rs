//! Three machines on one switch, and a small web service to run on them.

use std::{collections::BTreeSet, fs, ops::Deref};

use berth_tests::{Process, Sandbox, Server, allocations, http_client, in_own_network, until};
use serde_json::Value;

pub const NODES: [&str; 3] = ["one", "two", "three"];
const SERVER_ADDRESS: &str = "10.0.0.1";
/// Left alone, a bridge takes the lowest address of its ports, so a new cable would cut off those who know the old one.
const SERVER_MAC: &str = "02:00:00:00:00:01";

/// Each copy answers with its release and its node. The release `broken` listens, but fails its check.
const WEB: &str = r#"
variable "release" {}
variable "shutdown_delay" { default = "0s" }

job "web" {
  spread {
    attribute = "${node.unique.name}"
    weight    = 100
  }

  group "web" {
    count          = 3
    shutdown_delay = var.shutdown_delay

    update {
      min_healthy_time  = "500ms"
      healthy_deadline  = var.release == "broken" ? "2s" : "80s"
      progress_deadline = "0s"
      auto_revert       = true
    }

    migrate {
      min_healthy_time = "500ms"
    }

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"
      tags     = ["traefik.http.routers.web.rule=PathPrefix(`/`)"]

      check {
        type     = "http"
        path     = var.release == "broken" ? "/missing" : "/"
        interval = "1s"
        timeout  = "20s"
      }
    }

    task "httpd" {
      driver = "raw_exec"

      env {
        PAGE = "${var.release} ${node.unique.name}"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo $PAGE | tee local/index.html; exec busybox httpd -f -p $NOMAD_ADDR_http -h local"]
      }
    }
  }
}
"#;

/// It derefs to its server, which has no node of its own.
pub struct Fleet {
    server: Server,
    /// For each node, a process that holds its namespace, and its agent.
    _machines: Vec<[Process; 2]>,
}

/// The test and the server share a namespace with the switch, so nothing touches the machine's own network.
pub fn with_fleet(server_flags: &[&str], test: impl FnOnce(&Fleet) + Send) {
    in_own_network(|| {
        let sandbox = Sandbox::new();
        sandbox.write("web.nomad", WEB);
        sandbox.shell(&format!("ip link add switch address {SERVER_MAC} type bridge")).ok();
        sandbox.shell(&format!("ip address add {SERVER_ADDRESS}/24 dev switch && ip link set switch up")).ok();
        let listen = format!("{SERVER_ADDRESS}:7420");
        let flags = [&["--no-agent", "--listen", &listen, "--plain-http"], server_flags].concat();
        let server = Server::start_in(&sandbox, "data", &flags);
        let machines = NODES.iter().map(|node| start_machine(&server, node)).collect();
        let fleet = Fleet { server, _machines: machines };
        NODES.iter().for_each(|node| fleet.await_node(node, "up"));
        test(&fleet);
    });
}

pub fn address_of(node: &str) -> String {
    format!("10.0.0.{}", 11 + NODES.iter().position(|known| *known == node).expect("a node of the fleet"))
}

fn start_machine(server: &Server, node: &str) -> [Process; 2] {
    let holder = server.launch(server.program("unshare").args(["--net", "sleep", "infinity"]));
    let (pid, address) = (holder.pid().to_string(), address_of(node));
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).expect("it runs");
    until("the namespace is there", || namespace(&pid) != namespace("thread-self"));
    let cable =
        format!("ip link add {node} type veth peer name eth0 netns {pid} && ip link set {node} master switch up");
    let inside = format!("ip link set lo up && ip address add {address}/24 dev eth0 && ip link set eth0 up");
    server.shell(&format!("{cable} && nsenter --target {pid} --net sh -c '{inside}'")).ok();

    let mut agent = server.program("nsenter");
    agent.args(["--target", &pid, "--net", "berth", "agent", "--server", &server.api.url]);
    agent.args(["--data", &server.path(node), "--name", node, "--advertise", &address]);
    agent.args(["--cpu", "4000", "--memory", "4000", "--meta", &format!("rack=rack-{node}")]);
    [server.launch(&mut agent), holder]
}

impl Fleet {
    pub fn unplug(&self, node: &str) {
        // Packets vanish, as when a switch fails: neither side sees its link go down.
        self.shell(&format!("ip link set {node} nomaster")).ok();
    }

    pub fn plug_in(&self, node: &str) {
        self.shell(&format!("ip link set {node} master switch")).ok();
    }

    #[track_caller]
    pub fn await_node(&self, node: &str, status: &str) {
        let query = format!(r#"{{ node(name: "{node}") {{ status }} }}"#);
        until(&format!("{node} is {status}"), || self.api.graphql(&query)["node"]["status"] == status);
    }

    /// What the healthy instances in the catalogue answer, asked directly.
    #[track_caller]
    pub fn pages(&self) -> BTreeSet<String> {
        let client = http_client().build().unwrap();
        let page = |instance: &Value| {
            let url = format!("http://{}:{}/", instance["Address"].as_str().unwrap(), instance["Port"]);
            client.get(url).send().unwrap().text().unwrap().trim().to_owned()
        };
        self.api.get("/v1/service/web").body.as_array().expect("a list").iter().map(page).collect()
    }
}

impl Deref for Fleet {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// The nodes of a job's allocations that run and are ready, sorted.
pub fn ready_on(job: &Value) -> Vec<&str> {
    let ready = allocations(job, "running").into_iter().filter(|allocation| allocation["ready"] == true);
    let mut nodes: Vec<_> = ready.filter_map(|allocation| allocation["node"].as_str()).collect();
    nodes.sort_unstable();
    nodes
}
